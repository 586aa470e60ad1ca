"""Puts the licence of each library that auditwheel bundled into an unpacked wheel.

bundled_licenses.py collect TOOLCHAIN      while conda's cache still has the packages' texts
bundled_licenses.py add TOOLCHAIN WHEEL    fails if a bundled library has no licence
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

CJSON_PACKAGE = "libcjson1"

PREFACE = """\
The libraries in gpuleak.libs are shared libraries of other projects, each under its own licence,
whose text is in the folder of that name. They are as their packagers built them, but for their
names and search paths, and you may replace any with your own build. The source of each, with its
patches and build recipe, is published with the package that is named here.
"""


def stem(library: str) -> str:
    """libdw, for both libdw.so.1 and auditwheel's libdw-0123abcd.194.so."""
    return re.split(r"[-.]", Path(library).name)[0]


def collect(toolchain: Path) -> None:
    texts = toolchain / "licenses"
    origins = {}
    for record in toolchain.glob("conda-meta/*.json"):
        package = json.loads(record.read_text(encoding="utf-8"))
        name = package["name"]
        theirs = Path(package["extracted_package_dir"], "info/licenses")
        if not theirs.is_dir():
            continue
        shutil.copytree(theirs, texts / name)
        if "LGPL-3" in package.get("license", ""):  # It is a list of additions to the GPL.
            shutil.copy("/usr/share/common-licenses/GPL-3", texts / name)
        origin = f"{package['version']} {package['build']} of conda-forge, {package['license']}"
        for file in package["files"]:
            if re.fullmatch(r"lib/[^/]+\.so\.[\d.]+", file):
                origins[stem(file)] = name, origin

    (texts / CJSON_PACKAGE).mkdir()
    shutil.copy(f"/usr/share/doc/{CJSON_PACKAGE}/copyright", texts / CJSON_PACKAGE)
    query = ["dpkg-query", "--show", "--showformat=${Version}", CJSON_PACKAGE]
    origins["libcjson"] = CJSON_PACKAGE, f"{subprocess.check_output(query, text=True)} (deb), MIT"
    (texts / "origins.json").write_text(json.dumps(origins), encoding="utf-8")


def add(toolchain: Path, wheel: Path) -> None:
    texts = toolchain / "licenses"
    origins = json.loads((texts / "origins.json").read_text(encoding="utf-8"))
    (metadata,) = wheel.glob("*.dist-info")
    bundled = metadata / "licenses/bundled"
    lines = [PREFACE]
    for library in sorted((wheel / "gpuleak.libs").iterdir()):
        if stem(library.name) not in origins:
            sys.exit(f"{library.name} was bundled, but its licence is not known")
        name, origin = origins[stem(library.name)]
        shutil.copytree(texts / name, bundled / name, dirs_exist_ok=True)
        lines.append(f"{library.name}: {name} {origin}")
    (bundled / "README").write_text("\n".join(lines) + "\n", encoding="utf-8")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["collect", toolchain]:
            collect(Path(toolchain))
        case ["add", toolchain, wheel]:
            add(Path(toolchain), Path(wheel))
        case _:
            sys.exit(__doc__)
