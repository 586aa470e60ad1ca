"""Values that are not read again, and the edits that let them go after their last read."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress

from gpuleak._holders import inspecting
from gpuleak._holders.advice import edits
from gpuleak._holders.advice.case import Form
from gpuleak._holders.advice.edits import Insertion
from gpuleak._holders.advice.peak.items import (
    GIVES_UP,
    Frame,
    Held,
    Spare,
    lines_of,
    need_no_raw_memory,
)
from gpuleak._holders.advice.program import Program, UnsureError, Variable, name_of
from gpuleak._holders.advice.proof.lives import Life, Lives
from gpuleak._holders.advice.proof.meanings import Meanings
from gpuleak._holders.advice.proof.order import ENTRY, EXIT
from gpuleak._holders.advice.stores import assigned

# What these give has no other name.
_LOADS = ("torch.load()", "pickle.load()", "safetensors.torch.load_file()", "joblib.load()")
# An address may be taken of an item, a view or another name, so any in the file counts.
_GIVES_ADDRESS = ("data_ptr", "ptr", "ctypes", "__cuda_array_interface__", "__array_interface__")


class _LibraryFile(Program):
    """For a function's own variables, which no other file can name."""

    def _files(self) -> dict[str, str]:
        return {}

    def _may_read(self, path: str) -> bool:
        return True


def unread(program: Program, frames: Sequence[Frame]) -> list[Spare]:
    """Of what the frames hold, that which is not read from their lines on, until it is bound again.

    A library's frames may be among them, and get advice only. An item says nothing of other
    holders: the memory goes only if all of them are among the chosen items.
    """
    found: list[Spare] = []
    lives: dict[str, Lives] = {}  # The user's files share one.
    for at, frame in enumerate(frames):
        library = "" if inspecting.is_users_file(frame.file) else frame.file
        if library and not (frame.first_line and program.reads):
            continue
        for held in (each for each in frame.held if each.is_inert):
            with suppress(*GIVES_UP):
                if library not in lives:
                    lives[library] = Lives(Meanings(_LibraryFile() if library else program))
                items = _spare(lives[library], frame, held)
                found += (item._replace(frame=at, name=held.name) for item in items)
    return found


def _spare(lives: Lives, frame: Frame, held: Held) -> Iterator[Spare]:
    program, file = lives.meanings.program, frame.file
    scope = program.function_at(file, frame.first_line) if frame.first_line else program.tree(file)
    if scope is None:
        return
    root, _, attribute = held.name.partition(".")
    if not attribute:
        home, life = scope, lives.of_variable(Variable(scope, root))
    elif inspecting.is_users_file(file):
        home, life = lives.of_attribute(program.declaration(scope, root), attribute)
    else:
        return
    need_no_raw_memory(program, home, *_GIVES_ADDRESS)
    line = frame.line + program.offset_of(file)
    now = {step for step, lines in life.order.lines.items() if line in lines}
    value = _Value(program, home, life, now if frame.line and home is scope else {EXIT})
    if whole := value.spare([*life.reads, *life.others]):
        yield whole
    elif held.shape.form is Form.DICT and not attribute and _is_unshared(lives.meanings, life):
        keys = {each: _key_read(program, each) for each in life.reads}
        for key, part in held.shape.parts:
            if key is not None and part.form is not Form.PLAIN and not edits.has_secret(key):
                entry = value.spare([each for each in keys if keys[each] == key], key)
                yield from filter(None, [entry])


def _is_unshared(meanings: Meanings, life: Life) -> bool:
    """Whether a change to the dict can be seen only through this variable."""
    for target in life.binds.values():
        statement = meanings.program.parent(target)
        if not isinstance(statement, ast.Assign) or len(statement.targets) > 1:
            return False
        is_written_out = isinstance(statement.value, ast.Dict | ast.DictComp | ast.Constant)
        if not is_written_out and not set(meanings.names(statement.value)).issubset(_LOADS):
            return False
    return not life.others


def _key_read(program: Program, node: ast.AST) -> object:
    """The one key that this mention of a dict asks for. None if it only compares it with None."""
    above, key = program.parent(node), None
    if isinstance(above, ast.Subscript) and above.value is node:
        key = above.slice
    elif isinstance(above, ast.Attribute) and above.attr in ("get", "pop"):
        key = next(iter(getattr(program.parent(above), "args", ())), None)
    elif isinstance(above, ast.Compare) and len(above.ops) == 1:
        is_identity = isinstance(above.ops[0], ast.Is | ast.IsNot)
        if is_identity or isinstance(above.ops[0], ast.In | ast.NotIn):
            key = above.comparators[0] if is_identity else above.left
    if not isinstance(key, ast.Constant):
        raise UnsureError
    return key.value


class _Value:
    """What a variable has at the steps `now`.

    Whether it is read takes errors into account. Whether it is gone does not, or each `with` would
    need a second edit for the error that it might swallow.
    """

    def __init__(self, program: Program, scope: ast.AST, life: Life, now: set[int]) -> None:
        self._program, self._scope, self._life, self._order = program, scope, life, life.order
        self._stores = {step for step, node in life.binds.items() if not self._is_small(node)}
        self._now = now & self._holding(set())

    def _is_small(self, target: ast.AST) -> bool:
        above = self._program.parent(target)
        if isinstance(above, ast.For):
            return name_of(getattr(above.iter, "func", above)) == "range"
        value = None if isinstance(above, ast.AugAssign) else assigned(self._program, target)
        return isinstance(value, ast.Constant)

    def _holding(self, drops: set[int], stores: set[int] | None = None) -> set[int]:
        return self._order.reached(stores or self._stores, self._life.ends | drops, by_errors=False)

    def spare(self, reads: list[ast.AST], key: str | None = None) -> Spare | None:
        program, life, order, now = self._program, self._life, self._order, self._now
        steps = set(map(life.step, reads))
        live = order.leading(steps, life.ends)
        if not now or now & live:
            return None
        origins = {step for step in self._stores if now & self._holding(set(), {step})}
        target = life.binds[_latest(origins, now)]
        name = name_of(target) if isinstance(target, ast.arg) else ast.unparse(target)
        earlier = steps & self._holding(set(), origins) & order.leading(now, life.ends)
        stored_at = edits.location(program, target)  # type: ignore[arg-type]
        last = order.lines[_latest(earlier, now)][0] if earlier else 0
        last = last and program.source(target).place(last)[1]

        drops = self._drops(live, origins, key)
        before = self._holding(set())
        gone = before - (self._holding(drops) if drops else live)
        kept = {line for step in before - gone for line in order.lines.get(step, ())}
        numbers = {line for step in gone for line in order.lines.get(step, ())} - kept
        lines = lines_of(program, self._scope, numbers)
        is_lasting = isinstance(target, ast.Attribute) or isinstance(self._scope, ast.Module)
        lines = lines._replace(outside=is_lasting and EXIT in gone)

        shown = name if key is None else f"{name}[{key!r}]"
        advice = f"`{shown}` is " + (f"not read after line {last}" if last else "never read")
        advice += ", but still holds its memory. "
        is_users = inspecting.is_users_file(stored_at.file)
        advice += "Drop it there." if is_users else "That is inside a library, which could drop it."
        item = Spare(stored_at, advice, lines, key=key)
        if drops and is_users:
            with suppress(UnsureError):
                spots = [self._spots(g, self._code(g, drops, name, key)) for g in sorted(drops)]
                return item.edited([each[0] for each in spots], [each[-1] for each in spots])
        return item

    def _drops(self, live: set[int], origins: set[int], key: str | None) -> set[int]:
        """Of the first gaps where it is dead, those that free it for now and the next pass."""
        life, order = self._life, self._order
        gaps = order.gaps.keys() - live
        if key is not None:  # There must be a dict to take it from.
            gaps -= order.reached({ENTRY, *life.ends} - self._stores, self._stores)
        while unfit := {gap for gap in gaps & self._holding(gaps) if not self._spots(gap, "")}:
            gaps -= unfit
        holding = self._holding(gaps)
        if self._now & holding:
            return set()
        drops, goals = gaps & holding, self._now | (origins - holding)
        for gap in sorted(drops):
            if goals.isdisjoint(self._holding(drops - {gap})):
                drops.remove(gap)
        return drops

    def _spots(self, gap: int, code: str) -> list[Insertion]:
        """The ways to put a line there. One below a compound statement is the harder to read."""
        before, after = self._order.gaps[gap]
        found = []
        is_docstring = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
        for put, statement in ((edits.below, before), (edits.above, not is_docstring and after)):
            with suppress(UnsureError):
                found += [put(self._program, statement, code)] if statement else []
        return found[::-1] if hasattr(before, "body") else found

    def _code(self, gap: int, drops: set[int], name: str, key: str | None) -> str:
        life, order = self._life, self._order
        if key is not None:
            return f"{name}.pop({key!r}, None)"
        bound = life.ends - life.deletes
        unbinding = {ENTRY, *life.deletes} - bound
        is_deleted_later = not life.deletes.isdisjoint(order.reached([gap], life.ends))
        if is_deleted_later and gap in order.reached(unbinding, bound, by_errors=False):
            raise UnsureError  # That `del` may be meant to fail.
        may_be_unbound = gap in order.reached(unbinding | drops, bound)
        return (
            f"{name} = None" if may_be_unbound or is_deleted_later or "." in name else f"del {name}"
        )


def _latest(steps: set[int], now: set[int]) -> int:
    """Steps are numbered as they are written, so one after `now` is of the pass before."""
    return max(steps, key=lambda step: (step < min(now), step))
