"""gpuleak report --baseline: only what is new or has grown fails."""

import json
import random
import shutil

import pytest

from command.report import checks, samples
from command.report.samples import MIB, finding, growing, render, report
from release.programs import SAMPLES

JOB = """
    import ctypes, os, signal, sys, device, gpuleak

    count, mib, more = map(int, sys.argv[2:5])
    address = ctypes.pointer(ctypes.c_void_p())
    def serve():
        device.free(device.alloc(2))
        if mib:
            device.alloc(mib)
        if more:
            device.cuda.cuMemAlloc_v2(address, ctypes.c_size_t(more << 20))

    for _ in range(count):
        (gpuleak.run(serve) if sys.argv[1] == "runs" else serve)()
    if "killed" in sys.argv:
        os.kill(os.getpid(), signal.SIGKILL)
"""


def changes(judged):
    return sorted(f["baseline"]["change"] for f in judged["findings"] if f["verdict"] != "kept")


def compare(sweep, old, new):
    outcome = sweep.gpuleak("report", "--fail-on-leak", "--baseline", old, new, out=new)
    assert checks.undescribed(outcome.report) == set()
    checks.validate(outcome.report)
    return outcome


@pytest.mark.parametrize(("shape", "count"), [("runs", 6), ("server", 150)])
def test_real_jobs(sweep, stand_in, shape, count):
    def run(*figures):
        return sweep(JOB, args=[shape, *map(str, figures)]).out

    old = run(count, 2, 0)
    stored = {path: path.read_bytes() for path in old.iterdir()}

    longer = compare(sweep, old, run(3 * count, 2, 0))
    assert (longer.exit_code, changes(longer.report)) == (0, ["same"])
    assert "nothing fails the gate. Since the baseline: 1 known." in longer.stdout

    faster = compare(sweep, old / "report.json", run(count // 2, 4, 0))
    assert (faster.exit_code, changes(faster.report)) == (23, ["grown"])

    fixed = compare(sweep, old, run(count, 0, 0))
    assert (fixed.exit_code, len(fixed.report["baseline"]["gone"])) == (0, 1)
    assert "\ngone  leak, " in fixed.stdout

    other = compare(sweep, old, run(count, 0, 2))
    assert (other.exit_code, changes(other.report)) == (23, ["new"])

    for mib, exit_code in ((0, 0), (2, 0), (4, 23)):
        killed = compare(sweep, old, run(count, mib, 0, "killed"))
        assert (killed.exit_code, killed.report["baseline"]["gone"]) == (exit_code, [])
    assert stored == {path: path.read_bytes() for path in old.iterdir()}

    (old / "report.json").unlink()
    assert changes(compare(sweep, old, longer.out).report) == ["same"]


def test_memory_that_no_hook_sees_has_a_rate_too(sweep, stand_in):
    unseen = JOB.replace("cuMemAlloc_v2", "stand_in_take")
    old, longer, faster = (
        sweep(unseen, args=["server", count, "0", mib]).out
        for count, mib in [("80", "4"), ("200", "4"), ("50", "8")]
    )
    assert changes(compare(sweep, old, longer).report) == ["same"]
    assert changes(compare(sweep, old, faster).report) == ["grown"]


@pytest.mark.parametrize("name", ["driver", "holders", "libraries"])
def test_the_release_s_report_is_a_baseline(sweep, name):
    out = shutil.copytree(SAMPLES / "sweeps" / name, sweep.folder / "out")
    outcome = compare(sweep, SAMPLES / "sweeps" / name / "report.json", out)
    assert set(changes(outcome.report)) == {"same"}
    assert not any(each["gates"] for each in outcome.report["findings"])
    assert "It may be the same job" in outcome.stderr


def against(old, *findings, fail_on="", **fields):
    old = old if isinstance(old, list) else [old]
    return samples.gated(report(*findings, old=report(*old), **fields), fail_on)


def named(digit, aliases="", **fields):
    return finding(fingerprint=digit * 16, aliases=[each * 16 for each in aliases], **fields)


def test_noise_and_length_do_not_fail():
    chance = random.Random(0)
    for _ in range(20):
        rate, runs = int(chance.uniform(0.85, 1.2) * 64 * MIB), chance.randint(3, 40)
        new = finding(runs=runs - chance.randint(0, 1), per_run=rate)
        assert against(finding(per_run=64 * MIB), new, runs=runs)["result"] == "pass"


@pytest.mark.parametrize(
    ("old", "new", "change"),
    [
        (finding(per_run=8 * MIB), finding(per_run=4 * MIB), "shrunk"),
        (finding(per_run=200_000), finding(per_run=300_000), "same"),  # Under the tolerance.
        (finding(runs=2), finding(runs=6), "grown"),  # Every run leaks now.
        (finding("kept"), finding(), "new"),
        (finding("late"), finding("late", out_of_memory=True), "new"),
        (growing(bytes_per_step=MIB), growing(60, bytes_per_step=2 * MIB), "grown"),
        (growing(bytes_per_step=MIB), growing(6000, 9 * MIB, bytes_per_step=MIB), "same"),
        # A faster machine.
        (
            growing(bytes_per_1000_allocations=9),
            growing(600, 9 * MIB, bytes_per_1000_allocations=9),
            "same",
        ),
        (
            growing(verdict="cycle", bytes_per_step=9),
            growing(verdict="cycle", bytes_per_step=99),
            "same",
        ),
        (finding(runs=1), finding(runs=2), "grown"),
    ],
)
def test_what_has_changed(old, new, change):
    judged = against(old, new)
    assert changes(judged) == [change]
    assert judged["result"] == ("fail" if change in ("new", "grown") else "pass")


def test_pieces_are_compared_with_their_whole():
    pieces = [named("1", per_run=8 * MIB), named("2", per_run=8 * MIB)]
    whole = named("3", "12", per_run=16 * MIB)
    for judged in (against(pieces, whole), against(whole, *pieces)):
        assert (set(changes(judged)), judged["baseline"]["gone"]) == ({"same"}, [])
    assert changes(against(pieces[0], whole)) == ["grown"]


def test_more_runs_leave_more_orphans():
    assert against(finding("orphan"), *[finding("orphan")] * 3)["result"] == "pass"


def test_a_leak_that_is_now_bounded_is_gone():
    judged = against(finding(), finding("kept", bounded_by="a deque of at most 2 items"))
    assert (judged["result"], len(judged["baseline"]["gone"])) == ("pass", 1)


@pytest.mark.parametrize(
    ("fields", "result"),
    [
        ({"unjudged_because": ["No allocation was seen."]}, "unjudged"),
        ({"cut_short": True}, "pass"),
        ({"still_running": True}, "pass"),
        ({"memory": "cpu"}, "pass"),
        ({"runs": 1}, "pass"),
        ({"tolerance_bytes": 1 << 40}, "pass"),
    ],
)
def test_what_could_not_have_shown_is_not_gone(fields, result):
    judged = against(finding(), **fields)
    assert (judged["result"], judged["baseline"]["gone"]) == (result, [])
    assert len(judged["baseline"]["not_seen"]) == 1


def test_an_unfinished_job_cannot_pass_on_sizes():
    once = finding(bytes_per_run=0)
    assert against(once, once)["result"] == "pass"
    assert against(once, once, cut_short=True)["result"] == "unjudged"


def test_each_output_tells_it():
    gone = named("3", held_by=["clients['hf_" + "aB3" * 12 + "']", samples.HOSTILE])
    sample = report(named("1"), named("2"), old=report(named("1"), gone))
    suite = checks.read_junit(render("junit", sample))
    assert (suite.get("failures"), suite.get("skipped")) == ("1", "1")
    assert "baseline" in suite.find(".//skipped").get("message")
    ((level, _, message),) = checks.read_annotations(render("annotations", sample))
    assert level == "error" and "(new)" in message
    summary = checks.read_summary(render("summary", sample))
    assert "Since the baseline: 1 new, 1 known, 1 gone." in summary and "Gone: leak" in summary
    checks.check_log(render("terminal", sample))
    assert not any("aB3" in render(name, sample) for name in (*samples.TEXT_OUTPUTS, "json"))


def test_a_bad_baseline_is_refused_with_its_cause(sweep):
    out = shutil.copytree(SAMPLES / "sweeps/driver", sweep.folder / "out")
    good = (out / "report.json").read_text()
    (sweep.folder / "folder").mkdir()
    for name, text, cause in [
        ("missing", None, "No such file"),
        ("folder", None, "holds no report.json"),
        ("empty", "", "is empty"),
        ("cut", good[:300], "is cut off"),
        ("twice", good + good, "is not JSON"),
        ("other", '{"format": 1, "memory": "cpu"}', "is not a gpuleak report"),
        ("newer", json.dumps(report(format=2)), "from a newer gpuleak"),
    ]:
        if text is not None:
            sweep.write(name, text)
        outcome = sweep.gpuleak("report", "--baseline", name, out)
        assert outcome.exit_code == 125 and name in outcome.stderr and cause in outcome.stderr
    assert (out / "report.json").read_text() == good
