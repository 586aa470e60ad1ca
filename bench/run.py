"""Runs gpuleak's benchmarks. docs/performance.md describes them."""

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import ablation
import costs
import holders
import host
import long_job
import merge
import pauses
import scaling
import suite
import young
from costs import HERE, Setting
from results import Row, print_rows


def table(setting: Setting) -> Iterable[Row]:
    command = [str(setting.build / "bench/table"), *["--quick"] * setting.quick]
    return map(json.loads, subprocess.check_output(command).splitlines())


CPU_PARTS: dict[str, Callable[[Setting], Iterable[Row]]] = {
    "python": costs.pure_python,
    "start": costs.start_up,
    "young": lambda setting: young.rows(setting, "cpu"),
    "cpu-peak": lambda setting: ablation.peak(setting, "cpu"),
    "cpu-ablation": lambda setting: ablation.rows(setting, "cpu"),
    "cpu-tensors": lambda setting: costs.pytorch(setting, "cpu"),
    "keras": costs.keras,
    "jax": costs.jax,
    "cpu-runs": lambda setting: costs.boundaries(setting, "cpu"),
    "long-job": long_job.rows,
    "scaling": scaling.rows,
    "table": table,
    "search": lambda setting: holders.rows(setting.build, setting.quick),
    "host": host.rows,
    "suite": suite.rows,
    "pauses": pauses.rows,
    "merge": lambda setting: merge.measure(setting.build, setting.scratch, setting.quick),
}
GPU_PARTS: dict[str, Callable[[Setting], Iterable[Row]]] = {
    "gpu-young": lambda setting: young.rows(setting, "cuda"),
    "gpu-ablation": lambda setting: ablation.rows(setting, "cuda"),
    "gpu-peak": lambda setting: ablation.peak(setting, "cuda"),
    "books": ablation.books,
    "gpu-tensors": lambda setting: costs.pytorch(setting, "cuda"),
    "gpu-jax": lambda setting: costs.jax(setting, "cuda"),
    "driver": costs.driver,
    "gpu-runs": lambda setting: costs.boundaries(setting, "cuda"),
}


def gpu_name() -> str | None:
    try:
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        return subprocess.check_output(query, text=True).partition("\n")[0]
    except (OSError, subprocess.CalledProcessError):
        return None


def describe_machine() -> dict[str, object]:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    models = (line.partition(": ")[2] for line in lines if line.startswith("model name"))
    return {
        "cpu": next(models, platform.machine()),
        "cores": len(os.sched_getaffinity(0)),
        "gpu": gpu_name(),
        "python": platform.python_version(),
    }


def main() -> None:
    parts = CPU_PARTS | GPU_PARTS
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(parts)} (default: all)")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the figures here")
    parser.add_argument("--quick", action="store_true", help="fewer samples and smaller sizes")
    parser.add_argument("--prebuilt", action="store_true", help="install and build nothing")
    parser.add_argument(
        "--copies", type=int, default=1, help="processes per subject at once, each of up to 4 GiB"
    )
    arguments = parser.parse_args()
    machine = describe_machine()
    for name in arguments.parts:
        if name not in parts or (name in GPU_PARTS and not machine["gpu"]):
            parser.error(f"{name} needs a GPU" if name in parts else f"there is no part {name!r}")
    if arguments.copies < 1:
        parser.error("--copies must be at least 1")
    print(", ".join(f"{name}: {value}" for name, value in machine.items()))
    if not machine["gpu"] and not arguments.parts:
        print(f"There is no GPU, so these are left out: {', '.join(GPU_PARTS)}", file=sys.stderr)

    build = Path(os.environ.get("GPULEAK_BUILD") or HERE.parent / "build").resolve()
    rows: list[Row] = []
    for name in arguments.parts or (parts if machine["gpu"] else CPU_PARTS):
        with tempfile.TemporaryDirectory() as scratch:
            setting = Setting(build, Path(scratch), arguments.quick, arguments.copies)
            fresh = list(parts[name](setting))
        print_rows(fresh)
        rows += fresh
        if arguments.json:
            arguments.json.write_text(json.dumps({"machine": machine, "results": rows}, indent=1))


if __name__ == "__main__":
    main()
