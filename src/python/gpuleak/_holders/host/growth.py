"""Compares a weighing with the one before, and charges each growth to the innermost holder."""

import collections
from _queue import SimpleQueue
from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gpuleak._holders import inspecting
from gpuleak._holders.host.buffers import value_types
from gpuleak._holders.host.weighing import Weighing
from gpuleak._holders.names import CACHE, title_of
from gpuleak._holders.paths import Hop, Path, Paths, joined
from gpuleak._holders.roots import Root
from gpuleak._holders.steps import NATIVE, Kind

GARBAGE = "garbage"
_LONGEST_PATH = 24
_LENGTHS = (list, dict, set, frozenset, tuple, collections.deque)
# A step of these kinds may lead to any of several objects.
_AMBIGUOUS = (Kind.ITEM, Kind.CACHED, Kind.UNNAMED)
_LINKS = (Kind.ATTRIBUTE, Kind.FIELD)


class _Weight(NamedTuple):
    key: str
    bytes: int
    items: int


@dataclass
class Weights:
    """What is remembered of a weighing. It refers to none of the program's objects."""

    bytes: int = 0
    by_key: dict[str, _Weight] = field(default_factory=dict)
    # Another path may come to an object first, as frames come and go.
    by_identity: dict[tuple[int, int, bool], _Weight] = field(default_factory=dict)
    totals: Counter[str] = field(default_factory=Counter)  # Of all the objects with one key.


@dataclass
class Grown:
    node: int
    path: Path  # Empty for garbage, and for what native code holds.
    bytes: int = 0
    gained: int = 0  # Items.
    items: int = 0


def length_of(thing: Any) -> int:
    if type(thing) is CACHE:
        return int(thing.cache_info().currsize)  # type: ignore[attr-defined]
    if inspecting.is_a(thing, SimpleQueue):
        return SimpleQueue.qsize(thing)
    return next((cls.__len__(thing) for cls in _LENGTHS if inspecting.is_a(thing, cls)), 0)


class Comparison:
    def __init__(self, paths: Paths, weighing: Weighing, before: Weights) -> None:
        self._paths = paths
        self._weighing = weighing
        self._before = before
        self._values = value_types()
        self.now = Weights(weighing.bytes)
        self.grown: dict[str, Grown] = {}
        self.longest = 0, ""  # The length and the key of the longest collection.
        for root in weighing.roots:
            thing = paths.snapshot.thing(root)
            if type(thing) is not Root:
                self._beneath(root, (), [], True)
            elif thing.code:
                self._beneath(root, (), [title_of(thing)], True)
            else:
                self._visit(root, (), [title_of(thing)], True)
        if weighing.garbage is not None:
            self._note(weighing.garbage, (), GARBAGE, True, 0)

    def _beneath(self, owner: int, path: Path, texts: list[str], is_unique: bool) -> int:
        """Returns the growth that holders beneath it answer for."""
        growth, sources = 0, [owner]
        for source in sources:  # It grows meanwhile.
            for child in self._weighing.children.get(source, ()):
                step = self._paths.step(owner, source, child)
                if step.kind is Kind.PLUMBING:
                    sources.append(child)
                # In a chain of objects, each has the growth of all behind it.
                elif not (path and step.kind in _LINKS and step == path[-1].step):
                    growth += self._visit(
                        child,
                        (*path, Hop(step, owner, source, child)),
                        [*texts, step.text],
                        is_unique and step.kind not in _AMBIGUOUS,
                    )
        return growth

    def _visit(self, node: int, path: Path, texts: list[str], is_unique: bool) -> int:
        self._paths.snapshot.check_time()
        is_value = inspecting.is_a(self._paths.snapshot.thing(node), self._values)
        is_end = is_value or len(path) == _LONGEST_PATH
        inner = 0 if is_end else self._beneath(node, path, texts, is_unique)
        return inner + self._note(node, path, joined(texts), is_unique, inner)

    def _note(self, node: int, path: Path, key: str, is_unique: bool, inner: int) -> int:
        thing = self._paths.snapshot.thing(node)
        # What no variable led to is no longer native code's, once one does.
        identity = id(thing), id(type(thing)), key.startswith(NATIVE.text)
        before = self._before.by_key.get(key) if is_unique else None
        before = before or (self._before.by_identity.get(identity) if path else None)
        now = _Weight(before.key if before else key, self._weighing.sizes[node], length_of(thing))
        self.now.by_identity[identity] = now
        self.now.totals[now.key] += now.bytes
        if is_unique:
            self.now.by_key[key] = now
        self.longest = max(self.longest, (now.items, key))
        growth = now.bytes - before.bytes - inner if before else 0
        gained = max(now.items - before.items, 0) if before else 0
        # More than the whole heap has grown by was there before, under another path.
        if growth <= 0 or (not gained and growth > 2 * (self.now.bytes - self._before.bytes)):
            return 0
        grown = self.grown.setdefault(now.key, Grown(node, path))
        grown.bytes += growth
        grown.gained += gained
        grown.items += now.items
        return growth
