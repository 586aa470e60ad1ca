"""Jobs whose work is on the stand-in GPU, and which say how much their PSS grew."""

import textwrap

MIB = 1 << 20

HEAD = """
import ctypes, gc, os, sys, device
os.environ["OMP_NUM_THREADS"] = "1"  # Beside NumPy's threads, time too would bring on samples.
def pss():
    with open("/proc/self/smaps_rollup") as figures:
        return next(int(line.split()[1]) << 10 for line in figures if line.startswith("Pss_Anon"))
def work():
    device.free(device.alloc(2))
libc = ctypes.CDLL(None)
libc.prctl(41, 1, 0, 0, 0)  # PR_SET_THP_DISABLE, so that sizes are the same on every machine.
libc.malloc.restype = ctypes.c_void_p
libc.free.argtypes = [ctypes.c_void_p]
def lose(size):
    return ctypes.memset(libc.malloc(size), 1, size)
"""


def job(set_up, step, steps=200, after=""):
    """It has no model, and only `after` may read what the steps gather."""
    body = textwrap.indent(textwrap.dedent(step).strip(), "    ")
    loop = f"before = pss()\nfor step in range({steps}):\n    work()\n{body}\nprint(pss() - before)"
    return "\n".join([HEAD, textwrap.dedent(set_up), loop, textwrap.dedent(after)]).lstrip()


def on_host(outcome):
    return [finding for finding in outcome.report["findings"] if finding["memory"] == "host"]


def stored_at(sweep, finding):
    return (sweep.folder / "program.py").read_text().splitlines()[finding["stored_at"]["line"] - 1]


def assert_silent(outcome):
    assert outcome.exit_code == 0, outcome
    assert (on_host(outcome), outcome.report["blind_spots"]) == ([], []), outcome
