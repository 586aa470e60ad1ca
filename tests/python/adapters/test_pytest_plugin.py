import re
import sys

import pytest

from support.paths import PYTHON_FOLDER, ROOT

TESTS = """
import functools, unittest, pytest
from job import batch, build, fit, kept

@pytest.fixture(scope="session")
def dataset():
    return batch(2048)

@pytest.fixture(scope="module", params=range(4))
def shared_model(request):
    model = build()
    kept.append(model)
    return model

@pytest.fixture(scope="session")
def load():
    loaded = {}
    return lambda name: loaded.setdefault(name, build())

@pytest.fixture
def model():
    return build()

@functools.cache
def table():
    return batch(2048)

def test_clean(dataset, model, load):
    fit(model), table(), load("only")

def test_shared(shared_model):
    shared_model(batch())

@pytest.mark.parametrize("number", range(3))
def test_raises(number):
    model = build()
    with pytest.raises(ValueError) as caught:
        raise ValueError

@pytest.mark.parametrize("number", range(3))
def test_broken(number, model):
    other = build()
    assert False

@pytest.mark.xfail
@pytest.mark.parametrize("number", range(3))
def test_known(number):
    model = build()
    assert False

class TestUnit(unittest.TestCase):
    def test_attribute(self):
        self.model = build()

results = {}

def test_leaks_once():
    results["model"] = build()

@pytest.mark.parametrize("token", ["hunter2"], ids=["secret"])
def test_leaks_too(token, model):
    kept.append(model)
"""


@pytest.fixture
def run_pytest(sweep):
    """Runs pytest with gpuleak installed, as far as pytest can tell, and not preloaded."""
    (entry,) = re.findall(r"pytest11\]\n(.*)", (ROOT / "pyproject.toml").read_text())
    sweep.write("site/gpuleak-0.dist-info/METADATA", "Name: gpuleak\nVersion: 0\n")
    sweep.write("site/gpuleak-0.dist-info/RECORD", "gpuleak/__init__.py,,\n")
    sweep.write(
        "site/gpuleak-0.dist-info/entry_points.txt", "[pytest11]\n" + entry.replace('"', "")
    )
    sweep.env["PYTHONPATH"] += f":{sweep.folder / 'site'}:{PYTHON_FOLDER}"
    sweep.write(
        "pytest.ini", "[pytest]\nfilterwarnings = error::pytest.PytestAssertRewriteWarning\n"
    )
    sweep.write("test_it.py", TESTS)

    def run(*arguments):
        out = sweep.folder / f"out-{len(sweep.outcomes)}"
        outcome = sweep.plain(
            [sys.executable, "-m", "pytest", *arguments], env={"GPULEAK_OUT": out}
        )
        outcome.out = out
        return outcome

    return run


def accused(outcome):
    return dict(re.findall(r"^(?:LEAK|CYCLE) test_it.py::(\S+) - (.*)$", outcome.stdout, re.M))


@pytest.mark.parametrize("workers", [[], ["-n", "2"]], ids=["serial", "xdist"])
def test_each_leaking_test_fails_the_session_with_its_holder(run_pytest, workers):
    outcome = run_pytest("--gpuleak", "-k", "not broken", *workers)
    assert outcome.exit_code == 23, outcome
    assert set(accused(outcome)) == {"test_leaks_once", "test_leaks_too[secret]"}, outcome
    assert "4.0 MiB held by test_it.results" in accused(outcome)["test_leaks_once"]
    assert "kept" in accused(outcome)["test_leaks_too[secret]"]
    assert len(outcome.runs) == 14
    assert "hunter2" not in str(outcome.records)


def test_fixtures_and_tracebacks_are_spared(run_pytest):
    outcome = run_pytest("--gpuleak", "-k", "not leaks and not broken")
    assert (outcome.exit_code, outcome.report["result"]) == (0, "pass"), outcome
    assert "No leaks in 12 tests." in outcome.stdout
    assert "gpuleak: run 2" not in outcome.stdout + outcome.stderr


def test_failed_tests_keep_pytests_exit_code_and_are_not_accused(run_pytest):
    outcome = run_pytest("--gpuleak", "-k", "broken")
    assert (outcome.exit_code, outcome.report["result"]) == (1, "pass"), outcome
    assert [(run["status"], run["params"]) for run in outcome.runs] == [
        ("failed", {"number": number}) for number in range(3)
    ]


def test_a_marker_gives_one_test_a_budget(run_pytest, sweep):
    source = """
        import pytest, torch

        @pytest.fixture(scope="session")
        def data():
            return torch.ones(16 << 18)

        @pytest.mark.max_peak("8 MiB")
        def test_within(data):
            torch.ones(8 << 18)

        @pytest.mark.max_peak("8M")
        def test_over(data):
            torch.ones(40 << 18)

        @pytest.mark.max_peak(8 << 20)
        def test_over_below_an_earlier_peak():
            torch.ones(9 << 18)

        @pytest.mark.max_peak("1k")
        def test_small_after_large(): pass

        @pytest.mark.max_peak("lots")
        def test_bad_size(): pass
    """
    sweep.write("test_it.py", source)
    sweep.env["GPULEAK_MAX_PEAK"] = "50M"
    outcome = run_pytest("--gpuleak", "--strict-markers")
    assert outcome.exit_code == 1 and "2 failed, 2 passed, 1 error" in outcome.stdout, outcome
    for expected in (
        "peak of 40 MiB is 32 MiB over its max_peak of 8 MiB.\nIn use then",
        "test_it.py:13",
        "peak of 9 MiB is 1 MiB over its max_peak of 8 MiB.\nRun this test alone",
        "max_peak takes one size",
        "PEAK test_it.py::test_over - 56 MiB at ",
    ):
        assert expected in outcome.stdout, outcome


def test_a_session_that_was_not_watched_does_not_pass(run_pytest, sweep):
    sweep.write("test_it.py", "def test_nothing(): pass")
    outcome = run_pytest("--gpuleak")
    assert outcome.exit_code == 24, outcome
    assert "Could not judge: No allocation was seen" in outcome.stdout
    for arguments in ([], ["--gpuleak", "--collect-only"]):
        outcome = run_pytest(*arguments)
        assert (outcome.exit_code, outcome.out.exists()) == (0, False), outcome


def test_a_program_that_calls_pytest_is_not_restarted(run_pytest, sweep):
    outcome = sweep.plain("import pytest; print('once'); exit(pytest.main(['--gpuleak']))")
    assert (outcome.exit_code, outcome.stdout) == (4, "once\n"), outcome
    assert "Start that program as `gpuleak python" in outcome.stderr


def test_a_server_forked_in_a_session_fixture_is_judged(run_pytest, sweep):
    source = """
        import multiprocessing, gpuleak, pytest
        from job import build, kept

        def serve():
            for _ in range(4):
                with gpuleak.run():
                    kept.append(build())

        @pytest.fixture(scope="session")
        def server():
            process = multiprocessing.get_context("fork").Process(target=serve)
            process.start()
            process.join()

        def test_it(server): pass
    """
    sweep.write("test_it.py", source)
    outcome = run_pytest("--gpuleak")
    assert (outcome.exit_code, outcome.verdicts) == (23, ["leak"]), outcome


def test_garbage_gates_only_when_asked_to(run_pytest, sweep):
    source = """
        from unittest import mock
        import pytest
        from job import build, gc

        gc.disable()  # A collection that came by chance would make the garbage only late.

        @pytest.mark.parametrize("_", range(4))
        def test_callback(_):
            mock.Mock()(build())
    """
    sweep.write("test_it.py", source)
    outcome = run_pytest("--gpuleak")
    assert (outcome.exit_code, outcome.verdicts) == (0, ["cycle"]), outcome
    assert sweep.gpuleak("report", "--fail-on", "cycle", outcome.out).exit_code == 23


def test_failures_are_spared_whichever_plugin_keeps_them(run_pytest, sweep):
    plugin = """
        calls = []
        def pytest_runtest_makereport(call):
            calls.append(call)
    """
    source = """
        import pytest, torch

        @pytest.mark.xfail
        @pytest.mark.parametrize("kib", [8192, *[300] * 12])
        def test_known(kib):
            weights = torch.ones(kib << 8)
            assert False

        def test_last(): pass
    """
    sweep.write("conftest.py", plugin)
    sweep.write("test_it.py", source)
    outcome = run_pytest("--gpuleak")
    assert (outcome.exit_code, outcome.report["result"]) == (0, "pass"), outcome


def test_unrelated_leaks_stay_apart_and_each_test_has_its_size(run_pytest, sweep):
    source = """
        import unittest, pytest, torch

        class SetsUp:
            @classmethod
            def setUpClass(cls):
                cls.model = torch.ones(1 << 20)
            def test_first(self): pass
            def test_last(self): pass

        class TestOne(SetsUp, unittest.TestCase): pass
        class TestTwo(SetsUp, unittest.TestCase): pass
        class TestTidy(SetsUp, unittest.TestCase):
            @classmethod
            def tearDownClass(cls):
                del cls.model

        @pytest.mark.parametrize("mib", [2, 16])
        def test_records(record_property, mib):
            record_property("output", torch.ones(mib << 18))

        def test_marks(request):
            request.node.outputs = torch.ones(8 << 18)
    """
    sweep.write("test_it.py", source)
    outcome = run_pytest("--gpuleak")
    assert {test: text.split()[0] for test, text in accused(outcome).items()} == {
        "TestOne::test_last": "4.0",
        "TestTwo::test_last": "4.0",
        "test_records[2]": "2.0",
        "test_records[16]": "16.0",
        "test_marks": "8.0",
    }, outcome
    assert sorted(len(leak["runs"]) for leak in outcome.findings("leak")) == [1, 2, 2], outcome
    assert "held by test_it.TestTwo.model" in accused(outcome)["TestTwo::test_last"]
    assert ".outputs" in accused(outcome)["test_marks"]
    assert ".user_properties" in accused(outcome)["test_records[2]"]
