"""Each remedy in the manual, followed to the letter, ends its finding and keeps the output."""

import re
import textwrap

import pytest

from python.advice.remedies import HEAD, IDIOMS, IN_LIBRARIES, LOOP, PLAIN
from python.advice.running import apply_patch, run_each
from support.paths import ROOT

LIBRARIES = "accelerate,torchmetrics,peft,lightning,keras,optuna,transformers.trainer,IPython"


def version(remedy, without):
    source = textwrap.dedent(remedy.source)
    lines = [line for line in source.split("\n") if not line.endswith(without)]
    has_driver = re.search(r"(?m)^for |n_trials", source)
    return HEAD + "\n".join(lines) + ("" if has_driver else LOOP)


@pytest.mark.parametrize(
    ("imports", "remedies"),
    [("torch,torch._dynamo", PLAIN | IDIOMS), (LIBRARIES, IN_LIBRARIES)],
    ids=["own", "library"],
)
def test_following_it_works(sweep, imports, remedies):
    rows = {
        sweep.write(re.sub(r"\W+", "_", f"row {row}") + ".py", version(remedy, "# +")): remedy
        for row, remedy in remedies.items()
    }
    env = {"KERAS_BACKEND": "torch", "KERAS_HOME": sweep.folder / "keras"}
    before = run_each(sweep, imports, rows, env)
    faults, followed = [], []
    for script, remedy in rows.items():
        found = before[script].findings(remedy.verdict)
        if len(found) != 1 or remedy.says not in found[0]["advice"]:
            faults.append(f"{script.name} is not told {remedy.says!r}:\n{before[script].stderr}")
            continue
        if re.search(r"GPU|the host|cpu\b", found[0]["advice"]):
            faults.append(f"{script.name} has no GPU:\n{before[script].stderr}")
        if found[0].get("within_run") and re.search(
            r"(?i)(each|the|its|next) run\b", found[0]["advice"]
        ):
            faults.append(f"{script.name} has no runs:\n{before[script].stderr}")
        followed.append(script)
        if re.search("# [-+]", remedy.source):
            sweep.write(script.name, version(remedy, "# -"))
        else:
            apply_patch(sweep, script.with_suffix(""))
    for script, after in run_each(sweep, imports, followed, env).items():
        if after.exit_code != 0 or after.findings(rows[script].verdict):
            faults.append(f"{script.name} is not repaired:\n{after.stderr}")
        if after.stdout != before[script].stdout or not after.stdout:
            faults.append(f"{script.name} printed {before[script].stdout}, then {after.stdout}")
    assert not faults, "\n".join(faults)


def test_every_row_of_the_manual_is_followed():
    """support/remedies.py says how to add one."""
    page = (ROOT / "docs/fixing.md").read_text()
    tables = re.findall(r"(?m)^\|.*\| Remedy \|\n.*\n((?:\|.*\n)+)", page)
    rows = [line.split(" | ")[0][2:] for table in tables for line in table.splitlines()]
    tests = "".join(path.read_text() for path in (ROOT / "tests").rglob("test_*.py"))
    tested = {*PLAIN, *IN_LIBRARIES, *re.findall(r'check_remedy\(\s*"([^"]+)"', tests)}
    matches = [max((t for t in tested if row.startswith(t)), key=len, default=row) for row in rows]
    assert sorted(matches) == sorted(tested)
