"""Tells apart holders that have no name, by the user's statements that allocated their memory.

The words go into keys, so they have no line number, address or folder.
"""

import ast
import heapq
import os
import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from gpuleak._holders import inspecting
from gpuleak._holders.advice.cells import NOTEBOOK
from gpuleak._holders.advice.program import Function, Program, UnsureError, name_of
from gpuleak._holders.advice.stores import returns
from gpuleak._holders.contents import Contents
from gpuleak._holders.names import title_step
from gpuleak._holders.paths import Hop, Link, Paths, joined
from gpuleak._holders.results import Stack
from gpuleak._holders.steps import NATIVE
from gpuleak._holders.torch_reader import COMM_HOOK, COMM_STATE, METADATA, PACKED, VALUE
from gpuleak._holders.tree import Tree

_LONGEST_TEXT = 200
_MOST_BLOCKS = 256  # Of one object, whose stacks are read.
_NOTABLE_SHARE = 1 / 16  # Unrelated objects may well have some trifle from the same place.
_ONCE_UNSEEN = (PACKED, COMM_STATE, COMM_HOOK, METADATA, VALUE)
_BRACKETED_TARGETS = re.compile(r"^(for )?\(([^()=]+)\)( = | in )")


class _Statement(NamedTuple):
    words: str  # Its file's name, and where there is source, its function and its first line.
    is_for_caller: bool = False  # What it makes goes to the caller of its function.


class Origins:
    def __init__(
        self,
        paths: Paths,
        contents: Contents,
        program: Program,
        stack_of: Callable[[int], Stack] | None,
    ) -> None:
        self._paths = paths
        self._snapshot = paths.snapshot
        self._contents = contents
        self._program = program
        self._stack_of = stack_of
        self._statements: dict[tuple[str, int], _Statement] = {}
        self._by_node: dict[int, str] = {}

    def of(self, tree: Tree, node: int) -> str:
        """What to add to the key of the object's holder. Empty if there are no stacks."""
        if self._stack_of is None:
            return ""
        if node not in self._by_node:
            words = self._choose(tree, node, self._stack_of)
            self._by_node[node] = f" from {words}" if words else ""
        return self._by_node[node]

    def as_native(self, link: Link) -> list[Link]:
        """How it was known while the search could not see through one of its hops."""
        thing, root = self._snapshot.thing, self._snapshot.native_root
        for hop in link.hops:
            if hop.step.text in _ONCE_UNSEEN or inspecting.is_struct_sequence(thing(hop.owner)):
                tree, step = Tree(self._paths, [hop.target]), title_step(thing(hop.target))
                if tree.roots:
                    key = joined([NATIVE.text, step.text]) + self.of(tree, hop.target)
                    path = (Hop(step, root, root, hop.target),)
                    return [Link(key, path, tree.tail(hop.target, is_chain=False))]
        return []

    def _choose(self, tree: Tree, node: int, stack_of: Callable[[int], Stack]) -> str:
        """One place, however many allocated it, so that one cause stays one finding."""
        snapshot = self._snapshot
        snapshot.check_time()
        own = {child for child in tree.children[node] if child >= snapshot.first_block}
        blocks = own or tree.blocks_under(node)
        weights = self._contents.weights(blocks)
        sizes = {block: snapshot.block(block).size for block in weights or blocks}
        largest = heapq.nlargest(_MOST_BLOCKS, sizes, key=sizes.__getitem__)
        stacks = [self._users(stack_of(block - snapshot.first_block)) for block in largest]
        # A model's layers may differ from run to run, but not the call that makes them all.
        if weights and (common := [s for s in stacks[0] if all(s in each for each in stacks)]):
            return _receiver(common).words
        shares: Counter[str] = Counter()
        for block, stack in zip(largest, stacks, strict=True):
            # Unrelated code may share a helper that makes tensors, and is told by its own call.
            ends = dict.fromkeys((stack[0].words, _receiver(stack).words) if stack else ())
            shares[" for ".join(ends)] += sizes[block]
        # Not the largest, which may be another in each run.
        least = max(shares.values()) * _NOTABLE_SHARE
        return min(words for words, size in shares.items() if size >= least)

    def _users(self, stack: Stack) -> list[_Statement]:
        """Innermost first. With none of the user's, as on a library's thread, all of them."""
        frames = [frame for frame in stack if inspecting.is_users_file(frame[0])] or stack
        for frame in frames:
            if frame not in self._statements:
                self._statements[frame] = self._statement(*frame)
        return [self._statements[frame] for frame in frames]

    def _statement(self, file: str, line: int) -> _Statement:
        program, name = self._program, os.path.basename(file)
        try:
            if found := program.statement_at(file, line):
                words = (
                    NOTEBOOK if program.source(found).cells else name,
                    name_of(program.scope(found)) or "<module>",
                    text_of(found),
                )
                return _Statement(": ".join(words), _is_for_caller(program, found))
        except (UnsureError, RecursionError):
            pass
        return _Statement(name)


def text_of(statement: ast.stmt) -> str:
    """Its first line, however it was laid out. Only Python 3.10 has brackets in `(a, b) = c`."""
    line = ast.unparse(statement).partition("\n")[0]
    return _BRACKETED_TARGETS.sub(r"\1\2\3", line)[:_LONGEST_TEXT]


def _receiver(stack: list[_Statement]) -> _Statement:
    return next((each for each in stack if not each.is_for_caller), stack[-1])


def _is_for_caller(program: Program, statement: ast.stmt) -> bool:
    function = program.scope(statement)
    if not isinstance(function, Function):
        return False
    if isinstance(statement, ast.Return) or name_of(function) == "__init__":
        return True
    results = (each for end in returns(program, function) for each in getattr(end, "elts", [end]))
    returned = {each.id for each in results if isinstance(each, ast.Name)}
    return any(isinstance(node, ast.Name) and node.id in returned for node in ast.walk(statement))
