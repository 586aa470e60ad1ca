"""Runs a program in a test's folder, with or without gpuleak, and reads what it left.

    outcome = sweep(SOURCE, "--fail-on-leak", "--run-function", "train")
    outcome = sweep.preloaded(SOURCE, env={"GPULEAK_FAIL_ON_LEAK": "1"})
    outcome = sweep.plain(["git", "--version"])
    assert outcome.exit_code == 23, outcome
    (leak,) = outcome.findings("leak")

A program is Python source text, the Path of a Python file, or a command as a list.
"""

import contextlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path

from release.schema import check_report
from support.paths import COMMAND, built, preload

TIMEOUT_SECONDS = 180
QUICK_IMPORTS = Path(__file__).with_name("quick_imports")


@dataclass(repr=False)
class Outcome:
    command: list
    exit_code: int  # negative for a signal
    stdout: str
    stderr: str
    out: Path | None

    @property
    def report(self):
        """report.json as it is now. It must fit the release's schema."""
        path = self.out / "report.json"
        assert path.exists(), f"There is no {path}.\n{self}"
        text = path.read_text(encoding="utf-8")
        check_report(text)
        return json.loads(text)

    @property
    def journals(self):
        """{file name: records}, without a last line that a kill cut short."""
        return {
            path.name: [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]]
            for path in sorted(self.out.glob("*.jsonl"))
        }

    @property
    def records(self):
        """The records of all journals."""
        return [record for journal in self.journals.values() for record in journal]

    @property
    def runs(self):
        return self.report["runs"]

    @property
    def verdicts(self):
        """The verdict of each finding, largest first."""
        return [finding["verdict"] for finding in self.report["findings"]]

    def findings(self, verdict):
        return [finding for finding in self.report["findings"] if finding["verdict"] == verdict]

    def __repr__(self):
        return f"<Outcome: exit code {self.exit_code}>"

    def __str__(self):
        return (
            f"$ {shlex.join(self.command)}\nexit code {self.exit_code}\n"
            f"--- stdout\n{self.stdout}--- stderr\n{self.stderr}"
        )


class Sweep:
    """Every way of running takes these keywords:

    env      variables to add, over those in `self.env`; None removes one
    args     arguments for the program
    python   the interpreter, or a list of it and its flags
    out      the output folder; by default a new one, and with False gpuleak chooses
    stdin    text to feed it
    timeout  seconds until its process group is killed and the test fails

    Unless `self.quick_imports` is false, Python runs quick_imports/sitecustomize.py as it starts.
    """

    def __init__(self, folder, quick_imports=True):
        self.folder = folder
        self.quick_imports = quick_imports
        self.env = {}
        self.outcomes = []
        self._processes = []

    def __call__(self, program, *options, args=(), python=None, out=None, **keywords):
        """Runs `gpuleak --out OUT OPTIONS -- PROGRAM`."""
        out = self._out_folder(out)
        launcher = [built(COMMAND), *(["--out", out] if out else []), *options, "--"]
        return self._run([*launcher, *self._command(program, python, args)], out, **keywords)

    def preloaded(self, program, *, args=(), python=None, out=None, env=None, **keywords):
        """Runs the program under bare LD_PRELOAD."""
        out = self._out_folder(out)
        env = {"LD_PRELOAD": preload(), "GPULEAK_OUT": out, **(env or {})}
        return self._run(self._command(program, python, args), out, env=env, **keywords)

    def plain(self, program, *, args=(), python=None, **keywords):
        """Runs the program without gpuleak."""
        return self._run(self._command(program, python, args), None, **keywords)

    def gpuleak(self, *arguments, out=None, **keywords):
        """Runs the command with just these arguments. `out` says where to read its report."""
        return self._run([built(COMMAND), *arguments], out and self.folder / out, **keywords)

    def write(self, name, text):
        """Writes indented text to a file, so that its first line of code is line 1."""
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def close(self):
        """Ends whatever is left of the process groups that this object started."""
        for process in self._processes:
            _kill_group(process)

    def _command(self, program, python, args):
        if isinstance(program, str):
            program = self.write("program.py", program)
        if isinstance(program, Path):
            interpreter = python if isinstance(python, list) else [python or sys.executable]
            program = [*interpreter, program]
        return [*program, *args]

    def _out_folder(self, out):
        if out is False:
            return None
        return self.folder / (out or f"out-{len(self.outcomes) + 1}")

    def _environment(self, changes):
        # The developer's own settings for gpuleak must not reach the program.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GPULEAK_")}
        merged = {**inherited, **self.env, **(changes or {})}
        if self.quick_imports:
            folders = filter(None, [merged.get("PYTHONPATH"), QUICK_IMPORTS])
            merged["PYTHONPATH"] = os.pathsep.join(map(str, folders))
        return {name: str(value) for name, value in merged.items() if value is not None}

    def _run(self, command, out, *, env=None, stdin="", timeout=TIMEOUT_SECONDS):
        command = [str(word) for word in command]
        # Files, not pipes: an orphan would keep a pipe open long after the program had ended.
        with contextlib.ExitStack() as stack:
            streams = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(3)]
            streams[0].write(stdin.encode())
            streams[0].seek(0)
            process = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self._environment(env),
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                start_new_session=True,
            )
            self._processes.append(process)
            in_time = _wait(process, timeout)
            outcome = Outcome(command, process.returncode, *map(_read, streams[1:]), out)
        self.outcomes.append(outcome)
        print(outcome)  # pytest shows it if the test fails
        if not in_time:
            raise TimeoutError(f"Still running after {timeout} s:\n{outcome}")
        assert not re.search(r"ERROR: \w+Sanitizer|: runtime error: ", outcome.stderr)
        return outcome


def _wait(process, timeout):
    try:
        process.wait(timeout)
    except subprocess.TimeoutExpired:
        _kill_group(process)
        return False
    return True


def _kill_group(process):
    # After it and its group have ended, the pid may go to the leader of another test's group.
    if process.returncode is not None and Path(f"/proc/{process.pid}").exists():
        return
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _read(stream):
    size = os.fstat(stream.fileno()).st_size
    return os.pread(stream.fileno(), size, 0).decode(errors="backslashreplace")
