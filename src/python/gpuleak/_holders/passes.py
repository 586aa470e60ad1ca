"""Tells the graph of a single forward pass, which is the work in hand.

The library cannot: to it, the layers of a deep model may look like as many passes of a small one.
"""

import ast
from collections.abc import Callable, Iterator
from types import FrameType, TracebackType

from gpuleak._holders import inspecting
from gpuleak._holders.advice.program import Loop, Program, UnsureError
from gpuleak._holders.paths import Link
from gpuleak._holders.results import Stack
from gpuleak._holders.roots import Root
from gpuleak._holders.snapshot import Snapshot

_SAMPLES = 8
_REPEATS = Loop | ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp


def _frames_that_raised(snapshot: Snapshot, link: Link) -> Iterator[FrameType]:
    """Of the first traceback on the path, those from the outermost call of a model on."""
    things = (snapshot.thing(node) for hop in link.hops for node in (hop.owner, hop.target))
    entry = next((thing for thing in things if type(thing) is TracebackType), None)
    is_inside = False
    while entry:
        is_inside |= inspecting.calls_module(entry.tb_frame.f_code)
        if is_inside:
            yield entry.tb_frame
        entry = entry.tb_next


def _is_unfinished(snapshot: Snapshot, link: Link, blocks: set[int]) -> bool:
    """Not so for a state that the caller carries from pass to pass, and lends to this one."""
    graph, root = snapshot.graph, snapshot.thing(link.path[0].owner)
    if type(root) is Root and root.in_pass:
        roots = ((node, snapshot.thing(node)) for node in snapshot.tiers)
        frames = [node for node, each in roots if type(each) is Root and each.in_pass]
    elif raised := [id(frame) for frame in _frames_that_raised(snapshot, link)]:
        frames = [node for _, node in graph.find(raised)]
    else:
        return False
    for node in frames:
        graph.cut(node, [], True)
    # A call's arguments are also held from C's stack.
    starts = [node for node in snapshot.starts if node != snapshot.native_root]
    outside = blocks.intersection(graph.reach(starts))
    for node in frames:
        graph.cut(node, [], False)
    return 2 * snapshot.size_of(outside) < snapshot.size_of(blocks)


def _is_called_once(stack: Stack, program: Program) -> bool:
    """Whether only the user's own lines lead here or to the model, and none is in a loop."""
    inside = [at for at, (file, _) in enumerate(stack) if file.endswith(inspecting.MODULE_FILE)]
    callers = stack[inside[-1] + 1 :] if inside else stack
    for file, line in callers:
        try:
            tree = program.tree(file) if inspecting.is_users_file(file) else None
        except UnsureError:
            return False
        if not tree or any(
            isinstance(node, _REPEATS) and node.lineno <= line <= (node.end_lineno or 0)
            for node in ast.walk(tree)
        ):
            return False
    return bool(callers)


def is_one_pass(
    snapshot: Snapshot,
    link: Link,
    saved: set[int],
    stack_of: Callable[[int], Stack],
    program: Program,
) -> bool:
    """`saved` are the blocks that the link's graph has saved."""
    samples = sorted(saved)[:: len(saved) // _SAMPLES + 1]
    stacks = {tuple(stack_of(block - snapshot.first_block)) for block in samples}
    return all(_is_called_once(stack, program) for stack in stacks) or _is_unfinished(
        snapshot, link, saved
    )
