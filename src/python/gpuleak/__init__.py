"""Find the memory that outlives a run of a sweep, and what holds it."""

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
