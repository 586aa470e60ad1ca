"""The one line that is printed while the job runs."""

import pytest

from command.report import checks, samples
from command.report.samples import GIB, MIB, finding, growing, render, report


def warning(*findings):
    return render("warning", report(*findings)).removesuffix("\n")


def test_names_the_rate_the_holder_and_the_time_left():
    assert warning(growing(200, bytes_per_step=3 * MIB, exhausts_in_seconds=840)) == (
        "leak: +3 MiB per step, 600 MiB so far, held by __main__.total (train.py:14). "
        "GPU 0 is full in about 14 minutes."
    )


def test_a_leak_from_run_to_run_is_told_in_runs():
    assert warning(finding(cut=1, exhausts_at_run=11, exhausts_in_seconds=99)) == (
        "leak: +1.21 GiB per run, 7.26 GiB so far, held by __main__.results[*] (train.py:41). "
        "At this rate run 11 exhausts GPU 0."
    )


def test_without_a_holder_it_names_the_line():
    assert warning(growing(held_by=["native"])) == (
        "leak: +3 MiB per second, 1.76 GiB so far, allocated at train.py:14 in <module>."
    )


def test_a_little_with_no_holder_beside_an_excused_rise_gets_none():
    graph = {**growing(), "verdict": "kept", "gates": False, "bounded_by": "one forward pass"}
    unheld = growing(2, held_by=["unknown"], step_kinds=["unknown"])
    assert " 6 MiB so far" in warning(unheld)
    assert warning(graph, unheld) == ""


def test_is_about_the_largest_leak_that_gates():
    others = [finding("cycle", per_run=9 * GIB), finding(memory="cpu"), finding("kept")]
    assert warning(*others) == ""
    assert " 6 MiB so far" in warning(*others, growing(1), growing(2))


@pytest.mark.parametrize(
    ("per_second", "rate"),
    [
        (MIB, "+1 MiB per second, "),
        (MIB // 2, "+30 MiB per minute, "),
        (1024, "+3.52 MiB per hour, "),
    ],
)
def test_a_rate_takes_the_unit_that_reads_best(per_second, rate):
    assert warning(growing(per_second=per_second)).startswith(f"leak: {rate}")


@pytest.mark.parametrize(
    ("seconds", "words"),
    [
        (0, "1 second"),
        (95, "95 seconds"),
        (5400, "90 minutes"),
        (9100, "3 hours"),
        (10**6, "12 days"),
    ],
)
def test_so_does_the_time_left(seconds, words):
    assert warning(growing(exhausts_in_seconds=seconds)).endswith(f"is full in about {words}.")


def test_users_text_leaves_it_one_short_line():
    text = samples.HOSTILE * 50
    leak = growing(held_by=[text], allocated_at=[samples.frame(file=text)], exhausts_in_seconds=9)
    line = warning(leak)
    checks.check_inert(line)
    assert "\n" not in line and len(line) < 500 and line.endswith("9 seconds.")
