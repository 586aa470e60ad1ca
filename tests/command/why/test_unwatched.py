"""`gpuleak why` on a Python that has no preload."""

import os
import signal
import subprocess

import pytest

from support.asking import PIPES, refusal, size_in, tell, why, without_ptrace
from support.paths import PYTHON_FOLDER
from support.pythons import is_at_least
from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("buffers")

# It prints what the line that it is sent evaluates to. Between lines it runs, unless told to block.
PROGRAM = """
    import gc, os, select, sys
    gc.disable()
    def serve():
        while True:
            if select.select([sys.stdin], [], [], 0.01)[0]:
                print(eval(sys.stdin.readline(), globals()), flush=True)
    try:
        serve()
    except KeyboardInterrupt:
        print("interrupted", flush=True)
"""
RESULTS = r"SIZE  __main__\.results\[\*\] → Buffer"


@pytest.fixture
def start(background, python):
    def start(env=None):
        job = background.start([python, background.program(PROGRAM)[1]], env, **PIPES)
        assert tell(job, "1 + 1\n") == "2"
        return job

    return start


@pytest.fixture
def can_attach(python, start, sweep):
    if not is_at_least(python, "3.14"):
        pytest.skip("needs sys.remote_exec")
    attach = f"import sys; sys.remote_exec({start().pid}, {os.devnull!r})"
    if subprocess.run([python, "-c", attach], capture_output=True).returncode:
        pytest.skip("needs the right to use ptrace")


def test_an_earlier_python_is_told_what_to_do_instead(start, sweep, python):
    if is_at_least(python, "3.14"):
        pytest.skip("can be asked")
    job = start()
    text = refusal(sweep, job.pid)
    assert f"is Python {tell(job, 'sys.version[:4]' + chr(10))}" in text
    assert "gpuleak COMMAND" in text and "gpuleak.why()" in text


@pytest.mark.usefixtures("can_attach")
def test_it_names_holders_and_what_grew(start, sweep, background):
    job = start({"PYTHONPATH": os.pathsep.join([str(PYTHON_FOLDER), sweep.env["PYTHONPATH"]])})
    tell(job, "exec('from buffers import Buffer; results = [Buffer(), Buffer()]')\n")
    assert size_in(RESULTS, why(job.pid)) == 2 * MIB
    tell(job, "results.append(Buffer(3 << 20))\n")
    text = why(job.pid)
    assert "Grown since it last answered" in text
    assert size_in(r"\+" + RESULTS, text) == 3 * MIB
    assert background.stderr == ""


@pytest.mark.usefixtures("can_attach")
def test_a_program_without_gpuleak_is_left_as_it_was(start, sweep, background):
    job = start()
    state = "sys.path, gc.isenabled(), os.listdir('/proc/self/fd'), sorted(globals())\n"
    before = tell(job, state)
    assert "no live tensors" in why(job.pid)
    assert "right to use ptrace" in refusal(sweep, job.pid, before=[without_ptrace()])
    assert tell(job, state) == before

    # It gets to the question long after the asker has gone.
    tell(job, "print(flush=True), sys.stdin.readline()\n")
    assert "only while its main thread runs Python" in refusal(sweep, job.pid)
    tell(job, "\n")
    assert tell(job, state) == before
    assert background.stderr == ""


@pytest.mark.usefixtures("can_attach")
def test_a_signal_during_the_search_reaches_the_program(start, sweep, background):
    job = start({"PYTHONPATH": os.pathsep.join([str(PYTHON_FOLDER), sweep.env["PYTHONPATH"]])})
    interrupt = f"lambda: __import__('signal').raise_signal({signal.SIGINT:d}) or []"
    tell(job, "exec('from gpuleak._holders import visits')\n")
    tell(job, f"setattr(visits, '_reserve_lines', {interrupt})\n")
    assert "not watched, now" in why(job.pid)
    assert (job.stdout.readline(), job.wait(30), background.stderr) == ("interrupted\n", 0, "")
