"""The peak of a program on the stand-in driver: its size and line, however the program ends."""

import json

import pytest

from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("stand_in")

SPIKE = """
    import os, sys
    from device import alloc, free, use
    use()
    kept = alloc(8)
    for step in range(40):
        work = alloc(2)
        if step == 20:
            free(alloc(100))
        free(work)
    if sys.argv[1] == "killed":
        os.kill(os.getpid(), 9)
"""


@pytest.mark.parametrize("ending", ["exits", "killed"])
def test_a_peak_of_one_moment_has_its_line_and_contents(sweep, ending):
    (peak,) = sweep(SPIKE, args=[ending]).report["peaks"]
    assert (peak["memory"], peak["device"], peak["bytes"]) == ("device", 0, 110 * MIB)

    def line(frames):
        return next(f["line"] for f in frames if f["file"].endswith("program.py"))

    assert line(peak["at"]) == 8
    pieces = [
        (p["bytes"] // MIB, line(peak["frames"][i] for i in p["stack"])) for p in peak["pieces"]
    ]
    assert pieces == [(100, 8), (8, 4), (2, 6)]


def test_a_journal_with_no_record_of_its_peak_still_gives_the_size(sweep):
    outcome = sweep(SPIKE, args=["exits"])
    (journal,) = outcome.out.glob("*.jsonl")
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join(line for line in lines if json.loads(line)["type"] != "peak"))
    (peak,) = sweep.gpuleak("report", journal.parent, out=journal.parent).report["peaks"]
    assert peak["contains"] == [{"what": "not recorded", "bytes": 110 * MIB}]


def test_a_peak_that_rises_in_every_step_is_journaled_as_a_logarithm(sweep):
    program = """
        import sys, _gpuleak
        from device import use
        use()
        for step in range(int(sys.argv[1])):
            _gpuleak.array_allocated(4096, (32 << 20) + 512 * step, 0)
            _gpuleak.array_freed(4096)
    """
    sizes = []
    for steps in (2_000, 20_000, 200_000):
        outcome = sweep(program, args=[steps])
        assert outcome.report["peaks"][0]["bytes"] == 32 * MIB + 512 * (steps - 1)
        sizes.append(sum(len(json.dumps(r)) for r in outcome.records if r["type"] == "peak"))
    assert 0 < sizes[2] - sizes[1] < 1.5 * (sizes[1] - sizes[0])


def test_rounding_is_set_apart_and_a_large_block_lowers_the_forecast(sweep):
    """A training's figures, in the journal of a program whose three sites stand for its own."""
    outcome = sweep(SPIKE, args=["exits"])
    (journal,) = outcome.out.glob("*.jsonl")
    *records, end = [r for r in outcome.records if r["type"] != "peak"]
    last = [r for r in outcome.records if r["type"] == "peak"][-1]
    weights, gradients, saved = [r["id"] for r in records if r["type"] == "site"][-3:]

    def judged(blocks):
        rows = [weights, 11 * MIB, 1, 0, 0, 0, 0, saved, 200 * MIB, blocks, 200 * MIB, 0, 0, 0]
        rows += [gradients, 2 * MIB, 1, 0, 0, 0, 1]
        added = [
            {"type": "kinds", "rows": [weights, 11 * MIB, 11 * MIB, 0, 0, 0]},
            {"type": "rounding", "rows": [weights, 11 * MIB, MIB]},
            {**last, "bytes": 213 * MIB, "updates": 8, "rows": rows},
        ]
        journal.write_text("".join(json.dumps(r) + "\n" for r in [*records, *added, end]))
        return sweep.gpuleak("report", journal.parent, out=journal.parent).report["peaks"][0]

    many, one = judged(200), judged(1)
    parts = {part["what"]: round(part["bytes"] / MIB, 2) for part in many["contains"]}
    assert (parts["weights"], parts["gradients"], parts["allocator's rounding"]) == (10, 2, 1)
    assert many["batch_percent"] / one["batch_percent"] == pytest.approx(1.5, rel=0.02)


def test_a_collection_has_one_name_whichever_search_met_it(sweep):
    outcome = sweep(SPIKE, args=["exits"])
    (journal,) = outcome.out.glob("*.jsonl")
    *records, end = outcome.records
    sites = [r["id"] for r in records if r["type"] == "site"][-3:]
    results, other = [["__main__.results", "global"]], [["__main__.other", "global"]]
    paths = [results, [*results, ["[*]", "item"]], other]
    for site, path in zip(sites, paths, strict=True):
        records.append({"type": "variable", "held_by": path, "sites": [site]})
    journal.write_text("".join(json.dumps(r) + "\n" for r in [*records, end]))
    (peak,) = sweep.gpuleak("report", journal.parent, out=journal.parent).report["peaks"]
    names = sorted("".join(piece["held_by"]) for piece in peak["pieces"])
    assert names == ["__main__.other", "__main__.results[*]", "__main__.results[*]"]


def test_a_step_is_counted_within_its_run(sweep):
    source = """
        import gpuleak, torch
        weight = torch.ones(8, requires_grad=True)
        optimizer = torch.optim.SGD([weight], lr=0.1)
        for run in range(1, 4):
            with gpuleak.run():
                for step in range(1, 11):
                    torch.empty(1 << 22 if (run, step) == (2, 7) else 1)
                    weight.sum().backward()
                    optimizer.step()
    """
    outcome = sweep(source, env={"CUDA_VISIBLE_DEVICES": ""})
    assert "CPU, in step 7 of run 2" in outcome.stderr
