"""The server example, on loopback and with ptrace denied, asked as it runs."""

import itertools
import os
import re
import signal
import sys
import threading
import time
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.asking import size_in, why, without_ptrace
from support.background import reserved_port, wait_until
from support.paths import COMMAND, ROOT, built

EXAMPLES = ROOT / "examples"
ACTIVATIONS = 128 * (8 + 4 * (64 + 1024))  # Of one request.
TEXTS = [f"text-{number}" for number in range(40)]
HOLDER = r"SIZE  __main__\.scores\[\*\]\.grad_fn → autograd graph"


class Server:
    def __init__(self, background, name):
        self.background = background
        command = [built(COMMAND), "--out", "out", "--fail-on-leak", sys.executable]
        with reserved_port() as self.port:
            self.job = background.start(
                [without_ptrace(), *command, EXAMPLES / f"{name}.py", self.port],
                {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": 1},
            )
            wait_until(self._is_up)

    def _is_up(self):
        assert self.job.poll() is None, self.background.stderr
        try:
            return self.get("stats")
        except urllib.error.URLError:
            return False

    def get(self, path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{self.port}/{path}", timeout=60) as reply:
            return reply.read()

    def score(self, text):
        return self.get(f"score?text={text}")

    def ask(self):
        return why(self.job.pid, before=[without_ptrace()])

    def stop(self):
        self.job.send_signal(signal.SIGINT)
        self.job.wait(60)
        return self.background.outcome(self.job)


def ask_under_load(server, expected, questions):
    """Returns how many requests were served, and how long each question took."""
    done = threading.Event()

    def client(_):
        for count, text in enumerate(itertools.cycle(TEXTS)):
            if done.wait(0.02):
                return count
            assert server.score(text) == expected[text]

    seconds = []
    with ThreadPoolExecutor() as pool:
        counts = pool.map(client, range(3))
        try:
            for _ in range(questions):
                began = time.monotonic()
                text = server.ask()
                seconds.append(time.monotonic() - began)
                assert ", now\n" in text and size_in(HOLDER, text)
        finally:
            done.set()
        return sum(counts), seconds


def test_it_names_its_holder_idle_and_busy_and_its_repair_passes(background, sweep):
    """GPULEAK_TEST_QUESTIONS asks more often."""
    server = Server(background, "server")
    expected = {text: server.score(text) for text in TEXTS}
    began = time.monotonic()
    idle = server.ask()
    idle_seconds = time.monotonic() - began
    assert ", now\n" in idle
    assert size_in(HOLDER, idle) == pytest.approx(40 * ACTIVATIONS, rel=0.01)
    assert "+ scores.append(score.detach())" in idle

    for text in TEXTS[:10]:
        server.score(text)
    assert size_in(r"\+" + HOLDER, server.ask()) == pytest.approx(10 * ACTIVATIONS, rel=0.01)

    questions = int(os.environ.get("GPULEAK_TEST_QUESTIONS", "10"))
    served, seconds = ask_under_load(server, expected, questions)
    assert served > 0
    assert f'"requests":{50 + served},'.encode() in server.get("stats")
    outcome = server.stop()
    assert outcome.exit_code == 23
    (leak,) = outcome.findings("leak")
    assert leak["bytes"] == pytest.approx((50 + served) * ACTIVATIONS, rel=0.05)
    # On a CPU, a long leak also fragments the C heap.
    assert all(text.startswith("Host memory") for text in outcome.report["blind_spots"])

    (edit,) = leak["edits"]
    repaired = (EXAMPLES / "server.py").read_text().replace(edit["before"], edit["after"])
    assert (EXAMPLES / "server_repaired.py").read_text().endswith(repaired.split('"""')[-1])
    (sweep.folder / "out").rename(sweep.folder / "leaking")
    server = Server(background, "server_repaired")
    for _ in range(3):
        assert {text: server.score(text) for text in TEXTS} == expected
        assert not re.search(r"(?m)^leak", server.ask())
    assert server.stop().exit_code == 0
    print(f"idle {idle_seconds:.2f} s; {questions} questions beside {served} requests:")
    print(f"median {sorted(seconds)[questions // 2]:.2f} s, longest {max(seconds):.2f} s")
