"""The `gpuleak` script that pip installs, and `python -m gpuleak`: both become the real command."""

import contextlib
import os
import signal
import sys


def restore_locale() -> None:
    """In the C locale Python sets LC_CTYPE for itself. The kernel has the value from before."""
    with contextlib.suppress(OSError), open("/proc/self/environ", "rb") as original:
        entries = original.read().split(b"\0")
        os.environb.pop(b"LC_CTYPE", None)
        for name, _, value in (entry.partition(b"=") for entry in entries):
            if name == b"LC_CTYPE":
                os.environb[name] = value


def become_command(arguments: list[str]) -> None:
    restore_locale()
    # Python ignores these, and exec would pass that on to the user's program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = os.path.join(os.path.dirname(os.path.abspath(__file__)), "gpuleak")
    os.execv(command, ["gpuleak", *arguments])


def main() -> None:
    become_command(sys.argv[1:])


if __name__ == "__main__":
    main()
