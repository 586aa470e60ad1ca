"""One look through the heap, in the statement that reaches a peak or has run out of memory."""

import sys
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from types import FrameType, MethodDescriptorType

from gpuleak._holders import inspecting
from gpuleak._holders.advice import Program
from gpuleak._holders.alone import NotAloneError, call_alone, check_alone
from gpuleak._holders.contents import Contents
from gpuleak._holders.paths import Paths, Sort
from gpuleak._holders.peak.facts import Found, Graph, Peak, Sizes
from gpuleak._holders.peak.variables import Variables
from gpuleak._holders.results import Block, Stack, kind_rows
from gpuleak._holders.roots import Tier
from gpuleak._holders.search import MEMORY_BYTES, NO_AGES, SECONDS, open_snapshot
from gpuleak._holders.snapshot import UNREADABLE, Snapshot
from gpuleak._holders.torch_reader import GRAD, GRAD_FN, NEXT, SAVED
from gpuleak._holders.tree import Tree

_MOST_GRAPHS = 8
# PyTorch's allocator does not split a block for a remainder up to 1 MiB, and counts in 512 bytes.
_MOST_ROUNDING = (1 << 20) + 512


def _running() -> tuple[Stack, dict[str, int]]:
    """This thread's frames, less our own, and the globals of each module that is running."""
    main = inspecting.attributes(sys.modules.get("__main__"))
    stack, namespaces = [], {file: id(main) for file in [inspecting.file_of(main)] if file}
    frame: FrameType | None = sys._getframe(1)
    while frame:
        file = frame.f_code.co_filename
        if not inspecting.is_own_file(file):
            stack.append((file, frame.f_lineno or 0))
        is_module = frame.f_code.co_name == "<module>" and inspecting.is_users_file(file)
        if is_module and id(frame.f_globals) not in namespaces.values():  # Or exec() has lent them.
            namespaces[file] = id(frame.f_globals)
        frame = frame.f_back
    return stack, namespaces


def search_peak(
    peak: Peak, list_blocks: Callable[[], Sequence[tuple[int, int, int, int]]], *, is_here: bool
) -> Found | None:
    """Call through _heap.quietly. Each block is an address, a size, a run and a site.

    `is_here` says that the program has gone on from the peak's site, if this is its thread. None if
    the search met a limit, which the others will meet and report too.
    """

    def attempt() -> Found:
        stack, namespaces = _running()
        # The engine has yet to start, or the search would not be made here.
        is_before_pass = bool(stack) and "/torch/autograd/" in stack[0][0]
        if not stack or not is_here:
            stack = peak.stack_of(peak.site)
        live = [block for block in list_blocks() if block[3] in peak.rows]
        with ExitStack() as closing:
            snapshot = open_snapshot(closing, SECONDS, NO_AGES)
            snapshot.take([Block(address, size, 0) for address, size, _, _ in live], MEMORY_BYTES)
            sizes = Sizes({n: (b[3], b[1]) for n, b in enumerate(live, snapshot.first_block)})
            found = _describe(snapshot, peak, sizes)
            variables = Variables(snapshot, peak, sizes)
            variables.read(stack, namespaces)
            found.frames, found.dropped = variables.frames, variables.dropped(Program())
            check_alone()
        found.is_before_pass = is_before_pass
        return found

    with suppress(NotAloneError, TimeoutError, MemoryError, NotImplementedError):
        return call_alone(attempt)
    return None


def _describe(snapshot: Snapshot, peak: Peak, sizes: Sizes) -> Found:
    paths = Paths(snapshot)
    contents, tree = Contents(paths), Tree(paths, snapshot.starts)
    contents.learn(tree)
    kinds = contents.kinds()
    found = Found(kind_rows((*sizes.of_block[block], kinds.get(block)) for block in sizes.of_block))
    found.gradients = snapshot.size_of([block for block in kinds if kinds[block] == GRAD])
    saved = {block for block in kinds if kinds[block] == SAVED}
    found.weight_copies = snapshot.size_of([b for b in saved if _is_weight_copy(snapshot, b)])
    found.graphs = _graphs(snapshot, tree, peak, sizes, saved)
    _add_holders(found, paths, tree, peak, sizes, saved)
    # The shortest way to a weight is through the optimizer or a graph. The later word is a model's.
    objects = (node for node in tree.nodes if node < snapshot.first_block)
    detours = [node for node in objects if paths.sort(node) is Sort.OPTIMIZER]
    if detours := detours + list(snapshot.graph_heads):
        for node in detours:
            snapshot.graph.cut(node, [], True)
        _add_holders(found, paths, Tree(paths, snapshot.starts), peak, sizes, saved)
        for node in detours:
            snapshot.graph.cut(node, [], False)
    found.rounding = _rounding(snapshot, sizes, kinds.keys() - saved)
    return found


def _is_weight_copy(snapshot: Snapshot, block: int) -> bool:
    """Autocast makes those, and they are saved like activations."""
    for tensor in map(snapshot.thing, snapshot.owners[block]):
        with suppress(*UNREADABLE):
            reader = snapshot.reader_of(tensor)
            node = dict(reader.hidden(tensor)).get(GRAD_FN) if reader else None
            if reader and inspecting.class_name(type(node)) == "ToCopyBackward0":
                source = dict(reader.hidden(node)).get(NEXT)
                return inspecting.class_name(type(source)) == "AccumulateGrad"
    return False


def _rounding(snapshot: Snapshot, sizes: Sizes, blocks: set[int]) -> list[int]:
    """Rows of a site, its bytes among these blocks, and how many of those no tensor shows."""
    wholes: Counter[int] = Counter()
    spare: Counter[int] = Counter()
    for block in blocks:
        site, size = sizes.of_block[block]
        wholes[site] += size
        with suppress(*UNREADABLE):
            shown = []
            for thing in map(snapshot.thing, snapshot.owners[block]):
                reader = snapshot.reader_of(thing)
                shown.append((reader.used_bytes(thing) if reader else None) or 0)
            # The tensors may be views of all of it, or each of its own part.
            fitting = [n for n in (sum(shown), max(shown)) if size // 2 <= n <= size]
            if fitting and 0 < size - fitting[0] <= _MOST_ROUNDING:
                spare[site] += size - fitting[0]
    return [value for site, size in spare.most_common() for value in (site, wholes[site], size)]


def _add_holders(
    found: Found, paths: Paths, tree: Tree, peak: Peak, sizes: Sizes, saved: set[int]
) -> None:
    for root in (each for each in tree.roots if paths.snapshot.tiers[each] is Tier.USER):
        for hop in (hop for hop in tree.hops(root) if peak.is_notable(tree.size[hop.target])):
            steps, blocks = paths.render([hop], 0)[0], tree.blocks_under(hop.target)
            shares = sizes.shares(blocks - saved).items()
            found.holders |= {site: tuple(steps) for site, s in shares if 2 * s.bytes >= s.whole}
            for graph in found.graphs:
                if not graph.held_by and graph.shares.keys() & sizes.shares(blocks & saved).keys():
                    graph.held_by = steps


def _graphs(
    snapshot: Snapshot, tree: Tree, peak: Peak, sizes: Sizes, saved: set[int]
) -> list[Graph]:
    """Those that the pass after the peak did not free, each with a witness of later passes."""
    graphs: dict[tuple[tuple[str, int], ...], Graph] = {}
    for site, share in sizes.shares(saved).items():
        if peak.rows[site].bytes and not peak.rows[site].freed_in_pass:
            stack = peak.stack_of(site)
            calls = [at for at, (file, _) in enumerate(stack) if "/torch/nn/modules/" in file]
            outside = stack[calls[-1] + 1 if calls else 0 :]
            key = tuple(frame for frame in outside if inspecting.is_users_file(frame[0]))
            graphs.setdefault(key, Graph(stack)).shares[site] = share
    sized = [(sum(peak.rows[s].bytes for s in each.shares), each) for each in graphs.values()]
    sized.sort(key=lambda row: -row[0])
    notable = [each for size, each in sized[:_MOST_GRAPHS] if peak.is_notable(size)]
    parents = dict(zip(tree.nodes, tree.parents, strict=True)) if notable else {}
    for graph in notable:
        own = [
            block for block in saved & parents.keys() if sizes.of_block[block][0] in graph.shares
        ]
        for block in sorted(own, key=lambda block: -sizes.of_block[block][1])[:2]:
            node = snapshot.thing(parents[parents[block]])
            register = inspecting.class_attribute(type(node), "register_prehook")
            if inspecting.is_a(register, MethodDescriptorType):
                with suppress(*UNREADABLE):
                    register(node, graph.note_backward)
                    graph.has_witness = True
    return notable
