"""PyTorch's tensors, storages and autograd nodes, and the references between them in C++."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from types import MemberDescriptorType
from typing import Any

from gpuleak._holders import torch_memory
from gpuleak._holders.inspecting import attributes, class_attribute, class_dict, mro
from gpuleak._holders.readers import Extent, Reader
from gpuleak._torch_release import release, too_old

GRAD, GRAD_FN, SAVED, HOOKS = ".grad", ".grad_fn", "saved tensor", "._backward_hooks"
NEXT, UNPACK_HOOK = ".next_functions[*]", "unpack hook"
OWN = "own"  # To a tensor's __dict__, or to what one of its slots has.
SUBMODULES = "._modules"
BUFFERS = "._buffers"
MODULE_TABLES = (SUBMODULES, "._parameters", BUFFERS)
WEIGHT = "weight"  # A role that a tensor may have, as may the steps GRAD and SAVED.
STATE = "optimizer state"
# The steps that may lead to any Python object, and not only to a tensor or a node.
PYTHON_TARGETS = (SAVED, HOOKS, UNPACK_HOOK, OWN)

_SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}


class TorchReader(Reader):
    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        if reason := too_old(self._torch):
            raise NotImplementedError(reason)
        core = self._core = self._torch._C
        tensor = self._tensor = getattr(core, "TensorBase", None) or core._TensorBase
        self._storage = core.StorageBase
        self._accumulator = core._functions.AccumulateGrad
        self._saved = core._autograd.SavedTensor
        self.types = (tensor, self._storage, core._FunctionBase, self._saved)
        self.families = (self._accumulator,)
        self._data_address = getattr(core, "_data_address", self._address_by_storage)
        self._read_saved = (
            attrgetter("data", "unpack_hook")
            if hasattr(self._saved, "unpack_hook")
            else torch_memory.SavedTensors(core).read
        )
        self._hides_shared = release(self._torch) < (2, 10)
        self._requires_grad = tensor.requires_grad.__get__
        self._grad = tensor.grad.__get__
        self._grad_fn = tensor.grad_fn.__get__
        self._base = tensor._base.__get__
        self._hooks = tensor._backward_hooks.__get__
        self._saved_fields: dict[int, list[Any]] = {}

    @contextmanager
    def quiet(self) -> Iterator[None]:
        set_compiler = self._core._dynamo.eval_frame.set_eval_frame
        compiler = set_compiler(None)
        try:
            with self._core.DisableTorchFunction(), self._core._DisableTorchDispatch():
                yield
        finally:
            set_compiler(compiler)

    def _address_by_storage(self, tensor: Any) -> int:
        """For releases that have neither _data_address nor copy-on-write."""
        return int(self._storage.data_ptr(self._tensor.untyped_storage(tensor)))

    def _dispatches_in_python(self, tensor: Any) -> bool:
        """Such a tensor may answer even for its size or device with the program's code."""
        return bool(self._core._dispatch_keys(tensor).has(self._core.DispatchKey.Python))

    def _dense_parts(self, tensor: Any) -> list[Any]:
        if self._core._has_storage(tensor):
            return [tensor]
        if self._dispatches_in_python(tensor):
            return []
        names = _SPARSE_PARTS.get(str(self._tensor.layout.__get__(tensor)), ())
        with self._torch.no_grad():
            return [getattr(self._tensor, name)(tensor) for name in names]

    def addresses(self, thing: Any) -> Iterable[int]:
        # Asking for the storage would give it a Python object for life, and data_ptr() would copy
        # a copy-on-write tensor.
        if issubclass(type(thing), self._tensor):
            try:
                return (self._data_address(thing),)
            except RuntimeError:
                return [self._data_address(part) for part in self._dense_parts(thing)]
        return super().addresses(thing)

    def extents(self, thing: Any) -> Iterable[Extent]:
        if issubclass(type(thing), self._tensor):
            return [
                self._extent(self._data_address(part), self._tensor.untyped_storage(part))
                for part in self._dense_parts(thing)
            ]
        if issubclass(type(thing), self._storage):
            return [self._extent(self._storage_address(thing), thing)]
        return ()

    def _extent(self, address: int, storage: Any) -> Extent:
        device = str(self._storage.device.__get__(storage))
        return Extent(address, self._storage.nbytes(storage) if address else 0, device)

    def _storage_address(self, storage: Any) -> int:
        device = self._storage.device.__get__(storage)
        if device.type == "meta":
            return 0
        with self._torch.no_grad():
            empty = self._torch.empty(0, dtype=self._torch.uint8, device=device)
            return int(self._data_address(empty.set_(storage)))

    def hidden(self, thing: Any) -> Iterable[tuple[str, Any]]:
        cls = type(thing)
        if issubclass(cls, self._tensor):
            if self._hides_shared and self._is_shared(thing):
                return *self._own_references(thing), *self._hidden_in_tensor(thing)
            return self._hidden_in_tensor(thing)
        if cls is self._saved:
            return self._hidden_in_saved(thing) if torch_memory.owns_its_value(thing) else ()
        return () if issubclass(cls, self._storage) else self._hidden_in_node(thing)

    def _hidden_in_tensor(self, tensor: Any) -> Iterable[tuple[str, Any]]:
        base = "._base", self._base(tensor)
        if not self._requires_grad(tensor):
            return base, (GRAD, self._grad(tensor))
        grad_fn = self._grad_fn(tensor)
        has_grad = grad_fn is None or self._tensor.retains_grad.__get__(tensor)  # Or .grad warns.
        grad = self._grad(tensor) if has_grad else None
        return base, (HOOKS, self._hooks(tensor)), (GRAD_FN, grad_fn), (GRAD, grad)

    def _own_references(self, tensor: Any) -> Iterator[tuple[str, Any]]:
        """Before 2.10, the collector is shown nothing of a tensor that C++ also refers to."""
        yield OWN, attributes(tensor) or None
        for base in mro(type(tensor)):
            members = class_dict(base)
            for member in list(members.values()) if "__slots__" in members else ():
                if type(member) is MemberDescriptorType:
                    with suppress(AttributeError):
                        yield OWN, member.__get__(tensor)

    def _hidden_in_saved(self, saved: Any) -> Iterable[tuple[str, Any]]:
        return zip((SAVED, UNPACK_HOOK), self._read_saved(saved), strict=True)

    def _hidden_in_node(self, node: Any) -> Iterator[tuple[str, Any]]:
        cls = type(node)
        if cls is self._accumulator:
            yield ".variable", node.variable
            return
        if issubclass(cls, self._core._FunctionBase):
            cls = self._core._FunctionBase
        for following, _ in class_attribute(cls, "next_functions").__get__(node):
            yield NEXT, following
        # _saved_* would unpack the tensor, which runs a checkpointed forward pass again.
        for field in self._fields_of(cls):
            with suppress(RuntimeError):  # backward() has freed them.
                value = field.__get__(node)
                for saved in value if type(value) is tuple else (value,):
                    yield from self._hidden_in_saved(saved)

    def _fields_of(self, cls: type) -> list[Any]:
        if id(cls) not in self._saved_fields:
            self._saved_fields[id(cls)] = [
                field
                for base in mro(cls)
                for name, field in class_dict(base).items()
                if name.startswith("_raw_saved_")
            ]
        return self._saved_fields[id(cls)]

    def holds_itself(self, thing: Any) -> bool:
        if issubclass(type(thing), self._tensor):
            return self._is_shared(thing) or torch_memory.is_kept_by_cpp(thing)
        return True

    def _is_shared(self, tensor: Any) -> bool:
        if hasattr(self._tensor, "_use_count"):
            return bool(self._tensor._use_count(tensor) > 1)
        return torch_memory.use_count(self._tensor._cdata.__get__(tensor)) > 1

    def writes(self, tensor: Any) -> int:
        """How often it, its base or a view of that has been changed in place."""
        return int(self._tensor._version.__get__(tensor))

    def write_counter(self, tensor: Any) -> Any:
        """An empty tensor that shares the other's count of writes, and keeps nothing alive."""
        counter = self._tensor.detach(tensor)
        self._tensor.data.__set__(counter, self._torch.empty(0, device="cpu"))
        return counter

    def on_backward(self, tensor: Any, hook: Callable[[object], None]) -> None:
        """The hook is called if a backward pass comes to the operation that made the tensor."""
        self._grad_fn(tensor).register_prehook(hook)

    def used_bytes(self, thing: Any) -> int | None:
        if not issubclass(type(thing), self._tensor) or self._dispatches_in_python(thing):
            return None
        if not self._core._has_storage(thing):
            return None
        return int(self._tensor.numel(thing) * self._tensor.element_size(thing))
