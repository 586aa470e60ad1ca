"""The remedies for each kind of holder. Lines indented by four spaces are code to paste.

Code names only what is in scope where it goes. No remedy empties or deletes what the program may
still read: whether it does is for the user to say. Only a remedy for a verdict between runs speaks
of runs: the others may be read in the middle of one training.
"""

import ast
from collections.abc import Callable
from dataclasses import replace

from gpuleak._holders.advice import edits, libraries, lifetimes, pytorch, tensors, upstream
from gpuleak._holders.advice.case import VARIABLES, Advice, Case, Edit, Form, Remedy, When
from gpuleak._holders.advice.program import Program, name_of
from gpuleak._holders.advice.proof.uses import DifferentiatedError
from gpuleak._holders.advice.stores import Stores, can_repeat, likeliest
from gpuleak._holders.advice.subject import Subject
from gpuleak._holders.cycles import BACK_REFERENCES
from gpuleak._holders.paths import Cycle
from gpuleak._holders.roots import Origin
from gpuleak._holders.steps import Kind

Rule = Callable[[Subject], list[Remedy] | str | None]

_REGISTERS_HOOK = (
    *("register_forward_hook", "register_forward_pre_hook", "register_full_backward_hook"),
    *("register_module_forward_hook", "register_module_forward_pre_hook", "register_hook"),
    *("register_backward_hook", "register_prehook", "register_post_accumulate_grad_hook"),
    *("register_full_backward_pre_hook", "register_step_pre_hook", "register_step_post_hook"),
    *("_register_state_dict_hook", "_register_load_state_dict_pre_hook"),
)
KEPT = "Nothing to change if later work uses it, or if there is room for it."
_NO_REASON = (
    "\nThe `# gpuleak: keep` there does not count. It needs a reason after it, and can have no "
    "`max=`: a cap goes in a suppression file."
)
_MOST_REMEMBERED = 256

# Later searches mostly meet the same holders again.
_remembered: dict[tuple[Case, int], Advice] = {}


def carries_graph(program: Program, case: Case) -> bool:
    """Whether the source makes each of its values from the last one."""
    subject = Subject(program, replace(case, waste="graph"))
    if not subject.carrying and case.waste == "graph":
        subject.look_inside()
    return bool(subject.carrying or (subject.inside and subject.inside.is_carried))


def advise(program: Program, case: Case) -> Advice:
    # A notebook's source grows from search to search.
    if not program.reads or program.is_notebook:
        return _work_out(program, case)
    key = case, program.module_count  # One more module may have one more use.
    if key not in _remembered:
        if len(_remembered) >= _MOST_REMEMBERED:
            _remembered.clear()
        _remembered[key] = _work_out(program, case)
    return _remembered[key]


def _work_out(program: Program, case: Case) -> Advice:
    own = Subject(program, case)
    subject = _cause_behind(own) or own
    remedies = _first_that_applies(subject)
    if not case.cycle:
        remedies = [
            r if r.edits or r.when is When.LATE else _with_rivals(subject, r) for r in remedies
        ]
    report, at, inside = upstream.report(subject), subject.stored_at, subject.stored_in
    remedies = [r._replace(text=r.text + report, stored_at=at, stored_in=inside) for r in remedies]
    if not case.cycle and (late := _late(own)):
        remedies.insert(0, late)
    remedies = [
        r._replace(text=r.text + _NO_REASON) if r.stored_at and r.stored_at.keep == "" else r
        for r in remedies
    ]
    if _piles_up(subject):
        remedies.insert(0, remedies[-1]._replace(when=When.FULL, edits=()))
    is_unwanted = case.cycle or case.is_exception
    kept = remedies[-1].text if is_unwanted and not remedies[-1].edits else KEPT
    return (Remedy(When.KEPT, kept, (), at, inside), *remedies)


def _cause_behind(subject: Subject) -> Subject | None:
    """A loss leads to all that a library carries on, or gathers on a weight, and is not why."""
    case = subject.case
    if case.target != "array" or case.known or case.cycle or case.growing[-1].step.is_folded:
        return None
    if (
        subject.carrying
        or not case.growing[-1].is_users
        or case.growing[-1].step.kind not in VARIABLES
    ):
        return None
    for rival in subject.rivals():
        found = rival.inside if not rival.case.known and rival.look_inside() else None
        if found and (found.is_carried or rival.case.growing[-1].step.is_folded):
            others = tuple(each for each in case.rivals if each.path != rival.case.path)
            return Subject(subject.program, replace(rival.case, rivals=others))
    return None


def _piles_up(subject: Subject) -> bool:
    """As against a model, or the activations of the step in progress."""
    case = subject.case
    if case.known or case.cycle or case.is_exception or case.is_chain:
        return True
    if subject.inside:
        return subject.inside.is_carried or case.growing[-1].step.is_folded
    return not subject.library and (case.growing[-1].step.is_folded or bool(subject.carrying))


def _first_that_applies(subject: Subject) -> list[Remedy]:
    rules = _FOR_CYCLES if subject.case.cycle else _FOR_PATHS
    found = next(found for rule in rules if (found := rule(subject)))
    return [Remedy(When.ANY, found)] if isinstance(found, str) else found


def _needs_own_remedy(rival: Subject, subject: Subject) -> bool:
    is_carried = subject.carrying or (subject.inside and subject.inside.is_carried)
    only_follows = is_carried and not rival.carrying and not tensors.gathers(rival.case)
    is_beyond = rival.case.path[: len(subject.case.path)] == subject.case.path
    is_model = rival.case.is_weight and not rival.case.growing[-1].step.is_folded and rival.library
    # TensorFlow keeps these in step with an object's attributes, and saves by them.
    is_mirror = any(p.step.name.startswith("_self_unconditional_") for p in rival.case.path)
    return rival.name != subject.name and not (only_follows or is_beyond or is_model or is_mirror)


def _with_rivals(subject: Subject, remedy: Remedy) -> Remedy:
    text = remedy.text
    other = next((rival for rival in subject.rivals() if _needs_own_remedy(rival, subject)), None)
    if other:
        advice = _first_that_applies(other)[-1].text
        if advice.replace(other.name, subject.name) == text:
            text += f"\nThe same goes for `{other.name}`, which also holds it."
        elif advice != text:
            text += f"\nIt has a second holder. {advice}"
    if any(rival.cycle is Cycle.COLLECTABLE for rival in subject.case.rivals):
        text += "\nIt is also in a reference cycle, so after that it waits for gc.collect()."
    return remedy._replace(text=text)


def _late(subject: Subject) -> Remedy | None:
    case = subject.case
    if case.known or not any(p.is_users and p.step.kind in VARIABLES for p in case.path):
        return None
    groups = subject.ask(lambda program: lifetimes.rebindings(program, case)) or []
    stores = [group for group in groups if group]
    if not stores:
        return None
    store = likeliest(subject.program, Stores(tuple(stores[0])))
    place = edits.location(subject.program, store.node) if store else None
    names = " and ".join(f"`{edits.quote(group[0].target)}`" for group in stores)
    keep = "keep" if len(stores) > 1 else "keeps"
    text = f"{names} {keep} the last run's memory until the next has been made. Let go of it first"
    found = subject.attempt(lambda program: lifetimes.drop_early(program, case))
    if found:
        return Remedy(When.LATE, f"{text}.", found, place)
    text += ", by assigning None once nothing reads the old value."
    others = [f"`{Subject(subject.program, r).name}`" for r in case.rivals if not r.cycle]
    if others:
        text += f" That frees it only together with {' and '.join(dict.fromkeys(others))}."
    if any(rival.cycle for rival in case.rivals):
        text += " It is also in a reference cycle, so then call gc.collect(), once for each run."
    return Remedy(When.LATE, text, (), place)


def _cutting(subject: Subject) -> str:
    """How to do without the cycle."""
    case, place = subject.case, subject.case.path[-1]
    step = place.step
    if case.has_class:
        return "A class is always in a cycle. Define this one once, outside any function."
    if not case.frees_all:
        return "More than one link closes it, so cutting only the marked one does not free it."
    if step.kind is Kind.CLOSURE:
        return f"`{place.owner}` refers to itself. Define it outside the function around it."
    if step.kind is Kind.LOCAL:
        return f"It would not form if {place.owner} set `{step.name}` to None before it returned."
    if step.kind is Kind.ATTRIBUTE and _points_back(subject):
        return f"It would not form if `{place.owner}{step.text}` were a weak reference."
    return ""


def _points_back(subject: Subject) -> bool:
    """Whether something else owns the link's target, so that a weak reference would do."""
    place, store, program = subject.case.path[-1], subject.store, subject.program
    if store and isinstance(store.value, ast.Name):
        is_given = all(
            isinstance(b, ast.arg) for b in program.bindings(program.variable(store.value))
        )
        return is_given and (
            place.step.name.strip("_") in BACK_REFERENCES
            or bool(program.class_of_self(store.value))
        )
    return place.is_users and not store and place.step.name.strip("_") in BACK_REFERENCES


def _frozen(subject: Subject) -> str | None:
    if subject.case.cycle is not Cycle.FROZEN:
        return None
    return (
        "gc.freeze() has put this cycle beyond the collector's reach. Freeze only once, before "
        f"the loop. {_cutting(subject)}"
    ).strip()


def _hidden(subject: Subject) -> str | None:
    if subject.case.cycle is not Cycle.HIDDEN:
        return None
    how = upstream.cycle(subject) if subject.look_inside() else _cutting(subject)
    how = how or "Set the marked link to None once its object has served."
    return f"This cycle runs through native code, so no collection can free it. {how}"


def _collectable(subject: Subject) -> list[Remedy]:
    reason, cutting = libraries.cycle_reason(subject), ""
    if subject.look_inside() and subject.stored_in and not reason:
        cutting = upstream.cycle(subject)
        reason = f"{subject.stored_in.package} leaves these objects in a cycle."
    text = reason or f"These objects only hold each other. {_cutting(subject)}".strip()
    found = subject.attempt(lambda program: lifetimes.collect(program, subject.case))
    unplaced = (
        f"{text} Only the collector frees them. Call this once their variables are gone, such as "
        "before the next model is made, and never in each step:\n"
        "    import gc; gc.collect()"
    )
    if place := subject.called_at("collect", "gc"):
        unplaced = (
            f"{text} There is a gc.collect() at {place}, but it is reached too early, too late or "
            "not at all. It must run once their variables are gone, such as before the next model "
            "is made, and never in each step."
        )
    blocks = subject.ask(lambda program: lifetimes.repeating_blocks(program, subject.case)) or []
    by_step = unplaced if subject.case.has_weights else _cut_in_each_step(subject, reason)
    if subject.inside and not subject.case.has_weights:
        by_step = f"{text} {cutting or upstream.COLLECTING_IN_STEPS}"
    remedies = [Remedy(When.GROWTH, by_step)]
    if found:
        placed = f"{text} Only the collector frees them, so collect before the next are made."
        remedies += [Remedy(When.CYCLE, placed, found), Remedy(When.LATE, placed, found)]
    elif len(blocks) > 1:
        remedies.append(Remedy(When.CYCLE, by_step))
    return [*remedies, Remedy(When.ANY, unplaced)]


def _cut_in_each_step(subject: Subject, reason: str | None) -> str:
    """For garbage that is no model, and may be made thousands of times."""
    case, place = subject.case, subject.case.path[-1]
    link = f"`{place.owner}{place.step.text}`" if place.step.kind is Kind.ATTRIBUTE else ""
    how = f"Once a step is done with them, cut the marked link{f', {link}' if link else ''}"
    how += ", and each other link that closes the cycle." if not case.frees_all else "."
    return " ".join(
        filter(
            None,
            [
                reason or "These objects only hold each other, and each step makes more.",
                how,
                _cutting(subject) if case.frees_all or case.has_class else "",
                "A collection in each step would make the job many times slower.",
            ],
        )
    )


def _handled_exception(subject: Subject) -> str | None:
    if subject.case.origin is not Origin.HANDLED_EXCEPTION:
        return None
    return (
        "While an `except` block runs, its exception keeps the failed call's variables. Only set a "
        "flag there, and try again after the block."
    )


def _stored_exception(subject: Subject) -> list[Remedy] | str | None:
    if not subject.case.is_exception:
        return None
    if subject.look_inside():
        remedies = upstream.stores(subject)
        subject.change = (
            "An exception keeps the variables of every function that it came through. Store its "
            "text, or pass its __traceback__ to traceback.clear_frames() first."
        )
        return remedies
    return (
        f"An exception in `{subject.name}` keeps the variables of every function that it came "
        "through. Before it is stored, pass its __traceback__ to traceback.clear_frames(). Its "
        "message and its lines stay."
    )


def for_cache(subject: Subject) -> str | None:
    case = subject.case
    if case.growing[-1].step.kind is not Kind.CACHED or subject.library:
        return None
    cached = subject.holder[-1]
    found = subject.ask(lambda program: program.mentions(cached.step.name)) or []
    decorators = [each.decorator_list for each in found if hasattr(each, "decorator_list")]
    if len(decorators) == 1 and decorators[0]:
        subject.point_at(decorators[0][-1])
    text = f"The cache of `{subject.name}` keeps each call's arguments and result"
    if cached.step.kind is Kind.ATTRIBUTE:
        text += ", `self` included. functools.cached_property keeps a result with its object"
    text += (
        ". Give the cache a smaller maxsize, or where its entries will not be asked for again, call"
    )
    code = subject.code(subject.holder)
    if code and (already := subject.already("cache_clear", code)):
        return f"{text.rpartition(' Give')[0]} {already}"
    return f"{text}:\n    {code}.cache_clear()" if code else f"{text} its cache_clear()."


def _named(kind: str, subject: Subject) -> str:
    function = subject.case.function
    return f"The {kind} `{function}`" if function else f"Each {kind}"


def _exit_handler(subject: Subject) -> list[Remedy] | str | None:
    if subject.case.origin is not Origin.EXIT_HANDLER:
        return None
    subject.registered_by("register", on="atexit")
    if subject.inside:
        return upstream.exit_handler(subject)
    return (
        f"{_named('exit handler', subject)} keeps its object and arguments until the program ends. "
        "Once they have served, call it yourself and pass it to atexit.unregister()."
    )


def _signal_handler(subject: Subject) -> str | None:
    if subject.case.origin is not Origin.SIGNAL_HANDLER:
        return None
    subject.registered_by("signal")
    if subject.inside:
        subject.change = (
            "This handler keeps what it refers to. Put the earlier one back afterwards."
        )
        return (
            f"{_named('signal handler', subject)} keeps what it refers to. Take the earlier one "
            "from signal.getsignal() before the library's call, and put it back afterwards."
        )
    return (
        f"{_named('signal handler', subject)} keeps what it refers to. signal.signal() returns the "
        "earlier handler: put that one back once this one has served."
    )


def _finalizer(subject: Subject) -> str | None:
    if not subject.passes(r"weakref\.finalize\._registry$"):
        return None
    subject.registered_by("finalize")
    if subject.inside:
        subject.change = (
            "The callback or its arguments refer to the object, so it never dies. Pass only what "
            "the callback needs."
        )
        return (
            "A library gives weakref.finalize a callback that refers to its own object, which then "
            "never dies. Once you are done with that object, call its closing method, or the "
            "finalizer itself."
        )
    return (
        "weakref.finalize keeps its callback and arguments until its object dies, so they must not "
        "refer to that object. Pass only what the callback needs, or call the finalizer yourself "
        "once the object has served."
    )


def _hook(subject: Subject) -> list[Remedy] | str | None:
    if subject.stores.found or not subject.passes(r"torch\..*_hooks$|native a table of hooks$"):
        return None
    route = subject.case.growing
    if not any(place.step.text.endswith("hooks") for place in route[-2:]) and subject.look_inside():
        return None  # There is one hook, and something in it grows.
    subject.registered_by(*_REGISTERS_HOOK)
    if subject.inside:
        return upstream.hook(subject)
    return (
        f"{_named('hook', subject)} keeps what it refers to until it is removed. Registering it "
        "returns a handle: call that handle's remove() once the hook has done its work."
    ) + " So it is with each other hook of the same object." * (subject.case.target == "method")


def _thread(subject: Subject) -> str | None:
    case = subject.case
    grows_inside = case.is_regrown or any(place.step.is_folded for place in case.growing[1:])
    if case.origin is Origin.GREENLET and not (case.waste or grows_inside):
        return "A greenlet that still waits holds it. Give its wait a timeout, or kill and join it."
    if case.origin is not Origin.THREAD and not subject.passes(r"threading\._active$"):
        return None
    if case.waste or (case.origin is Origin.THREAD and grows_inside):
        return None  # One long-lived thread, and something in it that grows.
    if stopping := upstream.thread(subject):
        return stopping
    return (
        "A thread that is still running holds it. Once its work is done, tell the thread to stop, "
        "and join it."
    )


def _context_variable(subject: Subject) -> str | None:
    if subject.case.origin is not Origin.CONTEXT or len(subject.case.growing) > 1:
        return None
    return (
        "A context variable keeps its value. Its set() returns a token: pass that to its reset() "
        "once the value has served."
    )


def _native(subject: Subject) -> list[Remedy] | None:
    if subject.case.origin is not Origin.NATIVE or subject.stores.found:
        return None
    if subject.look_inside():
        return None  # Whatever has the object, the link that grows is inside it.
    held = subject.case.path[0]
    how = "Look for the call that releases it, in the library that it was given to."
    if subject.case.target == "array" and len(subject.case.growing) == 1:
        how = (
            "A framework does so for a graph or a callback that has it, in its caches, and for "
            "what from_dlpack() made of it."
        )
    text = (
        f"C or C++ holds a reference to this {held.step.text}, and no Python object explains it. "
    )
    return upstream.with_last_resort(text + how)


def _temporary(subject: Subject) -> str | None:
    if subject.case.growing[-1].step.kind is not Kind.TEMPORARY:
        return None
    return (
        "A running function holds it as a temporary value: an argument of a call that has not "
        "returned, the iterator of a loop, or the result of locals(). It is freed with that."
    )


def _private_pools(subject: Subject) -> str | None:
    if not subject.case.is_pools:
        return None
    return (
        f"Each CUDA graph or MemPool in `{subject.name}` keeps a pool of its own, which "
        "empty_cache() cannot free. Drop each once it will not be used again. Graphs that never "
        "run at the same time, and whose outputs are read before another runs, can share one: "
        "give torch.cuda.graph() the same pool=, from torch.cuda.graph_pool_handle()."
    )


def _graph_or_view(subject: Subject) -> list[Remedy] | str | None:
    case = subject.case
    if not case.waste:
        return None
    found = subject.attempt(lambda program: tensors.store_less(program, case))
    what = f"`{subject.name}` keeps"
    if case.waste == "view":
        text = f"{what} a small view, and with it the whole tensor that it was taken from. "
        if found:
            return _storing_less(subject, text + "Store a copy.", found)
        return text + "Unless the two must share their values, store a copy, from .clone()."
    text = (
        f"{what} a tensor with its autograd graph, and so the activations and weights behind it. "
    )
    if found:
        is_off = any("no_grad()" in edit.after for edit in found)
        is_copied = any(shape.is_view for shape in case.shapes)
        how = "Store a detached copy." if is_copied else "Store it detached."
        how = "Nothing is differentiated, so build no graph." if is_off else how
        return _storing_less(subject, text + how, found)
    refusal = subject.refusal
    if recurrent := _recurrent(subject):
        return text + recurrent
    if refusal is DifferentiatedError:
        return text + (
            "Its gradients may be needed, so detaching it there could stop the learning. Once "
            "backward() has used it, start afresh, or carry it on with .detach(), which ends "
            "backpropagation at that step."
        )
    return text + (
        "Unless it is differentiated later, store it with .detach(), or compute it under "
        "torch.no_grad()."
    )


def _recurrent(subject: Subject) -> str | None:
    """For a state that goes back into a model. It is no edit, since the gradients may change."""
    store, route = subject.store, subject.case.growing
    if not store or not subject.carrying or not isinstance(store.node, ast.Assign):
        return None
    call, name = store.node.value, subject.code(route[:-1] if store.is_many else route)
    if not isinstance(call, ast.Call) or ast.unparse(call.func).startswith("torch.") or not name:
        return None
    given = (ast.unparse(node) for argument in call.args for node in ast.walk(argument))
    is_nested = route[-1].is_in_tuple and not store.is_many
    if is_nested or {shape.form for shape in subject.case.shapes} != {Form.TENSOR}:
        return None
    if not store.written or ast.unparse(store.written) not in given:
        return None
    if any(_has_own_gradient(subject.program, each) for each in subject.stores.mentions):
        return None
    return (
        "Each step adds to that graph. Run loops that learn nothing under torch.no_grad(). In a "
        "training, carry on only its value, which stops the gradients at the batch's start and "
        "needs no retain_graph. After each backward():\n"
        f"    {tensors.detaching(name, store.is_many)}"
    )


def _has_own_gradient(program: Program, node: ast.expr) -> bool:
    """Whether a gradient is taken with respect to it, which fails once it is detached."""
    above = program.parent(node)
    while isinstance(above, ast.List | ast.Tuple | ast.keyword):
        above = program.parent(above)
    return name_of(getattr(above, "func", above)) in ("grad", "retain_grad", "requires_grad_")


def _storing_less(subject: Subject, text: str, found: tuple[Edit, ...]) -> list[Remedy]:
    is_unpacked = subject.carrying and not any(store.value for store in subject.carrying)
    if not subject.case.needs_more or is_unpacked:
        return [Remedy(When.ANY, text, found)]
    # It is worth doing, but it is no edit, since the finding would stay.
    if len(found) == 1 and "\n" not in found[0].after:
        text = f"{text.removesuffix('.')}:\n    {found[0].after.strip()}"
    how = (
        f"If they are only read later, also move them to the host, with {subject.case.to_host}."
        if subject.case.to_host
        else "Keep only those that are read later."
    )
    return _unless_needed(subject, f"{text}\nThe values themselves still add up. {how}")


def _chain(subject: Subject) -> str | None:
    if not subject.case.is_chain:
        return None
    if subject.case.target == "function":
        return f"`{subject.name}` is wrapped again and again. Put the original back after each use."
    return f"Each `{subject.name}` refers to the one before it. Pass on only the numbers it needs."


def _default_argument(subject: Subject) -> str | None:
    place = next((p for p in subject.case.growing if p.step.kind is Kind.DEFAULT), None)
    if place is None:
        return None
    return (
        f"The default value of `{place.step.name}` is made once, and shared by every call of "
        f"`{place.owner}`. Unless that is meant, default to None, and make a new one in each call."
    )


def _queue(subject: Subject) -> str | None:
    if not subject.passes(r"queue\.Queue\.queue$|_queue\.SimpleQueue\[\*\]$"):
        return None
    smaller = "numbers or copies on the host" if subject.case.to_host else "numbers"
    return (
        f"Items wait in `{subject.name}`, and each keeps its memory until it is taken out. Put in "
        f"{smaller}, or have its reader keep up."
    )


def _collection(subject: Subject) -> list[Remedy] | None:
    case = subject.case
    last = case.growing[-1].step
    if last.kind is not Kind.ITEM and "*" not in last.name:
        return None
    text = f"Each item in `{subject.name}` keeps its memory. " + {
        "generator": "An unfinished generator keeps its variables until it is closed. ",
        "method": "A bound method keeps its whole object. ",
        "function": "A function keeps the variables that it uses. ",
        "history": "A History keeps its model and optimizer, and .history just the figures. ",
        "tape": "A tape keeps what it has recorded, and a persistent one even after gradient(). ",
    }.get(case.target, "")
    text += "Store only what is read later: " + (
        f"a number, a checkpoint's path, or a copy on the host, from {case.to_host}."
        if case.to_host
        else "a number, or a checkpoint's path."
    )
    if "builtins.dict" in case.growing[-1].classes:
        text += " Or take each entry out once it has served."
    return _unless_needed(subject, libraries.for_users_list(subject) or text)


def _unless_needed(subject: Subject, text: str) -> list[Remedy]:
    place = "on the GPU" if subject.case.to_host else "in memory"
    gated = f"{text} If all of it has to stay {place}, suppress the finding."
    return [Remedy(When.LEAK, gated), Remedy(When.GROWTH, gated), Remedy(When.ANY, text)]


def _variable(subject: Subject) -> list[Remedy]:
    grows = f"What `{subject.name}` holds gets larger and larger. " + (
        f"Gather it on the host, with {subject.case.to_host}, or keep only its latest part."
        if subject.case.target == "array" and subject.case.to_host
        else "Have it keep only what is read later."
    )
    late = (
        f"Something inside `{subject.name}` keeps the last run's memory until the next run "
        "replaces it. That adds to the peak, but does not pile up."
    )
    if subject.store and not can_repeat(subject.program, subject.store.node):
        subject.stored_at = None  # It only makes the object that something else fills.
    text = f"`{subject.name}` keeps it. It is freed once that is given another value, such as None."
    lasts = subject.store is not None and subject.stored_at is None
    return [
        *_unless_needed(subject, grows)[:2],
        *[Remedy(When.LATE, late)] * lasts,
        Remedy(When.ANY, text),
    ]


# The first that applies is used.
_FOR_CYCLES: tuple[Rule, ...] = (
    pytorch.context,
    pytorch.pack_hook,
    pytorch.comm_hook,
    _frozen,
    pytorch.gradient,
    pytorch.tensors_attribute,
    pytorch.in_place_write,
    _hidden,
    libraries.known,
    _collectable,
)
_FOR_PATHS: tuple[Rule, ...] = (
    libraries.known,
    pytorch.optimizer_state,
    _handled_exception,
    for_cache,
    _exit_handler,
    _signal_handler,
    _finalizer,
    _hook,
    _stored_exception,
    _thread,
    _context_variable,
    _native,
    _temporary,
    upstream.stores,
    _private_pools,
    _graph_or_view,
    _chain,
    _default_argument,
    _queue,
    _collection,
    _variable,
)
