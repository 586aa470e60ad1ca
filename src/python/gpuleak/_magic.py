"""`%gpuleak` for IPython and Jupyter. It needs no preload, which a hosted kernel cannot have."""

from typing import Any

from gpuleak._holders import Why, growth_text, why


def register(shell: Any) -> None:
    last: Why | None = None

    def gpuleak(line: str) -> None:
        """Show who holds the live tensors, and what has grown since the last %gpuleak."""
        nonlocal last
        if line.strip():
            from IPython.core.error import UsageError

            raise UsageError(f"%gpuleak takes no arguments, but was given {line.strip()!r}")
        now = why()
        # Printed: a returned value would push the user's own out of `_`.
        print(now)
        if last is not None:
            growth = growth_text(now, last)
            heading = "Grown since the last %gpuleak:\n"
            print(
                "\n"
                + (heading + growth if growth else "Nothing has grown since the last %gpuleak.")
            )
        last = now

    shell.register_magic_function(gpuleak, magic_kind="line")
