"""Reads from PyTorch's C++ objects what some of its releases do not show to Python.

A pointer counts only after the C++ run-time type of its target has been checked, and is read
through the kernel, which reports a bad one. An object is made of it only for past releases, whose
layouts cannot change. All else is given as an address, so a new layout only makes this find less.
"""

import enum
import re
from collections.abc import Iterator
from typing import Any

from gpuleak import _heap
from gpuleak._holders.cpp import ADDRESSES, AFTER_HEADER, WORD, Classes, word_at, words_at
from gpuleak._holders.cpp_containers import Containers

_PYBIND_FLAGS = 48
_SAVED_HOOKS = 48  # SavedVariable::hooks_ is one of the three words from here, by release.
_PYTHON_HOOKS = b"N5torch8autograd20PySavedVariableHooksE"  # Then: pack, unpack and packed value.
_NODE_BYTES = 34 * WORD  # As far as Node::post_hooks_. What follows has unused, stale parts.
_LARGEST_OBJECT = 4096
_MOST_VECTOR = 1 << 18


def owns_its_value(instance: object) -> bool:
    """Reads pybind11's flag. Any other SavedTensor points into a node, which may be gone."""
    flags = _heap.peek(id(instance) + _PYBIND_FLAGS, 1)
    return bool(flags and flags[0] & 1)


def use_count(implementation: int) -> int:
    """Tensor._use_count(), which 2.3 lacks."""
    return word_at(implementation + WORD) & 0xFFFFFFFF


def is_kept_by_cpp(tensor: object) -> bool:
    """Whether Python has dropped it, and C++ owns its last reference.

    That is MaybeOwned's flag. Newer releases have an aligned pointer there, and no such state.
    """
    return _heap.peek(id(tensor) + AFTER_HEADER, 1) == b"\x01"


class Pointer(enum.Enum):
    """What an address in a C++ object is of."""

    DATA = enum.auto()  # A tensor's storage. All the others are Python objects.
    HOOKS = enum.auto()
    METADATA = enum.auto()
    COMM_STATE = enum.auto()
    COMM_HOOK = enum.auto()
    VALUE = enum.auto()


# By a part of a class's name, the words that follow its table of virtual functions.
_FIELDS: dict[bytes, tuple[Pointer | None, ...]] = {
    b"PyFunction": (Pointer.HOOKS,),
    b"PyAnomalyMetadata": (
        *[None] * 5,
        Pointer.METADATA,
        Pointer.METADATA,
    ),  # After a text and a node.
    b"PythonCommHook": (Pointer.COMM_STATE, Pointer.COMM_HOOK),
    b"ConcretePyObjectHolder": (None, Pointer.VALUE, Pointer.VALUE),  # After one count or two.
}
_CONTAINERS = re.compile(rb"ivalue(6Future|5Tuple)E|8ListImplE")
# These are looked into only as a direct member: the others of their kind have their own wrappers.
_PARTS = re.compile(rb"ivalue6ObjectE|Backward|CppNode")


class CppObjects:
    def __init__(self, core: Any) -> None:
        self._wrap = core._wrap_tensor_impl
        self._function_bytes = core._FunctionBase.__basicsize__
        self._class_at = Classes().name_of
        self._library = Containers()
        self._has_chunks = _heap.has_glibc_chunks()

    def _saved_hooks(self, saved: object) -> int:
        variable = word_at(id(saved) + AFTER_HEADER)
        words = words_at(variable + _SAVED_HOOKS, 3 * WORD)
        return next((word for word in words if self._class_at(word) == _PYTHON_HOOKS), 0)

    def read_saved(self, saved: object) -> tuple[Any, Any]:
        """Stands in for SavedTensor's `data` and `unpack_hook`."""
        tensor = word_at(word_at(id(saved) + AFTER_HEADER))
        name = self._class_at(tensor)
        if b"Tensor" in name and b"Undefined" not in name:
            return self._wrap(_heap.capsule(tensor)), None
        if hooks := self._saved_hooks(saved):
            unpack, packed = words_at(hooks + 2 * WORD, 2 * WORD)
            return _heap.object_at(packed), _heap.object_at(unpack)
        return None, None

    def pack_hook(self, saved: object) -> int:
        hooks = self._saved_hooks(saved)
        return hooks and word_at(hooks + WORD)

    def in_whole(self, wrapper: object) -> Iterator[tuple[Pointer, int]]:
        """What the C++ object behind a Python one refers to."""
        return self._pointers(self._allocation(word_at(id(wrapper) + AFTER_HEADER)))

    def in_node(self, wrapper: object, is_custom: bool) -> Iterator[tuple[Pointer, int]]:
        """Only in the part that all of autograd's nodes have."""
        node = word_at(id(wrapper) + AFTER_HEADER)
        if is_custom:  # A ctx ends with a pointer to its node, of one word or two.
            last = words_at(id(wrapper) + self._function_bytes - 2 * WORD, 2 * WORD)
            node = next((word for word in last if b"PyNode" in self._class_at(word)), 0)
        return self._pointers(words_at(node, _NODE_BYTES))

    def _allocation(self, address: int) -> tuple[int, ...]:
        """make_shared puts two words first."""
        lead = 2 * WORD * (b"_Sp_counted_ptr_inplace" in self._class_at(address - 2 * WORD))
        size = self._library.room_at(address - lead) - lead
        return words_at(address, size) if 0 < size <= _LARGEST_OBJECT else ()

    def _pointers(self, first: tuple[int, ...]) -> Iterator[tuple[Pointer, int]]:
        pending, seen = [first], set()
        for words in pending:  # It grows meanwhile.
            for at, word in enumerate(words):
                if word % WORD or word not in ADDRESSES or word in seen:
                    continue
                seen.add(word)
                name = self._class_at(word)
                if not name:  # A vector is its start, its end and the end of its room.
                    end, limit = (*words[at + 1 : at + 3], 0, 0)[:2]
                    may_be = (self._has_chunks or words is first) and limit <= word + _MOST_VECTOR
                    if may_be and self._library.is_vector(word, end, limit):
                        pending.append(words_at(word, end - word))
                        seen.update((end, limit))
                elif name.endswith(b"TensorImplE"):
                    yield Pointer.DATA, self._data_of(word)
                elif _CONTAINERS.search(name) or (words is first and _PARTS.search(name)):
                    pending.append(self._allocation(word))
                elif fields := next((_FIELDS[part] for part in _FIELDS if part in name), None):
                    values = zip(fields, words_at(word + WORD, len(fields) * WORD), strict=False)
                    yield from ((field, value) for field, value in values if field)

    def _data_of(self, tensor: int) -> int:
        """A tensor starts with its storage, and that with its data, after the same counts."""
        for offset in (2 * WORD, 3 * WORD):
            storage = word_at(tensor + offset)
            if self._class_at(storage).endswith(b"StorageImplE"):
                return word_at(storage + offset)
        return 0
