"""TensorFlow's tensors, variables and tapes. Datasets and iterators are behind tensors.

What Session.run() or numpy.asarray() returns shares a tensor's memory, through its base.
"""

from collections.abc import Iterable
from typing import Any

from gpuleak._holders.inspecting import attributes, class_attribute, is_a, loaded
from gpuleak._holders.models import variable_classes
from gpuleak._holders.readers import Extent, Reader, field
from gpuleak._holders.tensorflow_memory import RESOURCE, VARIANT, CppTensors, Tensor
from gpuleak._holders.torch_reader import OPAQUE, VALUE

RECORDED = "what it has recorded"
_RELEASER = "tensorflow_wrapper"  # No module has this class.


class TensorFlowReader(Reader):
    # A search is made inside a tf.function's call, whose frames list all the model's variables.
    relaying_folder = "/tensorflow/python/eager/"

    def __init__(self, eager: type) -> None:
        self._eager = eager
        self._tape = loaded("tensorflow.python.eager.tape", "Tape")
        plain = (cls for cls in object.__subclasses__() if type(cls) is type)
        self._releaser = next((cls for cls in plain if cls.__name__ == _RELEASER), None)
        self.types = (eager, *variable_classes(), *filter(None, [self._tape, self._releaser]))
        self._dtype = class_attribute(eager, "_datatype_enum")
        self._cpp = CppTensors()
        self._variables_handles: set[int] = set()  # All are met before any address is asked for.
        context = attributes(loaded("tensorflow.python.eager.context", "_context"))
        devices = context.get("_context_devices") or ()
        self._may_have_copies = len(devices) > 1
        self.to_host = ".numpy()" * any("GPU" in device for device in devices)

    def _tensors(self, thing: Any) -> list[Tensor]:
        """Its own, and then a variable's value."""
        if type(thing) is self._releaser:
            return [lent] if (lent := self._cpp.lent_by(thing)) else []
        eager = thing if is_a(thing, self._eager) else attributes(thing).get("_handle")
        own = self._cpp.tensor_of(eager, self._dtype(eager)) if is_a(eager, self._eager) else None
        return [each for each in (own, own and self._cpp.value_of(own)) if each]

    def _owned(self, thing: Any) -> list[Tensor]:
        """Each trace that uses a variable has its handle, but is not why a live one stays."""
        return [] if id(thing) in self._variables_handles else self._tensors(thing)

    def is_variable(self, thing: Any) -> bool:
        """Or the handle of one, which is all that a trace keeps of it."""
        return len(self._tensors(thing)) == 2

    def addresses(self, thing: Any) -> Iterable[int]:
        return [tensor.data for tensor in self._owned(thing)]

    def extents(self, thing: Any) -> Iterable[Extent]:
        dtypes = loaded("tensorflow.python.framework.dtypes", "_INTERN_TABLE")
        eager = thing if is_a(thing, self._eager) else attributes(thing).get("_handle")
        for tensor in self._owned(thing)[-1:]:
            if tensor.dtype not in (RESOURCE, VARIANT):
                step = "backing_device" if eager is thing else "device"
                name = "CPU:0" if eager is None else field(self._eager, step, eager)
                kind, number = name.split(":")[-2:]
                size = tensor.elements * dtypes[tensor.dtype].size
                yield Extent(tensor.data, size, "cpu" if kind == "CPU" else f"cuda:{number}")

    def _is_opaque(self, thing: Any) -> bool:
        if not is_a(thing, self._eager):
            return type(thing) is self._tape
        dtype = self._dtype(thing)
        if dtype == RESOURCE:
            return len(self._tensors(thing)) == 1
        return dtype == VARIANT or self._may_have_copies

    def hidden(self, thing: Any) -> Iterable[tuple[str, Any]]:
        if not is_a(thing, self._eager):
            self._variables_handles.add(id(attributes(thing).get("_handle")))
        return [(OPAQUE, OPAQUE)] if self._is_opaque(thing) else ()

    def pointers(self, thing: Any) -> Iterable[tuple[str, int]]:
        if not self._is_opaque(thing):
            return ()
        if type(thing) is self._tape:
            tape = field(self._tape, "_tape", thing)
            return [(RECORDED, address) for address in set(self._cpp.behind_tape(tape))]
        found = (self._cpp.behind_tensor(thing, own) for own in self._tensors(thing)[:1])
        return [(VALUE, address) for address in set().union(*found)]

    def is_array(self, thing: Any) -> bool:
        return type(thing) is not self._tape


def tensors(eager: type) -> Reader:
    return TensorFlowReader(eager)
