import json
import os
import textwrap
from pathlib import Path

import pytest

from support.paths import PYTHON_FOLDER

PROGRAMS = Path(__file__).parent / "programs"


@pytest.fixture
def program(sweep):
    """Runs a file of programs/, with the preload only for `torch`. Returns the JSON it prints."""

    def run(name, *args, python=None, stdin=None, path=(), torch=False):
        env = {
            "PYTHONPATH": os.pathsep.join(map(str, [PYTHON_FOLDER, PROGRAMS, *path])),
            "OMP_NUM_THREADS": 1,
            "HF_HUB_OFFLINE": 1,
            "GPULEAK_TOLERANCE": "1GiB",  # The program does its own searches.
        }
        text = json.dumps(stdin)
        outcome = (sweep.preloaded if torch else sweep.plain)(
            PROGRAMS / name, args=args, python=python, env=env, stdin=text
        )
        assert outcome.exit_code == 0 and "Exception ignored" not in outcome.stderr, outcome
        return json.loads(outcome.stdout.strip().rpartition("\n")[2] or "null")

    return run


@pytest.fixture
def holders_of(program):
    """Runs programs in one interpreter, and gives the holders of each at its last look()."""

    def run(**programs):
        given = []
        for name, files in programs.items():
            files = files if isinstance(files, dict) else {"main.py": files}
            texts = {path: textwrap.dedent(text) for path, text in files.items()}
            given.append({"name": name, "files": texts})
        answers = program("evidence_of.py", stdin=given, torch=True)
        return {name: answer["looks"][-1] for name, answer in answers.items()}

    return run


@pytest.fixture
def device_buffers(sweep, stand_in):
    """Lets `sweep`'s programs import DeviceBuffer, which holds the stand-in driver's memory."""
    sweep.env["PYTHONPATH"] += os.pathsep + str(PROGRAMS)
