"""Tells memory that only an unfinished forward pass has, which is the work in hand."""

from collections.abc import Iterator
from types import FrameType, TracebackType

from gpuleak._holders import inspecting
from gpuleak._holders.paths import Link
from gpuleak._holders.roots import Root
from gpuleak._holders.snapshot import Snapshot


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


def is_in_pass(snapshot: Snapshot, link: Link, blocks: set[int]) -> bool:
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
    outside = blocks.intersection(graph.reach(snapshot.starts))
    for node in frames:
        graph.cut(node, [], False)
    return 2 * snapshot.size_of(outside) < snapshot.size_of(blocks)
