"""What to change, as it follows from a path. Lines indented by four spaces are code to paste."""

import re
import types
from _thread import _local
from collections.abc import Callable
from dataclasses import dataclass

from gpuleak._holders import inspecting
from gpuleak._holders.contents import VIEWED
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.names import GENERATORS, HOOK_TABLE, title_of
from gpuleak._holders.paths import Cycle, Hop, Link, Path, Paths, Sort, joined
from gpuleak._holders.results import Content
from gpuleak._holders.roots import Origin, Root, Tier
from gpuleak._holders.steps import Kind
from gpuleak._holders.torch_reader import GRAD, GRAD_FN

PROCESS_PER_RUN = (
    "give each run a process of its own:\n"
    '    process = multiprocessing.get_context("spawn").Process(target=train)\n'
    "    process.start(); process.join()"
)
ALSO_IN_CYCLE = (
    "It is also in a reference cycle, so after that it waits for the collector. Cut the cycle "
    "too, or call gc.collect() between runs."
)
_COLLECT = (
    "Or call gc.collect() between runs. At the end of the run's own function it frees nothing, as "
    "that function's variables are still alive."
)


@dataclass
class Case:
    paths: Paths
    link: Link
    contains: list[Content]

    @property
    def cut(self) -> Hop:
        return self.link.path[-1]

    @property
    def hops(self) -> Path:
        return self.link.hops

    @property
    def origin(self) -> Origin | None:
        root = self.paths.snapshot.thing(self.link.path[0].owner)
        return root.origin if type(root) is Root else None

    def thing(self, node: int) -> object:
        return self.paths.snapshot.thing(node)

    def passes(self, pattern: str) -> bool:
        return re.search(f"(?m){pattern}", self.paths.signature(self.link.path)) is not None

    def name(self, hops: Path) -> str:
        """For prose."""
        return self.code(hops) or joined(self.paths.render(hops, 0)[0])

    def code(self, hops: Path) -> str | None:
        """An expression for the last target, in the scope of the nearest variable."""
        text = ""
        for hop in reversed(hops):
            step = hop.step
            if "*" in step.text:
                return None
            if step.kind is Kind.GLOBAL:
                return step.text.removeprefix("__main__.") + text
            if step.kind in (Kind.LOCAL, Kind.CLOSURE, Kind.DEFAULT):
                return step.name + text
            if step.kind not in (Kind.ATTRIBUTE, Kind.FIELD):
                return None
            text = step.text + text
        return None


def advise(case: Case) -> str:
    rules = _FOR_CYCLES if case.link.cycle else _FOR_PATHS
    return next(advice for rule in rules if (advice := rule(case)))


def _variable_for(title: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", title).lower().strip("_")


def _cutting(case: Case) -> str:
    """How to cut a cycle."""
    step, owner = case.cut.step, case.thing(case.cut.owner)
    title = title_of(owner)
    if any(is_a(case.thing(hop.target), type) for hop in case.hops):
        return "A class is always in a cycle. Define this one outside the run's function."
    if step.kind is Kind.LOCAL:
        return f"Before {title} returns, drop its variable:\n    del {step.name}"
    if step.kind is Kind.CLOSURE:
        return f"`{title}` refers to itself. Define it outside the run's function."
    if step.text == GRAD:
        return (
            "backward(create_graph=True) makes it. Use torch.autograd.grad() instead, or at the "
            "end of each run call:\n    model.zero_grad(set_to_none=True)"
        )
    name = case.hops[len(case.link.path) - 2].step.name
    if len(case.hops) == 1 or not name.isidentifier() or name.startswith("__"):
        name = _variable_for(title)
    if case.paths.sort(case.cut.owner) is Sort.MODEL:
        name = "model"
    if step.kind is Kind.ITEM:
        return f"Empty `{name}` at the end of each run:\n    {name}.clear()"
    if step.kind in (Kind.ATTRIBUTE, Kind.FIELD):
        return (
            f"Make `{title}{step.text}` a weak reference, or cut it at the end of each run:\n"
            f"    {name}{step.text} = None"
        )
    return "Cut one of its links at the end of each run."


def _frozen(case: Case) -> str | None:
    if case.link.cycle is not Cycle.FROZEN:
        return None
    return (
        "gc.freeze() has put this cycle beyond the collector's reach. Freeze only before the first "
        f"run. {_cutting(case)}"
    )


def _hidden(case: Case) -> str | None:
    if case.link.cycle is not Cycle.HIDDEN:
        return None
    return f"This cycle runs through native code, so no collection can free it. {_cutting(case)}"


def _collectable(case: Case) -> str:
    return f"These objects only hold each other. {_cutting(case)}\n{_COLLECT}"


def _handled_exception(case: Case) -> str | None:
    if case.origin is not Origin.HANDLED_EXCEPTION:
        return None
    return (
        "While an `except` block runs, its exception keeps the failed call's variables. Only set a "
        "flag there, and try again after the block."
    )


def _stored_exception(case: Case) -> str | None:
    if not any(case.paths.sort(hop.target) is Sort.EXCEPTION for hop in case.hops):
        return None
    return (
        "A stored exception keeps the variables of every function that it came through. Store its "
        "text, from traceback.format_exc(), or first empty its frames:\n"
        "    traceback.clear_frames(error.__traceback__)"
    )


def _cache(case: Case) -> str | None:
    if case.cut.step.kind is not Kind.CACHED:
        return None
    function = case.link.path[:-1]
    advice = f"The cache of `{case.name(function)}` keeps each call's arguments and result"
    if is_a(case.thing(function[-1].owner), type):
        advice += ", `self` included. Use functools.cached_property instead, or"
    else:
        advice += ". If later runs do not need them,"
    return f"{advice} after each run call:\n    {case.name(function)}.cache_clear()"


def _exit_handler(case: Case) -> str | None:
    if case.origin is not Origin.EXIT_HANDLER:
        return None
    return (
        "An exit handler keeps its object and arguments until the program ends. At the end of each "
        "run, call it and remove it:\n"
        "    atexit.unregister(handler)"
    )


def _signal_handler(case: Case) -> str | None:
    if case.origin is not Origin.SIGNAL_HANDLER:
        return None
    number = title_of(case.thing(case.link.path[0].owner)).rpartition(" ")[2]
    return (
        "A signal handler keeps what it refers to. Put the earlier one back after each run:\n"
        f"    previous = signal.signal(signal.{number}, handler)\n"
        "    ...\n"
        f"    signal.signal(signal.{number}, previous)"
    )


def _finalizer(case: Case) -> str | None:
    if not case.passes(r"^weakref\.finalize\._registry$"):
        return None
    return (
        "weakref.finalize keeps its callback and arguments until its object dies, so they must not "
        "refer to that object. Pass only what the callback needs, or at the end of each run call:\n"
        "    finalizer.detach()"
    )


def _hook(case: Case) -> str | None:
    if not case.passes(rf"^torch\..*_hooks$|^native {HOOK_TABLE}$"):
        return None
    return (
        "A hook keeps what it refers to until it is removed. Keep the handle that registering it "
        "returns, and at the end of each run call:\n"
        "    handle.remove()"
    )


def _thread(case: Case) -> str | None:
    if case.origin is not Origin.THREAD and not case.passes(r"^threading\._active$"):
        return None
    if any(hop.step.is_folded for hop in case.link.path[1:]) and case.origin is Origin.THREAD:
        return None  # One long-lived thread, and a collection that grows.
    advice = "A thread that is still running holds it. Tell the thread to stop when its run ends"
    if case.origin is Origin.THREAD and case.cut.step.kind is Kind.LOCAL:
        advice = f"{advice}, or have it `del {case.cut.step.name}` before it waits"
    return f"{advice}:\n    stop.set(); thread.join()"


def _context_variable(case: Case) -> str | None:
    if case.origin is not Origin.CONTEXT or len(case.link.path) > 1:
        return None
    return (
        "A context variable keeps its value. Reset it at the end of each run:\n"
        "    token = variable.set(value)\n"
        "    ...\n"
        "    variable.reset(token)"
    )


def _graph(case: Case) -> str | None:
    if not any(hop.step.text == GRAD_FN for hop in case.link.tail):
        return None
    return (
        f"A tensor in `{case.name(_container(case))}` is still attached to its autograd graph, "
        "which keeps the weights and activations behind it. Store a number, or a detached tensor:\n"
        "    loss.item()\n"
        "    output.detach()"
    )


def _view(case: Case) -> str | None:
    if not case.contains or case.contains[0]["what"] != VIEWED:
        return None
    return (
        f"A small view in `{case.name(_container(case))}` keeps the whole tensor that it was taken "
        "from. Store a copy:\n"
        "    view.clone()"
    )


def _native(case: Case) -> str | None:
    if case.origin is not Origin.NATIVE:
        return None
    return (
        f"Native code holds a reference to this {case.link.path[0].step.text}, and no Python "
        "object explains it. Look for a close or destroy call in the extension that it was given "
        f"to, or {PROCESS_PER_RUN}"
    )


def _library(case: Case) -> str | None:
    if case.link.tier is Tier.USER or case.origin is Origin.CONTEXT:
        return None
    if case.cut.step.kind is Kind.TEMPORARY:
        return (
            "A running function holds it as a temporary value: an argument of a call that has not "
            "returned, the iterator of a loop, or the result of locals(). It is freed with that."
        )
    return (
        f"A library keeps it, in `{case.name(_container(case))}`. Look for that library's reset or "
        f"close call, or {PROCESS_PER_RUN}"
    )


def _chain(case: Case) -> str | None:
    if not case.link.is_chain:
        return None
    name = case.name(case.link.path)
    if inspecting.function_of(case.thing(case.cut.target)):
        return f"Each run wraps `{name}` again. Put the original back at the end of each run."
    return f"Each `{name}` refers to the one before it. Keep only numbers from earlier runs."


def _container(case: Case) -> Path:
    is_item = case.cut.step.kind in (Kind.ITEM, Kind.CACHED) and len(case.link.path) > 1
    return case.link.path[:-1] if is_item else case.link.path


def _default_argument(case: Case) -> str | None:
    hop = next((hop for hop in case.link.path if hop.step.kind is Kind.DEFAULT), None)
    if hop is None:
        return None
    return (
        f"The default value of `{hop.step.name}` is made once, and shared by every call of "
        f"`{title_of(case.thing(hop.owner))}`. Make a new one in each call, starting from:\n"
        f"    {hop.step.name}=None"
    )


def _queue(case: Case) -> str | None:
    if not case.passes(r"^(queue\.Queue\.queue|_queue\.SimpleQueue\[\*\])$"):
        return None
    path = _container(case)
    path = path[:-1] if path[-1].step.text == ".queue" else path
    name = case.code(path) or "queue"
    return (
        f"Nothing takes these items out of `{case.name(path)}`. Put plain numbers in, or drain "
        f"it:\n    while not {name}.empty(): {name}.get()"
    )


def _collection(case: Case) -> str | None:
    if case.cut.step.kind is not Kind.ITEM:
        return None
    path = _container(case)
    target = case.thing(case.cut.target)
    advice = f"Keep only what you need in `{case.name(path)}`: numbers, or a checkpoint's path."
    if id(type(target)) in GENERATORS:
        advice += " An unfinished generator keeps its variables until it is closed."
    elif type(target) is types.MethodType:
        advice += " A bound method keeps its whole object."
    elif type(target) is types.FunctionType:
        advice += " A function keeps the variables that it uses."
    code = case.code(path)
    if code and inspecting.class_attribute(type(case.thing(case.cut.owner)), "clear"):
        return f"{advice} Or empty it after each run:\n    {code}.clear()"
    return advice


def _numbered(case: Case) -> str | None:
    if "*" not in case.cut.step.name:
        return None
    return (
        f"Each run adds another `{case.name(case.link.path)}`. Delete those that you are done with."
    )


def _variable(case: Case) -> str:
    name, code = case.name(case.link.path), case.code(case.link.path)
    advice = f"`{name}` keeps it until it is bound again"
    if is_a(case.thing(case.cut.owner), _local):
        advice += " or its thread ends"
    advice += ". Unless later runs need it, drop it before the next one"
    if not code or is_a(case.thing(case.cut.owner), tuple):
        return f"{advice}."
    is_variable = case.cut.step.kind in (Kind.GLOBAL, Kind.LOCAL)
    return f"{advice}:\n    del {code}" if is_variable else f"{advice}:\n    {code} = None"


Rule = Callable[[Case], str | None]

# The first that applies is used.
_FOR_CYCLES: tuple[Rule, ...] = (_frozen, _hidden, _collectable)
_FOR_PATHS: tuple[Rule, ...] = (
    _handled_exception,
    _cache,
    _exit_handler,
    _signal_handler,
    _finalizer,
    _hook,
    _stored_exception,
    _thread,
    _context_variable,
    _graph,
    _view,
    _native,
    _library,
    _chain,
    _default_argument,
    _queue,
    _collection,
    _numbered,
    _variable,
)
