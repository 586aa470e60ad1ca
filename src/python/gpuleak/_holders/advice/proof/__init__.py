"""Shows from the source that an edit keeps the program's results, or raises `UnsureError`.

    symbols    every mention of a variable, attribute or function, in all of the user's files
    meanings   what an expression may stand for: whose function, which library's, or a tensor
    effects    what is known of the functions of PyTorch, Python and a few other libraries
    flow       follows a tensor through variables, containers and calls, forwards and backwards
    uses       whether each use that it comes to is the same with no graph, or with a copy
    gradients  whether the whole program does without gradients
    rebinding  whether a variable's old value is dead
    order      the order in which a function's statements may run
    lives      where in that order a variable is bound, and may be read
    forward    whether a forward pass is the same under no_grad()

Only what is resolved counts as harmless. The names that decide are those of a library's API.
"""
