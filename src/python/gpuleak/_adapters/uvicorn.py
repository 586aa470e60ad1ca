"""uvicorn: an idle server of one thread still ticks, and so can hear `gpuleak why`."""

from typing import Any

import _gpuleak
from gpuleak._agent.wrapping import Function, replaces


def _adapt(module: Any) -> None:
    find_loop = module.asyncio._get_running_loop

    @replaces(module.Server, "on_tick")
    def on_tick(real: Function, /, *args: Any, **kwargs: Any) -> Any:
        # From the loop, as no search is made while a frame of ours is on top.
        if loop := find_loop():
            loop.call_soon(_gpuleak.attend_to_questions)
        return real(*args, **kwargs)


HOOKS = {"uvicorn.server": _adapt}
