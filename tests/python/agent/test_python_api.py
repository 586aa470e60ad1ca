"""gpuleak.run, in each of its forms and on each Python."""

from support.paths import PYTHON_FOLDER
from support.stand_in import MIB

FORMS = """
    import asyncio, inspect, pickle, device, gpuleak

    @gpuleak.run
    def plain(size=2):
        "Its docstring."
        return device.alloc(size)

    @gpuleak.run("generator")
    def generator():
        yield plain.__doc__

    @gpuleak.run("coroutine")
    async def coroutine():
        return 7

    with gpuleak.run("block"):
        device.free(device.alloc(8))
    device.free(plain())
    try:
        with gpuleak.run("raises"):
            raise KeyError("its own")
    except KeyError as error:
        print(error)
    print(list(generator()), asyncio.run(coroutine()), inspect.signature(plain))
    print(pickle.loads(pickle.dumps(plain)) is plain)
"""


def test_each_form_is_a_run_and_does_nothing_without_the_preload(sweep, stand_in, python):
    watched = sweep(FORMS, "--fail-on-leak", python=python)
    assert watched.exit_code == 0
    assert [(run["name"], run["status"]) for run in watched.runs] == [
        ("block", "finished"),
        ("run 2", "finished"),
        ("raises", "failed"),
        ("generator", "finished"),
        ("coroutine", "finished"),
    ]
    assert [run["peak_bytes"] for run in watched.runs[:2]] == [8 * MIB, 2 * MIB]
    assert [sum(left["bytes"] for left in run["outlived"]) for run in watched.runs[:2]] == [
        0,
        2 * MIB,
    ]

    path = f"{PYTHON_FOLDER}:{sweep.env['PYTHONPATH']}"
    plain = sweep.plain(FORMS, python=python, env={"PYTHONPATH": path})
    assert (plain.exit_code, plain.stdout, plain.stderr) == (0, watched.stdout, "")


def test_runs_on_threads_do_not_get_each_others_memory(sweep, stand_in):
    outcome = sweep("""
        import threading, device, gpuleak
        together = threading.Barrier(3)

        def work(size):
            device.use()
            with gpuleak.run(size):
                together.wait()
                device.alloc(size)
                together.wait()

        for size in (2, 4, 8):
            threading.Thread(target=work, args=[size]).start()
    """)
    left = {run["name"]: run["outlived"][0]["bytes"] // MIB for run in outcome.runs}
    assert left == {"2": 2, "4": 4, "8": 8}


def test_each_boundary_is_told_at_once(sweep, stand_in):
    """The report may fall behind once making it has taken half a second in all."""
    outcome = sweep.preloaded("""
        import json, os, sys, time, device, gpuleak
        spent = 0
        for number, name in enumerate("abc", 1):
            with gpuleak.run(name):
                device.alloc(2)
                ended = time.monotonic()
            with open(os.environ["GPULEAK_OUT"] + "/report.json") as report:
                is_told = len(json.load(report)["runs"]) == number
            print(is_told or spent >= 0.5, file=sys.stderr, flush=True)
            spent += time.monotonic() - ended
    """)
    lines = outcome.stderr.splitlines()
    assert lines[1:6:2] == ["True"] * 3
    assert lines[4] == (
        "gpuleak: run 3 (c) finished: GPU peak 6 MiB, 4 MiB carried in, "
        "2 MiB in 1 allocation outlived it"
    )
    assert (outcome.exit_code, outcome.stdout) == (0, "")
