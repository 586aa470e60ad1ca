"""The real wandb client against the stand-in server, with no gpuleak involved."""

import sys

from support import wandb_server as module
from support.wandb_server import HURRIED_WANDB, Run, hurried


def test_init_log_and_finish(sweep, wandb_server):
    outcome = sweep.plain("""
        import wandb
        with wandb.init(id="first", config={"width": 3}) as run:
            run.log({"loss": 0.75})
            run.log({"loss": 0.5})
            run.summary["note"] = "done"
            print(run.name)
        wandb.init(id="second", name="chosen").finish(exit_code=3)
    """)
    first, second = wandb_server.runs.values()
    assert (outcome.exit_code, outcome.stdout) == (0, f"{first.name}\n")
    assert (first.id, first.state, first.config) == ("first", "finished", {"width": 3})
    assert (first.summary["loss"], first.summary["note"]) == (0.5, "done")
    assert [row["loss"] for row in first.history] == [0.75, 0.5]
    assert (second.name, second.state, second.exit_code) == ("chosen", "failed", 3)
    assert wandb_server.unanswered == []


def test_function_agent_follows_the_script(sweep, wandb_server, tmp_path):
    wandb_server.script(
        [
            Run("a1", "warm-1", {"then": "raise"}),
            Run("b2", "warm-2", {"then": "wait"}, stop_when=(tmp_path / "waiting").exists),
            Run("c3", "warm-3", {"then": "return"}),
        ]
    )
    source = """
        import pathlib, time
        import wandb

        def train():
            run = wandb.init()
            print(run.id, run.name, run.config.then)
            assert run.config.then != "raise"
            while run.config.then == "wait":
                pathlib.Path("waiting").touch()
                time.sleep(0.05)

        wandb.agent(wandb.sweep({"method": "grid", "parameters": {}}), train, count=3)
    """
    outcome = sweep.plain(hurried(source))
    assert outcome.stdout.endswith("a1 warm-1 raise\nb2 warm-2 wait\nc3 warm-3 return\n")
    assert [run.state for run in wandb_server.runs.values()] == ["failed", "killed", "finished"]
    assert wandb_server.unanswered == []


def test_command_agent_starts_and_stops_processes(sweep, wandb_server, tmp_path):
    program = """
        import pathlib, sys, time
        if sys.argv[1] == "--then=wait":
            pathlib.Path("waiting").touch()
            time.sleep(600)
        import wandb
        with wandb.init() as run:
            run.summary["then"] = run.config.then
    """
    runs = [
        Run("a1", parameters={"then": "wait"}, stop_when=(tmp_path / "waiting").exists),
        Run("b2", parameters={"then": "return"}),
    ]
    path = wandb_server.add_sweep({"program": str(sweep.write("train.py", program))}, runs)
    assert sweep.plain([*HURRIED_WANDB, "agent", path]).exit_code == 0
    assert [run.state for run in runs] == ["killed", "finished"]
    assert runs[1].summary["then"] == "return"
    assert wandb_server.unanswered == []


def test_as_a_script_it_serves_an_unchanged_sweep(sweep):
    source = """
        import wandb

        def train():
            with wandb.init() as run:
                run.log({"area": run.config.width * run.config.height})

        parameters = {"width": {"values": [2, 3]}, "height": {"value": 5}}
        wandb.agent(wandb.sweep({"method": "grid", "parameters": parameters}), train, count=2)
        raise SystemExit(7)
    """
    outcome = sweep.plain(source, python=[sys.executable, module.__file__, sys.executable])
    assert outcome.exit_code == 7
    assert "sweep1run1 calm-run-1 finished {'area': 10}" in outcome.stderr
    assert "sweep1run2 calm-run-2 finished {'area': 15}" in outcome.stderr
