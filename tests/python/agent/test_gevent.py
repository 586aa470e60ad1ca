"""gevent replaces threads, locks and sleeps, and keeps variables where no thread has them."""

import signal
import socket
import sys
import urllib.request
from concurrent.futures import ThreadPoolExecutor

from support.background import wait_until
from support.paths import COMMAND, built

GREENLETS = """
    from gevent import monkey
    monkey.patch_all()
    import gc, threading, weakref, gevent, gevent.event, greenlet, torch, gpuleak
    gc.disable()
    never, models = gevent.event.Event(), []

    def serve():
        model = torch.nn.Linear(1024, 1024)
        models.append(weakref.ref(model))
        with torch.no_grad():
            for _ in range(100):
                model(torch.ones(64, 1024))

    def wait():
        batch = torch.ones(3 << 18)
        sorted([0], key=lambda _: never.wait())  # With a call from C in between.

    class Spy(greenlet.greenlet):
        gr_frame = property(lambda _: print("The program's code ran."))

    def main():
        weights = torch.ones(2 << 18)
        gevent.spawn(serve).get()
        print("freed:", models[0]() is None)
        global task
        task = Spy(lambda: greenlet.getcurrent().parent.switch())
        task.switch()
        task.result = torch.ones(1 << 18)
        gevent.spawn(wait)
        for why in gevent.spawn(gpuleak.why).get(), gpuleak.why():
            print([(held.path, held.bytes >> 20) for held in why.holders])

    main()
"""

APP = """
    import os, gevent, torch
    model, scores = torch.nn.Linear(256, 1024), []

    def app(environ, start_response):
        with torch.no_grad():
            score = model(torch.ones(64, 256))
        gevent.sleep(0.001)
        if os.environ["LEAKS"]:
            scores.append(score)
        start_response("200 OK", [])
        return [b"%d" % score.numel()]
"""


def test_searches_succeed_and_name_greenlets_variables(sweep):
    outcome = sweep(GREENLETS, "--fail-on-leak", env={"CUDA_VISIBLE_DEVICES": ""})
    holders = [
        ("wait() → local batch → Tensor", 3),
        ("main() → local weights → Tensor", 2),
        ("__main__.task.result → Tensor", 1),
    ]
    assert outcome.stdout == f"freed: True\n{holders}\n{holders}\n"
    assert (outcome.exit_code, outcome.report["blind_spots"]) == (0, [])
    assert any(record["type"] == "search" and record["in_mid_run"] for record in outcome.records)


def test_greenlets_that_never_finish_are_a_leak(sweep):
    source = """
        import gevent, gevent.event, torch
        never = gevent.event.Event()
        def handle():
            batch = torch.ones(1 << 16)
            never.wait()
            print(batch.sum())
        for _ in range(200):
            gevent.spawn(handle)
            gevent.sleep(0)
    """
    (leak,) = sweep(source).findings("leak")
    assert leak["held_by"] == ["handle()", "local batch", "Tensor"]


def serve(background, leaks):
    with socket.create_server(("127.0.0.1", 0)) as door:
        port = door.getsockname()[1]
        server = ["-m", "gunicorn", "--worker-class=gevent", "--workers=2", "--preload"]
        job = background.start(
            [
                *(built(COMMAND), "--out", "out", "--fail-on-leak", sys.executable, *server),
                *("--no-control-socket", f"--bind=fd://{door.fileno()}", "app:app"),
            ],
            {"LEAKS": leaks, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": 1},
            pass_fds=[door.fileno()],
        )

    def get(_):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}", timeout=90) as reply:
            return reply.read()

    wait_until(lambda: background.stderr.count("Booting worker") == 2)
    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(get, range(300))) == {b"65536"}
    job.send_signal(signal.SIGTERM)
    job.wait(60)
    outcome = background.outcome(job)
    assert "Could not" not in outcome.stderr, outcome
    return outcome


def test_a_gunicorn_servers_leak_is_named(background, sweep):
    sweep.write("app.py", APP)
    outcome = serve(background, leaks="yes")
    (leak,) = outcome.findings("leak")
    assert (outcome.exit_code, leak["held_by"][0]) == (23, "app.scores"), outcome
    assert leak["stored_at"]["line"] == 9


def test_a_healthy_gunicorn_server_passes(background, sweep):
    sweep.write("app.py", APP)
    outcome = serve(background, leaks="")
    assert (outcome.exit_code, outcome.report["result"]) == (0, "pass"), outcome
