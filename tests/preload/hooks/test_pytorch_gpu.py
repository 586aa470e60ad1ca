"""PyTorch's tensors, reserve and workspaces on a real GPU."""

import pytest

pytestmark = pytest.mark.gpu

MIB = 1 << 20
GATE = ("--fail-on-leak", "--run-function", "trial")

TRAINER_LOOP = """
    import sys, torch, transformers as hf

    data = [{"input_ids": torch.arange(64), "labels": n % 2} for n in range(32)]
    kept = []

    def trial(n):
        config = hf.BertConfig(num_hidden_layers=2, hidden_size=384)
        model = hf.BertForSequenceClassification(config)
        arguments = hf.TrainingArguments(
            "out", max_steps=3, per_device_train_batch_size=2 + n, report_to=[],
            save_strategy="no", disable_tqdm=True)
        hf.Trainer(model, arguments, train_dataset=data).train()
        if sys.argv[1] == "leak":
            kept.append(model)

    for n in range(5):
        trial(n)
        print("allocated", torch.cuda.memory_allocated())
"""


@pytest.mark.parametrize(
    "allocator", ["backend:native", "expandable_segments:True", "backend:cudaMallocAsync"]
)
def test_tensor_bytes_equal_pytorchs_count_at_every_boundary(sweep, allocator):
    outcome = sweep(TRAINER_LOOP, *GATE, args=["leak"], env={"PYTORCH_CUDA_ALLOC_CONF": allocator})
    checks = [(r["tracked"], r["allocated"]) for r in outcome.records if r["type"] == "check"]
    print("tracked and allocated:", checks)
    assert len(checks) >= 9  # Both ends of five runs, less the first; and searches in mid-run.
    assert all(tracked == allocated for tracked, allocated in checks)
    printed = [int(line.split()[1]) for line in outcome.stdout.splitlines() if "allocated" in line]
    assert len(printed) == 5
    assert set(printed) <= {allocated for _, allocated in checks}
    kept = [finding["held_by"][1] for finding in outcome.findings("kept")]
    assert sorted(kept) == ["cuBLAS handle", "cuBLAS workspace"]

    assert outcome.exit_code == 23
    (leak,) = (leak for leak in outcome.findings("leak") if leak["memory"] == "device")
    assert leak["held_by"][0] == "__main__.kept"
    assert leak["exhausts_at_run"] > 100
    assert outcome.report["unjudged_because"] == []


def test_a_sweep_over_batch_sizes_with_pinned_memory_passes(sweep):
    outcome = sweep(
        """
        import torch
        data = torch.utils.data.TensorDataset(torch.randn(4096, 4096))

        def trial(batch_size):
            model = torch.nn.Linear(4096, 512).cuda()
            optimizer = torch.optim.AdamW(model.parameters())
            for (batch,) in torch.utils.data.DataLoader(
                    data, batch_size, pin_memory=True, num_workers=batch_size // 64 % 2 * 2):
                torch.fft.rfft(model(batch.cuda(non_blocking=True))).abs().sum().backward()
                optimizer.step()

        for batch_size in (64, 128, 192, 512, 1024, 2048):
            trial(batch_size)
        """,
        *GATE,
    )
    assert (outcome.exit_code, len(outcome.runs)) == (0, 6)
    assert not any("inned" in text for text in outcome.report["blind_spots"])
    assert ["native", "cuBLAS workspace"] in [f["held_by"] for f in outcome.findings("kept")]


def test_a_stream_per_run_leaks_workspaces_and_gradients_go_to_the_backward_line(sweep):
    outcome = sweep(
        """
        import torch
        gradients = []

        def trial():
            with torch.cuda.stream(torch.cuda.Stream()):
                weight = torch.randn(1024, 1024, device="cuda", requires_grad=True)
                output = weight @ weight
                direction = torch.ones_like(output)
                output.backward(direction)
                gradients.append(weight.grad)

        for _ in range(6):
            trial()
        """,
        *GATE,
    )
    workspace, gradients = outcome.findings("leak")
    assert workspace["held_by"] == ["native", "cuBLAS workspace"]
    assert (gradients["bytes_per_run"], gradients["allocated_at"][0]["line"]) == (4 * MIB, 9)


def test_running_out_of_memory_names_the_earlier_runs_holder(sweep):
    outcome = sweep(
        """
        import sys, torch
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((1 << 30) / total)
        torch.empty(900 << 20, dtype=torch.uint8, device="cuda")  # Cached, so a retry succeeds.
        torch.empty(950 << 20, dtype=torch.uint8, device="cuda")
        torch.cuda.empty_cache()
        results = []

        def trial():
            results.append(torch.empty(300 << 20, dtype=torch.uint8, device="cuda"))

        for _ in range(23):
            try:
                trial()
            except torch.OutOfMemoryError:
                print("caught", file=sys.stderr)
        """,
        *GATE,
    )
    assert outcome.exit_code == 23
    (leak,) = outcome.findings("leak")
    assert (leak["held_by"][0], leak["bytes"]) == ("__main__.results", 900 * MIB)
    first, *later = outcome.report["out_of_memory"]
    assert (first["run"], len(later)) == ("4", 19)
    assert first["limit_bytes"] == pytest.approx(1 << 30, abs=MIB)
    assert (first["requested_bytes"], first["earlier_runs_bytes"]) == (300 * MIB, 900 * MIB)
    assert first["holders"][0]["held_by"][0] == "__main__.results"
    assert "__main__.results" in outcome.stderr.partition("caught")[0]


def test_the_forecast_is_the_run_that_does_run_out(sweep):
    source = """
        import sys, torch
        total = torch.cuda.get_device_properties(0).total_memory
        torch.cuda.set_per_process_memory_fraction((1 << 30) / total)
        results = []

        def trial():
            results.append(torch.empty(100 << 20, dtype=torch.uint8, device="cuda"))
            torch.empty(200 << 20, dtype=torch.uint8, device="cuda")
            torch.cuda.empty_cache()

        for _ in range(int(sys.argv[1])):
            trial()
    """
    (leak,) = sweep(source, *GATE, args=[5]).findings("leak")
    (failure,) = sweep(source, *GATE, args=[20]).report["out_of_memory"]
    assert leak["exhausts_at_run"] == int(failure["run"]) == 9
