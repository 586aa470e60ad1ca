"""The peak on the terminal, in the patch and in the outputs for CI. The page has its own tests."""

import subprocess

import pytest

from command.report import checks, samples
from command.report.samples import MIB, finding, full_peak, peak, render, report, saving

SOURCE = "def train():\n    outputs = model(batch)\n    loss = outputs.loss\n    loss.backward()\n"


def test_a_peak_says_where_what_and_what_is_avoidable():
    assert render("terminal", report(runs=1, peaks=[full_peak()])).splitlines()[2:] == [
        "peak  7.98 GiB of 80 GiB, GPU 0, in step 2",
        "  reached at   train.py:24 in train",
        "  contains     saved activations 3 GiB, optimizer state 1.95 GiB, tensors 1.37 GiB, weights 1000",  # noqa: E501
        "               MiB, in flight 700 MiB",
        "  largest      2 GiB  saved activations from train.py:19 in train",
        "               1.95 GiB  __main__.optimizer → AdamW",
        "  avoidable    1.37 GiB  train() → local outputs",
        "  fix          `outputs` is not read again.",
        "               At train.py:19:",
        "                     outputs = model(batch)",
        "                   + del outputs",
        "  room         for about 14 times this batch",
    ]


def test_trifles_are_not_mentioned_and_trade_offs_then_are():
    tight = full_peak(avoidable=[saving(8)], capacity_bytes=12 << 30)
    text = render("terminal", report(peaks=[tight]))
    assert "avoidable" not in text and "about 2.44 GiB  Use gradient checkpointing." in text
    assert "peak" not in render("terminal", report(peaks=[peak(bytes=MIB // 2)]))


def test_a_job_with_room_to_spare_is_told_of_one_trade_off():
    options = [{"bytes": 2 << 30, "advice": text} for text in ("checkpointing", "8-bit")]
    roomy = report(runs=1, peaks=[full_peak(avoidable=[], trade_offs=options)])
    text = render("terminal", roomy)
    assert "checkpointing" in text and "8-bit" not in text
    text = render("terminal", {**roomy, "max_peak": "4G"})
    assert "8-bit" in text and "FAIL, 1 run, peak too high. The peak is 3.98 GiB over" in text


def test_below_a_peak_each_holder_that_stays_has_one_line():
    text = render("terminal", {**samples.healthy(), "peaks": [peak()]})
    assert text.partition("kept  ")[2].splitlines()[1:] == [
        "   836 MiB  __main__.optimizer → AdamW",
        "   836 MiB  __main__.trainer.model → BertModel, also held by __main__.callbacks",
    ]


def test_below_a_peak_what_is_bounded_and_has_no_holder_is_left_to_the_page():
    fields = {"verdict": "kept", "within_run": True, "bounded_by": "the program"}
    unnamed = finding(**fields, held_by=["unknown"], step_kinds=["unknown"])
    assert "bounded (the program)" in render("terminal", report(unnamed))
    assert "bounded" not in render("terminal", report(unnamed, peaks=[peak()]))


def test_a_librarys_variable_gives_way_to_the_users_line():
    inner = samples.piece(9, "saved activations", 19, ["cross_entropy()", "local input"])
    text = render("terminal", report(peaks=[peak([inner])]))
    assert "9 MiB  saved activations from train.py:19" in text and "local input" not in text


def test_eight_ranks_are_one_view():
    peaks = [full_peak(device=i, rank=i, bytes=(8172 - i * 100) * MIB) for i in range(8)]
    text = render("terminal", report(peaks=peaks))
    assert text.count("del outputs") == 1
    assert "7 more peaks, from 7.3 GiB to 7.88 GiB on GPU 1, rank 1" in text


@pytest.mark.parametrize(
    ("percent", "room"),
    [(70, "about 70% of"), (109, "this batch, and little"), (199, "1.9 times"), (605, " 6 times")],
)
def test_the_room_is_never_rounded_up(percent, room):
    assert room in render("terminal", report(peaks=[peak(batch_percent=percent)]))


@pytest.mark.parametrize("output", ["terminal", "summary"])
def test_running_out_of_memory_leads_and_is_told_once(output):
    text = render(output, samples.ran_out())
    assert "OUT OF MEMORY, 1 run" in text and "PASS" not in text
    assert text.index("had no room") < text.index("+ del outputs") < text.index("peak  ")
    assert text.count("del outputs") == 1
    assert samples.gated(samples.ran_out())["result"] == "pass"


def test_a_thousand_deep_pieces_stay_a_small_file():
    pieces = [samples.piece(1, "tensors", line) for line in range(1000)]
    for each in pieces:
        each["stack"] += [samples.frame(line=line) for line in range(60)]
    assert len(render("json", report(peaks=[peak(pieces)]))) < 200_000


@pytest.mark.parametrize(("budget", "level"), [("4G", "error"), ("8G", None)])
def test_junit_and_github_have_the_peak(tmp_path, budget, level):
    (tmp_path / "train.py").write_text(SOURCE)
    sample = report(peaks=[full_peak()], max_peak=budget)
    suite = checks.read_junit(render("junit", sample))
    assert (suite.get("tests"), suite.get("failures")) == ("2", str(int(bool(level))))
    assert "peak  7.98 GiB" in suite.find("testcase[@name='the peak']/*").text
    assert "peak  7.98 GiB" in checks.read_summary(render("summary", sample))
    text = render("annotations", sample, cwd=tmp_path, env={"GITHUB_WORKSPACE": ""})
    marks = [(kind, where["line"]) for kind, where, _ in checks.read_annotations(text)]
    assert marks == [("error", "24")] * bool(level) + [("notice", "19")]


def test_the_metrics_have_each_gpu_once():
    text = render("metrics", report(peaks=[full_peak(), peak(bytes=MIB), peak(device=1)]))
    labels = '{sweep="k3x9q2",memory="device",gpu="0"}'
    assert f"gpuleak_peak_bytes{labels} {8172 * MIB}\n" in text
    assert f"gpuleak_peak_avoidable_bytes{labels} {1400 * MIB}\n" in text
    assert text.count("\ngpuleak_peak_bytes") == 2


def patched(folder, sample, *arguments):
    (folder / "train.py").write_text(SOURCE)
    done = samples.run_driver("patch", sample, *arguments, cwd=folder)
    if done.stdout:
        subprocess.run(["git", "apply"], input=done.stdout, cwd=folder, check=True)
    return (folder / "train.py").read_text(), done.stderr.decode()


def drop(name, line):
    return saving(name=name, line=line, before=SOURCE.splitlines()[line - 1])


def test_a_saving_is_patched_once_whoever_repeats_it(tmp_path):
    event = {**samples.out_of_memory(), "in_use": peak(avoidable=[drop("outputs", 4)])}
    peaks = [peak(device=i, avoidable=[drop("outputs", 3)]) for i in range(3)]
    expected = SOURCE.replace(".loss\n", ".loss\n    del outputs\n")
    assert patched(tmp_path, report(peaks=peaks, out_of_memory=[event])) == (expected, "")


def test_a_fix_that_needs_a_changed_line_is_left_out_whole(tmp_path):
    second = drop("loss", 4)
    second["edits"] += drop("batch", 3)["edits"]
    text, warning = patched(tmp_path, report(peaks=[peak(avoidable=[drop("outputs", 3), second])]))
    assert text.count("del ") == 1 and "train.py:3 is changed by another fix" in warning


def test_a_suppressed_finding_is_not_patched_as_a_saving(tmp_path):
    (tmp_path / "rules").write_text("holder results # wanted")
    item = drop("outputs", 3)
    sample = report(finding(edits=item["edits"]), peaks=[peak(avoidable=[item])])
    assert patched(tmp_path, sample, "", "rules")[0] == SOURCE
