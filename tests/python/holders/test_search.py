"""The search is exact, changes nothing, and stops at its limits, in every supported Python."""

import os
import sys


def test_cutting_the_reported_link_frees_the_reported_bytes(program, python):
    seen = program("random_graphs.py", 0, 300 if python == sys.executable else 100, python=python)
    kinds = {"paths", "paths with a rival", "cycles", "cycles with a rival", "collections"}
    assert seen.keys() == kinds


def test_it_runs_no_code_collects_nothing_and_keeps_nothing(program, python):
    program(
        "untouched.py", "no_code_runs", "nothing_is_collected_or_kept", python=[python, "-Xdev"]
    )


def test_busy_threads_and_limits(program, python):
    program("untouched.py", "limits", "busy_threads", python=[python, "-Xdev"])


def test_no_objects_end_moves_beside_other_threads(program, python):
    """GPULEAK_TEST_SEARCHES asks for more of them."""
    count = int(os.environ.get("GPULEAK_TEST_SEARCHES", "20"))
    checks = [
        "each_is_finalized_at_once_by_its_own_thread",
        "a_paused_threads_lock_is_no_deadlock",
        "signals_and_timers_are_left_as_they_were",
        "a_program_may_handle_every_signal",
        "a_long_wait_is_interrupted_only_until_the_others_run",
        "a_search_that_fails_keeps_nothing",
    ]
    assert program("beside_threads.py", *checks, python=python, stdin=count)["searches"] == count


def test_the_gils_mutex_is_made_recursive_before_there_are_threads(program, python):
    for is_watched in False, True:
        assert program("gil_mutex.py", python=python, torch=is_watched) == [1, 1]


def test_a_chain_a_million_deep(program):
    program("untouched.py", "a_deep_chain")


def test_awkward_tensors_run_no_code(program):
    program("untouched_torch.py")


def test_a_collection_that_is_taken_whole_has_the_holders_of_its_items(program):
    assert program("alike_items.py", 12) > 12
