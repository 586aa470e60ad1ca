"""The host memory that an object owns and Python does not count. A new kind is one row here."""

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

from gpuleak._holders.alone import check_alone
from gpuleak._holders.cpp import words_at
from gpuleak._holders.inspecting import attributes, is_a, loaded, loaded_classes
from gpuleak._holders.readers import Reader, field
from gpuleak._holders.snapshot import UNREADABLE, Snapshot

# Their own __sizeof__ has their table or buffer, and calls nothing.
_SIZED = (
    *(("builtins", name) for name in ("dict", "set", "frozenset", "bytearray")),
    *(("collections", "deque"), ("array", "array"), ("_io", "BytesIO")),
)
_ARROW_POINTERS = 4  # That table, and a shared_ptr and a plain pointer to the C++ object.
# The program changes these as a whole, so no path goes into one.
_VALUES = (("pandas.core.generic", "NDFrame"), ("numpy", "ndarray"), ("PIL.Image", "Image"))


def _image(_: type, image: Any) -> int:
    """Pillow pads a pixel of several bands to four bytes."""
    table = attributes(image)
    pixels: Any = table.get("_im", table.get("im"))
    if type(pixels).__name__ != "ImagingCore":  # It is not decoded yet, or is closed.
        return 0
    width, height = pixels.size
    depth = 1 if pixels.mode in ("1", "L", "P") else 2 if pixels.mode.startswith("I;16") else 4
    return int(width * height * depth)


def _arrow(cls: type, array: Any) -> int:
    """Only the part that it shows, as any number of slices may share a buffer."""
    # One from a bare __new__ has only its table of methods, and crashes if it is asked.
    words = words_at(id(array), cls.__basicsize__)[2:]
    if sum(word not in (0, id(None)) for word in words) < _ARROW_POINTERS:
        return 0
    return int(field(cls, "nbytes", array))


def _canvas(_: type, renderer: Any) -> int:
    with memoryview(renderer) as pixels:
        return pixels.nbytes


_OWNERS: tuple[tuple[str, str, Callable[[type, Any], int]], ...] = (
    ("PIL.Image", "Image", _image),
    ("matplotlib.backends._backend_agg", "RendererAgg", _canvas),
    *(("pyarrow.lib", name, _arrow) for name in ("Array", "ChunkedArray", "RecordBatch", "Table")),
)


def sized_types() -> tuple[type, ...]:
    return loaded_classes(_SIZED)


def value_types() -> tuple[type, ...]:
    return loaded_classes(_VALUES)


class Buffers:
    def __init__(self, snapshot: Snapshot, judged: Collection[int]) -> None:
        """The tensors at the `judged` addresses are in a total of their own."""
        self._owners = [(cls, size) for *at, size in _OWNERS if is_a(cls := loaded(*at), type)]
        self._readers = readers = snapshot.readers
        self._check_time = snapshot.check_time
        self._counted = set(judged)
        self._operations: dict[int, Any] = {}
        self.types = (*(cls for cls, _ in self._owners), *(t for r in readers for t in r.types))

    def measure(self, things: list[Any]) -> list[int]:
        sizes = [self._size_of(thing) for thing in things]
        check_alone()  # The caller has other objects' addresses, and no references.
        return sizes

    def _size_of(self, thing: Any) -> int:
        with suppress(*UNREADABLE, BufferError):
            for reader in self._readers:
                if is_a(thing, reader.types):
                    return self._tensor(reader, thing) + self._graph(reader, thing)
            return next(size(cls, thing) for cls, size in self._owners if is_a(thing, cls))
        return 0

    def _graph(self, reader: Reader, tensor: Any) -> int:
        """It is on the host wherever the tensor is, and outlasts the backward pass."""
        size = 0
        for more in reader.graph_bytes(tensor, self._operations):
            self._check_time()
            size += more
        return size

    def _tensor(self, reader: Reader, tensor: Any) -> int:
        """Such as one from torch.from_numpy(), or any in a loader's worker."""
        if self._counted.issuperset(filter(None, reader.addresses(tensor))):
            return 0
        extents = [e for e in reader.extents(tensor) if e.address not in self._counted]
        self._counted.update(extent.address for extent in extents)
        return sum(extent.size for extent in extents if extent.device == "cpu")
