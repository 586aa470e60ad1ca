"""report.json, written from a report that was read from JSON."""

import json

import pytest

from command.report import checks, samples
from support.paths import ROOT


def lost(given, written, path=""):
    """The paths of the values in `given` that `written` lacks or has changed."""
    if isinstance(given, dict) and isinstance(written, dict):
        members = ((key, given[key], written.get(key, ...)) for key in given)
    elif isinstance(given, list) and isinstance(written, list) and len(given) == len(written):
        members = zip(range(len(given)), given, written, strict=True)
    else:
        return [] if given == written else [path]
    return [each for key, a, b in members for each in lost(a, b, f"{path}/{key}")]


def with_every_new_field():
    sample = samples.training(cut_short=True, still_running=True)
    sample["findings"].append(samples.finding("kept", bounded_by="a deque of at most 3 items"))
    place = {"file": "site-packages/m.py", "line": 5, "function": "add"}
    sample["findings"][0]["stored_in"] = {**place, "package": "meters", "version": "1.2"}
    sample["runs"].append(samples.run(1, parent="r0"))
    host = {"memory": "host", "workers": 4, "limit_bytes": 1 << 30, "bytes_per_item": 80}
    figures = {"pins_bytes": 9, "bytes_per_1000_allocations": 7, "measured_at_seconds": 1.5}
    names = {"held_by": ["m.x"], "step_kinds": ["global"], "aliases": ["a" * 16]}
    sample["findings"].append(samples.finding(**host, **figures, **names, inferred_from="a line"))
    sample["books"] = [samples.books(rank=1)]
    return sample


def released(name):
    return json.loads((ROOT / "tests/command/journal/samples" / name).read_text())


@pytest.mark.parametrize(
    "sample",
    [
        samples.everything(),
        samples.hostile(),
        with_every_new_field(),
        released("runs-report-1.json"),
        released("processes-report-1.json"),
    ],
)
def test_nothing_is_lost_and_all_is_described(sample):
    written = samples.gated(sample)
    assert lost(sample, written) == []
    checks.validate(written)
    assert checks.undescribed(written) == set()


def test_what_the_first_release_lacked_is_filled_in():
    event = samples.out_of_memory()
    event.pop("advice", None)
    event["holders"] = [{"held_by": [name], "bytes": 1, "advice": name} for name in "ab"]
    orphan = samples.finding("orphan", process={"pid": 42, "host": "", "command": ""})
    written = samples.gated(samples.report(orphan, out_of_memory=[event]))
    assert written["findings"][0]["process"]["pids"] == [42]
    assert written["out_of_memory"][0]["advice"] == "a"


def test_only_the_first_peaks_have_their_pieces():
    written = samples.gated(samples.report(peaks=[samples.full_peak()] * 17))
    assert [bool(peak.get("pieces")) for peak in written["peaks"]] == [True] * 16 + [False]


def test_invalid_bytes_are_spelled_out(tmp_path):
    rules = tmp_path / "rules"
    rules.write_bytes(b"holder results # a\xff\nholder b\xff # c")
    sample = samples.report(samples.finding())
    sample["runs"][0].update(name="d\udcff", params={"e\udcff": "f\udcff"})
    written = samples.gated(sample, "", rules)
    assert written["findings"][0]["suppressed"]["reason"] == "a\\xff"
    assert written["unused_suppressions"] == [{"line": 2, "rule": "holder b\\xff"}]
    assert written["runs"][0]["name"] == "d\\xff"
    assert written["runs"][0]["params"] == {"e\\xff": "f\\xff"}


@pytest.mark.parametrize(
    "sample",
    [
        [],
        samples.report(format=2),
        samples.report(samples.finding("lost")),
        samples.report(samples.finding(fingerprint="9f")),
    ],
)
def test_what_is_no_report_is_not_read_as_one(sample):
    assert samples.run_driver("json", sample).returncode == 125
