"""An edit cures, costs no time in each step, and is withdrawn if the job shows it to be wrong."""

import contextlib
import textwrap

import pytest

from python.advice.running import apply_patch, run_each
from support.sweep import Sweep

HEAD = """import copy, gc, importlib, pprint, weakref
import torch
torch.manual_seed(0)
gc.set_threshold(10**6)
weight = torch.randn(1024, requires_grad=True)
def hide(function):
    "The source shows only a call of pprint(), which is known to be harmless."
    vars(pprint).update(pprint=function)
"""
FOLDS = """
    class Trainer:
        def __init__(self):
            self.loop = [self]
    def trial(trainer, model):
        trainer.model, model.trainer = model, [trainer]
        model.state = torch.ones(1 << 20)
        print(model.weight.sum().item())
    for fold in range(5):
        TOP
        trainer = Trainer()
        model = torch.nn.Linear(16, 16)
        trial(trainer, model)
    """
STEPS = """
    class Record:
        def __init__(self):
            self.values = torch.ones(1 << 14)
            self.itself = self
    def trial():
        for _ in range(STEPS):
            Record()
    for _ in range(RUNS):
        trial()
    """
GRAPHS = """
    def main():
        kept = []
        def trial():
            kept.append((torch.randn(512, 1024) * weight).mean())
        for _ in range(5):
            trial()
        pprint.pprint(kept)
    hide(lambda kept: LATER)
    main()
    """
VIEWS = """
    def main():
        kept = []
        def trial():
            kept.append(torch.randn(512, 1024)[0])
        for _ in range(5):
            trial()
        pprint.pprint(kept)
    storages = []
    def later(kept):
        storages.extend(weakref.ref(each.untyped_storage()) for each in kept)
        LATER
    hide(later)
    main()
    print("alive:", sum(each() is not None for each in storages))
    """
OPAQUE = """
    class Output:
        def __init__(self, value):
            self.value = value
    def main():
        kept = []
        def trial():
            kept.append(Output((torch.randn(512, 1024) * weight).mean()))
        for _ in range(5):
            trial()
        LATER
    main()
    """
LATE = """
    def trial():
        return torch.nn.Linear(1024, 512)
    SETUP
    for _ in range(4):
        print(READ)
        model = trial()
    """
PROGRAMS = {
    "folds": FOLDS.replace("TOP", "print(fold)"),
    "folds_collected": FOLDS.replace("TOP", "gc.collect()"),
    "steps": STEPS.replace("STEPS", "400").replace("RUNS", "1"),
    "steps_in_runs": STEPS.replace("STEPS", "40").replace("RUNS", "4"),
    "steps_in_calls": STEPS.replace("STEPS", "40").replace("RUNS", "0") + "trial();" * 4,
    "copies_in_steps": """
        model = torch.nn.Linear(128, 128)
        def trial():
            for _ in range(40):
                fast = copy.deepcopy(model)
                fast.itself = [fast]
        for _ in range(4):
            trial()
        """,
    "layers": """
        def build():
            layers = []
            for _ in range(4):
                layers.append(torch.nn.Linear(512, 512))
            net = torch.nn.Sequential(*layers)
            return net
        def trial():
            net = build()
            net.itself = [net]
        for _ in range(4):
            trial()
        """,
    "collection_not_reached": """
        def trial():
            net = torch.nn.Linear(1024, 1024)
            net.itself = [net]
        def tidy():
            gc.collect()
        trial(); trial(); trial(); trial()
        """,
    "returned_sum": """
        def trial(count):
            total = 0
            for _ in range(count):
                total += (torch.randn(256, 1024) * weight).mean()
            return total / count, count
        for count in (2, 4, 6, 8, 10):
            score, _ = trial(count)
            print(score.item())
        """,
    "seen_by_dir": LATE.replace("SETUP", "").replace("READ", '"model" in dir()'),
    "seen_by_a_generator": LATE.replace(
        "SETUP", "model, seen = None, enumerate(model is None for _ in range(4))"
    ).replace("READ", "next(seen)"),
    "opaque_loaded": OPAQUE.replace(
        "LATER", 'kept or torch.nn.Linear(1, 1).load_state_dict(torch.load("weights.pt"))'
    ),
    "graphs_read": GRAPHS.replace("LATER", "sum(kept).item()"),
    "graphs_differentiated": GRAPHS.replace("LATER", "sum(kept).backward(retain_graph=True)"),
    "views_read": VIEWS.replace("LATER", "sum(kept)"),
    "views_written": VIEWS.replace("LATER", "[each.zero_() for each in kept]"),
    "opaque_read": OPAQUE.replace("LATER", "print(kept[0].value.item())"),
    "opaque_differentiated": OPAQUE.replace(
        "LATER", 'vars(torch.Tensor)["back" + "ward"](kept[0].value, retain_graph=True)'
    ),
    "another_type": """
        kept = []
        def trial(i):
            value = (torch.randn(512, 1024) * weight).mean()
            kept.append(value)
        for i in range(6):
            if i == 5:
                setattr(torch.Tensor, "mean", lambda _: 0.5)
            trial(i)
        print([float(each) for each in kept])
        """,
    "plugin": """
        kept = []
        def trial():
            kept.append((torch.randn(512, 1024) * weight).mean())
        for _ in range(5):
            trial()
        importlib.import_module("".join(["the_", "plugin"]))
        """,
}
PLUGIN = "import __main__\nprint([each.requires_grad for each in __main__.kept])"


@pytest.fixture(scope="module")
def jobs(tmp_path_factory):
    """{name: (its script, its findings, its output, and the outcome after its patch or None)}"""
    with contextlib.closing(Sweep(tmp_path_factory.mktemp("edits"))) as sweep:
        sweep.write("the_plugin.py", PLUGIN)
        scripts = [
            sweep.write(f"{name}.py", HEAD + textwrap.dedent(text))
            for name, text in PROGRAMS.items()
        ]
        before = run_each(sweep, "torch", scripts)
        findings = {script: before[script].report["findings"] for script in scripts}
        edited = [script for script in scripts if any("edits" in f for f in findings[script])]
        for script in edited:
            apply_patch(sweep, script.with_suffix(""))
        after = run_each(sweep, "torch", edited)
    return {s.stem: (s, findings[s], before[s].stdout, after.get(s)) for s in scripts}


@pytest.mark.parametrize("name", ["folds", "folds_collected"])
def test_a_collection_comes_once_and_after_the_variables_are_dropped(jobs, name):
    script, findings, printed, after = jobs[name]
    assert "cycle" in [finding["verdict"] for finding in findings]
    assert "    trainer = None\n    model = None\n    gc.collect()\n" in script.read_text()
    assert script.read_text().count("gc.collect()") == 1
    assert (after.exit_code, after.stdout) == (0, printed)


def test_a_collection_that_may_not_have_run_is_not_said_to_have(jobs):
    (cycle,) = [each for each in jobs["collection_not_reached"][1] if each["verdict"] == "cycle"]
    assert "too early, too late or not at all" in cycle["advice"]


@pytest.mark.parametrize("name", ["steps", "steps_in_runs"])
def test_between_steps_the_link_is_named_and_nothing_is_collected(jobs, name):
    _, findings, _, after = jobs[name]
    (cycle,) = [finding for finding in findings if finding["verdict"] == "cycle"]
    assert after is None
    assert "cut the marked link, `Record.itself`" in cycle["advice"]
    assert "gc.collect()" not in cycle["advice"]


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("steps_in_calls", "cycle"),
        ("copies_in_steps", "cycle"),
        ("seen_by_dir", "late"),
        ("seen_by_a_generator", "late"),
    ],
)
def test_no_edit_that_would_cost_or_be_seen(jobs, name, verdict):
    _, findings, _, after = jobs[name]
    assert verdict in [finding["verdict"] for finding in findings] and after is None


@pytest.mark.parametrize(
    ("name", "edited"),
    [
        ("layers", "    gc.collect()\n    trial()\n"),
        ("returned_sum", "* weight).mean().detach()\n"),
        ("opaque_loaded", "@torch.no_grad()"),
    ],
)
def test_the_edit_is_where_it_cures(jobs, name, edited):
    script, _, printed, after = jobs[name]
    assert edited in script.read_text()
    assert (after.exit_code, after.stdout) == (0, printed)


@pytest.mark.parametrize(
    ("harmless", "harmful"),
    [
        ("graphs_read", "graphs_differentiated"),
        ("views_read", "views_written"),
        ("opaque_read", "opaque_differentiated"),
    ],
)
def test_the_job_has_a_veto_after_the_last_search(jobs, harmless, harmful):
    _, _, printed, after = jobs[harmless]
    assert (after.exit_code, after.stdout) == (0, printed)
    _, findings, _, after = jobs[harmful]
    assert findings[0]["verdict"] == "leak" and "stored_at" in findings[0] and after is None


def test_a_witness_keeps_no_memory_alive(jobs):
    assert jobs["views_read"][2] == "alive: 0\n"


def test_a_type_that_only_the_job_shows_is_allowed_for(jobs):
    script, _, printed, after = jobs["another_type"]
    assert "if torch.is_tensor(value) else value" in script.read_text()
    assert (after.exit_code, after.stdout) == (0, printed)


def test_a_module_that_is_imported_at_the_end_is_read_too(jobs):
    _, findings, _, after = jobs["plugin"]
    assert findings[0]["verdict"] == "leak" and after is None
