"""The verdicts on host memory, from journals that are made up here."""

import json
import os
import random
import socket
from pathlib import Path

import pytest

MIB = 1 << 20
GIB = 1 << 30


def header(pid, **more):
    ticks = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    return {
        "type": "process",
        "format": 1,
        "sweep": "job",
        "time_us": 1,
        "host": socket.gethostname(),
        "pid": pid,
        "start_ticks": int(ticks),
        "python": True,
        "tolerance": MIB,
        **more,
    }


def history(*, holder=0, native=0, idle=0, touched=0, splits=(40, 80, 160), new_code=(), **more):
    """Each of the four grows by so many bytes in each of 200 steps, a tenth of a second apart."""
    last, clocks = 0, more.pop("clocks", ("steps", "updates"))
    for step in range(1, 201):
        level = GIB + step * (holder + native + idle + touched)
        yield {
            "type": "host",
            "time_us": step * 100_000,
            "bytes": level,
            "resident": level,
            **dict.fromkeys(("work", *clocks), step),
            "sites": sum(step >= each for each in new_code),
            **more,
        }
        if step not in splits:
            continue
        in_use = 2 * GIB + step * (holder + native)
        taken = in_use + step * idle
        yield {"type": "host_split", "in_use": in_use, "taken": taken, "mapped": taken + GIB}
        grown = {
            "key": "__main__.kept",
            "held_by": [["__main__.kept", "global"], ["[*]", "item"]],
            "bytes": step * holder,
            "growth": (step - last) * holder,
            "gained": step - last,
            "collection": True,
            "retains": True,
            "reads": "never",
        }
        size = step * holder
        yield {
            "type": "host_search",
            "bytes": size,
            "in_malloc": size,
            "holders": [grown] * bool(last),
        }
        last = step


@pytest.fixture
def judge(sweep):
    def judge(records, *options, pid=1 << 30, main=()):
        seen, end = {"type": "seen", "memory": "cpu"}, {"type": "exit", "time_us": 21_000_000}
        files = {
            f"job.{pid}-1.jsonl": [header(pid), seen, *main, *[end] * (pid != os.getpid())],
            f"job.{pid}-2-host.jsonl": [header(pid, of_host=True), *records],
        }
        for name, lines in files.items():
            sweep.write(f"out/{name}", "".join(json.dumps(line) + "\n" for line in lines))
        return sweep.gpuleak("report", *options, "out", out="out")

    return judge


def sizes(outcome):
    return {each["held_by"][-1]: each["bytes"] / MIB for each in outcome.report["findings"]}


def test_each_part_has_its_own_size_and_the_account_balances(judge):
    chance = random.Random(25)
    for _ in range(12):
        holder, native = (chance.choice([0, 1, 3, 8]) for _ in range(2))
        touched = chance.choice([0, 5])
        outcome = judge(history(holder=holder * MIB, native=native * MIB, touched=touched * MIB))
        expected = {"[*]": 200 * holder, "memory from malloc": 200 * native}
        assert sizes(outcome) == pytest.approx({k: v for k, v in expected.items() if v}, rel=0.05)
        for account in outcome.report["accounts"]:
            parts = [
                account[f"{part}_bytes"] / MIB for part in ("accused", "excused", "unexplained")
            ]
            assert parts == pytest.approx([200 * (holder + native), 200 * touched, 0], abs=40)


def test_it_gates_only_when_asked_and_beside_whatever_else_does(judge):
    records = list(history(holder=MIB))
    codes = {
        words: judge(records, "--fail-on", words).exit_code
        for words in ("leak", "cpu,device,pinned", "host", "leak,host", "cycle,host")
    }
    assert codes == {
        "leak": 0,
        "cpu,device,pinned": 0,
        "host": 23,
        "leak,host": 23,
        "cycle,host": 0,
    }


def test_a_rise_that_was_never_split_is_no_accusation_and_no_pass(judge):
    records = list(history(holder=MIB, splits=()))
    outcome = judge(records, "--fail-on-leak")
    assert (outcome.exit_code, outcome.verdicts) == (0, [])
    assert "Host memory rose by 19" in outcome.report["blind_spots"][0]
    assert judge(records, "--fail-on", "host").exit_code == 24


def test_what_comes_with_new_code_is_charged_only_to_a_holder(judge):
    assert sizes(judge(history(native=MIB, new_code=range(200)))) == {}
    assert list(sizes(judge(history(holder=MIB, new_code=range(200), splits=(40, 80, 195))))) == [
        "[*]"
    ]


def test_a_fall_counts_though_it_comes_with_new_code(judge):
    records = list(history(native=4 * MIB, splits=(10, 20), new_code=range(25, 200, 25)))
    for told in (each for each in records if each["type"] == "host"):
        told["bytes"] = told["resident"] = GIB + (told["work"] - 1) % 25 * 4 * MIB
    outcome = judge(records, "--fail-on", "host")
    assert (outcome.exit_code, outcome.report["blind_spots"]) == (0, [])


def test_older_memory_that_goes_takes_nothing_from_a_holder_that_is_found_later(judge):
    records = list(history(holder=2 * MIB, splits=(40, 80, 160, 200), new_code=[100]))
    for told in (each for each in records if each["type"] == "host" and each["work"] < 100):
        told["bytes"] = told["resident"] = told["bytes"] + GIB
    assert list(sizes(judge(records))) == ["[*]"]


def test_slack_is_the_holders_only_if_that_has_most_of_the_rise(judge):
    assert sizes(judge(history(holder=2 * MIB, idle=MIB))) == pytest.approx({"[*]": 600}, rel=0.05)
    assert sizes(judge(history(holder=MIB, idle=2 * MIB))) == pytest.approx(
        {"[*]": 200, "freed memory that glibc keeps": 400}, rel=0.05
    )


def test_the_slack_of_a_finished_inference_is_excused_while_it_is_far_from_full(judge):
    def is_found(size, clocks, **more):
        return bool(sizes(judge(history(idle=size, room=8 * GIB, clocks=clocks), **more)))

    assert not is_found(MIB, ["passes"])
    assert is_found(9 * MIB, ["passes"])
    assert is_found(MIB, ["passes", "updates"])
    assert is_found(MIB, [])
    assert is_found(MIB, ["passes"], pid=os.getpid())


def test_slack_may_come_to_several_times_the_tensors(judge):
    def beside(tensors):
        return [r | {"most_tensors": tensors} for r in history(idle=2 * MIB)]

    assert (len(sizes(judge(beside(110 * MIB)))), len(sizes(judge(beside(90 * MIB))))) == (0, 1)


def test_slack_beyond_its_limit_is_partly_excused_in_the_account(judge):
    records = [each | {"most_tensors": 50 * MIB} for each in history(idle=2 * MIB)]
    (account,) = judge(records).report["accounts"]
    excused = 4 * 50 - 64  # The limit, less the tolerance.
    parts = [account[f"{part}_bytes"] / MIB for part in ("accused", "excused")]
    assert parts == pytest.approx([400 - excused, excused], abs=10)


@pytest.mark.parametrize(("flag", "found"), [("retains", 1), ("none", 0)])
def test_what_each_run_makes_anew_is_excused(judge, flag, found):
    records = list(history(holder=MIB))
    for holder in (each for told in records for each in told.get("holders", ())):
        holder[flag] = holder.pop("retains")
    main = []
    for run in range(1, 11):
        main.append({"type": "begin", "run": run, "time_us": (run - 1) * 2_000_000})
        main.append({"type": "end", "run": run, "status": "finished"})
    assert len(sizes(judge(records, main=main))) == found


def test_slack_is_excused_while_the_tensors_grow_too(judge):
    def beside(size):
        records = history(idle=2 * MIB, room=8 * GIB)
        return [each | {"most_tensors": size(at)} for at, each in enumerate(records)]

    assert sizes(judge(beside(lambda at: at << 16))) == {}
    assert len(sizes(judge(beside(lambda _: 10 * MIB)))) == 1


def test_slack_between_leaked_tensors_is_no_second_finding(judge):
    main = [{"type": "site", "id": 1, "memory": "cpu", "role": "tensor"}]
    main.append({"type": "progress", "repeating": [1]})
    for step in range(1, 201):
        counts = dict.fromkeys(("work", "steps", "updates", "time_us"), step)
        main.append({"type": "changes", "values": [0, 1, 1, 1 << 16]})
        main.append({"type": "checkpoint", "memory": "cpu", "floor": step << 16, **counts})
    outcome = judge(history(idle=2 * MIB), main=main)
    assert [leak["memory"] for leak in outcome.findings("leak")] == ["cpu"]


def test_native_memory_that_goes_at_the_exit_is_a_result_only_without_training(judge):
    end = [
        {"type": "host_split", "in_use": 2 * GIB, "taken": 2 * GIB, "at_exit": True},
        {"type": "host_search"},
    ]
    assert sizes(judge([*history(native=MIB, clocks=()), *end])) == {}
    assert list(sizes(judge([*history(native=MIB), *end]))) == ["memory from malloc"]


def test_the_forecast_goes_by_all_that_grows_and_by_the_cgroups_limit(judge, sweep):
    records = history(holder=4 * MIB, native=6 * MIB, room=3000 * MIB, limit=8 * GIB)
    outcome = judge(records, "--metrics", "metrics.prom", pid=os.getpid())
    assert {(f["exhausts_in_seconds"], f["limit_bytes"]) for f in outcome.findings("leak")} <= {
        (seconds, 8 * GIB) for seconds in (29, 30, 31)
    }
    assert "Host memory (limited to 8 GiB) is full in about" in " ".join(outcome.stdout.split())
    metrics = (sweep.folder / "metrics.prom").read_text()
    assert "\ngpuleak_host_full_in_seconds{" in metrics
    assert "\ngpuleak_gpu_full_in_seconds{" not in metrics


def test_an_earlier_releases_total_is_still_pointed_out(judge):
    checkpoints = [
        {"type": "checkpoint", "memory": "cpu", "work": step, "anonymous": GIB + step * MIB}
        for step in range(1, 201)
    ]
    outcome = judge([], main=checkpoints)
    assert (outcome.verdicts, outcome.report["result"]) == ([], "pass")
    assert "Host memory rose by 19" in outcome.report["blind_spots"][0]
