"""What the source shows to be spare at a peak, and that its edits keep the program's output.

GPULEAK_TEST_PROGRAMS=500 tries that many. With -s it prints the share that got an edit.
"""

import json
import os
import textwrap
from collections import Counter
from pathlib import Path

from support.paths import PYTHON_FOLDER

COUNT = int(os.environ.get("GPULEAK_TEST_PROGRAMS", 70))
ENVIRONMENT = {"PYTHONPATH": PYTHON_FOLDER, "OMP_NUM_THREADS": 1}


def test_edits_free_the_memory_and_keep_the_output(sweep):
    script = Path(__file__).with_name("peaks.py").read_text()
    outcome = sweep.plain(script, args=[sweep.folder, COUNT], env=ENVIRONMENT)
    assert outcome.exit_code == 0, outcome
    results = json.loads(outcome.stdout)
    plain = [each for each in results if not each["has_trap"]]
    missed = [each for each in plain if not each["is_edited"]]
    print(f"{len(plain) - len(missed)} of the {len(plain)} with no trap got an edit")
    print("In all:", dict(Counter(each["kind"] for each in results if each["is_edited"])))
    assert not [each for each in results if each["fails"] or each["changes"] or each["is_kept"]]
    assert not missed


DRIVER = """
import json, sys, types
from gpuleak._holders.advice import Program, peak
from gpuleak._holders.advice.case import Form, Shape
path, first, line, name = json.loads(sys.argv[1])
sys.modules["job"] = types.ModuleType("job")
sys.modules["job"].__file__ = path
frame = peak.Frame(path, first, line, (peak.Held(name, Shape(Form.TENSOR), True),))
items = peak.unread(Program(), [frame])
edits = peak.together(items)
lines = [[(edit.line, edit.after) for edit in each] for each in edits]
print(json.dumps([(item.advice, each) for item, each in zip(items, lines)]))
"""
STEP = """def step(model, batch):
    outputs = model(**batch)
    loss = outputs.loss
    loss.backward()
"""


def ask(sweep, text, first, line, name, file="job.py", driver=DRIVER):
    path = sweep.folder / file
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(text))
    question = json.dumps([str(path), first, line, name])
    outcome = sweep.plain(driver, args=[question], env=ENVIRONMENT)
    assert outcome.exit_code == 0, outcome
    return json.loads(outcome.stdout)


def test_sloppy_code_gets_no_edit_that_changes_it(sweep):
    script = Path(__file__).with_name("sloppy.py").read_text()
    outcome = sweep.plain(script, args=[sweep.folder], env=ENVIRONMENT)
    assert (outcome.exit_code, outcome.stdout) == (0, ""), outcome


def test_a_librarys_variable_gets_advice_only(sweep):
    [(advice, edits)] = ask(sweep, STEP, 1, 4, "outputs", file="site-packages/fit.py")
    assert advice.startswith("`outputs` is not read after line 3") and "inside a library" in advice
    assert not edits


def test_a_global_that_an_importer_or_a_prompt_may_read_is_not_spare(sweep):
    text, driver = "raw = load()\nmean = raw.mean()\n", DRIVER + "if 0: import job\n"
    [(_, edits)] = ask(sweep, text, 0, 0, "raw", driver=driver)
    assert edits == [[2, "mean = raw.mean()\ndel raw"]]
    assert not ask(sweep, text, 0, 0, "raw", driver=driver + "if 0: job.raw\n")
    assert not ask(sweep, text, 0, 0, "raw", driver=driver + "if 0: from job import raw as x\n")
    assert not ask(sweep, text, 0, 0, "raw", driver="import sys; sys.ps1 = 1" + driver)


def test_an_attribute_that_only_its_constructor_reads(sweep):
    text = """\
        class Task:
            def __init__(self):
                self.raw = load()
                self.mean = self.raw.mean()
            def fit(self):
                train(self.mean)
        Task().fit()
        """
    [(_, edits)] = ask(sweep, text, 5, 6, "self.raw")
    assert edits == [[4, "        self.mean = self.raw.mean()\n        self.raw = None"]]
    assert not ask(sweep, text.replace("train(self.mean)", "train(self.raw)"), 5, 6, "self.raw")
    assert not ask(sweep, text.replace("train(self.mean)", "train(self)"), 5, 6, "self.raw")


def test_memory_that_a_cuda_graph_may_use_is_not_spare(sweep):
    assert not ask(sweep, STEP + "graph = torch.cuda.CUDAGraph()\n", 1, 4, "outputs")
