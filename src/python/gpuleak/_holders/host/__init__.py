"""Finds the holders of host memory, by comparing each search with the one before.

weighing   the heavy objects of the heap, as a tree from the roots
buffers    what libraries' objects own outside Python
growth     which of them have grown
search     puts that in words, with the evidence that the judge weighs
"""

from gpuleak._holders.host.search import HostHolder, HostSearch, note_run, search_host

__all__ = ["HostHolder", "HostSearch", "note_run", "search_host"]
