"""Find the memory that outlives a run of a sweep, and what holds it.

PYTEST_DONT_REWRITE: under the preload this package may be imported before pytest asks to.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from gpuleak._api import run

if TYPE_CHECKING:
    from gpuleak._holders import Why

__all__ = ["run", "why"]


def why() -> Why:
    """Who holds the tensors that are live right now, largest first. Needs no preload."""
    from gpuleak import _holders

    return _holders.why()


def load_ipython_extension(shell: object) -> None:
    """`%load_ext gpuleak` calls this, and gets `%gpuleak`."""
    from gpuleak import _magic

    _magic.register(shell)
