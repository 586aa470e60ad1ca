"""RMM's buffers. cuDF's columns, and CuPy's and Numba's arrays on RMM, each keep one."""

from typing import Any

from gpuleak._holders.cpp import words_at
from gpuleak._holders.inspecting import class_attribute
from gpuleak._holders.readers import ClassReader, Extent, Reader, field


def _buffer(cls: type, buffer: Any) -> list[Extent]:
    """It does not say which GPU it is on."""
    # Its constructor drops the GIL before it has a C++ object, and each getter would then crash.
    # That pointer is the only one of its words that can be null.
    if 0 in words_at(id(buffer), cls.__basicsize__):
        return []
    size = class_attribute(cls, "capacity")(buffer)
    return [Extent(field(cls, "ptr", buffer), size, "cuda")] if size else []


def buffers(cls: type) -> Reader:
    return ClassReader(cls, _buffer, ".copy_to_host()")
