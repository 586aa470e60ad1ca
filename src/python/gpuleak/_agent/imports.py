"""Applies each adapter right after the module that it adapts has run.

An adapter is a file in _adapters, named after a top-level package. Its HOOKS maps the names of
that package's modules to functions that take the module. It sets READS_MEMORY if without it
memory would be missed, and not only runs.
"""

import importlib
import sys
import threading
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

from gpuleak import _heap
from gpuleak._agent.records import blind_spot, describe_error, guarded

Hook = Callable[[ModuleType], None]

# Another finder may answer by asking all of sys.meta_path again, and so us.
_searching: set[tuple[int, str]] = set()
_misfits: set[str] = set()


@guarded("load an adapter", unjudged=True)
def _hook_for(name: str) -> Hook | None:
    adapter = f"gpuleak._adapters.{name.partition('.')[0]}"
    hooks: dict[str, Hook] = (sys.modules.get(adapter) or importlib.import_module(adapter)).HOOKS
    return hooks.get(name)


@_heap.uninterrupted
def _apply(hook: Hook, module: ModuleType) -> None:
    try:
        hook(module)
    except Exception as error:
        library = module.__name__.partition(".")[0]
        if library in _misfits:
            return
        _misfits.add(library)
        reads_memory = hasattr(sys.modules.get(f"gpuleak._adapters.{library}"), "READS_MEMORY")
        remedy = "Update" if reads_memory else "Name the run with --run-function, or update"
        blind_spot(
            f"The adapter for {library} does not fit this version ({describe_error(error)}) "
            f"and stands aside. {remedy} gpuleak.",
            unjudged=reads_memory,
            warn=True,
        )


@guarded("watch an import", unjudged=True)
def _call_after_loading(spec: ModuleSpec, hook: Hook) -> None:
    """The loader stays the same object, of the same type, and is as it was after the import."""
    loader = spec.loader
    if loader is None:  # A folder that happens to have the library's name.
        return
    real = loader.exec_module

    def exec_module(module: ModuleType) -> None:
        if module.__name__ != spec.name:  # Some loaders serve many modules.
            return real(module)
        vars(loader).pop("exec_module", None)
        real(module)
        _apply(hook, module)

    vars(loader)["exec_module"] = exec_module


def find_and_watch(
    ours: object, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    search = (threading.get_ident(), name)
    hook = None if search in _searching else _hook_for(name)
    if hook is None:
        return None
    _searching.add(search)
    try:
        for finder in sys.meta_path:
            if finder is not ours and hasattr(finder, "find_spec"):
                spec = finder.find_spec(name, path, target)
                if spec is not None:
                    _call_after_loading(spec, hook)
                    return spec
        return None
    finally:
        _searching.discard(search)
