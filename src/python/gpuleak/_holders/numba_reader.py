"""Numba's arrays."""

from typing import Any

from gpuleak._holders.inspecting import attributes
from gpuleak._holders.readers import ClassReader, Extent, Reader


def _array(_: type, array: Any) -> list[Extent]:
    pointer = attributes(array)["gpu_data"]
    owner = pointer.owner
    return [Extent(owner.device_pointer_value or 0, owner.size, f"cuda:{owner.context.device.id}")]


def arrays(cls: type) -> Reader:
    return ClassReader(cls, _array, ".copy_to_host()")
