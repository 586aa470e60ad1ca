"""One site makes both a trial's state, which goes, and its result, which a list keeps."""

import json

import pytest

from support.stand_in import MIB

STATE, RESULT = 10 * MIB, 2 * MIB
STEPS = 10
TRIALS = 8


def holder(name, size, items=0):
    return {
        "type": "holder",
        "key": name,
        "held_by": [["main()", "frame"], [f"local {name}", "local"]],
        "reads": "never" if items else "all",
        "collection": items > 0,
        "items": items,
        "bytes": size,
        "shares": [0, 1, size],
    }


def journal(searched_trial, sees_gaps, keeps=True):
    """A census may not come between two trials. A search comes within one, and at the end."""
    yield {"type": "process", "format": 1, "pid": 100, "python": True, "tolerance": MIB}
    yield {"type": "seen", "memory": "cpu"}
    yield {"type": "frame", "id": 1, "file": "/project/job.py", "function": "train", "line": 1}
    yield {"type": "site", "id": 1, "memory": "cpu", "role": "array", "frames": [1]}
    yield {"type": "progress", "repeating": [1]}
    work = items = 0

    def checkpoint(live):
        clocks = {"time_us": 1000 * work, "work": work, "floor": live, "peak": live}
        return {"type": "checkpoint", "memory": "cpu", "repeats": True, "busy": [1], **clocks}

    for trial in range(TRIALS):
        yield {"type": "changes", "values": [0, 1, 5, STATE]}
        for _ in range(STEPS):
            work += 10
            yield checkpoint(items * RESULT + STATE)
        if trial == searched_trial:
            yield {"type": "search", "of_all": True, "in_mid_run": True}
            yield from (holder("state", STATE), holder("kept", items * RESULT, items))
        added = keeps or not items
        items += added
        yield {"type": "changes", "values": [0, 1, added - 5, added * RESULT - STATE]}
        if sees_gaps:
            work += 10
            yield checkpoint(items * RESULT)
    yield {"type": "search", "of_all": True}
    yield holder("kept", items * RESULT, items)
    yield {"type": "exit", "time_us": 1000 * work}


def leaks(sweep, records):
    sweep.write("job.1.jsonl", "".join(json.dumps(record) + "\n" for record in records))
    outcome = sweep.gpuleak("report", "--fail-on-leak", sweep.folder, out=sweep.folder)
    assert outcome.report["unjudged_because"] == []
    return [(leak["held_by"][1], leak["bytes"]) for leak in outcome.findings("leak")]


@pytest.mark.parametrize("sees_gaps", [True, False])
@pytest.mark.parametrize("searched_trial", [2, 4, 7])
def test_the_list_has_its_own_bytes_whenever_it_was_searched(sweep, searched_trial, sees_gaps):
    assert leaks(sweep, journal(searched_trial, sees_gaps)) == [("local kept", TRIALS * RESULT)]
    assert leaks(sweep, journal(searched_trial, sees_gaps, keeps=False)) == []
