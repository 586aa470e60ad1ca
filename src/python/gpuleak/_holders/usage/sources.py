"""The user's files, with those of libraries that have been asked for."""

import ast
import os
import sys
from collections.abc import Iterable
from contextlib import suppress

from gpuleak._holders import inspecting
from gpuleak._holders.advice.program import Definition, Program, UnsureError


class Sources(Program):
    def __init__(self, *, has_users_files: bool = True) -> None:
        super().__init__()
        self._has_users_files = has_users_files  # Or only those that are included.
        self.ran_out = False  # It has refused to parse more.
        self._libraries: dict[str, str] = {}  # Their files, by module.
        self._loaded: dict[str, str] | None = None  # Every module's name, by its file.
        self._scanned: dict[str, int] = {}  # By name, how many sources have been read for it.

    def _may_read(self, path: str) -> bool:
        return not inspecting.is_own_file(path)

    def _files(self) -> dict[str, str]:
        return super()._files() | self._libraries if self._has_users_files else self._libraries

    def tree(self, path: str) -> ast.Module | None:
        try:
            return super().tree(path)
        except UnsureError:
            self.ran_out = True
            raise

    def mentions(self, name: str) -> list[ast.AST]:
        try:
            return super().mentions(name)
        except UnsureError:
            self.ran_out = True
            raise

    @property
    def users_file_count(self) -> int:
        return len(super()._files())

    @property
    def is_unused(self) -> bool:
        return self._parsed == 0

    def _module_names(self) -> dict[str, str]:
        if self._loaded is None:
            self._loaded = {
                inspecting.file_of(inspecting.attributes(module)): name
                for name, module in inspecting.entries(sys.modules)
                if type(name) is str
            }
        return self._loaded

    def include(self, paths: Iterable[str]) -> None:
        """From now on, names are looked for in these too."""
        for path in paths:
            if path.endswith(".py") and self._may_read(path) and self._source(path):
                name = self._module_names().get(path, path)
                is_there = self._has_users_files and inspecting.is_users_file(path)
                if not is_there and name not in self._libraries:
                    self._libraries[name] = path
                    self._searched.clear()

    def with_packages_of(self, paths: Iterable[str]) -> "Sources":
        """A copy that also has all that is loaded of these files' packages."""
        names = self._module_names()
        packages = {names[path].partition(".")[0] for path in paths if path in names}
        wider = Sources()
        wider._loaded = names
        wider.include(self._libraries.values())
        wider.include(p for p, name in names.items() if name.partition(".")[0] in packages)
        return wider

    def definitions(self, name: str) -> list[Definition]:
        if self._scanned.get(name) != len(self._sources):
            self._parse_definers(name)
            self._scanned[name] = len(self._sources)
        return [node for node in self.seen(name) if isinstance(node, Definition)]

    def _parse_definers(self, name: str) -> None:
        for source in self.sources():
            if f"def {name}(" in source.text or f"class {name}" in source.text:
                with suppress(UnsureError):
                    self.tree(source.path)

    def import_names(self, node: ast.AST) -> list[str]:
        """The words by which the node's module, or a package around it, may be imported."""
        path = self.source(node).path
        stem = os.path.basename(path).removesuffix(".py")
        return [stem, *self._module_names().get(path, "").split(".")]
