"""What a training's peak contains, and that each edit saves what it promised."""

import textwrap
from pathlib import Path

import pytest

from support.forked import run_forked
from support.sweep import Sweep

KIB = 1 << 10
SMALL = "--tolerance=64K"

START = """\
import _gpuleak, torch
from torch import nn
_gpuleak.tensor_bytes(0)  # Opens the journal, which a fork would do only later.
torch.manual_seed(0)
def layers(count, width):
    linear = [nn.Linear(width, width, bias=False) for _ in range(count)]
    return nn.Sequential(*(nn.Sequential(each, nn.Tanh()) for each in linear))
"""

LOGITS = """
    def main():
        model = nn.Sequential(nn.Embedding(1024, 8), nn.Linear(8, 1024))
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(8):
            tokens = torch.randint(1024, (512,))
            logits = model(tokens)
            {}
            loss.backward()
            optimizer.step()
            optimizer.zero_grad()
        print(loss.item())
    main()
"""
ENTROPY = "loss = nn.functional.cross_entropy(logits, tokens)"

TEACHER = """
    teacher, student = layers(16, 32), nn.Linear(32, 32)
    for step in range(8):
        rows = torch.randn(2048, 32)
        targets = teacher(rows){}
        loss = nn.functional.mse_loss(student(rows), targets)
        loss.backward()
    print(loss.item())
"""

# With the KiB that the peak must lose.
AVOIDABLE = {
    "two_names": (LOGITS.format(f"scores = logits\n            {ENTROPY}"), 2048),
    "tuple": (LOGITS.format(f"both = logits, step\n            {ENTROPY}"), 2048),
    "after_failed_pass": (
        """
    failing = torch.ones(1, requires_grad=True)
    failing.register_hook(lambda _: 1 / 0)
    try:
        failing.backward()
    except ZeroDivisionError:
        pass"""
        + LOGITS.format(ENTROPY).replace("main()\n", "list(map(lambda _: main(), [0]))\n"),
        2048,
    ),
    "teacher": (TEACHER.format(".detach()"), 3000),
    "gradients": (
        """
        model = layers(8, 256)
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        for step in range(8):
            loss = model(torch.randn(1024, 256)).repeat(1, 8).sum(1).square().mean()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(loss.item())
        """,
        512,
    ),
    "elsewhere": (
        """
        torch.ones(7 << 18).sum()
        raw = torch.ones(1 << 20)
        mean = raw.mean().item()
        for step in range(40):
            value = torch.full((1 << 20,), mean).sum().item()
        print(value)
        """,
        1024,
    ),
    "once": (
        """
        raw = torch.ones(1 << 20)
        mean = raw.mean().item()
        print(torch.full((1 << 20,), mean).sum().item())
        """,
        4000,
    ),
    "validation": (
        """
        model = layers(2, 64)
        def validate():
            total = 0
            for _ in range(60):
                total += model(torch.randn(256, 64)).mean()
            return total.item()
        for epoch in range(4):
            for step in range(20):
                model(torch.randn(8, 64)).mean().backward()
            print(validate())
        """,
        9000,
    ),
}

NEEDED = {
    "wide_head": """
        model = nn.Sequential(nn.Sequential(nn.Linear(64, 2048)))
        model[0][0].bias = nn.Parameter(torch.zeros(2048 + 256)[:2048])
        for step in range(12):
            scores = model(torch.randn(256, 64))
            scores.square().mean().backward()
            print(scores.shape)
    """,
    "saved_too": LOGITS.format("loss = logits.square().mean()"),
    "weakly_held": "\n    import weakref"
    + LOGITS.format(f"watch = weakref.ref(logits)\n            {ENTROPY}"),
    "teacher_learns": TEACHER.format(""),
    "all_kinds": """
        model = layers(8, 256)
        optimizer = torch.optim.Adam(model.parameters())
        for step in range(8):
            model(torch.randn(4096 if step == 5 else 64, 256)).sum().backward()
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
    """,
}


def source(body):
    return START + textwrap.dedent(body)


def patched(peak, text):
    lines = text.splitlines()
    for edit in (edit for item in peak["avoidable"] for edit in item["edits"]):
        lines[edit["line"] - 1] = edit["after"]
    return "\n".join(lines) + "\n"


def run_all(folder, scripts):
    sweep = Sweep(Path(folder))
    try:
        return run_forked(sweep, "torch,torch._dynamo", scripts, SMALL)
    finally:
        sweep.close()


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    bodies = {name: body for name, (body, _) in AVOIDABLE.items()} | NEEDED
    return run_all(tmp_path_factory.mktemp("before"), {n: source(b) for n, b in bodies.items()})


def test_the_edits_save_what_they_promise_and_change_no_result(before, tmp_path):
    peaks = {name: before[name].report["peaks"][0] for name in AVOIDABLE}
    after = run_all(tmp_path, {n: patched(peaks[n], source(AVOIDABLE[n][0])) for n in AVOIDABLE})
    faults = {}
    for name, (_, least) in AVOIDABLE.items():
        promised = sum(item["bytes"] for item in peaks[name]["avoidable"])
        saved = peaks[name]["bytes"] - after[name].report["peaks"][0]["bytes"]
        is_same = after[name].stdout == before[name].stdout
        if not (is_same and saved >= least * KIB and 0.85 * saved <= promised <= 1.01 * saved):
            faults[name] = promised, saved, is_same
    assert faults == {}


def test_what_is_needed_is_not_called_avoidable(before):
    assert [name for name in NEEDED if before[name].report["peaks"][0]["avoidable"]] == []


def test_weights_are_the_models_though_a_graph_leads_to_them_sooner(before):
    largest = next(
        p for p in before["wide_head"].report["peaks"][0]["pieces"] if p["what"] == "weights"
    )
    assert largest["held_by"] == ["__main__.model"]


def test_the_search_measures_what_a_block_has_beyond_its_weight(before):
    found = [r["rows"][1:] for r in before["wide_head"].records if r["type"] == "rounding"]
    assert found == [[9 * KIB, KIB]]


def test_the_search_measures_autocasts_copies_of_the_weights(tmp_path):
    body = """
        model = layers(8, 64)
        for step in range(8):
            with torch.autocast("cpu", torch.bfloat16):
                loss = model(torch.randn(2048, 64)).float().sum()
            loss.backward()
    """
    records = run_all(tmp_path, {"cast": source(body)})["cast"].records
    # The first layer's input needs no gradient, so its weight is not saved.
    assert {r["copies"] for r in records if r["type"] == "savings"} == {7 * 64 * 64 * 2}


def test_the_history_of_lbfgs_is_not_traded_for_8_bits(tmp_path):
    body = """
        model, rows = layers(8, 256), torch.randn(16, 256)
        optimizer = torch.optim.LBFGS(model.parameters(), history_size=8, max_iter=3, lr=0.1)
        def closure():
            optimizer.zero_grad()
            loss = (model(rows) - rows).square().sum()
            loss.backward()
            return loss
        for step in range(12):
            optimizer.step(closure)
    """
    (peak,) = run_all(tmp_path, {"lbfgs": source(body)})["lbfgs"].report["peaks"]
    assert peak["contains"][0]["what"] == "optimizer state"
    assert not any("8-bit" in each["advice"] for each in peak.get("trade_offs", ()))


def test_one_long_batch_is_split_by_kind_holder_and_module(before):
    (peak,) = before["all_kinds"].report["peaks"]
    parts = {part["what"]: part["bytes"] // KIB for part in peak["contains"]}
    assert (parts["weights"], parts["gradients"], parts["optimizer state"]) == (2048, 2048, 4096)
    assert parts["saved activations"] == pytest.approx(9 * 4096, abs=4096)
    assert peak["step"] == 6
    assert sum(piece["bytes"] for piece in peak["pieces"]) == peak["bytes"]
    by_kind = {piece["what"]: piece for piece in reversed(peak["pieces"])}
    assert by_kind["saved activations"]["module"] == "Tanh"
    assert by_kind["optimizer state"]["held_by"][0] == "__main__.optimizer"
    assert by_kind["weights"]["held_by"][0] == "__main__.model"
    checkpointing, optimizer = peak["trade_offs"]
    assert "checkpoint" in checkpointing["advice"] and optimizer["bytes"] // KIB == 3072
