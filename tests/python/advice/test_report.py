"""Advice as the command gives it: in each output, as a patch, and for a full GPU."""

import json
import os
import shutil
import subprocess

import jsonschema
import pytest

from command.report.samples import render
from python.advice.running import apply_patch
from support.paths import ROOT

SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())
GATE = ("--fail-on-leak", "--run-function", "trial")
LATE = """
    from device_buffers import DeviceBuffer
    def trial():
        return DeviceBuffer()
    for _ in range(4):
        model = trial()
    """


@pytest.fixture
def buffers(sweep, stand_in):
    sweep.env["PYTHONPATH"] += os.pathsep + str(ROOT / "tests/python/holders/programs")


def test_the_readmes_patch_turns_its_example_green(sweep):
    script = sweep.folder / "validation_loss.py"
    shutil.copy(ROOT / "examples" / script.name, script)
    env = {"OMP_NUM_THREADS": 1, "GITHUB_ACTIONS": "true", "GITHUB_STEP_SUMMARY": None}
    failing = sweep(script, "--fail-on-leak", env={**env, "GITHUB_WORKSPACE": sweep.folder})
    (leak,) = failing.findings("leak")
    assert failing.exit_code == 23
    assert leak["stored_at"] == {"file": str(script), "line": 21, "function": "<module>"}
    assert leak["step_kinds"][0] == "global" and len(leak["step_kinds"]) == len(leak["held_by"])
    assert sum(part["bytes"] for part in leak["contains"]) == leak["bytes"]
    assert "::error file=validation_loss.py,line=21," in failing.stderr
    assert "held by __main__.total (" in (warning := render("warning", failing.report))
    assert "validation_loss.py:21)" in warning
    jsonschema.validate(failing.report, SCHEMA)
    readme = (ROOT / "README.md").read_text()
    shown = failing.stderr.partition("\n  stored at")[2].partition("  allocated")[0]
    assert "+ total += loss.detach()" in shown
    words = shown.replace("validation_loss", "examples/validation_loss").split()
    assert " ".join(words) in " ".join(readme.split())  # It is wrapped to the terminal.

    apply_patch(sweep, failing.out)
    repaired = sweep(script, "--fail-on-leak")
    assert (repaired.exit_code, repaired.stdout) == (0, failing.stdout)


@pytest.mark.usefixtures("buffers")
def test_two_findings_that_edit_one_line_apply_together(sweep):
    source = """
        from device_buffers import DeviceBuffer
        def trial():
            model = [DeviceBuffer()]
            model.append(model)
            return model
        for _ in range(5):
            model = trial()
        """
    script = sweep.write('a "b"/my program.py', source)
    outcome = sweep(script, *GATE)
    assert sorted(outcome.verdicts) == ["cycle", "late"]
    apply_patch(sweep, outcome.out)
    assert script.read_text().endswith("    model = None\n    gc.collect()\n    model = trial()\n")
    assert not {"cycle", "late"} & set(sweep(script, *GATE).verdicts)


@pytest.mark.usefixtures("buffers")
def test_a_patch_leaves_out_what_it_cannot_apply_and_says_why(sweep):
    script = sweep.write("program.py", LATE)
    outcome = sweep(script, *GATE)
    assert "+    model = None\n" in sweep.gpuleak("report", "--patch", outcome.out).stdout

    rules = sweep.write("rules.txt", "version 1\nholder __main__.model  # Meant.\n")
    suppressed = sweep.gpuleak("report", "--patch", "--suppressions", rules, outcome.out)
    assert (suppressed.exit_code, suppressed.stdout) == (0, "")
    assert "the patch is empty" in suppressed.stderr

    script.write_text("\n" + script.read_text())
    stale = sweep.gpuleak("report", "--patch", outcome.out)
    assert stale.stdout == "" and "program.py:5 has changed since the run" in stale.stderr

    script.write_text(script.read_text()[1:])
    sweep.folder = outcome.out
    outside = sweep.gpuleak("report", "--patch", ".")
    assert outside.stdout == "" and "is outside this folder" in outside.stderr


@pytest.mark.usefixtures("buffers")
@pytest.mark.parametrize("has_repository", [True, False])
def test_a_patch_applies_from_each_folder_above_the_file(sweep, has_repository):
    """In model/, git would take a plain diff's model/train.py to be from the top."""
    top = sweep.folder
    script = sweep.write("b/my model/b/my model/b/train.py", LATE)
    leaking, outcome = script.read_text(), sweep(script, *GATE)
    if has_repository:
        subprocess.run(["git", "init", "-q", top], check=True)
    for folder in script.parents[: len(script.relative_to(top).parts)]:
        script.write_text(leaking)
        sweep.folder = folder
        apply_patch(sweep, outcome.out)
        assert "    model = None\n" in script.read_text(), folder


@pytest.mark.usefixtures("buffers")
def test_a_line_with_a_secret_gets_no_edit(sweep):
    source = LATE.replace("def trial()", "def trial(token)").replace(
        "= trial()", '= trial(token="MADEUPvalue")'
    )
    outcome = sweep(source, *GATE)
    (late,) = outcome.findings("late")
    assert late["stored_at"]["line"] == 5 and "edits" not in late
    written = "".join(path.read_text() for path in outcome.out.iterdir())
    assert "MADEUP" not in written + outcome.stderr


FULL = {
    "The work itself needs more": """
        import json
        def trial():
            json.kept = [DeviceBuffer(300) for _ in range(2)]
            model = DeviceBuffer(300)
            DeviceBuffer(300)
        trial()
        """,
    "Most of it is reserved but not in use": """
        import _gpuleak
        _gpuleak.filling_pool(True)
        pool = DeviceBuffer(700)
        _gpuleak.filling_pool(False)
        def trial():
            DeviceBuffer(400)
        trial()
        """,
    # Each process has a stand-in of its own, but a fork's begins as full as its parent's.
    "Other processes, and CUDA itself": """
        import os
        others = DeviceBuffer(700)
        def trial():
            model = DeviceBuffer(200)
            DeviceBuffer(200)
        os.wait() if os.fork() else trial()
        """,
    "Each item in `results`": """
        results = []
        def trial():
            results.append(DeviceBuffer(200))
        for _ in range(9):
            trial()
        """,
    "Each item in `outputs`": """
        def trial():
            outputs = []
            for _ in range(9):
                outputs.append(DeviceBuffer(200))
        trial()
        """,
}


@pytest.mark.usefixtures("buffers")
@pytest.mark.parametrize("words", FULL)
def test_advice_for_a_full_gpu_follows_the_largest_share(sweep, words):
    imports = "\n        from device_buffers import DeviceBuffer"
    outcome = sweep(imports + FULL[words], "--run-function", "trial")
    (event,) = outcome.report["out_of_memory"]
    assert event["advice"].startswith(words)
    assert "inside json" not in outcome.stderr.partition("out of memory")[2].partition("\n\n")[0]
