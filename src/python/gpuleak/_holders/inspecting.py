"""Reads the program's objects without running its code.

Even isinstance() may ask an object for its __class__, and a metaclass may override how a class
hashes, compares and gives its name. So everything goes through the built-in types' descriptors.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterable
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from gpuleak import _heap

mro: Callable[[type], tuple[type, ...]] = type.__dict__["__mro__"].__get__
class_dict: Callable[[type], dict[str, Any]] = type.__dict__["__dict__"].__get__
class_name: Callable[[type], str] = type.__dict__["__name__"].__get__
class_qualname: Callable[[type], str] = type.__dict__["__qualname__"].__get__
_class_module = type.__dict__["__module__"].__get__
is_own_file = _heap.is_own_file
is_users_file = _heap.is_users_file


def is_a(thing: object, classes: type | tuple[type, ...]) -> bool:
    """`classes` must not be the program's own, nor abstract."""
    return issubclass(type(thing), classes)


def text_or(value: object, otherwise: str) -> str:
    return value if type(value) is str else otherwise


def class_module(cls: type) -> str:
    try:
        return text_or(_class_module(cls), "?")
    except AttributeError:
        return "?"


def class_attribute(cls: type, name: str) -> Any:
    return next((class_dict(base)[name] for base in mro(cls) if name in class_dict(base)), None)


def attributes(thing: object) -> dict[Any, Any]:
    """Its live __dict__. Loop over its `entries`, as other threads may have been let run."""
    try:
        return _heap.instance_dict(thing)
    except AttributeError:
        return {}


def entries(mapping: dict[Any, Any]) -> list[tuple[Any, Any]]:
    return list(dict.items(mapping))


def items(collection: Any) -> Iterable[Any]:
    """Of a built-in collection, or a dict's values. It copies nothing, so take them at once."""
    if is_a(collection, dict):
        return dict.values(collection)
    kinds: tuple[Any, ...] = (list, tuple, set, deque)
    return next((cls.__iter__(collection) for cls in kinds if is_a(collection, cls)), ())


def loaded(module: str, name: str) -> Any:
    """A global of a module, if that has been imported. Lazy modules are left asleep."""
    found = sys.modules.get(module)
    return attributes(found).get(name) if is_a(found, ModuleType) else None


def loaded_classes(names: Iterable[tuple[str, str]]) -> tuple[type, ...]:
    return tuple(cls for module, name in names if is_a(cls := loaded(module, name), type))


def file_of(namespace: dict[Any, Any]) -> str:
    """Of a module, or empty. By the time of its exit handlers, a script has lost its __file__."""
    path = text_or(namespace.get("__file__"), "")
    return path or text_or(attributes(namespace.get("__loader__")).get("path"), "")


def is_users_module(name: str) -> bool:
    path = loaded(name, "__file__")
    return name == "__main__" or (type(path) is str and is_users_file(path))


def is_namespace(thing: Any) -> bool:
    """Whether it is the globals of a module, or of code run by exec()."""
    return type(thing) is dict and "__name__" in thing and "__builtins__" in thing


def is_struct_sequence(thing: object) -> bool:
    return is_a(thing, tuple) and "n_sequence_fields" in class_dict(type(thing))


def field_names(thing: object) -> Any:
    """Of a named tuple of either kind. A class may have anything under these names."""
    return class_attribute(
        type(thing), "__match_args__" if is_struct_sequence(thing) else "_fields"
    )


def code_name(code: CodeType) -> str:
    return str(getattr(code, "co_qualname", code.co_name))


def variable_names(code: CodeType) -> list[str]:
    """In the order of a frame's slots."""
    cells = code.co_cellvars
    if sys.version_info >= (3, 11):
        cells = tuple(name for name in cells if name not in code.co_varnames)
    return [*code.co_varnames, *cells, *code.co_freevars]


def function_of(thing: Any) -> FunctionType | None:
    if type(thing) is MethodType:
        thing = thing.__func__
    return thing if type(thing) is FunctionType else None


MODULE_FILE = "/torch/nn/modules/module.py"


def calls_module(code: CodeType) -> bool:
    return code.co_name == "_call_impl" and code.co_filename.endswith(MODULE_FILE)
