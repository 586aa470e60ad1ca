"""Usage: conda_create.py PREFIX SPEC...

Makes an environment of conda-forge's packages. It uses conda's library, which pip installs, so
the machine needs no conda of its own.
"""

import asyncio
import os
import sys

import rattler


async def create(prefix: str, specs: list[str]) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], specs, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    asyncio.run(create(sys.argv[1], sys.argv[2:]))
    os._exit(0)  # rattler's threads can crash an interpreter that is shutting down.
