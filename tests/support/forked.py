"""Runs several scripts for the cost of importing their libraries once."""

import sys

from support.paths import ROOT

FORKS = ROOT / "tests/python/adapters/programs/forks.py"


def run_forked(sweep, imports, scripts, *options):
    """{name: outcome}, each as from `gpuleak --fail-on-leak SCRIPT`, for the cost of one import.

    Each script's journal is judged in a folder of its own.
    """
    paths = {name: sweep.write(f"{name}.py", text) for name, text in scripts.items()}
    command = [sys.executable, FORKS, imports, *paths.values()]
    together = sweep(command, *options, env={"CUDA_VISIBLE_DEVICES": ""}, timeout=600)
    assert together.exit_code == 0, together
    outcomes = {}
    for name, path in paths.items():
        code, folder = int(path.with_suffix(".code").read_text()), path.with_suffix("")
        outcome = outcomes[name] = sweep.gpuleak("report", "--fail-on-leak", folder, out=folder)
        outcome.exit_code = code or outcome.exit_code
        outcome.stderr = outcome.stdout + (together.stderr if code else "")
        outcome.stdout = path.with_suffix(".out").read_text()
    return outcomes
