"""Find what leaks GPU memory, what holds it, and what fills the peak.

PYTEST_DONT_REWRITE: under the preload this package may be imported before pytest asks to.
"""

# Nothing is imported until it is needed: an import may set off a collection, and so erase the cycle
# that why() is about to be asked for.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from gpuleak._api import run
    from gpuleak._holders import Why
else:

    def __getattr__(name: str) -> object:
        if name != "run":
            raise AttributeError(f"module 'gpuleak' has no attribute {name!r}")
        from gpuleak._api import run

        globals()["run"] = run
        return run

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})


__all__ = ["run", "why"]


def why() -> "Why":
    """Who holds the tensors that are live right now, largest first. Needs no preload."""
    import gc

    was_enabled = gc.isenabled()
    gc.disable()
    try:
        from gpuleak import _heap
    finally:
        if was_enabled:
            gc.enable()
    return _heap.quietly(_import_and_ask)


def _import_and_ask() -> "Why":
    from gpuleak import _holders

    return _holders.why()


def load_ipython_extension(shell: object) -> None:
    """`%load_ext gpuleak` calls this, and gets `%gpuleak`."""
    from gpuleak import _magic

    _magic.register(shell)
