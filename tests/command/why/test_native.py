"""`gpuleak why` on a native program, which shows best what being asked does to a process."""

import os
import re
import shutil
import signal
import tempfile
from collections import namedtuple
from pathlib import Path

import pytest

from support.asking import PIPES, refusal, size_in, tell, why
from support.background import in_own_mounts, state_of, wait_until
from support.paths import COMMAND, built, preload
from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("stand_in")

Sight = namedtuple("Sight", "pid threads descriptors signals")
SOURCE = (Path(__file__).parent / "obedient.c").read_text().splitlines()
LOSES, SETS_UP = (
    next(f"obedient.c:{number}" for number, line in enumerate(SOURCE, 1) if line.endswith(mark))
    for mark in ("// loses", "// sets up")
)


def program():
    return built("tests/command/why/obedient")


@pytest.fixture
def start(background):
    def start(*before):
        command = [built(COMMAND), "--out", "out", "--fail-on-leak", *before, program()]
        return background.start(command, **PIPES)

    return start


def obey(process, orders):
    return [Sight(*map(int, tell(process, order).split())) for order in orders][-1]


def modes_of_segments_made_by(pid):
    rows = [line.split() for line in Path("/proc/sysvipc/shm").read_text().splitlines()]
    return [row[2][-3:] for row in rows if row[4] == str(pid)]


def test_an_idle_process_with_threads_answers_and_notices_nothing(start, background):
    job = start()
    before = obey(job, "tl")
    first = why(job.pid)
    assert first.startswith(f"pid {before.pid}, obedient, now\n")
    assert size_in(r"now\n  GPU 0, (?:at least )?SIZE", first) >= 164 * MIB
    assert re.search(rf"100 MiB  native\s+allocated at \S*{LOSES}", first)
    assert re.search(rf"64 MiB  native\s+allocated at \S*{SETS_UP}", first)
    assert "Free it once it is no longer needed" in first
    assert "grown" not in first

    assert "nothing has grown since it last answered" in why(before.pid)
    obey(job, "l")
    (grown,) = re.findall(r"(?m)^ +\+.*", why(before.pid))
    assert re.search(rf"\+100 MiB  native, allocated at \S*{LOSES}", grown)

    # The listener has a file open for a moment whenever time brings on the books.
    descriptors = obey(background.start([program()], **PIPES), "tl").descriptors
    wait_until(lambda: obey(job, ".") == before._replace(descriptors=descriptors))
    job.stdin.close()
    assert job.wait(30) == 23


def test_a_process_of_one_thread_gets_no_other(start):
    job = start()
    sight = obey(job, "l")
    idle = why(sight.pid)
    assert re.match(r"pid \d+, obedient, at its last checkpoint, \d+ seconds? ago\n", idle)
    assert "Ask again while it is at work" in idle
    assert size_in(rf"SIZE  native\s+allocated at \S*{LOSES}", idle) >= 95 * MIB

    job.stdin.write("w")
    job.stdin.flush()
    assert ", now\n" in why(sight.pid)
    assert obey(job, ".") == sight
    assert sight.threads == 1


def test_a_stopped_process_gives_its_last_checkpoint(start):
    job = start()
    pid = obey(job, "tl").pid
    os.kill(pid, signal.SIGSTOP)
    wait_until(lambda: state_of(pid) == "T")
    text = why(pid)
    assert "at its last checkpoint" in text and "It is stopped" in text and LOSES in text
    os.kill(pid, signal.SIGCONT)
    assert ", now\n" in why(pid)


def test_the_listener_is_no_second_thread_at_a_fork(start):
    job = start()
    assert obey(job, "tlf").threads == 3
    assert ", now\n" in why(job.pid)
    assert obey(job, "jf").threads == 1
    assert obey(job, "tl").threads == 3
    assert ", now\n" in why(job.pid)


def test_the_listener_leaves_after_the_last_other_thread_and_comes_back(start):
    job = start()
    for _ in range(2):
        assert obey(job, "tl").threads == 3
        assert ", now\n" in why(job.pid)
        obey(job, "j")
        wait_until(lambda: obey(job, ".").threads == 1)


def test_the_listener_is_no_second_thread_to_a_namespace(start):
    job = start()
    assert obey(job, "tlo").threads == 3  # The program's own thread is why that one fails.
    assert ", now\n" in why(job.pid)
    assert obey(job, "u").threads == 1
    assert obey(job, "tl").threads == 3
    assert obey(job, "n").threads == 1


def test_a_forked_child_answers_for_itself(start):
    job = start()
    parent = obey(job, "tl").pid
    child = obey(job, "c")
    assert child.threads == 1
    obey(job, "ll")
    job.stdin.write("w")
    job.stdin.flush()
    own = why(child.pid)
    assert re.findall(r"(?m)^pid (\d+).*now$", own) == [str(child.pid)]
    assert size_in(r"SIZE  native", own) == 200 * MIB
    assert re.findall(r"(?m)^pid (\d+).*now$", why(job.pid)) == [str(parent), str(child.pid)]


def test_the_listener_keeps_no_process_alive(start):
    job = start()
    assert obey(job, "tl").threads == 3
    obey(job, "j")
    assert tell(job, "e") == ""
    assert job.wait(30) == 23


def test_nothing_is_left_after_exec(start, sweep):
    job = start()
    pid = obey(job, "tl").pid
    assert modes_of_segments_made_by(pid)
    job.stdin.write("x")
    assert tell(job, "echo\n") == "echo"
    assert not modes_of_segments_made_by(pid)
    assert "is watched, but" in refusal(sweep, pid)


def test_a_bare_preload_that_hides_from_ptrace_answers(background):
    job = background.start([program()], {"LD_PRELOAD": preload(), "GPULEAK_OUT": "out"}, **PIPES)
    obey(job, "tlh")
    unprivileged = ["setpriv", "--bounding-set=-all"] if os.geteuid() == 0 else []
    assert ", now\n" in why(job.pid, before=unprivileged)


def test_a_deleted_journal_is_named(start, sweep):
    job = start()
    pid = obey(job, "tl").pid
    shutil.rmtree(sweep.folder / "out")
    assert re.search(r"journal, and \S+\.jsonl cannot be read", refusal(sweep, pid))
    assert obey(job, "l").signals == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to be another user")
def test_another_user_is_refused(start, sweep):
    job = start()
    pid = obey(job, "tl").pid
    nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        outcome = sweep.plain([*nobody, shutil.copy(built(COMMAND), folder), "why", pid])
    assert (outcome.exit_code, outcome.stdout) == (125, "")
    assert "belongs to another user, root" in outcome.stderr
    # It is the kernel that keeps them out, whatever program they use.
    assert modes_of_segments_made_by(pid) == ["600"]
    (journal,) = sweep.folder.glob("out/*.jsonl")
    assert '"question"' not in journal.read_text()


def test_ps_marks_what_can_be_asked(start, sweep, background):
    enter = in_own_mounts("mount -t tmpfs dev /dev; touch /dev/nvidia0; exec 9</dev/nvidia0")
    if not enter:
        pytest.skip("needs a mount namespace")
    watched = obey(start(*enter), "l").pid
    unwatched = obey(background.start([*enter, program()], **PIPES), "l").pid
    listing = sweep.gpuleak("ps").stdout
    assert f"pid {unwatched}\n" in listing
    assert f"ask it   gpuleak why {watched}\n" in listing
    assert f"why {unwatched}\n" not in listing


def test_mistakes_are_named(sweep, background):
    assert "takes one pid" in refusal(sweep)
    assert "takes one pid" in refusal(sweep, 1, 2)
    for word in ("", "server", "0", "-5", "12x", "1" * 30):
        assert f"'{word}' is not a pid" in refusal(sweep, word)
    assert "no process with pid 2147483647" in refusal(sweep, 2**31 - 1)
    unwatched = obey(background.start([program()], **PIPES), "l").pid
    assert "is not watched" in (text := refusal(sweep, unwatched))
    assert "gpuleak COMMAND" in text
    assert "Usage: gpuleak why PID" in sweep.gpuleak("why", "--help").stdout
