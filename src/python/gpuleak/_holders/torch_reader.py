"""PyTorch's tensors, storages and autograd nodes, and the references between them in C++."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from operator import attrgetter
from types import FunctionType, MemberDescriptorType, MethodType
from typing import Any

from gpuleak import _heap
from gpuleak._holders import torch_memory
from gpuleak._holders.inspecting import (
    attributes,
    class_attribute,
    class_dict,
    class_name,
    loaded,
    mro,
)
from gpuleak._holders.readers import Address, Extent, Reader
from gpuleak._holders.torch_memory import Pointer
from gpuleak._torch_release import release, too_old

GRAD, GRAD_FN, SAVED, HOOKS = ".grad", ".grad_fn", "saved tensor", "._backward_hooks"
NEXT, TANGENT = ".next_functions[*]", "forward-mode tangent"
PACK_HOOK, PACKED, UNPACK_HOOK = "pack hook", "what the pack hook returned", "unpack hook"
GRAD_HOOKS, NODE_HOOKS, METADATA = "._post_accumulate_grad_hooks", "node's hooks", ".metadata"
COMM_HOOK, COMM_STATE = "comm_hook", "comm_hook's state"  # Of DistributedDataParallel's reducer.
VALUE = "a value in C++"  # Of a future, a collective's handle, a reducer or a TorchScript object.
OPAQUE = "opaque"  # Not a step: it says that only `pointers` shows what the object holds.
OWN = "own"  # To a tensor's __dict__, or to what one of its slots has.
SUBMODULES = "._modules"
BUFFERS = "._buffers"
MODULE_TABLES = (SUBMODULES, "._parameters", BUFFERS)
WEIGHT = "weight"  # A role that a tensor may have, as may the steps GRAD and SAVED.
STATE = "optimizer state"
# The steps that may lead to any Python object, and not only to a tensor or a node.
PYTHON_TARGETS = (PACK_HOOK, PACKED, UNPACK_HOOK, HOOKS, GRAD_HOOKS, OWN, OPAQUE)

_STEPS = {
    Pointer.DATA: VALUE,
    Pointer.VALUE: VALUE,
    Pointer.HOOKS: NODE_HOOKS,
    Pointer.METADATA: METADATA,
    Pointer.COMM_STATE: COMM_STATE,
    Pointer.COMM_HOOK: COMM_HOOK,
}
# Their saved tensors have no attributes: a change in place to a view, and a Function in C++.
_OPAQUE_NODES = ("CopySlices", "CppFunction")
_CONTAINERS = (
    *(("torch._C", name) for name in ("Future", "ScriptObject")),
    *(("torch._C._distributed_c10d", name) for name in ("Reducer", "Work", "GradBucket")),
)

# What malloc has for a node once its saved tensors have gone: 620 to 740 in three kinds of model.
_NODE_BYTES = 680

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
        self._containers = tuple(filter(None, (loaded(*name) for name in _CONTAINERS)))
        self.types = (tensor, self._storage, core._FunctionBase, self._saved, *self._containers)
        self._cpp = torch_memory.CppObjects(core)
        self.families = (self._accumulator,)
        self._data_address = getattr(core, "_data_address", self._address_by_storage)
        self._read_saved = (
            attrgetter("data", "unpack_hook")
            if hasattr(self._saved, "unpack_hook")
            else self._cpp.read_saved
        )
        self._hides_shared = release(self._torch) < (2, 10)
        self._requires_grad = tensor.requires_grad.__get__
        self._grad = tensor.grad.__get__
        self._grad_fn = tensor.grad_fn.__get__
        self._base = tensor._base.__get__
        self._hooks = tensor._backward_hooks.__get__
        self._grad_hooks = tensor._post_accumulate_grad_hooks.__get__
        level = loaded("torch.autograd.forward_ad", "_current_level")
        self._has_tangents = level == 0 and not core._are_functorch_transforms_active()
        self._pack_hooks: dict[int, Address] = {}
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

    def plain_addresses(self, things: list[Any]) -> list[int]:
        plain = None if self._has_tangents else self._torch.Tensor
        needs_grad, base, grad = self._requires_grad, self._base, self._grad
        return [
            self._data_address(each)
            if type(each) is plain
            and not needs_grad(each)
            and base(each) is None
            and grad(each) is None
            and not (self._hides_shared and self._is_shared(each))
            else 0
            for each in things
        ]

    def hidden(self, thing: Any) -> Iterable[tuple[str, Any]]:
        cls = type(thing)
        if issubclass(cls, self._tensor):
            found = self._hidden_in_tensor(thing)
            if self._hides_shared and self._is_shared(thing):
                found = *self._own_references(thing), *found
            return (*found, (TANGENT, self._tangent(thing))) if self._has_tangents else found
        if cls is self._saved:
            return self._hidden_in_saved(thing) if torch_memory.owns_its_value(thing) else ()
        if issubclass(cls, self._containers):
            return ((OPAQUE, Address()),)
        return () if issubclass(cls, self._storage) else self._hidden_in_node(thing)

    def pointers(self, thing: Any) -> Iterable[tuple[str, int]]:
        cls = type(thing)
        if issubclass(cls, (self._tensor, self._storage, self._saved)):
            return ()
        if issubclass(cls, self._containers):
            return [(_STEPS[what], address) for what, address in self._cpp.in_whole(thing)]
        is_custom = issubclass(cls, self._core._FunctionBase)
        is_opaque = not is_custom and class_name(cls) in _OPAQUE_NODES
        found = self._cpp.in_whole(thing) if is_opaque else self._cpp.in_node(thing, is_custom)
        return [(SAVED if what is Pointer.DATA else _STEPS[what], at) for what, at in found]

    def is_array(self, thing: Any) -> bool:
        return not issubclass(type(thing), self._containers)

    def _hidden_in_tensor(self, tensor: Any) -> Iterable[tuple[str, Any]]:
        base = "._base", self._base(tensor)
        if not self._requires_grad(tensor):
            return base, (GRAD, self._grad(tensor))
        grad_fn = self._grad_fn(tensor)
        hooks = HOOKS, self._hooks(tensor)
        if grad_fn is None:
            return base, hooks, (GRAD_HOOKS, self._grad_hooks(tensor)), (GRAD, self._grad(tensor))
        has_grad = self._tensor.retains_grad.__get__(tensor)  # Or .grad warns.
        return base, hooks, (GRAD_FN, grad_fn), (GRAD, self._grad(tensor) if has_grad else None)

    def _tangent(self, tensor: Any) -> Any:
        """Not a view's: it may be given one by being asked."""
        if self._base(tensor) is None and not self._dispatches_in_python(tensor):
            with suppress(RuntimeError), self._torch.no_grad():
                return self._torch._unpack_dual(tensor, 0)[1]
        return None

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
        value, unpack = self._read_saved(saved)
        if unpack is None:
            return ((SAVED, value),)
        pack = self._pack_hooks.get(id(unpack)) or Address(self._cpp.pack_hook(saved))
        # Such a hook was made together with its partner. A plain function may serve with many.
        if type(unpack) is MethodType or (type(unpack) is FunctionType and unpack.__closure__):
            self._pack_hooks[id(unpack)] = pack
        return (PACKED, value), (UNPACK_HOOK, unpack), (PACK_HOOK, pack)

    def _hidden_in_node(self, node: Any) -> Iterator[tuple[str, Any]]:
        cls = type(node)
        if cls is self._accumulator:
            yield ".variable", node.variable
            return
        if issubclass(cls, self._core._FunctionBase):
            cls = self._core._FunctionBase
        elif class_name(cls) in _OPAQUE_NODES:
            yield OPAQUE, Address()
        for following in self._following(node):
            yield NEXT, following
        # _saved_* would unpack the tensor, which runs a checkpointed forward pass again.
        for field in self._fields_of(cls):
            with suppress(RuntimeError):  # backward() has freed them.
                value = field.__get__(node)
                for saved in value if type(value) is tuple else (value,):
                    yield from self._hidden_in_saved(saved)

    def _following(self, node: Any) -> list[Any]:
        """In recent releases a node keeps its Python object for life, once it has been given one.

        PyTorch frees such nodes by recursion, which would overflow the stack in a deep graph.
        """
        cls = type(node)
        if issubclass(cls, self._core._FunctionBase):
            cls = self._core._FunctionBase
        else:
            _heap.unnest_freeing(cls)
        return [each for each, _ in class_attribute(cls, "next_functions").__get__(node)]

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
        return self.is_array(thing)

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

    def graph_bytes(self, thing: Any, met: dict[int, Any]) -> Iterator[int]:
        pending = [self._grad_fn(thing)] if issubclass(type(thing), self._tensor) else []
        while pending:
            node = pending.pop()
            if node is not None and type(node) is not self._accumulator and id(node) not in met:
                met[id(node)] = node
                pending += self._following(node)
                yield _NODE_BYTES


def tensors(_: type) -> Reader:
    return TorchReader()
