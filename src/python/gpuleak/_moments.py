"""Whether the program is at a point where its heap can be searched."""

import sys
from _thread import get_ident
from collections.abc import Iterator
from types import CodeType, FrameType

from gpuleak import _heap


def _stack(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def _is_backward(frame: FrameType) -> bool:
    code = frame.f_code
    return code.co_name in ("backward", "grad") and code.co_filename.endswith(
        "/torch/autograd/__init__.py"
    )


def _interrupted(entry: CodeType) -> list[FrameType]:
    """This thread's frames that are the program's, innermost first."""
    frames = list(_stack(sys._getframe(1)))
    ours = max(at for at, frame in enumerate(frames) if frame.f_code is entry)
    del frames[: ours + 1]
    return frames


def is_safe_here(entry: CodeType) -> bool:
    """`entry` is our outermost function, which has interrupted this thread."""
    frames = _interrupted(entry)
    files = [frame.f_code.co_filename for frame in frames]
    # Our own code, or the import system's, may be half-way through what a search needs.
    if files and (_heap.is_own_file(files[0]) or files[0].startswith("<frozen importlib")):
        return False
    # With only autograd's own frames on top, its engine has returned, or has yet to start.
    inner = next((at for at, file in enumerate(files) if "/torch/autograd/" not in file), 0)
    return not any(map(_is_backward, frames[inner:])) and sum(map(_is_backward, frames)) <= 1


def _other_threads() -> list[FrameType]:
    threads = sys._current_frames()
    del threads[get_ident()]
    return list(threads.values())


def others_backward_passes() -> int:
    return sum(_is_backward(frame) for top in _other_threads() for frame in _stack(top))


def _is_nested_pass(top: FrameType) -> bool:
    return any(map(_is_backward, _stack(top))) and any(
        frame.f_code.co_filename.endswith("/torch/autograd/function.py") for frame in _stack(top)
    )


def is_any_pass_nested() -> bool:
    """As in a reentrant checkpoint, whose outer pass cannot end while it waits at the gate."""
    return any(map(_is_nested_pass, _other_threads()))
