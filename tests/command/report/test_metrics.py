"""--metrics, read by Prometheus's own promtool."""

import re
import subprocess

import pytest

from command.report import checks, samples
from command.report.samples import GIB, MIB, finding, render, report
from support.background import wait_until
from support.paths import COMMAND, preload

SERVER = """
    import device, survivor

    def serve(requests):
        for _ in range(requests):
            device.free(device.alloc(2))
            device.alloc(1)

    serve(100)
    survivor.wait_for("more")
    serve(300)
    survivor.wait_for("done")
"""


def read(text):
    """{name: [(labels, value)]}, once promtool has accepted it."""
    checked = subprocess.run(
        ["promtool", "check", "metrics"], input=text.encode(), capture_output=True
    )
    assert (checked.returncode, checked.stderr) == (0, b"")
    checks.check_inert(text)
    rows = re.findall(r"(?m)^gpuleak_(\w+)\{(.*)\} (\d+)$", text)
    assert len({row[:2] for row in rows}) == len(
        rows
    )  # A scraper refuses these; promtool does not.
    gauges = {}
    for name, listed, value in rows:
        pairs = re.findall(r'(\w+)="((?:\\.|[^"\\])*)"', listed)
        labels = {key: re.sub(r"\\(.)", r"\1", escaped) for key, escaped in pairs}
        gauges.setdefault(name, []).append((labels, int(value)))
    return gauges


def by(label, rows):
    return {labels[label]: value for labels, value in rows}


def test_the_books_and_the_findings():
    sample = samples.server()
    sample["books"] = [samples.books(), samples.books(pid=8), samples.books(device=1)]
    gauges = read(render("metrics", sample))
    assert by("result", gauges["result"]) == {"pass": 0, "fail": 1, "unjudged": 0}
    assert by("holder", gauges["finding_growth_bytes_per_second"]) == {
        "app.sessions[*]": 9000,
        "train.py:14 in <module>": 2500,
    }
    tensors = [row for row in gauges["gpu_bytes"] if row[0]["part"] == "tensors"]
    assert by("gpu", tensors) == {"0": 4 * GIB, "1": 2 * GIB}
    assert by("gpu", gauges["gpu_full_in_seconds"]) == {"0": 10**6}


@pytest.mark.parametrize("text", ['a"b\\', "a\nb", samples.HOSTILE * 9, "\udcff", "\\" * 999])
def test_users_text_stays_a_label(text):
    ((labels, _),) = read(render("metrics", report(finding(held_by=[text]), sweep=text)))[
        "finding_bytes"
    ]
    shown = text.replace("\n", "\\n").replace("\udcff", "\\xff")
    assert labels["holder"][:30] == labels["sweep"][:30] == shown[:30]
    assert len(labels["holder"]) <= 200


def test_series_are_capped_and_never_repeated():
    kept = [finding("kept", per_run=GIB, fingerprint=f"{i:016x}") for i in range(500)]
    sample = report(*kept, *[finding("orphan", per_run=MIB)] * 3)
    sample["books"] = [samples.books(device=i) for i in range(500)]
    gauges = read(render("metrics", sample))
    assert len(gauges["finding_bytes"]) == 20 and sum(map(len, gauges.values())) < 400
    assert by("verdict", gauges["finding_bytes"])["orphan"] == 3 * MIB
    assert sum(value for _, value in gauges["findings"]) == 503


@pytest.mark.parametrize("bare", [False, True])
def test_a_running_server_s_file_is_kept_fresh(sweep, stand_in, background, bare):
    path = sweep.folder / "collector/job.prom"
    program = background.program(SERVER)
    if bare:
        settings = {"LD_PRELOAD": preload(), "GPULEAK_OUT": "out", "GPULEAK_METRICS": path}
        server = background.start(program, settings)
    else:
        server = background.start([COMMAND, "--out", "out", "--metrics", path, *program])

    def leaked(text):
        return sum(map(int, re.findall(r'(?m)^gpuleak_finding_bytes.*"leak".* (\d+)$', text)))

    wait_until(path.exists)
    with path.open() as held_open:
        (sweep.folder / "more").touch()
        wait_until(lambda: leaked(path.read_text()) > 200 * MIB)
        earlier = held_open.read()
    assert leaked(earlier) <= 100 * MIB  # Replaced, and not rewritten.
    read(earlier)
    gauges = read(path.read_text())
    assert gauges["running"][0][1] == 1
    assert by("part", gauges["gpu_bytes"])["allocations"] > 200 * MIB
    background.release()
    assert server.wait() == 0
    assert read(last := path.read_text())["running"][0][1] == 0
    assert list(path.parent.iterdir()) == [path]
    assert sweep.gpuleak("report", "--metrics", "again.prom", "out").exit_code == 0
    assert (sweep.folder / "again.prom").read_text() == last


def test_a_link_is_followed_and_a_bad_path_refused(sweep, stand_in):
    target = sweep.write("target", "old")
    (sweep.folder / "link").symlink_to(target)
    with target.open() as held_open:
        sweep("import device", "--metrics", "link")
        assert held_open.read() == "old"
    assert "result" in read(target.read_text())
    assert "result" in read(sweep("import device", "--metrics", "/dev/stdout").stdout)
    refused = sweep("print('ran')", "--metrics", "target/job.prom")
    assert (refused.exit_code, refused.stdout) == (125, "") and "--metrics" in refused.stderr
