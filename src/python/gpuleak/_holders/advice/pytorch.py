"""Remedies for what a program hands to PyTorch, which then holds it as it was told to."""

import ast

from gpuleak._holders.advice import edits, upstream
from gpuleak._holders.advice.access import TENSOR, pasted, reach
from gpuleak._holders.advice.inside import Node, last_named
from gpuleak._holders.advice.program import Function, Program, is_written, name_of, parameters
from gpuleak._holders.advice.stores import returns
from gpuleak._holders.advice.subject import Subject
from gpuleak._holders.paths import Cycle
from gpuleak._holders.steps import Kind
from gpuleak._holders.torch_reader import COMM_HOOK, COMM_STATE, PACKED

CONTEXT = "torch.autograd.function.FunctionCtx"
OPTIMIZER = "torch.optim.optimizer.Optimizer"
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
