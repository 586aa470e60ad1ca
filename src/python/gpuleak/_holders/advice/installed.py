"""The source of installed libraries, and their versions. Nothing is imported for it."""

import ast
import functools
import os
import re
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePath

from gpuleak._holders import inspecting
from gpuleak._holders.advice.program import (
    Function,
    Program,
    Source,
    UnsureError,
    Variable,
    name_of,
)

_FOLDER = "-packages/"
# These end up among lines to paste, so nothing else may pass for a name or a version.
_VERSION = r"[0-9][\w.+!]{0,63}"
_RELEASE = re.compile(rf"([\w.]+)-({_VERSION})(?:\.dist-info|-py[\d.]+\.egg-info|\.egg-info)")


def package_of(path: str) -> str:
    """What it is imported from. Empty for a file of the user's, of Python's or of gpuleak's."""
    if _FOLDER not in path or inspecting.is_users_file(path) or inspecting.is_own_file(path):
        return ""
    return short_path(path).partition("/")[0].removesuffix(".py")


def short_path(path: str) -> str:
    return path.rpartition(_FOLDER)[2]


def file_of(module: str) -> str:
    return inspecting.text_or(inspecting.loaded(module, "__file__"), "")


@functools.lru_cache(64)
def release_of(path: str) -> tuple[str, str]:
    """The name that the file's library was installed by, and its version if that is known."""
    package, inner = package_of(path), short_path(path)
    root, found = path.removesuffix(inner), []
    with suppress(OSError):
        found = [match for name in os.listdir(root) if (match := _RELEASE.fullmatch(name))]
    version = inspecting.text_or(inspecting.loaded(package, "__version__"), "")
    version = version if re.fullmatch(rf"v?{_VERSION}(-[\w.]{{1,32}})?", version) else ""
    # `pip install --target` leaves the records of earlier versions behind.
    found.sort(key=lambda match: (match[1].lower() != package.lower(), match[2] != version))
    for match in found:
        if match[1].lower() == package.lower() or _lists(root + match[0], inner):
            return match[1].replace("_", "-"), match[2]
    return package, version


@functools.lru_cache(64)
def is_installed(path: str) -> bool:
    """Whether an installer put it there, in whatever folder, as `pip install --target` does."""
    # Not by sys.path, which may have changed since the import.
    for root in map(str, PurePath(path).parents):
        with suppress(OSError):
            records = filter(_RELEASE.fullmatch, os.listdir(root))
            if any(_lists(f"{root}/{each}", os.path.relpath(path, root)) for each in records):
                return True
    return False


def _lists(folder: str, path: str) -> bool:
    if not os.path.isfile(f"{folder}/RECORD"):  # Opening a pipe might block.
        return False
    with suppress(OSError), open(f"{folder}/RECORD", "rb") as record:
        return b"\n" + os.fsencode(path) + b"," in b"\n" + record.read()
    return False


class Installed(Program):
    """All the questions of a search share one allowance, and each is about a few files only."""

    def __init__(self) -> None:
        super().__init__()
        self._focus: list[str] = []
        self._in_focus: dict[str, list[ast.AST]] = {}  # The mentions of each name.
        self._loaded: dict[str, str] | None = None

    @staticmethod
    def beside(program: Program) -> "Installed":
        if not isinstance(program.libraries, Installed):
            program.libraries = Installed()
        return program.libraries

    def _may_read(self, path: str) -> bool:
        return path.endswith(".py") and bool(package_of(path))

    def files_of(self, packages: Iterable[str]) -> list[str]:
        """Those that have been imported."""
        if self._loaded is None:
            names = [name for name, _ in inspecting.entries(sys.modules) if type(name) is str]
            self._loaded = {path: package_of(path) for path in map(file_of, names)}
        return [path for each in packages for path, its in self._loaded.items() if its == each]

    def having(self, paths: Iterable[str], word: str) -> list[Source]:
        pattern, found = re.compile(rf"\b{re.escape(word)}\b"), []
        with suppress(UnsureError):
            for path in filter(self._may_read, dict.fromkeys(paths)):
                source = self._source(path)
                if source and word in source.text and pattern.search(source.text):
                    found.append(source)
        return found

    def look_at(self, sources: Iterable[Source]) -> None:
        self._focus, self._in_focus = [], {}
        self._add(sources)

    def _add(self, sources: Iterable[Source]) -> None:
        for source in sources:
            with suppress(UnsureError):  # A smaller one may still fit.
                if source.path not in self._focus and self.tree(source.path):
                    self._focus.append(source.path)
                    self._in_focus = {}

    def mentions(self, name: str) -> list[ast.AST]:
        if name not in self._in_focus:  # Each call of a function asks, which would be quadratic.
            nodes = super().seen(name)
            self._in_focus[name] = [n for n in nodes if self.source(n).path in self._focus]
        return self._in_focus[name].copy()

    def seen(self, name: str) -> list[ast.AST]:
        return self.mentions(name)

    def callees(self, call: ast.Call) -> list[Function]:
        """Also a helper in another file of the same package, if only one file defines such."""
        name, owner = name_of(call.func), getattr(call.func, "value", None)
        if owner and (self.class_of_self(owner) or self.is_imported(owner)):
            paths = self.files_of([package_of(self.source(call).path)])
            self._spend(len(paths) // 4)
            if self.is_imported(owner):
                paths = [path for path in paths if path.endswith(f"/{name_of(owner)}.py")]
            defining = self.having(paths, f"def {name}")
            self._add(defining if len(defining) == 1 else ())
        elif owner:
            return []  # Libraries have too many methods of one name to go by that.
        return super().callees(call)

    def _imported(self, variable: Variable) -> Variable | None:
        """Within one package."""
        for node in self.bound_in_scope(variable):
            statement, path = self.parent(node), self.source(node).path
            if isinstance(statement, ast.ImportFrom):
                folders = short_path(path).split("/")[: -statement.level]
                origin = file_of(".".join(filter(None, [*folders, statement.module])))
                if origin != path and package_of(origin) == package_of(path):
                    self._add(self.having([origin], name_of(node)))
                    tree = self.tree(origin) if origin in self._focus else None
                    return Variable(tree, name_of(node)) if tree else None
        return None
