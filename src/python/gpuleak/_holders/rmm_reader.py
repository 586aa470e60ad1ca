"""RMM's pools and buffers. cuDF's columns, and CuPy's and Numba's arrays on RMM, keep buffers."""

from collections.abc import Iterable
from typing import Any

from gpuleak._holders.cpp import AFTER_HEADER, WORD, word_at, words_at
from gpuleak._holders.inspecting import class_attribute, loaded_classes
from gpuleak._holders.readers import ClassReader, Extent, Reader, field

_PRIME, _SPACING_BITS = 6291449, 37  # As in idle_key, in rmm_piles.c.


def _buffer(cls: type, buffer: Any) -> list[Extent]:
    """It does not say which GPU it is on."""
    # Its constructor drops the GIL before it has a C++ object, and each getter would then crash.
    # That pointer is the only one of its words that can be null.
    if 0 in words_at(id(buffer), cls.__basicsize__):
        return []
    size = class_attribute(cls, "capacity")(buffer)
    return [Extent(field(cls, "ptr", buffer), size, "cuda")] if size else []


class _PoolReader(Reader):
    """For what is idle in a pool that has piled up: see preload/allocators/rmm_piles.c."""

    to_host = ""

    def __init__(self, pool: type) -> None:
        others = (("rmm.mr", f"{kind}MemoryResource") for kind in ("Arena", "FixedSize"))
        self.types = (pool, *loaded_classes(others))
        # From 26.6 each class adds a pointer to a resource, which points to the pool itself.
        size = pool.__basicsize__
        self._handle_at = size - WORD if size > pool.__mro__[1].__basicsize__ else 0

    def extents(self, _: Any) -> Iterable[Extent]:
        return ()

    def addresses(self, thing: Any) -> Iterable[int]:
        holder = word_at(id(thing) + self._handle_at) if self._handle_at else 0
        pool = word_at(holder if self._handle_at else id(thing) + AFTER_HEADER + WORD)
        return [(1 << 58) + (pool // 16 % _PRIME << _SPACING_BITS)]


def pools(cls: type) -> Reader:
    return _PoolReader(cls)


def buffers(cls: type) -> Reader:
    return ClassReader(cls, _buffer, ".copy_to_host()")
