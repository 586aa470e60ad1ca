"""Runs are inferred from what a loop repeats, with and without the ends that 3.12 reports."""

import sys
import textwrap

import pytest

IMPORTS = "job"
HEADER = "import copy, gc, threading, torch\nfrom job import *\n"
# With no monitoring tool to be had, gpuleak is left with what Python 3.10 and 3.11 offer.
UNMONITORED = """import sys
for tool in (3, 4) if sys.version_info >= (3, 12) else ():
    sys.monitoring.use_tool_id(tool, "taken")
"""

# name: (runs, script), with LEAK true in one twin and false in the other.
TWINS = {
    "function": (5, "for lr in range(5): train(LEAK)"),
    "comprehension": (4, "scores = [train(LEAK) for _ in range(4)]"),
    "nested_loops": (6, "for a in range(2):\n for b in range(3):\n  train(LEAK)"),
    "unrolled": (4, "train(LEAK)\ntrain(LEAK)\ntrain(LEAK)\ntrain(LEAK)"),
    "map": (4, "list(map(train, [LEAK] * 4))"),
    "pretraining_first": (4, "base = build()\nfit(base)\nfor _ in range(4): train(LEAK)"),
    "thread_per_run": (
        4,
        """
        for _ in range(4):
            thread = threading.Thread(target=train, args=(LEAK,))
            thread.start()
            thread.join()
        """,
    ),
    "k_fold": (
        5,
        """
        data = batch(5000)
        for fold in range(5):
            held_out = data[fold::5].clone()
            model = build()
            optimizer = torch.optim.Adam(model.parameters())
            for epoch in range(3):
                step(model, optimizer)
                model.eval()
            best = build()
            best.load_state_dict(model.state_dict())
            with torch.no_grad():
                predictions = best(held_out)
            if LEAK:
                kept.append(predictions)
            del held_out, model, optimizer, best, predictions
        """,
    ),
    "data_before_the_model": (
        3,
        """
        def trial():
            data = batch(2000)
            if LEAK:
                kept.append(data)
            fit(build())
        for _ in range(3):
            trial()
        """,
    ),
    "gans": (
        4,
        """
        def make():
            model = build()
            return model, torch.optim.Adam(model.parameters())
        def trial():
            generator, discriminator = make(), make()
            for _ in range(2):
                step(*generator), step(*discriminator)
            if LEAK:
                kept.append(generator)
        for _ in range(4):
            trial()
        """,
    ),
    "rebuilt_optimizer": (
        4,
        """
        def trial():
            model = build()
            for lr in (0.1, 0.01, 0.001):
                fit(model, lr)
            if LEAK:
                kept.append(model)
        for _ in range(4):
            trial()
        """,
    ),
    "teacher_then_student": (
        4,
        """
        def trial():
            teacher = build().eval()
            teacher(batch())
            train(LEAK)
        for _ in range(4):
            trial()
        """,
    ),
    "copies_of_one_model": (
        4,
        """
        base = build()
        def trial():
            model = copy.deepcopy(base)
            fit(model)
            if LEAK:
                kept.append(model)
        for _ in range(4):
            trial()
        """,
    ),
    "heads_on_a_frozen_body": (
        4,
        """
        body = build().requires_grad_(False)
        def trial():
            model = torch.nn.Sequential(body, build())
            fit(model)
            if LEAK:
                kept.append(model)
        for _ in range(4):
            trial()
        """,
    ),
    "bare_tensors": (
        4,
        """
        def trial():
            image = torch.randn(1 << 20, requires_grad=True)
            optimizer = torch.optim.SGD([image], lr=0.001)
            image.sum().backward()
            optimizer.step()
            if LEAK:
                kept.append(image)
        for _ in range(4):
            trial()
        """,
    ),
    "evaluation": (
        3,
        """
        weights = build().state_dict()
        def evaluate():
            model = build()
            model.load_state_dict(weights)
            score = model(batch()).sum()
            kept.append(score if LEAK else score.item())
        for _ in range(3):
            evaluate()
        """,
    ),
    "evaluation_of_pickles": (
        3,
        """
        torch.save(build(), "model.pt")
        def evaluate():
            score = torch.load("model.pt", weights_only=False)(batch()).sum()
            kept.append(score if LEAK else score.item())
        for _ in range(3):
            evaluate()
        """,
    ),
}

# Each keeps more and more memory, on purpose, in what is one run at most.
NOT_SWEEPS = {
    "long_training": """
        model = build()
        optimizer = torch.optim.Adam(model.parameters())
        for epoch in range(12):
            step(model, optimizer)
            kept.append(copy.deepcopy(model).eval())
            kept[-1](batch())
        """,
    "gan": """
        generator = build()
        fit(generator)
        discriminator = build()
        optimizers = [torch.optim.Adam(m.parameters()) for m in (generator, discriminator)]
        for _ in range(12):
            step(generator, optimizers[0]), step(discriminator, optimizers[1])
        """,
    "ensemble": """
        models = [build().eval() for _ in range(5)]
        print(sum(model(batch()) for model in models).shape)
        """,
    "agents": """
        class Agent:
            def __init__(self):
                self.model = build()
                self.model(batch())
                self.optimizer = torch.optim.Adam(self.model.parameters())
        agents = [Agent() for _ in range(5)]
        for agent in agents * 2:
            step(agent.model, agent.optimizer)
        """,
    "growing_model": """
        model = build()
        for task in range(5):
            model.append(build())
            fit(model)
        """,
}

OTHERS = {
    "reset_weights": """
        def main():
            model, results = build(), []
            def trial():
                for layer in model:
                    layer.reset_parameters()
                fit(model)
                results.append(batch(1000))
            for _ in range(4):
                trial()
        main()
        """,
    "data_before_kept_model": """
        def trial(i):
            data = batch(2000)
            model = build()
            fit(model)
            if i == 1:
                kept.append(model)
        for i in range(5):
            trial(i)
        """,
    "failures": """
        def trial(i):
            fit(build())
            assert i % 2
        for i in range(4):
            try:
                trial(i)
            except AssertionError:
                pass
        """,
    "profiled": """
        import sys
        files = set()
        for _ in range(3):
            model = build()
            optimizer = torch.optim.Adam(model.parameters())
            sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
            model.train()
            step(model, optimizer)
            sys.setprofile(None)
        ours = [file.rpartition("/")[2] for file in files if "/gpuleak/_" in file]
        print(any("/torch/optim/" in file for file in files), ours)
        """,
    "compiled": """
        from torch._dynamo.utils import counters
        def forward(model, x):
            scale = torch.nn.Softmax(-1)
            return scale(model.eval()(x))
        def trial():
            model = build()
            optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
            compiled = torch.compile(forward, backend="eager", fullgraph=True)
            compiled(model, batch()).sum().backward()
            optimizer.step()
            torch.utils.swap_tensors(model[0].weight, torch.nn.Parameter(batch()))
        for _ in range(3):
            trial()
            gc.collect()
        print(counters["stats"]["unique_graphs"], dict(counters["graph_break"]))
        torch.compile(lambda: train(False), backend="eager")()
        print([reason for reason in counters["graph_break"] if "gpuleak" in reason])
        """,
}

MODES = {"unmonitored": UNMONITORED}
if sys.version_info >= (3, 12):  # Before that, the two would be the same program.
    MODES["monitored"] = ""
SCRIPTS = {
    **{
        f"{name}-{mode}-{leak}": f"{prelude}{HEADER}LEAK = {leak}\n{textwrap.dedent(text)}\n"
        for name, (_, text) in TWINS.items()
        for mode, prelude in MODES.items()
        for leak in (True, False)
    },
    **{
        f"{name}-{mode}": prelude + HEADER + textwrap.dedent(text)
        for name, text in NOT_SWEEPS.items()
        for mode, prelude in MODES.items()
    },
    **{name: HEADER + textwrap.dedent(text) for name, text in OTHERS.items()},
}

needs_monitoring = pytest.mark.skipif(sys.version_info < (3, 12), reason="needs sys.monitoring")


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", TWINS)
def test_each_pass_is_a_run(scripts, name, mode):
    leaking, clean = (scripts[f"{name}-{mode}-{leak}"] for leak in (True, False))
    for outcome, code in ((leaking, 23), (clean, 0)):
        assert (outcome.exit_code, len(outcome.runs)) == (code, TWINS[name][0]), outcome
        assert all(run["inferred"] for run in outcome.runs)
        assert "inferred" in outcome.stderr
    assert clean.verdicts == (["kept"] if name == "pretraining_first" else []), clean


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("name", NOT_SWEEPS)
def test_one_training_is_not_taken_for_a_sweep(scripts, name, mode):
    outcome = scripts[f"{name}-{mode}"]
    grows = name in ("long_training", "growing_model")
    assert (outcome.exit_code, len(outcome.runs)) == (23 if grows else 0, 1), outcome


def test_a_sweep_that_is_not_recognised_is_judged_by_its_growth(scripts):
    outcome = scripts["reset_weights"]
    assert outcome.exit_code == 23, outcome
    assert outcome.findings("leak")[0]["allocated_at"][1]["function"] == "trial"


@needs_monitoring
def test_the_next_runs_data_is_not_charged_to_this_one(scripts):
    outcome = scripts["data_before_kept_model"]
    assert (outcome.exit_code, outcome.verdicts) == (0, ["kept"]), outcome
    assert [bool(run["outlived"]) for run in outcome.runs] == [False, True, False, False, False]


@needs_monitoring
def test_a_caught_error_fails_its_run(scripts):
    assert [run["status"] for run in scripts["failures"].runs] == ["failed", "finished"] * 2


def test_the_compiler_sees_nothing_of_it(scripts):
    outcome = scripts["compiled"]
    assert outcome.stdout == "1 {}\n[]\n", outcome
    assert (outcome.exit_code, len(outcome.runs)) == (0, 3), outcome


def test_a_training_step_runs_no_python_of_ours_but_its_count(scripts):
    outcome = scripts["profiled"]
    assert (outcome.stdout, len(outcome.runs)) == ("True ['_torch_steps.py']\n", 3)
