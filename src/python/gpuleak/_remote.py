"""`gpuleak why` for a process that is not watched, from Python 3.14.

This one file is run twice: by a new interpreter, which asks, and through sys.remote_exec by the
process itself. That may come at any later time or never, so the file must stay in place and can be
given no arguments. The two meet at a local socket that is named after the process, and has no file.
"""

import _socket  # Built in or native, so importing it runs no code that could set off a collection.
import gc
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from collections.abc import Callable, Iterable
    from typing import NoReturn

EXIT_USAGE = 125
SECONDS_TO_BEGIN = 5
SECONDS_TO_SEARCH = 40
PAUSE_SECONDS = 0.02
LONGEST_PATH = 4096
LOADED, NOT_NOW, FAILED = "loaded", "not now", "failed: "  # Replies, other than the answer.
INSTEAD = "Start it as `gpuleak COMMAND`, and it can be asked at any time"


def address_of(pid: int) -> bytes:
    return b"\0gpuleak-why-%d" % pid


def peer_of(link: _socket.socket) -> tuple[int, int]:
    """Its pid and user."""
    fields = memoryview(link.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, 12)).cast("I")
    return fields[0], fields[1]


def load_package(home: str) -> None:
    """Without a change to sys.path. A copy that the program has imported is used as it is."""
    if "gpuleak" in sys.modules:
        return
    spec = sys.modules["_frozen_importlib_external"].spec_from_file_location(
        "gpuleak", os.path.join(home, "__init__.py"), submodule_search_locations=[home]
    )
    sys.modules["_frozen_importlib"]._load_unlocked(spec)


def exchange(make_reply: "Callable[[str], str]") -> str:
    """The asker says where gpuleak is. Returns the reply that it got, or none if it has gone."""
    link = _socket.socket(_socket.AF_UNIX)
    try:
        link.settimeout(SECONDS_TO_BEGIN)
        link.connect(address_of(os.getpid()))
        if peer_of(link)[1] != os.geteuid() or not (home := link.recv(LONGEST_PATH)):
            return ""
        reply = make_reply(os.fsdecode(home))
        link.sendall(reply.encode(), _socket.MSG_NOSIGNAL)
    except OSError:
        return ""
    finally:
        link.close()
    return reply


def load(home: str) -> str:
    try:
        load_package(home)
        from gpuleak._heap import quietly_soon  # noqa: F401
    except (ImportError, OSError):
        return FAILED + "it has another release of gpuleak loaded, or cannot load this one"
    return LOADED


def describe(_home: str) -> str:
    try:
        from gpuleak import _moments

        if not _moments.is_safe_here(answer.__code__):
            return NOT_NOW
        from gpuleak._holders import visits

        return visits.describe() or NOT_NOW
    except Exception as error:  # Never a signal handler's: those wait.
        return FAILED + f"the search failed ({type(error).__name__}). Update gpuleak"


def answer() -> None:
    exchange(describe)


def prepare() -> "Iterable[None]":
    """Running through the result has answer() called once this script has ended.

    Python prints and drops whatever such a script raises, be it the program's KeyboardInterrupt.
    """
    was_enabled = gc.isenabled()
    gc.disable()  # A collection would erase the cycles that it is asked about.
    try:
        is_loaded = exchange(load) == LOADED
        return map(sys.modules["gpuleak._heap"].quietly_soon, [answer]) if is_loaded else ()
    finally:
        if was_enabled:
            gc.enable()


def refuse(text: str) -> "NoReturn":
    print(f"gpuleak: {text}", file=sys.stderr)
    sys.exit(EXIT_USAGE)


def attach(pid: int) -> None:
    try:
        sys.remote_exec(pid, __file__)  # type: ignore[attr-defined, unused-ignore]
    except (OSError, RuntimeError, ValueError) as error:
        refuse(
            f"pid {pid} is not watched, and Python could not attach to it ({error}). That takes "
            f"the right to use ptrace. {INSTEAD}"
        )


def receive(door: "socket.socket", pid: int) -> str:
    try:
        link, _ = door.accept()
        with link, link.makefile(encoding="utf-8") as reply:
            if peer_of(link) != (pid, os.geteuid()):
                return NOT_NOW
            link.settimeout(SECONDS_TO_SEARCH)
            link.sendall(os.fsencode(os.path.dirname(__file__)))
            return reply.read() or FAILED + "it hung up"
    except OSError:
        refuse(
            f"pid {pid} did not answer in time. It is not watched, so it answers only while its "
            f"main thread runs Python. {INSTEAD}"
        )


def ask(pid: int) -> None:
    import socket
    import time

    deadline = time.monotonic() + SECONDS_TO_BEGIN
    with socket.socket(socket.AF_UNIX) as door:
        try:
            door.bind(address_of(pid))
        except OSError:
            refuse(f"pid {pid} is being asked already. Try again in a moment")
        door.listen()
        door.settimeout(SECONDS_TO_BEGIN)
        attach(pid)
        while (text := receive(door, pid)) in (LOADED, NOT_NOW):
            if text == NOT_NOW and time.monotonic() > deadline:
                refuse(f"pid {pid} was importing, or in a backward pass, each time. {INSTEAD}")
            if text == NOT_NOW:
                time.sleep(PAUSE_SECONDS)
                attach(pid)
    if text.startswith(FAILED):
        refuse(f"pid {pid} could not answer: {text.removeprefix(FAILED)}")
    sys.stdout.buffer.write(f"{text}\n".encode())


if sys.argv[:1] == [globals().get("__file__")]:
    ask(int(sys.argv[1]))
else:
    _ = [*prepare()]  # Not a call, after which Python would look for pending ones.
