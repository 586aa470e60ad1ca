"""Unrelated holders that have no name never share a fingerprint, and one cause stays one."""

import textwrap

import pytest

PIECE = 1 << 18
HOLD = "import ctypes\ndef hold(thing): ctypes.pythonapi.Py_IncRef(ctypes.py_object(thing))\n"

CYCLES = """
    import gc
    def first():
        ring = [torch.ones(1 << 16)]
        ring.append(ring)
    def second():
        ring = [torch.zeros(1 << 16)]
        ring.append(ring)
    class Reader: pass
    class Writer: pass
    def through_a_list(cls):
        owner = cls()
        owner.data, owner.parts = new(), [owner]
    gc.disable()
    for _ in range(3):
        first(); second(); through_a_list(Reader); through_a_list(Writer)
    look()
    gc.enable()
"""
HANDLERS = """
    import atexit
    def first(value): pass
    def second(value): pass
    for _ in range(3):
        atexit.register(first, new()); atexit.register(second, new())
    look()
    atexit.unregister(first); atexit.unregister(second)
"""
BEING_BUILT = """
    def piece(i):
        if i == 5: look()
        if i % 2:
            return torch.ones(1 << 16)
        return torch.zeros(1 << 16)
    [piece(i) for i in range(6)]
"""
NATIVE = """
    class Net(torch.nn.Module):
        def __init__(self, is_deep):
            super().__init__()
            if is_deep:
                self.first = torch.nn.Linear(512, 256)
            self.second = torch.nn.Linear(256, 256)
    def serve():
        hold(torch.ones(1 << 16))
        hold(torch.zeros(1 << 16))
    def make():
        made = torch.ones(1 << 16)
        return made
    def by_a_helper():
        hold(make())
        hold(make().add_(1))
    def pair(i):
        left = torch.ones(1 + i << 16)
        right = torch.ones(3 - i << 16)
        hold([left, right])
    for i in range(3):
        serve()
        serve()
        by_a_helper()
        pair(i)
        hold(Net(i % 2))
    look()
"""


def test_keys(holders_of):
    # The native ones come last, as nothing frees them.
    found = holders_of(
        cycles=CYCLES, handlers=HANDLERS, built=BEING_BUILT, native=HOLD + textwrap.dedent(NATIVE)
    )
    keys = {
        name: sorted(holder["key"] for holder in holders if holder["bytes"] >= PIECE)
        for name, holders in found.items()
    }
    assert keys["cycles"] == [
        "cycle Reader.parts",
        "cycle Writer.parts",
        "cycle list[*] from main.py: first: ring = [torch.ones(1 << 16)]",
        "cycle list[*] from main.py: second: ring = [torch.zeros(1 << 16)]",
    ]
    assert keys["handlers"] == [
        "atexit → a handler's arguments of first",
        "atexit → a handler's arguments of second",
    ]
    (built,) = keys["built"]
    assert "[*] from main.py: piece: return torch.ones(1 << 16) for main.py: <module>: [" in built
    made = "native → Tensor from main.py: make: made = torch.ones(1 << 16) for main.py: by_a_helper"
    assert keys["native"] == [
        "native → Net from main.py: <module>: hold(Net(i % 2))",
        f"{made}: hold(make())",
        f"{made}: hold(make().add_(1))",
        "native → Tensor from main.py: serve: hold(torch.ones(1 << 16))",
        "native → Tensor from main.py: serve: hold(torch.zeros(1 << 16))",
        "native → list[*] from main.py: pair: left = torch.ones(1 + i << 16)",
    ]
    assert not [alias for holder in found["native"] for alias in holder["aliases"]]


TWO_LEAKS = (
    HOLD
    + """
import gpuleak
from device_buffers import DeviceBuffer
def serve():
    hold(DeviceBuffer(4))
    hold(DeviceBuffer(2))
for _ in range({times}):
    with {run}:
        serve()
"""
)


@pytest.mark.usefixtures("device_buffers")
@pytest.mark.parametrize(("times", "run"), [(4, "gpuleak.run()"), (60, "memoryview(b'')")])
def test_a_rule_for_one_native_leak_leaves_the_other_after_edits_and_a_move(sweep, times, run):
    text = TWO_LEAKS.format(times=times, run=run)
    larger, smaller = sweep(sweep.write("job.py", text)).findings("leak")
    assert larger["held_by"] == smaller["held_by"] == ["native", "DeviceBuffer"]
    assert larger["fingerprint"] != smaller["fingerprint"]

    (sweep.folder / "moved").mkdir(exist_ok=True)
    edited = text.replace("def serve():", "# A note.\n\ndef serve():\n    pass")
    rules = sweep.write("rules", f"fingerprint {larger['fingerprint']} # known\n")
    outcome = sweep(sweep.write("moved/job.py", edited), "--fail-on-leak", "--suppressions", rules)
    gates = {leak["fingerprint"]: leak["gates"] for leak in outcome.findings("leak")}
    assert gates == {larger["fingerprint"]: False, smaller["fingerprint"]: True}
    assert outcome.exit_code == 23


TEXTS = """
    import ast
    from gpuleak._holders.origins import text_of
    for source in ("(a, self.b) = f(x,y)", "for a, b in pairs: pass", "a = (b, c)"):
        print(text_of(ast.parse(source).body[0]))
"""


def test_a_statement_reads_the_same_on_each_python(sweep, python):
    lines = sweep.preloaded(TEXTS, python=python).stdout.splitlines()
    assert lines == ["a, self.b = f(x, y)", "for a, b in pairs:", "a = (b, c)"]
