"""Links that a library makes: its line is named, and the advice's code, pasted as it is, cures."""

import json
import os
import re
import subprocess
import sys
import types

import jsonschema
import pytest

from gpuleak._holders.advice.installed import release_of
from python.advice.inside import LEAKS, LIBRARY, PROGRAM
from python.advice.running import apply_patch
from support.forked import run_forked
from support.paths import ROOT
from support.remedies import check_remedy

SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())
IMPORTS = "torch,gpuleak._holders"
UPSTREAM = "To report it upstream"


def followed(source, *texts):
    advice = "\n".join(text.partition(UPSTREAM)[0] for text in texts)
    lines = [line[4:] for line in advice.split("\n") if line.startswith("    ")]
    before = re.findall(r"`((?:from [\w.]+ )?import \w+)`", advice) + [
        x for x in lines if "# before" in x
    ]
    lines = [line for line in lines if not re.search("# before|# after the loop", line)]
    return source.replace("BEFORE", "\n".join(before)).replace("FIX", "\n    ".join(lines))


def test_the_line_is_named_and_the_advice_cures(sweep):
    marks = {}
    for name, text in LIBRARY.items():
        path = sweep.folder / "site-packages" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        for number, line in enumerate(text.split("\n"), 1):
            marks.setdefault(line.partition("#> ")[2], []).append((str(path), number))
    sweep.env["PYTHONPATH"] = str(sweep.folder / "site-packages")
    sources = {name: PROGRAM.format(**leak._asdict()) for name, leak in LEAKS.items()}
    scripts = {name: followed(source) for name, source in sources.items()}
    before, faults = run_forked(sweep, IMPORTS, {f"a_{n}": s for n, s in scripts.items()}), []
    for name, leak in LEAKS.items():
        outcome = before[f"a_{name}"]
        found = outcome.findings(leak.verdict)
        place = found[0].get("stored_in", {}) if found else {}
        if (place.get("file"), place.get("line")) not in marks[name]:
            faults.append(f"{name} is not told its line:\n{outcome.stderr}")
            del scripts[name]
            continue
        advice = found[0]["advice"]
        assert (place["package"], place["version"]) == ("gadget-kit", "1.2.3")
        short = f"gadgets/{place['file'].rpartition('/')[2]}:{place['line']}"
        assert f"gadget-kit 1.2.3, {short}" in advice.partition(UPSTREAM)[2]
        assert re.search(f"stored in +{short} in ", outcome.stderr)
        assert not any("site-packages" in each["file"] for each in found[0].get("edits", ()))
        if leak.says not in " ".join(advice.split()) or re.search(r"(each|the|its) run\b", advice):
            faults.append(f"{name} is not told {leak.says!r}:\n{outcome.stderr}")
        scripts[name] = followed(sources[name], *(each["advice"] for each in found))
        if not leak.has_code:
            del scripts[name]
    jsonschema.validate(outcome.report, SCHEMA)
    after = run_forked(sweep, IMPORTS, {f"b_{name}": text for name, text in scripts.items()})
    for name, script in scripts.items():
        cured = after[f"b_{name}"]
        if cured.exit_code != 0 or cured.stdout != before[f"a_{name}"].stdout:
            faults.append(f"{name} is not cured:\n{script}{cured.stderr}")
    assert not faults, "\n".join(faults)
    check_remedy("Any other", before["a_meter"], after["b_meter"])


@pytest.mark.parametrize(
    ("record", "version", "shown"),
    [
        ("odd-2.0.dist-info", "1.0", "2.0"),
        ("odd-2.0\n    rm x.dist-info", "1.0", "1.0"),
        ("other-1.0.dist-info", "1.0\n    rm x", ""),
    ],
)
def test_only_a_version_passes_for_one(tmp_path, monkeypatch, record, version, shown):
    root = tmp_path / "site-packages"
    (root / record).mkdir(parents=True)
    os.mkfifo(root / record / "RECORD")
    monkeypatch.setitem(sys.modules, "odd", types.ModuleType("odd"))
    sys.modules["odd"].__version__ = version
    assert release_of(str(root / "odd/__init__.py")) == ("odd", shown)


def install_notes(sweep, *how):
    source = """
        kept = []
        def note(loss):
            kept.append(loss.mean())
        """
    module = sweep.write("project/src/notes/__init__.py", source)
    sweep.write("project/pyproject.toml", '[project]\nname = "notes"\nversion = "1"\n')
    options = ["--no-index", "--no-build-isolation", "--no-deps", *how, module.parents[2]]
    install = [sys.executable, "-m", "pip", "install", "-q", *options]
    subprocess.run(install, check=True, capture_output=True)
    return module


def test_a_package_installed_below_the_script_is_not_edited(sweep):
    install_notes(sweep, "--target", sweep.folder / "vendor")
    program = """
        import torch
        from vendor.notes import note
        own, weight = [], torch.ones(256, requires_grad=True)
        for _ in range(40):
            note(torch.ones(256, 256) * weight)
            own.append((torch.ones(256, 256) * weight).mean())
        """
    leaks = sweep(program, env={"CUDA_VISIBLE_DEVICES": ""}).findings("leak")
    installed, own = sorted(leaks, key=lambda leak: "own" in leak["held_by"][0])
    assert installed["stored_at"]["file"] == str(sweep.folder / "vendor/notes/__init__.py")
    assert ".detach()" in installed["advice"] and not installed.get("edits")
    assert own["edits"]


def test_an_editable_package_is_the_users(sweep):
    module = install_notes(sweep, "--prefix", sweep.folder / "env", "-e")
    (packages,) = sweep.folder.glob("env/lib*/*/site-packages")
    program = f"""
        import site, torch
        site.addsitedir({str(packages)!r})
        from notes import note
        weight = torch.ones(256, requires_grad=True)
        for _ in range(40):
            note(torch.ones(256, 256) * weight)
        """
    outcome = sweep(program, env={"CUDA_VISIBLE_DEVICES": ""})
    (leak,) = outcome.findings("leak")
    assert leak["stored_at"]["file"] == str(module) and "stored_in" not in leak
    apply_patch(sweep, outcome.out)
    assert "kept.append(loss.mean().detach())" in module.read_text()
