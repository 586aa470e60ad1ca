"""Reads from TensorFlow's C++ objects which memory they keep.

Asking TensorFlow for an address would wait for the GPU, and reading a variable is an operation. So
pointers are followed instead, by the run-time types of their targets. The results are only compared
with known addresses, so a new layout only makes this find less.
"""

import re
import time
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuleak._holders.cpp import ADDRESSES, AFTER_HEADER, WORD, Classes, word_at, words_at
from gpuleak._holders.cpp_containers import Containers, Span

RESOURCE, VARIANT = 20, 21  # Of tensorflow::DataType.

_HANDLE = b"N10tensorflow12TensorHandleE"
_BUFFER = b"N10tensorflow12TensorBufferE"
_VARIABLE = b"N10tensorflow3VarE"
_RESOURCE = b"N10tensorflow12ResourceBaseE"
# What a walk goes into. Any other class, such as a device, leads to everything.
_CONTAINERS = re.compile(
    rb"N10tensorflow(12ResourceBase|4data11DatasetBase|4data12IteratorBase|10TensorList7Tensors"
    rb"|7Variant14ValueInterface)E|\*?St\d+_Sp_counted_\w*N10tensorflow4data(?!5model)"
)
_OBJECT_BYTES = 512  # Enough for the fields that are looked for.
_RESOURCE_IN_HANDLE = slice(20, 25)  # The words of a ResourceHandle after its names and shapes.
_VARIANT_BYTES = 64
_MOST_SECONDS = 30  # A search's own limit, which it checks only between objects.


class Tensor(NamedTuple):
    dtype: int
    elements: int
    data: int


class CppTensors:
    def __init__(self) -> None:
        self._classes = Classes()
        self._library = Containers()
        self._deadline = time.monotonic() + _MOST_SECONDS
        self._handle_offset = self._tensor_offset = 0

    def _tensor_ending(self, words: Sequence[int], at: int) -> Tensor | None:
        """A Tensor is a shape that has the type in it, a count, and a pointer to its buffer."""
        if at < 3 or words[at] not in ADDRESSES or _BUFFER not in self._classes.line_of(words[at]):
            return None
        return Tensor(words[at - 2] >> 40 & 0xFF, words[at - 1], word_at(words[at] + 2 * WORD))

    def _tensors_in(self, address: int) -> Iterator[tuple[int, Tensor]]:
        words = words_at(address, _OBJECT_BYTES)
        for at in range(len(words)):
            if tensor := self._tensor_ending(words, at):
                yield (at - 3) * WORD, tensor

    def handle_of(self, eager: object) -> int:
        if not self._handle_offset:
            words = enumerate(words_at(id(eager), type(eager).__basicsize__))
            fitting = (at for at, word in words if self._classes.name_of(word) == _HANDLE)
            self._handle_offset = next(fitting, 0) * WORD
        return word_at(id(eager) + self._handle_offset) if self._handle_offset else 0

    def tensor_of(self, eager: object, dtype: int) -> Tensor | None:
        """None if it is empty, remote, or still being computed."""
        handle = self.handle_of(eager)
        if not self._tensor_offset:
            fitting = (at for at, tensor in self._tensors_in(handle) if tensor.dtype == dtype)
            self._tensor_offset = next(fitting, 0)
        words = words_at(handle + self._tensor_offset, 4 * WORD)
        return self._tensor_ending(words, 3) if len(words) == 4 else None

    def _resource_of(self, tensor: Tensor) -> int:
        """Zero unless the handle owns it. Otherwise a device does, under a name."""
        words = words_at(tensor.data, _OBJECT_BYTES)[_RESOURCE_IN_HANDLE]
        return next((word for word in words if _RESOURCE in self._classes.line_of(word)), 0)

    def value_of(self, tensor: Tensor) -> Tensor | None:
        """If this is the handle of a variable."""
        resource = self._resource_of(tensor) if tensor.dtype == RESOURCE else 0
        is_variable = resource and self._classes.name_of(resource) == _VARIABLE
        return next((t for _, t in self._tensors_in(resource)), None) if is_variable else None

    def behind_tensor(self, eager: object, own: Tensor) -> Iterator[int]:
        """The data of its copies on other devices, or of a dataset, an iterator or a list."""
        copies = self._library.items(self._library.object_at(self.handle_of(eager)))
        pending, seen = [*copies, *self._inside(own)], set()
        for span in pending:  # It grows meanwhile.
            if span in seen:
                continue
            seen.add(span)
            pending += self._library.items(span)
            words = words_at(*span)
            for at, word in self._pointers(words):
                if not (line := self._classes.line_of(word)):
                    pending += self._library.lone_vector(word)
                elif tensor := self._tensor_ending(words, at):
                    yield tensor.data
                    pending += self._inside(tensor)
                elif any(map(_CONTAINERS.match, line)):
                    pending.append(self._library.object_at(word))

    def _inside(self, tensor: Tensor) -> list[Span]:
        if tensor.dtype == RESOURCE and (resource := self._resource_of(tensor)):
            return [self._library.object_at(resource)]
        if tensor.dtype != VARIANT:
            return []
        is_dataset = b"DatasetVaria" in self._classes.name_of(tensor.data)  # The rest is stale.
        return [Span(tensor.data, 2 * WORD if is_dataset else _VARIANT_BYTES)]

    def behind_tape(self, tape: object) -> Iterator[int]:
        """Among these are its variables, and what each operation's backward function captures."""
        for entry in self._library.items(self._library.object_at(word_at(id(tape) + AFTER_HEADER))):
            for _, word in self._pointers(words_at(*entry)):
                yield word
                yield from self._library.captures(word)

    def _pointers(self, words: Sequence[int]) -> Iterator[tuple[int, int]]:
        for at, word in enumerate(words):
            if word in ADDRESSES and word % WORD == 0:
                if time.monotonic() > self._deadline:
                    raise TimeoutError
                yield at, word
