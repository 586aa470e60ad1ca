"""Whether a use of a collection's item needs its tensors."""

import ast
from typing import NamedTuple

from gpuleak._holders.advice.program import Program, is_written, name_of
from gpuleak._holders.usage.indices import constant

# These need none of the contents.
LOOKING_FUNCTIONS = {"len", "bool", "isinstance", "type", "id", "hasattr", "is_tensor", "numel"}
LOOKING_FUNCTIONS |= {"getsizeof", "zeros_like", "ones_like", "empty_like"}
LOOKING_ATTRIBUTES = {"shape", "size", "numel", "nelement", "dim", "ndim", "dtype", "device"}
LOOKING_ATTRIBUTES |= {"nbytes", "element_size", "is_cuda", "requires_grad", "maxlen", "keys"}
LOOKING_ATTRIBUTES |= {"qsize", "empty", "full", "new_zeros", "new_ones", "new_empty"}


class Items(NamedTuple):
    """What the heap showed of a collection."""

    has_plain_keys: bool = False  # It is a dict, whose iterator gives only numbers or text.
    plain_parts: frozenset[object] = frozenset()  # An item's keys and fields that hold no more.


def is_only_looked_at(program: Program, item: ast.expr, items: Items) -> bool:
    above = program.parent(item)
    if isinstance(above, ast.Attribute):
        return above.attr in LOOKING_ATTRIBUTES or above.attr in items.plain_parts
    if isinstance(above, ast.Subscript):
        return above.value is item and constant(above.slice) in items.plain_parts
    if isinstance(above, ast.Call):
        return above.func is not item and name_of(above.func) in LOOKING_FUNCTIONS
    return is_written(item)


def loop_only_looks(program: Program, target: ast.expr, items: Items) -> bool:
    """`target` is the part of a loop's head that is given each item in turn."""
    if isinstance(target, ast.Tuple):
        names = [part for at, part in enumerate(target.elts) if at not in items.plain_parts]
        items = Items()
    else:
        names = [target]
    loop = next(
        above
        for above in program.ancestors(target)
        if isinstance(above, ast.stmt) or hasattr(above, "generators")
    )
    return all(
        isinstance(name, ast.Name)
        and all(
            is_only_looked_at(program, use, items)
            for use in ast.walk(loop)
            if isinstance(use, ast.Name) and use.id == name.id
        )
        for name in names
    )
