"""Python's part of a rise in host memory has a holder, a line and a size."""

import pytest

from python.host.jobs import MIB, assert_silent, job, on_host, stored_at

pytestmark = pytest.mark.usefixtures("stand_in")

KINDS = {
    "plain objects": (
        "log = []",
        "log.append([{'at': step + i / 7, 'text': f'request {i}' * 4} for i in range(2400)])",
        "__main__.log [*] list",
    ),
    "texts as keys": (
        "import collections; seen = collections.defaultdict(int)",
        "for i in range(2000): seen[f'{step} {i} ' * 40] += 1",
        "__main__.seen [*] int",
    ),
    "arrays": (
        "import numpy; outputs = {}",
        "outputs[step] = numpy.ones((512, 512))[:1]",
        "__main__.outputs [*] ndarray",
    ),
    "frames": (
        "import pandas; tables = []",
        "tables.append(pandas.DataFrame({'a': [0.5] * 40000, 'b': [f'{step:12}'] * 40000}))",
        "__main__.tables [*] DataFrame",
    ),
    "images": (
        "from PIL import Image\nclass Logger: shown = []",
        "Logger.shown.append(Image.new('RGB', (512, 512), (1, 2, 3)))",
        "__main__.Logger .shown [*] Image",
    ),
    "items that grow": (
        "import collections; by_user = collections.defaultdict(list)",
        "for user in range(1000): by_user[user].append(b'x' * 1000 + b'%d' % step)",
        "__main__.by_user [*] [*] bytes",
    ),
    "a class in a class": (
        "class Job:\n    class Log: lines = []",
        "Job.Log.lines.append(b'x' * (1 << 20) + b'%d' % step)",
        "__main__.Job .Log .lines [*] bytes",
    ),
    "a chain of tuples": (
        "past = None",
        "past = (past, b'x' * (1 << 20) + b'%d' % step)",
        "__main__.past [0] tuple",
    ),
    "a place made first": (
        "slots = []",
        "slots.append(None)\nslots[step] = b'x' * (1 << 20) + b'%d' % step",
        "__main__.slots [*] bytes",
    ),
    "beside views": (
        "import numpy, pyarrow; whole = numpy.ones(1 << 21); column = pyarrow.array(whole)\n"
        "views, kept = [], []\n"
        "def look(): views.append((column.slice(step, 1), numpy.from_dlpack(whole)))",
        "look(); kept.append(pyarrow.array(numpy.ones(1 << 17)))",
        "__main__.kept [*] DoubleArray",
    ),
    "after much other work": (
        "kept = []\nfor _ in range(50_000): work()",
        "kept.append(b'x' * (1 << 20) + b'%d' % step)",
        "__main__.kept [*] bytes",
    ),
    "one array": (
        "import numpy; scores = numpy.ones(0)",
        "if step % 8 == 0: scores = numpy.concatenate([scores, numpy.ones(1 << 20)])",
        "__main__.scores ndarray",
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_the_holder_its_line_and_its_size(sweep, kind):
    set_up, step, path = KINDS[kind]
    outcome = sweep(job(set_up, step), "--fail-on", "host")
    (leak,) = on_host(outcome)
    assert (outcome.exit_code, leak["verdict"], " ".join(leak["held_by"])) == (23, "leak", path)
    assert step.splitlines()[-1] in stored_at(sweep, leak)
    assert leak["bytes"] == pytest.approx(int(outcome.stdout), rel=0.2)


def test_arrows_objects_are_weighed_unless_they_are_half_built(sweep):
    set_up = """
        import numpy, pyarrow as pa
        classes = pa.Array, pa.ChunkedArray, pa.RecordBatch, pa.Table
        hollow, kept = [cls.__new__(cls) for cls in classes], []
        makers = lambda x: x, lambda x: pa.chunked_array([x])
        makers += lambda x: pa.record_batch([x], ["a"]), lambda x: pa.table([x], ["a"])
        """
    outcome = sweep(job(set_up, "kept.append(makers[step % 4](pa.array(numpy.ones(1 << 17))))"))
    (leak,) = on_host(outcome)
    assert (outcome.exit_code, leak["held_by"][0]) == (0, "__main__.kept")
    assert leak["bytes"] == pytest.approx(200 * MIB, rel=0.15)


@pytest.mark.parametrize(
    ("start", "store"),
    [("0", "kept += loss%s"), ("[]", "kept.append(Record(scores={'loss': (step, loss%s)}))")],
)
def test_losses_that_keep_their_graphs_are_named_and_cured(sweep, start, store):
    set_up = f"""
        import torch
        from types import SimpleNamespace as Record
        class Twice(torch.autograd.Function):
            forward = backward = staticmethod(lambda _, x: x * 2)
        net = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(100)))
        optimizer, kept = torch.optim.SGD(net[0].parameters()), {start}
        """
    step = "loss = Twice.apply(net(torch.ones(2, 2))).sum()\nloss.backward(); optimizer.step()\n"
    outcome = sweep(job(set_up, step + store % "", 1500), "--fail-on", "host")
    (leak,) = on_host(outcome)
    assert (outcome.exit_code, leak["held_by"][0]) == (23, "__main__.kept")
    assert store % "" in stored_at(sweep, leak)
    assert leak["bytes"] == pytest.approx(int(outcome.stdout), rel=0.2)
    assert "`.detach()`" in leak["advice"]
    assert_silent(sweep(job(set_up, step + store % ".detach()", 1500), "--fail-on", "host"))


def test_graphs_from_many_threads_are_no_result_once_they_have_served(sweep):
    set_up = """
        import threading, torch
        net, kept = torch.nn.Sequential(*(torch.nn.Linear(2, 2) for _ in range(100))), []
        def serve():
            loss = net(torch.ones(2, 2)).sum()
            loss.backward()
            kept.append(loss)
        """
    step = "thread = threading.Thread(target=serve); thread.start(); thread.join()"
    (leak,) = on_host(sweep(job(set_up, step, 1500, "print(sum(kept))")))
    assert (leak["verdict"], leak["held_by"][0]) == ("leak", "__main__.kept")


def test_small_graphs_and_unreadable_views_do_not_hide_what_is_beside_them(sweep):
    set_up = "import torch; weight, kept = torch.ones(2, 2, requires_grad=True), []"
    step = """
        with torch.no_grad(): row = weight[0]; weight.add_(1)
        kept.append((row, weight.sum(), b'x' * (1 << 20) + b'%d' % step))
        """
    (leak,) = on_host(sweep(job(set_up, step)))
    assert leak["held_by"][0] == "__main__.kept" and "detach" not in leak["advice"]


def test_what_an_exit_handler_lets_go_of_is_not_taken_for_garbage(sweep):
    set_up = """
        import atexit, torch
        weight, kept = torch.ones(2, requires_grad=True), []
        optimizer = torch.optim.SGD([weight])
        atexit.register(kept.clear)
        def keep():
            kept.append([b'x' * (1 << 20) + b'%d' % len(kept)])
            kept[-1].append(kept[-1])
        """
    step = "weight.sum().backward(); optimizer.step(); keep()"
    (leak,) = on_host(sweep(job(set_up, step, 220, "for _ in range(60): keep()")))
    assert (leak["verdict"], leak["held_by"][0]) == ("leak", "__main__.kept")


def test_figures_are_named_and_closing_them_is_a_cure(sweep):
    set_up = "import matplotlib.pyplot as plt; plt.figure().canvas.draw(); plt.close()"
    step = "plt.figure(figsize=(12, 12)).canvas.draw()"
    sweep.env.update(MPLBACKEND="Agg", MPLCONFIGDIR=sweep.folder)
    outcome = sweep(job(set_up, step, 40))
    (leak,) = on_host(outcome)
    assert leak["held_by"][:3] == ["matplotlib._pylab_helpers.Gcf", ".figs", "[*]"]
    assert step in stored_at(sweep, leak)
    assert leak["bytes"] == pytest.approx(int(outcome.stdout), rel=0.2)
    cure = leak["advice"].splitlines()[-1].strip()
    assert_silent(sweep(job(set_up, f"{step}; {cure}", 40), "--fail-on", "host"))


def test_every_python_is_weighed_and_nothing_of_the_programs_is_run(sweep, python):
    source = job(
        """
        class Loud(dict):
            def __sizeof__(self): sys.exit("__sizeof__")
            def __len__(self): sys.exit("__len__")
            def __iter__(self): sys.exit("__iter__")
        class Entry:
            def __init__(self, text): self.text, self.parts = text, (text[1:], [len(text) / 3])
        class Server:
            def __init__(self): self.entries = Loud()
        def serve(server=Server()):
            server.entries[step] = [Entry("é" * 1000 + "語" * (i % 2)) for i in range(300)]
        """,
        "serve()",
    )
    outcome = sweep(source, python=python)
    (leak,) = on_host(outcome)
    assert (outcome.exit_code, leak["gates"]) == (0, False)
    assert "default argument server .entries [*]" in " ".join(leak["held_by"])
    assert leak["bytes"] == pytest.approx(int(outcome.stdout), rel=0.2)
    assert "Not gated: 1 leak in host memory." in " ".join(outcome.stderr.split())


def test_a_local_of_main_grows_beside_a_larger_one_that_does_not(sweep):
    source = job(
        """
        def main():
            data, history = [b"x" * (1 << 20) + bytes([i]) for i in range(200)], []
            for step in range(120):
                work()
                history.append(data[step] + b"!")
        main()
        """,
        "pass",
        steps=0,
    )
    (leak,) = on_host(sweep(source))
    assert leak["held_by"] == ["main()", "local history", "[*]", "bytes"]
    assert leak["bytes"] == pytest.approx(120 * MIB, rel=0.2)


def test_small_parts_of_one_object_are_one_finding(sweep):
    set_up = "class Rollout: pass\nbuffer = Rollout(); buffer.a, buffer.b, buffer.c = [], [], []"
    step = "\n".join(f"buffer.{name}.append(b'x' * (1 << 18) + b'%d' % step)" for name in "abc")
    (leak,) = on_host(sweep(job(set_up, step)))
    assert (leak["held_by"], len(leak["also_held_by"])) == (["__main__.buffer"], 3)
    assert leak["bytes"] == pytest.approx(150 * MIB, rel=0.2)


def test_garbage_is_a_cycle_and_a_collection_is_a_cure(sweep):
    set_up = """
        class Plot:
            def __init__(self): self.me, self.pixels = self, b"x" * (1 << 20) + b"%d" % step
        gc.disable()
        """
    (cycle,) = on_host(sweep(job(set_up, "Plot()")))
    assert (cycle["verdict"], cycle["held_by"]) == ("cycle", ["unreachable objects", "Plot"])
    step = f"Plot()\nif step % 20 == 0: {cycle['advice'].splitlines()[-1].strip()}"
    assert_silent(sweep(job(set_up, step), "--fail-on", "host"))


def test_what_native_code_refers_to_is_not_garbage(sweep):
    step = "ctypes.pythonapi.Py_IncRef(ctypes.py_object([b'x' * (1 << 20) + b'%d' % step]))"
    (leak,) = on_host(sweep(job("", step)))
    assert (leak["verdict"], leak["held_by"]) == ("leak", ["native", "list"])


PIECE = "b'x' * (1 << 20) + b'%d' % step"
HEALTHY = {
    "a limit": (
        "import collections; kept = collections.deque(maxlen=400)",
        f"kept.append({PIECE})",
    ),
    "a result": (
        "kept = []",
        f"kept.append({PIECE})",
        200,
        "sum(each.count(b'1') for each in kept)",
    ),
    "emptied": ("kept = []", f"kept.append({PIECE})\nif step % 150 == 149: kept.clear()", 440),
    "emptied, and filled again by other lines": (
        f"def epoch():\n    kept = []\n    for step in range(150): kept.append(work() or {PIECE})\n"
        + "epoch()\n" * 4,
        "pass",
        0,
    ),
    "first writes": (
        "import numpy; replay = numpy.zeros((300, 1 << 17))",
        "replay[step] = 1",
        300,
    ),
    "a comprehension": (f"got = [work() or {PIECE} for step in range(200)]", "pass", 0),
    "gathered by native code": (
        f"import numpy\ngot = numpy.frompyfunc(lambda step: work() or {PIECE}, 1, 1)(range(200))",
        "pass",
        0,
    ),
    "ever larger work": (
        "",
        f"got = [{PIECE} for _ in range(25 * step)]\nfor _ in range(9): work()",
        7,
    ),
    "data first": ("data = [b'x' * (1 << 20) + b'%d' % i for i in range(200)]", "data[step][0]"),
}


@pytest.mark.parametrize("kind", HEALTHY)
def test_what_has_an_excuse_passes(sweep, kind):
    outcome = sweep(job(*HEALTHY[kind]), "--fail-on", "host")
    assert_silent(outcome)
    has_searched = any(record["type"] == "host_search" for record in outcome.records)
    assert has_searched == (kind != "data first")


SWEEP = """
def piece(size): return b"x" * (size << 20) + b"%d" % size
def trial(number, results):
    {body}
def main():
    results = []
    for number in range(1, {runs} + 1): results += trial(number, results) or []
    max(results, default=0)
main()
"""
TRAIN = "[work() for _ in range(5)]"


@pytest.mark.parametrize(
    ("runs", "body"),
    [
        (6, f"{TRAIN}; return [piece(40)]"),
        (7, "number == 1 and work(); results.append(piece(40))"),
    ],
    ids=["returned", "no tensors"],
)
def test_from_run_to_run_it_is_a_leak_though_it_is_read(sweep, runs, body):
    source = job(SWEEP.format(runs=runs, body=body), "pass", steps=0)
    (leak,) = on_host(sweep(source, "--run-function", "trial"))
    assert (leak["held_by"][:2], leak["within_run"]) == (["main()", "local results"], False)
    assert leak["bytes_per_run"] == pytest.approx(40 * MIB, rel=0.1)
    assert leak["exhausts_at_run"] > runs


@pytest.mark.parametrize(
    "load",
    [
        "data = []\n    for _ in range(30 * number): data.append(piece(1))",
        "global data; data = [piece(1) for _ in range(30 * number)]",
    ],
    ids=["local", "global"],
)
def test_runs_may_go_on_to_larger_data_sets(sweep, load):
    source = job(SWEEP.format(runs=6, body=f"{load}\n    {TRAIN}"), "pass", steps=0)
    outcome = sweep(source, "--run-function", "trial", "--fail-on", "host")
    assert_silent(outcome)
    assert any(record.get("holders") for record in outcome.records)


def test_a_cache_is_stored_at_its_decorator(sweep):
    set_up = f"import functools\n@functools.cache\ndef load(step): return {PIECE}"
    (leak,) = on_host(sweep(job(set_up, "load(step)", 120)))
    assert stored_at(sweep, leak) == "@functools.cache"


def test_a_comment_or_a_rule_suppresses_it(sweep):
    source = job("kept = []", f"kept.append({PIECE})  # gpuleak: keep for the report", 120)
    outcome = sweep(source, "--fail-on", "host")
    assert (outcome.exit_code, on_host(outcome)[0]["suppressed"]["reason"]) == (0, "for the report")
    outcome = sweep(source.replace("gpuleak: keep", ""), "--fail-on", "host")
    assert outcome.exit_code == 23
    sweep.gpuleak("report", "--fail-on", "host", "--write-suppressions", "s", outcome.out)
    again = sweep.gpuleak("report", "--fail-on", "host", "--suppressions", "s", outcome.out)
    assert again.exit_code == 0


def test_memory_that_gpuleak_follows_is_not_counted_again(sweep):
    step = """
        kept.append(bytearray(b"x") * (10 << 20))
        address = ctypes.byref(ctypes.c_char.from_buffer(kept[-1]))
        device.check(device.cuda.cuMemHostRegister_v2(address, ctypes.c_size_t(10 << 20), 0))
        """
    outcome = sweep(job("kept = []", step, 20))
    assert [leak["memory"] for leak in outcome.findings("leak")] == ["pinned"]
