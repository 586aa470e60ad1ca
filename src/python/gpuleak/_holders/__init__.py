"""Finds the references that keep memory alive.

    alone      keeps other threads waiting meanwhile
    snapshot   the heap as a graph, with what `readers`, `roots` and `greenlets` add to it
               (`torch_reader` for PyTorch, and `torch_memory` for what only its C++ shows)
    owners     which object native memory belongs to; `native_holders` describes those
    links      where to cut each path from a root; `cycles` does the same for garbage
    origins    what tells apart the holders that have no name
    causes     which link answers for which block
    search     puts it in words, with `names`, `paths` and `contents`
    evidence   what `advice` needs to know of each holder, with `shapes`
    usage      whether the program ever reads what a holder keeps; `bounds`, how far it can grow,
               with `passes` and `kv_caches`
    host       the holders of host memory, which has no blocks

None of it may run the program's code, so objects are read only as `inspecting` does it. None of it
may make a reference cycle either, which would keep tensors alive after the search.
"""

from gpuleak._holders.results import Block, Holder, NativeBlock, Search
from gpuleak._holders.search import find_holders
from gpuleak._holders.summary import Why, changes_text, why

__all__ = ["Block", "Holder", "NativeBlock", "Search", "Why", "changes_text", "find_holders", "why"]
