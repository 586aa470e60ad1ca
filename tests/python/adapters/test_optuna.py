import pytest

IMPORTS = "job,optuna"

OPTIMIZE = """
import inspect, pickle, optuna
from job import train

def objective(trial):
    lr = trial.suggest_float("lr", 0.001, 0.01)
    trial.suggest_categorical("api_key", ["hunter2"])
    loss = train({leak}, lr)
    if trial.number == 1:
        raise optuna.TrialPruned
    if trial.number == 2:
        raise ValueError("diverged")
    return loss

study = optuna.create_study(study_name="study", sampler=optuna.samplers.RandomSampler(0))
study.optimize(objective, n_trials=6, catch=ValueError, gc_after_trial=True)
print([(t.state.name, t.value, t.params["lr"]) for t in pickle.loads(pickle.dumps(study)).trials])
print(inspect.signature(study.tell), pickle.loads(pickle.dumps(optuna.Study.ask)).__qualname__)
try:
    study.optimize(lambda trial: 1 / 0, n_trials=1)
except ZeroDivisionError as error:
    print(repr(error), error.__context__)
"""

# Two at a time, and in step. Only odd trials leak.
THREADS = """
import threading, optuna
from job import batch, kept

together = threading.Barrier(2)

def objective(trial):
    together.wait()
    data = batch(1024 * (1 + trial.number % 2))
    if {leak} and trial.number % 2:
        kept.append(data)
    together.wait()
    return 0

optuna.create_study().optimize(objective, n_trials=8, n_jobs=2)
"""

ASK_AND_TELL = """
import optuna
from job import train

study = optuna.create_study()
for _ in range(2):
    trial = study.ask()
    study.tell(trial, train({leak}, trial.suggest_float("lr", 0.001, 0.01)))
trial = study.ask()
train({leak})  # Never told.
for trial in reversed([study.ask(), study.ask()]):
    train({leak}, trial.suggest_float("lr", trial.number, trial.number))
    study.tell(trial.number, state=optuna.trial.TrialState.FAIL)
"""

PRUNING = """
import gc, optuna
from job import build, fit

gc.set_threshold(10**6)  # A collection that came by chance would make the garbage only late.

def objective(trial):
    model = build()
    fit(model)
    raise optuna.TrialPruned

optuna.create_study().optimize(objective, n_trials=4, gc_after_trial=not {leak})
"""

TWINS = {"optimize": OPTIMIZE, "threads": THREADS, "ask": ASK_AND_TELL, "pruning": PRUNING}
SCRIPTS = {
    f"{name}-{leak}": text.format(leak=leak)
    for name, text in TWINS.items()
    for leak in (True, False)
}


@pytest.mark.parametrize(
    ("name", "runs"), [("optimize", 7), ("threads", 8), ("ask", 5), ("pruning", 4)]
)
def test_each_trial_is_a_run(scripts, name, runs):
    for leak, code in ((True, 23), (False, 0)):
        outcome = scripts[f"{name}-{leak}"]
        assert outcome.exit_code == code, outcome
        assert sorted(run["id"] for run in outcome.runs) == [str(n) for n in range(runs)]
        assert {run["tool"] for run in outcome.runs} == {"optuna"}


def test_trials_have_their_names_parameters_and_outcomes(scripts):
    outcome = scripts["optimize-True"]
    assert outcome.runs[3]["name"] == "study trial 3"
    assert scripts["ask-True"].runs[0]["name"] == "trial 0"
    assert [list(run["params"]) for run in outcome.runs[:6]] == [["lr"]] * 6
    assert [run["id"] for run in outcome.runs if run["status"] == "failed"] == ["2", "6"]
    assert "hunter2" not in str(outcome.records)


def test_the_study_is_as_without_gpuleak(scripts, sweep):
    plain = sweep.plain(SCRIPTS["optimize-False"], env={"CUDA_VISIBLE_DEVICES": ""})
    assert "PRUNED" in plain.stdout
    assert scripts["optimize-False"].stdout == plain.stdout


def test_overlapping_trials_do_not_get_each_others_memory(scripts):
    (leak,) = scripts["threads-True"].findings("leak")
    assert sorted(leak["runs"]) == ["1", "3", "5", "7"]
    assert leak["bytes_per_run"] == 4 << 20


def test_trials_that_are_asked_together_go_by_the_order_of_telling(scripts):
    outcome = scripts["ask-False"]
    assert [(run["id"], run["params"], run["status"]) for run in outcome.runs[3:]] == [
        ("4", {"lr": 4}, "failed"),
        ("3", {"lr": 3}, "failed"),
    ]
    assert any("asked for at once" in text for text in outcome.report["blind_spots"])


def test_optunas_own_cycle_through_a_pruned_trial_is_found(scripts):
    assert scripts["pruning-True"].verdicts == ["cycle"]
    assert "gc_after_trial=True" in scripts["pruning-True"].findings("cycle")[0]["advice"]
