"""Finds libstdc++'s containers among an object's words.

Padding and spare room are full of stale pointers, and following those leads to all of the heap. So
a container counts only if its words agree with each other, and only its live items are given.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gpuleak import _heap
from gpuleak._holders.cpp import ADDRESSES, WORD, word_at, words_at

_CHUNK_STEP = 16
_MOST_SLACK = 32  # That glibc gives beyond what was asked for.
_PAGE = 4096  # Or for a large allocation, which is mapped.
_LARGEST_OBJECT = 4096
_USUAL_OBJECT = 768
_MOST_BYTES = 1 << 26
_MOST_ITEMS = 1 << 20
_LOAD_FACTOR = 0x3F800000  # 1.0f, which nobody changes.


class Span(NamedTuple):
    address: int
    size: int


class Containers:
    def __init__(self) -> None:
        self._has_chunks = _heap.has_glibc_chunks()

    def room_at(self, address: int) -> int:
        """glibc keeps a chunk's size in the word before it. Another malloc tells nothing."""
        is_chunk = self._has_chunks and address % _CHUNK_STEP == 0
        return (word_at(address - WORD) & -_CHUNK_STEP) - WORD if is_chunk else 0

    def object_at(self, address: int) -> Span:
        size = self.room_at(address) if self._has_chunks else _USUAL_OBJECT
        return Span(address, size if 0 < size <= _LARGEST_OBJECT else 0)

    def is_vector(self, start: int, end: int, limit: int) -> bool:
        """Any three rising addresses look like one, with all the heap between them as items."""
        if not start <= end <= limit <= start + _MOST_BYTES:
            return False
        slack = _MOST_SLACK if limit - start < _PAGE * _MOST_SLACK else _PAGE + _MOST_SLACK
        return not self._has_chunks or 0 <= self.room_at(start) - (limit - start) <= slack

    def lone_vector(self, address: int) -> list[Span]:
        """Its items, if the allocation is a vector and nothing else."""
        is_its_size = not self._has_chunks or self.room_at(address) in (3 * WORD, 5 * WORD)
        return list(self._vector(0, words_at(address, 3 * WORD))) if is_its_size else []

    def captures(self, address: int) -> Sequence[int]:
        """If the allocation is a std::function. It has a small capture in place."""
        words = words_at(address, 4 * WORD)
        if len(words) < 4 or not all(words[at] in ADDRESSES for at in (0, 2, 3)):
            return ()
        is_code = abs(words[2] - words[3]) < _MOST_BYTES < abs(words[2] - address)
        return (words[0], *words_at(*self.object_at(words[0]))) if is_code else ()

    def items(self, span: Span) -> Iterator[Span]:
        words = words_at(*span)
        for at, word in enumerate(words):
            if word in ADDRESSES and word % WORD == 0:
                for kind in (self._vector, self._deque, self._hash_table, self._tree):
                    yield from kind(span.address + at * WORD, words[at : at + 10])

    def _vector(self, _: int, words: Sequence[int]) -> Iterator[Span]:
        if len(words) >= 3 and words[0] < words[1] and self.is_vector(*words[:3]):
            yield Span(words[0], words[1] - words[0])

    def _deque(self, _: int, words: Sequence[int]) -> Iterator[Span]:
        """A table of pages and its size. Then each end: item, its page's bounds, and table row."""
        if len(words) < 10 or words[1] > _MOST_ITEMS:
            return
        table, rows, head, first, last, top, tail, tail_first, _, bottom = words
        if table <= top <= bottom < table + rows * WORD and first <= head < last <= first + _PAGE:
            pages = words_at(top, bottom - top + WORD)
            for page in pages if pages[:1] + pages[-1:] == (first, tail_first) else ():
                start = head if page == first else page
                end = tail if page == tail_first else page + last - first
                yield Span(start, max(0, min(end - start, _PAGE)))

    def _hash_table(self, _: int, words: Sequence[int]) -> Iterator[Span]:
        """Its buckets and their number, its first node and their number, and the load factor."""
        if len(words) >= 5 and words[4] & 0xFFFFFFFF == _LOAD_FACTOR and words[3] <= words[1]:
            node = words[2]
            for _ in range(min(words[3], _MOST_ITEMS)):
                if node:
                    yield Span(node + WORD, max(self.object_at(node).size - WORD, 0))
                    node = word_at(node)

    def _tree(self, address: int, words: Sequence[int]) -> Iterator[Span]:
        """Its root, both ends and its size. The root's parent is the word before them."""
        if len(words) >= 4 and 0 < words[3] <= _MOST_ITEMS:
            nodes = [words[0]] if word_at(words[0] + WORD) == address - WORD else []
            for node in nodes:  # It grows meanwhile.
                if len(nodes) <= words[3]:
                    nodes += filter(None, words_at(node + 2 * WORD, 2 * WORD))
                yield Span(node + 4 * WORD, max(self.object_at(node).size - 4 * WORD, 0))
