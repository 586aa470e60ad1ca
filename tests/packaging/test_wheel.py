"""What a wheel holds. The checks of self-containment need GPULEAK_WHEEL: see conftest.py."""

import re
import subprocess
import zipfile

import pytest

from support.paths import COMMAND, ROOT

GLIBC = {"libc", "libdl", "libm", "libpthread", "librt", "ld-linux-x86-64"}


@pytest.fixture
def unpacked(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path)
    return tmp_path


@pytest.fixture
def bundled(wheel, unpacked):
    if "manylinux" not in wheel.name:
        pytest.skip("needs the wheel of scripts/wheel, named in GPULEAK_WHEEL")
    return sorted((unpacked / "gpuleak.libs").iterdir())


def readelf(option, path):
    return subprocess.check_output(["readelf", "--wide", option, path], text=True)


def needed(path):
    return set(re.findall(r"\(NEEDED\).*\[(.*)\]", readelf("--dynamic", path)))


def stems(libraries):
    return {name.partition(".so")[0] for name in libraries}


def test_has_the_whole_package_and_the_commands_version(wheel, unpacked):
    def python_files(folder):
        return {path.relative_to(folder) for path in folder.glob("gpuleak/**/*.py")}

    assert python_files(unpacked) == python_files(ROOT / "src/python")
    version = subprocess.check_output([COMMAND, "--version"], text=True).split()[1]
    assert wheel.name.startswith(f"gpuleak-{version}-cp310-abi3-")
    assert stems(needed(unpacked / "gpuleak/libgpuleak.so")) <= GLIBC


def test_needs_only_zlib_and_the_stated_glibc(unpacked, bundled):
    binaries = [unpacked / "gpuleak/gpuleak", *unpacked.glob("gpuleak/*.so"), *bundled]
    for binary in binaries:
        assert stems(needed(binary) - {path.name for path in bundled}) <= {*GLIBC, "libz"}
        assert not re.search(r"PATH\).*[\[:]/", readelf("--dynamic", binary))
    versions = "".join(readelf("--version-info", binary) for binary in binaries)
    newest = max(map(int, re.findall(r"GLIBC_2\.(\d+)", versions)))
    stated = re.search(r"glibc 2\.(\d+) or later", (ROOT / "docs/install.md").read_text())
    assert newest <= int(stated[1])


def test_each_bundled_library_has_its_licence(unpacked, bundled):
    (licences,) = unpacked.glob("*.dist-info/licenses/bundled")
    packages = dict(re.findall(r"(?m)^(lib\S+): (\S+)", (licences / "README").read_text()))
    assert sorted(packages) == [path.name for path in bundled]
    for package in packages.values():
        assert sum(text.stat().st_size for text in (licences / package).iterdir()) > 500
