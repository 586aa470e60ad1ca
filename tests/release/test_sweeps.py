"""What the release stored still opens and says as much, and what it suppressed stays suppressed.

The samples are the release's own output, and are never changed to make a test pass.
"""

import json
import shutil

import jsonschema
import pytest

from release.programs import PROGRAMS, SAMPLES
from support.paths import ROOT
from support.sweep import Outcome

SWEEPS = SAMPLES / "sweeps"
SHARED_FOLDER = ROOT / "tests/command/journal/samples"
# Wording may improve, and whether an orphan has ended is asked of the machine.
MAY_CHANGE = {"advice", "blind_spots", "unjudged_because", "ended"}
# The release took memory that went as the program ended for freed after the last run.
CORRECTED = {
    "findings.leak fe571940541430dc": {"bytes", "runs", "timeline"},
    "findings.leak 3fd9d799d7e25f81": {"bytes", "runs", "timeline"},
    "findings.leak 05978022a24accdb": {"timeline"},
    "findings.leak 0a780798000b2327": {"timeline"},
}


def lost(old, new, place="report"):
    """What the old value said that the new does not. Fields and findings may be added."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in new:
                yield f"{place}.{key} is gone"
            elif key == "findings":
                yield from lost(by_fingerprint(old[key]), by_fingerprint(new[key]), "findings")
            elif key not in MAY_CHANGE | CORRECTED.get(place, set()):
                yield from lost(old[key], new[key], f"{place}.{key}")
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for index, pair in enumerate(zip(old, new, strict=True)):
            yield from lost(*pair, f"{place}[{index}]")
    elif old != new:
        yield f"{place} was {old!r}, and is {new!r}"


def by_fingerprint(findings):
    return {f"{finding['verdict']} {finding['fingerprint']}": finding for finding in findings}


def check_says_as_much(outcome, released):
    assert list(lost(json.loads(released.read_bytes()), outcome.report)) == []
    assert outcome.exit_code == 23


def check_suppressed(sweep, name, out):
    """Each kind of rule is enough alone, and every rule still names a finding."""
    faults = []
    for kind in ("fingerprint", "holder", "frame"):
        rules = SWEEPS / name / f"{kind}.supp"
        outcome = sweep.gpuleak("report", "--fail-on-leak", "--suppressions", rules, out, out=out)
        report = outcome.report
        faults += [f"unused: {unused['rule']}" for unused in report["unused_suppressions"]]
        gating = [finding for finding in report["findings"] if finding["gates"]]
        faults += [
            f"no {kind} rule covers {finding['held_by']}"
            for finding in gating
            if (kind, finding["verdict"]) != ("frame", "orphan")  # It has no stack.
        ]
        if not gating and outcome.exit_code != 0:
            faults.append(f"{kind} rules give {outcome.exit_code}: {report['unjudged_because']}")
    assert faults == []


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_stored_sweep(sweep, name):
    out = shutil.copytree(
        SWEEPS / name, sweep.folder / "out", ignore=shutil.ignore_patterns("report.json")
    )
    outcome = sweep.gpuleak("report", "--fail-on-leak", out, out=out)
    check_says_as_much(outcome, SWEEPS / name / "report.json")
    if not name.startswith("native"):  # The program's symbols are not stored.
        check_suppressed(sweep, name, out)


@pytest.mark.parametrize("name", ["runs", "processes"])
def test_stored_sweeps_that_share_a_folder(sweep, name):
    out = shutil.copytree(SHARED_FOLDER / "format-1", sweep.folder / "out")
    outcome = sweep.gpuleak("report", "--fail-on-leak", "--sweep", name, out, out=out)
    check_says_as_much(outcome, SHARED_FOLDER / f"{name}-report-1.json")


@pytest.mark.parametrize("name", [name for name in PROGRAMS if name != "moved"])
def test_its_rules_suppress_the_same_program_today(sweep, name):
    outcome = PROGRAMS[name](sweep)
    assert (outcome.exit_code, outcome.report["result"]) == (0, "fail")
    check_suppressed(sweep, name, outcome.out)


def test_rules_for_a_finding_that_has_moved_name_it_by_an_alias(sweep):
    outcome = PROGRAMS["moved"](sweep)
    released = json.loads((SWEEPS / "moved/report.json").read_bytes())["findings"]
    assert by_fingerprint(released).keys().isdisjoint(by_fingerprint(outcome.findings("leak")))
    check_suppressed(sweep, "moved", outcome.out)


def test_reading_a_report_checks_it_against_the_schema(tmp_path):
    report = json.loads((SWEEPS / "native/report.json").read_bytes())
    report["findings"][0]["verdict"] = "growth"
    (tmp_path / "report.json").write_text(json.dumps(report))
    with pytest.raises(jsonschema.ValidationError, match="growth"):
        Outcome([], 0, "", "", tmp_path).findings("leak")
