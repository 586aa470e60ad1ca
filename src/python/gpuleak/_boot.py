"""Runs as every watched interpreter starts, so it imports nothing that is not loaded already.

It only waits for an import of a library that has an adapter, or for a search to be asked for. The
agent is loaded then.
"""

import _thread
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType

HOME = os.path.dirname(__file__)


class Finder:
    """First on sys.meta_path. It finds only gpuleak, and watches for the libraries."""

    def __init__(self) -> None:
        adapters = os.listdir(os.path.join(HOME, "_adapters"))
        self.libraries = {name.partition(".")[0] for name in adapters if name[0] != "_"}

    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name == "gpuleak":
            # The copy beside the library, whichever other one is installed: the two must match.
            external = sys.modules["_frozen_importlib_external"]
            spec: ModuleSpec = external.spec_from_file_location(
                name, os.path.join(HOME, "__init__.py"), submodule_search_locations=[HOME]
            )
            return spec
        if name.partition(".")[0] not in self.libraries:
            return None
        imports = sys.modules.get("gpuleak._agent.imports")
        if not hasattr(imports, "find_and_watch"):
            try:
                from gpuleak import _heap
            except ImportError as error:
                self._give_up(error)
                return None
            imports = _heap.uninterrupted(self._load_agent)()
        return imports.find_and_watch(self, name, path, target) if imports else None

    def attend(self) -> None:
        """Called at safe points, until the agent is loaded and takes the next request itself."""
        # Before Python 3.13, the thread that first imports threading is taken for the main one.
        may_import = "threading" in sys.modules or _thread.get_native_id() == os.getpid()
        if self.libraries and may_import:
            try:
                from gpuleak import _heap, _moments
            except ImportError as error:
                self._give_up(error)
                return
            if _moments.is_safe_here(Finder.attend.__code__):
                _heap.quietly(self._load_agent)
        else:
            sys.modules["_gpuleak"].warn_if_due()

    def _load_agent(self) -> "ModuleType | None":
        try:
            from gpuleak._agent import imports
        except Exception as error:
            self._give_up(error)
            return None
        return imports

    def _give_up(self, error: Exception) -> None:
        self.libraries.clear()
        text = f"The Python agent did not load ({error!a}). Install gpuleak again."
        sys.modules["_gpuleak"].add_blind_spot(text, True, True)

    def invalidate_caches(self) -> None:
        pass


def start() -> None:
    finder = Finder()
    sys.meta_path.insert(0, finder)
    sys.modules["_gpuleak"].attend_with(finder.attend)
    if sys.modules["_gpuleak"].run_function:
        from gpuleak._agent import run_function

        run_function.watch()


def run_real_sitecustomize() -> None:
    """Leave sys.modules as it would be had the built-in module not hidden the real one."""
    bootstrap = sys.modules["_frozen_importlib"]
    for finder in sys.meta_path:
        if finder is not bootstrap.BuiltinImporter and hasattr(finder, "find_spec"):
            spec = finder.find_spec("sitecustomize", None)
            if spec:
                bootstrap._load_unlocked(spec)
                return
    raise ModuleNotFoundError("No module named 'sitecustomize'", name="sitecustomize")
