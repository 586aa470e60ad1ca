"""Uses why() in a real IPython shell, and pastes its advice into the next cell."""

import buffers
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import gpuleak

shell = InteractiveShell.instance(config=Config({"HistoryManager": {"hist_file": ":memory:"}}))


def cell(source):
    shell.run_cell(source, store_history=True)


def follow_advice(words):
    (held,) = gpuleak.why().holders
    assert words in held.advice, held
    cell("\n".join(line[4:] for line in held.advice.split("\n") if line.startswith("    ")))
    assert not buffers.live, gpuleak.why()


cell("import gpuleak; from buffers import Buffer")
for _ in range(5):
    cell("[Buffer()]")
follow_advice("Out")

cell("def train():\n    model = Buffer()\n    raise MemoryError")
cell("train()")
follow_advice("debugger")

cell("%time 1\nresults = []")
cell("this is (no Python")
for _ in range(2):
    cell("for n in range(3):\n    results.append(Buffer())")
(held,) = gpuleak.why().holders
assert held.advice.startswith(f"Stored at In[{shell.execution_count - 1}]:2."), held
cell("del results")

cell("kept = Buffer()")
cell("gpuleak.why()")
formats, _ = shell.display_formatter.format(shell.user_ns["_"])
assert "__main__.kept" in formats["text/plain"] and "__main__.kept" in formats["text/html"]
cell("del kept")
print(len(buffers.live))
