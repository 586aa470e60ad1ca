"""Remedies for a link that any library makes: what the user can do today, and what to report.

Each sets `Subject.change`, which is what the library would have to do. No edit is ever offered.
"""

import ast
import re
import textwrap

from gpuleak._holders.advice import edits, inside
from gpuleak._holders.advice.access import (
    MODULE,
    TENSOR,
    Access,
    is_mapping,
    is_sequence,
    pasted,
    reach,
)
from gpuleak._holders.advice.case import VARIABLES, Case, Form, Place, Remedy, Route, Shape, When
from gpuleak._holders.advice.inside import Inside, as_written, last_named
from gpuleak._holders.advice.installed import file_of, package_of, release_of, short_path
from gpuleak._holders.advice.program import Program, name_of
from gpuleak._holders.advice.stores import can_repeat
from gpuleak._holders.advice.subject import Subject
from gpuleak._holders.paths import Cycle
from gpuleak._holders.steps import Kind

_WIDTH = 72
_MOST_OTHERS = 3
_MOST_HOLDING = 8
_COPYABLE = {"builtins.dict", "builtins.list", "builtins.set", "collections.deque"}
_OWN_PROCESS = " Failing that, give each run a process of its own, with multiprocessing's 'spawn'."
# The collector then has only what the loop has made to go through.
COLLECTING_IN_STEPS = (
    "To free them in each step at little cost, put what was made before out of the collector's "
    "way:\n"
    "    import gc; gc.collect(); gc.freeze()  # before the loop\n"
    "    gc.collect()  # in each step\n"
    "    gc.unfreeze()  # after the loop"
)


def link_name(case: Case) -> str:
    route = inside.as_decorated(as_written(case.back or case.inner or case.growing))
    place = route[max(last_named(route), 0)]
    if place.step.kind is Kind.ATTRIBUTE:
        return place.owner.removeprefix("class ") + place.step.text
    return place.step.name if place.owner and place.step.name else place.step.text


def _gathers(case: Case) -> bool:
    return case.growing[-1].step.is_folded and not case.growing[-1].is_in_tuple


def _package(subject: Subject) -> str:
    path = subject.stored_in.file if subject.stored_in else file_of(subject.library)
    return release_of(path)[0] if package_of(path) else subject.library


def _quoted(found: Inside) -> str:
    is_decorator = found.node in getattr(found.program.parent(found.node), "decorator_list", ())
    is_chained = isinstance(found.program.parent(found.node), ast.Attribute)
    code = edits.head(found.program.statement(found.node) if is_chained else found.node)
    return code and "@" * is_decorator + code


def report(subject: Subject) -> str:
    """The lines to paste into an issue. Empty for Python's own library, which keeps by design."""
    place, found = subject.stored_in, subject.inside
    path = place.file if place else file_of(subject.library)
    if not subject.change or not package_of(path):
        return ""
    lines = [" ".join(release_of(path)).strip()]
    if place and found:
        lines[0] += f", {short_path(path)}:{place.line}, in {place.function}"
        lines += [f"    {code}" for code in [_quoted(found)] if code]
        others = dict.fromkeys(edits.location(found.program, each)[:2] for each in found.others)
        also = [f"Also {short_path(file)}:{at}" for file, at in others if (file, at) != place[:2]]
        lines += also[:_MOST_OTHERS]
    if not (name := link_name(subject.case)).startswith("."):  # Otherwise it is autograd's.
        lines.append(f"Link: {name}")
    prose, _, code = subject.change.partition("\n")
    lines += [*textwrap.wrap(prose, _WIDTH), *filter(None, [code])]
    return "\nTo report it upstream, paste:" + "".join(f"\n    {line}" for line in lines)


def _reach(subject: Subject, route: Route) -> Access | None:
    found = subject.inside
    owner = getattr(found.store.target, "value", None) if found and found.store else None
    cls = found.program.class_of_self(owner) if found and owner else None
    return reach(route, cls.name if cls else "")


def stores(subject: Subject) -> list[Remedy] | None:
    """For a variable, an attribute or a collection."""
    case = subject.case
    if not subject.look_inside() and not subject.library:
        return None
    route = as_written(case.growing)
    lead = f"{_package(subject)} keeps"
    if case.is_chain:
        text = _chain(subject, lead)
    elif case.waste:
        text = _wasteful(subject, lead, route)
    elif route[-1].step.is_folded:
        subject.change = "Each entry keeps its memory, and they pile up. " + _fewer(subject, route)
        if decorator := _users_cache(subject, route):
            subject.point_at(decorator)
            subject.change = ""  # The library does as it was told.
        text = f"{lead} each item of `{link_name(case)}`. {_emptying(subject, route)}"
    else:
        return _variable(subject, lead, route)
    return with_last_resort(text)


def with_last_resort(text: str) -> list[Remedy]:
    leak = [] if "\n" in text else [Remedy(When.LEAK, text + _OWN_PROCESS)]
    return [*leak, Remedy(When.ANY, text)]


def _fewer(subject: Subject, route: Route) -> str:
    if route[-1].step.kind is Kind.CACHED:
        return (
            "The cache keeps each call's arguments, `self` included, and its result. Keep results "
            "on their own object, or cache a function that is not given the object."
            if route[max(last_named(inside.as_decorated(route)), 0)].step.kind is Kind.ATTRIBUTE
            else "The cache keeps each call's arguments and its result. Give it a smaller bound."
        )
    if subject.inside and inside.is_memo(subject.inside):
        return (
            "Bound this cache, or tie each entry's life to that of its key with a weak reference."
        )
    return "Take each out once it has served, or keep a weak reference or a plain number."


def _users_cache(subject: Subject, route: Route) -> ast.expr | None:
    """The decorator, if it is a table behind a function of the user's."""
    if not route[0].is_users or not is_mapping(route[-1]):
        return None
    names = [place.step.name for place in route[:2] if place.is_users and place.step.name]
    nodes = subject.ask(lambda program: [n for name in names for n in program.mentions(name)]) or []
    functions = [node for node in nodes if isinstance(node, ast.FunctionDef)]
    return next((each.decorator_list[-1] for each in functions if each.decorator_list), None)


def _unreachable(subject: Subject, route: Route) -> str:
    place = route[max(last_named(route), 0)]
    if place.step.kind is Kind.LOCAL:
        return f"That is a variable of {place.owner}, so give each call of it less to do."
    return "None of your variables leads to it. Look for the library's call that releases it."


def _emptying(subject: Subject, route: Route) -> str:
    found, last = subject.inside, route[-1]
    access = _reach(subject, route[:-1])
    if access is None:
        return _unreachable(subject, route)
    when, code = "Once you have read what you need of it, empty it", f"{access.code}.clear()"
    method = inside.emptying_method(found) if found else ""
    reads = inside.readers(found) if found else []
    is_attribute = route[-2].step.kind is Kind.ATTRIBUTE
    if last.step.kind is Kind.CACHED:
        when = "It is a cache, and is filled again as needed. Empty it from time to time"
        code = f"{access.code}.cache_clear()"
    elif method and is_attribute:
        code = f"{access.code.rpartition('.')[0]}.{method}()"
    elif last.is_in_tuple:
        return _restoring(access)
    elif MODULE in last.classes:
        return "They are layers of the model, so make it anew, or delete those that have served."
    elif "queue.Queue" in last.classes or "_queue.SimpleQueue" in last.classes:
        return "They wait in a queue, so take them out as fast as they come."
    elif found and is_attribute and _starts_filled(found, last):
        when = "Where nothing will need the later items, go back to those that it was made with"
        return _putting_back(access, when, copy=".copy()")
    elif found and inside.is_memo(found):
        when = "It is a cache, and is filled again as needed. Empty it from time to time"
    elif found and reads:
        uses = {ast.unparse(found.program.parent(each))[-4:] for each in reads}
        if uses == {"[-1]"} and "builtins.list" in last.classes:
            return "It reads only the last. Drop the rest from time to time" + pasted(
                [access], access.lines(f"del {access.code}[:-1]")
            )
        place = edits.location(found.program, reads[0])
        when = (
            f"It reads them at {short_path(place.file)}:{place.line}. Where neither that nor your "
            "code will need the items so far, empty it"
        )
    elif not found:
        when = "Where neither it nor your code will need the items so far, empty it"
    receiver, _, name = code.removesuffix("()").rpartition(".")
    return subject.already(name, receiver) or when + pasted([access], access.lines(code))


def _starts_filled(found: Inside, item: Place) -> bool:
    """Then emptying it would lose what the constructor has put there."""
    first = [inside.is_in_constructor(found.program, each) for each in found.stores.found]
    return any(first) and not all(first) and not _COPYABLE.isdisjoint(item.classes)


def _putting_back(access: Access, when: str, is_method: bool = False, copy: str = "") -> str:
    owner, _, name = access.code.rpartition(".")
    if not access.heads:
        lines = [
            f"first_ = {access.code}{copy}  # before",
            f"{access.code} = first_{copy}  # afterwards",
        ]
        return when + pasted([access], lines)
    if not name.isidentifier():
        return "Make its owner anew from time to time."
    loops = " ".join(head.removesuffix(":") for head in access.heads)
    value = f"vars({owner}).get({name!r})" if is_method else access.code + copy
    lines = [
        f"first_ = [({owner}, {value}) {loops}]  # before",
        "for owner_, value_ in first_:  # afterwards",
        f"    owner_.{name} = value_{copy}",
        *[f"    if value_ is None: del owner_.{name}"] * is_method,
    ]
    return when + pasted([access], lines)


def _restoring(access: Access) -> str:
    return _putting_back(
        access, "Where what was added will not be needed, put the first value back"
    )


def _is_plain(shape: Shape) -> bool:
    parts = all(_is_plain(part) for _, part in shape.parts)
    return shape.form not in (Form.OPAQUE, Form.RECORD) and parts


def _smaller(case: Case, value: str) -> str:
    """An expression for the value without its graph or its base. Empty if there is none."""
    methods = ".detach()" + ".clone()" * any(shape.is_view for shape in case.shapes)
    methods = methods if case.waste == "graph" else ".clone()"
    if not case.shapes or not all(map(_is_plain, case.shapes)):
        return ""
    if all(shape.form is Form.TENSOR for shape in case.shapes):
        return value + methods
    return f"torch.utils._pytree.tree_map_only(torch.Tensor, lambda t: t{methods}, {value})"


def _smaller_if_tensor(case: Case, value: str) -> str:
    """The job shows only what holds memory. Another item, owner or step may have a number."""
    smaller = _smaller(case, value)
    is_direct = all(shape.form is Form.TENSOR for shape in case.shapes)
    return f"{smaller} if hasattr({value}, 'detach') else {value}" if is_direct else smaller


def _storing_less(subject: Subject) -> tuple[Access, list[str]] | None:
    case, route = subject.case, as_written(subject.case.growing)
    last = route[-1]
    is_whole = not last.step.is_folded and not last.is_in_tuple
    access = _reach(subject, route if is_whole else route[:-1])
    named = route[-1 if is_whole else -2 :][0]
    if access is None or not _smaller(case, "v"):
        return None
    code, item = access.code, _smaller_if_tensor(case, "v")
    if last.is_in_tuple or is_whole:
        if named.step.kind in (Kind.CLOSURE, Kind.DEFAULT, Kind.ITEM) or (
            last.is_in_tuple and named.is_in_tuple
        ):
            return None
        whole = f"{code} = {_smaller_if_tensor(case, code)}"
        statement = whole if is_whole else f"{code} = tuple({item} for v in {code})"
    elif is_mapping(last):
        statement = f"{code}.update({{k: {item} for k, v in {code}.items()}})"
    elif "builtins.list" in last.classes:
        statement = f"{code}[:] = [{item} for v in {code}]"
    elif is_sequence(last):
        taken = f"[{code}.popleft() for _ in range(len({code}))]"
        statement = f"{code}.extend([{item} for v in {taken}])"
    else:
        return None
    return access, access.lines(statement)


def _wasteful(subject: Subject, lead: str, route: Route) -> str:
    case, found = subject.case, subject.inside
    is_graph, gathers = case.waste == "graph", _gathers(case)
    what = "its autograd graph" if is_graph else "the whole tensor that it is a view of"
    subject.change = f"This stores a tensor with {what}"
    subject.change += ", so each call adds to the last one's graph" * bool(
        found and found.is_carried
    )
    how = "Store it detached" if is_graph else "Store a copy"
    if found and found.store and found.store.is_in_place:
        how = "Detach the tensors that are written into it"
    subject.change += f". {how}"
    subject.change += ", and keep fewer" * (gathers and case.needs_more)
    subject.change += ", unless its gradients are needed" * is_graph + _rewritten(subject)
    text = f"{lead} {'each' if gathers else 'a'} tensor in `{link_name(case)}` with {what}. "
    cure = _storing_less(subject)
    if gathers and (case.needs_more or not cure):
        text += "Even detached, they would add up. " * (case.needs_more and is_graph)
        if _reach(subject, route[:-1]) or not is_graph:
            return text + _emptying(subject, route)
    if not cure:
        # Not no_grad() around the call: nothing shows that the library takes no gradient in it.
        how = "Only the library can detach it. Until it does, let go of its owner when you can."
        return text + (how if is_graph else _unreachable(subject, route))
    accesses, lines = [cure[0]], cure[1]
    # A running mean seldom comes without a running variance, and either keeps the whole graph.
    for rival in subject.rivals():
        other = rival.inside if rival.case.waste == case.waste and rival.look_inside() else None
        more = (
            _storing_less(rival) if other and (other.is_carried or _gathers(rival.case)) else None
        )
        if not found or not other or not more:
            continue
        subject.covered.append(rival.case)
        is_new = other.node not in (found.node, *found.others)
        if is_new:
            found = subject.inside = found._replace(others=(*found.others, other.node))
        if (is_new or not cure[0].heads or link_name(rival.case) != link_name(case)) and more[1][
            -1
        ] not in lines:
            accesses.append(more[0])
            lines += more[1]
    when = "After each step, or every few, replace it with a copy"
    if is_graph:
        when = "Unless a later backward() has to go through it, detach it after each step"
        when += ", or every few" * gathers
    return text + when + pasted(accesses, lines)


def _rewritten(subject: Subject) -> str:
    """The end of a sentence, with the library's statement as it should be.

    The job shows only what the link holds. So the value must be just that, and no operand, which
    may be a number, and no other statement may be the one that stored it.
    """
    found = subject.inside
    store = found.store if found else None
    if not found or not store or store.value is None or store.is_many or store.is_in_place:
        return "."
    later = [each for each in found.stores.found if can_repeat(found.program, each.node)]
    values = {each.value and ast.unparse(each.value) for each in later}
    if isinstance(store.node, ast.AugAssign) or (len(values) > 1 and not found.is_carried):
        return "."
    before, value = edits.head(store.node), ast.unparse(store.value)
    is_atom = isinstance(store.value, ast.Name | ast.Attribute | ast.Subscript | ast.Call)
    after = _smaller(subject.case, value if is_atom else f"({value})")
    parts = re.split(rf"(?<![\w.'\"]){re.escape(value)}(?![\w=]| =)", before)
    is_plain = len(parts) == 2 and after and "tree_map" not in after
    return f":\n    {after.join(parts)}" if is_plain else "."


def _chain(subject: Subject, lead: str) -> str:
    case = subject.case
    access = _reach(subject, case.back or case.growing)
    name = link_name(case)
    if not case.back:
        subject.change = (
            "Each call wraps what the last one left here, so all the wrappers stay alive. Wrap "
            "the original, or put it back afterwards."
        )
        text = f"{lead} wrapping `{name}`, and each wrapper keeps the one before it. "
        if access is None or case.target != "function":  # Other wrappers come with more changes.
            return text + "Make that call only once for each object, or undo it before the next."
        return text + _putting_back(access, "Put the original back once a wrapper has served", True)
    subject.change = "Each object keeps the one before it, and so all. Copy only what it needs."
    text = f"{lead} a chain of objects, through `{name}`. "
    if access is None:
        return text + _unreachable(subject, case.growing)
    when = "Once the latest no longer needs the earlier ones, cut it"
    return text + when + pasted([access], access.lines(f"{access.code} = None"))


def _variable(subject: Subject, lead: str, route: Route) -> list[Remedy]:
    case, last = subject.case, route[-1]
    text = f"{lead} it in `{link_name(case)}`. "
    if not subject.inside:  # For all that is known, the library cannot do without it.
        owner = "that call returns" if last.step.kind is Kind.LOCAL else "its owner is let go of"
        return with_last_resort(f"{text}It is freed once {owner}, or that is given another value.")
    can_assign = last.step.kind in (Kind.GLOBAL, Kind.ATTRIBUTE, Kind.FIELD)
    access = _reach(subject, route) if can_assign and not last.is_in_tuple else None
    if subject.inside.is_carried:
        subject.change = "This makes the value larger in each call. Keep only its latest part."
        how = _restoring(access) if access else _unreachable(subject, route)
        return with_last_resort(f"{lead} adding to `{link_name(case)}`. {how}")
    subject.change = "This keeps the last value alive until the next call. Clear it after use."
    if access is None:
        return with_last_resort(text + _unreachable(subject, route))
    text += "Once you will make no more calls that need that value, drop it"
    return [Remedy(When.ANY, text + pasted([access], access.lines(f"{access.code} = None")))]


def _hook_in_cycle(subject: Subject, name: str) -> list[Remedy]:
    subject.change = (
        "The hook refers to the tensor or graph that it is registered on, and nothing frees such a "
        "cycle. Give it a detached tensor or a weak reference, or call its handle's remove() once "
        "the backward pass has run."
    )
    text = (
        f"{_package(subject)} registers the hook `{name}`, which refers back to its own graph. No "
        "collection can free that cycle. "
    )
    return with_last_resort(text + (letting_go(subject) or "Only the library can cut it."))


def hook(subject: Subject) -> list[Remedy]:
    case, name = subject.case, subject.case.code.name
    if case.is_hook_cycle:
        return _hook_in_cycle(subject, name)
    subject.change = (
        "Each call registers one more hook, which keeps all that it refers to. Keep the handle "
        "that this returns and call its remove(), or register the hook only once."
    )
    text = f"{_package(subject)} registers the hook `{name}`, and does not remove it. "
    *table, last = case.growing
    is_table = (
        last.step.is_folded and is_mapping(last) and table and table[-1].step.text.endswith("hooks")
    )
    access = reach(tuple(table)) if is_table else None
    if access is None or not name:
        if cutting := letting_go(subject):
            subject.change += " Or have the hook refer to its object weakly."
        how = cutting or "Make that call only once, or look for one that undoes it."
        return with_last_resort(text + how)
    # The whole name, or the user's own hooks might go too.
    test = (
        f"{f' {name} '!r} in repr(hook_)" if case.code.line else f"type(hook_).__name__ == {name!r}"
    )
    lines = access.lines(
        f"for key_, hook_ in list({access.code}.items()):",
        f"    if {test}:",
        f"        del {access.code}[key_]",
    )
    when = "Once those hooks have done their work, take them out"
    return [Remedy(When.ANY, text + when + pasted([access], lines))]


def exit_handler(subject: Subject) -> list[Remedy]:
    case = subject.case
    subject.change = (
        "atexit keeps this handler's object and arguments until the program ends. Unregister it "
        "once it has served, or use weakref.finalize with a callback that does not refer to them."
    )
    text = (
        f"{_package(subject)} registers the exit handler `{case.code.name}`, which keeps its "
        "object and arguments. "
    )
    cls, _, method = case.code.name.rpartition(".")
    owner = subject.users_name(cls.rpartition(".")[2]) if cls else ""
    if owner and method.isidentifier() and not method.startswith("__") and "<" not in cls:
        access = Access(f"{owner}.{method}", imports=("atexit",))
    elif not cls and package_of(case.code.file):
        module = short_path(case.code.file).removesuffix(".py").removesuffix("/__init__")
        access = Access(
            f"sys.modules[{module.replace('/', '.')!r}].{method}", imports=("atexit", "sys")
        )
        when = "If the program can end without it, unregister it after each use of the library"
        return [
            Remedy(When.ANY, text + when + pasted([access], [f"atexit.unregister({access.code})"]))
        ]
    else:
        return with_last_resort(text + "Look for the library's call that closes that object.")
    lines = [f"atexit.unregister({access.code})", f"{access.code}()"]
    call = subject.inside.node if subject.inside else None
    lines = lines[: 1 if len(getattr(call, "args", ())) > 1 else 2]
    return [Remedy(When.ANY, text + f"Once you are done with `{owner}`" + pasted([access], lines))]


def thread(subject: Subject) -> str | None:
    """If a library has started it."""
    names = {place.owner.removesuffix("()") for place in subject.case.growing}
    names = {name.rpartition(".")[2] for name in (*names, subject.case.code.name)} - {"", "Thread"}

    def starts(program: Program) -> list[ast.Call]:
        calls = program.calls("Thread")
        return [call for call in calls if not names.isdisjoint(map(name_of, ast.walk(call)))]

    subject.locate("Thread", starts)
    if not subject.inside:
        return None
    subject.change = "This thread outlives its work, with all that it refers to. Stop and join it."
    text = f"{_package(subject)} starts a thread, which holds it for as long as it runs. "
    program, node = subject.inside.program, subject.inside.node
    cls = next((each for each in program.ancestors(node) if isinstance(each, ast.ClassDef)), None)
    owner = subject.users_name(cls.name) if cls else ""
    for method in cls.body if cls and owner else ():
        is_public = isinstance(method, ast.FunctionDef) and not method.name.startswith("_")
        if is_public and ".join()" in ast.unparse(method) and "(self)" in edits.head(method):
            stopping = f"Once you are done with `{owner}`:\n    {owner}.{name_of(method)}()"
            return text + (subject.already(name_of(method), owner) or stopping)
    return text + "Once its work is done, call what closes the object that started it."


def cycle(subject: Subject) -> str:
    """How the user can cut a cycle that a library makes, if they can. It also sets the change."""
    case, place = subject.case, subject.case.path[-1]
    name = link_name(case)
    if not subject.change:
        how = "Make it a weak reference, or clear it once it has served."
        if (
            place.step.kind is Kind.CLOSURE
            and subject.inside
            and name_of(subject.inside.node) == name
        ):
            how = f"`{name}` refers to itself. Define it outside, or delete it before returning."
        elif place.step.kind in VARIABLES:
            how = f"Set `{name}` to None before returning."
        elif case.target in ("method", "function", "generator"):
            how = f"The {case.target} refers to its owner. Do not store it, or refer back weakly."
        freed = "only by the garbage collector" if case.cycle is Cycle.COLLECTABLE else "by nothing"
        subject.change = f"This closes a reference cycle, which is freed {freed}. {how}"
    can_cut = place.step.kind is Kind.ATTRIBUTE and not place.step.name.startswith("__")
    if cutting := letting_go(subject):
        return cutting
    owner = subject.owners_name() if can_cut and case.frees_all else ""
    if can_cut and case.holding and not (owner and len(case.holding) == 1):
        names = " and ".join(f"`{each}`" for each in case.holding[:_MOST_HOLDING])
        return f"Once a `{place.owner}` has served, and while you have it, set its {names} to None."
    if owner:
        return f"Once you are done with `{owner}`, cut it:\n    {owner}{place.step.text} = None"
    is_tensors = can_cut and case.frees_all and place.classes[:1] == (TENSOR,)
    return _sweeping(place.step.name) if is_tensors and case.cycle is Cycle.HIDDEN else ""


def letting_go(subject: Subject) -> str:
    """Empties the library's object while one of the user's variables still leads to it."""
    route = subject.latest_alike()
    owner, names = subject.code(route), subject.case.holding
    if not owner or not 0 < len(names) <= _MOST_HOLDING or not all(map(str.isidentifier, names)):
        return ""
    when = f"Once you are done with each `{route[0].step.name}`, and before it is let go of, cut it"
    lines = [f"{owner}.{name} = None" for name in names]
    return when + pasted([Access(owner, scope=route[0].owner)], lines)


def _sweeping(name: str) -> str:
    """The collector lists such tensors, though it cannot free them."""
    lines = [
        "for object_ in gc.get_objects():",
        f"    if type(object_) is torch.Tensor and {name!r} in vars(object_):",
        f"        del object_.{name}",
    ]
    when = (
        "None of your variables leads to it. At a point where no tensor needs its "
        f"`{name}`, such as after every tenth step, take it from them all"
    )
    return when + pasted([Access("", imports=("gc", "torch"))], lines)
