"""How the time of `gpuleak report` grows with the journals that it merges."""

import json
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from resource import RUSAGE_CHILDREN, getrusage

from results import Row, figure

RUNS = 100
LEAKED = 2 << 20


def records(number: int, ranks: int) -> Iterator[dict[str, object]]:
    """A native process that leaks one block in each run. With `ranks`, it is one of that many."""
    start = 1_700_000_000_000_000 + number
    header = {"type": "process", "format": 1, "sweep": "merge", "time_us": start}
    header |= {"host": f"node{number // 8}", "pid": 1000 + number, "start_ticks": 1}
    yield header | ({"rank": str(number), "ranks": str(ranks), "job": "1"} if ranks else {})
    yield {"type": "seen", "memory": "device"}
    yield {"type": "frame", "id": 1, "file": "train.py", "function": "train", "line": 7}
    yield {"type": "site", "id": 1, "memory": "device", "role": "block", "device": 0, "frames": [1]}
    for run in range(1, RUNS + 1):
        yield {"type": "begin", "run": run, "time_us": start + run * 1_000_000}
        yield {"type": "label", "run": run, "tool": "api", "params": {"trial": run}}
        yield {"type": "changes", "values": [run, 1, 1, LEAKED]}
        yield {"type": "carry", "run": run}
        yield {"type": "end", "run": run, "status": "finished", "device_peaks": [run * LEAKED]}
    yield {"type": "exit"}


def write_journals(folder: Path, count: int, as_ranks: bool) -> int:
    """Returns their size in bytes."""
    folder.mkdir()
    size = 0
    for number in range(count):
        lines = (json.dumps(record) + "\n" for record in records(number, count * as_ranks))
        size += (folder / f"merge.{1000 + number}-0.jsonl").write_text("".join(lines))
    return size


def check_report(folder: Path, count: int, as_ranks: bool) -> None:
    report = json.loads((folder / "report.json").read_text())
    found = (len(report["runs"]), [(each["verdict"], each["bytes"]) for each in report["findings"]])
    expected = (RUNS * (1 if as_ranks else count), [("leak", count * RUNS * LEAKED)])
    if found != expected or report["unjudged_because"]:
        raise SystemExit(f"The merged report is wrong: {found}, not {expected}.")


def time_report(build: Path, folder: Path) -> tuple[float, float]:
    """Seconds on the clock, and on the CPU."""
    started, before = time.perf_counter(), getrusage(RUSAGE_CHILDREN)
    command = [str(build / "gpuleak"), "report", str(folder)]
    subprocess.run(command, check=True, capture_output=True)
    after = getrusage(RUSAGE_CHILDREN)
    return time.perf_counter() - started, sum(after[:2]) - sum(before[:2])


def measure(build: Path, scratch: Path, quick: bool) -> Iterator[Row]:
    for shape, as_ranks in [("separate processes", False), ("ranks of one job", True)]:
        folders = {count: scratch / f"{count}-{as_ranks}" for count in (100, 1000)}
        sizes = {count: write_journals(path, count, as_ranks) for count, path in folders.items()}
        samples: dict[int, list[tuple[float, float]]] = {count: [] for count in folders}
        for _ in range(1 if quick else 5):
            for count, path in folders.items():
                samples[count].append(time_report(build, path))
        for count, path in folders.items():
            check_report(path, count, as_ranks)
        title = f"merge journals of {RUNS} runs, {shape}"
        for count, times in samples.items():
            yield figure(title, f"{count:,} journals", "s", [clock for clock, _ in times])
        for count, times in samples.items():
            costs = [cpu * 1e9 / sizes[count] for _, cpu in times]
            yield figure(f"{title}: CPU time", f"{count:,} journals", "ns per byte", costs)
