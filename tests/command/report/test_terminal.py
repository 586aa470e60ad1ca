"""The terminal report."""

import contextlib
import fcntl
import os
import pty
import re
import struct
import termios
import unicodedata

import pytest

from command.report import samples
from command.report.samples import MIB, finding, frame, growing, render, report


def columns(line):
    widths = {"W": 2, "F": 2}
    visible = (each for each in line if not unicodedata.combining(each))
    return sum(widths.get(unicodedata.east_asian_width(each), 1) for each in visible)


def on_a_terminal(sample, width=80, **env):
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, width, 0, 0))
    samples.run_driver("terminal", sample, stdout=writer, env={"TERM": "xterm", **env})
    os.close(writer)
    output = b""
    with contextlib.suppress(OSError):
        while chunk := os.read(reader, 4096):
            output += chunk
    os.close(reader)
    return output.decode().replace("\r\n", "\n")


def test_a_leak_reads_fix_first(tmp_path):
    (tmp_path / "train.py").write_text("\n" * 40 + "\ttrainer.train()\r\n")
    assert render("terminal", samples.leaking(), cwd=tmp_path).splitlines() == [
        "gpuleak: FAIL, 6 runs, 1 leak. At this rate run 11 exhausts GPU 0.",
        "",
        "leak  +1.21 GiB per run, 7.26 GiB in all, GPU 0",
        "  fix          Keep only what you need in `results`. gc.collect() will not free this.",
        "  allocated    train.py:41 in train   trainer.train()",
        "  inside       torch/optim/adam.py:175 in _init_group",
        "  held by      __main__.results[*]   list, 6 items → Trainer  ← cut here",
        "                 .optimizer",
        "                 → AdamW",
        "  contains     optimizer state 4.84 GiB, BertModel weights 2.42 GiB",
        "  left by      warm-sweep-1, warm-sweep-2, warm-sweep-3 and 3 more",
        "  fingerprint  9f2c41d07a6be813",
        "",
        "kept  64 MiB, from one run, GPU 0",
        "  held by      native → cuBLAS",
    ]


@pytest.mark.parametrize(
    "expected",
    [
        "1 run was inferred",
        "cycle ╭→ Trainer",
        ".trainer Trainer ← cut here ╰─ back to the start",
        "also held by GradientState._shared_state[*].collate_fn.model",
        "alone frees nothing",
        "ranks 0, 1",
        "pid 4242 on node7, still running python worker.py",
        "no room for 2 GiB in run warm-sweep-6",
        "9 GiB left by earlier runs 3 GiB this run",
        "CPU (does not fail the gate)",
        "blind spots - JAX",
    ],
)
def test_every_kind_of_fact_is_shown(expected):
    assert expected in " ".join(render("terminal", samples.everything()).split())


def test_a_leak_inside_one_run_is_told_in_steps_and_minutes():
    assert render("terminal", samples.training()).splitlines()[:3] == [
        "gpuleak: FAIL, 1 run, 1 leak. GPU 0 is full in about 14 minutes.",
        "",
        "leak  +3 MiB per step, 1.76 GiB in all, GPU 0",
    ]
    assert "left by" not in render("terminal", samples.training())


@pytest.mark.parametrize(
    ("sample", "expected"),
    [
        (report(runs=0), "PASS, no leaks."),
        (report(finding(memory="cpu")), "PASS, 6 runs, nothing fails the gate. Not gated: 1 leak."),
        (samples.unjudged(), "UNJUDGED, too little was seen."),
        (report(cut_short=True), "PASS, cut short, 6 runs, nothing leaked until then."),
        (report(runs=0, still_running=True), "PASS, still running, nothing leaked so far."),
        ({**samples.unjudged(), "cut_short": True}, "UNJUDGED, cut short."),
        (samples.server(), "FAIL, still running, 2 leaks. GPU 0 is full in about 12 days."),
        (
            report(finding(), cut_short=True, still_running=True),
            "FAIL, partly cut short, still running, 6 runs, 1 leak.",
        ),
        (
            report(
                growing(exhausts_in_seconds=7200),
                growing(exhausts_in_seconds=30, device=1),
                finding(exhausts_at_run=9),
            ),
            "FAIL, 6 runs, 3 leaks. GPU 1 is full in about 30 seconds.",
        ),
        (
            samples.training(out_of_memory=[samples.out_of_memory()]),
            "FAIL, 1 run, 1 leak. GPU 0 ran out of memory.",
        ),
    ],
)
def test_the_headline(sample, expected):
    assert render("terminal", sample).splitlines()[0] == f"gpuleak: {expected}"


@pytest.mark.parametrize(
    ("subject", "runs", "expected"),
    [
        (growing(bytes_per_second=None), 0, "leak  1.76 GiB in all"),
        (growing(within_run=False), 0, "leak  1.76 GiB never freed"),
        (finding("kept", 6, MIB), 6, "kept  1 MiB"),
        (finding("kept", 1, MIB), 6, "kept  1 MiB, from one run"),
        (finding("kept", 1, MIB), 1, "kept  1 MiB"),
        (finding("kept", 1, MIB, bounded_by="3 slots"), 6, "kept  1 MiB, bounded (3 slots)"),
    ],
)
def test_an_amount_claims_only_what_is_known(subject, runs, expected):
    title = render("terminal", report(subject, runs=runs)).splitlines()[2]
    assert title == f"{expected}, GPU 0"


@pytest.mark.parametrize("verdict", ["late", "kept"])
def test_garbage_that_lingered_comes_with_its_fix(verdict):
    text = render("terminal", report(finding(verdict, 0, MIB, gc_helps=True, advice="Cut it.")))
    assert f"{verdict}  1 MiB of garbage that lingered until the collector ran, GPU 0" in text
    assert "fix          Cut it." in text


def test_a_healthy_job_lists_its_largest_holders():
    assert render("terminal", samples.healthy()).splitlines() == [
        "gpuleak: PASS, 1 run, no leaks.",
        "",
        "kept  the largest holders, GPU 0",
        "   836 MiB  __main__.optimizer → AdamW (AdamW optimizer state)",
        "   836 MiB  __main__.trainer.model → BertModel (BertModel weights 418 MiB, gradients 418 MiB)",  # noqa: E501
        "              also held by __main__.callbacks[*].model → BertModel",
        "   300 MiB  __main__.recent[*]",
        "              bounded: a deque of at most 300 items",
        "    64 MiB  native",
        "              allocated at train.py:41 in train",
    ]


def test_holders_in_several_places_each_say_where():
    holders = [samples.holder([f"cache{i}"], MIB, "tensors", device=i) for i in range(11)]
    text = render("terminal", report(*holders))
    assert "holders\n" in text and "cache7 (tensors; GPU 7)" in text and "3 more holders" in text


def test_a_holder_that_fails_the_gate_is_shown_in_full():
    assert render("terminal", samples.healthy(), "kept").count("fingerprint") == 4


def test_a_brief_finding_without_a_holder_is_told_by_its_line():
    assert "train.py:41" in render("terminal", report(finding("kept", held_by=["native"])))


def test_runs_that_share_a_name_are_told_apart():
    sample = samples.leaking()
    for run in sample["runs"][:2]:
        run["name"] = "outputs"
    assert "outputs (r0), outputs (r1), warm-sweep-3 and" in render("terminal", sample)


def test_an_event_stands_alone():
    text = render("event", samples.everything())
    assert text.startswith(
        "gpuleak: out of memory  GPU 0 (limited to 15 GiB) had no room for 2 GiB"
    )
    assert "Keep scores, not trainers." in text and "fingerprint" not in text


@pytest.mark.parametrize("width", [20, 21, 33, 55, 56, 80, 200])
@pytest.mark.parametrize(
    "text",
    ["", "漢字" * 40, "e\u0301🙂 " * 30, "x" * 300, samples.HOSTILE],
    ids=["plain", "wide", "combining", "unbroken", "hostile"],
)
def test_every_line_but_code_fits(width, text):
    sample = samples.hostile(text)
    for each in sample["findings"]:
        each["advice"] = re.sub("\n +", "\n", each["advice"])
    for peak in (sample["peaks"][0], sample["out_of_memory"][1]["in_use"]):
        peak["avoidable"][0].update(edits=[], advice="Drop it.")
    lines = render("terminal", sample, env={"COLUMNS": str(width), "LC_ALL": "C"}).split("\n")
    assert [line for line in lines if columns(line) > width or line.endswith(" ")] == []


def test_wrapping_loses_nothing():
    sample = samples.hostile("漢字/a.b" * 9)
    wide, narrow = (render("terminal", sample, env={"COLUMNS": n}) for n in ("5000", "31"))
    assert "".join(wide.split()) == "".join(narrow.split())


def test_code_is_never_wrapped_and_keeps_its_indentation():
    code = "if done:\n        results.append(" + "x, " * 40 + ")"
    text = render("terminal", report(finding(advice=f"Do:\n    {code}")), env={"COLUMNS": "40"})
    assert f"\n    {code}\n" in text


def test_width_comes_from_the_variable_then_the_terminal_then_100():
    sample = report(blind_spots=["a " * 150])

    def widest(text):
        return max(map(columns, text.splitlines()))

    assert widest(on_a_terminal(sample, 61, NO_COLOR="1", COLUMNS="41")) == 41
    assert widest(on_a_terminal(sample, 61, NO_COLOR="1", COLUMNS="wide")) == 61
    assert widest(render("terminal", sample)) == 99


def test_colour_only_on_a_terminal_that_wants_it():
    plain = render("terminal", samples.leaking(), env={"COLUMNS": "80"})
    coloured = on_a_terminal(samples.leaking())
    assert "\x1b" not in plain and "\x1b[1;31mFAIL" in coloured
    assert re.sub(r"\x1b\[[\d;]+m", "", coloured) == plain
    assert on_a_terminal(samples.leaking(), NO_COLOR="1") == plain
    assert on_a_terminal(samples.leaking(), TERM="dumb") == plain


def test_a_clean_sweep_is_one_line():
    assert render("terminal", report()) == "gpuleak: PASS, 6 runs, no leaks.\n"


@pytest.mark.parametrize("output", samples.TEXT_OUTPUTS)
def test_an_unjudged_sweep_says_why_and_never_no_leaks(output):
    text = render(output, samples.unjudged())
    assert "No runs were found." in text and "no leaks" not in text.lower()


def test_what_a_single_training_left_is_listed_as_its_holders():
    sample = samples.healthy()
    listed = render("terminal", sample)
    for holder in sample["findings"]:
        holder["runs"] = ["r0"]
    assert "the largest holders" in listed and render("terminal", sample) == listed


def test_suppressed_findings_and_unused_rules_stay_visible(tmp_path):
    rules = tmp_path / "rules"
    rules.write_text("holder results # ticket 7\nframe gone.py # old\nholder cuBLAS max=1M # small")
    text = render("terminal", samples.leaking(), "", rules)
    assert text.startswith("gpuleak: PASS, 6 runs, 1 suppressed, nothing fails the gate.")
    for expected in ("7.26 GiB", "ticket 7", "line 2: frame gone.py", "line 3 allows only 1 MiB"):
        assert expected in text


def test_hundreds_of_findings_stay_short():
    text = render("terminal", samples.crowded(500))
    assert text.count("\n") < 130
    assert "237 more failing findings" in text and "242 more findings" in text


def test_a_long_chain_keeps_its_ends_and_its_cut():
    steps = ["root", *(f".link{i}" for i in range(1, 900))]
    text = render("terminal", report(finding(held_by=steps, cut=450)))
    assert text.count("\n") < 30
    assert "root" in text and ".link899" in text and re.search(r"link450 +← cut here", text)


@pytest.mark.parametrize("name", ["pipe", ".", "missing.py", "short.py", "/dev/zero"])
def test_a_source_that_cannot_be_read_is_left_out(tmp_path, name):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "short.py").write_text("only_line()\n")
    text = render("terminal", report(finding(allocated_at=[frame(file=name)])), cwd=tmp_path)
    assert f"  allocated    {name}:41 in train\n" in text
