"""Holders inside real libraries are recognised, and the remedy that is printed works."""

import sys
import textwrap

import pytest

from support.releases import releases
from support.remedies import check_remedy
from support.wandb_server import hurried

GATE = ("--fail-on-leak", "--run-function", "train")

LEFT_IN_MID_EPOCH = """
    import accelerate
    class Collator:
        def __init__(self, model):
            self.model = model
        def __call__(self, rows):
            return torch.tensor(rows)
    def trial(i):
        loader = torch.utils.data.DataLoader(range(9), collate_fn=Collator(build()))
        for _ in accelerate.Accelerator(cpu=True).prepare(loader):
            break
    """
MODEL_CARD = """
    import sentence_transformers as st
    from sentence_transformers.models import Dense
    def trial(i):
        model = st.SentenceTransformer(modules=[Dense(64, 64)], device="cpu")
        model[0].tokenizer = None
        arguments = st.SentenceTransformerTrainingArguments("out", report_to=[], use_cpu=True)
        st.SentenceTransformerTrainer(model, arguments)
    """


def code_in(advice):
    return "\n".join(line[4:] for line in advice.split("\n") if line.startswith("    "))


def only_holder(result, key):
    (holder,) = result["holders"]
    assert holder["key"] == key, holder
    assert not result["unexplained"]
    return holder


def test_todays_accelerate_sentence_transformers_and_torch_compile(program):
    reused = """
        import accelerate
        accelerator = accelerate.Accelerator(cpu=True)
        def trial(i):
            model = build()
            fit(*accelerator.prepare(model, torch.optim.AdamW(model.parameters())))
        """
    compiled = """
        def trial(i):
            model = build()
            weight = model[0].weight.detach()
            def backend(graph, inputs):
                return lambda *args: inputs and graph(*args)
            torch.compile(lambda x: x @ weight, backend=backend)(torch.ones(i, 64))
        """
    scenarios = {
        "reused": [reused, "paste"],
        "upgraded": [LEFT_IN_MID_EPOCH, None],
        "card": [MODEL_CARD, "paste"],
        "compiled": [compiled, "paste"],
    }
    results = program("scenarios.py", torch=True, stdin=scenarios)
    holder = only_holder(results["reused"], "accelerate Accelerator")
    assert holder["runs"] == 6 and holder["frees_bytes"] == holder["bytes"]
    assert results["reused"]["left"] == 0
    assert results["upgraded"]["holders"] == []
    assert only_holder(results["card"], "sentence-transformers model card")["gc_helps"]
    assert results["card"]["left"] == 0
    assert only_holder(results["compiled"], "torch.compile caches")["runs"] == 6
    assert results["compiled"]["left"] == 0


def test_old_accelerate_and_sentence_transformers(program):
    scenarios = {"mid-epoch": [LEFT_IN_MID_EPOCH, None], "card": [MODEL_CARD, "paste"]}
    old = releases("before-the-fixes").values()
    results = program("scenarios.py", torch=True, stdin=scenarios, path=old)
    holder = only_holder(results["mid-epoch"], "accelerate GradientState")
    assert holder["runs"] == 6 and ".collate_fn.model" in holder["path"]
    assert only_holder(results["card"], "sentence-transformers model card")["gc_helps"]
    assert results["card"]["left"] == 0


@pytest.mark.usefixtures("device_buffers", "wandb_server")
def test_a_failed_run_under_wandbs_agent(sweep):
    source = """
        import traceback
        import wandb
        from device_buffers import DeviceBuffer
        def train():
            wandb.init()
            model = DeviceBuffer()
            print("trained", wandb.config.n)
            if wandb.config.n == 1:
                raise ValueError("diverged")
        # remedy
        sweep = wandb.sweep({"method": "grid", "parameters": {"n": {"values": [1, 2, 3]}}})
        wandb.agent(sweep, train, count=3)
        """
    source = hurried(textwrap.dedent(source))
    leaking = sweep(source, "--fail-on-leak")
    (leak,) = leaking.findings("leak")
    assert {"._exceptions", "local model"} <= set(leak["held_by"])
    assert leak["held_by"][leak["cut"] - 1] == "._exceptions"
    source = source.replace("# remedy", code_in(leak["advice"]))
    repaired = sweep(source.replace("sweep, train", "sweep, guarded_train"), "--fail-on-leak")
    check_remedy("wandb", leaking, repaired, output="trained .*")
    assert (repaired.exit_code, repaired.verdicts) == (0, [])


@pytest.mark.usefixtures("device_buffers")
def test_optunas_failed_and_pruned_trials(sweep):
    source = """
        import gc, optuna
        from device_buffers import DeviceBuffer
        gc.set_threshold(10**6)
        def train(trial):
            model = DeviceBuffer()
            raise optuna.TrialPruned if trial.number % 2 else ValueError
        optuna.create_study().optimize(train, n_trials=5, catch=ValueError)
        """
    (cycle,) = sweep(source, *GATE).report["findings"]
    (edit,) = cycle["edits"]
    assert cycle["verdict"] == "cycle" and edit["after"].endswith(", gc_after_trial=True)")
    repaired = sweep(source.replace(edit["before"], edit["after"]), *GATE)
    assert (repaired.exit_code, repaired.verdicts) == (0, [])


@pytest.mark.usefixtures("device_buffers")
def test_hydras_results_and_failures(sweep):
    source = """
        import traceback, hydra
        from device_buffers import DeviceBuffer
        def train(config):
            model = DeviceBuffer()
            print("trained", config.n)
            if config.n == 2:
                raise ValueError
            return RESULT
        REMEDY
        hydra.main(version_base=None)(guarded)()
        """
    source, args = textwrap.dedent(source), ["--multirun", "+n=1,2,3,4,5"]
    leaking = source.replace("RESULT", "model").replace("REMEDY", "guarded = train")
    before = sweep(leaking, *GATE, args=args)
    (leak,) = before.report["findings"]
    assert leak["verdict"] == "leak" and "Hydra keeps" in leak["advice"]
    guarded = """
        def guarded(config):
            try:
                return train(config)
            except Exception as error:
                traceback.clear_frames(error.__traceback__)
                raise
        """
    repaired = source.replace("RESULT", "0.5").replace("REMEDY", textwrap.dedent(guarded))
    outcome = sweep(repaired, *GATE, args=args)
    check_remedy("Hydra", before, outcome, output="trained .*")
    assert outcome.verdicts == []


@pytest.mark.usefixtures("device_buffers")
def test_what_tests_record(sweep):
    source = """
        import pytest
        from device_buffers import DeviceBuffer
        def train(record):
            output = DeviceBuffer()
            record("output", VALUE)
            print("size", output.size)
        @pytest.mark.parametrize("number", range(4))
        def test_it(record_property, number):
            train(record_property)
        """

    def run(value):
        script = sweep.write("test_it.py", source.replace("VALUE", value))
        command = [sys.executable, "-B", "-m", "pytest", "-s", script]
        return sweep(command, *GATE, env={"PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1})

    before = run("output")
    assert before.findings("leak")[0]["advice"].startswith("pytest keeps each test's item")
    assert "__loader__" not in before.stderr
    check_remedy("pytest's items", before, run("output.size"), output="size .*")


def test_logged_text_holds_nothing(program):
    source = """
        import logging.handlers
        logger = logging.getLogger("app")
        logger.addHandler(logging.handlers.BufferingHandler(100))
        def trial(i):
            value = Model()
            try:
                raise ValueError
            except ValueError:
                LOG
        """

    def play(code):
        scenario = [source.replace("LOG", code.replace("\n", "; ")), None]
        return program("scenarios.py", stdin={"log": scenario})["log"]

    holder = only_holder(play('logger.exception("failed")'), "logging LogRecord")
    assert "traceback.format_exc()" in holder["advice"]
    assert play('logger.error("%s %s", str(value), traceback.format_exc())')["holders"] == []


def test_ipythons_history_and_last_error(program):
    assert program("notebook.py") == 0, "The result of why() in Out holds nothing."
