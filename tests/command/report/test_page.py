"""report.html in headless Chromium. `visit` fails on any console message or request."""

import pytest

from command.report import samples
from command.report.samples import GIB, MIB, finding, growing, report

SAMPLES = {
    "leaking": (samples.leaking, "FAIL"),
    "clean": (lambda: report(runs=3), "PASS"),
    "10,000 runs": (lambda: samples.leaking(10_000, MIB), "FAIL"),
    "everything": (samples.everything, "FAIL"),
    "unjudged": (samples.unjudged, "UNJUDGED"),
    "no runs": (lambda: report(finding(runs=0, bytes=MIB), runs=0), "FAIL"),
    "500 findings": (samples.crowded, "FAIL"),
    "hostile": (samples.hostile, "FAIL"),
    "training": (samples.training, "FAIL"),
    "server": (samples.server, "FAIL"),
    "healthy": (samples.healthy, "PASS"),
    "ran out": (samples.ran_out, "OUT OF MEMORY"),
}

# The height of the first layer's colour at the middle of each of n equal parts of the plot.
HEIGHTS = """(layer, n) => {
    const box = layer.getBBox();
    return Array.from({length: n}, (_, i) => {
        const x = box.x + box.width * (i + 0.5) / n + 0.25;
        let filled = 0;
        for (let y = 0; y < 400; y++) filled += layer.isPointInFill(new DOMPoint(x, y));
        return filled;
    });
}"""


@pytest.fixture
def show(visit, tmp_path):
    def render_and_visit(sample, **settings):
        path = tmp_path / "report.html"
        path.write_text(samples.render("html", sample), encoding="utf-8")
        return visit(path, **settings)

    return render_and_visit


@pytest.mark.parametrize("name", SAMPLES)
def test_loads_quietly_and_fits_wide_and_narrow_windows(show, name):
    make, result = SAMPLES[name]
    page = show(make())
    assert page.inner_text(".verdict .badge") == result
    assert page.locator("main *").count() < 3000
    for width in (1280, 380):
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.parametrize(("runs", "steps"), [(3, 3), (10_000, 8)])
def test_a_leak_is_a_staircase(show, runs, steps):
    page = show(report(finding(runs=runs, per_run=MIB), runs=runs))
    heights = page.locator("path.layer").evaluate(HEIGHTS, steps)
    assert heights == sorted(set(heights)) and heights[-1] > 120


def test_a_spike_in_one_of_10000_runs_is_drawn(show):
    spike = finding("late", out_of_memory=True, timeline=[[4321, 64 * MIB], [4322, 0]])
    page = show(report(spike, runs=10_000))
    assert page.locator("path.layer").evaluate("layer => layer.getBBox().height") > 120


def tiles(page):
    return dict(text.split("\n") for text in page.locator(".tile").all_inner_texts())


def point_at(page, share):
    """The tooltip's text, that far along the plot."""
    box = page.locator("path.grid").first.bounding_box()
    page.mouse.move(box["x"] + share * box["width"], box["y"] - 50)
    return " ".join(page.inner_text(".tooltip").split())


def test_a_training_is_drawn_over_time(show):
    page = show(samples.training())
    assert page.inner_text("#chart h2") == "GPU memory over time"
    assert page.locator("text=By run").count() == 0
    # The points are uneven in time, and the growth is even.
    heights = page.locator("path.layer").evaluate(HEIGHTS, 4)
    assert heights == pytest.approx([heights[-1] * part / 7 for part in (1, 3, 5, 7)], abs=2)
    assert point_at(page, 1) == (
        "After 10 min total 2.76 GiB leak: __main__.total.grad_fn → autograd graph 1.76 GiB"
    )
    assert tiles(page) == {
        "Growth": "+3 MiB per step",
        "GPU memory when last seen": "2.76 GiB",
        "Time until full": "≈ 14 minutes",
        "Highest GPU peak": "3 GiB",
    }
    assert "Left by" not in page.inner_text(".finding")


def test_a_server_has_its_findings_stacked_under_the_total(show):
    page = show(samples.server())
    tops = page.locator("path.layer, path.total").evaluate_all("a => a.map(p => p.getBBox().y)")
    assert len(tops) == 4 and tops == sorted(set(tops), reverse=True)
    assert "7 d" in page.locator("#chart svg text").all_text_contents()
    assert tiles(page) == {
        "Growth": "+39.5 MiB per hour",
        "GPU memory now": "21.5 GiB",
        "Time until full": "≈ 12 days",
    }


def test_a_total_that_would_flatten_the_leak_starts_hidden(show):
    page = show(report(growing(10), runs=0, over_time=[[0, 9 * GIB], [10, 9 * GIB]]))
    assert page.locator("path.total").count() == 0
    page.click("#chart button >> text=Total")
    assert page.locator("path.total").count() == 1


def test_a_series_keeps_its_spikes_and_ends_with_the_total(show):
    spike = [[0, MIB], [5000, MIB], [5000.1, GIB], [5000.2, MIB], [6000, MIB]]
    total = [[0, 2 * MIB], [7000, 2 * MIB], [7001, 0], [10_000, 0]]
    page = show(report(growing(over_time=spike), runs=0, over_time=total))
    assert page.locator("path.layer").evaluate("layer => layer.getBBox().height") > 120
    assert point_at(page, 0.65).endswith("graph 1 MiB")
    assert point_at(page, 0.9).endswith("total 0 B")


@pytest.mark.parametrize(("runs", "marks"), [(6, 6), (99, 9)])
def test_a_sweep_has_both_charts(show, runs, marks):
    page = show(samples.timed_sweep(runs, 64 * MIB))
    assert page.inner_text("#chart h2") == "GPU memory held after each run"
    page.click("text=Over time")
    assert page.get_attribute("path.start", "d").count("M") == marks
    assert f"warm-sweep-{runs} " in point_at(page, 1)
    page.mouse.down()
    page.mouse.up()
    assert f"warm-sweep-{runs}" in page.inner_text("#runs .detail")


def test_a_sweep_that_leaks_inside_a_run_opens_on_time(show):
    sample = samples.timed_sweep()
    sample["findings"].insert(0, growing())
    assert show(sample).inner_text("#chart h2") == "GPU memory over time"


def test_a_healthy_job_shows_its_holders(show):
    page = show(samples.healthy())
    assert page.inner_text("#findings h2") == "Largest holders"
    assert "AdamW optimizer state" in page.inner_text(".finding summary")
    assert list(tiles(page)) == ["GPU memory when last seen", "Highest GPU peak"]


def test_the_books_are_a_bar_for_each_gpu(show):
    books = [samples.books(tensors=6 * GIB), samples.books(1, reconciled=False, rank=1)]
    first, second = show(report(books=books)).locator("#books .books").all()
    widths = [part.bounding_box()["width"] for part in first.locator(".split div").all()]
    assert widths[0] / widths[-1] == pytest.approx(6 * GIB / (590 * MIB), rel=0.02)
    assert "590 MiB CUDA itself" in " ".join(first.inner_text().split())
    assert " ".join(second.inner_text().split()).startswith("GPU 1 rank 1 at least 2.69 GiB")


def test_a_baseline_s_changes(show):
    old = report(finding(per_run=MIB), finding(fingerprint="1" * 16, held_by=["app.fixed"]))
    page = show(report(finding(per_run=8 * MIB), old=old))
    assert page.locator("summary .badge").all_inner_texts() == ["leak", "grown"]
    assert "The baseline had 1 MiB per run, and now 8 MiB." in page.inner_text(".finding")
    assert page.inner_text("#missing .badge") == "gone" and "app.fixed" in page.inner_text(
        "#missing"
    )


def cells(page):
    """{label: its share of the graph's width}"""
    shares = """cells => cells.map(cell =>
        [cell.ariaLabel, cell.offsetWidth / cell.parentNode.offsetWidth])"""
    return dict(page.locator(".icicle button").evaluate_all(shares))


def test_the_icicle_is_to_scale_and_zooms_by_mouse_and_keyboard(show):
    page = show({**samples.healthy(), "peaks": [samples.full_peak()]})
    line = "train.py:19 in train, 3.37 GiB"
    assert cells(page)[line] == pytest.approx(3448 / 8172, abs=0.005)
    assert not any("module.py" in label for label in cells(page))
    page.get_by_label(line).click()
    assert cells(page)[line] == 1 and "train.py:8 in build, 1000 MiB" not in cells(page)
    for key in ("ArrowDown", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert cells(page) == {"tensors, 1.37 GiB": 1}
    assert page.inner_text(".details").startswith("1.37 GiB, 17% tensors")
    page.keyboard.press("Escape")
    assert cells(page)[line] == 1
    page.click(".trail >> text=all")
    assert cells(page)["all, 7.98 GiB"] == 1
    page.click("text=By holder")
    assert cells(page)["local outputs, 1.37 GiB"] == pytest.approx(1400 / 8172, abs=0.005)
    assert "+ del outputs" in page.inner_text(".avoidable")
    assert tiles(page)["Avoidable at the peak"] == "1.37 GiB"


def test_running_out_of_memory_leads_and_the_chart_reaches_the_peak(show):
    page = show(samples.ran_out())
    assert page.locator("header + section").get_attribute("id") == "out-of-memory"
    assert page.locator(".verdict .badge.bad").count() == 1
    assert page.locator("#out-of-memory .icicle").count() == 1
    assert "8 GiB" in page.locator("#chart svg text").all_text_contents()
    top = page.locator("path.high, path.total").evaluate_all("a => a.map(p => p.getBBox().y)")
    assert top[1] < top[0] - 100
    assert page.locator("path.request").evaluate("path => path.getBBox().y") > 0


def test_each_gpu_has_a_peak_with_what_was_added(show):
    peaks = [samples.peak(samples.step(2), device=device) for device in range(8)]
    page = show(report(peaks=peaks, old=report(peaks=[samples.peak()])))
    assert page.locator(".icicle").count() == 1
    assert "saved activations 3 GiB" in " ".join(page.inner_text(".added").split())
    page.click("#peaks summary >> text=GPU 7")
    page.locator(".icicle").nth(1).wait_for()


def test_a_long_path_keeps_its_end_in_the_legend(show):
    steps = [
        "service.inference.request_handlers.state",
        ".manager" * 9,
        ".sessions",
        "[*]",
        "Tensor",
    ]
    page = show(report(finding(held_by=steps, cut=3)), viewport={"width": 500, "height": 800})
    end = page.locator(".legend .end")
    assert end.inner_text().endswith(".sessions[*]")
    assert end.evaluate("end => end.scrollWidth <= end.clientWidth")
    assert end.evaluate("end => end.getBoundingClientRect().right") <= 500


def test_the_chart_leads_to_runs_and_findings(show):
    page = show(samples.everything())
    page.hover("#chart svg", position={"x": 100, "y": 100})
    assert "warm-sweep-1" in page.inner_text(".tooltip")
    page.click("#chart svg", position={"x": 100, "y": 100})
    assert "train.py:41 in train" in page.inner_text("#runs .detail")
    page.click("#chart >> text=CPU")
    page.click("#chart .legend button")
    assert page.locator(".finding[open] summary", has_text="+9 MiB per run").count() == 1


def test_chains_cycles_and_folded_frames(show):
    page = show(samples.everything())
    leak = page.locator("#findings .finding").first
    assert leak.locator(".node code").all_inner_texts() == finding()["held_by"]
    assert leak.locator(".cut code").inner_text() == "[*]"
    assert page.inner_text(".ring .cut code") == ".trainer"
    assert "train.py:41" in leak.inner_text() and "adam.py" not in leak.inner_text()
    leak.get_by_text("3 library frames").click()
    assert "torch/optim/adam.py:175" in leak.inner_text()


def test_a_finding_without_a_holder_is_named_by_its_line(show):
    page = show(report(finding(held_by=["native"])))
    assert page.inner_text(".legend button") == "leak: train.py:41 in train"


def test_runs_can_be_sorted_paged_and_searched(show):
    page = show(samples.leaking(500))
    first_row = page.locator("#runs tbody tr").first
    page.click("text=Next")
    assert "warm-sweep-21" in first_row.inner_text()
    page.click("th >> text=Carried in")
    assert "warm-sweep-500" in first_row.inner_text()
    page.fill("#runs input", "batch_size=32 sweep-29")
    assert "warm-sweep-299" in first_row.inner_text()


def test_a_sweeps_own_parameters_get_the_columns(show):
    sample = report()
    for index, run in enumerate(sample["runs"]):
        run["params"] = {**{f"fixed{i}": i for i in range(150)}, "dropout": index / 10}
    assert show(sample).locator("th").all_inner_texts()[6:] == ["dropout"]


def test_follows_the_system_theme_and_the_button(show):
    def brightness(page):
        colour = page.evaluate("getComputedStyle(document.body).backgroundColor")
        return int(colour.removeprefix("rgb(").split(",")[0])

    page = show(report(), color_scheme="dark")
    assert brightness(page) < 50
    page.click("text=Light theme")
    assert brightness(page) > 200


def test_users_text_stays_text(show):
    page = show(samples.hostile(samples.HOSTILE + "\udcff"))
    page.click("#runs td button")
    page.hover("#chart svg")
    assert page.locator("img, a").count() == 0 and page.locator("script").count() == 2
    for place in (
        "#runs .detail",
        ".chain",
        ".tooltip",
        "#chart .legend",
        "#out-of-memory",
        ".icicle",
    ):
        text = page.locator(place).first.text_content()
        assert "<img src=x onerror=alert(1)>" in text and "\\x1b[2J" in text and "\\xff" in text
    assert "__proto__" in page.inner_text("#runs .detail")
    assert not {"\x1b", "\u202e"} & set(page.text_content("main"))


def test_without_scripts_it_shows_the_terminal_report(show):
    page = show(samples.hostile(), java_script_enabled=False)
    assert page.inner_text("main").startswith("gpuleak: FAIL, 6 runs")
    assert page.locator("img").count() == 0
