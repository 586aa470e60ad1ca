"""What is known of particular libraries. Each entry of KNOWN has all that there is on one holder.

docs/fixing.md lists them, and a test follows each one.
"""

import ast
import enum
import re
from collections.abc import Callable
from typing import NamedTuple

from gpuleak._holders.advice import edits, lifetimes
from gpuleak._holders.advice.case import Remedy, When
from gpuleak._holders.advice.installed import file_of, release_of
from gpuleak._holders.advice.program import Function, Program, UnsureError, name_of
from gpuleak._holders.advice.subject import Subject
from gpuleak._holders.inspecting import loaded
from gpuleak._holders.roots import Origin


class Scope(enum.Enum):
    PROCESS = enum.auto()  # All its links are one holder, which one remedy cuts.
    OBJECT = enum.auto()  # Those of each of the user's objects are.
    PATH = enum.auto()  # It only words the advice for a link, and changes no fingerprint.
    CYCLE = enum.auto()  # It only says why there is a cycle.
    LIST = enum.auto()  # It only words the advice for a collection that the user fills.


class Known(NamedTuple):
    key: str  # Fingerprints are made from it.
    pattern: str  # Matches the start of a line of Paths.signature().
    text: str
    # Goes on from `text` in the user's own terms. None if the case is no such one after all.
    remedy: Callable[[Subject, str], list[Remedy] | str | None] | None = None
    scope: Scope = Scope.PROCESS
    in_cycles: bool = False  # It describes a cycle, not a path from a root.
    last_traceback: bool = False
    package: str = ""  # Where the storing statement is worth naming.
    fixed_in: str = ""  # The first release of that package without it.
    upstream: str = ""


_TRACE_FIELDS = ("_function_cache", "_concrete_variable_creation_fn")
TRACES = rf"tensorflow\.[\w.]+\.Function\.({'|'.join(_TRACE_FIELDS)})"
KEY_VALUES = "transformers.cache_utils.Cache"

# The methods of an Accelerator that go through all that it has prepared.
_NEED_PREPARED = ("save_state", "load_state", "clip_grad_norm_", "unscale_gradients")


def _receiver(subject: Subject, call: ast.Call | None, library: str) -> str:
    """What the user calls the library's object. Empty if none of their names leads to it."""
    if call and isinstance(call.func, ast.Attribute):
        return edits.quote(call.func.value)
    path = subject.case.growing
    at = next((n for n, p in enumerate(path) if any(c.startswith(library) for c in p.classes)), 0)
    return subject.code(path[:at])


def _calling(text: str, receiver: str, method: str) -> str:
    return f"{text}:\n    {receiver}.{method}" if receiver else f"{text} its {method}."


def _accelerate(subject: Subject, fact: str) -> list[Remedy]:
    grown = subject.case.siblings
    methods = ("prepare", "prepare_model", "prepare_optimizer", "prepare_data_loader")
    call = subject.made_by(*methods)
    name = _receiver(subject, call, "accelerate.")
    once = (
        f"{fact} Prepare each model, optimizer and data "
        "loader once, before the loop. Within a training, free_memory() is no remedy: the "
        "checkpoints would lose their model."
    )
    if "_models" not in grown:
        return [Remedy(When.ANY, once)]
    if already := subject.already("free_memory"):
        return [Remedy(When.ANY, f"{fact} {already}")]
    between = _calling(
        f"{fact} Have it let go before each new model is "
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


def _key_values(subject: Subject, fact: str) -> list[Remedy] | None:
    """With a graph behind it, the trouble is that, and not its length."""
    path = subject.case.growing
    if subject.case.waste == "graph":
        return None
    at = next((n for n, p in enumerate(path) if KEY_VALUES in p.classes), 0)
    name = subject.code(path[:at])
    cache = f"`{name}`" if name else "its cache"
    anew = f"{fact} Where a conversation ends, or is cut short, make {cache} anew."
    less = f"{fact} Give generate() fewer or shorter prompts at once, or a lower max_new_tokens."
    return [Remedy(When.LEAK, anew), Remedy(When.ANY, anew if name else less)]


def _wandb(subject: Subject, fact: str) -> list[Remedy]:
    call = subject.made_by("agent")
    given = (
        [*call.args[1:2], *(w.value for w in call.keywords if w.arg == "function")] if call else []
    )
    text = f"{fact} Catch the error inside the function that you give it"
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


def _optuna(subject: Subject, fact: str) -> list[Remedy]:
    call = subject.made_by("optimize", "hyperparameter_search")
    function = name_of(call.func) if call else "optimize"
    text = f"{fact} Have it collect after each trial: pass gc_after_trial=True to {function}()."
    if call and "gc_after_trial=True" in ast.unparse(call):
        text = f"{fact} Its own collection came too early: call gc.collect() as each trial begins."
    found = subject.attempt(
        lambda p: lifetimes.switch_on(p, call, "gc_after_trial") if call else []
    )
    return [Remedy(When.ANY, text, found)]


def _torchmetrics(subject: Subject, fact: str) -> str | None:
    if subject.case.waste == "graph":
        return None  # Then the graphs are the trouble, however often it is reset.
    name = _receiver(subject, None, "torchmetrics.")
    call = subject.made_by("update", on=name.rpartition(".")[2]) if name else None
    name = _receiver(subject, call, "torchmetrics.")
    whole = "make it with compute_on_cpu=True" if subject.case.to_host else "suppress the finding"
    # Lightning resets a metric that is logged as an object.
    if place := subject.called_at("reset", name) or subject.called_at("log", passing=name):
        return (
            f"{fact} It piles up before your call at {place} does that. If one result is to cover "
            f"all those batches, {whole}. Otherwise, compute it over fewer."
        )
    text = (
        f"{fact} If one result is to cover them all, {whole}. Otherwise, after each compute(), call"
    )
    return _calling(text, name, "reset()")


def _peft(subject: Subject, fact: str) -> list[Remedy]:
    call = subject.made_by("get_peft_model", "add_adapter", "load_adapter")
    text = f"{fact} Once an adapter has been saved or is no longer needed, "
    if already := subject.already("unload") or subject.already("delete_adapter"):
        return [Remedy(When.ANY, f"{fact} {already}")]
    targets = getattr(subject.program.parent(call), "targets", ()) if call else ()
    if call and name_of(call.func) == "get_peft_model" and targets and edits.quote(targets[0]):
        return [Remedy(When.ANY, _calling(text + "call", edits.quote(targets[0]), "unload()"))]
    return [Remedy(When.ANY, text + "pass its name to the PEFT model's delete_adapter().")]


def _dynamo(subject: Subject, text: str) -> str:
    advice = "Between one model and the next, call:\n    torch._dynamo.reset()"
    already = subject.already("reset", "_dynamo") or subject.already("reset", "compiler")
    return f"{text} {already or advice}"


def _jax(subject: Subject, text: str) -> str:
    def with_static_arguments(program: Program) -> list[ast.Call]:
        calls = [program.parent(each) for each in program.mentions("jit")]
        return [
            call
            for call in calls
            if isinstance(call, ast.Call)
            and any(word.arg in ("static_argnums", "static_argnames") for word in call.keywords)
        ]

    subject.covered += [
        rival.case
        for rival in subject.rivals()
        if not rival.case.path[0].is_users or rival.case.origin is Origin.NATIVE
    ]
    calls = subject.ask(with_static_arguments) or []
    if len(calls) == 1:
        subject.point_at(calls[0])
    advice = (
        "Or from time to time, at the price of compiling again what is still in use, call:\n"
        "    jax.clear_caches()"
    )
    return f"{text} {subject.already('clear_caches') or advice}"


def _traces(subject: Subject, text: str) -> str:
    path = subject.case.growing
    at = next((n for n, p in enumerate(path) if p.step.name in _TRACE_FIELDS), 0)
    subject.made_by(subject.code(path[:at]).rpartition(".")[2] or "?")
    return text


def _tape(subject: Subject, text: str) -> str:
    subject.made_by("GradientTape")
    return text


def _pytest(subject: Subject, text: str) -> str:
    subject.made_by("record_property")
    return text


def _lightning_outputs(subject: Subject, text: str) -> str | None:
    step = subject.stored_at.function if subject.stored_at else ""
    if not step.endswith("_step") or subject.called_at("clear", subject.name):
        return None
    hook = f"on_{step.removesuffix('_step').replace('training', 'train')}_epoch_end"
    return text.format(name=subject.name, hook=hook)


_MODEL_CARD = Known(
    "sentence-transformers model card",
    r"sentence_transformers\.[\w.]*ModelCard\w*\.(trainer|model)$",
    "A sentence-transformers model is in a cycle with its model card, and before 3.4 with its "
    "trainer too.",
    lambda *_: None,
    in_cycles=True,
    upstream="https://github.com/huggingface/sentence-transformers/pull/3144",
)
_OUTPUT_HISTORY = Known(
    "IPython output history",
    r"(__main__|builtins)\.(Out|_oh|_{1,3}|_[\d*]+)$"
    r"|IPython\.[\w.]+\.(_{1,3}|output_hist|user_ns_hidden|result)$",
    "IPython keeps the value of each cell in Out, _ and _N. End such a cell with a semicolon. "
    "To forget the values so far, run:\n"
    "    %reset -f out\n"
    "    get_ipython().user_ns_hidden.update(_='', __='', ___='')",
)
METRIC = Known(
    "torchmetrics state",
    r"torchmetrics\.metric\.Metric\.(?!_modules)\w+$",
    "A torchmetrics metric keeps every batch until it is reset.",
    _torchmetrics,
    Scope.OBJECT,
    package="torchmetrics",
)
ADAPTERS = Known(
    "PEFT adapters",
    r"peft\.[\w.]+\.BaseTunerLayer\._modules\n(.*\n){0,24}.*(Module|Parameter)Dict\.",
    "PEFT adds each adapter to the base model's own layers, where it stays.",
    _peft,
    Scope.OBJECT,
)
_JAX = Known(
    "JAX caches",
    r"\Ajax\._src\.",
    "JAX keeps an executable for each new function, and for each new value of a static argument, "
    "with that value and the arrays that were traced as constants. Pass what varies as an ordinary "
    "argument, to a function that is jitted once.",
    _jax,
    Scope.PATH,
    upstream="https://docs.jax.dev/en/latest/_autosummary/jax.clear_caches.html",
)
KNOWN = (
    Known(
        "tf.function's traces",
        TRACES,
        "A tf.function is traced again for each new Python value, object or shape among its "
        "arguments, and keeps every trace with the tensors that it captured. Pass it tensors, and "
        "if their shapes vary, give it an input_signature. If it is given new models or "
        "optimizers, it keeps their variables, so make a new tf.function for each, from the "
        "undecorated function.",
        _traces,
        Scope.PATH,
        upstream="https://www.tensorflow.org/guide/function#controlling_retracing",
    ),
    Known(
        "TensorFlow's custom gradients",
        r"tensorflow\.python\.framework\.ops\._?gradient_registry$",
        "TensorFlow keeps each graph that has a tf.custom_gradient in it, with its weights and "
        "optimizer state, even after clear_session(). Keras 2's optimizers have one, and so has "
        "silu. Give each model a process of its own. Or drop what each model adds, unless a "
        "tf.function or saved model that was first used beside it will later run under a "
        "GradientTape or in fit(). Before the model is built:\n"
        "    from tensorflow.python.framework.ops import gradient_registry\n"
        "    known = set(gradient_registry.list())\n"
        "And once it has served:\n"
        "    for name in set(gradient_registry.list()) - known:\n"
        "        if name.startswith('CustomGradient'): del gradient_registry._registry[name]",
    ),
    Known(
        "TensorFlow's tape",
        r"tensorflow\.python\.eager\.tape\.Tape ",
        "A GradientTape keeps the tensors of all that runs inside its `with`, and a persistent one "
        "even after gradient(). Unless a gradient has to reach back to earlier steps, open a new "
        "tape in each step, inside the loop.",
        _tape,
        Scope.PATH,
    ),
    Known(
        "accelerate GradientState",
        r"(accelerate\.state\.GradientState\.|builtins\.dict\[')"
        r"(dataloader_references|active_dataloader)\b",
        "accelerate keeps every data loader that was left in mid-epoch, and whatever its collator "
        "refers to.",
        package="accelerate",
        fixed_in="1.4",
        upstream="https://github.com/huggingface/accelerate/pull/3391",
    ),
    Known(
        "accelerate Accelerator",
        r"accelerate\.accelerator\.Accelerator\._(models|optimizers|schedulers|dataloaders)$",
        "An Accelerator keeps all that it has prepared.",
        _accelerate,
    ),
    _MODEL_CARD,
    Known(
        "wandb Agent._exceptions",
        r"wandb\.agents\.pyagent\.Agent\._exceptions$",
        "wandb.agent() stores each failed run's exception, and so its variables.",
        _wandb,
        package="wandb",
    ),
    Known(
        "Optuna failed trial",
        r"_run_trial\(\) local func_err",
        "Optuna leaves a failed or pruned trial's exception in a cycle with its variables.",
        _optuna,
        in_cycles=True,
        package="optuna",
        upstream="https://github.com/optuna/optuna/pull/1380",
    ),
    Known(
        "Hydra JobReturn",
        r"hydra\.core\.utils\.JobReturn\._?return_value$",
        "Hydra keeps what each job returned or raised until the multirun ends. Return plain "
        "numbers, from .item(). If jobs fail, catch the error in the job, pass its __traceback__ "
        "to traceback.clear_frames(), and raise it again.",
        package="hydra",
    ),
    Known(
        "logging LogRecord",
        r"logging\.LogRecord\.(args|exc_info|msg)$",
        "A logging handler keeps its records, and a record keeps its arguments and exception. Log "
        "text instead: str() of each argument, and traceback.format_exc() for an exception.",
    ),
    Known(
        "last traceback",
        r"sys\.last_(value|traceback|exc)$|IPython\.[\w.]+\.(tb|error_in_exec)$",
        "Python keeps the last error's variables for the debugger. Release them with:\n"
        "    import sys, traceback\n"
        "    traceback.clear_frames(sys.last_traceback)\n"
        # Before Python 3.13, showing the error copied the variables, and this renews the copy.
        "    for frame, line in traceback.walk_tb(sys.last_traceback): frame.f_locals",
        last_traceback=True,
    ),
    _OUTPUT_HISTORY,
    Known(
        "torch.compile caches",
        r"torch\._(dynamo|inductor|functorch|guards)\.(?!eval_frame\.OptimizedModule)",
        "torch.compile keeps what it has compiled.",
        _dynamo,
    ),
    Known(
        "transformers Cache",
        re.escape(KEY_VALUES) + r"\.",
        "This is the model's KV cache, which grows with each token and is read for the next.",
        _key_values,
        Scope.PATH,
        upstream="https://huggingface.co/docs/transformers/kv_cache",
    ),
    METRIC,
    ADAPTERS,
    _JAX,
    Known(
        "pytest's records",
        r"_pytest\.(nodes\.Item|reports\.TestReport)\.(?!_|funcargs)\w+$",
        "pytest keeps each test's item and report until the session ends, with all that is stored "
        "on them. Give them, and record_property(), only numbers and text.",
        _pytest,
        Scope.PATH,
    ),
    Known(
        "Lightning's outputs",
        r"[\w.]*\.LightningModule\.",
        "Lightning does not empty `{name}` between epochs. If each epoch stands alone, empty it at "
        "the end of {hook}(). For a mean, self.log(…, on_epoch=True) needs no list.",
        _lightning_outputs,
        Scope.LIST,
    ),
    Known(
        "Lightning's Trainer",
        r"(pytorch_lightning|lightning)\.",
        "Lightning's Trainer, its loops and the module all refer to each other.",
        scope=Scope.CYCLE,
    ),
    Known(
        "Keras's layers",
        r"keras\.",
        "Keras's layers and models refer to each other. gc.collect() is the part of "
        "keras.utils.clear_session() that helps, and it leaves Keras's settings alone.",
        scope=Scope.CYCLE,
    ),
)


def _matching(scope: Scope, signature: str) -> list[Known]:
    return [
        each
        for each in KNOWN
        if each.scope is scope and re.search(f"(?m)^(?:{each.pattern})", signature)
        if each is not _OUTPUT_HISTORY or loaded("builtins", "__IPYTHON__") is True
    ]


def recognise(signature: str, *, is_cycle: bool) -> Known | None:
    return next((k for k in _matching(Scope.PROCESS, signature) if k.in_cycles == is_cycle), None)


def recognise_object(signature: str) -> Known | None:
    return next(iter(_matching(Scope.OBJECT, signature)), None)


def _numbers(version: str) -> list[int]:
    return [int(each) for each in re.findall(r"\d+", version)]


def known(subject: Subject) -> list[Remedy] | None:
    case = subject.case
    entries = [each for each in KNOWN if each.key == case.known]
    if not case.cycle:
        entries += _matching(Scope.PATH, case.signature)
    # An executable is C++, and has the same arrays as the caches that keep it.
    if case.origin is Origin.NATIVE:
        entries += [_JAX for each in case.rivals if _JAX in _matching(Scope.PATH, each.signature)]
    if not entries:
        return None
    entry = entries[0]
    found = entry.remedy(subject, entry.text) if entry.remedy else entry.text
    if entry.fixed_in:
        version = release_of(file_of(entry.package))[1]
        if version and _numbers(version) >= _numbers(entry.fixed_in):
            return None
        found = f"{found} Upgrade it:\n    pip install '{entry.package}>={entry.fixed_in}'"
    if found is None:
        return None
    if entry.package:
        own = subject.stored_at
        subject.look_inside()
        subject.stored_at = own or subject.stored_at
    remedies = [Remedy(When.ANY, found)] if isinstance(found, str) else found
    see = f"\nSee {entry.upstream}" if entry.upstream else ""
    return [each._replace(text=each.text + see) for each in remedies]


def cycle_reason(subject: Subject) -> str | None:
    signature = subject.case.signature
    entries = [each for each in KNOWN if each.key == subject.case.known]
    entries += _matching(Scope.CYCLE, signature)
    return next((e.text + (f" See {e.upstream}." if e.upstream else "") for e in entries), None)


def for_users_list(subject: Subject) -> str | None:
    entries = _matching(Scope.LIST, subject.case.signature)
    texts = (each.remedy(subject, each.text) for each in entries if each.remedy)
    return next((text for text in texts if isinstance(text, str)), None)
