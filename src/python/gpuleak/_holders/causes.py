"""Decides which link answers for each block, when several lead to it."""

from collections.abc import Callable
from dataclasses import dataclass, field

from gpuleak._holders.advice.libraries import ADAPTERS, METRIC, Known, recognise, recognise_object
from gpuleak._holders.inspecting import is_own_file, is_users_file
from gpuleak._holders.links import MANY_RUNS
from gpuleak._holders.paths import Link, Paths, Sort, joined
from gpuleak._holders.roots import Root, Tier
from gpuleak._holders.steps import Step
from gpuleak._holders.torch_reader import MODULE_TABLES, SUBMODULES, WEIGHT

# Two links are one cause if they share this much of the lesser one, in each of the same runs. An
# optimizer with two moments shares a third of its memory with its model.
SHARED = 0.25


@dataclass(eq=False)
class Cause:
    links: list[Link]  # The first speaks for it. One remedy cuts them all.
    key: str
    known: Known | None
    reach: set[int]
    blocks: set[int] = field(default_factory=set)  # Those that it answers for.

    @property
    def link(self) -> Link:
        return self.links[0]


def group(paths: Paths, links: list[Link]) -> list[Cause]:
    """One cause for each link, but one for all the links of a known holder."""
    size_of = paths.snapshot.size_of
    causes: dict[object, Cause] = {}
    for link in sorted(links, key=lambda link: (link.tier, -size_of(link.blocks), len(link.path))):
        paths.snapshot.check_time()
        known = recognise(paths.signature(link.hops), is_cycle=bool(link.cycle))
        key = known.key if known else link.key
        if not known and not link.cycle and (known := recognise_object(paths.signature(link.path))):
            steps = [hop.step.text for hop in link.path[: -2 if known is METRIC else 1]]
            key = f"{known.key} of {joined(steps)}"
        cause = causes.setdefault(
            (key, link.cycle) if known else link, Cause([], key, known, set())
        )
        cause.links.append(link)
        cause.reach |= link.blocks
    return list(causes.values())


def is_inside_optimizer(paths: Paths, link: Link) -> bool:
    return any(
        hop.step.name == "param_groups" and paths.sort(hop.owner) is Sort.OPTIMIZER
        for hop in link.path
    )


def starts_at_users(paths: Paths, link: Link) -> bool:
    """Whether one of the user's variables leads to it, if only by way of a model's tables."""
    if link.cycle or link.tier is not Tier.LIBRARY:
        return link.tier is Tier.USER and not link.cycle
    is_in_model = any(hop.step.text in MODULE_TABLES for hop in link.path)
    return is_in_model and paths.snapshot.tiers.get(link.path[0].owner) is Tier.USER


def _is_passing(paths: Paths, link: Link) -> bool:
    """Whether it is a tensor on its way through a call: a temporary, or a library's variable."""
    root = paths.snapshot.thing(link.path[0].owner)
    if type(root) is not Root or root.code is None or root.tier is Tier.USER:
        return False
    for hop in link.hops:
        if paths.sort(hop.target) is Sort.ARRAY:
            return True
        if not paths.is_tuple(hop.target):
            break
    return False


def _only_relays(paths: Paths, link: Link) -> bool:
    """Whether it starts in a frame that only passes on what its caller holds."""
    root = paths.snapshot.thing(link.path[0].owner)
    file = root.code.co_filename if type(root) is Root and root.code else ""
    is_filter = file.endswith("/traceback_utils.py") and not is_users_file(file)
    folders = filter(None, (reader.relaying_folder for reader in paths.snapshot.readers))
    return is_filter or any(folder in file for folder in folders) or is_own_file(file)


def passers(paths: Paths, causes: list[Cause]) -> set[Link]:
    """Those that mostly lead to what the user's variables keep, as each step's output does."""
    size_of = paths.snapshot.size_of
    kept = set().union(*(cause.reach for cause in causes if starts_at_users(paths, cause.link)))
    return {
        cause.link
        for cause in causes
        if _is_passing(paths, cause.link) and 2 * size_of(cause.reach & kept) > size_of(cause.reach)
    } | {cause.link for cause in causes if _only_relays(paths, cause.link)}


def hand_on(paths: Paths, causes: list[Cause], stack_of: Callable[[int], object]) -> set[Link]:
    """Gives a passing tensor to the variable that has the last one from the same stack.

    A search is often made just after `x = torch.cat([x, new])` has allocated, and before it stores.
    """
    first = paths.snapshot.first_block
    single = [cause for cause in causes if len(cause.blocks) == 1]
    passing = [cause for cause in single if _is_passing(paths, cause.link)]
    variables = [cause for cause in single if passing and cause.link.tier <= Tier.LIBRARY]
    by_stack = [(stack_of(min(cause.blocks) - first), cause) for cause in variables]
    for cause in passing:
        stack = stack_of(min(cause.blocks) - first)
        takers = [
            variable
            for other, variable in by_stack
            if stack and other == stack and variable.blocks and variable.link.tier < cause.link.tier
        ]
        takers = [each for each in takers if each.link.tier is Tier.USER] or takers
        if len(takers) == 1:
            takers[0].blocks |= cause.blocks
            cause.blocks = set()
    return {cause.link for cause in passing if not cause.blocks}


def bystanders(paths: Paths, causes: list[Cause]) -> set[Link]:
    """Links that lead to whatever a model has gathered, and are not why it stays.

    They are an optimizer's list of weights, and the table of the submodule that does the gathering.
    """
    above: set[tuple[Step, ...]] = set()
    for cause in causes:
        if cause.known is ADAPTERS or len(paths.snapshot.runs_of(cause.reach)) >= MANY_RUNS:
            for link in cause.links:
                steps = tuple(hop.step for hop in link.path)
                above.update(steps[:end] for end in range(2, len(steps)))
    return {
        link
        for link in (cause.link for cause in causes if not cause.known)
        if is_inside_optimizer(paths, link)
        or (tuple(hop.step for hop in link.path) in above and link.path[-2].step.text == SUBMODULES)
    }


def share_out(paths: Paths, causes: list[Cause], last: set[Link]) -> None:
    """Gives each block to one of the causes that lead to it.

    Whatever piles up run after run comes first, since a variable that also has the latest model is
    not why that model will stay. Among the bounded ones, the most specific does.
    """
    snapshot = paths.snapshot
    claims = _claims(paths, causes)
    runs = {cause: snapshot.runs_of(claims[cause]) for cause in causes}
    bounded = set().union(*(claims[cause] for cause in causes if len(runs[cause]) < MANY_RUNS))

    def precedence(cause: Cause) -> tuple[object, ...]:
        count, link = len(runs[cause]), cause.link
        size = snapshot.size_of(claims[cause])
        return (
            link in last,
            cause.known is not ADAPTERS,
            -count if count >= MANY_RUNS else 0,
            link.tier,
            count,
            -size,
            len(link.hops),
            link.key,
        )

    owners: dict[int, Cause] = {}
    for cause in sorted(causes, key=precedence):
        snapshot.check_time()
        blocks = claims[cause].difference(owners)
        if len(runs[cause]) >= MANY_RUNS and not bounded.isdisjoint(blocks):
            blocks -= bounded & _common_to_items(paths, cause.link)
        taker = cause
        shared = claims[cause] - blocks if blocks else set()
        for rival in dict.fromkeys(owners[block] for block in sorted(shared) if block in owners):
            overlap = shared & rival.blocks
            is_much = snapshot.size_of(overlap) >= SHARED * snapshot.size_of(claims[cause])
            if (
                is_much
                and rival.known is not ADAPTERS
                and runs[rival] == runs[cause] == snapshot.runs_of(overlap)
            ):
                taker = rival
                break
        taker.blocks |= blocks
        owners.update(dict.fromkeys(blocks, taker))


def _claims(paths: Paths, causes: list[Cause]) -> dict[Cause, set[int]]:
    """What each leads to, less the weights behind its graphs if most are some model's anyway.

    Otherwise it keeps old models, and will keep the latest too.
    """
    snapshot, claims = paths.snapshot, {cause: cause.reach for cause in causes}
    if not snapshot.graph_heads:
        return claims
    with snapshot.graphs_cut():  # What has been put on a weight goes with it.
        on_weights = snapshot.graph.reach([n for n, it in snapshot.roles.items() if it == WEIGHT])
    weights = snapshot.weights_and_gradients.union(on_weights)
    reaching = [cause for cause in causes if not weights.isdisjoint(cause.reach)]
    if len(reaching) < 2:
        return claims
    with snapshot.graphs_cut():
        direct = {
            cause: weights.intersection(
                snapshot.graph.reach([node for link in cause.links for node in link.targets])
            )
            for cause in reaching
        }
    held = set().union(*(direct[cause] for cause in reaching if cause.link.tier <= Tier.LIBRARY))
    for cause in reaching:
        behind = (cause.reach & weights) - direct[cause]
        given = snapshot.size_of(behind & held)
        if 2 * given > snapshot.size_of(behind):
            claims[cause] = cause.reach - (behind & held)
            if given > snapshot.size_of(claims[cause]):  # Earlier releases listed them under it.
                cause.link.earlier_keys.append(cause.key)
    return claims


def _common_to_items(paths: Paths, link: Link) -> set[int]:
    """Such as a data set that every kept trainer refers to."""
    targets = list(dict.fromkeys(link.targets))
    if len(targets) < MANY_RUNS:
        return set()
    samples = (targets[0], targets[len(targets) // 2], targets[-1])
    return set.intersection(*(set(paths.snapshot.graph.reach([node])) for node in samples))
