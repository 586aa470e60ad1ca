"""What the source shows that the program does with the variable or collection that grows.

    sources    the user's files, and those of libraries that a holder leads to
    mentions   which expressions stand for one variable, attribute or function
    indices    how much of a collection a subscript takes
    items      whether a use of an item needs its tensors
    filling    whether a use is inside the loop that fills the collection, or after it
    flow       follows a collection to each of its uses
    regrowth   whether a variable is rebuilt from its own earlier value
    questions  asks those of a holder's path, and remembers the answers

Like `advice`, it never reads the heap. The judge accuses on "never" and excuses on "all", so any
doubt is "unknown".
"""

from gpuleak._holders.usage.flow import Reads
from gpuleak._holders.usage.items import Items
from gpuleak._holders.usage.questions import Questions, Usage

__all__ = ["Items", "Questions", "Reads", "Usage"]
