"""CuPy's arrays and pointers."""

from typing import Any

from gpuleak._holders.readers import ClassReader, Extent, Reader, field

TO_HOST = "cupy.asnumpy()"


def _pointer(cls: type, pointer: Any) -> list[Extent]:
    memory = field(cls, "mem", pointer)
    return [Extent(memory.ptr, memory.size, f"cuda:{memory.device_id}")]


def _array(cls: type, array: Any) -> list[Extent]:
    pointer = field(cls, "data", array)
    return _pointer(type(pointer), pointer)


def pointers(cls: type) -> Reader:
    return ClassReader(cls, _pointer, TO_HOST)


def arrays(cls: type) -> Reader:
    return ClassReader(cls, _array, TO_HOST)
