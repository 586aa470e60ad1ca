"""Whether the program is at a point where its heap can be searched."""

import sys
from types import CodeType, FrameType

from gpuleak import _heap


def _own_stack() -> list[CodeType]:
    """Innermost first. A list of frames would be a cycle, with the program's variables in it."""
    stack = []
    frame: FrameType | None = sys._getframe(1)
    while frame:
        stack.append(frame.f_code)
        frame = frame.f_back
    return stack


def _other_stacks() -> list[list[CodeType]]:
    stacks: dict[int, list[CodeType]] = {}
    for thread, code in _heap.stacks():
        stacks.setdefault(thread, []).append(code)
    del stacks[_heap.thread_id()]
    return list(stacks.values())


def _is_backward(code: CodeType) -> bool:
    return code.co_name in ("backward", "grad") and code.co_filename.endswith(
        "/torch/autograd/__init__.py"
    )


def is_safe_here(entry: CodeType) -> bool:
    """`entry` is our outermost function, which has interrupted this thread."""
    own = _own_stack()
    stack = own[max(at for at, code in enumerate(own) if code is entry) + 1 :]
    files = [code.co_filename for code in stack]
    # Our own code, or the import system's, may be half-way through what a search needs.
    if files and (_heap.is_own_file(files[0]) or files[0].startswith("<frozen importlib")):
        return False
    # With only autograd's own frames on top, its engine has returned, or has yet to start.
    inner = next((at for at, file in enumerate(files) if "/torch/autograd/" not in file), 0)
    return not any(map(_is_backward, stack[inner:])) and sum(map(_is_backward, stack)) <= 1


def others_backward_passes() -> int:
    return sum(_is_backward(code) for stack in _other_stacks() for code in stack)


def _is_nested_pass(stack: list[CodeType]) -> bool:
    return any(map(_is_backward, stack)) and any(
        code.co_filename.endswith("/torch/autograd/function.py") for code in stack
    )


def is_any_pass_nested() -> bool:
    """As in a reentrant checkpoint, whose outer pass cannot end while it waits at the gate."""
    return any(map(_is_nested_pass, _other_stacks()))
