"""Usage: tidy.py CLANG-TIDY BUILD

Checks each of our C and C++ files that the build compiles. The analyser takes seconds over a file,
so one that has passed is not checked again until it, a header, a flag or the checks have changed.
"""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

OPTIONS = [
    "--quiet",
    "--extra-arg=-Wno-unknown-warning-option",
    "--extra-arg=-Wno-ignored-optimization-argument",
]


def compilations(build: Path) -> dict[Path, list[dict[str, str]]]:
    """For each file, the ways in which it is compiled."""
    found = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_bytes()):
        file = Path(entry["file"])
        if file.suffix in (".c", ".cpp") and not file.is_relative_to(build):
            found[file].append(entry)
    return found


def files_read(entry: dict[str, str]) -> list[Path]:
    words = shlex.split(entry["command"])
    output = words.index("-o")
    del words[output : output + 2]
    rule = subprocess.check_output([*words, "-M"], cwd=entry["directory"], text=True)
    return [Path(entry["directory"], name) for name in shlex.split(rule.replace("\\\n", ""))[1:]]


def digest(release: str, file: Path, entries: list[dict[str, str]]) -> str:
    """Of all that decides what clang-tidy says of the file."""
    settings = [path for folder in file.parents if (path := folder / ".clang-tidy").exists()]
    paths = [*settings, *(path for entry in entries for path in files_read(entry))]
    contents = [hashlib.sha256(path.read_bytes()).hexdigest() for path in paths]
    return hashlib.sha256(json.dumps([release, OPTIONS, entries, contents]).encode()).hexdigest()


def main(tidy: str, build: Path) -> int:
    release = subprocess.check_output([tidy, "--version"], text=True)
    passed = build / "tidy-passed"
    passed.mkdir(exist_ok=True)

    def check(file: Path, entries: list[dict[str, str]]) -> bool:
        before = digest(release, file, entries)
        if (passed / before).exists():
            return True
        done = subprocess.run([tidy, *OPTIONS, "-p", build, file], capture_output=True, text=True)
        said = re.sub(r"(?m)^\d+ warnings? generated.*\n", "", done.stdout + done.stderr)
        print(said, end="", flush=True)
        if done.returncode == 0 and digest(release, file, entries) == before:
            (passed / before).touch()
        return done.returncode == 0

    files = compilations(build)
    if not files:
        sys.exit(f"{build} compiles nothing to check")
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        return 0 if all(list(pool.map(check, files, files.values()))) else 1


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))
