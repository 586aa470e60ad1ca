"""ONNX Runtime: says that its arena on the CPU is not seen. The library speaks for a GPU's."""

import functools
from typing import Any

from gpuleak._agent.records import guarded, write
from gpuleak._agent.wrapping import Function, replaces


@functools.cache
@guarded("say what it cannot see")
def _say_what_is_seen() -> None:
    """A record, since a process that allocates nothing else has no journal for a blind spot."""
    write(
        "blind_spot",
        text="ONNX Runtime keeps its tensors on the CPU in an arena that gpuleak cannot see into. "
        "They were seen only as part of the process's host memory, and have no stacks.",
    )


def _adapt(runtime: Any) -> None:
    @replaces(runtime.InferenceSession, "__init__")
    def make_session(real: Function, /, *args: Any, **kwargs: Any) -> None:
        real(*args, **kwargs)
        _say_what_is_seen()


HOOKS = {"onnxruntime": _adapt}
