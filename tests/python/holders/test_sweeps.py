"""Holders as the report shows them, from whole programs under the preload."""

import pytest

from support.stand_in import MIB

GATE = ("--fail-on-leak", "--run-function", "trial")


def test_each_cause_in_a_pytorch_sweep_is_one_finding(sweep):
    source = """
        import atexit, functools, gc, torch
        device = "cuda" if torch.cuda.is_available() else "cpu"
        finished, scores, samples = [], {}, []

        class Trainer:
            def __init__(self):
                self.model = torch.nn.Linear(1024, 1024, bias=False, device=device)
                self.loss = self.model(torch.ones(1, 1024, device=device)).sum()
                self.loss.backward()
            def save(self):
                pass

        @functools.cache
        def dataset():
            return torch.ones(1 << 20, device=device)

        def trial(i):
            dataset()
            finished.append(Trainer())
            scores[i] = Trainer().loss
            samples.append(torch.ones(1 << 20, device=device)[:10])
            atexit.register(Trainer().save)
            looped = Trainer()
            looped.model.trainer = looped
            return Trainer()

        gc.disable()
        for i in range(6):
            latest = trial(i)
        """
    outcome = sweep(source, *GATE)
    found = {
        " ".join(f["held_by"][: f["cut"] + 1]): (f["verdict"], round(f["bytes_per_run"] / MIB))
        for f in outcome.report["findings"]
        if "cut" in f  # Not a library's workspace.
    }
    assert found == {
        "__main__.finished [*]": ("leak", 8),
        "__main__.scores [*]": ("leak", 8),
        "__main__.samples [*]": ("leak", 4),
        "atexit Trainer.save": ("leak", 8),
        "Trainer .model .trainer": ("cycle", 8),
        "__main__.latest": ("late", 8),
        "__main__.dataset cache[*]": ("kept", 4),
    }
    assert outcome.exit_code == 23 and len(outcome.findings("leak")) == 4


@pytest.mark.usefixtures("device_buffers")
def test_the_fingerprint_survives_other_lines_runs_and_pythons(sweep, python):
    source = """
        import sys
        from device_buffers import DeviceBuffer
        results = {}
        def trial(i):
            results[f"run {i}"] = [DeviceBuffer()]
        for i in range(int(sys.argv[1])):
            trial(i)
        """
    (first,) = sweep(source, *GATE, args=[4]).findings("leak")
    moved = sweep.write("elsewhere/other.py", "\n        pass" * 5 + source)
    (second,) = sweep(moved, *GATE, args=[70], python=python).findings("leak")
    assert first["fingerprint"] == second["fingerprint"]
    assert second["held_by"][:2] == ["__main__.results", "[*]"] and len(second["runs"]) == 70


@pytest.mark.usefixtures("device_buffers")
def test_a_search_at_its_limit_keeps_the_verdict(sweep):
    source = """
        from device_buffers import DeviceBuffer
        from gpuleak._holders import find_holders
        find_holders.__kwdefaults__["seconds"] = 0
        results = []
        def trial(i):
            results.append(DeviceBuffer())
        for i in range(6):
            trial(i)
        """
    outcome = sweep(source, *GATE)
    (leak,) = outcome.findings("leak")
    assert outcome.exit_code == 23 and leak["held_by"] == ["unknown"]
    assert ["time limit" in text for text in outcome.report["blind_spots"]].count(True) == 1


@pytest.mark.usefixtures("device_buffers")
def test_memory_that_no_object_explains_is_not_blamed_on_one(sweep):
    source = """
        import device
        from device_buffers import DeviceBuffer
        addresses = []
        def trial(i):
            addresses.append(device.alloc(4))
        for i in range(6):
            trial(i)
        """
    (leak,) = sweep(source, *GATE).findings("leak")
    assert leak["held_by"] == ["native"] and "No Python object" in leak["advice"]


@pytest.mark.usefixtures("device_buffers")
def test_a_retry_inside_except_is_named(sweep):
    source = """
        from device_buffers import DeviceBuffer
        def trial(fails):
            model = DeviceBuffer()
            if fails:
                raise MemoryError
        for i in range(3):
            try:
                trial(True)
            except MemoryError:
                trial(False)
        """
    (late,) = sweep(source, *GATE).report["findings"]
    assert late["verdict"] == "late" and late["held_by"][0] == "the exception being handled"
    assert "after the block" in late["advice"]


@pytest.mark.usefixtures("device_buffers")
def test_a_clean_sweep_stops_searching(sweep):
    source = """
        from device_buffers import DeviceBuffer
        cache = {}
        def trial(i):
            cache.setdefault("data", DeviceBuffer())
        for i in range(40):
            trial(i)
        """
    outcome = sweep(source, *GATE)
    assert outcome.verdicts == ["kept"]
    assert [record["type"] for record in outcome.records].count("search") == 2  # One is at exit.


def test_a_trifle_that_grows_after_the_last_search_has_its_line(sweep):
    source = """
        import gpuleak, torch
        def main():
            kept = []
            for run in range(30):
                with gpuleak.run():
                    torch.ones(8, requires_grad=True).sum().backward()
                    latest = torch.zeros(1 << 19)
                    kept.append(torch.zeros(2 if run < 24 else 1 << 18))
        main()
        """
    (leak,) = sweep(source, env={"CUDA_VISIBLE_DEVICES": ""}).findings("leak")
    assert leak["stored_at"]["line"] == leak["allocated_at"][0]["line"]
    assert leak["bytes_per_run"] == 1 << 20


def test_a_slow_leak_from_the_line_that_fills_a_larger_variable(sweep):
    source = """
        import gpuleak, torch
        kept = []
        for run in range(50):
            with gpuleak.run():
                latest, piece = torch.zeros(1 << 19), torch.zeros(1 << 13)
                kept.append(piece)
        """
    outcome = sweep(source, env={"CUDA_VISIBLE_DEVICES": ""})
    (leak,) = outcome.findings("leak")
    assert (leak["held_by"][0], leak["bytes"]) == ("__main__.kept", 50 << 15)
    assert outcome.findings("late")[0]["held_by"][0] == "__main__.latest"
