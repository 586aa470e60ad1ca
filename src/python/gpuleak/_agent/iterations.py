"""Tells when one of the user's loops starts again, on Python 3.12 and later.

sys.monitoring is asked about the loop's own code only, and every other place in that code is
switched off when first reached, so the steps inside the loop run as fast as ever.
"""

import dis
import sys
from collections.abc import Callable
from types import CodeType

from gpuleak._agent.positions import Loop, Position

if sys.version_info >= (3, 12):
    _monitoring = sys.monitoring

    def _except_line(position: Position, code: CodeType) -> int | None:
        """The line of the `except` in this code that would catch an error at the position."""
        offset = next(step.offset for step in position if step.code is code)
        bytecode = dis.Bytecode(code)
        for entry in bytecode.exception_entries:  # type: ignore[attr-defined]
            if entry.start <= offset < entry.end:
                handler = [each for each in bytecode if each.offset > entry.target][:6]
                names = [each.opname for each in handler]
                if names[0] == "POP_TOP" or "CHECK_EXC_MATCH" in names:
                    return handler[0].positions and handler[0].positions.lineno
        return None

    class Watcher:
        """Calls `ended(loop, failed)` at the end of each iteration of the watched loops."""

        def __init__(self, ended: Callable[[Loop, bool], object]) -> None:
            self._ended = ended
            self._tool: int | None = None
            self._loops: set[Loop] = set()
            # By the ID of the code, which the loop keeps alive, and an offset or a line.
            self._heads: dict[tuple[int, int], Loop] = {}
            self._lines: dict[tuple[int, int | None], tuple[Loop, bool]] = {}

        def watch(self, loops: frozenset[Loop], position: Position) -> bool:
            """Returns whether there are loops, and they will be reported."""
            for loop in loops - self._loops:
                tool = self._claim_tool()
                if tool is None:
                    return False
                code = loop.code
                self._loops.add(loop)
                self._heads[id(code), loop.first] = loop
                # Not every way back to a `for` is reported as a jump.
                for each in dis.get_instructions(code):
                    if each.offset == loop.first and each.opname == "FOR_ITER" and each.positions:
                        self._lines[id(code), each.positions.lineno] = (loop, False)
                self._lines[id(code), _except_line(position, code)] = (loop, True)
                # Off first, to bring back the places that were switched off for another loop.
                for events in (0, _monitoring.events.JUMP | _monitoring.events.LINE):
                    _monitoring.set_local_events(tool, code, events)
            return bool(loops)

        def _claim_tool(self) -> int | None:
            if self._tool is None:
                self._tool = next((n for n in (4, 3) if _monitoring.get_tool(n) is None), None)
                if self._tool is not None:
                    _monitoring.use_tool_id(self._tool, "gpuleak")
                    _monitoring.register_callback(self._tool, _monitoring.events.JUMP, self._jump)
                    _monitoring.register_callback(self._tool, _monitoring.events.LINE, self._line)
            return self._tool

        def _jump(self, code: CodeType, source: int, target: int) -> object:
            if source < target or (id(code), target) not in self._heads:
                return _monitoring.DISABLE
            self._ended(self._heads[id(code), target], False)
            return None

        def _line(self, code: CodeType, line: int) -> object:
            if (id(code), line) not in self._lines:
                return _monitoring.DISABLE
            self._ended(*self._lines[id(code), line])
            return None

else:

    class Watcher:
        def __init__(self, ended: Callable[[Loop, bool], object]) -> None:
            pass

        def watch(self, loops: frozenset[Loop], position: Position) -> bool:
            return False
