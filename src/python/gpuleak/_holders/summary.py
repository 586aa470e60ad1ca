"""gpuleak.why(): the holders of all that is live, as text for a terminal or a notebook."""

import html
import os
import re
import textwrap
from collections import Counter
from dataclasses import dataclass, field

from gpuleak import _heap, _torch_cuda
from gpuleak._heap import format_size
from gpuleak._holders import search
from gpuleak._holders.advice import Advice
from gpuleak._holders.paths import joined
from gpuleak._holders.results import Block, Holder

_SHOWN = 10
_ADVISED = 3
_WIDTH = 100
_INDENT = " " * 12
_NATIVE = "native code: no Python object explains it"


@dataclass(frozen=True)
class Held:
    """The memory that one holder has on one device."""

    bytes: int
    device: str
    held_by: tuple[str, ...]
    also_held_by: tuple[tuple[str, ...], ...] = ()
    contains: tuple[tuple[str, int], ...] = ()
    gc_helps: bool = False
    advice: str = ""
    _key: str = ""
    _blocks: tuple[tuple[int, int], ...] = field(default=(), repr=False)  # Address and size.

    @property
    def _place(self) -> tuple[str, str]:
        return self._key, self.device

    def _identities(self) -> list[tuple[str, int, int]]:
        """Native memory has no addresses, so it counts as one block of its whole size."""
        return [(self.device, *block) for block in self._blocks or [(0, self.bytes)]]

    @property
    def path(self) -> str:
        return joined(self.held_by) + (" (an unreachable cycle)" if self.gc_helps else "")


@dataclass(frozen=True, repr=False)
class Why:
    """Who holds the live tensors, largest first. It holds only text and numbers itself."""

    holders: tuple[Held, ...]
    blind_spots: tuple[str, ...] = ()

    def __repr__(self) -> str:
        totals: Counter[str] = Counter()
        for held in self.holders:
            totals[held.device] += held.bytes
        amounts = ", ".join(
            f"{format_size(size)} on {device}" for device, size in totals.most_common()
        )
        lines = [f"gpuleak: live tensors take {amounts}."] if amounts else []
        if not amounts and not self.blind_spots:
            lines.append("gpuleak: no live tensors were found.")
        for at, held in enumerate(self.holders[:_SHOWN]):
            lines += ["", *_lines(held, format_size(held.bytes), len(totals) > 1, at < _ADVISED)]
        if rest := self.holders[_SHOWN:]:
            size = format_size(sum(held.bytes for held in rest))
            lines += ["", f"… and {size} in {len(rest)} more. All are in the result's .holders."]
        lines += [f"gpuleak: {text}" for text in self.blind_spots]
        return _printable("\n".join(lines))

    def _repr_html_(self) -> str:
        return f"<pre>{html.escape(repr(self))}</pre>"


def why() -> Why:
    return _heap.quietly(_why)


def changes_text(now: Why, before: Why, since: str = "the last %gpuleak") -> str:
    """What has been freed since `before`, and who holds what has been allocated."""
    earlier, current = (Counter[tuple[str, int, int]](), Counter[tuple[str, int, int]]())
    for counter, then in ((earlier, before), (current, now)):
        for held in then.holders:
            counter.update(held._identities())
    grown, freed = _shares(now, current - earlier), _shares(before, earlier - current)
    # A model that has been trained or replaced has new blocks, and no more than it had.
    both = {key: min(grown[key], freed[key]) for key in grown.keys() & freed.keys()}
    lines = []
    has_devices = len({held.device for held in now.holders + before.holders}) > 1
    for word, sign, then, shares in (("Freed", "-", before, freed), ("Grown", "+", now, grown)):
        sized = [(shares[h._place] - both.get(h._place, 0), h) for h in then.holders]
        sized = sorted((pair for pair in sized if pair[0] > 0), key=lambda pair: -pair[0])
        lines += [f"{word} since {since}:"] * bool(sized)
        for at, (size, held) in enumerate(sized[:_SHOWN]):
            shown = _lines(held, sign + format_size(size), has_devices, at < _ADVISED)
            lines += shown if then is now else shown[:1]
        if rest := sized[_SHOWN:]:
            lines.append(
                f"… and {sign}{format_size(sum(size for size, _ in rest))} in {len(rest)} more."
            )
    if now.blind_spots or before.blind_spots:
        lines = [f"A search was cut short, so what has changed since {since} is not known."]
    return _printable("\n".join(lines)) or f"Nothing has grown or been freed since {since}."


def _shares(then: Why, blocks: Counter[tuple[str, int, int]]) -> Counter[tuple[str, str]]:
    """The bytes of these blocks, by holder."""
    found: Counter[tuple[str, str]] = Counter()
    for held in then.holders:
        found[held._place] += sum(block[2] for block in held._identities() if block in blocks)
    return found


def _why() -> Why:
    found, blocks, devices = search.search(None, search.SECONDS, search.MEMORY_BYTES)
    holders = [
        _held(holder, [blocks[index] for index in holder.blocks], devices[holder.blocks[0]])
        for holder in found.holders
    ]
    native: Counter[str] = Counter()
    for index in found.unexplained:
        native[devices[index]] += blocks[index].size
    for device, allocated in _allocated_by_pytorch().items() if found.complete else ():
        # Its allocator rounds each block up, so what we saw must be too.
        seen = sum(
            -(-b.size // 512) * 512 for b, d in zip(blocks, devices, strict=True) if d == device
        )
        native[device] += max(0, allocated - seen)
    holders += [Held(size, device, (_NATIVE,)) for device, size in native.items() if size]
    holders.sort(key=lambda held: -held.bytes)
    return Why(tuple(holders), tuple(found.blind_spots))


def _allocated_by_pytorch() -> dict[str, int]:
    return {
        f"cuda:{index}": usage.allocated
        for index in _torch_cuda.devices() or ()
        if (usage := _torch_cuda.usage(index))
    }


def _held(holder: Holder, blocks: list[Block], device: str) -> Held:
    return Held(
        sum(block.size for block in blocks),
        device,
        tuple(holder.held_by),
        tuple(map(tuple, holder.also_held_by)),
        tuple((part["what"], part["bytes"]) for part in holder.contains),
        holder.gc_helps,
        _advice_text(holder.advice),
        holder.key,
        tuple((block.address, block.size) for block in blocks),
    )


def _advice_text(advice: Advice) -> str:
    remedy, place = advice[-1], advice[-1].stored_at
    lines = [f"Stored at {os.path.basename(place.file)}:{place.line}."] if place else []
    if inside := remedy.stored_in:
        lines.append(
            f"Stored in {os.path.basename(inside.file)}:{inside.line}, of {inside.package}."
        )
    lines.append(remedy.text)
    for edit in remedy.edits:
        indent = len(edit.before) - len(edit.before.lstrip())
        if not place or (edit.file, edit.line) != place[:2]:
            lines.append(f"At {os.path.basename(edit.file)}:{edit.line}:")
        lines.append(f"    - {edit.before[indent:]}")
        lines += [f"    + {line[indent:]}" for line in edit.after.split("\n")]
    return "\n".join(lines)


def _lines(held: Held, amount: str, with_device: bool, with_advice: bool) -> list[str]:
    lines = [f"{amount:>10}  {held.path}" + (f", on {held.device}" if with_device else "")]
    lines += [f"{_INDENT}also held by {joined(steps)}" for steps in held.also_held_by]
    prose = [", ".join(f"{what} {format_size(size)}" for what, size in held.contains)]
    for line in prose + (held.advice.split("\n") if with_advice else []):
        if line.startswith("    "):
            lines.append(_INDENT + line)
        else:
            lines += textwrap.wrap(line, _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
    return lines


def _printable(text: str) -> str:
    """Names are the program's, and may hold secrets and control characters."""
    text = _heap.hide_secrets_in_quotes(text.replace("\0", "\\x00"))
    return re.sub("[\0-\t\v-\x1f\x7f-\x9f\ud800-\udfff]", lambda m: ascii(m[0])[1:-1], text)
