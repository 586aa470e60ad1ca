"""RMM's buffers. cuDF's columns, and CuPy's and Numba's arrays on RMM, each keep one."""

from typing import Any

from gpuleak._holders.inspecting import class_attribute
from gpuleak._holders.readers import ClassReader, Extent, Reader, field


def _buffer(cls: type, buffer: Any) -> list[Extent]:
    """It does not say which GPU it is on."""
    size = class_attribute(cls, "capacity")(buffer)
    return [Extent(field(cls, "ptr", buffer), size, "cuda")] if size else []


def buffers(cls: type) -> Reader:
    return ClassReader(cls, _buffer, ".copy_to_host()")
