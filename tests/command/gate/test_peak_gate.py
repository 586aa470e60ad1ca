"""--max-peak, --fail-on peak, and the peak beside the baseline's."""

import pytest

from command.report import checks
from command.report.samples import GIB, MIB, finding, gated, peak, piece, render, report, step

JOB = """
    import sys, device

    for _ in range(50):
        device.free(device.alloc(int(sys.argv[1])))
"""


def job(mib, **changes):
    return report(peaks=[peak(bytes=mib * MIB, **changes)])


@pytest.mark.parametrize(
    ("sample", "result"),
    [
        (job(100), "pass"),
        (job(101), "fail"),
        (job(101, sampled=True), "fail"),
        (job(99, sampled=True), "unjudged"),
        ({**job(99), "cut_short": True}, "unjudged"),
        ({**job(99), "crashed": True}, "unjudged"),
        ({**job(101), "still_running": True}, "fail"),
        (report(), "unjudged"),
        (report(finding(), peaks=[peak(bytes=MIB)]), "fail"),
    ],
)
def test_a_budget(sample, result):
    assert gated({**sample, "max_peak": "100M"})["result"] == result


@pytest.mark.parametrize(
    ("old", "new", "result"),
    [
        (job(100), job(105), "pass"),
        (job(100), job(106), "fail"),
        (job(100), job(50), "pass"),
        (job(100, device=3), job(200), "fail"),
        (report(peaks=[peak(bytes=GIB, device=1), peak(bytes=MIB)]), job(200), "fail"),
        (job(100), job(200, sampled=True), "fail"),
        (job(100), job(100, sampled=True), "unjudged"),
        (job(100, sampled=True), job(200), "unjudged"),
        (job(100, sampled=True), job(100), "pass"),
        (report(), job(100), "unjudged"),
        (job(100, memory="cpu"), job(100), "unjudged"),
        (job(100), report(), "unjudged"),
    ],
)
def test_a_peak_that_has_grown(old, new, result):
    assert gated({**new, "old": old}, "peak")["result"] == result
    assert gated({**new, "old": old})["result"] == "pass"


def added(old, new):
    judged = gated(report(peaks=[peak(new)], old=report(peaks=[peak(old)])))
    checks.validate(judged)
    assert checks.undescribed(judged) == set()
    gains = judged["peaks"][0]["baseline"]["added"]
    return [(each["bytes"] / MIB, each["allocated_at"][0]["line"]) for each in gains]


def test_what_a_commit_added_is_found_though_lines_and_files_have_moved():
    new = [*step(shift=7), piece(600, "saved activations", 19)]
    for each in new:
        each["stack"][0]["file"] = "/elsewhere/renamed.py"
    assert added(step(), new) == [(600, 19)]


def test_a_larger_batch_is_shared_among_what_grew_with_it():
    assert added(step(), step(2, shift=1)) == [(2048, 20), (1400, 20), (1024, 21), (700, 25)]


def test_a_doubled_peak_is_never_nothing_new():
    text = render("terminal", report(peaks=[peak(step(3))], old=report(peaks=[peak()])))
    text = " ".join(text.split())
    assert "Nothing is new" not in text and "has grown from 7.98 GiB to 18.1 GiB" in text
    assert "added saved activations 6 GiB" in text
    assert "+2.73 GiB train() → local outputs, from train.py:19 in train" in text
    assert "Nothing is new" not in render("terminal", {**job(9), "old": report()})


def test_every_way_to_give_the_options(sweep, stand_in):
    old = sweep(JOB, "--max-peak", "8M", args=["8"])
    assert old.exit_code == 0, old
    assert sweep.gpuleak("report", "--max-peak", "7M", old.out).exit_code == 23
    assert sweep.preloaded(JOB, args=["9"], env={"GPULEAK_MAX_PEAK": "8M"}).exit_code == 23

    growth = ["--fail-on", "peak", "--baseline", old.out]
    grown = sweep(JOB, *growth, args=["16"])
    assert grown.exit_code == 23 and "and now 8 MiB more (+100%)" in grown.stderr, grown
    assert sweep.gpuleak("report", *growth, grown.out).exit_code == 23
    for mib, baseline, code in (("8", old.out, 0), ("16", old.out, 23), ("8", "missing", 24)):
        env = {"GPULEAK_FAIL_ON": "peak", "GPULEAK_BASELINE": baseline}
        assert sweep.preloaded(JOB, args=[mib], env=env).exit_code == code

    replaced = sweep(JOB, *growth, args=["16"], out=old.out)
    assert replaced.exit_code == 24 and "The baseline has this job" in replaced.stderr, replaced


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--fail-on", "peak"], "--fail-on peak needs --baseline"),
        (["--max-peak", "lots"], "--max-peak must be a size"),
        (["--baseline", "missing"], "cannot read the baseline missing"),
    ],
)
def test_bad_options_start_nothing(sweep, words, message):
    outcome = sweep(["echo", "started"], *words)
    assert (outcome.exit_code, outcome.stdout) == (125, "") and message in outcome.stderr
