"""The job's say on an edit, which the source has shown to be safe.

A search comes in mid-job, so it leaves witnesses on a few of the stored tensors, and they are heard
at the end. No witness keeps any memory alive, and a hook changes no gradient. It cannot tell by
which name a tensor was differentiated, so it may also veto an edit that was right.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from gpuleak._holders import inspecting
from gpuleak._holders.advice import Advice, Case, Program, advise
from gpuleak._holders.advice.case import Veto
from gpuleak._holders.paths import Cycle
from gpuleak._holders.snapshot import UNREADABLE
from gpuleak._holders.torch_reader import TorchReader

_WITNESSES_PER_SEARCH = 4
_MOST_WITNESSES = 32
_MOST_WATCHED = 256


class Sample(NamedTuple):
    """A tensor that a holder stores. It must not outlive the search."""

    reader: TorchReader
    tensor: Any
    has_graph: bool
    is_view: bool


@dataclass
class _Watch:
    case: Case  # The latest that had an edit.
    advice: Advice
    veto: Veto | None = None
    witnesses: int = 0
    counters: list[tuple[TorchReader, Any]] = field(default_factory=list)

    def note_backward(self, _gradients: object) -> None:
        self.veto = Veto.BACKWARD


_watches: dict[str, _Watch] = {}


def has_run_backward() -> bool:
    """A library's autograd.grad() leaves no .grad behind. Only the preload sees it."""
    count = inspecting.loaded("_gpuleak", "backward_passes")
    return count is not None and count() > 0


def _is_written(reader: TorchReader, tensor: Any) -> bool:
    """Nothing says whether that was before it was stored. Under inference_mode, none is counted."""
    with suppress(*UNREADABLE):
        return reader.writes(tensor) > 0
    return False


def weigh(key: str, case: Case, samples: list[Sample]) -> Case:
    """With all that the job has shown so far."""
    is_written = any(_is_written(s.reader, s.tensor) for s in samples if s.is_view)
    veto = Veto.WRITE if is_written and any(shape.is_view for shape in case.shapes) else None
    if watched := _watches.get(key):
        veto = watched.veto = watched.veto or veto
        # An edit has to allow for each type that was ever stored.
        shapes = case.shapes | watched.case.shapes
        if {shape.form for shape in case.shapes} != {shape.form for shape in watched.case.shapes}:
            watched.case = replace(watched.case, shapes=shapes)
            case = replace(case, shapes=shapes) if case.shapes else case
    return replace(case, veto=veto)


def watch(key: str, case: Case, advice: Advice, samples: list[Sample]) -> None:
    if not any(remedy.edits for remedy in advice):
        return
    if key not in _watches and len(_watches) >= _MOST_WATCHED:
        return
    watched = _watches.setdefault(key, _Watch(case, advice))
    watched.case, watched.advice = case, advice
    if not advice[-1].edits:  # Those for a stored tensor serve any verdict.
        return
    # The newest, at either end, may be about to be differentiated under its first name.
    samples = samples[1:-1] or samples[-1:]
    for sample in samples[:: len(samples) // _WITNESSES_PER_SEARCH + 1]:
        watched.witnesses += 1
        if watched.witnesses > _MOST_WITNESSES:
            return
        with suppress(*UNREADABLE):
            if sample.has_graph:
                sample.reader.on_backward(sample.tensor, watched.note_backward)
            if sample.is_view:
                watched.counters.append((sample.reader, sample.reader.write_counter(sample.tensor)))


def revised() -> Iterator[tuple[str, bool, Advice]]:
    """Each key whose advice the rest of the job has changed, and whether it is of garbage.

    A module that has been imported since is read too.
    """
    program = Program()
    for key, watched in list(_watches.items()):
        is_written = False
        for reader, counter in watched.counters:
            with reader.quiet():
                is_written |= _is_written(reader, counter)
        case = watched.case
        is_off = any("no_grad()" in edit.after for edit in watched.advice[-1].edits)
        case = replace(
            case,
            veto=watched.veto or (Veto.WRITE if is_written else None),
            has_gradients=case.has_gradients or (is_off and has_run_backward()),
        )
        try:
            advice = advise(program, case)
        except UNREADABLE:  # A fault of the analysis must not let an edit stand.
            advice = advise(Program(reads=False), case)
        if advice != watched.advice:
            yield key, case.cycle is Cycle.COLLECTABLE, advice
