"""How much of an allocator's reserve a block pins: a segment goes back only when it is empty."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from _gpuleak import LiveBlock


class Segments:
    def __init__(self, reserve: Iterable[LiveBlock], live: Iterable[LiveBlock]) -> None:
        self._segments = sorted(reserve, key=lambda segment: segment.address)
        self._starts = [segment.address for segment in self._segments]
        self._used = [0] * len(self._segments)
        for index, size in self._overlaps(live):
            self._used[index] += size

    def _overlaps(self, blocks: Iterable[LiveBlock]) -> Iterator[tuple[int, int]]:
        """With expandable segments, a block lies across several."""
        for block in blocks:
            address, end = block.address, block.address + block.size
            index = max(bisect_right(self._starts, address) - 1, 0)
            while index < len(self._starts) and (start := self._starts[index]) < end:
                shared = min(start + self._segments[index].size, end) - max(start, address)
                if shared > 0:
                    yield index, shared
                index += 1

    def pinned_by(self, blocks: Iterable[LiveBlock]) -> int:
        """A segment is divided among its blocks by their sizes."""
        return sum(
            size * self._segments[index].size // max(self._used[index], size)
            for index, size in self._overlaps(blocks)
        )
