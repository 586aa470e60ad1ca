"""Remedies for links inside libraries, each in that library's own terms.

docs/fixing.md lists them, and a test follows each one.
"""

import ast
from collections.abc import Callable

from gpuleak._holders.advice import edits, lifetimes
from gpuleak._holders.advice.case import Remedy, When
from gpuleak._holders.advice.program import Function, Program, UnsureError, name_of
from gpuleak._holders.advice.subject import Subject

_HYDRA = (
    "Hydra keeps what each job returned or raised until the multirun ends. Return plain numbers, "
    "from .item(). If jobs fail, catch the error in the job, pass its __traceback__ to "
    "traceback.clear_frames(), and raise it again."
)
_PLAIN = {
    "accelerate GradientState": (
        "accelerate before 1.4 keeps every data loader that was left in mid-epoch, and whatever "
        "its collator refers to. Upgrade it:\n"
        "    pip install 'accelerate>=1.4'"
    ),
    "Hydra JobReturn": _HYDRA,
    "logging LogRecord": (
        "A logging handler keeps its records, and a record keeps its arguments and exception. Log "
        "text instead: str() of each argument, and traceback.format_exc() for an exception."
    ),
    "last traceback": (
        "Python keeps the last error's variables for the debugger. Release them with:\n"
        "    import sys, traceback\n"
        "    traceback.clear_frames(sys.last_traceback)\n"
        # Before Python 3.13, showing the error copied the variables, and this renews the copy.
        "    for frame, line in traceback.walk_tb(sys.last_traceback): frame.f_locals"
    ),
    "IPython output history": (
        "IPython keeps the value of each cell in Out, _ and _N. End such a cell with a semicolon. "
        "To forget the values so far, run:\n"
        "    %reset -f out\n"
        "    get_ipython().user_ns_hidden.update(_='', __='', ___='')"
    ),
    "torch.compile caches": (
        "torch.compile keeps what it has compiled. Between one model and the next, call:\n"
        "    torch._dynamo.reset()"
    ),
}

# The methods of an Accelerator that go through all that it has prepared.
_NEED_PREPARED = ("save_state", "load_state", "clip_grad_norm_", "unscale_gradients")

# Why a library's objects are in a cycle, by a pattern of the cycle's signature.
_CYCLES = {
    r"sentence_transformers\.[\w.]*ModelCard": (
        "A sentence-transformers model is in a cycle with its model card, and before 3.4 with its "
        "trainer too."
    ),
    r"(pytorch_lightning|lightning)\.": (
        "Lightning's Trainer, its loops and the module all refer to each other."
    ),
    r"keras\.": (
        "Keras's layers and models refer to each other. gc.collect() is the part of "
        "keras.utils.clear_session() that helps, and it leaves Keras's settings alone."
    ),
}


def cycle_reason(subject: Subject) -> str | None:
    return next((text for pattern, text in _CYCLES.items() if subject.passes(pattern)), None)


def _receiver(subject: Subject, call: ast.Call | None, library: str) -> str:
    """What the user calls the library's object. Empty if none of their names leads to it."""
    if call and isinstance(call.func, ast.Attribute):
        return edits.quote(call.func.value)
    path = subject.case.growing
    at = next((n for n, p in enumerate(path) if any(c.startswith(library) for c in p.classes)), 0)
    return subject.code(path[:at])


def _calling(text: str, receiver: str, method: str) -> str:
    return f"{text}:\n    {receiver}.{method}" if receiver else f"{text} its {method}."


def _accelerate(subject: Subject) -> list[Remedy]:
    grown = subject.case.siblings
    methods = ("prepare", "prepare_model", "prepare_optimizer", "prepare_data_loader")
    call = subject.made_by(*methods)
    name = _receiver(subject, call, "accelerate.")
    once = (
        "An Accelerator keeps all that it has prepared. Prepare each model, optimizer and data "
        "loader once, before the loop. Within a training, free_memory() is no remedy: the "
        "checkpoints would lose their model."
    )
    if "_models" not in grown:
        return [Remedy(When.ANY, once)]
    between = _calling(
        "An Accelerator keeps all that it has prepared. Have it let go before each new model is "
        "made, where a try that failed gets to as well, and never within a training. There, call",
        name,
        "free_memory()",
    )

    def free_first(program: Program) -> list[edits.Insertion]:
        # Otherwise something that was prepared earlier may still be needed for a checkpoint.
        if call is None or not name or sum(len(program.calls(each)) for each in methods) != 1:
            raise UnsureError
        block = [*program.loops(call), program.scope(call)][0]
        top = edits.first_statement(block)
        names = {name_of(node) for node in ast.walk(call.func)}
        made = {name_of(n) for n in ast.walk(block) if isinstance(getattr(n, "ctx", 0), ast.Store)}
        needing = [each for method in _NEED_PREPARED for each in program.attributes(method)]
        is_shared = isinstance(block, Function) and len(program.callers(block)) > 1
        if isinstance(block, ast.Module) or names & made or is_shared:
            raise UnsureError
        if not all(block in program.ancestors(each) for each in needing):
            raise UnsureError
        return [edits.above(program, top, f"{name}.free_memory()")]

    found = subject.attempt(free_first)
    text = between.partition(" There, call")[0] if found else between
    return [Remedy(When.LEAK, text, found), Remedy(When.ANY, between)]


def _wandb(subject: Subject) -> list[Remedy]:
    call = subject.made_by("agent")
    given = (
        [*call.args[1:2], *(w.value for w in call.keywords if w.arg == "function")] if call else []
    )
    text = (
        "wandb.agent() stores each failed run's exception, and so its variables. Catch the error "
        "inside the function that you give it"
    )
    if not given or not isinstance(given[0], ast.Name):
        return [Remedy(When.ANY, f"{text}, and call wandb.finish(exit_code=1) there.")]
    code = (
        f"    def guarded_{given[0].id}():\n"
        "        try:\n"
        f"            {given[0].id}()\n"
        "        except Exception:\n"
        "            import traceback\n"
        "            traceback.print_exc()\n"
        "            wandb.finish(exit_code=1)"
    )
    return [Remedy(When.ANY, f"{text}. Give it this one:\n{code}")]


def _optuna(subject: Subject) -> list[Remedy]:
    call = subject.made_by("optimize", "hyperparameter_search")
    function = name_of(call.func) if call else "optimize"
    text = (
        "Optuna leaves a failed or pruned trial's exception in a cycle with its variables. Have it "
        f"collect after each trial: pass gc_after_trial=True to {function}()."
    )
    found = subject.attempt(
        lambda p: lifetimes.switch_on(p, call, "gc_after_trial") if call else []
    )
    return [Remedy(When.ANY, text, found)]


def _torchmetrics(subject: Subject) -> list[Remedy]:
    name = _receiver(subject, None, "torchmetrics.")
    call = subject.made_by("update", on=name.rpartition(".")[2]) if name else None
    name = _receiver(subject, call, "torchmetrics.")
    whole = "make it with compute_on_cpu=True" if subject.case.to_host else "suppress the finding"
    text = _calling(
        "A torchmetrics metric keeps every batch until it is reset. If one result is to cover them "
        f"all, {whole}. Otherwise, after each compute(), call",
        name,
        "reset()",
    )
    return [Remedy(When.ANY, text)]


def _peft(subject: Subject) -> list[Remedy]:
    call = subject.made_by("get_peft_model", "add_adapter", "load_adapter")
    text = (
        "PEFT adds each adapter to the base model's own layers, where it stays. Once an adapter "
        "has been saved or is no longer needed, "
    )
    targets = getattr(subject.program.parent(call), "targets", ()) if call else ()
    if call and name_of(call.func) == "get_peft_model" and targets and edits.quote(targets[0]):
        return [Remedy(When.ANY, _calling(text + "call", edits.quote(targets[0]), "unload()"))]
    return [Remedy(When.ANY, text + "pass its name to the PEFT model's delete_adapter().")]


_WORKED_OUT: dict[str, Callable[[Subject], list[Remedy]]] = {
    "accelerate Accelerator": _accelerate,
    "wandb Agent._exceptions": _wandb,
    "Optuna failed trial": _optuna,
    "torchmetrics state": _torchmetrics,
    "PEFT adapters": _peft,
}


def known(subject: Subject) -> list[Remedy] | None:
    key = subject.case.known
    if key in _PLAIN:
        return [Remedy(When.ANY, _PLAIN[key])]
    return _WORKED_OUT[key](subject) if key in _WORKED_OUT else None


def lightning_outputs(subject: Subject) -> str | None:
    """For a list of the user's that a LightningModule fills in its steps."""
    step = subject.stored_at.function if subject.stored_at else ""
    if not subject.passes(r"[\w.]*\.LightningModule\.") or not step.endswith("_step"):
        return None
    hook = f"on_{step.removesuffix('_step').replace('training', 'train')}_epoch_end"
    return (
        f"Lightning does not empty `{subject.name}` between epochs. If each epoch stands alone, "
        f"empty it at the end of {hook}(). For a mean, self.log(…, on_epoch=True) needs no list."
    )


def pytests_records(subject: Subject) -> str | None:
    if not subject.passes(r"_pytest\.(nodes\.Item|reports\.TestReport)\.(?!_|funcargs)\w+$"):
        return None
    subject.made_by("record_property")
    return (
        "pytest keeps each test's item and report until the session ends, with all that is stored "
        "on them. Give them, and record_property(), only numbers and text."
    )


def unknown(subject: Subject) -> list[Remedy]:
    text = (
        f"The link is inside {subject.library}, not in your code. Make its object once and reuse "
        "it, or look for its reset or close call. "
    )
    report = f"To report it upstream, quote this path: {subject.case.text}"
    process = "Failing that, give each run a process of its own, with multiprocessing's 'spawn'. "
    return [Remedy(When.LEAK, text + process + report), Remedy(When.ANY, text + report)]
