"""For tests that ask a running program with `gpuleak why`."""

import os
import re
import subprocess

from support.paths import COMMAND, built

UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
SIZE = r"([\d.]+) (B|KiB|MiB|GiB)"


def without_ptrace():
    return built("tests/command/why/without_ptrace")


def why(pid, *, before=(), env=None):
    """What it prints, with no line wrapped. `before` is the start of the command line."""
    done = subprocess.run(
        [*map(str, before), built(COMMAND), "why", str(pid)],
        capture_output=True,
        encoding="utf-8",
        env={**os.environ, **(env or {}), "COLUMNS": "400"},
        timeout=90,
    )
    print(done.stdout, done.stderr)  # pytest shows it if the test fails
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def refusal(sweep, *words, before=()):
    outcome = sweep.plain([*before, built(COMMAND), "why", *words])
    assert (outcome.exit_code, outcome.stdout) == (125, "")
    return outcome.stderr


def size_in(pattern, text):
    """The bytes at SIZE in the pattern's first match."""
    found = re.search(pattern.replace("SIZE", SIZE), text)
    assert found, pattern
    return float(found[1]) * UNITS[found[2]]


def tell(process, order):
    """Writes to a program whose stdin and stdout are pipes, and returns its next line."""
    process.stdin.write(order)
    process.stdin.flush()
    return process.stdout.readline().strip()


PIPES = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
