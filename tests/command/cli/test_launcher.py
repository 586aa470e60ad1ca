"""The launcher is transparent: the command's input, signals and end are as without it."""

import os
import pty
import select
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from support.background import PATIENCE_SECONDS, is_alive, state_of, wait_until
from support.paths import COMMAND, LIBRARY, built

# Names each signal that it gets, and ends at SIGUSR2.
LISTENER = """
    import os, signal
    wanted = signal.valid_signals() - {signal.SIGTSTP, signal.SIGCONT}
    signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    print("ready", os.getpid(), flush=True)
    while (number := signal.sigwait(wanted)) != signal.SIGUSR2:
        print(signal.Signals(number).name, flush=True)
"""


@pytest.mark.parametrize(
    ("script", "code"),
    [
        ("exit 0", 0),
        ("exit 7", 7),
        ("exit 255", 255),
        ("kill $$", -15),
        ("kill -9 $$", -9),
        ("ulimit -c 0; kill -SEGV $$", -11),
    ],
)
def test_ends_as_the_command_did(sweep, script, code):
    assert sweep(["sh", "-c", script]).exit_code == code
    assert sweep(["sh", "-c", script], "--fail-on-leak").exit_code == (code or 24)


def test_input_output_and_arguments_pass_through(sweep):
    script = 'cat; printf "[%s]" "$@"'
    outcome = sweep.gpuleak("sh", "-c", script, "sh", "--out", "", "a b", "--help", stdin="in\n")
    assert outcome.stdout == "in\n[--out][][a b][--help]"
    assert list(sweep.folder.iterdir()) == []


def test_the_command_inherits_just_what_it_would_have(sweep):
    parent = """
        import os, signal, sys
        for number in signal.SIGHUP, signal.SIGCHLD:
            signal.signal(number, signal.SIG_IGN)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR1])
        os.dup2(1, 7)
        os.close(0)
        os.execvp(sys.argv[1], sys.argv[1:])
    """
    for probe in [["grep", "^Sig[BIC]", "/proc/self/status"], ["ls", "/proc/self/fd"]]:
        expected = sweep.plain(parent, args=probe)
        outcome = sweep.plain(parent, args=[COMMAND, "--out=out", *probe])
        assert (outcome.exit_code, outcome.stdout) == (0, expected.stdout)


def test_an_existing_preload_is_kept(sweep):
    other = built("tests/stand_in/libnvidia-ml.so.1")
    outcome = sweep(["printenv", "LD_PRELOAD"], env={"LD_PRELOAD": other})
    assert outcome.stdout == f"{other}:{LIBRARY.resolve()}\n"


def test_a_pipe_closes_when_the_command_closes_it(background):
    command = [COMMAND, "sh", "-c", "exec >&-; exec sleep 600"]
    with background.start(command, stdout=subprocess.PIPE) as process:
        assert (process.stdout.read(), process.poll()) == (b"", None)
        process.terminate()


def test_each_signal_arrives_once_whether_sent_to_it_or_to_its_group(background):
    command = [COMMAND, *background.program(LISTENER)]
    process = background.start(command, stdout=subprocess.PIPE, text=True)
    process.stdout.readline()
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1:
        for send in os.killpg, os.kill:
            send(process.pid, number)
            assert process.stdout.readline() == f"{number.name}\n"
            # A second copy would come before this one.
            process.send_signal(signal.SIGWINCH)
            assert process.stdout.readline() == "SIGWINCH\n"
    process.send_signal(signal.SIGUSR2)
    assert (process.communicate()[0], process.returncode) == ("", 0)


class Job:
    """LISTENER under the launcher, in a group of its own, as a shell would start it."""

    def __init__(self, background):
        def start_group():
            os.setpgrp()  # The group of a session's leader cannot be stopped.
            signal.signal(signal.SIGTSTP, signal.SIG_DFL)

        self.process = background.start(
            [COMMAND, *background.program(LISTENER)],
            stdout=subprocess.PIPE,
            start_new_session=False,
            preexec_fn=start_group,
        )
        self.pid = self.process.pid
        self.child = int(self.process.stdout.readline().split()[1])

    def await_stop(self):
        wait_until(lambda: state_of(self.pid) == state_of(self.child) == "T")

    def await_answer(self):
        """It comes only after the launcher has dealt with every earlier signal."""
        os.kill(self.pid, signal.SIGWINCH)
        assert self.next_line() == b"SIGWINCH\n"

    def next_line(self):
        assert select.select([self.process.stdout], [], [], PATIENCE_SECONDS)[0]
        return self.process.stdout.readline()


def is_pending(pid, number):
    mask = Path(f"/proc/{pid}/status").read_text().partition("ShdPnd:")[2].split()[0]
    return int(mask, 16) >> (number - 1) & 1


@pytest.fixture
def job(background):
    started = Job(background)
    with started.process:
        try:
            started.await_answer()
            yield started
        finally:
            os.killpg(started.pid, signal.SIGKILL)


@pytest.mark.parametrize("send", [os.killpg, os.kill])
def test_a_stop_straight_after_sigcont_stops_the_job(job, send):
    send(job.pid, signal.SIGTSTP)
    for turns in range(20):
        job.await_stop()
        send(job.pid, signal.SIGCONT)
        for _ in range(turns):
            os.sched_yield()
        send(job.pid, signal.SIGTSTP)
    job.await_stop()


def test_sigcont_straight_after_a_stop_lets_the_job_run(job):
    for _ in range(3):
        os.kill(job.pid, signal.SIGTSTP)
        time.sleep(0.005)  # The witness is being asked.
        os.kill(job.pid, signal.SIGCONT)
        job.await_answer()


def test_a_stop_of_the_group_does_not_hide_a_later_one_of_the_launcher(job):
    for _ in range(5):
        for send in os.killpg, os.kill:
            send(job.pid, signal.SIGTSTP)
            job.await_stop()
            os.kill(job.pid, signal.SIGCONT)
            job.await_answer()


def test_sigcont_reaches_a_stopped_command_though_a_stop_follows_it(job):
    os.kill(job.child, signal.SIGSTOP)
    wait_until(lambda: state_of(job.child) == "T")
    os.kill(job.pid, signal.SIGTTIN)  # The command only names this one.
    job.await_stop()
    os.kill(job.pid, signal.SIGCONT)
    wait_until(lambda: not is_pending(job.pid, signal.SIGCONT), pause=0)
    os.kill(job.pid, signal.SIGTTIN)
    assert job.next_line() == b"SIGTTIN\n"


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGWINCH, signal.SIGCONT])
def test_it_ends_with_the_command_amid_a_stream_of_signals(background, number):
    script = "trap '' TERM; echo; sleep 0.2"
    with background.start([COMMAND, "sh", "-c", script], stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        wait_until(lambda: process.send_signal(number) or process.poll() is not None, pause=0.002)


def test_killing_it_kills_the_command(background):
    process = background.start([COMMAND, *background.program(LISTENER)], stdout=subprocess.PIPE)
    with process:
        child = int(process.stdout.readline().split()[1])
        process.kill()
    wait_until(lambda: not is_alive(child))


class Terminal:
    """An interactive shell on a pseudo-terminal."""

    def __init__(self, background):
        self.master, slave = pty.openpty()
        self.unread = ""
        shell = ["setsid", "--ctty", "bash", "--norc", "--noediting", "-i"]
        env = {"PATH": os.environ["PATH"], "PS1": "ready> ", "HISTFILE": "/dev/null"}
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        self.shell = subprocess.Popen(shell, cwd=background.folder, env=env, **streams)
        os.close(slave)
        self.expect("ready> ")

    def type(self, keys):
        os.write(self.master, keys.encode())

    def run(self, *command):
        self.type(shlex.join(map(str, command)) + "\n")

    def expect(self, text):
        """Returns what came before it."""
        while text not in self.unread:
            assert select.select([self.master], [], [], PATIENCE_SECONDS)[0], self.unread
            self.unread += os.read(self.master, 4096).decode(errors="replace")
        before, _, self.unread = self.unread.partition(text)
        return before

    def last_exit_code(self):
        self.expect("ready> ")
        self.type("echo code=$?=\n")
        return int(self.expect("=\r\nready> ").rpartition("code=")[2])


@pytest.fixture
def terminal(background):
    session = Terminal(background)
    yield session
    os.close(session.master)
    session.shell.wait(PATIENCE_SECONDS)


def test_on_a_terminal_it_reads_and_dies_of_ctrl_c(terminal):
    # Not a second input(): Python misses a signal that comes just before it blocks in a read.
    source = (
        "import os, time; print('tty', all(map(os.isatty, range(3))), input().upper()); "
        "[time.sleep(0.01) for _ in iter(int, 1)]"
    )
    terminal.run(COMMAND, sys.executable, "-c", source)
    terminal.type("hello\n")
    terminal.expect("tty True HELLO")
    terminal.type("\x03")
    terminal.expect("KeyboardInterrupt")
    terminal.expect("UNJUDGED")
    assert terminal.last_exit_code() == 128 + signal.SIGINT


@pytest.mark.parametrize("wrapper", [[], ["timeout", "600"]], ids=["plain", "own group"])
def test_on_a_terminal_ctrl_c_reaches_the_command(terminal, background, wrapper):
    terminal.run(COMMAND, *wrapper, *background.program(LISTENER))
    terminal.expect("ready ")
    child = int(terminal.expect("\n"))
    terminal.type("\x03")
    terminal.expect("SIGINT")
    os.kill(child, signal.SIGUSR2)
    assert terminal.last_exit_code() == 0


def test_on_a_terminal_ctrl_z_stops_the_job_and_ctrl_c_comes_once(terminal, background):
    terminal.run(COMMAND, *background.program(LISTENER))
    terminal.expect("ready ")
    child = int(terminal.expect("\n"))
    for _ in range(2):
        terminal.type("\x1a")
        terminal.expect("Stopped")
        assert (terminal.last_exit_code(), state_of(child)) == (128 + signal.SIGTSTP, "T")
        terminal.run("fg")
        wait_until(lambda: state_of(child) != "T")
    terminal.type("\x03")
    terminal.expect("SIGINT")
    os.kill(os.getpgid(child), signal.SIGUSR2)
    assert "SIGINT" not in terminal.expect("UNJUDGED")
    assert terminal.last_exit_code() == 0
