"""Runs many scripts for the cost of one import, and applies the patches that gpuleak gives."""

import shutil
import subprocess
import sys

from support.forked import FORKS
from support.paths import COMMAND, built

QUIET = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": 1, "HF_HUB_OFFLINE": 1}


def run_each(sweep, imports, scripts, env=None):
    """{path: outcome}. Each call of trial() is a run."""
    for script in scripts:
        shutil.rmtree(script.with_suffix(""), ignore_errors=True)
    path = ":".join(filter(None, [str(sweep.folder), sweep.env.get("PYTHONPATH")]))
    env = {**QUIET, "PYTHONPATH": path, **(env or {})}
    # A collection that came by chance would make a cycle's garbage only late.
    sweep.write("rare_collections.py", "import gc; gc.set_threshold(10**6)")
    command = [sys.executable, FORKS, f"{imports},gpuleak._holders,rare_collections", *scripts]
    together = sweep(command, "--run-function", "trial", env=env, timeout=3000)
    outcomes = {}
    for script in scripts:
        folder = script.with_suffix("")
        assert script.with_suffix(".code").read_text() == "0", (script, together)
        outcome = outcomes[script] = sweep.gpuleak("report", "--fail-on-leak", folder, out=folder)
        outcome.stderr, outcome.stdout = outcome.stdout, script.with_suffix(".out").read_text()
    return outcomes


def apply_patch(sweep, folder):
    """`gpuleak report --patch DIR | git apply`, in bytes."""
    command = [built(COMMAND), "report", "--patch", folder]
    patch = subprocess.run(command, cwd=sweep.folder, capture_output=True, check=True)
    assert patch.stdout, patch.stderr
    subprocess.run(["git", "apply"], input=patch.stdout, cwd=sweep.folder, check=True)
