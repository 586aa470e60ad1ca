"""The `gpuleak` script that pip installs, and `python -m gpuleak`: both become the real command."""

import os
import signal
import sys


def main() -> None:
    # Python ignores these, and exec would pass that on to the user's program.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = os.path.join(os.path.dirname(os.path.abspath(__file__)), "gpuleak")
    os.execv(command, ["gpuleak", *sys.argv[1:]])


if __name__ == "__main__":
    main()
