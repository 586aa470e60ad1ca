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
    from collections.abc import Iterable
    from typing import NoReturn

EXIT_USAGE = 125
SECONDS_TO_BEGIN = 5
SECONDS_TO_SEARCH = 40
PAUSE_SECONDS = 0.02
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


def reply(text: str | None = None) -> None:
    """By default the text is the answer, which is empty if this is no time for a search."""
    link = _socket.socket(_socket.AF_UNIX)
    try:
        link.settimeout(SECONDS_TO_BEGIN)
        link.connect(address_of(os.getpid()))
        if peer_of(link)[1] == os.geteuid():
            link.sendall((describe() if text is None else text).encode(), _socket.MSG_NOSIGNAL)
    except OSError:  # The asker has given up.
        pass
    finally:
        link.close()


def describe() -> str:
    try:
        from gpuleak import _moments

        if not _moments.is_safe_here(reply.__code__):
            return ""
        from gpuleak._holders import visits

        return visits.describe()
    except Exception as error:  # Never a signal handler's: those wait.
        return f"!the search failed ({type(error).__name__}). Update gpuleak"


def prepare() -> "Iterable[None]":
    """Running through the result has reply() called once this script has ended.

    Python prints and drops whatever such a script raises, be it the program's KeyboardInterrupt.
    """
    was_enabled = gc.isenabled()
    gc.disable()  # A collection would erase the cycles that it is asked about.
    try:
        load_package(os.path.dirname(prepare.__code__.co_filename))
        from gpuleak._heap import quietly_soon
    except ImportError:
        reply("!it has another release of gpuleak loaded, or cannot load this one")
        return ()
    finally:
        if was_enabled:
            gc.enable()
    return map(quietly_soon, [reply])


def refuse(text: str) -> "NoReturn":
    print(f"gpuleak: {text}", file=sys.stderr)
    sys.exit(EXIT_USAGE)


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
        text = ""
        while not text:
            try:
                sys.remote_exec(pid, __file__)  # type: ignore[attr-defined, unused-ignore]
            except (OSError, RuntimeError, ValueError) as error:
                refuse(
                    f"pid {pid} is not watched, and Python could not attach to it ({error}). That "
                    f"takes the right to use ptrace. {INSTEAD}"
                )
            try:
                door.settimeout(max(deadline - time.monotonic(), PAUSE_SECONDS))
                link, _ = door.accept()
                with link, link.makefile(encoding="utf-8") as answer:
                    link.settimeout(SECONDS_TO_SEARCH)
                    text = answer.read() if peer_of(link) == (pid, os.geteuid()) else ""
            except TimeoutError:
                refuse(
                    f"pid {pid} did not answer in time. It is not watched, so it answers only "
                    f"while its main thread runs Python. {INSTEAD}"
                )
            if not text and time.monotonic() > deadline:
                refuse(f"pid {pid} was in a backward pass whenever it was asked. {INSTEAD}")
            time.sleep(0 if text else PAUSE_SECONDS)
    if text.startswith("!"):
        refuse(f"pid {pid} could not answer: {text[1:]}")
    sys.stdout.buffer.write(f"{text}\n".encode())


if sys.argv[:1] == [prepare.__code__.co_filename]:
    ask(int(sys.argv[1]))
else:
    _ = [*prepare()]  # Not a call, after which Python would look for pending ones.
