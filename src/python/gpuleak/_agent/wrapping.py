"""Replaces a library's function with one that looks the same from outside."""

import functools
from collections.abc import Callable
from typing import Any

Function = Callable[..., Any]


def replaces(owner: object, name: str) -> Callable[[Function], None]:
    """Decorate `def hook(real, *args, **kwargs)` to have it called in place of `owner.name`.

    The replacement keeps the name, module, docstring and signature, so it still pickles by
    reference. Raises AttributeError at once if the library has no such function.
    """
    real = getattr(owner, name)

    def install(hook: Function) -> None:
        @functools.wraps(real)
        def replacement(*args: Any, **kwargs: Any) -> Any:
            return hook(real, *args, **kwargs)

        setattr(owner, name, replacement)

    return install
