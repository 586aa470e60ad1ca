"""Records what a released build makes of each stored program. Existing samples are left alone.

GPULEAK_BUILD=RELEASED-BUILD PYTHONPATH=tests scripts/lib/loopback-only python3 -m release.record
"""

import re
import sys
import tempfile
from pathlib import Path

from release.programs import EXIT_CODES, PROGRAMS, SAMPLES
from support.paths import BUILD, ROOT
from support.sweep import Sweep

EVERY_VERDICT = "--fail-on=leak,cycle,orphan,late,kept"


def without_this_machine(text, folder):
    places = {
        folder: "/home/user/project",
        BUILD: "/opt/gpuleak",
        sys.prefix: "/opt/venv",
        sys.base_prefix: "/opt/python",
        ROOT: "/home/user/gpuleak",
        "/x86_64-linux-gnu/": "/",  # No machine's symbols may name a stored frame.
    }
    for place, stand_in in places.items():
        text = text.replace(str(place), stand_in)
    return text


def holder_pattern(finding):
    """The whole path, as the terminal prints it."""
    if finding["verdict"] == "orphan":
        return "process *" + Path(finding["process"]["command"]).name
    steps = finding["held_by"]
    path = steps[0] + "".join(step if step[0] in ".[" else f" → {step}" for step in steps[1:])
    return re.sub(r"__compiled_fn_[\w*]+", "__compiled_fn_*", path)  # Its name is random.


def frame_pattern(finding):
    """The line of the function that is named for the leak."""
    for frame in finding["allocated_at"]:
        if frame["function"].startswith("in_"):
            return f"{Path(frame['file']).name}:{frame['line']} in {frame['function']}"
    return None


def write_rules(path, kind, patterns):
    rules = [f"{kind} {pattern} # copied from the report\n" for pattern in patterns if pattern]
    if rules:
        path.write_text("".join(dict.fromkeys(rules)), encoding="utf-8")


def write_suppressions(sweep, outcome, target):
    sweep.gpuleak(
        "report", EVERY_VERDICT, "--write-suppressions", target / "fingerprint.supp", outcome.out
    )
    findings = outcome.report["findings"]
    write_rules(target / "holder.supp", "holder", map(holder_pattern, findings))
    write_rules(target / "frame.supp", "frame", map(frame_pattern, findings))


def record(sweep, run, target):
    outcome = run(sweep)
    assert outcome.exit_code == EXIT_CODES.get(target.name, 0), outcome
    target.mkdir(parents=True)
    if outcome.report["result"] == "fail":
        write_suppressions(sweep, outcome, target)

    stored = sweep.folder / "stored"
    stored.mkdir()
    for path in outcome.out.iterdir():
        if path.is_file() and not path.name.startswith(("report.", ".")):
            text = without_this_machine(path.read_text(encoding="utf-8"), sweep.folder)
            for folder in (stored, target):
                (folder / path.name).write_text(text, encoding="utf-8")
    sweep.gpuleak("report", stored)
    (target / "report.json").write_bytes((stored / "report.json").read_bytes())


if __name__ == "__main__":
    for name, run in PROGRAMS.items():
        if not (SAMPLES / "sweeps" / name).exists():
            with tempfile.TemporaryDirectory() as folder:
                sweep = Sweep(Path(folder))
                try:
                    record(sweep, run, SAMPLES / "sweeps" / name)
                finally:
                    sweep.close()
