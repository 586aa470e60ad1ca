"""What a release stored still opens and says as much, and what it suppressed stays suppressed.

The samples are the releases' own output, and are never changed to make a test pass.
"""

import json
import shutil

import jsonschema
import pytest

from release.programs import EXIT_CODES, PROGRAMS, RELEASES, SAMPLES
from support.paths import ROOT
from support.sweep import Outcome

SWEEPS = SAMPLES / "sweeps"
SHARED_FOLDER = ROOT / "tests/command/journal/samples"
FAILING = [name for name in PROGRAMS if (SWEEPS / name / "fingerprint.supp").exists()]
WITHOUT_STACKS = {"agent", "unseen"}
GATE_CODES = {"pass": 0, "fail": 23, "unjudged": 24}
# Wording may improve, and whether an orphan has ended is asked of the machine.
MAY_CHANGE = {"advice", "blind_spots", "unjudged_because", "ended"}
CORRECTED = {
    # The release took memory that went as the program ended for freed after the last run.
    "findings.leak fe571940541430dc": {"bytes", "runs", "timeline"},
    "findings.leak 3fd9d799d7e25f81": {"bytes", "runs", "timeline"},
    "findings.leak 05978022a24accdb": {"timeline"},
    "findings.leak 0a780798000b2327": {"timeline"},
    # The rate by work is now the median slope over the rise.
    "findings.leak a553b02061ff5018": {"bytes_per_1000_allocations"},
    # The excuse has new words. The journal has no notes without counts, and none are parsed.
    "findings.kept 0efd9e04e2e539c3": {"bounded_by", "notes"},
}
WITHDRAWN = {
    # A rise that took too short a time has no rate by the clock, and an ended job no forecast.
    "findings.leak a553b02061ff5018": {"bytes_per_second"},
    "findings.leak ad7ca058f505f7e0": {"bytes_per_second"},
    "findings.leak 9befaadb50bf0be7": {"bytes_per_second", "exhausts_in_seconds"},
    # Garbage is judged by the most that waited, which has no rate. Its edit collected in each step.
    "findings.cycle be84be17f4135c95": {
        "edits",
        "bytes_per_second",
        "bytes_per_step",
        "bytes_per_1000_allocations",
    },
}
# The releases gave these fingerprints to unrelated holders too: to any Model that native code held,
# and to any list that held itself. A new job's are the second of each pair, with no alias.
SPLIT = {
    "holders": ("6483e516e4dcc295", "08a780e009766a7d"),
    "training_with_leaks": ("be84be17f4135c95", "345504e1e2c9ec61"),
    "trials": ("be84be17f4135c95", "6f14c4f9e08557ce"),
}


def lost(old, new, place="report"):
    """What the old value said that the new does not. Fields and findings may be added."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old:
            if key not in new:
                if key not in WITHDRAWN.get(place, ()):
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
    report = json.loads(released.read_bytes())
    assert list(lost(report, outcome.report)) == []
    assert outcome.exit_code == GATE_CODES[report["result"]]


def check_suppressed(sweep, name, out, stored=SWEEPS):
    """Each kind of rule is enough alone, and every rule still names a finding."""
    faults = []
    for kind in ("fingerprint", "holder", "frame"):
        rules = stored / name / f"{kind}.supp"
        if kind == "frame" and name in WITHOUT_STACKS:
            continue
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


def check_is_known(sweep, name, out, stored=SWEEPS):
    """With the release's report as the baseline, nothing that gates is new and nothing is gone."""
    baseline = stored / name / "report.json"
    outcome = sweep.gpuleak("report", "--fail-on-leak", "--baseline", baseline, out, out=out)
    assert (outcome.exit_code, outcome.report["baseline"]["gone"]) == (0, []), outcome


def upgraded(sweep, name):
    """A folder like SWEEPS, in which a fingerprint that was split has been replaced."""
    if name not in SPLIT:
        return SWEEPS
    copy = shutil.copytree(SWEEPS / name, sweep.folder / "upgraded" / name)
    for path in (copy / "fingerprint.supp", copy / "report.json"):
        path.write_bytes(path.read_bytes().replace(*(each.encode() for each in SPLIT[name])))
    return copy.parent


def stored_journals(sweep, name):
    without_report = shutil.ignore_patterns("report.json")
    return shutil.copytree(SWEEPS / name, sweep.folder / "out", ignore=without_report)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_stored_sweep(sweep, name):
    out = stored_journals(sweep, name)
    outcome = sweep.gpuleak("report", "--fail-on-leak", out, out=out)
    check_says_as_much(outcome, SWEEPS / name / "report.json")


# A native program's symbols are not stored.
@pytest.mark.parametrize("name", [name for name in FAILING if not name.startswith("native")])
def test_its_rules_suppress_a_stored_sweep(sweep, name):
    check_suppressed(sweep, name, stored_journals(sweep, name))


@pytest.mark.parametrize("name", FAILING)
def test_its_report_is_a_baseline_for_a_stored_sweep(sweep, name):
    check_is_known(sweep, name, stored_journals(sweep, name))


def test_the_samples_have_every_record_and_verdict_of_their_releases():
    files = [*SWEEPS.glob("*/*.jsonl"), *SWEEPS.glob("*/*.roster")]
    stored = {json.loads(line)["type"] for path in files for line in path.read_bytes().splitlines()}
    assert stored == set((SAMPLES / "records.txt").read_text().split())
    reports = [json.loads(path.read_bytes()) for path in SWEEPS.glob("*/report.json")]
    assert {report["result"] for report in reports} == set(GATE_CODES)
    verdicts = {finding["verdict"] for report in reports for finding in report["findings"]}
    assert verdicts == {"leak", "cycle", "orphan", "late", "kept"}


@pytest.mark.parametrize("name", ["runs", "processes"])
def test_stored_sweeps_that_share_a_folder(sweep, name):
    out = shutil.copytree(SHARED_FOLDER / "format-1", sweep.folder / "out")
    outcome = sweep.gpuleak("report", "--fail-on-leak", "--sweep", name, out, out=out)
    check_says_as_much(outcome, SHARED_FOLDER / f"{name}-report-1.json")


@pytest.mark.parametrize("name", [name for name in FAILING if name != "moved"])
def test_its_rules_suppress_the_same_program_today(sweep, name):
    outcome = PROGRAMS[name](sweep)
    assert (outcome.exit_code, outcome.report["result"]) == (EXIT_CODES.get(name, 0), "fail")
    stored = upgraded(sweep, name)
    check_suppressed(sweep, name, outcome.out, stored)
    # A native program's stored report was made without its symbols, so has other fingerprints.
    if name in RELEASES["bff967b"] and not name.startswith("native"):
        check_is_known(sweep, name, outcome.out, stored)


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
