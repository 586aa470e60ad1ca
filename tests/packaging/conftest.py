"""Installations of gpuleak. GPULEAK_WHEEL names a wheel to test, such as scripts/wheel's; without
it, one is built as `pip install .` would build it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support.paths import BUILD, ROOT

PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    if given := os.environ.get("GPULEAK_WHEEL"):
        return Path(given).resolve()
    pytest.importorskip("scikit_build_core")
    folder = tmp_path_factory.mktemp("wheel")
    source = folder / "source with spaces"
    for part in ("cmake", "include", "src"):
        shutil.copytree(ROOT / part, source / part)
    for name in ("CMakeLists.txt", "LICENSE", "README.md", "pyproject.toml"):
        shutil.copy(ROOT / name, source)
    build = ["wheel", "--no-build-isolation", "--no-deps", "--no-index", "--wheel-dir", folder]
    subprocess.run([*PIP, *build, "-C", "cmake.build-type=Debug", source], check=True)
    shutil.rmtree(source)
    return next(folder.glob("*.whl"))


@pytest.fixture
def pip_install(wheel):
    def install(prefix, python=sys.executable):
        subprocess.run([python, "-m", "venv", "--without-pip", prefix], check=True)
        target = ["--python", prefix / "bin/python"]
        subprocess.run([*PIP, *target, "install", "--no-index", wheel], check=True)
        return prefix

    return install


@pytest.fixture(params=["pip", "cmake"])
def install(request):
    """Installs gpuleak under a prefix, in each of the two ways."""

    def cmake_install(prefix):
        # Moved afterwards: nothing may remember where it was put.
        first = prefix.with_name("first")
        subprocess.run(["cmake", "--install", BUILD, "--prefix", first], check=True)
        return first.rename(prefix)

    return request.getfixturevalue("pip_install") if request.param == "pip" else cmake_install
