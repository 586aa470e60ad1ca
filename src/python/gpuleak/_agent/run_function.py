"""--run-function: each call of the named function is a run.

The function is found by watching calls, or before 3.12 by marking its code. It is never wrapped,
so it stays the very object that the program made. Its return is reported while its locals are
alive: a soft end.
"""

import inspect
import os
import sys
import threading
from types import CodeType, FrameType

import _gpuleak
from gpuleak import _heap
from gpuleak._agent import positions, scopes
from gpuleak._agent.records import guarded

*_QUALIFIERS, _NAME = _gpuleak.run_function.split(".")

# By thread: the ID of the frame that is the run, and its scope. Calls within it are not runs.
_running: dict[int, tuple[int, scopes.Scope]] = {}


def _owners(frame: FrameType) -> list[list[str]]:
    """Each dotted path under which the frame's function could be named."""
    code = frame.f_code
    module = str(frame.f_globals.get("__name__")).split(".")
    script = [inspect.getmodulename(code.co_filename) or ""]
    nesting = [p for p in getattr(code, "co_qualname", "").split(".")[:-1] if p != "<locals>"]
    owners = [module + nesting, script + nesting, module[:1] + nesting]
    # A method may be inherited, and Python 3.10 does not record its class at all.
    if code.co_argcount and code.co_varnames[0] in ("self", "cls"):
        owners = owners if nesting else []
        receiver = frame.f_locals.get(code.co_varnames[0])
        of_type = type(receiver)
        for base in (receiver if issubclass(of_type, type) else of_type).__mro__:  # type: ignore[union-attr]
            home = base.__module__.split(".")
            owners += [[*home, base.__name__], [home[0], base.__name__]]
    return owners


def _is_run_function(frame: FrameType) -> bool:
    code = frame.f_code
    if not code.co_flags & inspect.CO_OPTIMIZED:  # The body of a class with that name.
        return False
    if _QUALIFIERS:
        return any(owner[-len(_QUALIFIERS) :] == _QUALIFIERS for owner in _owners(frame))
    # A bare name is the user's own function: `train` must not mean every Module.train.
    if not positions.is_users(code):
        return frame.f_globals.get("__name__") == "__main__"
    return True


@guarded("follow the run function", unjudged=True)
def _called(frame: FrameType) -> bool:
    """Whether the frame is a call of the run function."""
    if not _is_run_function(frame):
        return False
    thread = threading.get_ident()
    if thread not in _running:
        _running[thread] = (id(frame), scopes.enter("function", scopes.Strength.EXPLICIT))
    return True


def _left(ended_frame_id: int, failed: bool) -> None:
    for thread, (frame_id, scope) in list(_running.items()):
        if frame_id == ended_frame_id:
            del _running[thread]
            scope.leave(failed=failed, soft=True)


if sys.version_info >= (3, 12):

    def _watch_calls() -> None:
        monitoring, events = sys.monitoring, sys.monitoring.events
        # 0 to 2 and 5 are meant for debuggers, coverage, profilers and optimizers.
        tool = next(number for number in (4, 3, 5, 2) if monitoring.get_tool(number) is None)
        monitoring.use_tool_id(tool, "gpuleak")

        def started(code: CodeType) -> object:
            if _called(sys._getframe(1)):
                monitoring.set_local_events(tool, code, events.PY_START | events.PY_RETURN)
                return None
            # A method that is not the run for this object may be for the next.
            return None if _QUALIFIERS else monitoring.DISABLE

        for event, handler, otherwise in (
            (events.PY_START, started, monitoring.DISABLE),
            (events.PY_RETURN, lambda _: _left(id(sys._getframe(1)), failed=False), None),
            (events.PY_UNWIND, lambda _: _left(id(sys._getframe(1)), failed=True), None),
        ):
            callback = _gpuleak.monitor_for(_heap.uninterrupted(handler), otherwise)
            monitoring.register_callback(tool, event, callback)
        if sys.version_info >= (3, 13):
            monitoring.set_events(tool, events.PY_START | events.PY_UNWIND)
        else:
            # Code that 3.12 has once instrumented loses its fused instructions for good.
            monitoring.set_events(tool, events.PY_UNWIND)
            _gpuleak.watch_new_code(
                _heap.uninterrupted(
                    lambda code: monitoring.set_local_events(tool, code, events.PY_START)
                )
            )

else:
    from gpuleak._agent import marks

    @guarded("mark the run function", unjudged=True)
    def _marked(code: CodeType, names: object) -> CodeType:
        in_library = type(names) is dict and names.get("__name__") != "__main__"
        in_library = in_library and not _QUALIFIERS and not positions.is_users(code)
        is_function = code.co_flags & inspect.CO_OPTIMIZED
        return marks.add_mark(code) if is_function and not in_library else code

    def _is_whole_program(frame: FrameType) -> bool:
        is_main = frame.f_globals.get("__name__") == "__main__"
        has_prompt = sys.flags.inspect or not sys.argv[0]
        return (is_main or frame.f_code.co_name == "_run_module_as_main") and not has_prompt

    def _watch_calls() -> None:
        _gpuleak.watch_marks(
            marks.MARK,
            _heap.uninterrupted(lambda code, names: _marked(code, names) or code),
            _called,
            _heap.uninterrupted(_left),
            exec,
            eval,
        )
        _gpuleak.mark_main(_is_whole_program)


@guarded("watch for the run function", unjudged=True)
def watch() -> None:
    os.register_at_fork(after_in_child=_running.clear)
    _gpuleak.watch_name(_NAME)
    _watch_calls()
