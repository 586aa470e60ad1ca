"""Short jobs from start to exit, with no warm-up, as a test or a CI job meets gpuleak.

The subjects of a round run one after another, in a random order. The time to the exit includes
starting the command, the last search and the report. With --copies, so many rounds run at once.
"""

import json
import os
import random
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from costs import HERE, Setting
from results import Row, compare_rounds

JOBS = {"decode": "Llama's generate()", "train": "a short training of BERT"}
ROUNDS = 12


def _run(command: list[str], environment: dict[str, str]) -> dict[str, float]:
    began = time.perf_counter()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    whole = time.perf_counter() - began
    if done.returncode:
        raise SystemExit(f"bench: {' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return {**json.loads(done.stdout.splitlines()[-1]), "start to exit": whole}


def _round(
    subjects: dict[str, list[str]], environment: dict[str, str], number: int
) -> dict[str, dict[str, float]]:
    order = random.Random(number).sample(list(subjects), len(subjects))
    return {name: _run(subjects[name], environment) for name in order}


def rows(setting: Setting, device: str) -> Iterator[Row]:
    environment = {
        **os.environ,
        **({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}),
        "GPULEAK_OUT": str(setting.scratch / "out"),
        "PYTHONDONTWRITEBYTECODE": "",
        "OMP_NUM_THREADS": "1",
    }
    for job, title in JOBS.items():
        bare = [sys.executable, str(HERE / "young_job.py"), job, device]
        subjects = {"bare": bare, "gpuleak": [str(setting.build / "gpuleak"), *bare]}
        if device == "cuda":  # The recorder does not see CPU tensors.
            subjects["recorder, python stacks"] = [*bare, "python"]
        _run(subjects["gpuleak"], environment)  # Writes the bytecode, and fills the file cache.
        with ThreadPoolExecutor(setting.copies) as pool:
            numbers = range(3 if setting.quick else ROUNDS)
            rounds = list(pool.map(partial(_round, subjects, environment), numbers))
        for age in rounds[0]["bare"]:
            times = {name: [each[name][age] for each in rounds] for name in subjects}
            yield from compare_rounds(f"{title} on {device}, {age}", "s", times)
