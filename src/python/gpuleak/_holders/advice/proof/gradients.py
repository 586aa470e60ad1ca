"""Whether the whole program does without gradients, so that it need build no graph.

That is so if it never asks for one, and all that it takes from libraries is known not to.
"""

import ast

from gpuleak._holders.advice.program import UnsureError, name_of
from gpuleak._holders.advice.proof import effects
from gpuleak._holders.advice.proof.meanings import UNKNOWN, Library, Meanings

_ASKS = effects.AUTOGRAD - {"requires_grad_"}


def prove_no_gradients(meanings: Meanings) -> None:
    program = meanings.program
    for source in program.sources():
        tree = program.tree(source.path)
        if tree is None or not all(_is_inert(meanings, node) for node in ast.walk(tree)):
            raise UnsureError


def _is_inert(meanings: Meanings, node: ast.AST) -> bool:
    program = meanings.program
    if isinstance(node, ast.Attribute) and node.attr in _ASKS and isinstance(node.ctx, ast.Load):
        return False
    if isinstance(node, ast.Constant):
        return node.value not in _ASKS
    if isinstance(node, ast.alias):
        return node.name != "*" or isinstance(meanings.imported(node), ast.Module)
    if isinstance(node, ast.Call):
        is_bare = isinstance(node.func, ast.Name)
        if name_of(node.func) == "getattr":
            return len(node.args) > 1 and isinstance(node.args[1], ast.Constant)
        return name_of(node.func) not in (*effects.RUNS_TEXT, "__import__") or (
            not is_bare and name_of(node.func) == "eval"
        )
    if not isinstance(node, ast.Name | ast.Attribute):
        return True
    if isinstance(program.parent(node), ast.Attribute):
        return True  # The whole of the dotted name is asked about.
    found = meanings.of(node)
    if found == {Library("torch.load")}:  # It could give a whole model, of any kind.
        return _gives_only_weights(meanings, program.parent(node))
    if UNKNOWN in found and program.is_imported(node):
        return False
    # What an inert function gives is inert too.
    names = [each.name for each in found if isinstance(each, Library)]
    return all(effects.is_inert(name) for name in names if "." in name and "(" not in name)


def _gives_only_weights(meanings: Meanings, call: ast.AST) -> bool:
    if not isinstance(call, ast.Call):
        return False
    if any(w.arg == "weights_only" and getattr(w.value, "value", 0) is True for w in call.keywords):
        return True
    above = meanings.program.parent(call)
    return isinstance(above, ast.Call) and name_of(above.func) == "load_state_dict"
