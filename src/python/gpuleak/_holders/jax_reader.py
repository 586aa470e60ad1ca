"""JAX's arrays."""

from collections.abc import Iterable
from typing import Any

from gpuleak._holders.inspecting import loaded
from gpuleak._holders.readers import ClassReader, Extent, Reader
from gpuleak._holders.torch_reader import OWN


def _array(_: type, array: Any) -> list[Extent]:
    if array.is_deleted():
        return []
    # An array that is still being computed must not be asked: see _adapters/jax.py.
    addresses = (loaded("gpuleak._adapters.jax", "placeholders") or {}).get(id(array))
    if addresses is None and array.is_ready():
        addresses = [shard.unsafe_buffer_pointer() for shard in array._arrays]
    extents = []
    for shard, address in zip(array._arrays, addresses or (), strict=False):
        (device,) = shard.sharding.device_set
        place = "cpu" if device.platform == "cpu" else f"cuda:{device.local_hardware_id}"
        extents.append(Extent(address, shard.nbytes, place))
    return extents


class _JaxReader(ClassReader):
    def hidden(self, thing: Any) -> Iterable[tuple[str, Any]]:
        shards = thing._arrays
        if shards is thing._arrays:  # From 0.11 it keeps the list itself.
            return [(OWN, shards)]
        return [(OWN, shard) for shard in shards if shard is not thing]


def arrays(cls: type) -> Reader:
    return _JaxReader(cls, _array, "jax.device_get()")
