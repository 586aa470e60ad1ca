# python.c is built into the bridge, which alone may use Python's API.
add_library(stack STATIC backward.c capture.c native.c pools.c workspace.c)
target_link_libraries(stack PUBLIC ledger)
