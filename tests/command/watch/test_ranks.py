"""Ranks and nodes merge through one folder."""

import json
import sys

import pytest

from support.background import reserved_port
from support.paths import built

MIB = 1 << 20


def test_torchrun_names_the_rank_that_leaks(sweep):
    source = """
        import os, torch
        kept = []

        def train():
            weights = torch.ones(1 << 20)
            if os.environ["RANK"] == "1":
                kept.append(weights)

        for _ in range(5):
            train()
    """
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    with reserved_port() as port:
        torchrun += ["--master-addr=127.0.0.1", f"--master-port={port}"]
        outcome = sweep(source, "--fail-on-leak", "--run-function=train", python=torchrun)
    (leak,) = outcome.report["findings"]
    assert (outcome.exit_code, len(outcome.runs)) == (23, 5)
    assert (leak["verdict"], leak["ranks"], leak["bytes_per_run"]) == ("leak", [1], 4 * MIB)
    assert "rank 1" in outcome.stderr


@pytest.mark.usefixtures("stand_in")
class TestOnTheStandIn:
    def test_nodes_joined_by_name_give_one_finding(self, sweep):
        job = {"GPULEAK_SWEEP": "job 7", "SLURM_JOB_ID": "7", "SLURM_NTASKS": "3"}
        for rank, run in enumerate([sweep, sweep.preloaded, sweep]):
            command = [built("tests/command/watch/leaking_runs"), 4, 2]
            outcome = run(command, out="out", env={**job, "SLURM_PROCID": rank})
        (leak,) = outcome.report["findings"]
        assert (outcome.report["sweep"], len(outcome.runs)) == ("job 7", 4)
        assert (leak["ranks"], leak["bytes"]) == ([0, 1, 2], 24 * MIB)

    def test_the_ranks_of_each_launch_are_one_run_per_process(self, sweep):
        sweep.write("rank.py", "import device; device.alloc(8)")
        script = 'for launch in 1 2; do for r in 0 1; do RANK=$r "$0" rank.py & done; wait; done'
        env = {"WORLD_SIZE": "2", "TORCHELASTIC_RUN_ID": "none"}
        outcome = sweep(["sh", "-c", script, sys.executable], "--run-per-process", env=env)
        assert [(run["status"], run["peak_bytes"]) for run in outcome.runs] == [
            ("finished", 16 * MIB)
        ] * 2

    def test_slurm_tasks_that_each_do_their_own_runs_are_not_merged(self, sweep):
        job = {"GPULEAK_SWEEP": "agents", "SLURM_JOB_ID": "7", "SLURM_NTASKS": "2"}
        for rank in "01":
            command = [built("tests/command/watch/leaking_runs"), 1, 0]
            outcome = sweep(command, out="out", env={**job, "SLURM_PROCID": rank})
        assert len(outcome.runs) == 1
        for number, path in enumerate(sorted(outcome.out.glob("*.jsonl"))):
            label = json.dumps({"id": f"r{number}", "params": {"lr": number}})[1:-1]
            path.write_text(path.read_text().replace('"name":"step"', label))
        sweep.gpuleak("report", outcome.out)
        assert sorted(run["id"] for run in outcome.runs) == ["r0", "r1"]

    def test_another_machine_that_inherits_the_sweep_is_a_stated_blind_spot(self, sweep):
        """As under srun: the first process's variable names a host that is not this one."""
        script = 'GPULEAK_FIRST=l1-1-00000000 "$0" 4 0'
        outcome = sweep(["sh", "-c", script, built("tests/command/watch/leaking_runs")])
        assert (outcome.report["result"], len(outcome.runs)) == ("pass", 4)
        assert "not looked for on other machines" in outcome.report["blind_spots"][0]
