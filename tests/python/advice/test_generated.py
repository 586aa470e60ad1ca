"""Every edit that is offered compiles, ends its finding and keeps the program's output.

GPULEAK_TEST_PROGRAMS=500 tries that many. With -s it prints the share that got an edit.
"""

import os
from collections import Counter
from pathlib import Path

from python.advice.generate import FORBIDDEN, KINDS, MARK, WITHOUT_TRAP, generate
from python.advice.running import apply_patch, run_each

COUNT = int(os.environ.get("GPULEAK_TEST_PROGRAMS", len(KINDS)))


def test_edits_end_the_finding_and_keep_the_output(sweep):
    programs = {sweep.folder / f"{p.name}.py": p for p in map(generate, range(COUNT))}
    for program in programs.values():
        for name, data in program.files.items():
            (sweep.folder / name).parent.mkdir(exist_ok=True)
            (sweep.folder / name).write_bytes(data)
    sweep.env["PYTHONPATH"] = str(sweep.folder / "site-packages")
    before = run_each(sweep, "torch", programs)

    faults, edited, located = [], [], 0
    for script, program in programs.items():
        found = before[script].findings(program.verdict)
        if len(found) != 1:
            faults.append(f"{script}: {before[script].verdicts} and not one {program.verdict}")
            continue
        place = found[0].get("stored_at")
        if place and program.kind != "cycle":
            located += 1
            if (
                MARK.encode()
                not in Path(place["file"]).read_bytes().split(b"\n")[place["line"] - 1]
            ):
                faults.append(f"{script}: stored_at is {place}")
        if "edits" in found[0]:
            apply_patch(sweep, script.with_suffix(""))
            edited.append(script)
            if program.kind in FORBIDDEN:
                faults.append(f"{script}: an edit, though {program.kind} by {program.way}")
        elif program.kind not in FORBIDDEN:
            print("no edit:", script, program.kind, program.way)

    for script, after in run_each(sweep, "torch", edited).items():
        if after.exit_code != 0 or after.findings(programs[script].verdict):
            faults.append(f"{script}: exit {after.exit_code} and {after.verdicts} after its edits")
        if after.stdout != before[script].stdout:
            faults.append(f"{script}: its edits change its output")
    kinds = Counter(programs[script].kind for script in edited)
    print(f"{len(edited)} of {COUNT} got an edit, and {located} a stored_at:", dict(kinds))
    plain = [script for script, program in programs.items() if program.kind in WITHOUT_TRAP]
    mended = set(plain).intersection(edited)
    print(f"{len(mended)} of the {len(plain)} with no trap got one")
    assert not faults, "\n".join(faults)
    assert len(mended) >= 0.8 * len(plain)
