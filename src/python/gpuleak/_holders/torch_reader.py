"""PyTorch's tensors, storages and autograd nodes, and the references between them in C++."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from gpuleak import _heap
from gpuleak._holders.inspecting import class_attribute, class_dict, mro
from gpuleak._holders.readers import Extent, Reader

GRAD, GRAD_FN, SAVED, HOOKS = ".grad", ".grad_fn", "saved tensor", "._backward_hooks"
NEXT, UNPACK_HOOK = ".next_functions[*]", "unpack hook"
WEIGHT = "weight"  # A role that a tensor may have, as may the steps GRAD and SAVED.
# The steps that may lead to any Python object, and not only to a tensor or a node.
PYTHON_TARGETS = (SAVED, HOOKS, UNPACK_HOOK)

_PYBIND_FLAGS = 48
_SPARSE_PARTS = {
    "torch.sparse_coo": ("_indices", "_values"),
    "torch.sparse_csr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_bsr": ("crow_indices", "col_indices", "values"),
    "torch.sparse_csc": ("ccol_indices", "row_indices", "values"),
    "torch.sparse_bsc": ("ccol_indices", "row_indices", "values"),
}


def _hidden_in_saved(saved: Any) -> Iterator[tuple[str, Any]]:
    yield SAVED, getattr(saved, "data", None)
    yield UNPACK_HOOK, getattr(saved, "unpack_hook", None)


def _owns_its_value(instance: object) -> bool:
    """Reads pybind11's flag. Any other SavedTensor points into a node, which may be gone."""
    flags = _heap.peek(id(instance) + _PYBIND_FLAGS, 1)
    return bool(flags and flags[0] & 1)


class TorchReader(Reader):
    def __init__(self) -> None:
        self._torch: Any = sys.modules["torch"]
        core = self._core = self._torch._C
        tensor = self._tensor = core.TensorBase
        self._storage = core.StorageBase
        self._accumulator = core._functions.AccumulateGrad
        self._saved = core._autograd.SavedTensor
        self.types = (tensor, self._storage, core._FunctionBase, self._saved)
        self.families = (self._accumulator,)
        self._data_address = core._data_address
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
            return self._hidden_in_tensor(thing)
        if cls is self._saved:
            return _hidden_in_saved(thing) if _owns_its_value(thing) else ()
        return () if issubclass(cls, self._storage) else self._hidden_in_node(thing)

    def _hidden_in_tensor(self, tensor: Any) -> Iterable[tuple[str, Any]]:
        base = "._base", self._base(tensor)
        if not self._requires_grad(tensor):
            return base, (GRAD, self._grad(tensor))
        grad_fn = self._grad_fn(tensor)
        has_grad = grad_fn is None or self._tensor.retains_grad.__get__(tensor)  # Or .grad warns.
        grad = self._grad(tensor) if has_grad else None
        return base, (HOOKS, self._hooks(tensor)), (GRAD_FN, grad_fn), (GRAD, grad)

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
                    yield from _hidden_in_saved(saved)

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
            return bool(self._tensor._use_count(thing) > 1)
        return True

    def used_bytes(self, thing: Any) -> int | None:
        if not issubclass(type(thing), self._tensor) or self._dispatches_in_python(thing):
            return None
        if not self._core._has_storage(thing):
            return None
        return int(self._tensor.numel(thing) * self._tensor.element_size(thing))
