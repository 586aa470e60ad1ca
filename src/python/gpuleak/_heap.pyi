"""The heap search's C half, built from src/python/heap."""

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_Function = TypeVar("_Function", bound=Callable[..., Any])
# Its thread or greenlet, its code, and the addresses in its variables and its temporaries.
_Frame = tuple[int, CodeType, list[int], list[int]]

CYCLE_SPARED: int
CYCLE_FROZEN: int
STEP_KINDS: dict[str, str]
"""The journal's name for each kind of step in a path."""
RECORD_FIELDS: dict[str, frozenset[str]]
"""The fields that each type of record may have."""

class Graph:
    """Who refers to whom. Nodes are numbered from 1. Use it only inside `quietly` and `alone`."""

    def scan(
        self,
        watched: tuple[type, ...],
        families: tuple[type, ...],
        array_type: type | None,
        greenlet_type: type | None,
        seconds: float,
        memory_limit: int,
        /,
    ) -> tuple[int, list[_Frame], list[_Frame]]:
        """Snapshot the heap, keeping the watched objects and their ancestors alive.

        Returns the first unused node, the frames of threads, oldest thread last, and those of
        suspended greenlets. Raises TimeoutError or MemoryError at a limit.
        """

    def suspect(self, blocks: list[int], types: list[int], /) -> None:
        """Have `scan` also keep what holds a block's address, and the instances of these types.

        The types are given by address, and need not be alive.
        """

    def instances(self, cls: type, /) -> list[object]:
        """Those that lead to a watched object."""

    def suspects(self) -> list[tuple[int, list[int]]]:
        """Their nodes, each with the blocks' addresses that the object holds."""

    def referrers(self, node: int, most: int, /) -> list[int]:
        """Only before `link`."""

    def release(self) -> None: ...
    def watched(self) -> tuple[list[int], list[Any]]:
        """Their nodes, and the objects."""

    def object(self, node: int, /) -> Any:
        """None for a node that `link` added, and for a tuple that only C refers to."""

    def address(self, node: int, /) -> int: ...
    def is_referred(self, node: int, /) -> bool:
        """Whether a Python object refers to it."""

    def find(self, addresses: list[int], /) -> list[tuple[int, int]]:
        """Address and node, for those that are ancestors of a watched object."""

    def roots(self) -> list[tuple[int, int]]:
        """Nodes with references that no object explains, and how many; 0 for a module's globals."""

    def link(
        self, node_end: int, pairs: list[int], blocks: list[int], detours: list[int], /
    ) -> None:
        """Add nodes, and edges as source, target, source… The methods below need this first.

        A `tree` goes through one of the `detours` only where the same tier has no other way.
        """

    def cut(self, parent: int, children: list[int], cut: bool, /) -> None:
        """With no children, all its edges."""

    def reach(self, starts: list[int], /) -> list[int]:
        """The blocks that the starts lead to."""

    def cycle_through(self, node: int, /) -> list[int]:
        """A shortest one, ending with `node`."""

    def tree(self, starts: list[int], /) -> tuple[list[int], list[int]]:
        """The nodes on shortest paths to the blocks, and their parents. Zeros part the tiers."""

    def mark_live(self, roots: list[int], /) -> None: ...
    def cycles(self) -> list[tuple[list[int], int]]:
        """Members and CYCLE_ traits of each cycle that is not live, outermost last."""

def quietly(function: Callable[..., _Result], /, *arguments: Any) -> _Result:
    """Call it uninterrupted, with the collector and tracing off, and bring no collection nearer."""

def quietly_soon(function: Callable[[], object], /) -> None:
    """Have the main thread do that, between two of its instructions."""

def alone(function: Callable[[], _Result], /) -> _Result:
    """Call it while every other thread waits for the GIL, even where this one releases that.

    So none can drop an object that it refers to, and it must refer to none by the time it returns
    or raises. If it waits for anything but the disk, the others run on. Calls nest.
    """

def why_not_alone() -> str:
    """Inside `alone`: empty as long as no other thread has been able to run."""

def is_any_alone() -> bool:
    """Whether any thread is inside `alone`."""

def uninterrupted(function: _Function, /) -> _Function:
    """Make the program's signal handlers wait until it has returned, as they do for C functions.

    So whatever it catches is its own. Their exceptions appear in the caller, just after the call.
    """

def stacks() -> list[tuple[int, CodeType]]:
    """The thread and code of every running frame, innermost first.

    A frame itself would keep its variables alive, once its thread had returned from it.
    """

def frames() -> list[_Frame]:
    """Those of all threads, innermost first. Only inside `alone`."""

def weigh(
    tiers: list[list[Any]],
    unreached: tuple[Any, Any],
    sized: tuple[type, ...],
    array_type: type | None,
    measured: tuple[type, ...],
    measure: Callable[[list[Any]], list[int]],
    memory_limit: int,
    /,
) -> tuple[int, int, list[tuple[int, Any, int]]]:
    """Charge each object's host memory to the first path that reaches it. Only inside `alone`.

    The `tiers` list the roots, and each gets only what those before it do not reach. The two
    `unreached` stand for what native code holds, and for garbage. A `sized` type's `__sizeof__` is
    believed. `measure` is given the `measured` instances, and says what each owns beyond itself.

    Returns all the bytes, those that are from malloc, and a row for each heavy object, parents
    first: its parent's index or -1, itself, and the bytes beneath it. Of a long collection only a
    few items have rows. The walk writes to no object, so a forked child copies no page for it.
    """

def thread_id() -> int:
    """As get_ident(), which gevent replaces with a greenlet's."""

def nap() -> None:
    """Sleep for a moment. gevent replaces time.sleep() with a switch to the program's greenlets."""

def variables(frame: FrameType, /) -> list[int]:
    """The address in each of its variables' slots."""

def instance_dict(thing: Any, /) -> dict[Any, Any]:
    """Its __dict__, whatever its class overrides."""

def signal_handler(number: int, /) -> int:
    """The address of the program's handler, which getsignal() does not give while it waits."""

def is_own_file(path: str, /) -> bool: ...
def is_users_file(path: str, /) -> bool: ...
def is_secret_key(key: str, /) -> bool: ...
def hide_secrets(text: str, /) -> str: ...
def hide_secrets_in_quotes(text: str, /) -> str: ...
def hide_secrets_in_code(code: str, /) -> str: ...
def fingerprints(key: str, /) -> tuple[int, ...]:
    """Of a holder with this key, for each kind of memory."""

def format_size(size: int, /) -> str: ...
def parse_size(text: str, /) -> int | None:
    """As the command's options have it."""

def interpreter_address() -> int: ...
def has_glibc_chunks() -> bool:
    """Whether malloc keeps an allocation's size in the word before it."""

def peek(address: int, size: int, /) -> bytes:
    """Fewer bytes, or none, where the memory cannot be read."""

def unnest_freeing(cls: type, /) -> None:
    """From now on, a chain of its instances is freed in a loop, however long it is.

    It takes effect only for native classes that have the first one's destructor.
    """

def capsule(address: int, /) -> object:
    """What pybind11 takes for a `void *`."""

def object_at(address: int, /) -> Any:
    """None for zero. Any other address must be a live object's."""
