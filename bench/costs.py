"""What gpuleak costs a running program, beside no tool and beside its peers."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from results import Row, compare_rounds, figure, summarise
from turns import Samples, Subject, take_turns

HERE = Path(__file__).resolve().parent
PER_SECOND = {"ms": 1e3, "µs": 1e6, "ns": 1e9}
MIB = 1 << 20
WORKLOADS = {
    "tensor": ("torch.empty", "ns"),
    "deep tensor": ("torch.empty, 30 frames deeper,", "ns"),
    "step": ("a BERT training step", "ms"),
    "token": ("a token of Llama decoding", "ms"),
}


@dataclass
class Setting:
    build: Path
    scratch: Path
    quick: bool
    copies: int  # How many BERT models of one subject the GPU takes at once.

    def preload(self, **options: str) -> dict[str, str]:
        variables = {f"GPULEAK_{name.upper()}": value for name, value in options.items()}
        library = str(self.build / "libgpuleak.so")
        return {"LD_PRELOAD": library, "GPULEAK_OUT": str(self.scratch / "out"), **variables}


def _rows(title: str, unit: str, samples: Samples) -> list[Row]:
    scaled = {name: [s * PER_SECOND[unit] for s in values] for name, values in samples.items()}
    return summarise(title, unit, scaled)


def pure_python(setting: Setting) -> Iterator[Row]:
    others = filter(None, os.environ.get("GPULEAK_TEST_PYTHONS", "").split(os.pathsep))
    for python in [sys.executable, *others]:
        command = [python, str(HERE / "worker.py"), "python"]
        subjects = [
            Subject("bare", command, 4),
            Subject("gpuleak", command, 4, setting.preload()),
            Subject("gpuleak --run-function", command, 4, setting.preload(run_function="trial")),
        ]
        samples = take_turns(
            subjects, ["calls", "mixed"], rounds=15, generations=1 if setting.quick else 10
        )
        version = subprocess.check_output([python, "--version"], text=True).strip()
        for workload, times in samples.items():
            # Processes that were alive together are compared, as the machine's speed drifts.
            scaled = {name: [1e3 * s for s in values] for name, values in times.items()}
            yield from compare_rounds(f"{version}, {workload}", "ms of CPU", scaled)


def start_up(setting: Setting) -> Iterator[Row]:
    listing = subprocess.check_output(["env", "-0"], env=setting.preload(), text=True)
    inherited = dict(entry.split("=", 1) for entry in listing.split("\0") if entry)
    environments = {
        "bare": {},
        "LD_PRELOAD, first process": setting.preload(),
        "LD_PRELOAD, descendant": inherited,
    }
    for title, command in (("true", ["/bin/true"]), ("python", [sys.executable, "-c", "pass"])):
        samples: Samples = {name: [] for name in environments}
        for _ in range(30 if setting.quick else 400):
            for name, variables in environments.items():
                environment = {**os.environ, **variables}
                began = time.perf_counter()
                os.waitpid(os.posix_spawn(command[0], command, environment), 0)
                samples[name].append(time.perf_counter() - began)
        yield from _rows(f"start and end of {title}", "ms", samples)


def pytorch(setting: Setting, device: str) -> Iterator[Row]:
    command = [sys.executable, str(HERE / "worker.py"), device]
    subjects = [
        Subject("bare", command, setting.copies),
        Subject("gpuleak", command, setting.copies, setting.preload()),
        Subject("gpuleak --native", command, 1, setting.preload(native="1")),
    ]
    if device == "cuda":  # The recorder does not see CPU tensors.
        subjects += [Subject(f"recorder, {s} stacks", [*command, s], 1) for s in ("python", "all")]
    generations = 1 if setting.quick else max(2, 18 // setting.copies)
    samples = take_turns(subjects, list(WORKLOADS), rounds=11, generations=generations, cores=2)
    for workload, (title, unit) in WORKLOADS.items():
        yield from _rows(f"{title} on {device}, whole processes", unit, samples[workload])


def _on_cpu(release: str) -> dict[str, str]:
    folder = Path(sys.prefix) / "releases" / release / "site-packages"
    return {"PYTHONPATH": str(folder), "KERAS_BACKEND": release, "CUDA_VISIBLE_DEVICES": ""}


def keras(setting: Setting) -> Iterator[Row]:
    """Within one process. Whole ones differ by more than the cost, and are slow to start."""
    models = {"narrow": "eight narrow layers", "convnet": "Keras's MNIST convnet"}
    plan = [f"{name}:{20 if setting.quick else 80}" for name in models]
    command = [sys.executable, str(HERE / "keras_ablation.py"), *plan]
    env = os.environ | _on_cpu("tensorflow") | setting.preload()
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"bench: keras_ablation.py failed:\n{done.stderr}")
    for name, samples in json.loads(done.stdout).items():
        scaled = {mode: [1e3 * s for s in times] for mode, times in samples.items()}
        yield from compare_rounds(f"a step of fit() on the CPU, {models[name]}", "ms", scaled)


def jax(setting: Setting, device: str = "cpu") -> Iterator[Row]:
    """On a GPU it is this Python's own JAX. Each process would take most of the GPU at once."""
    on_gpu = {"JAX_PLATFORMS": "cuda", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    env = _on_cpu("jax") if device == "cpu" else on_gpu
    command = [sys.executable, str(HERE / "worker.py"), "jax"]
    copies = max(2 if device == "cpu" else 6, setting.copies)
    subjects = [
        Subject("bare", command, copies, env),
        Subject("gpuleak", command, copies, env | setting.preload()),
    ]
    generations = 1 if setting.quick else max(2, 16 // copies)
    samples = take_turns(subjects, ["step"], rounds=11, generations=generations, cores=2)
    yield from _rows(f"a jitted JAX step on {device}, whole processes", "ms", samples["step"])


def driver(setting: Setting) -> Iterator[Row]:
    program = str(setting.scratch / "driver_pair")
    subprocess.run(["nvcc", "-O2", "-g", HERE / "driver_pair.cu", "-o", program], check=True)
    subjects = [
        Subject("bare", [program], 3),
        Subject("gpuleak", [program], 3, setting.preload()),
        Subject("compute-sanitizer", ["compute-sanitizer", "--leak-check", "full", program], 3),
    ]
    samples = take_turns(
        subjects, ["async", "plain"], rounds=7, generations=1 if setting.quick else 2, cores=2
    )
    yield from _rows("cudaMallocAsync and cudaFreeAsync", "ns", samples["async"])
    yield from _rows("cudaMalloc and cudaFree", "ns", samples["plain"])


# A child's peak starts from its parent's, so the report is started by a small process.
_PEAK_OF_CHILD = """
import resource, subprocess, sys, time
began = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, check=True)
print(time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)
"""


def _report_cost(setting: Setting, folder: Path) -> list[float]:
    report = [str(setting.build / "gpuleak"), "report", str(folder)]
    figures = subprocess.check_output([sys.executable, "-S", "-c", _PEAK_OF_CHILD, *report])
    return [float(word) for word in figures.split()]


def boundaries(setting: Setting, device: str) -> Iterator[Row]:
    def sweep(runs: int, kind: str, variables: dict[str, str]) -> list[float]:
        command = [sys.executable, HERE / "many_runs.py", device, str(runs), kind]
        done = subprocess.run(command, env={**os.environ, **variables}, capture_output=True)
        if done.returncode:
            raise SystemExit(f"bench: many_runs.py failed:\n{done.stderr.decode()}")
        return [float(word) for word in done.stdout.split()]

    sizes = (1_000, 10_000) if setting.quick else (10_000, 100_000)
    rows = []
    # On a GPU only the check against PyTorch's count is new, and that does not grow.
    for kind in ("clean", "leaking") if device == "cpu" else ("clean",):
        for runs in sizes if device == "cpu" else sizes[:1]:
            folder = setting.scratch / f"{device}-{kind}-{runs}"
            bare = sweep(runs, kind, {})
            ours = sweep(runs, kind, setting.preload(run_function="trial", out=str(folder)))
            journal = sum(path.stat().st_size for path in folder.glob("*.jsonl"))
            report_seconds, report_memory = _report_cost(setting, folder)
            for title, unit, value in (
                ("added time per run", "ms", 1e3 * (ours[0] - bare[0]) / runs),
                ("added memory", "MiB", (ours[1] - bare[1]) / MIB),
                ("journal", "MiB", journal / MIB),
                ("gpuleak report, time", "s", report_seconds),
                ("gpuleak report, memory", "MiB", report_memory / MIB),
            ):
                title = f"tiny runs on {device}: {title}"
                rows.append(figure(title, f"{runs:,} {kind} runs", unit, [value]))
    yield from sorted(rows, key=lambda row: row["benchmark"])
