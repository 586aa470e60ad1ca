"""Code for the user's script that gets to the end of a path."""

import sys
from collections.abc import Sequence
from typing import NamedTuple

from gpuleak._holders import inspecting
from gpuleak._holders.advice.case import VARIABLES, Place, Route
from gpuleak._holders.steps import Kind

MODULE = "torch.nn.modules.module.Module"
TENSOR = "torch.Tensor"
_INDENT = "    "


class Access(NamedTuple):
    code: str
    heads: tuple[str, ...] = ()  # The loops and tests that it has to be inside.
    imports: tuple[str, ...] = ()  # Modules, or whole statements.
    scope: str = ""  # The user's function that has the variable.

    def lines(self, *statements: str) -> list[str]:
        heads = [_INDENT * depth + head for depth, head in enumerate(self.heads)]
        return heads + [_INDENT * len(heads) + each for each in statements]


def pasted(accesses: Sequence[Access], lines: Sequence[str]) -> str:
    """The end of a sentence, and then the code."""
    names = (name for each in accesses for name in each.imports)
    imports = dict.fromkeys(f"`{name}`" if " " in name else f"`import {name}`" for name in names)
    where = f", in {accesses[0].scope}" if accesses and accesses[0].scope else ""
    needs = f", with {' and '.join(imports)} at the top of the file" if imports else ""
    return f"{where}{needs}:" + "".join(f"\n{_INDENT}{line}" for line in lines)


def is_mapping(place: Place) -> bool:
    return "builtins.dict" in place.classes or any("Mapping" in name for name in place.classes)


def is_sequence(place: Place) -> bool:
    return not {"builtins.list", "collections.deque"}.isdisjoint(place.classes)


def _in_module(module: str, name: str) -> Access:
    """A package may have put a function in the place of its module of the same name."""
    parts, value = module.split("."), inspecting.loaded(module, name)
    users = (each for each in list(sys.modules) if type(each) is str)
    namesakes = (
        inspecting.loaded(each, name) for each in filter(inspecting.is_users_module, users)
    )
    is_class = len(parts) > 1 and inspecting.is_a(value, type)
    if is_class and all(each is None or each is value for each in namesakes):
        return Access(name, imports=(f"from {module} import {name}",))
    for end in range(1, len(parts)):
        there = inspecting.loaded(".".join(parts[:end]), parts[end])
        if there is not sys.modules.get(".".join(parts[: end + 1])):
            return Access(f"sys.modules[{module!r}].{name}", imports=("sys",))
    return Access(f"{module}.{name}", imports=(parts[0],))


def reach(route: Route, cls: str = "") -> Access | None:
    """From the user's nearest variable, or from a library's global.

    A layer stands for all of its model's layers that have the same attribute, and are of `cls`.
    """
    starts = [
        at
        for at, place in enumerate(route)
        if place.step.kind is Kind.GLOBAL or (place.step.kind in VARIABLES and place.is_users)
    ]
    if not starts:
        return None
    first, *rest = route[starts[-1] :]
    step = first.step
    if not step.name.isidentifier() or "*" in step.text:
        return None
    found: Access | None = Access(step.name, scope=first.owner)
    if not first.is_users:
        found = _in_module(step.text.removesuffix(f".{step.name}"), step.name)
    at = 0
    while found and at < len(rest):
        end = at
        while MODULE in rest[end].classes and end + 1 < len(rest) and _is_in_model(rest[end + 1]):
            end += 1
        if end > at:
            found = _each_layer(found, rest[end], cls)
        elif at and rest[at - 1].step.is_folded:
            found = _of_its_kind(found, rest[at], cls)
        found, at = _step(found, rest[end]) if found else None, end + 1
    return found


def _is_in_model(place: Place) -> bool:
    return MODULE in place.classes or "torch.nn.parameter.Parameter" in place.classes


def _each_layer(model: Access, place: Place, cls: str) -> Access | None:
    if not place.step.name or "*" in place.step.name:
        return None
    each = "module" if MODULE in place.classes else "parameter"
    heads = (*model.heads, f"for {each}_ in {model.code}.{each}s():")
    return _of_its_kind(model._replace(code=f"{each}_", heads=heads), place, cls)


def _of_its_kind(item: Access, place: Place, cls: str) -> Access:
    """Beside it may be objects whose attribute of that name is None, or means something else."""
    if place.step.kind is not Kind.ATTRIBUTE:
        return item
    test, imports = f"getattr({item.code}, {place.step.name!r}, None) is not None", item.imports
    owner = next((name for name in place.classes if name.endswith(f".{cls}")), "")
    if owner and inspecting.loaded(*owner.rsplit(".", 1)):
        named = _in_module(*owner.rsplit(".", 1))
        test, imports = f"isinstance({item.code}, {named.code}) and {test}", imports + named.imports
    elif MODULE in place.classes and place.library:
        package = place.classes[0].partition(".")[0]
        test = f"type({item.code}).__module__.startswith({package!r}) and {test}"
    return item._replace(heads=(*item.heads, f"if {test}:"), imports=imports)


def _step(owner: Access, place: Place) -> Access | None:
    step, code = place.step, owner.code
    if step.kind is Kind.ITEM and (is_mapping(place) or is_sequence(place) or place.is_in_tuple):
        each = "item_" + "_" * sum(head.startswith("for item_") for head in owner.heads)
        head = f"for {each} in {code}{'.values()' * is_mapping(place)}:"
        return owner._replace(code=each, heads=(*owner.heads, head))
    if "*" in step.text:
        return None
    if step.kind is Kind.FIELD or (step.text[:1] == "." and step.text[1:].isidentifier()):
        return owner._replace(code=code + step.text)
    if step.kind is Kind.CLOSURE:
        code = f"inspect.getclosurevars({code}).nonlocals[{step.name!r}]"
    elif step.kind is Kind.DEFAULT:
        code = f"inspect.signature({code}).parameters[{step.name!r}].default"
    else:
        return None
    return owner._replace(code=code, imports=(*owner.imports, "inspect"))
