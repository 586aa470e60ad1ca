"""A live program for each kind of growth. test_recorded.py has the verdicts on many more."""

import pytest

from command.judge import programs
from support.stand_in import MIB

LIVE = [
    *("many_small_tensors", "owner_ends_as_garbage", "local_of_main", "concatenated", "metric"),
    *("worker_thread_and_os_exit", "asyncio", "forked_server", "failed_search", "result_of_views"),
    *("unread_after_a_long_training", "garbage_for_100_steps", "in_a_function", "filling_deque"),
    *("filling_cache", "unfreezing", "longer_inputs", "generation", "evaluated_once"),
    *("epoch_outputs", "deleted_model", "failed_in_its_first_pass", "state_lent_to_a_failed_pass"),
    *("called_once", "killed_in_its_first_pass", "searched_as_it_is_regrown"),
    *("models_made_before_their_folds", "an_optimizer_in_each_epoch"),
    *("learning_curve_by_steps", "regrown_by_hand", "rebuilt_from_what_a_function_fills"),
    *("sized_by_a_function", "optimizers_of_plain_tensors", "rebuilt_from_an_item_that_grows"),
    *("rebuilt_from_a_part_of_what_grows", "rebuilt_from_the_owner_of_what_grows"),
    *("learning_curve_by_a_counter", "learning_curve_beside_a_log"),
    *("rebuilt_from_a_growing_list_under_a_counter", "learning_curve_in_an_object"),
    *("rebuilt_from_what_a_library_fills", "only_scaled_by_a_counter", "counted_by_what_grows"),
    *("learning_curve_shuffled_and_mended", "learning_curve_until_a_break"),
    *("rebuilt_from_a_list_of_its_class", "rebuilt_from_the_object_before_it"),
]

# OpenMP hangs in a fork of a process that has used its threads.
NO_GPU_OR_OPENMP = {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
HOGWILD = """
import torch, torch.multiprocessing as mp
net = torch.nn.Linear(512, 1024).share_memory()
def train():
    optimizer = torch.optim.Adam(net.parameters())
    for _ in range(5):
        net(torch.ones(512)).sum().backward()
        optimizer.step()
workers = [mp.get_context("fork").Process(target=train) for _ in range(3)]
[worker.start() for worker in workers]
[worker.join() for worker in workers]
"""


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    return programs.run(tmp_path_factory.mktemp("scripts"), LIVE)


def searches(outcome):
    return [r for r in outcome.records if r["type"] == "search" and r["in_mid_run"]]


def test_each_gets_its_verdict_with_few_searches(scripts, subtests):
    for name, outcome in scripts.items():
        with subtests.test(name):
            programs.check(name, outcome)
            assert len(searches(outcome)) <= 8


def test_thousands_of_tensors_are_not_searched_once_their_holder_is_known(scripts):
    records = scripts["many_small_tensors"].records
    assert max(record["bytes"] for record in records if record["type"] == "holder") < 12 * MIB


def test_the_report_gives_rates_and_largest_holders(scripts):
    (leak,) = scripts["local_of_main"].findings("leak")
    assert leak["bytes_per_step"] == pytest.approx(leak["bytes"] / 60, rel=0.1)
    assert len(searches(scripts["local_of_main"])) <= 3
    assert scripts["in_a_function"].findings("kept")
    deleted = scripts["deleted_model"].report["findings"]
    assert any("optimizer" in f["held_by"][0] and f["bytes"] > 4 * MIB for f in deleted)
    assert {f["verdict"] for f in deleted} == {"kept"}  # Its garbage is not `late`.


def test_hogwild_workers_are_one_run(sweep):
    outcome = sweep(HOGWILD, "--fail-on-leak", env=NO_GPU_OR_OPENMP)
    assert (outcome.exit_code, len(outcome.runs)) == (0, 1)
