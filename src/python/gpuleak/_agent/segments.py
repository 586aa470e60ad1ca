"""How much of an allocator's reserve a block pins: a segment goes back only when it is empty."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

Span = tuple[int, ...]  # An address and a size come first.


class Segments:
    def __init__(self, reserve: Iterable[Span], live: Iterable[Span]) -> None:
        self._segments = sorted(reserve)
        self._starts = [segment[0] for segment in self._segments]
        self._used = [0] * len(self._segments)
        for index, size in self._overlaps(live):
            self._used[index] += size

    def _overlaps(self, blocks: Iterable[Span]) -> Iterator[tuple[int, int]]:
        """With expandable segments, a block lies across several."""
        for address, size, *_ in blocks:
            index = max(bisect_right(self._starts, address) - 1, 0)
            while index < len(self._starts) and self._starts[index] < address + size:
                start, length, *_ = self._segments[index]
                if (shared := min(start + length, address + size) - max(start, address)) > 0:
                    yield index, shared
                index += 1

    def pinned_by(self, blocks: Iterable[Span]) -> int:
        """A segment is divided among its blocks by their sizes."""
        return sum(
            size * self._segments[index][1] // max(self._used[index], size)
            for index, size in self._overlaps(blocks)
        )
