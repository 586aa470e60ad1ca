"""On a GPU, the peak is PyTorch's own, and a batch of the size that is forecast runs."""

import pytest

pytestmark = pytest.mark.gpu

PROGRAM = """
    import sys, torch
    from torch import nn
    total = torch.cuda.get_device_properties(0).total_memory
    torch.cuda.set_per_process_memory_fraction(2**31 / total)
    linear = [nn.Linear(512, 512, bias=False) for _ in range(24)]
    model = nn.Sequential(*(part for each in linear for part in (each, nn.Tanh())))
    optimizer = torch.optim.Adam(model.cuda().parameters())
    for step in range(8):
        model(torch.randn(int(sys.argv[1]), 512, device="cuda")).sum().backward()
        optimizer.step()
        optimizer.zero_grad(set_to_none=sys.argv[2] == "drop")
    print(torch.cuda.max_memory_allocated())
"""
ROWS, WEIGHTS = 8192, 24 << 20


def test_the_peak_and_its_parts_are_pytorchs(sweep):
    outcome = sweep(PROGRAM, args=[ROWS, "keep"])
    (peak,) = outcome.report["peaks"]
    assert peak["bytes"] == pytest.approx(int(outcome.stdout), rel=0.01)
    parts = {part["what"]: part["bytes"] for part in peak["contains"]}
    counted = [parts["weights"], parts["gradients"], parts["optimizer state"]]
    assert counted == pytest.approx([WEIGHTS, WEIGHTS, 2 * WEIGHTS], rel=0.02)
    assert parts["saved activations"] == pytest.approx(25 * ROWS * 512 * 4, rel=0.1)


def test_the_batch_that_is_forecast_runs_and_a_larger_one_is_explained(sweep):
    rows = ROWS * sweep(PROGRAM, args=[ROWS, "drop"]).report["peaks"][0]["batch_percent"] // 100
    assert sweep.plain(PROGRAM, args=[rows, "drop"]).exit_code == 0
    (event,) = sweep(PROGRAM, args=[rows * 6 // 5, "drop"]).report["out_of_memory"]
    assert event["in_use"]["contains"][0]["what"] == "saved activations"
    assert event["advice"].startswith("The work itself needs more")
    assert "last_traceback" not in str(event["in_use"])
