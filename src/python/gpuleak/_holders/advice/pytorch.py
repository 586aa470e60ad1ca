"""Remedies for what a program hands to PyTorch, which then holds it as it was told to."""

import ast
import os
from dataclasses import replace

from gpuleak._holders.advice import edits, upstream
from gpuleak._holders.advice.access import TENSOR, pasted, reach
from gpuleak._holders.advice.inside import Node, drops_graph, is_on_stack, last_named
from gpuleak._holders.advice.installed import package_of
from gpuleak._holders.advice.program import Function, Program, is_written, name_of, parameters
from gpuleak._holders.advice.stores import assigned, is_number, returns, writes_into_result
from gpuleak._holders.advice.subject import Subject
from gpuleak._holders.inspecting import is_users_file
from gpuleak._holders.paths import Cycle
from gpuleak._holders.steps import Kind
from gpuleak._holders.torch_reader import COMM_HOOK, COMM_STATE, GRAD, PACKED, SAVED

CONTEXT = "torch.autograd.function.FunctionCtx"
OPTIMIZER = "torch.optim.optimizer.Optimizer"
_AUTOGRADS_STEPS = ("grad_fn", "next_functions[*]", "_base")
_SAVING = "saved_tensors_hooks"


def _fix(subject: Subject, fault: str, change: str, meanwhile: str) -> str:
    """The change is the user's to make, or else the library's."""
    if not subject.stored_in:
        return f"{fault} {change}"
    subject.change = f"{fault} {change}"
    return f"{fault} That is {subject.stored_in.package}'s doing. {meanwhile}"


def context(subject: Subject) -> str | None:
    route = subject.case.path
    place = route[last_named(route)]
    if CONTEXT not in place.classes or place.step.kind is not Kind.ATTRIBUTE:
        return None
    subject.look_inside()
    meanwhile = upstream.COLLECTING_IN_STEPS
    if subject.case.cycle is not Cycle.COLLECTABLE:
        meanwhile = "Where no backward() follows, make the call under torch.no_grad()."
    return _fix(
        subject,
        f"`ctx{place.step.text}` leads to its own Function's output, whose grad_fn is that ctx.",
        "In forward(), give such tensors to ctx.save_for_backward() instead. In backward(), read "
        "them from ctx.saved_tensors.",
        meanwhile,
    )


def tensors_attribute(subject: Subject) -> str | None:
    place = subject.case.path[-1]
    is_own = place.step.kind is Kind.ATTRIBUTE and place.step.name != "grad"
    if TENSOR not in place.classes or not is_own or not subject.passes(r".*\.grad_fn$"):
        return None
    subject.look_inside()
    owner = subject.owners_name()
    cutting = "a step is done with it, with or without a backward(), "
    cutting += (
        f"cut it:\n    {owner}{place.step.text} = None"
        if owner
        else f"set that tensor's `{place.step.name}` to None."
    )
    fault = (
        f"The attribute `{place.step.name}` of a tensor has a graph that has saved the tensor "
        "itself, so no collection can free them."
    )
    if subject.stored_in:
        return _fix(
            subject, fault, "Return it beside the tensor, or store it detached.", f"Once {cutting}"
        )
    return f"{fault} Keep it in a variable of its own. Or, once {cutting}"


def _graphs_in_gradients(program: Program) -> list[Node]:
    """The statements that may leave a `.grad` with a graph."""
    found: list[Node] = [
        call
        for call in program.calls("backward")
        if any(w.arg == "create_graph" and ast.unparse(w.value) != "False" for w in call.keywords)
    ]
    for target in filter(is_written, program.attributes("grad")):
        value = assigned(program, target)
        if value and not is_number(value) and not drops_graph(program, target, value):
            found.append(program.statement(target))
    return found


def gradient(subject: Subject) -> str | None:
    case = replace(subject.case, stack=subject.case.made_at)
    if case.path[-1].step.text != GRAD:
        return None

    def that_ran(program: Program) -> list[Node]:
        """Many a library has such a statement somewhere."""
        return [node for node in _graphs_in_gradients(program) if is_on_stack(program, case, node)]

    is_inside = any(subject.locate_inside(w, that_ran, case) for w in ("grad", "create_graph"))
    own = [] if is_inside else subject.ask(_graphs_in_gradients) or []
    node = subject.inside.node if subject.inside else own[0] if len(own) == 1 else None
    if node and not subject.inside:
        subject.point_at(node)
    fault = "A weight's `.grad` has a graph that leads back to it, so no collection can free them."
    clearing = "Call the model's zero_grad(set_to_none=True) once its gradients have served."
    if node is None:
        return f"{fault} {clearing}"
    change = "Unless it is differentiated, detach what is stored in `.grad`."
    if isinstance(node, ast.Call):
        change = "backward(create_graph=True) makes it, and torch.autograd.grad() would not."
    return _fix(subject, fault, change if subject.inside else f"{change} {clearing}", clearing)


def in_place_write(subject: Subject) -> str | None:
    """A cycle that is all autograd's, so that the program has no link to cut."""
    case = subject.case
    steps = (line.rpartition(".")[2] for line in case.signature.split("\n"))
    is_autograds = all(each in _AUTOGRADS_STEPS or each.endswith(SAVED) for each in steps)
    if case.cycle is not Cycle.HIDDEN or not is_autograds:
        return None
    file, line = next((each for each in case.made_at if package_of(each[0]) != "torch"), ("", 0))

    def writes(program: Program) -> list[Node]:
        found = writes_into_result(program, program.statement_at(file, line))
        return list(dict.fromkeys(store.node for store in found))

    if package_of(file):
        subject.locate_inside("torch", writes, replace(case, stack=case.made_at))
    elif file and len(own := subject.ask(writes) or []) == 1:
        subject.point_at(own[0])
    if not subject.inside and not subject.stored_at and not subject.passes(r".*CopySlices"):
        return None
    calls = (each for each in case.stack if is_users_file(each[0]))
    call = next((f" at {os.path.basename(path)}:{number}" for path, number in calls), "")
    fault = (
        "A tensor is written in place with a value whose graph has saved that tensor, or a view of "
        "it, so no collection can free them."
    )
    change = (
        "Unless it is differentiated, compute it under torch.no_grad(). Otherwise gather its parts "
        "in a list, for torch.stack()."
    )
    meanwhile = (
        f"Unless a backward() has to go through it, put your statement{call} under "
        "`with torch.no_grad():`."
    )
    is_unseen = package_of(file) and not subject.inside
    return f"{fault} {meanwhile}" if is_unseen else _fix(subject, fault, change, meanwhile)


def _pack_hooks(program: Program) -> list[Node]:
    """Each result of a pack hook that has the tensor itself. Or else the hook as it is passed."""
    calls = program.calls(_SAVING)
    for mention in program.mentions(_SAVING):
        if isinstance(cls := program.parent(mention), ast.ClassDef):
            nodes = (node for node in ast.walk(cls) if isinstance(node, ast.Call))
            calls += [call for call in nodes if name_of(call.func) == "__init__"]
    given = [(call.args or [word.value for word in call.keywords])[:1] for call in calls]
    hooks = [hook for each in given for hook in each]
    found: list[Node] = []
    for hook in hooks:
        for function in [hook, *program.seen(name_of(hook))]:
            if isinstance(function, Function) and parameters(function):
                tensor = parameters(function)[-1].arg
                is_lambda = isinstance(function, ast.Lambda)
                results = (
                    [function.body]
                    if isinstance(function, ast.Lambda)
                    else returns(program, function)
                )
                found += [
                    result if is_lambda else program.statement(result)
                    for result in results
                    if any(_is_bare(program, node, tensor) for node in ast.walk(result))
                ]
    return found or list(hooks)


def _is_bare(program: Program, node: ast.AST, name: str) -> bool:
    is_it = isinstance(node, ast.Name) and node.id == name
    return is_it and not isinstance(program.parent(node), ast.Attribute)


def pack_hook(subject: Subject) -> str | None:
    if subject.case.path[-1].step.text != PACKED:
        return None
    subject.locate(_SAVING, _pack_hooks)
    return _fix(
        subject,
        f"A pack hook of {_SAVING} returns the tensor that it was given, or something that has it. "
        "A saved output then keeps its own graph until a backward() frees that.",
        "Have the hook use tensor.detach() in its place, which copies nothing and changes no "
        "gradient.",
        "Make each pass that no backward() follows under torch.no_grad().",
    )


def comm_hook(subject: Subject) -> str | None:
    text = subject.case.path[-1].step.text
    if text not in (COMM_HOOK, COMM_STATE):
        return None
    name = "register_comm_hook"
    call = subject.locate(name, lambda program: program.calls(name))
    state = edits.quote(call.args[0]) if isinstance(call, ast.Call) and call.args else ""
    given, change = (
        "state",
        (
            f"Pass weakref.proxy({state or '…'}) as the state, and keep the object itself while it "
            "trains."
        ),
    )
    if text == COMM_HOOK:
        given, change = (
            "hook",
            (
                "Make the hook a plain function, and pass what it needs as the state, in a "
                "weakref.proxy()."
            ),
        )
    return _fix(
        subject,
        f"DistributedDataParallel keeps the {given} of {name}() in C++, and that leads back to the "
        "wrapper, so no collection can free them.",
        change,
        "Once a model is trained, set the attribute on this path that has its wrapper to None.",
    )


def _replacements(program: Program) -> list[Node]:
    """The statements that put something into an optimizer's list of parameters."""
    found: list[Node] = []
    for function in dict.fromkeys(map(program.scope, program.attributes("param_groups"))):
        for node in ast.walk(function):
            is_item = isinstance(node, ast.Subscript) and is_written(node)
            if is_item and "['params']" in ast.unparse(node) and program.scope(node) is function:
                found.append(program.statement(node))
    return found


def optimizer_state(subject: Subject) -> str | None:
    route = subject.case.growing
    if len(route) < 2 or OPTIMIZER not in route[-2].classes or route[-2].step.name != "state":
        return None
    if not subject.case.has_stale_state:
        return "It is an optimizer's state for its parameters, and is freed with the optimizer."
    subject.locate("param_groups", _replacements)
    fault = (
        "An optimizer keeps its state for a parameter that was replaced, and the old parameter "
        "with it."
    )
    change = "Where one is replaced, take its entry out of the optimizer's `state`."
    if access := reach(route[:-2]):
        name = access.code
        lines = access.lines(
            f"used_ = {{p for group in {name}.param_groups for p in group['params']}}",
            f"for old_ in {name}.state.keys() - used_:",
            f"    del {name}.state[old_]",
        )
        dropping = "After each replacement, drop the state that is left over" + pasted(
            [access], lines
        )
        return _fix(subject, fault, change if subject.stored_in else dropping, dropping)
    return _fix(subject, fault, change, change)
