"""Real sweeps, from the program to each output and back through `gpuleak report`."""

import os

import pytest

from command.report import checks
from command.report.samples import HOSTILE, MIB
from support.paths import built

pytestmark = pytest.mark.usefixtures("stand_in")

SWEEP = """
    import sys, device, gpuleak
    for index in range(int(sys.argv[1])):
        with gpuleak.run(f"trial-{index}"):
            address = device.alloc(float(sys.argv[2]))
            if sys.argv[3:] == ["free"]:
                device.free(address)
"""


@pytest.mark.parametrize(
    ("args", "result"), [([6, 8], "FAIL"), ([3, 8, "free"], "PASS"), ([10_000, 1 / 16], "FAIL")]
)
def test_the_page_and_the_schema(sweep, visit, args, result):
    outcome = sweep(SWEEP, args=args)
    assert checks.undescribed(outcome.report) == set()
    checks.validate({**outcome.report, "runs": outcome.runs[:100]})
    page = visit(outcome.out / "report.html")
    assert page.inner_text(".verdict .badge") == result
    assert page.inner_text(".tile b") == f"{args[0]:,}"
    assert page.locator("path.layer").count() == (result == "FAIL")
    assert "CUDA itself" in page.inner_text("#books")


CYCLES = """
    import gc, torch, gpuleak

    class Trainer:
        def __init__(self):
            self.me, self.weights = self, torch.ones(1 << 20)

    gc.disable()
    kept = []
    for _ in range(4):
        with gpuleak.run("trial"):
            kept.append(Trainer().weights)
            cycle = [torch.ones(1 << 19)]
            cycle.append(cycle)
            del cycle
"""


def test_cycles_are_labelled_and_not_drawn_as_freed(sweep, visit):
    outcome = sweep(CYCLES)
    assert "also held by Trainer.me (a reference cycle)" in outcome.stderr
    page = visit(outcome.out / "report.html")
    assert page.text_content(".second h3") == "Also held by a reference cycle"
    box = page.locator("path.grid").first.bounding_box()
    page.mouse.move(box["x"] + 0.9 * box["width"], box["y"] - 50)
    assert "6 MiB" in page.locator(".tooltip .row", has_text="cycle").inner_text()


def test_the_users_own_frame_is_the_one_shown(sweep):
    """Though the interpreter has debug information, and the user's library NVIDIA's prefix."""
    through_ctypes = sweep(SWEEP, args=[3, 8]).findings("leak")[0]["allocated_at"]
    assert through_ctypes[0]["function"] == "alloc"

    sweep.write(
        "custom.c",
        """
        int cuMemAlloc_v2(void **address, unsigned long size);
        int make_table(void) { void *address; return cuMemAlloc_v2(&address, 8 << 20); }
        """,
    )
    driver = built("tests/stand_in/libcuda.so.1")
    sweep.plain(["cc", "-g", "-shared", "-fPIC", "custom.c", driver, "-o", "libcustom.so"])
    call = "device.ctypes.CDLL('./libcustom.so').make_table()"
    outcome = sweep(SWEEP.replace("device.alloc(float(sys.argv[2]))", call), args=[3])
    assert "allocated    custom.c:2 in make_table" in outcome.stderr


def test_a_stored_sweep_is_suppressed_and_judged_again(sweep, tmp_path):
    first = sweep(SWEEP, "--fail-on-leak", args=[6, 8])
    assert first.exit_code == 23
    assert sweep.gpuleak("report", "--fail-on", "cycle", first.out).exit_code == 0
    assert sweep.gpuleak("report", "--write-suppressions", "rules", first.out).exit_code == 0
    again = sweep.gpuleak("report", "--fail-on-leak", "--suppressions", "rules", first.out)
    assert again.exit_code == 0 and "(suppressed)" in again.stdout

    # The rule outlives an edit, and a sweep of another size.
    gated = {"GPULEAK_FAIL_ON_LEAK": 1, "GPULEAK_SUPPRESSIONS": "rules"}
    edited = SWEEP.replace("gpuleak\n", "gpuleak\n\n\n", 1)
    later = sweep.preloaded(edited, args=[4, 16], env=gated)
    assert later.exit_code == 0 and later.findings("leak")[0]["suppressed"]

    (tmp_path / "rules").write_text("\r\nholdr x # why\r\n")
    refused = sweep("print('ran')", "--suppressions", "rules")
    assert (refused.exit_code, refused.stdout) == (125, "") and "rules:2: " in refused.stderr


def test_users_text_stays_text_in_every_output(sweep, visit, wandb_server, tmp_path):
    text = HOSTILE + "\udcff"
    folder = tmp_path / '<b>"a" &\'\n\x1b[2J\udcff'
    source = f"""
        import device, gpuleak, wandb
        for index in range(4):
            with gpuleak.run({text!r}):
                with wandb.init(mode="disabled", config={{{text!r}: {text!r}}}):
                    device.alloc(8)  # </pre><img src=x onerror=alert(1)> \x1b[2J
    """
    program = sweep.write(folder / "train.py", source)
    actions = {
        "GITHUB_ACTIONS": "true",
        "GITHUB_WORKSPACE": tmp_path,
        "GITHUB_STEP_SUMMARY": tmp_path / "summary.md",
    }
    outcome = sweep(program, "--junit", "junit.xml", out=folder / "out", env=actions)
    assert outcome.runs[0]["name"].startswith(HOSTILE[:100])
    assert any("<img" in key for key in outcome.runs[0]["params"])
    checks.validate(outcome.report)

    lines = outcome.stderr.splitlines(keepends=True)
    checks.check_log("".join(line for line in lines if not line.startswith("::error ")))
    (annotation,) = [line for line in lines if line.startswith("::error ")]
    page = visit(outcome.out / "report.html")
    page.click("#runs td button")
    assert page.locator("img, a").count() == 0
    for shown in (
        outcome.stderr,
        checks.read_annotations(annotation)[0][2],
        checks.read_junit((tmp_path / "junit.xml").read_text()).find(".//failure").text,
        checks.read_summary((tmp_path / "summary.md").read_text()),
        page.inner_text("main"),
    ):
        assert (
            "<img" in shown and "\\x1b[2J" in shown and "\\xff/train.py" in shown.replace("\n", "")
        )
    assert set(os.listdir(tmp_path)) == {folder.name, "junit.xml", "summary.md"}
    assert all(path.is_file() for path in outcome.out.iterdir())


@pytest.mark.parametrize("asked", [True, False])
def test_carried_bytes_reach_wandbs_summary_on_request(sweep, wandb_server, asked):
    source = f"""
        import device, wandb
        for index in range({3 if asked else 1}):
            with wandb.init():
                device.alloc(8)
    """
    outcome = sweep(source, *["--wandb-summary"] * asked)
    sent = [run.summary.get("gpuleak/carried_bytes") for run in wandb_server.runs.values()]
    assert sent == ([0, 8 * MIB, 16 * MIB] if asked else [None])
    assert not asked or sent == [run["carried_bytes"] for run in outcome.runs]
