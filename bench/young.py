"""Short jobs from start to exit, with no warm-up, as a test or a CI job meets gpuleak.

The subjects of a round run one after another, in a random order. The time to the exit includes
starting the command, the last search and the report.
"""

import json
import os
import random
import resource
import subprocess
import sys
import time
from collections.abc import Iterator

from costs import HERE, Setting
from results import Row, compare_rounds
from turns import Samples

JOBS = {"decode": "Llama's generate()", "train": "a short training of BERT"}
ROUNDS = 11


def _children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def _run(command: list[str], environment: dict[str, str]) -> dict[str, float]:
    began, used = time.perf_counter(), _children_seconds()
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    whole = {
        "start to exit": time.perf_counter() - began,
        "start to exit, CPU time": _children_seconds() - used,
    }
    if done.returncode:
        raise SystemExit(f"bench: {' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return {**json.loads(done.stdout.splitlines()[-1]), **whole}


def rows(setting: Setting, device: str) -> Iterator[Row]:
    environment = {
        **os.environ,
        **({"CUDA_VISIBLE_DEVICES": ""} if device == "cpu" else {}),
        "GPULEAK_OUT": str(setting.scratch / "out"),
        "PYTHONDONTWRITEBYTECODE": "",
        "OMP_NUM_THREADS": "1",
    }
    order = random.Random(0)
    for job, title in JOBS.items():
        bare = [sys.executable, str(HERE / "young_job.py"), job, device]
        subjects = {"bare": bare, "gpuleak": [str(setting.build / "gpuleak"), *bare]}
        if device == "cuda":  # The recorder does not see CPU tensors.
            subjects["recorder, python stacks"] = [*bare, "python"]
        _run(subjects["gpuleak"], environment)  # Writes the bytecode, and fills the file cache.
        samples: dict[str, Samples] = {}
        for _ in range(3 if setting.quick else ROUNDS):
            for name in order.sample(list(subjects), len(subjects)):
                for age, seconds in _run(subjects[name], environment).items():
                    samples.setdefault(age, {each: [] for each in subjects})[name].append(seconds)
        for age, times in samples.items():
            yield from compare_rounds(f"{title} on {device}, {age}", "s", times)
