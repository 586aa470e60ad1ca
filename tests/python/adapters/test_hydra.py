import pytest

PROGRAM = """
import hydra
from job import train

@hydra.main(version_base=None, config_path=".", config_name="config")
def main(config):
    print(train(config.leak, config.model.lr))
    if config.model.lr == config.diverges_at:
        raise ValueError("diverged")

main()
"""

CONFIG = """
leak: false
diverges_at: null
home: ${oc.env:HOME}
model: {lr: 0.01, hf_token: hunter2}
"""


def multirun(launch, *overrides, options=()):
    return launch(PROGRAM, *options, args=["--multirun", "model.lr=1,2,3,4", *overrides])


def test_each_job_of_a_multirun_is_a_run(sweep):
    sweep.write("config.yaml", CONFIG)
    for leak, code in (("true", 23), ("false", 0)):
        outcome = multirun(sweep, f"leak={leak}", options=["--fail-on-leak"])
        assert outcome.exit_code == code, outcome
        assert [(run["id"], run["params"]["model.lr"]) for run in outcome.runs] == [
            (str(number), number + 1) for number in range(4)
        ]
    assert outcome.runs[2]["name"] == "program #2"
    assert outcome.runs[2]["params"]["home"] == "${oc.env:HOME}"
    assert "hunter2" not in str(outcome.records)


@pytest.mark.ordinary_imports
def test_a_failed_job_ends_the_program_as_without_gpuleak(sweep):
    sweep.write("config.yaml", CONFIG)
    outcome = multirun(sweep, "diverges_at=2", options=["--fail-on-leak"])
    plain = multirun(sweep.plain, "diverges_at=2")
    assert outcome.exit_code == plain.exit_code == 1
    assert "ValueError: diverged" in plain.stderr
    assert plain.stderr in outcome.stderr
    assert [run["status"] for run in outcome.runs] == ["finished", "failed", "finished", "finished"]


def test_a_single_job_leaves_its_own_loop_to_be_the_runs(sweep):
    sweep.write("config.yaml", CONFIG)
    outcome = sweep(PROGRAM.replace("print(train(", "for fold in range(3): print(train("))
    assert [run["tool"] for run in outcome.runs] == ["loop"] * 3
