"""Whether all that an expression runs gives the same under no_grad(), and keeps none of it."""

import ast
import re

from gpuleak._holders.advice.program import Function, UnsureError, is_written, name_of
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.flow import operands
from gpuleak._holders.advice.proof.meanings import (
    PLAIN,
    UNKNOWN,
    Display,
    Instance,
    Library,
    Meaning,
    Meanings,
)
from gpuleak._holders.advice.proof.symbols import body_of, is_resumable
from gpuleak._holders.advice.stores import assigned, is_in_place

# A call of what these make runs what they were given.
_WRAPS = re.compile(
    r"(torch\.nn\.(Sequential|ModuleList|ModuleDict)|collections\.OrderedDict|copy\.deepcopy)\(\)$"
)
_CONVOLUTIONAL = re.compile(
    r"torchvision\.models\.(resne|wide_resnet|vgg|alexnet|densenet|mobilenet|efficientnet)\w*\(\)$"
)
_ADDS = ("append", "extend", "insert", "add_module", "register_module", "update")
_ASKS = effects.AUTOGRAD | {"is_grad_enabled"}
# With no graph to record, PyTorch takes another kernel for it, whose results differ a little.
_OTHER_KERNEL = "torch.nn.LSTM()"
_RUNS_ANYTHING = ("eval", "exec", "next", "setattr", "getattr", "map", "filter", "partial")


def prove_same_without_graph(meanings: Meanings, node: ast.expr) -> None:
    if any(map(meanings.program.mentions, effects.FORWARD_HOOKS)):
        raise UnsureError
    _Forward(meanings).run(node)


def _may_change_input(meanings: Meanings, call: ast.Call, callee: Meaning) -> bool:
    """As `ReLU(inplace=True)` does, also at the head of a `Sequential`."""
    first = meanings.layers(callee)[0] if getattr(callee, "call", None) else callee
    if not isinstance(first, Library) or not effects.can_work_in_place(first.name.strip("()")):
        return False
    made = first.call or call
    options = [w.value for w in made.keywords if w.arg in ("inplace", None)]
    options += [each for each in made.args if getattr(each, "value", None) is True]
    return any(getattr(each, "value", True) is not False for each in options)


class _Forward:
    def __init__(self, meanings: Meanings) -> None:
        self._meanings, self._program = meanings, meanings.program
        self._functions: list[Function] = []
        self._seen: set[Meaning] = set()

    def run(self, root: ast.expr) -> None:
        for node in ast.walk(root):
            # What the statement itself adds to a collection is followed from there.
            self._check(node, may_store=node is root)
        for function in self._functions:  # It grows meanwhile.
            if is_resumable(function):
                raise UnsureError
            for node in (node for part in body_of(function) for node in ast.walk(part)):
                self._check(node, may_store=False)

    def _check(self, node: ast.AST, may_store: bool) -> None:
        if name_of(node) in _ASKS or isinstance(node, ast.Global | ast.Nonlocal):
            raise UnsureError
        if isinstance(node, ast.Attribute | ast.Subscript) and is_written(node):
            self._need_own(node.value)
        elif isinstance(node, ast.AugAssign) and isinstance(node.target, ast.Name):
            self._need_own(node.target)
        elif isinstance(node, ast.Call):
            self._call(node, may_store)
        elif isinstance(node, ast.Attribute):
            for member in self._meanings.symbols.members(node.attr):
                decorators = list(map(name_of, getattr(member, "decorator_list", ())))
                if "cached_property" in decorators:
                    raise UnsureError
                if "property" in decorators:
                    self._callee(member)

    def _need_own(self, node: ast.expr) -> None:
        """What is changed in place was made by the function that changes it."""
        if not isinstance(node, ast.Name):
            raise UnsureError
        variable = self._meanings.symbols.variable(node)
        for binding in self._meanings.symbols.bindings(variable):
            value = getattr(self._program.parent(binding), "value", None)
            is_sum = isinstance(self._program.parent(binding), ast.AugAssign)
            if not is_sum and not isinstance(value, ast.Call | ast.BinOp | ast.Constant | Display):
                raise UnsureError
        if not isinstance(variable.scope, Function):
            raise UnsureError

    def _call(self, call: ast.Call, may_store: bool) -> None:
        function, name = call.func, name_of(call.func)
        callees = self._meanings.callees(call)
        if is_in_place(name) and isinstance(function, ast.Attribute):
            return self._need_own(function.value)
        if isinstance(function, ast.Attribute) and not self._meanings.symbols.members(name):
            is_stored = any(map(is_written, self._program.attributes(name)))
            is_of_value = all(m == UNKNOWN or "(" in getattr(m, "name", "") for m in callees)
            if is_of_value and not is_stored:
                if name in effects.MUTATES and not effects.is_tensor_method(name):
                    return None if may_store else self._need_own(function.value)
                if effects.is_tensor_method(name) or name in ("items", "keys", "get", "format"):
                    return None
        if UNKNOWN in callees:
            return self._parts(function)
        # Attention chooses its kernel by whether the mask needs a gradient.
        masks = [*call.args[3:4], *(w.value for w in call.keywords if w.arg in ("attn_mask", None))]
        if name == "scaled_dot_product_attention" and set(map(type, masks)) - {ast.Constant}:
            raise UnsureError
        for callee in callees:
            self._callee(callee)
            if _may_change_input(self._meanings, call, callee):
                self._need_fresh(next(iter(call.args), call.func))
        return None

    def _need_fresh(self, node: ast.expr) -> None:
        """It was computed on the way. A write to a tensor from outside would go unrecorded."""
        values: list[ast.expr | None] = [node]
        if isinstance(node, ast.Name) and self._program.scope(node) in self._functions:
            symbols = self._meanings.symbols
            bindings = symbols.bindings(symbols.variable(node))
            earlier = (each for each in bindings if getattr(each, "lineno", 0) < node.lineno)
            values = [assigned(self._program, each) for each in earlier]
        made = (each for each in values if isinstance(each, ast.Call | ast.BinOp))
        if all(name_of(getattr(each, "func", each)) in effects.VIEWS for each in made):
            raise UnsureError

    def _callee(self, callee: Meaning) -> None:
        if callee in self._seen or callee == PLAIN:
            return
        self._seen.add(callee)
        if isinstance(callee, Function):
            self._functions.append(callee)
        elif isinstance(callee, Instance):
            for layer in self._meanings.layers(callee):
                self._callee(layer)
        elif isinstance(callee, Display):
            self._parts(callee)
            self._added_to(callee)
        elif not isinstance(callee, Library):
            raise UnsureError
        elif callee.call and (_WRAPS.match(callee.name) or _CONVOLUTIONAL.match(callee.name)):
            for each in operands(callee.call) if _WRAPS.match(callee.name) else ():
                self._parts(each)
            self._added_to(callee)
        elif callee.call:
            if not effects.is_layer(callee.name[:-2]) or callee.name == _OTHER_KERNEL:
                raise UnsureError
        elif not effects.is_inert(callee.name) or callee.name.split(".")[-1] in _RUNS_ANYTHING:
            raise UnsureError

    def _parts(self, node: ast.expr) -> None:
        """It is a module, or a collection of them, any of which may be called."""
        inner: list[ast.expr] = []
        if isinstance(node, ast.List | ast.Tuple | ast.Dict):
            inner = node.values if isinstance(node, ast.Dict) else node.elts
        elif isinstance(node, ast.ListComp | ast.GeneratorExp):
            inner = [node.elt]
        elif isinstance(node, ast.Starred | ast.Subscript):
            inner = [node.value]
        elif isinstance(node, ast.Name) and UNKNOWN in self._meanings.of(node):
            symbols = self._meanings.symbols
            loops = list(map(self._program.parent, symbols.bindings(symbols.variable(node))))
            inner = [each.iter for each in loops if isinstance(each, ast.For | ast.comprehension)]
            if not inner or len(inner) < len(loops):
                raise UnsureError
        else:
            for each in self._meanings.of(node):
                self._callee(each)
        for part in inner:
            self._parts(part)

    def _added_to(self, collection: Meaning) -> None:
        program, meanings = self._program, self._meanings
        for call in (call for word in _ADDS for call in program.calls(word)):
            if isinstance(call.func, ast.Attribute) and collection in meanings.of(call.func.value):
                for each in operands(call):
                    self._parts(each)
        for node in ast.walk(program.module(getattr(collection, "call", collection))):  # type: ignore[arg-type]
            for target in node.targets if isinstance(node, ast.Assign) else ():
                owner = target
                while isinstance(owner, ast.Attribute | ast.Subscript):
                    owner = owner.value
                    if collection in meanings.of(owner):
                        self._parts(node.value)  # type: ignore[attr-defined]
