"""Which objects own device memory, and at what address. Each library has a file and a row."""

from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from typing import Any, NamedTuple

from gpuleak._holders.inspecting import class_attribute, loaded


class Extent(NamedTuple):
    address: int
    size: int
    device: str


class Address(int):
    """Stands for an object that was seen in raw memory. It is only compared with known ones."""


def address_of(target: object) -> int:
    return target if type(target) is Address else id(target)


TORCH_TO_HOST = ".cpu()"


class Reader:
    """Reads one library's objects. A method may raise for an object in an odd state."""

    types: tuple[type, ...] = ()
    families: tuple[type, ...] = ()  # Stand for every type that the collector traverses alike.
    to_host = TORCH_TO_HOST  # How advice names the call that copies an array to the host.
    relaying_folder = ""  # Its frames there only pass on what their callers hold.

    def quiet(self) -> AbstractContextManager[object]:
        """Keeps the library from calling the program back while its objects are read."""
        return nullcontext()

    def extents(self, thing: Any) -> Iterable[Extent]:
        """The allocations that it keeps alive."""
        raise NotImplementedError

    def addresses(self, thing: Any) -> Iterable[int]:
        """An address within each of them."""
        return [extent.address for extent in self.extents(thing)]

    def plain_addresses(self, things: list[Any]) -> list[int]:
        """For each that has one allocation and hides nothing, its address. Zero is always safe.

        The list may have other libraries' objects too. It spares two calls for each of millions.
        """
        return [0] * len(things)

    def hidden(self, thing: Any) -> Iterable[tuple[str, Any]]:
        """Its references that the collector cannot see, each with its step in a path."""
        return ()

    def pointers(self, thing: Any) -> Iterable[tuple[str, int]]:
        """The addresses of objects and blocks in its native half, each with its step.

        This is slow, and some may be stale, so it serves only for what nothing else explains.
        """
        return ()

    def is_array(self, thing: Any) -> bool:
        """Or a part of one's graph. Otherwise it is a container, which a path may go through."""
        return True

    def holds_itself(self, thing: Any) -> bool:
        """Whether one reference to it comes from its own native half."""
        return False

    def used_bytes(self, thing: Any) -> int | None:
        """How much of its allocation it shows, if it may be a view."""
        return None

    def graph_bytes(self, thing: Any, met: dict[int, Any]) -> Iterable[int]:
        """The host memory of each operation that it remembers, and that has not been `met`."""
        return ()


class ClassReader(Reader):
    """For a class whose instances hide no references."""

    def __init__(
        self, cls: type, read: Callable[[Any, Any], Iterable[Extent]], to_host: str = TORCH_TO_HOST
    ) -> None:
        self.types = (cls,)
        self.to_host = to_host
        self._read = read

    def extents(self, thing: Any) -> Iterable[Extent]:
        return self._read(self.types[0], thing)


def field(cls: type, name: str, thing: object) -> Any:
    """As the library's class defines it, whatever a subclass overrides."""
    return class_attribute(cls, name).__get__(thing, cls)


def _private_pool(_: type, owner: Any) -> list[Extent]:
    share = (loaded("gpuleak._adapters._torch_reserve", "shares") or {}).get(id(owner))
    return [Extent(share.address, share.size, f"cuda:{share.pool[0]}")] if share else []


class PoolReader(ClassReader):
    def __init__(self, cls: type) -> None:
        super().__init__(cls, _private_pool)


def _in_file(library: str, maker: str) -> Callable[[type], Reader]:
    """A library's own file is imported only if the program uses that library."""

    def make(cls: type) -> Reader:
        reader: Reader = getattr(import_module(f"gpuleak._holders.{library}_reader"), maker)(cls)
        return reader

    return make


# A module, a class in it, and how to make the reader once that class exists.
READERS: list[tuple[str, str, Callable[[type], Reader]]] = [
    ("torch", "Tensor", _in_file("torch", "tensors")),
    ("torch.cuda", "CUDAGraph", PoolReader),
    ("torch.cuda", "MemPool", PoolReader),
    ("cupy", "ndarray", _in_file("cupy", "arrays")),
    ("cupy.cuda.memory", "MemoryPointer", _in_file("cupy", "pointers")),
    ("numba.cuda.cudadrv.devicearray", "DeviceNDArrayBase", _in_file("numba", "arrays")),
    ("rmm", "DeviceBuffer", _in_file("rmm", "buffers")),
    ("rmm.mr", "PoolMemoryResource", _in_file("rmm", "pools")),
    ("tensorflow.python.framework.ops", "EagerTensor", _in_file("tensorflow", "tensors")),
    ("jax._src.array", "ArrayImpl", _in_file("jax", "arrays")),
    ("jax._src.array", "ArrayImpl", _in_file("dlpack", "capsules")),
]


def active_readers() -> list[Reader]:
    """Those of the libraries that the program has imported."""
    return [make(cls) for module, name, make in READERS if (cls := loaded(module, name))]
