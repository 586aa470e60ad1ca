"""Follows a collection through the source to each of its uses: into aliases, containers, helpers
and back out of them. The order of statements is left aside."""

import ast
import enum
from collections.abc import Sequence
from typing import NamedTuple

from gpuleak._holders.advice.program import (
    Function,
    UnsureError,
    Variable,
    is_written,
    name_of,
)
from gpuleak._holders.advice.stores import ADDS_MANY, ADDS_ONE, Fit, assigned, returns
from gpuleak._holders.usage import mentions
from gpuleak._holders.usage.filling import is_after_filling, is_while_filling
from gpuleak._holders.usage.indices import Share, constant, counting_loop, driving_loop, share_of
from gpuleak._holders.usage.items import (
    LOOKING_ATTRIBUTES,
    LOOKING_FUNCTIONS,
    Items,
    is_only_looked_at,
    loop_only_looks,
)
from gpuleak._holders.usage.regrowth import COPYING, JOINING, SETTING
from gpuleak._holders.usage.sources import Sources


class Reads(enum.IntEnum):
    """Of several uses, the highest stands."""

    NEVER = 0
    ITEMS = 1
    UNKNOWN = 2
    ALL = 3


class Wildcard(enum.Enum):
    ITEM = enum.auto()  # Any of a sequence's.
    VALUE = enum.auto()  # Any of a mapping's.


Keys = tuple[object, ...]


class Value(NamedTuple):
    """What an expression has to do with the collection."""

    keys: Keys = ()  # The subscripts that lead from it to the collection.
    is_sure: bool = True
    picked_by: ast.expr | None = None  # It is only the part that this picks.
    call: ast.Call | None = None  # It came in as an argument of this, so a return goes there.

    def under(self, *keys: object) -> "Value":
        return self._replace(keys=(*keys, *self.keys))

    @property
    def inner(self) -> "Value":
        return self._replace(keys=self.keys[1:])


_REMOVING = {"clear", "remove", "discard", "move_to_end", "rotate"}
_TAKING = {"pop", "popleft", "popitem", "get", "get_nowait"}
_SAMPLING = {"choice", "choices", "sample"}
_REORDERING = {"list", "tuple", "sorted", "reversed", "iter", "tqdm"}
_ITERATING = _REORDERING | {"set", "min", "max", "enumerate", "zip"}
_MOST_EXPRESSIONS = 3000
_MOST_KEYS = 16


class Flow:
    def __init__(self, sources: Sources, items: Items, *, is_shared: bool, key: str = "") -> None:
        """`is_shared`: it grows in place, so whoever handed it over sees that too.

        `key` is a dictionary's key on the way to it.
        """
        self._sources = sources
        self._items = items
        self._is_shared = is_shared
        self._key = key
        self._pending: list[tuple[ast.expr, Value]] = []
        self._seen: set[tuple[ast.AST, Value]] = set()
        self._whole: set[ast.expr] = set()  # The mentions that are the collection itself.
        self._depths: dict[ast.expr, int] = {}  # How many keys lead on from each mention.
        self._reads = Reads.NEVER
        self._picked: list[tuple[ast.expr, bool]] = []  # The index of each part that is read.
        self._few_grow = False  # A part with a fixed index is itself added to.
        self._additions: list[ast.AST] = []
        self.targets: list[ast.expr] = []  # What is assigned to, of it or on the way to it.
        self.exposed_in: set[str] = set()  # The files where other files could reach it too.

    def follow_variable(self, variable: Variable, value: Value, *, is_own: bool = False) -> None:
        """`is_own`: no caller hands it over, as with a parameter's default."""
        found = mentions.of_variable(self._sources, variable)
        self._note_variable(variable)
        self._add_all(found, value)
        for binding in self._sources.bindings(variable) if self._is_shared else ():
            if isinstance(binding, ast.arg):
                given = mentions.arguments_for(self._sources, binding)
                self.exposed_in.add(self._sources.source(binding).path)
                if not given and not is_own:
                    self._doubt()
                for argument in given:
                    self._trace_back(argument, value)
            elif is_written(binding):
                self._trace_binding(binding, value)

    def follow_attribute(self, name: str, owner: mentions.Owner, value: Value) -> None:
        sources = self._sources
        found = mentions.of_attribute(sources, name, owner)
        # A base class handles all the keys of a table alike, as an optimizer does its state.
        quoted = (f'"{self._key}"', f"'{self._key}'") if self._key else ()
        naming = [p for p in found if any(key in sources.source(p[0]).text for key in quoted)]
        found = [
            (node, fit)
            for node, fit in found
            if not naming or (node, fit) in naming or not sources.class_of_self(_base(node))
        ]
        if mentions.is_attribute_reflected(sources, owner, [node for node, _ in found]):
            self._doubt()
        for node, fit in found:
            self.exposed_in.add(sources.source(node).path)
            is_sure = value.is_sure and fit is Fit.EXACT
            self._add_all([node], value._replace(is_sure=is_sure, call=None))
            if self._is_shared and is_sure and is_written(node):
                self._trace_binding(node, value)

    def follow_expression(self, node: ast.expr, value: Value) -> None:
        """One that builds the collection."""
        self._additions.append(node)
        self._add(node, value)

    def conclude(self) -> Reads:
        for count, (node, value) in enumerate(self._pending):  # It grows meanwhile.
            if count > _MOST_EXPRESSIONS:
                return max(self._reads, Reads.UNKNOWN)
            try:
                self._visit(node, value)
            except UnsureError:
                self._doubt()
        if not self._additions:  # Something that cannot be seen fills it, and may read it too.
            self._doubt()
        return max([self._reads, *(self._reads_by(*pair) for pair in self._picked)])

    def _reads_by(self, index: ast.expr, is_sure: bool) -> Reads:
        if share_of(index) is Share.FEW:
            if self._few_grow:
                return Reads.UNKNOWN
            # A look at the latest item, as the collection fills, is no use of those before it.
            is_beside = is_while_filling(self._sources, index, self._additions)
            return Reads.NEVER if is_beside else Reads.ITEMS
        if self._takes_each(index):
            return Reads.ALL if is_sure else Reads.UNKNOWN
        return Reads.UNKNOWN if share_of(index) is Share.UNCLEAR else Reads.ITEMS

    def _takes_each(self, index: ast.expr) -> bool:
        sources, driving = self._sources, driving_loop(self._sources, index)
        if driving and self._items.has_plain_keys and self._spans(driving):
            return True
        is_repeated = driving or name_of(sources.scope(index)) == "__getitem__"
        takes_many = is_repeated or share_of(index) is Share.UNCLEAR
        if takes_many and is_after_filling(sources, index, self._additions):
            return True
        loop = counting_loop(sources, index)
        if loop is None:
            return False
        for addition in self._additions:
            scope = sources.scope(addition)
            # A function that adds one item may well be called from that loop.
            is_helper = isinstance(scope, Function) and scope is not sources.scope(loop)
            is_apart = not is_helper or bool(sources.loops(addition))
            if loop in sources.ancestors(addition) or not (is_apart or self._spans(loop)):
                return False
        return True

    def _spans(self, loop: ast.AST) -> bool:
        """Whether its range is taken from the collection."""
        heads = getattr(loop, "generators", [loop])
        return any(node in self._whole for head in heads for node in ast.walk(head.iter))

    def _doubt(self) -> None:
        self._reads = max(self._reads, Reads.UNKNOWN)

    def _add(self, node: ast.expr, value: Value) -> None:
        if len(value.keys) > _MOST_KEYS:
            self._doubt()
        elif (node, value) not in self._seen:
            self._seen.add((node, value))
            self._pending.append((node, value))

    def _add_all(self, nodes: Sequence[ast.expr], value: Value) -> None:
        for node in nodes:
            self._add(node, value)
            if value.is_sure and not value.picked_by:
                self._depths.setdefault(node, len(value.keys))
                if not value.keys:
                    self._whole.add(node)

    def _note_variable(self, variable: Variable) -> None:
        if mentions.is_variable_reflected(self._sources, variable):
            self._doubt()
        if not isinstance(variable.scope, Function):
            self.exposed_in.add(self._sources.source(variable.scope).path)
        if isinstance(variable.scope, ast.ClassDef):
            self._doubt()

    def _trace_binding(self, target: ast.AST, value: Value) -> None:
        above = self._sources.parent(target)
        if isinstance(above, ast.For) and above.target is target:
            self._trace_back(above.iter, value.under(Wildcard.ITEM))
        elif isinstance(above, ast.Assign | ast.Tuple | ast.AnnAssign | ast.NamedExpr):
            if origin := assigned(self._sources, target):
                self._trace_back(origin, value)
            elif isinstance(self._sources.parent(above), ast.For):
                self._doubt()
            for other in getattr(above, "targets", ()):  # a = b = []
                if other is not target:
                    self._trace_back(other, value)

    def _trace_back(self, origin: ast.expr, value: Value) -> None:
        """Follows the other names of an object that already existed."""
        sources, marker = self._sources, value._replace(picked_by=origin)
        if (origin, marker) in self._seen or len(value.keys) > _MOST_KEYS:
            return
        self._seen.add((origin, marker))
        if isinstance(origin, ast.Name):
            self.follow_variable(sources.variable(origin), value)
        elif isinstance(origin, ast.Attribute):
            self.follow_attribute(origin.attr, mentions.owner_of(sources, origin.value), value)
        elif isinstance(origin, ast.Subscript) and not isinstance(origin.slice, ast.Slice):
            self._trace_back(origin.value, value.under(self._key_of(origin.slice)))
        elif isinstance(origin, ast.IfExp | ast.BoolOp):
            for each in getattr(origin, "values", None) or (origin.body, origin.orelse):  # type: ignore[union-attr]
                self._trace_back(each, value)
        elif isinstance(origin, ast.Call):
            method = origin.func.attr if isinstance(origin.func, ast.Attribute) else ""
            if method in ("get", "setdefault") and origin.args:
                self._trace_back(_base(origin.func), value.under(self._key_of(origin.args[0])))
            elif method == "values" and value.keys:
                self._trace_back(_base(origin.func), value.inner.under(Wildcard.VALUE))
            for function in mentions.callees(sources, origin):
                for result in returns(sources, function):
                    if not self._is_local(result, function):
                        self._trace_back(result, value)

    def _key_of(self, index: ast.expr) -> object:
        key = constant(index)
        if isinstance(key, str):
            self._key = self._key or key
            return key
        return Wildcard.VALUE

    def _is_local(self, node: ast.expr, function: ast.AST) -> bool:
        return isinstance(node, ast.Name) and self._sources.variable(node).scope is function

    def _bind(self, target: ast.expr, value: Value) -> None:
        """The value is stored there."""
        sources = self._sources
        if not value.picked_by and self._depths.get(target, _MOST_KEYS) < len(value.keys):
            return  # x = (new, x)
        if target in self._whole and not value.picked_by:
            return
        if isinstance(target, ast.Name):
            variable = sources.variable(target)
            inside = mentions.comprehension_of(sources, target)
            found = mentions.of_variable(sources, variable, inside)
            self._note_variable(variable)
            for use in found:
                is_other = is_written(target) and mentions.is_rebound_between(
                    sources, found, target, use
                )
                if use is not target:
                    self._add(use, value._replace(is_sure=value.is_sure and not is_other))
        elif isinstance(target, ast.Tuple | ast.List) and value.keys:
            is_spread = any(isinstance(each, ast.Starred) for each in target.elts)
            for at, each in enumerate(target.elts):
                if isinstance(each, ast.Starred):
                    self._bind(each.value, value.inner.under(Wildcard.ITEM))
                elif is_spread or _may_match(value.keys[0], at):
                    self._bind(each, value.inner)
        elif isinstance(target, ast.Tuple | ast.List):
            self._read(target, value)
        elif isinstance(target, ast.Subscript) and target.value in self._whole:
            return
        elif isinstance(target, ast.Subscript):
            self._store_in(target.value, value.under(self._key_of(target.slice)))
        elif isinstance(target, ast.Attribute):
            self._store_in(target, value)
        else:
            self._doubt()

    def _store_in(self, place: ast.expr, value: Value) -> None:
        if place in self._whole:
            return
        if not isinstance(place, ast.Name | ast.Attribute | ast.Subscript | ast.Call):
            self._doubt()
        elif value.picked_by:  # Where a part goes from there is not worth following.
            self._read(place, value)
        else:
            count = len(self._seen)
            self._trace_back(place, value._replace(call=None))
            if isinstance(place, ast.Call) and len(self._seen) == count + 1:
                self._doubt()

    def _read(self, node: ast.expr, value: Value, *, is_computed: bool = False) -> None:
        """Its contents are needed. `is_computed`: by an operator or a loop, and no unknown call."""
        if value.picked_by:
            self._picked.append((value.picked_by, value.is_sure))
        elif self._feeds_itself(node):
            if not is_computed:
                self._doubt()
        else:
            self._reads = max(self._reads, Reads.ALL if value.is_sure else Reads.UNKNOWN)

    def _feeds_itself(self, node: ast.expr) -> bool:
        statement = self._sources.statement(node)
        targets = getattr(statement, "targets", ())
        return isinstance(statement, ast.Assign) and all(each in self._whole for each in targets)

    def _compute(self, node: ast.expr, value: Value) -> None:
        """`node` is made from all of it."""
        if self._feeds_itself(node) and not value.picked_by:
            self._add(node, value._replace(keys=()))
        else:
            self._read(node, value)

    def _note_addition(self, node: ast.AST, value: Value) -> None:
        self._additions.append(node)
        self._few_grow |= value.picked_by is not None and share_of(value.picked_by) is Share.FEW

    def _visit(self, node: ast.expr, value: Value) -> None:
        above = self._sources.parent(node)
        if is_written(node):
            self._written(node, above, value)
        elif getattr(above, "test", None) is node or isinstance(above, ast.Expr):
            return
        elif isinstance(above, ast.Subscript) and above.value is node:
            self._subscript(above, above.slice, value)
        elif isinstance(above, ast.Attribute):
            self._attribute(above, value)
        elif isinstance(above, ast.Call) and above.func is not node:
            self._argument(above, node, value)
        elif isinstance(above, ast.keyword) and isinstance(
            c := self._sources.parent(above), ast.Call
        ):
            self._argument(c, node, value)
        elif isinstance(above, ast.Assign | ast.AnnAssign | ast.NamedExpr):
            for target in above.targets if isinstance(above, ast.Assign) else [above.target]:
                self._bind(target, value)
            if isinstance(above, ast.NamedExpr):
                self._add(above, value)
        elif isinstance(above, ast.For | ast.comprehension):
            if above.iter is node:
                self._iterated(node, above.target, value)
        elif isinstance(above, ast.Return | ast.Lambda):
            self._returned(node, value)
        elif isinstance(above, ast.expr):
            self._operand(above, node, value)
        elif isinstance(above, ast.AugAssign):
            if above.target not in self._whole:
                self._read(node, value)
        else:
            self._doubt()

    def _written(self, node: ast.expr, above: ast.AST, value: Value) -> None:
        if not isinstance(above, ast.Delete):
            self._note_addition(node, value)
            if value.is_sure and not value.call:
                self.targets.append(node)

    def _operand(self, above: ast.expr, node: ast.expr, value: Value) -> None:
        if isinstance(above, ast.BoolOp | ast.IfExp | ast.Await):
            self._add(above, value)
        elif isinstance(above, ast.Tuple | ast.List):
            is_spread = any(isinstance(each, ast.Starred) for each in above.elts)
            self._add(above, value.under(Wildcard.ITEM if is_spread else above.elts.index(node)))
        elif isinstance(above, ast.Dict) and node in above.values:
            key = above.keys[above.values.index(node)]
            self._add(above, value.under(self._key_of(key)) if key else value)
        elif isinstance(above, ast.DictComp) and above.value is node:
            self._add(above, value.under(Wildcard.VALUE))
        elif isinstance(above, mentions.Comprehension):
            self._add(above, value.under(Wildcard.ITEM))
        elif isinstance(above, ast.Compare):
            is_container = node is above.comparators[-1] and isinstance(
                above.ops[-1], ast.In | ast.NotIn
            )
            is_empty = any(getattr(each, "elts", None) == [] for each in above.comparators)
            if not (is_container or is_empty or isinstance(above.ops[0], ast.Is | ast.IsNot)):
                self._read(node, value)
        elif isinstance(above, ast.UnaryOp) and isinstance(above.op, ast.Not):
            return
        elif isinstance(above, ast.BinOp) and isinstance(above.op, ast.Add) and value.call:
            self._add(above, value)
        elif isinstance(above, ast.BinOp | ast.UnaryOp):
            self._compute(above, value)
        elif isinstance(above, ast.Starred) and not isinstance(
            self._sources.parent(above), ast.Call
        ):
            self._compute(self._sources.parent(above), value)  # type: ignore[arg-type]
        else:
            self._read(node, value)

    def _subscript(self, node: ast.expr, index: ast.expr, value: Value) -> None:
        share = share_of(index)
        if value.keys:
            if isinstance(index, ast.Slice):
                self._add(node, value.inner.under(Wildcard.ITEM))
            elif _may_match(value.keys[0], constant(index)):
                self._add(node, value.inner)
        elif is_written(node) or value.picked_by or share is Share.MOST:
            self._add(node, value)
        elif share is Share.UNCLEAR:
            self._picked.append((index, value.is_sure))
        elif isinstance(index, ast.Slice) or not self._is_plain_part(node):
            self._add(node, value._replace(picked_by=index))
        if is_written(node) and not value.keys and isinstance(constant(index), str):
            self._few_grow = True

    def _is_plain_part(self, item: ast.expr) -> bool:
        above = self._sources.parent(item)
        return not is_written(above) and is_only_looked_at(self._sources, item, self._items)

    def _attribute(self, node: ast.Attribute, value: Value) -> None:
        call, name = self._sources.parent(node), node.attr
        if name in LOOKING_ATTRIBUTES or name in _REMOVING or is_written(node):
            return
        is_adding = name in ADDS_ONE or name in ADDS_MANY or name == "add_"
        if not isinstance(call, ast.Call) or call.func is not node:
            # keep = outputs.append
            if is_adding:
                self._note_addition(node, value)
            else:
                self._compute(node, value)
        elif name in ("get", "setdefault", "pop") and call.args:
            if is_adding:
                self._note_addition(node, value)
            self._subscript(call, call.args[0], value)
        elif is_adding:
            self._note_addition(node, value)
        elif name in COPYING:
            self._add(call, value)
        elif name in _TAKING:
            self._taken(call, value)
        elif value.keys and name == "values":
            self._add(call, value.inner.under(Wildcard.ITEM))
        elif value.keys and name == "items":
            self._add(call, value.inner.under(Wildcard.ITEM, 1))
        elif not (
            self._is_collection(node.value, value) and self._values_are_only_looked_at(call, name)
        ):
            self._compute(call, value)

    def _is_collection(self, node: ast.expr, value: Value) -> bool:
        """Itself, as against a tensor, a part of it, or something that was made from it."""
        return self._is_shared and node in self._whole and not value.keys and not value.picked_by

    def _values_are_only_looked_at(self, call: ast.Call, method: str) -> bool:
        loop = self._sources.parent(call)
        if not isinstance(loop, ast.For | ast.comprehension) or loop.iter is not call:
            return False
        parts = [loop.target] if method == "values" else getattr(loop.target, "elts", [])[1:]
        is_known = method in ("values", "items") and self._items.has_plain_keys and len(parts) == 1
        return is_known and loop_only_looks(self._sources, parts[0], self._items)

    def _taken(self, call: ast.Call, value: Value) -> None:
        """What pop() gives. A loop that drains the collection reads all of it."""
        if value.keys:
            self._add(call, value.inner)
        elif not isinstance(self._sources.parent(call), ast.Expr):
            tests = [
                loop.test for loop in self._sources.loops(call)[:1] if isinstance(loop, ast.While)
            ]
            is_drained = any(test in self._whole for test in tests)
            self._add(
                call, value._replace(picked_by=None if is_drained else value.picked_by or call)
            )

    def _iterated(self, node: ast.expr, target: ast.expr, value: Value) -> None:
        if self._is_collection(node, value) and (
            self._items.has_plain_keys or loop_only_looks(self._sources, target, self._items)
        ):
            return
        if not value.keys:
            self._read(node, value, is_computed=True)
        elif not (isinstance(value.keys[0], str) or value.keys[0] is Wildcard.VALUE):
            self._bind(target, value.inner)
        elif isinstance(value.keys[0], Wildcard):  # It may be a list after all.
            self._bind(target, value.inner._replace(is_sure=False))

    def _argument(self, call: ast.Call, node: ast.expr, value: Value) -> None:
        sources, name = self._sources, name_of(call.func)
        position = call.args.index(node) if node in call.args else None
        is_method = isinstance(call.func, ast.Attribute) and not sources.is_imported(call.func)
        if name in SETTING and self._is_named_in(call):
            self._note_addition(call, value)
        elif functions := mentions.callees(sources, call):
            for function in functions:
                self._passed(call, function, node, value)
        elif name in LOOKING_FUNCTIONS or (name == "getattr" and position == 2):
            if name == "getattr":
                self._add(call, value)
        elif name in _ITERATING and self._items.has_plain_keys and self._is_collection(node, value):
            if call.keywords:  # A `key` function may look the values up.
                self._read(node, value)
        elif name in JOINING and self._is_collection(node, value):
            self._reads = Reads.ALL  # Also in `x = torch.cat(x)`, after which it is no collection.
        elif name == "heappush" and position == 0:
            self._note_addition(call, value)
        elif name in _SAMPLING and position == 0 and not value.keys:
            self._read(node, value._replace(picked_by=value.picked_by or call))
        elif name in JOINING and isinstance(node, ast.List | ast.Tuple) and value.keys:
            self._add(call, value.inner)
        elif is_method and name in ADDS_ONE and position == ADDS_ONE[name]:
            self._store_in(_base(call.func), value.under(Wildcard.ITEM))
            if name == "setdefault":
                self._add(call, value)
        elif value.keys and name in _REORDERING and position == 0:
            self._add(call, value)
        elif value.keys and name in ("enumerate", "zip") and position is not None:
            place = position if name == "zip" else 1
            self._add(call, value.inner.under(Wildcard.ITEM, place))
        elif name in JOINING or name in _REORDERING or name in ("append", "add"):
            self._compute(call, value)
        else:
            self._read(node, value)

    def _is_named_in(self, call: ast.Call) -> bool:
        names = {each.attr for each in self._whole if isinstance(each, ast.Attribute)}
        return not names.isdisjoint(map(constant, call.args))

    def _passed(self, call: ast.Call, function: Function, node: ast.expr, value: Value) -> None:
        sources = self._sources
        parameter = sources.arguments(call, function).get(node)
        found = (
            mentions.of_variable(sources, Variable(function, parameter.arg)) if parameter else []
        )
        if not parameter:
            self._read(node, value)
        elif not found:  # A stub, which something else overrides.
            self._doubt()
        else:
            self._note_variable(Variable(function, parameter.arg))
            self._add_all(found, value._replace(call=call))

    def _returned(self, node: ast.expr, value: Value) -> None:
        sources = self._sources
        function = sources.scope(node)
        if value.call and function in mentions.callees(sources, value.call):
            self._add(value.call, value._replace(call=None))
            return
        # Only the call that filled it returns a result. Any other hands out what exists anyway.
        is_filler = any(function in sources.ancestors(each) for each in self._additions)
        is_getter = isinstance(node, ast.Name | ast.Attribute) and not self._is_local(
            node, function
        )
        calls = sources.callers(function) if isinstance(function, Function) and is_getter else []
        if calls and not is_filler and not value.picked_by:
            self.exposed_in.add(sources.source(node).path)
            for call in calls:
                self._add(call, value._replace(call=None))
        else:
            self._read(node, value)


def _base(node: ast.expr) -> ast.expr:
    """What an attribute is of."""
    return node.args[0] if isinstance(node, ast.Call) else getattr(node, "value", node)


def _may_match(key: object, index: object) -> bool:
    is_from_end = isinstance(index, int) and index < 0
    return isinstance(key, Wildcard) or index is None or is_from_end or key == index
