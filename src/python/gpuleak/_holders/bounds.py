"""What a holder's path says of how far its memory can grow. The judge weighs it with the trend."""

import collections
import queue
from collections.abc import Callable
from contextlib import suppress
from itertools import takewhile
from typing import Any

from gpuleak._holders import inspecting, models
from gpuleak._holders.contents import Contents
from gpuleak._holders.inspecting import is_a
from gpuleak._holders.names import CACHE
from gpuleak._holders.paths import Link, Path, Paths, Sort
from gpuleak._holders.results import Bounds, Stack
from gpuleak._holders.snapshot import UNREADABLE, Snapshot
from gpuleak._holders.steps import Kind
from gpuleak._holders.torch_reader import GRAD, GRAD_FN, WEIGHT

_DEFAULT_CACHE_SIZE = 128
# For weights of 16 bits, a copy and AMSGrad's three moments, each of 32, come to this many times.
_STATE_PER_PARAMETER = 8
# PyTorch's allocator for GPUs rounds each tensor up to this.
_ROUNDING = 512
_MOST = 0.75  # The rest of a model is its buffers.
_LARGEST_NUMBER = 1 << 53  # That a reader of JSON keeps exactly.


def find_bounds(
    paths: Paths,
    contents: Contents,
    link: Link,
    blocks: set[int],
    stack_of: Callable[[int], Stack] | None,
) -> Bounds:
    snapshot = paths.snapshot
    # Past the first collection, a bound is that of one item among ever more.
    single = tuple(takewhile(lambda hop: not hop.step.is_folded, link.hops))
    outermost = {paths.sort(hop.target): snapshot.thing(hop.target) for hop in reversed(single)}
    runs, newest = snapshot.runs, max(snapshot.runs_of(blocks))
    roles = {
        snapshot.roles.get(owner)
        for block in blocks
        if runs[block] == newest
        for owner in snapshot.owners[block]
    }
    found = Bounds(
        collection=link.path[-1].step.is_folded,
        graph=any(hop.step.text == GRAD_FN for hop in link.hops),
        model=WEIGHT in roles and (Sort.MODEL in outermost or Sort.OPTIMIZER in outermost),
    )
    if link.cycle:
        return found
    size, optimizer = snapshot.size_of(blocks), outermost.get(Sort.OPTIMIZER)
    declared_bounds(found, paths, link.hops, size)
    if found.bound:
        return found
    if _is_in_pipeline(snapshot, single, blocks):
        found.bound = "the cache and the buffers of one tf.data pipeline"
    elif found.model and stack_of and _is_constructed(paths, contents, link, blocks, stack_of):
        found.bound = "the size of one model"
    elif history := _lbfgs_history(optimizer):
        found.items, longest = history
        found.bound = _at_most("an L-BFGS history", longest)
        # Each item is a pair of vectors as long as all the parameters.
        multiple = 2 * longest + _STATE_PER_PARAMETER
        found.bound_bytes = max(size, multiple * _size_of(snapshot, _optimized(optimizer)))
    elif optimizer is not None and WEIGHT not in roles:
        found.bound = "one optimizer's state"
        found.bound_bytes = _STATE_PER_PARAMETER * _size_of(snapshot, _optimized(optimizer)) or size
    elif Sort.MODEL in outermost and roles == {GRAD}:
        found.bound = "one model's gradients"
        # The allocator may give a gradient more than it asked for.
        present = [b for b in blocks if GRAD in map(snapshot.roles.get, snapshot.owners[b])]
        weights = _size_of(snapshot, _weights(outermost[Sort.MODEL]))
        found.bound_bytes = max(weights, snapshot.size_of(present))
    if found.collection and not found.bound:
        found.items = len(link.targets)
    if not found.bound:
        found.per_weight = _per_weight(snapshot, contents, blocks) > _MOST * size
    found.bound_bytes = min(found.bound_bytes, _LARGEST_NUMBER)
    return found


def _per_weight(snapshot: Snapshot, contents: Contents, blocks: set[int]) -> int:
    """The bytes of which each weight has only so many. The judge sees whether weights pile up."""
    size = snapshot.size_of(contents.weights(blocks) | contents.gradients(blocks))
    if not (state := contents.optimizer_state(blocks)):
        return size
    # A wrapper has the groups of the optimizer inside it.
    nodes = {
        id(group): node
        for node in contents.optimizers
        for group in _groups(snapshot.thing(node))[:1]
    }
    weights = {node: _optimized(snapshot.thing(node)) for node in nodes.values()}
    uses = collections.Counter(id(weight) for own in weights.values() for weight in own)
    parameter = inspecting.loaded("torch.nn", "Parameter") or ()  # No other is seen as a weight.
    sole = [
        node
        for node, own in weights.items()
        if all(uses[id(each)] == 1 and is_a(each, parameter) for each in own)
    ]
    most = _STATE_PER_PARAMETER * _size_of(snapshot, [w for node in sole for w in weights[node]])
    own_state = snapshot.size_of(state.intersection(snapshot.graph.reach(sole)))
    return size + min(own_state, most)


def _is_constructed(
    paths: Paths, contents: Contents, link: Link, blocks: set[int], stack_of: Callable[[int], Stack]
) -> bool:
    """Whether it is weights that one call of their model's constructor made.

    Only JAX needs this. Elsewhere the judge sees that no pass is made meanwhile.
    """
    snapshot = paths.snapshot
    node = next((hop.target for hop in link.hops if paths.sort(hop.target) is Sort.MODEL), 0)
    lines = models.nnx_constructor_lines(snapshot.thing(node)) if node else set()
    return (
        bool(lines)
        and not link.is_chain
        and len(snapshot.runs_without_ages(blocks)) == 1
        and snapshot.size_of(contents.weights(blocks)) > _MOST * snapshot.size_of(blocks)
        and not any(lines.isdisjoint(stack_of(block - snapshot.first_block)) for block in blocks)
    )


def _is_in_pipeline(snapshot: Snapshot, hops: Path, blocks: set[int]) -> bool:
    """Whether most of the memory is inside TensorFlow, behind one dataset or iterator."""
    inside = blocks & snapshot.pointed_at
    pipelines = models.pipeline_classes() if inside else ()
    is_behind = any(is_a(snapshot.thing(hop.target), pipelines) for hop in hops)
    return is_behind and 2 * snapshot.size_of(inside) > snapshot.size_of(blocks)


def declared_bounds(found: Bounds, paths: Paths, hops: Path, size: int) -> None:
    """Fills in the limit that the first collection on the path has, if it has one."""
    single = sum(1 for _ in takewhile(lambda hop: not hop.step.is_folded, hops))
    if declared := _declared_length(paths, hops[: single + 1]):
        what, found.items, longest = declared
        found.bound = _at_most(what, longest)
        found.bound_bytes = min(max(size, size * longest // max(found.items, 1)), _LARGEST_NUMBER)


def _at_most(what: str, longest: int) -> str:
    return f"{what} of at most {longest:,} item{'' if longest == 1 else 's'}"


def _declared_length(paths: Paths, hops: Path) -> tuple[str, int, int] | None:
    """What the last hop is an item of, with its length and the most that it allows."""
    if not hops[-1].step.is_folded:
        return None
    holder = paths.snapshot.thing(hops[-1].owner)
    around = paths.snapshot.thing(hops[-2].owner) if len(hops) > 1 else None
    if prefetched := _prefetched(paths, hops):
        return prefetched
    if type(holder) is CACHE:
        _, _, longest, length = holder.cache_info()  # type: ignore[attr-defined]
        # Nobody chose the default, and a method's cache was not sized for the `self` in each key.
        is_chosen = longest != _DEFAULT_CACHE_SIZE and not is_a(around, type)
        if longest and (length == longest or (is_chosen and _is_users_cache(holder, hops))):
            return "a cache", length, longest
    elif is_a(holder, collections.deque):
        length = collections.deque.__len__(holder)
        if longest := vars(collections.deque)["maxlen"].__get__(holder):
            return "a deque", length, longest
        longest = is_a(around, queue.Queue) and inspecting.attributes(around).get("maxsize")
        if type(longest) is int and longest > 0:
            return "a queue", length, longest
    return None


def _prefetched(paths: Paths, hops: Path) -> tuple[str, int, int] | None:
    """A DataLoader's batches that have come early. It asks for one more only as it hands one on."""
    cls = inspecting.loaded("torch.utils.data.dataloader", "_MultiProcessingDataLoaderIter") or ()
    for hop in hops[-3:-1]:
        iterator = paths.snapshot.thing(hop.owner)
        if hop.step.name in ("_task_info", "_data_queue") and is_a(iterator, cls):
            table = inspecting.attributes(iterator)
            each, workers = table.get("_prefetch_factor"), table.get("_num_workers")
            # A task's entry has its worker, and then its batch too.
            tasks = _items(table.get("_task_info"), dict)
            early = sum(type(task) is tuple and len(task) > 1 for task in tasks)
            if type(each) is int and type(workers) is int:
                length = early if hop.step.name == "_task_info" else 1
                return "a loader's prefetching", length, each * workers
    return None


def _is_users_cache(cache: object, hops: Path) -> bool:
    """The user may have put it around a library's function, but may as well have imported it."""
    table = inspecting.attributes(cache)
    function = inspecting.function_of(table.get("__wrapped__"))
    if function and inspecting.is_users_file(function.__code__.co_filename):
        return True
    module = inspecting.text_or(table.get("__module__"), "")
    if inspecting.loaded(module, inspecting.text_or(table.get("__name__"), "")) is cache:
        return inspecting.is_users_module(module)
    step = hops[-2].step if len(hops) > 1 else hops[0].step
    return step.kind is Kind.GLOBAL and inspecting.is_users_module(step.text.rpartition(".")[0])


def _items(collection: Any, cls: type[list[Any]] | type[dict[Any, Any]]) -> list[Any]:
    if not is_a(collection, cls):
        return []
    return list(dict.values(collection)) if cls is dict else list.copy(collection)


def _groups(optimizer: object) -> list[dict[Any, Any]]:
    """A wrapper, such as Accelerate's, has those of the optimizer inside it."""
    table = inspecting.attributes(optimizer)
    table = table if "param_groups" in table else inspecting.attributes(table.get("optimizer"))
    return [group for group in _items(table.get("param_groups"), list) if type(group) is dict]


def _optimized(optimizer: object) -> list[Any]:
    return [each for group in _groups(optimizer) for each in _items(group.get("params"), list)]


def _weights(model: object) -> list[Any]:
    modules, seen, found = [model], {id(model)}, []
    for module in modules:  # It grows meanwhile.
        table = inspecting.attributes(module)
        found += _items(table.get("_parameters"), dict)
        for child in _items(table.get("_modules"), dict):
            if id(child) not in seen:
                seen.add(id(child))
                modules.append(child)
    return found


def _size_of(snapshot: Snapshot, tensors: list[Any]) -> int:
    """Zero if that of any cannot be read, as with a sharded one."""
    total = 0
    for tensor in {id(each): each for each in tensors if each is not None}.values():
        reader, size = snapshot.reader_of(tensor), None
        with suppress(*UNREADABLE):
            size = reader.used_bytes(tensor) if reader else None
        if size is None:
            return 0
        total += -(-size // _ROUNDING) * _ROUNDING
    return total


def _lbfgs_history(optimizer: object) -> tuple[int, int] | None:
    """Its length, and the most that it allows."""
    if not is_a(optimizer, inspecting.loaded("torch.optim", "LBFGS") or ()):
        return None
    longest = next((group.get("history_size") for group in _groups(optimizer)), None)
    states = _items(inspecting.attributes(optimizer).get("state"), dict)
    lengths = [len(_items(state.get("old_dirs"), list)) for state in states if type(state) is dict]
    return (max(lengths, default=0), longest) if type(longest) is int else None
