"""ONNX Runtime: says that its arena on the CPU is not seen. The library speaks for a GPU's."""

from typing import Any

from gpuleak._agent.records import blind_spot
from gpuleak._agent.wrapping import Function, replaces


def _adapt(runtime: Any) -> None:
    @replaces(runtime.InferenceSession, "__init__")
    def make_session(real: Function, /, *args: Any, **kwargs: Any) -> None:
        real(*args, **kwargs)
        blind_spot(
            "ONNX Runtime keeps its tensors on the CPU in an arena that gpuleak cannot see into, "
            "so none of them was counted."
        )


HOOKS = {"onnxruntime": _adapt}
