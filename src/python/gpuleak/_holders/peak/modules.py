"""Which class of torch.nn.Module each site is in, going by the lines of the classes' methods."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from types import CodeType

from gpuleak._holders import inspecting
from gpuleak._holders.results import Stack


def has_line(code: CodeType, line: int) -> bool:
    return any(number == line for _, _, number in code.co_lines())


def _methods_by_file() -> dict[str, list[tuple[CodeType, str]]]:
    found = defaultdict(list)
    base = inspecting.loaded("torch.nn", "Module")
    classes: list[type] = type.__subclasses__(base) if base else []
    seen = set()
    for cls in classes:  # It grows meanwhile.
        if id(cls) in seen:
            continue
        seen.add(id(cls))
        classes += type.__subclasses__(cls)
        for name in ("forward", "__init__"):
            method = inspecting.function_of(inspecting.class_dict(cls).get(name))
            while method and (inner := inspecting.function_of(vars(method).get("__wrapped__"))):
                method = inner if id(inner) not in seen else None
                seen.add(id(inner))
            if method:
                code = method.__code__
                found[code.co_filename].append((code, inspecting.class_name(cls)))
    return found


def modules_of(sites: Iterable[int], stack_of: Callable[[int], Stack]) -> dict[str, list[int]]:
    methods, found = _methods_by_file(), defaultdict(list)
    names: dict[tuple[str, int], str] = {}
    for site in sites:
        for file, line in stack_of(site):
            if (file, line) not in names:
                fitting = (name for code, name in methods.get(file, ()) if has_line(code, line))
                names[file, line] = next(fitting, "")
            if names[file, line]:
                found[names[file, line]].append(site)
                break
    return found
