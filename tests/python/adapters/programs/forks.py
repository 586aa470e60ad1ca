"""Usage: forks.py MODULE,... SCRIPT...

Imports the modules once, then runs each script as __main__ in a fork, one after another. Beside
SCRIPT.py it leaves SCRIPT.out, SCRIPT.code, and the folder SCRIPT with the journal.

That of host memory is left out. A fork adds the pages that it copies to the script's own growth,
and the sum may reach a verdict or not, as glibc happens to reuse its blocks.
"""

import atexit
import gc
import importlib
import json
import os
import sys
from pathlib import Path


def freeze_the_libraries():
    """A collection in a fork would walk them, and so copy nearly every page."""
    gc.collect()
    gc.freeze()
    # Full collections stay as rare as they were: one for each quarter by which the heap grows.
    young, middle, old = gc.get_threshold()
    gc.set_threshold(young, middle, max(old, gc.get_freeze_count() // (4 * young * middle)))
    gc.enable()


def fork_each(scripts):
    """Returns the script to run in a child, and None in the parent."""
    for script in scripts:
        child = os.fork()
        if child == 0:
            with open(script.with_suffix(".out"), "w") as out:
                os.dup2(out.fileno(), 1)
            return script
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        script.with_suffix(".code").write_text(str(code))
        script.with_suffix("").mkdir()
        for journal in Path(os.environ["GPULEAK_OUT"]).glob("*.jsonl"):
            header = json.loads(journal.read_bytes().partition(b"\n")[0])
            if header["pid"] == child and not header.get("of_host"):
                journal.rename(script.with_suffix("") / journal.name)
    return None


gc.disable()
for module in sys.argv[1].split(","):
    importlib.import_module(module)
freeze_the_libraries()
if script := fork_each(map(Path, sys.argv[2:])):
    __file__ = str(script)
    sys.argv[:] = [__file__]
    exec(compile(script.read_bytes(), str(script), "exec"))
    # Taking the interpreter apart would take longer than the script did.
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(0)
