"""The judge on recorded journals, which takes milliseconds for each."""

import json
import lzma

import pytest

from command.judge import programs
from support.stand_in import MIB


@pytest.fixture
def judge(sweep):
    def judge(name):
        journal = lzma.decompress((programs.RECORDED / f"{name}.jsonl.xz").read_bytes())
        (sweep.folder / "job.1.jsonl").write_bytes(journal)
        return sweep.gpuleak("report", "--fail-on-leak", sweep.folder, out=sweep.folder)

    return judge


@pytest.mark.parametrize("name", programs.SCRIPTS)
def test_verdict(judge, name):
    outcome = judge(name)
    programs.check(name, outcome)
    accounts = outcome.report["accounts"]
    open_bytes = sum(sums["accused_bytes"] + sums["unexplained_bytes"] for sums in accounts)
    assert (open_bytes >= MIB) == (name not in programs.HEALTHY)


def test_a_pool_of_pinned_memory_that_grows_is_a_blind_spot(sweep):
    journal = lzma.decompress((programs.RECORDED / "only_built.jsonl.xz").read_bytes())
    header = json.loads(journal.splitlines()[0])
    records = [header, {"type": "seen", "memory": "pinned"}]
    records += [{"type": "site", "id": 1, "memory": "pinned", "role": "reserve", "frames": []}]
    for run in range(1, 7):
        records += [
            {"type": "begin", "run": run, "time_us": header["time_us"] + run},
            {"type": "changes", "values": [run, 1, 1, 8 * MIB]},
            {"type": "end", "run": run, "status": "finished"},
        ]
    records += [{"type": "exit"}]
    sweep.write("job.1.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    outcome = sweep.gpuleak("report", sweep.folder, out=sweep.folder)
    assert any("pinned memory kept growing" in text for text in outcome.report["blind_spots"])


@pytest.mark.parametrize("difference", [-512, 512])
def test_a_buffer_that_a_worker_was_regrowing_during_the_search_counts_in_full(sweep, difference):
    """The copy that has no holder yet may be the larger or the smaller of the two."""
    journal = (programs.RECORDED / "concatenated_by_a_worker.jsonl.xz").read_bytes()
    records = [json.loads(line) for line in lzma.decompress(journal).splitlines()]
    (copy,) = (told for told in records if told.get("unexplained") and told["bytes"] > MIB)
    copy["shares"][-1] += difference
    (sweep.folder / "job.1.jsonl").write_text("".join(json.dumps(told) + "\n" for told in records))
    (leak,) = sweep.gpuleak("report", sweep.folder, out=sweep.folder).findings("leak")
    assert leak["bytes"] == pytest.approx(40 * MIB, rel=0.05)


def test_the_arguments_of_a_workers_call_take_no_share_of_the_growth(sweep):
    journal = (programs.RECORDED / "concatenated_by_a_worker.jsonl.xz").read_bytes()
    records = []
    for told in map(json.loads, lzma.decompress(journal).splitlines()):
        records.append(told)
        if told["type"] == "holder" and told.get("key") == "work() → local scores":
            path = [["work()", "frame"], ["a temporary value", "temporary"], ["[*]", "item"]]
            shares = [*told["shares"][:-1], told["shares"][-1] // 3]
            records.append(
                told | {"key": "arguments", "held_by": path, "collection": True, "shares": shares}
            )
    assert any(told.get("key") == "arguments" for told in records)
    (sweep.folder / "job.1.jsonl").write_text("".join(json.dumps(told) + "\n" for told in records))
    (leak,) = sweep.gpuleak("report", sweep.folder, out=sweep.folder).findings("leak")
    assert "local scores" in leak["held_by"]


def test_a_regrown_buffer_counts_once(judge):
    (leak,) = judge("concatenated").findings("leak")
    assert leak["bytes"] == pytest.approx(61 * 64 * 512 * 4, rel=0.05)


def test_garbage_is_the_most_that_waited_wherever_the_job_stopped(judge):
    for name in programs.CYCLES:
        (cycle,) = judge(name).findings("cycle")
        assert cycle["bytes"] == pytest.approx(50 * 256 * 512 * 4, rel=0.15)


def test_a_brief_rise_after_the_training_goes_by_its_items(judge):
    outcome = judge("unread_after_a_long_training")
    (leak,) = outcome.findings("leak")
    assert leak.keys().isdisjoint({"bytes_per_step", "bytes_per_second", "exhausts_in_seconds"})
    assert "+512 KiB per item, 10 MiB in all" in outcome.stdout


def test_an_excused_rise_keeps_its_rate_and_says_when_it_was_measured(judge):
    outcome = judge("evaluated_once")
    (result,) = (f for f in outcome.findings("kept") if "bounded_by" in f)
    assert result["bytes_per_item"] == 64 * 512 * 4
    assert result["measured_at_seconds"] > 0
    assert "measured after" in outcome.stdout
