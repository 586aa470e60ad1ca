"""A waiting greenlet's frames are roots, as a thread's are."""

import sys

from gpuleak import _heap
from gpuleak._holders.roots import RunningFrame

_ALL = sys.maxsize


def references_of_frames(graph: _heap.Graph, frames: list[RunningFrame]) -> dict[int, set[int]]:
    """By greenlet, the nodes that it only seems to refer to. Call before the graph is linked.

    From Python 3.15 a greenlet shows the collector its frames' references as its own. An event
    that one waits for would then lead, through the hub, to the variables of them all.
    """
    if sys.version_info < (3, 15):
        return {}
    slots = {(frame[0], address) for frame in frames for address in frame[2] + frame[3]}
    nodes = dict(graph.find([address for slot in slots for address in slot]))
    referrers = {node: set(graph.referrers(node, _ALL)) for node in nodes.values()}
    found: dict[int, set[int]] = {}
    for greenlet, address in slots:
        if address in nodes and nodes.get(greenlet) in referrers[nodes[address]]:
            found.setdefault(nodes[greenlet], set()).add(nodes[address])
    return found
