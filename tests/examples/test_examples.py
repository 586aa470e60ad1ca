"""Each example on the CPU, with the real libraries and no hint about where its runs are."""

import contextlib
import os

import pytest

from support.forked import run_forked
from support.paths import ROOT
from support.releases import releases
from support.remedies import check_remedy
from support.sweep import Sweep
from support.wandb_server import hurried

EXAMPLES = ROOT / "examples"
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MIB = 1 << 20
WEIGHTS = 22_713_216 * 4
# The two-layer model of the examples that load none.
SMALL_WEIGHTS = 2 * (1024 + 1) * 1024 * 4


def environment(using):
    path = filter(None, [releases(*using)["PYTHONPATH"], str(EXAMPLES)])
    return {
        "CUDA_VISIBLE_DEVICES": "",
        "HF_HUB_DISABLE_TELEMETRY": "1",
        "HF_HUB_OFFLINE": "1",
        "OMP_NUM_THREADS": "1",
        "PYTHONPATH": os.pathsep.join(path),
    }


@pytest.fixture
def example(sweep):
    def run(name, *args, using=()):
        program = EXAMPLES / f"{name}.py"
        if "wandb.agent(" in program.read_text():
            program = hurried(program.read_text())
        return sweep(program, "--fail-on-leak", args=args, env=environment(using), timeout=600)

    return run


def encoder_examples(folder, *names, using=()):
    """{name: outcome} of examples that load MODEL by default, after one import of its library."""
    scripts = {name: (EXAMPLES / f"{name}.py").read_text() for name in names}
    with contextlib.closing(Sweep(folder)) as sweep:
        sweep.env.update(environment(using))
        return run_forked(sweep, "datasets,sentence_transformers", scripts)


@pytest.fixture(scope="module")
def current(tmp_path_factory):
    names = "encode_loop", "encode_loop_repaired", "fit_loop", "model_card"
    return encoder_examples(tmp_path_factory.mktemp("current"), *names)


@pytest.fixture(scope="module")
def early_2025(tmp_path_factory):
    names = "model_card", "model_card_repaired"
    return encoder_examples(tmp_path_factory.mktemp("early"), *names, using=["early-2025"])


def holder(finding):
    return "".join(finding["held_by"])


def contents(finding):
    return ", ".join(part["what"] for part in finding["contains"])


def about(size):
    return pytest.approx(size, rel=0.02)


def assert_follows_advice(name, finding):
    """The example has each line that the edits give, or else the advice, in the same order."""
    code = [line for line in finding["advice"].splitlines() if line.startswith("    ")]
    code = [line for edit in finding.get("edits", ()) for line in edit["after"].split("\n")] or code
    lines = iter(line.strip() for line in (EXAMPLES / f"{name}.py").read_text().splitlines())
    assert code
    assert all(line.strip() in lines for line in code)


def assert_passes(outcome, runs):
    assert (outcome.exit_code, outcome.report["result"]) == (0, "pass")
    assert len(outcome.runs) == runs
    assert set(outcome.verdicts) <= {"kept"}
    assert max(run["carried_bytes"] for run in outcome.runs) < MIB


def test_trainers_kept_in_a_list(example, wandb_server):
    outcome = example("trainer_loop", MODEL)
    assert outcome.exit_code == 23
    assert [run["id"] for run in outcome.runs] == list(wandb_server.runs)
    (leak,) = outcome.findings("leak")
    assert holder(leak).startswith("__main__.results[*]")
    assert leak["bytes_per_run"] == about(3 * WEIGHTS)  # with Adam's two moments
    assert "BertForSequenceClassification weights" in contents(leak)
    assert "optimizer state" in contents(leak)
    assert "`results`" in leak["advice"]

    repaired = example("trainer_loop_repaired", MODEL)
    assert_passes(repaired, runs=5)
    assert repaired.stdout.splitlines()[-1] == outcome.stdout.splitlines()[-1]


def test_simpletransformers_sweep_leaves_nothing(example, wandb_server):
    outcome = example("agent_sweep", MODEL, using=["simpletransformers"])
    assert_passes(outcome, runs=4)
    assert all(run["peak_bytes"] > 3 * WEIGHTS and not run["outlived"] for run in outcome.runs)
    assert all(run.summary["loss"] > 0 for run in wandb_server.runs.values())


def test_encoders_are_freed_late(current):
    outcome = current["encode_loop"]
    assert outcome.exit_code == 23
    assert not outcome.findings("leak")
    (cycle,) = outcome.findings("cycle")
    assert ".model_card_data" in holder(cycle)
    (late,) = outcome.findings("late")
    assert holder(late).startswith("__main__.model")
    assert late["bytes"] == about(WEIGHTS)
    assert outcome.runs[1]["carried_bytes"] == about(WEIGHTS)

    assert_follows_advice("encode_loop_repaired", cycle)
    assert_follows_advice("encode_loop_repaired", late)
    repaired = current["encode_loop_repaired"]
    assert_passes(repaired, runs=5)
    assert max(run["peak_bytes"] for run in repaired.runs) < 1.1 * WEIGHTS
    check_remedy("sentence-transformers", outcome, repaired, "cycle")


def test_fitted_models_are_freed_in_time(current):
    assert_passes(current["fit_loop"], runs=5)


def test_old_accelerate_holds_the_model_and_its_card_holds_the_trainer(early_2025, example):
    outcome = early_2025["model_card"]
    assert outcome.exit_code == 23
    (leak,) = outcome.findings("leak")
    assert "GradientState._shared_state" in holder(leak)
    assert ".collate_fn" in holder(leak)
    assert any(".model_card_data.trainer" in "".join(path) for path in leak["also_held_by"])
    assert leak["bytes_per_run"] == about(3 * WEIGHTS)
    assert "pip install 'accelerate>=1.4'" in leak["advice"]

    repaired = example("model_card_repaired", MODEL, using=["accelerate-1.4", "early-2025"])
    assert_passes(repaired, runs=5)
    check_remedy("accelerate before 1.4", outcome, repaired, output="seed .*")


def test_cutting_the_card_leaves_old_accelerate_with_the_weights(early_2025):
    outcome = early_2025["model_card_repaired"]
    assert outcome.exit_code == 23
    (leak,) = outcome.findings("leak")
    assert "GradientState._shared_state" in holder(leak)
    assert leak["bytes_per_run"] == about(WEIGHTS)


def test_current_releases_hold_neither_model_nor_trainer(current):
    assert_passes(current["model_card"], runs=5)


def test_reused_accelerator(example):
    outcome = example("reused_accelerator")
    assert outcome.exit_code == 23
    (leak,) = outcome.findings("leak")
    assert holder(leak).startswith("__main__.accelerator._")
    assert leak["bytes_per_run"] == about(4 * SMALL_WEIGHTS)  # with gradients and two moments

    assert_follows_advice("reused_accelerator_repaired", leak)
    repaired = example("reused_accelerator_repaired")
    assert_passes(repaired, runs=5)


def test_wandb_agent_stores_a_failed_run(example, wandb_server):
    outcome = example("failed_runs")
    assert outcome.exit_code == 23
    (leak,) = outcome.findings("leak")
    assert "._exceptions[*]" in holder(leak)
    assert leak["runs"] == [outcome.runs[1]["id"]]
    assert leak["bytes"] > 2 * SMALL_WEIGHTS  # with momentum

    assert_follows_advice("failed_runs_repaired", leak)
    repaired = example("failed_runs_repaired")
    assert_passes(repaired, runs=4)
    states = ["finished", "failed", "finished", "finished"]
    assert [run.state for run in wandb_server.runs.values()] == states + states
    assert [run["status"] for run in outcome.runs + repaired.runs] == states + states
