"""One search, from blocks to described holders."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace

from gpuleak import _heap
from gpuleak._holders import vetoes
from gpuleak._holders.advice import Advice, Case, Program, advise, carries_graph, gathers
from gpuleak._holders.advice.libraries import ADAPTERS, METRIC
from gpuleak._holders.afresh import is_made_afresh
from gpuleak._holders.alone import NotAloneError, call_alone, check_alone
from gpuleak._holders.bounds import find_bounds
from gpuleak._holders.causes import (
    Cause,
    bystanders,
    group,
    hand_on,
    is_inside_optimizer,
    passers,
    share_out,
    starts_at_users,
)
from gpuleak._holders.contents import Contents
from gpuleak._holders.cycles import find_cycles
from gpuleak._holders.evidence import Evidence
from gpuleak._holders.links import MANY_RUNS, find_links
from gpuleak._holders.names import title_of, title_step
from gpuleak._holders.native_holders import other_processes, owned_by
from gpuleak._holders.origins import Origins
from gpuleak._holders.passes import is_one_pass
from gpuleak._holders.paths import Cycle, Link, Path, Paths
from gpuleak._holders.readers import active_readers
from gpuleak._holders.results import Alias, Block, Holder, NativeBlock, Search, Stack
from gpuleak._holders.roots import Origin, Root, Tier
from gpuleak._holders.snapshot import Snapshot
from gpuleak._holders.steps import NATIVE, Kind, Step
from gpuleak._holders.torch_reader import GRAD_FN
from gpuleak._holders.usage import Questions, Usage

SECONDS = 30.0
MEMORY_BYTES = 2 << 30
NO_AGES = 1 << 64

# For so many holders, the effect of the cut is tried on the graph.
_LARGEST = 12
# Beyond those, the source is asked about each holder of this size: a 32nd of the usual tolerance.
_NOTABLE_BYTES = 32 << 10
_MOST_SECOND_HOLDERS = 6
_MOST_ALIASES = 64
# A second holder of less than this share is not worth naming.
_TRIFLE = 0.02
_FAULTS_OF_ANALYSIS = (AttributeError, LookupError, TypeError, ValueError)
_AT_LIMIT = (
    "A search for holders stopped because it reached its {}, so some memory is shown only by where "
    "it was allocated. To learn its holder, try a shorter sweep with less data in Python objects."
)


def find_holders(
    blocks: Sequence[Block],
    *,
    stack_of: Callable[[int], Stack] | None = None,
    native: Sequence[NativeBlock] = (),
    first_age: int = NO_AGES,
    seconds: float = SECONDS,
    memory_bytes: int = MEMORY_BYTES,
    needs_edits: bool = True,
    trifle_bytes: int = 0,
) -> Search:
    """`stack_of` says where the block with that index was allocated.

    From `first_age` on, a block's `run` also tells its age, and says that it may be growing.
    Without `needs_edits`, no source is parsed for the advice. A holder of less than `trifle_bytes`,
    all from one run, gets only its path.
    """
    options = stack_of, native, first_age, needs_edits, trifle_bytes
    return _heap.quietly(search, blocks, seconds, memory_bytes, *options)[0]


def open_snapshot(closing: ExitStack, seconds: float, first_age: int) -> Snapshot:
    """One that is yet to be taken. Its readers are quiet until it is closed."""
    readers = active_readers()
    snapshot = Snapshot(readers, seconds, first_age)
    closing.callback(snapshot.close)
    for reader in readers:
        closing.enter_context(reader.quiet())
    return snapshot


def search(
    blocks: Sequence[Block] | None,
    seconds: float,
    memory_bytes: int,
    stack_of: Callable[[int], Stack] | None = None,
    native: Sequence[NativeBlock] = (),
    first_age: int = NO_AGES,
    needs_edits: bool = True,
    trifle_bytes: int = 0,
) -> tuple[Search, Sequence[Block], list[str]]:
    """Call through _heap.quietly. Without `blocks` it lists them itself, with their devices."""

    def attempt() -> tuple[Search, Sequence[Block], list[str]]:
        with ExitStack() as stack:
            snapshot = open_snapshot(stack, seconds, first_age)
            snapshot.take(blocks, memory_bytes, native)
            found = _Explainer(snapshot, stack_of, needs_edits).explain(native, trifle_bytes)
            check_alone()
            return found, snapshot.blocks, snapshot.devices

    try:
        return call_alone(attempt)
    except NotAloneError as error:
        text = (
            f"A search for holders stopped because {error}, so some memory is shown only by where "
            "it was allocated."
        )
    except TimeoutError:
        text = _AT_LIMIT.format(f"time limit of {seconds:g} s")
    except MemoryError:
        text = _AT_LIMIT.format(f"memory limit of {memory_bytes >> 20} MiB")
    except NotImplementedError as error:
        text = f"Holders are not named, because {error}."
    return Search(complete=False, blind_spots=[text]), (), []


class _Explainer:
    def __init__(
        self, snapshot: Snapshot, stack_of: Callable[[int], Stack] | None, needs_edits: bool
    ) -> None:
        self._needs_edits = needs_edits
        self._snapshot = snapshot
        self._paths = Paths(snapshot)
        self._contents = Contents(self._paths)
        self._program = Program()
        # Its own source, so that a key does not depend on how much advice has parsed.
        self._origins = Origins(self._paths, self._contents, Program(), stack_of)
        self._links = find_links(self._paths, self._contents, self._origins)
        # With those cut, the cycles inside what they hold show up beside the garbage.
        self._cycles = find_cycles(self._paths, self._contents, self._origins)
        self._evidence = Evidence(self._paths, self._contents, stack_of)
        self._stack_of = stack_of
        self._questions = Questions()
        self._in_graphs: set[int] = set()  # The blocks that only autograd's graphs keep.
        self._bystanders: set[Link] = set()
        self._passers: set[Link] = set()
        self._blind_spots: list[str] = []

    def explain(self, native: Sequence[NativeBlock], trifle_bytes: int) -> Search:
        snapshot, paths = self._snapshot, self._paths
        causes = group(paths, self._links)
        self._passers = passers(paths, causes)
        self._bystanders = bystanders(paths, causes) | self._passers
        share_out(paths, causes, self._bystanders)
        if self._stack_of:
            self._bystanders |= hand_on(paths, causes, self._stack_of)
        live = set().union(*(cause.blocks for cause in causes))
        garbage = group(paths, self._cycles)
        for cause in garbage:
            cause.blocks = cause.reach - live
        for link in self._links:
            paths.set_cut(link, False)

        if snapshot.graph_heads:
            targets = [node for link in self._links + self._cycles for node in link.targets]
            self._in_graphs = snapshot.owners.keys() - self._contents.without_graphs(targets)

        every = causes + garbage
        parts = [
            (cause, blocks)
            for cause in every
            for alike in self._by_evidence(cause.blocks)
            for blocks in self._by_device(alike)
        ]
        parts.sort(key=lambda part: -snapshot.size_of(part[1]))
        holders = [
            self._describe_largest(cause, blocks, every)
            if at < _LARGEST and not self._is_trifle(blocks, trifle_bytes)
            else self._describe(cause, blocks, every, False)
            for at, (cause, blocks) in enumerate(parts)
        ]
        unexplained = sorted(
            set(range(len(snapshot.blocks))).difference(*(holder.blocks for holder in holders))
        )
        if shared := other_processes(snapshot.blocks, unexplained, native):
            holders += shared
            holders.sort(key=lambda holder: -sum(snapshot.blocks[at].size for at in holder.blocks))
            unexplained = sorted(set(unexplained).difference(*(h.blocks for h in shared)))
        kinds = {b - snapshot.first_block: kind for b, kind in self._contents.kinds().items()}
        return Search(holders, unexplained, kinds, blind_spots=self._blind_spots[:1])

    def _is_trifle(self, blocks: set[int], limit: int) -> bool:
        """What several runs have added to may grow unseen, as searches between runs get rare."""
        snapshot = self._snapshot
        return snapshot.size_of(blocks) < limit and len(snapshot.runs_without_ages(blocks)) == 1

    def _by_evidence(self, blocks: set[int]) -> list[set[int]]:
        """What is only inferred is kept apart, so that it casts no doubt on the rest."""
        inferred = self._snapshot.inferred.keys() & blocks
        return [blocks - inferred, inferred] if inferred else [blocks]

    def _by_device(self, blocks: set[int]) -> list[set[int]]:
        devices, first = self._snapshot.devices, self._snapshot.first_block
        if not devices:
            return [blocks] if blocks else []
        parts: dict[str, set[int]] = {}
        for block in blocks:
            parts.setdefault(devices[block - first], set()).add(block)
        return list(parts.values())

    def _describe_largest(self, cause: Cause, blocks: set[int], every: list[Cause]) -> Holder:
        """A loss leads to all that a carried state does, and to a little more. The state is why."""
        size_of, speaker = self._snapshot.size_of, cause
        is_graph = not cause.known and not cause.link.cycle and self._contents.activations(blocks)
        # The latest graph is the loss's own. Only why() does not know how old blocks are.
        if is_graph and (not self._stack_of or len(self._snapshot.runs_of(blocks)) >= MANY_RUNS):
            rivals = [
                other
                for other in every
                if other is not cause and starts_at_users(self._paths, other.link)
                if 2 * size_of(other.reach & blocks) > size_of(blocks)
            ]
            if rivals and not gathers(self._evidence.brief(cause.link)):
                speaker = next(filter(self._carries_graph, [cause, *rivals]), cause)
        holder = self._describe(speaker, blocks, every, True)
        if speaker is not cause:
            holder.aliases.append(Alias(key=cause.key, held_by=self._texts(cause.link)))
        return holder

    def _carries_graph(self, cause: Cause) -> bool:
        try:
            return carries_graph(self._program, self._evidence.brief(cause.link))
        except _FAULTS_OF_ANALYSIS:
            return False  # The advice meets the same one, and reports it.

    def _describe(self, cause: Cause, blocks: set[int], every: list[Cause], fully: bool) -> Holder:
        snapshot, link, first = self._snapshot, cause.link, self._snapshot.first_block
        snapshot.check_time()
        others, frees = self._try_cut(cause, blocks, every) if fully else ([], None)
        size = snapshot.size_of(blocks)
        trifle = _TRIFLE * size
        others = [other for other in others if snapshot.size_of(other.blocks & blocks) > trifle]
        displaced = [other for other in others if other in self._bystanders]
        listing = [other for other in displaced if is_inside_optimizer(self._paths, other)]
        others = [other for other in others if other not in displaced][:_MOST_SECOND_HOLDERS]
        chains = [self._second_path(other) for other in others]
        chains += [self._render(self._up_to_optimizer(other))[0] for other in listing[:1]]
        if frees is None:
            case = self._evidence.brief(link)
        else:
            rivals = [other for other in others if not self._is_through_thread(other)]
            case = self._evidence.full(cause.links, blocks, rivals, frees)
            case = vetoes.weigh(cause.key, case, self._evidence.samples)
        steps, notes, cut = self._render(link, link.onward)
        is_passing = case.origin is Origin.HANDLED_EXCEPTION
        is_notable = fully or size >= _NOTABLE_BYTES
        usage = self._usage(link, blocks) if is_notable else Usage()
        case = replace(case, is_regrown=usage.is_regrown)
        wasted = (blocks & self._in_graphs) | self._contents.behind_small_views(blocks)
        holder = Holder(
            key=cause.key,
            blocks=[block - first for block in sorted(blocks)],
            garbage=link.cycle is Cycle.COLLECTABLE,
            exception=case.is_exception,
            last_traceback=is_passing or bool(cause.known and cause.known.last_traceback),
            steps=steps,
            notes=notes,
            types=self._render(link, link.onward, counts=False)[1],
            cut=cut,
            other_paths=[chain for at, chain in enumerate(chains) if chain not in chains[:at]],
            contains=self._contents.of(blocks),
            frees_bytes=frees,
            gc_helps=link.cycle is Cycle.COLLECTABLE,
            bounds=find_bounds(self._paths, self._contents, link, blocks, self._stack_of),
            advice=self._advise(case, with_source=fully and self._needs_edits),
            aliases=self._aliases(cause, displaced, others),
            reads=usage.reads.name.lower(),
            regrown=usage.is_regrown,
            wasted=snapshot.size_of(wasted),
        )
        saved = self._contents.activations(blocks) - self._contents.weights(blocks)
        if saved and is_notable and self._stack_of and not holder.bounds.collection:
            holder.bounds.one_pass = is_one_pass(
                snapshot, link, saved, self._stack_of, self._program
            )
        if is_notable and self._stack_of and not (holder.bounds.collection or holder.bounds.model):
            large = [block - first for block in blocks if snapshot.size_of({block}) > trifle]
            holder.bounds.afresh = bool(large) and all(
                is_made_afresh(self._stack_of(block), self._program) for block in large
            )
        if 2 * snapshot.size_of(blocks & snapshot.pointed_at) > size:
            holder.aliases.append(Alias(key=NATIVE.text, held_by=[NATIVE.text]))  # It had none.
        if fully and self._stack_of:
            vetoes.watch(cause.key, case, holder.advice, self._evidence.samples)
        owner = snapshot.inferred.get(snapshot.largest(blocks)) if snapshot.inferred else None
        return owned_by(holder, owner, size) if owner else holder

    def _usage(self, link: Link, blocks: set[int]) -> Usage:
        if not self._stack_of:  # Only the judge has a use for it.
            return Usage()
        try:
            return self._evidence.usage(link, blocks, self._questions)
        except _FAULTS_OF_ANALYSIS as error:
            self._blind_spots.append(
                f"The source could not be analysed ({type(error).__name__}), so a result that is "
                "being gathered may be taken for a leak. Update gpuleak."
            )
            return Usage()

    def _advise(self, case: Case, with_source: bool) -> Advice:
        try:
            if with_source:
                return advise(self._program, case)
        except _FAULTS_OF_ANALYSIS as error:
            # The holder is still worth having.
            self._blind_spots.append(
                f"The source could not be analysed ({type(error).__name__}), so a fix may lack its "
                "line and its edits."
            )
        return advise(Program(reads=False), case)

    def _aliases(self, cause: Cause, displaced: list[Link], others: list[Link]) -> list[Alias]:
        links = [*(cause.links if cause.known in (METRIC, ADAPTERS) else ()), *displaced]
        found = [Alias(key=link.key, held_by=self._texts(link)) for link in links[:_MOST_ALIASES]]
        # Where links have moved, another of its holders may be the one that comes first now.
        for link in (cause.link, *others):
            found += [Alias(key=key, held_by=self._texts(link)) for key in link.earlier_keys]
            for path in link.earlier:
                keys = (path.key, *path.earlier_keys)
                found += [Alias(key=key, held_by=self._texts(path)) for key in keys]
        if cause.link.onward:
            found.append(Alias(key=cause.key, held_by=self._texts(cause.link)))
        return found

    def _up_to_optimizer(self, link: Link) -> Link:
        end = [hop.step.name for hop in link.path].index("param_groups")
        return replace(link, path=link.path[: max(end, 1)], tail=())

    def _is_through_thread(self, link: Link) -> bool:
        """Each frame at the bottom of a thread's stack refers to its Thread."""
        return "threading.Thread._" in self._paths.signature(link.tail)

    def _try_cut(
        self, cause: Cause, blocks: set[int], every: list[Cause]
    ) -> tuple[list[Link], int]:
        """The other holders of these blocks, and the bytes that cutting only this cause frees.

        For a path from a root that is after a collection, and for a cycle without one.
        """
        snapshot, paths = self._snapshot, self._paths
        # What is only on its way through a call will be gone in a moment.
        cut = [*cause.links, *(() if cause.link.cycle else self._passers)]
        for link in cut:
            paths.set_cut(link, True)
        aliased = [] if cause.known else cause.link.aliased
        for hop in aliased:
            snapshot.graph.cut(hop.source, [hop.target], False)
        if cause.link.cycle:
            others = [c for c in find_cycles(paths, self._contents) if c.blocks & blocks]
            stays = set().union(*(other.blocks for other in others))
        else:
            rivals = [c for c in every if c is not cause and not c.reach.isdisjoint(blocks)]
            others = [rival.link for rival in rivals]
            repeats = [link for link in others if self._is_through_thread(link)][1:]
            root = snapshot.thing(cause.link.path[0].owner)
            # Its temporaries go with it.
            if type(root) is Root and root.origin in (Origin.THREAD, Origin.GREENLET):
                repeats += [link for link in others if link.tier is Tier.INCIDENTAL]
            others = [link for link in others if link not in repeats]
            stays = set(snapshot.graph.reach(snapshot.starts))
            stays.update(*(o.blocks for o in others if o.cycle in (Cycle.HIDDEN, Cycle.FROZEN)))
        for link in cut:
            paths.set_cut(link, False)
        if aliased and (alias := paths.alias(aliased[0])):
            path = (*cause.link.path[:-1], cause.link.path[-1]._replace(step=alias))
            others = [other for other in others if other.key != cause.link.key]
            others.insert(0, replace(cause.link, path=path))
        return others, snapshot.size_of(blocks - stays)

    def _second_path(self, link: Link) -> list[Step]:
        first, *rest = self._render(link, link.onward)[0]
        return [first._replace(kind=Kind.CYCLE) if link.cycle else first, *rest]

    def _texts(self, link: Link) -> list[str]:
        return [step.text for step in self._render(link)[0]]

    def _render(
        self, link: Link, onward: Path = (), counts: bool = True
    ) -> tuple[list[Step], list[str], int]:
        hops = link.hops + onward
        steps, notes, cut = self._paths.render(hops, len(link.path) - 1, counts)
        if link.cycle:
            return steps, notes, cut
        if hops[0].target in self._snapshot.cyclic_tables:
            notes[0] = "a cycle through autograd"
        end = self._snapshot.thing(hops[-1].target)
        title = "autograd graph" if steps[-1].text == GRAD_FN else title_of(end)
        if title != steps[-1].text:
            notes[-1] = "" if notes[-1] == title else notes[-1]
            steps.append(title_step(end)._replace(text=title))
            notes.append("")
        return steps, notes, cut
