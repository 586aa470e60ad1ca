"""A notebook's cells, as one module. They share their globals, so none can be read alone."""

import bisect
from collections.abc import Callable

from gpuleak._holders import inspecting

# The path of that module. A notebook's globals have no file.
NOTEBOOK = "<notebook>"
_LATEST_CELLS = 500


def _cells_run() -> list[tuple[str, int, str]]:
    """The file name, number and text of each, as IPython compiled them: without magics."""
    shells = inspecting.loaded("IPython.core.interactiveshell", "InteractiveShell")
    shell = inspecting.class_attribute(shells, "_instance") if shells else None
    numbers = inspecting.attributes(inspecting.attributes(shell).get("compile")).get(
        "_filename_map"
    )
    cache = inspecting.loaded("linecache", "cache") or {}
    found = []
    for name, number in inspecting.entries(numbers) if type(numbers) is dict else ():
        entry = cache.get(name)
        if type(number) is int and type(entry) is tuple and len(entry) == 4:
            found.append((name, number, "".join(entry[2])))
    return sorted(found, key=lambda cell: cell[1])[-_LATEST_CELLS:]


class Cells:
    def __init__(self, parses: Callable[[str], bool]) -> None:
        run = _cells_run()
        # A cell that was run again stands in the place of its last run.
        latest = {text: number for _, number, text in run}
        self.text = ""
        self._starts: list[int] = []  # How many lines come before each.
        self._numbers: list[int] = []
        start_by_text: dict[str, int] = {}
        for _, number, text in run:
            if latest[text] == number and text not in start_by_text and parses(text):
                start_by_text[text] = self.text.count("\n")
                self._starts.append(start_by_text[text])
                self._numbers.append(number)
                self.text += text
        self.offsets = {name: start_by_text[text] for name, _, text in run if text in start_by_text}

    def place(self, line: int) -> tuple[str, int]:
        """The cell that has this line of the whole, and the line within it."""
        at = bisect.bisect_left(self._starts, line) - 1
        return f"In[{self._numbers[at]}]", line - self._starts[at]
