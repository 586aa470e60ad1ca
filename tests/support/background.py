"""For tests that act while a sweep is still going, or after it has left processes behind."""

import contextlib
import socket
import subprocess
import sys
import time
from pathlib import Path

from support.sweep import Outcome

PATIENCE_SECONDS = 90

# For test programs, as `import survivor`. A survivor lingers until its test makes the file `done`.
SURVIVOR = """
    import os, signal, time
    from pathlib import Path

    def wait_for(name):
        deadline = time.monotonic() + 120
        while not Path(name).exists() and time.monotonic() < deadline:
            time.sleep(0.05)

    def linger(name="survivor"):
        Path(f"{name}.new").write_text(str(os.getpid()))
        os.rename(f"{name}.new", name)
        wait_for("done")
        os._exit(0)

    def fork_and_linger(name="survivor"):
        if os.fork() == 0:
            linger(name)
        wait_for(name)

    def die():
        os.kill(os.getpid(), signal.SIGKILL)
"""


def wait_until(condition, pause=0.02):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not (value := condition()):
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(pause)
    return value


def state_of(pid):
    """The letter that /proc gives, or "" for no process."""
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except (FileNotFoundError, ProcessLookupError):
        return ""


def is_alive(pid):
    return state_of(pid) not in ("", "Z", "X")


def in_own_mounts(setup, *options):
    """The start of a command that runs after this shell code, in a mount namespace of its own.

    The options are unshare's. None where no such namespace can be made.
    """
    prefix = ["unshare", "--map-root-user", "--mount", *options]
    probe = subprocess.run([*prefix, "mount", "-t", "tmpfs", "x", "/tmp"], capture_output=True)
    return None if probe.returncode else [*prefix, "sh", "-ec", f'{setup}; exec "$@"', "sh"]


@contextlib.contextmanager
def reserved_port():
    """A port of loopback that no other test is given, and a server with SO_REUSEADDR can take."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield holder.getsockname()[1]


class Background:
    """Starts commands in the folder and environment of a `sweep` fixture, and does not wait."""

    def __init__(self, sweep):
        self.sweep = sweep
        self.folder = sweep.folder
        sweep.write("survivor.py", SURVIVOR)

    def program(self, source, name="program.py"):
        return [sys.executable, self.sweep.write(name, source)]

    def start(self, command, env=None, **keywords):
        keywords.setdefault("start_new_session", True)
        with (self.folder / "stderr").open("wb") as stderr:
            process = subprocess.Popen(
                [str(word) for word in command],
                cwd=self.folder,
                env=self.sweep._environment(env),
                **{"stdin": subprocess.DEVNULL, "stderr": stderr, **keywords},
            )
        self.sweep._processes.append(process)
        return process

    @property
    def stderr(self):
        """Of the command that was started last."""
        return (self.folder / "stderr").read_text()

    def outcome(self, process):
        """Of a command whose output folder is `out`."""
        return Outcome(process.args, process.poll(), "", self.stderr, self.folder / "out")

    def pid_of(self, name="survivor"):
        wait_until((self.folder / name).exists)
        return int((self.folder / name).read_text())

    def release(self):
        (self.folder / "done").touch()
