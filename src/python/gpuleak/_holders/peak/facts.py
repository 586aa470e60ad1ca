"""What the library knows of a peak, and what a search finds of it. Only text and numbers."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from gpuleak._holders.advice.peak import Frame, Spare
from gpuleak._holders.results import Stack
from gpuleak._holders.steps import Step

# Under this part of the peak, memory is not worth a look at the source.
_TRIFLE_DIVISOR = 100


class Row(NamedTuple):
    """One site's part in the peak."""

    site: int
    bytes: int
    blocks: int
    freed_in_pass: int  # Of those bytes, by the backward pass that was under way or came next.
    freed_before_pass: int
    high: int  # The most that was in use in all, whenever this site allocated.
    made: int  # How often it has.
    is_backward: int


class Peak(NamedTuple):
    bytes: int
    site: int
    cleared: int  # Gradients that lasted through the latest forward pass, and no longer.
    rows: dict[int, Row]
    stack_of: Callable[[int], Stack]

    def is_notable(self, size: int) -> bool:
        return size * _TRIFLE_DIVISOR >= self.bytes


class Share(NamedTuple):
    """Some of what a site had live at the search."""

    bytes: int
    whole: int
    whole_blocks: int


class Name(NamedTuple):
    frame: int
    name: str
    key: str | None


class Dropped(NamedTuple):
    """Variables that free this memory only if all of them let go."""

    names: list[Name]
    held_by: list[Step]
    shares: dict[int, Share]


@dataclass
class Graph:
    """The saved activations from the sites beneath one of the user's statements."""

    stack: Stack
    shares: dict[int, Share] = field(default_factory=dict)
    held_by: list[Step] = field(default_factory=list)
    has_witness: bool = False
    was_used: bool = False

    def note_backward(self, _gradients: object) -> None:
        self.was_used = True


@dataclass
class Found:
    kinds: list[int] = field(default_factory=list)  # The rows of a `kinds` record.
    rounding: list[int] = field(default_factory=list)  # And of a `rounding` record.
    holders: dict[int, tuple[Step, ...]] = field(default_factory=dict)  # By site.
    frames: list[Frame] = field(default_factory=list)
    dropped: list[Dropped] = field(default_factory=list)
    graphs: list[Graph] = field(default_factory=list)
    gradients: int = 0
    weight_copies: int = 0
    is_before_pass: bool = False  # The graph was whole, so what it has saved is known.


class Saving(NamedTuple):
    spare: Spare  # With the edits to report.
    held_by: list[Step]
    bytes: int
    sites: list[int]
    is_graph: bool


class Sizes:
    """What each site has live at a search."""

    def __init__(self, site_and_size: dict[int, tuple[int, int]]) -> None:
        self.of_block = site_and_size
        self._blocks = Counter(site for site, _ in site_and_size.values())
        self._bytes = self._sums(set(site_and_size))

    def _sums(self, blocks: set[int]) -> Counter[int]:
        sums: Counter[int] = Counter()
        for site, size in map(self.of_block.__getitem__, blocks):
            sums[site] += size
        return sums

    def shares(self, blocks: set[int]) -> dict[int, Share]:
        sums = self._sums(blocks).items()
        return {site: Share(size, self._bytes[site], self._blocks[site]) for site, size in sums}
