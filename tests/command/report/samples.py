"""Reports as the judge hands them over, and a way to gate and render them."""

import collections
import json
import os
import subprocess

from support.paths import built

MIB = 1 << 20
GIB = 1 << 30
PACKAGES = "/opt/env/lib/python3.12/site-packages"
TEXT_OUTPUTS = ("terminal", "junit", "annotations", "summary", "html")

# What each output might mistake for its own syntax.
HOSTILE = (
    "</script></pre><img src=x onerror=alert(1)><!-- ]]> &amp; \"q\" 'q' `c` **b** [l](u) %0A %s "
    "{{view}} ../../up \x1b[2J\x1b]0;t\x07\x9b1m \u202eover \uffff\r\n\n::error::x\n##[error]x 漢字"
)


def run_driver(output, report, fail_on="", suppressions=None, *, env=None, **keywords):
    command = [built("tests/command/report/render_report"), output, fail_on]
    inherited = {k: v for k, v in os.environ.items() if k not in ("COLUMNS", "NO_COLOR")}
    return subprocess.run(
        command + ([suppressions] if suppressions else []),
        input=json.dumps(report, ensure_ascii=False).encode(errors="surrogateescape"),
        env={**inherited, **(env or {})},
        timeout=60,
        check=False,
        **{"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **keywords},
    )


def render(output, report, *arguments, **keywords):
    done = run_driver(output, report, *arguments, **keywords)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


def gated(report, *arguments):
    return json.loads(render("json", report, *arguments))


def frame(function="train", file="train.py", line=41):
    return {"function": function, "file": file, "line": line, "library": file.startswith(PACKAGES)}


def run(index, **changes):
    return {
        "id": f"r{index}",
        "name": f"warm-sweep-{index + 1}",
        "status": "finished",
        "tool": "wandb",
        "inferred": False,
        "params": {"lr": 10 ** -(2 + index % 7 / 3), "batch_size": 16 << index % 3, "epochs": 3},
        "labels": {"wandb": f"r{index}"},
        "peak_bytes": 2 * GIB + index % 3 * 200 * MIB,
        "carried_bytes": 0,
        "reserve_bytes": 3 * GIB,
        "outlived": [],
        **changes,
    }


def finding(verdict="leak", runs=6, per_run=1239 * MIB, **changes):
    timeline = [[i, per_run * (i + 1)] for i in range(runs)] if verdict == "leak" else None
    return {
        "verdict": verdict,
        "fingerprint": "9f2c41d07a6be813",
        "memory": "device",
        "device": 0,
        "bytes": per_run * runs if timeline else per_run,
        "bytes_per_run": per_run,
        "runs": [f"r{i}" for i in range(runs)],
        "held_by": ["__main__.results", "[*]", ".optimizer", "AdamW"],
        "allocated_at": [frame(), frame("_run_job", f"{PACKAGES}/wandb/agents/pyagent.py", 306)],
        "allocated_inside": [
            frame("_init_group", f"{PACKAGES}/torch/optim/adam.py", 175),
            frame("step", f"{PACKAGES}/torch/optim/adam.py", 236),
            frame("train", f"{PACKAGES}/transformers/trainer.py", 2325),
        ],
        "advice": "Keep only what you need in `results`. gc.collect() will not free this.",
        "timeline": timeline or [[0, per_run]],
        **changes,
    }


def report(*findings, runs=6, **changes):
    return {
        "format": 1,
        "sweep": "k3x9q2",
        "tolerance_bytes": MIB,
        "memory": "device",
        "blind_spots": [],
        "unjudged_because": [],
        "runs": [run(i) for i in range(runs)],
        "findings": list(findings),
        "out_of_memory": [],
        **changes,
    }


def leaking(runs=6, per_run=1239 * MIB):
    leak = finding(
        runs=runs,
        per_run=per_run,
        notes=[f"list, {runs} items", "Trainer", "", ""],
        cut=1,
        frees_bytes=runs * per_run,
        exhausts_at_run=2 * runs - 1,
        contains=[
            {"what": "optimizer state", "bytes": runs * per_run * 2 // 3},
            {"what": "BertModel weights", "bytes": runs * per_run // 3},
        ],
    )
    kept = finding("kept", 1, 64 * MIB, fingerprint="0" * 16, held_by=["native", "cuBLAS"])
    sample = report(leak, kept, runs=runs)
    for index, each in enumerate(sample["runs"]):
        each["carried_bytes"] = index * per_run
        each["peak_bytes"] += index * per_run
        group = {"count": 4, "bytes": per_run, "memory": "device", "allocated_at": [frame()]}
        each["outlived"] = [group]
    return sample


def checkpoints(seconds):
    """Times on a lengthening schedule, as a process takes them."""
    return [round(seconds * (i / 40) ** 2, 3) for i in range(41)]


def growing(seconds=600, per_second=3 * MIB, **changes):
    """A leak inside one run, or with no runs."""
    fields = {
        "within_run": True,
        "bytes": seconds * per_second,
        "bytes_per_second": per_second,
        "over_time": [[at, int(at * per_second)] for at in checkpoints(seconds)],
        "held_by": ["__main__.total", ".grad_fn", "autograd graph"],
        "cut": 0,
        "allocated_at": [frame("<module>", line=14)],
        "advice": "train.py:14 keeps each loss with its graph.",
        "timeline": [],
    }
    return finding(runs=0, per_run=0, **{**fields, **changes})


def training(**changes):
    """One job that keeps 3 MiB a step."""
    leak = growing(bytes_per_step=3 * MIB, exhausts_in_seconds=840)
    leak["runs"] = ["r0"]
    sample = report(leak, runs=1, **changes)
    sample["runs"][0].update(inferred=True, tool="process", started_at_seconds=0.25)
    sample["runs"][0]["peak_bytes"] = 3 * GIB
    sample["over_time"] = [[at, held + (GIB if at else 0)] for at, held in leak["over_time"]]
    return sample


def holder(steps, size, *contains, **changes):
    """One of the largest holders of a job that passed."""
    parts = [{"what": what, "bytes": size // len(contains)} for what in contains]
    fields = {"held_by": steps, "contains": parts, "timeline": [], "advice": "", **changes}
    return finding("kept", 0, size, **fields)


def healthy():
    """One flat job, whose model was deleted by only one of its names."""
    sample = report(
        holder(["__main__.optimizer", "AdamW"], 836 * MIB, "AdamW optimizer state"),
        holder(
            ["__main__.trainer", ".model", "BertModel"],
            836 * MIB,
            "BertModel weights",
            "gradients",
            also_held_by=[["__main__.callbacks", "[*]", ".model", "BertModel"]],
        ),
        holder(["__main__.recent", "[*]"], 300 * MIB, bounded_by="a deque of at most 300 items"),
        holder(["native"], 64 * MIB),
        runs=1,
    )
    sample["runs"][0].update(inferred=True, tool="process", started_at_seconds=0)
    sample["over_time"] = [[at, int(min(at / 30, 1) * 2036 * MIB)] for at in checkpoints(900)]
    return sample


def server():
    """A week of serving, with two leaks, a cache that is full, and no runs."""
    week = 7 * 86400
    sessions = growing(week, 9000, held_by=["app.sessions", "[*]"], exhausts_in_seconds=10**6)
    native = growing(week, 2500, held_by=["native"], fingerprint="1" * 16, cut=None)
    cache = holder(["app.embed", "[*]"], 2 * GIB, bounded_by="an lru_cache of 512 results")
    cache["over_time"] = [[at, int(min(at / 80_000, 1) * 2 * GIB)] for at in checkpoints(week)]
    parts = zip(*(each["over_time"] for each in (sessions, native, cache)), strict=True)
    total = [
        [rows[0][0], 13 * GIB + i * 7 % 5 * 60 * MIB + sum(held for _, held in rows)]
        for i, rows in enumerate(parts)
    ]
    return report(sessions, cache, native, runs=0, still_running=True, over_time=total)


def timed_sweep(runs=6, per_run=1239 * MIB):
    """leaking(), with times: each run takes 100 seconds, and leaks in its first ten."""
    sample = leaking(runs, per_run)
    for index, each in enumerate(sample["runs"]):
        each["started_at_seconds"] = 20 + 100 * index
    leak, kept = sample["findings"]
    leak["over_time"] = [
        [20 + 100 * index + after, per_run * (index + (after > 0))]
        for index in range(0, runs, 1 + runs // 100)
        for after in (0, 10, 99)
    ]
    kept["over_time"] = [[20, 0], [30, kept["bytes"]]]
    sample["over_time"] = [[0, 0]] + [[at, held + GIB] for at, held in leak["over_time"]]
    return sample


def out_of_memory():
    return {
        "run": "r5",
        "device": 0,
        "requested_bytes": 2 * GIB,
        "capacity_bytes": 16 * GIB,
        "this_run_bytes": 3 * GIB,
        "earlier_runs_bytes": 9 * GIB,
        "setup_bytes": 512 * MIB,
        "reserve_bytes": GIB,
        "other_bytes": 700 * MIB,
        "limit_bytes": 15 << 30,
        "allocated_at": [frame("forward", "model.py", 7)],
        "holders": [
            {
                "held_by": ["__main__.results", "[*]", "Trainer"],
                "bytes": 9 * GIB,
                "advice": "Keep scores, not trainers.",
                "contains": [{"what": "optimizer state", "bytes": 6 * GIB}],
            }
        ],
    }


def piece(mib, what, line, held_by=(), function="train", module="", file="train.py"):
    library = [
        frame(name, f"{PACKAGES}/torch/nn/modules/module.py", 1700) for name in ("call", "wrap")
    ]
    stack = [frame(function, file, line), *library, frame("<module>", file, 90)]
    fields = {"what": what, "held_by": list(held_by), "module": module}
    return {"bytes": mib * MIB, **fields, "stack": stack}


def step(batch=1, shift=0):
    """The pieces of a training's peak. `shift` moves its lines."""
    return [
        piece(2048 * batch, "saved activations", 19 + shift, module="Attention"),
        piece(2000, "optimizer state", 25 + shift, ["__main__.optimizer", "AdamW"]),
        piece(1400 * batch, "tensors", 19 + shift, ["train()", "local outputs"]),
        piece(1024 * batch, "saved activations", 20 + shift, module="Linear"),
        piece(1000, "weights", 8 + shift, ["__main__.model", "Llama"], "build"),
        piece(700 * batch, "in flight", 24 + shift),
    ]


def saving(mib=1400, name="outputs", line=19, before="    outputs = model(batch)"):
    after = f"{before}\n    del {name}"
    return {
        "bytes": mib * MIB,
        "held_by": ["train()", f"local {name}"],
        "stored_at": {"file": "train.py", "line": line, "function": "train"},
        "advice": f"`{name}` is not read again.",
        "edits": [{"file": "train.py", "line": line, "before": before, "after": after}],
    }


def peak(pieces=None, **changes):
    pieces = sorted(step() if pieces is None else pieces, key=lambda each: -each["bytes"])
    frames, kinds = [], collections.Counter()
    for each in pieces:
        kinds[each["what"]] += each["bytes"]
        frames += [one for one in each["stack"] if one not in frames]
    return {
        "memory": "device",
        "device": 0,
        "pid": 7,
        "step": 2,
        "at_seconds": 450,
        "bytes": kinds.total(),
        "at": [frame(line=24)],
        "contains": [{"what": what, "bytes": size} for what, size in kinds.most_common()],
        "pieces": [{**each, "stack": list(map(frames.index, each["stack"]))} for each in pieces],
        "frames": frames,
        "over_time": [[at, kinds.total() * 9 // 10] for at in checkpoints(900)[1:]],
        **changes,
    }


def full_peak(**changes):
    options = [{"bytes": 2500 * MIB, "advice": "Use gradient checkpointing."}]
    fields = {"avoidable": [saving()], "trade_offs": options, "batch_percent": 1467}
    return peak(**{**fields, "capacity_bytes": 80 * GIB, "run": "r0", **changes})


def ran_out():
    """A job with no leak, whose batch is too large."""
    in_use = full_peak(batch_percent=70, at_seconds=900, over_time=[])
    event = {**out_of_memory(), "run": "r0", "in_use": in_use}
    return {**healthy(), "crashed": True, "out_of_memory": [event], "peaks": [full_peak()]}


def everything():
    """Each verdict, and each optional field."""
    sample = leaking()
    cycle = finding(
        "cycle",
        per_run=510 * MIB,
        fingerprint="1" * 16,
        held_by=["Trainer", ".model", ".model_card_data", ".trainer"],
        notes=["", "SentenceTransformer", "ModelCardData", "Trainer"],
        cut=3,
        also_held_by=[["GradientState._shared_state", "[*]", ".collate_fn", ".model"]],
        frees_bytes=0,
        gc_helps=True,
        ranks=[0, 1],
        advice="Cut the link when the run ends:\n    if trainer.model is not None:\n"
        "        trainer.model.model_card_data.trainer = None\nThen run again.",
    )
    orphan = finding(
        "orphan",
        1,
        1634 * MIB,
        fingerprint="2" * 16,
        held_by=["native", "process 4242"],
        allocated_at=[],
        allocated_inside=[],
        process={"pid": 4242, "host": "node7", "command": "python worker.py", "ended": False},
        advice="End it with `kill 4242`.",
        timeline=[[4, 1634 * MIB]],
    )
    late = finding("late", per_run=400 * MIB, fingerprint="3" * 16, held_by=["__main__.model"])
    cpu = finding(per_run=9 * MIB, memory="cpu", fingerprint="4" * 16)
    sample["findings"][1:1] = [orphan, cycle, late, cpu]
    sample["findings"] += healthy()["findings"]
    sample["runs"][5].update(status="failed", inferred=True)
    sample["out_of_memory"] = [out_of_memory(), {**out_of_memory(), "in_use": full_peak()}]
    sample["peaks"] = [full_peak(rank=0), peak(device=1, rank=1, sampled=True)]
    sample["blind_spots"] = ["JAX takes one arena. Set `XLA_PYTHON_CLIENT_ALLOCATOR=platform`."]
    return sample


def unjudged():
    reason = "No runs were found. Name the function that is one run with --run-function."
    return report(runs=0, blind_spots=[reason], unjudged_because=[reason])


def crowded(findings=500):
    each = (
        finding(("leak", "late")[i % 2], fingerprint=f"{i:016x}", held_by=[f"cache{i}", "[*]"])
        for i in range(findings)
    )
    return report(*each, out_of_memory=[out_of_memory()] * findings)


def hostile(text=HOSTILE):
    """everything(), with `text` in each string that a user's program can choose."""
    fixed = ("verdict", "memory", "status", "fingerprint")

    def spoil(value, key=None):
        if key == "params":
            return {text: text, "__proto__": text, "constructor": None, "on": True}
        if isinstance(value, dict):
            return {name: spoil(member, name) for name, member in value.items()}
        if isinstance(value, list):
            return [spoil(item) for item in value]
        return value + text if isinstance(value, str) and key not in fixed else value

    return spoil(everything())


def books(device=0, pid=7, reconciled=True, tensors=2 * GIB, **changes):
    parts = {"tensors": tensors, "cache": 420 * MIB, "held_reserve": 96 * MIB}
    parts |= {"libraries": 193 * MIB, "remainder": 590 * MIB if reconciled else 0}
    fields = {"pid": pid, "device": device, "at_seconds": 600, "reconciled": reconciled}
    return {**fields, "bytes": sum(parts.values()), "parts": parts, **changes}
