"""A room can include its own headers and common's, and no others. Its modules form no circle."""

import graphlib
import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from support.paths import ROOT, built

SOURCE = ROOT / "src"
ROOMS = ["common", "preload", "python", "command"]


def compilers(room):
    """{command: folder} for each different way in which the build compiles the room's files."""
    found = {}
    for entry in json.loads(built("compile_commands.json").read_text()):
        file = Path(entry["file"])
        if file.resolve().is_relative_to(SOURCE / room):
            words = shlex.split(entry["command"])
            output = words.index("-o")
            del words[output : output + 2]
            found[tuple(word for word in words if word not in ("-c", str(file)))] = entry[
                "directory"
            ]
    assert found
    return found


def headers(room):
    """Each name by which the room's headers could be asked for."""
    return {
        "/".join(parts[start:])
        for path in (SOURCE / room).rglob("*.h")
        for parts in [path.relative_to(ROOT).parts]
        for start in range(len(parts))
    }


def compile_text(command, folder, text, *flags):
    command = [*command, *flags, "-x", "c", "-"]
    return subprocess.run(command, cwd=folder, input=text, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("room", "other"), [(room, other) for room in ROOMS for other in ROOMS[1:] if room != other]
)
def test_another_rooms_header_does_not_compile(room, other):
    names = sorted(headers(other))
    probe = "".join(f'#if __has_include("{name}")\n#include "{name}"\n#endif\n' for name in names)
    header = min(
        path.relative_to(SOURCE / other)
        for path in (SOURCE / other).glob("*/*.h")
        if str(path.relative_to(SOURCE / other)) not in headers(room) | headers("common")
    )
    for command, folder in compilers(room).items():
        allowed = compile_text(command, folder, '#include "base/warn.h"', "-fsyntax-only")
        assert allowed.returncode == 0, allowed.stderr
        refused = compile_text(command, folder, f'#include "{header}"', "-fsyntax-only")
        assert refused.returncode != 0
        assert re.search(f"{header}.*(No such file|not found)", refused.stderr)

        # Nor does any other name reach one. Some names find a header of the system's, or its own.
        reached = compile_text(command, folder, probe, "-M", "-MG")
        assert reached.returncode == 0, reached.stderr
        paths = [Path(folder, word).resolve() for word in shlex.split(reached.stdout)]
        assert [path for path in paths if path.is_relative_to(SOURCE / other)] == []


def test_no_include_climbs_out_of_its_room():
    includes = [
        (path.name, name)
        for path in SOURCE.rglob("*.[ch]")
        for name in re.findall(r'(?m)^\s*#\s*include\s*["<](.*?)[">]', path.read_text())
    ]
    assert includes
    assert [(file, name) for file, name in includes if ".." in name or name[0] == "/"] == []


def find_circle(room, folder="."):
    """Modules that include each other in a circle, or none. A module is X.c with X.h."""
    needs = {}
    for path in (room / folder).rglob("*.[ch]"):
        names = re.findall(r'(?m)^\s*#\s*include\s*"(.*?)"', path.read_text())
        found = [base / name for name in names for base in (path.parent, room)]
        module, *others = (
            str(file.relative_to(room).with_suffix("")) for file in [path, *found] if file.exists()
        )
        needs.setdefault(module, set()).update(set(others) - {module})
    assert any(needs.values())
    try:
        graphlib.TopologicalSorter(needs).prepare()
    except graphlib.CycleError as error:
        return error.args[1][::-1]
    return []


@pytest.mark.parametrize(("room", "folder"), [("preload", "."), ("command", "judge")])
def test_modules_form_no_circle(room, folder):
    assert " -> ".join(find_circle(SOURCE / room, folder)) == ""


def test_a_circle_is_found_through_sources_and_headers(tmp_path):
    (tmp_path / "low").mkdir()
    for name, included in {"a.h": "low/b.h", "low/b.c": "c.h", "low/c.c": "low/c.h"}.items():
        (tmp_path / name).write_text(f'#include "{included}"\n')
    (tmp_path / "low/b.h").touch()
    (tmp_path / "low/c.h").touch()
    assert find_circle(tmp_path) == []
    (tmp_path / "low/c.c").write_text('#include "a.h"\n')
    assert set(find_circle(tmp_path)) == {"a", "low/b", "low/c"}
