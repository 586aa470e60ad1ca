"""Our calls into PyTorch's CUDA state have no effect that the program can see."""

import textwrap

import pytest

from support.stand_in import MIB

pytestmark = pytest.mark.gpu

GATE = ("--fail-on-leak", "--run-function", "trial")
ASYNC = {"PYTORCH_CUDA_ALLOC_CONF": "backend:cudaMallocAsync"}

PRELUDE = """
import threading, torch
rows = torch.ones(8 << 20, device="cuda")
rows.copy_(rows * 1)
kept = []

def trials():
    for _ in range(6):
        trial()

def capture():
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        rows.copy_(rows * 2)
    graph.replay()
    return graph
"""


def run(sweep, source, **keywords):
    return sweep(PRELUDE + textwrap.dedent(source), *GATE, **keywords)


def records(outcome, kind):
    return [record for record in outcome.records if record["type"] == kind]


def test_a_capture_survives_runs_and_a_question_on_another_thread(sweep):
    source = """
        import gpuleak

        def trial():
            torch.ones(1 << 18)

        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            rows.mul_(2)
            worker = threading.Thread(target=lambda: (trials(), print(gpuleak.why())))
            worker.start()
            worker.join()
        graph.replay()
        print("captured", rows[0].item())
    """
    outcome = run(sweep, source, env=ASYNC)
    assert "captured 2.0" in outcome.stdout and "__main__.rows" in outcome.stdout
    assert outcome.exit_code == 0 and records(outcome, "check")


def test_the_memory_of_graphs_is_not_taken_for_missed_tensors(sweep):
    source = """
        graph = capture()

        def trial():
            graph.replay()
            rows.sum().item()

        trials()
    """
    outcome = run(sweep, source, env=ASYNC)
    assert outcome.exit_code == 0 and len(records(outcome, "check")) >= 6


def test_modes_and_the_profiler_see_only_the_programs_operators(sweep):
    source = """
        from torch.utils._python_dispatch import TorchDispatchMode
        seen = set()

        def record(self, function, types, args=(), kwargs=None):
            seen.add(function.__name__)
            return function(*args, **(kwargs or {}))

        class Dispatch(TorchDispatchMode):
            __torch_dispatch__ = record

        class Functions(torch.overrides.TorchFunctionMode):
            __torch_function__ = record

        def trial():
            rows.mul(2)

        torch.fft.fft(rows)
        for mode in Dispatch, Functions:
            with mode():
                trials()
        with torch.autograd.profiler.profile() as profile:
            trials()
        print(sorted(seen), [e.name for e in profile.function_events if "cufft" in e.name])
    """
    outcome = run(sweep, source)
    assert outcome.stdout == "['mul', 'mul.Tensor'] []\n"
    assert records(outcome, "caches")[-1]["plans"] > 0


def test_memory_history_has_no_snapshot_of_ours_and_pools_are_still_judged(sweep):
    source = """
        torch.cuda.memory._record_memory_history(stacks="python")

        def trial():
            torch.zeros_like(rows)
            kept.append(capture())

        trials()
        trace = torch.cuda.memory._snapshot()["device_traces"][0]
        print(len(trace) > 6, sum(entry["action"] == "snapshot" for entry in trace[:-1]))
    """
    outcome = run(sweep, source)
    assert outcome.stdout == "True 0\n"
    (leak,) = outcome.findings("leak")
    assert leak["bytes_per_run"] == pytest.approx(32 * MIB, rel=0.1)
    assert any("memory history" in text for text in outcome.report["blind_spots"])


def test_a_release_whose_getter_moves_the_thread_is_not_asked_for_its_fraction(sweep):
    source = """
        torch.__version__ = type(torch.__version__)("2.9.0")
        vars(torch._C).pop("_cuda_getMemoryFraction", None)
        torch.cuda.set_per_process_memory_fraction(0.5)

        def trial():
            rows.mul(2)

        trials()
        print(torch.cuda.get_device_properties(0).total_memory // 2)
    """
    outcome = run(sweep, source)
    assert [record["bytes"] for record in records(outcome, "limit")] == [int(outcome.stdout)]
