"""The module that libgpuleak.so puts into the interpreter. It exists only under the preload."""

from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

run_function: str
wandb_summary: bool
tolerance: int
trifle: int

RUN_MASK: int
"""The bits of a block's run above these tell the age of one that may be growing."""

# What a search is about: see agent_interface.h.
SCOPE_SURVIVORS: int
SCOPE_FULL_DEVICE: int
SCOPE_LASTING: int
SCOPE_EVERYTHING: int
SCOPE_NOTHING: int
SCOPE_RESERVE: int

class LiveBlock(NamedTuple):
    address: int
    size: int
    run: int
    site: int

finish: Callable[[], None]
"""Set by the agent, and called after the program's own exit handlers."""

def load_libraries() -> None: ...
def process_is_a_run() -> bool:
    """Whether this process as a whole is a run of the sweep, or part of one."""

def begin() -> int:
    """Open a run on this thread. Zero when runs are no longer recorded."""

def label(run: int, name: str | None, record: str, /) -> None: ...
def end(run: int, failed: bool, soft: bool, /) -> None: ...
def join(run: int, /) -> None:
    """Give this thread's allocations to an open run."""

def open_here() -> int: ...
def carried_bytes(run: int, /) -> int: ...
def take_rise() -> int:
    """How far use has risen at most since the last call: on one GPU, or else on the CPU."""

def note(record: str, /) -> None:
    """Add one line of JSON to the journal."""

def add_blind_spot(text: str, unjudged: bool, warn: bool, /) -> None: ...
def search_due(at_exit: bool, /) -> int:
    """The scope of the search that is due."""

def blocks(scope: int, /) -> list[LiveBlock]: ...
def blocks_of(run: int, /) -> list[LiveBlock]:
    """Those of one run, or with zero of set-up."""

def native_blocks() -> list[dict[str, Any]]:
    """The driver's blocks that back no pool or were shared, as the fields of a NativeBlock."""

def passes_through(
    site: int, file: bytes, function: str, first_line: int, last_line: int, /
) -> bool:
    """`site` must come from a list of blocks."""

def attend_with(function: Callable[[], object], /) -> None:
    """Have this called at a safe point, whenever a checkpoint wants a search or a warning."""

def suspend_compiler_with(swap: Callable[[object], object], /) -> None:
    """That call is made between `earlier = swap(None)` and `swap(earlier)`."""

def growth_search_due() -> bool: ...
def note_unfinished_pass() -> None:
    """The latest search met a graph that may yet outlive its forward pass."""

def warn_if_due() -> None: ...
def hold_backward(hold: bool, /) -> bool:
    """Keep other threads' backward passes from starting. False if another thread does already."""

def waiting_for_backward() -> int: ...
def release_workers() -> None:
    """End the wait of the threads that asked, from inside an allocation, for this search."""

def attend_to_questions() -> None:
    """Hear a question of `gpuleak why`, if there is one. It is answered at a safe point."""

def question_is_waiting() -> bool: ...
def begin_answer() -> int: ...
def end_answer(question: int, problem: str, /) -> None:
    """`problem` is empty if the holders were named."""

def backward_passes() -> int: ...
def count_pass() -> None:
    """Count a call of a compiled function or of a model, or a backward pass, as one of those."""

def count_update() -> None:
    """Count one step of the optimizers."""

def updates() -> int: ...
def note_limit(device: int, size: int, /) -> None: ...
def frames_of(site: int, /) -> list[tuple[str, int]]:
    """The file and line of its Python frames, innermost first."""

def tensor_bytes(device: int, allocator: str = "PyTorch", /) -> int:
    """What that allocator has handed out, by the hooks. A negative device is the CPU."""

def pluggable_is_hooked() -> bool: ...
def default_pool_bytes(device: int, /) -> int:
    """What the driver says is in use in the device's default pool. Negative if it does not."""

def counting_tasks(owner: type, function: Callable[..., Any], /) -> Callable[..., Any]:
    """For the owner's `loads`: the same, with no frame of its own, but each call is a task."""

def search_tensors(begins: bool, /) -> None:
    """The host memory that the process gains in between is not the program's."""

def host_search_due() -> bool: ...
def begin_host_search(at_exit: bool, /) -> bool:
    """Journal what malloc has now. Returns whether this process's tensors are judged."""

def end_host_search(record: str, /) -> None: ...
def take_peak_search() -> bool:
    """Whether the program has just come again to the statement that set its peak."""

def peak(at_failure: bool, /) -> tuple[int, int, int, bool, list[dict[str, int]]]:
    """The highest total at its peak, or the full GPU as it is now. See _holders/peak/facts.py."""

def defer_out_of_memory() -> None: ...
def take_out_of_memory() -> bool: ...
def report_out_of_memory() -> None: ...
def finish_runs() -> None:
    """Record what is live as the program's last state. Nothing is recorded after it."""

def set_up(on: bool, /) -> bool:
    """While on, what any thread allocates belongs to no run. Returns whether it was on."""

def activity() -> tuple[int, int]:
    """How often this thread has allocated: in all, and in forward and backward passes."""

def hand_over(address: int, /) -> None:
    """Count a live allocation as made now. See record_hand_over in hooks/record.h."""

def filling_pool(on: bool, /) -> None:
    """While on, the driver blocks that this thread asks for are reserve."""

def array_allocated(address: int, size: int, device: int, /) -> None:
    """Record what a pool handed out. Address zero means that it ran out of memory."""

def array_freed(address: int, /) -> bool: ...
def block_released(address: int, /) -> bool:
    """Stop counting a driver block whose owner has let go, though its free is deferred."""

def hold(address: int, device: int, /) -> None:
    """Record reserve that one object keeps, as yet of no size. array_freed() ends it."""

def resize_held(address: int, size: int, /) -> None: ...
def claim_capture() -> None:
    """The caller will hold() the pool of the graph that this thread is capturing."""

def watch_name(name: str, /) -> None: ...
def monitor_for(
    handler: Callable[[CodeType], object], otherwise: object, /
) -> Callable[..., object]:
    """A sys.monitoring callback that calls `handler` for code of the watched name only."""

def watch_new_code(handler: Callable[[CodeType], object], /) -> None:
    """Call `handler` with each code object of the watched name, as it is made. From 3.12."""

def profile_this_thread(handler: Callable[[FrameType, str, object], None], /) -> None: ...
def count_arrays(cls: type, /) -> None:
    """Count its instances as they are made, and take its library's arena as watched. Only once."""

def arrays_made() -> int: ...
def count_elements() -> int: ...
def census_is_due() -> bool: ...
def census_after(wait: int, quiet_until: int, most_elements: int, /) -> None:
    """It is due after so many more arrays. Until `quiet_until` have been made, it is put off by as
    many again whenever the live ones have no more than `most_elements`.
    """

def census_site(device: int, frames: list[tuple[bytes, str, int]], /) -> int:
    """Of each frame, innermost first: file, function and line. A negative device is the CPU."""

def census_found(address: int, size: int, site: int, /) -> bool:
    """Count an array as made now. False, and nothing is done, if a hook has counted it."""

def census_moved(old: int, new: int, /) -> bool:
    """Give it another address. With zero, or one that a hook has counted, it is dropped: False."""

def census_done(device: int, unseen: int, /) -> None:
    """`unseen` arrays came and went since the last census. It may take a checkpoint."""

def watch_marks(
    mark: complex,
    add_mark: Callable[[CodeType, object], CodeType],
    on_call: Callable[[FrameType], object],
    on_end: Callable[[int, bool], object],
    exec: object,
    eval: object,
    /,
) -> None:
    """Pass code of the watched name through `add_mark`, with its globals, before it can run.

    `on_end` is given the ID of the frame, and whether it raised. Up to 3.11.
    """

def mark_main(is_last: Callable[[FrameType], bool], /) -> None:
    """Do the same for this thread's outermost frames, with the profile hook, up to the last."""
