"""A sweep over learning rates that leaks a model and its optimizer in every run.

    gpuleak --fail-on-leak python examples/demo.py

It uses the GPU if there is one. To repair it, have `Result` keep only the learning rate.
"""

from dataclasses import dataclass

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
WIDTH = 1024


@dataclass
class Result:
    loss: float
    optimizer: torch.optim.Optimizer  # Kept for its settings, but it also has every weight.


def train(learning_rate: float) -> Result:
    torch.manual_seed(0)
    inputs = torch.randn(64, WIDTH, device=DEVICE)
    targets = inputs.roll(1, dims=1)
    model = torch.nn.Sequential(
        torch.nn.Linear(WIDTH, WIDTH), torch.nn.ReLU(), torch.nn.Linear(WIDTH, WIDTH)
    ).to(DEVICE)
    optimizer = torch.optim.AdamW(model.parameters(), lr=learning_rate)
    for _ in range(10):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
    return Result(loss.item(), optimizer)


results = []
for learning_rate in (1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3):
    results.append(train(learning_rate))
    print(f"learning rate {learning_rate:g}: loss {results[-1].loss:.3f}", flush=True)

best = min(results, key=lambda result: result.loss)
print(f"best learning rate: {best.optimizer.defaults['lr']:g}")
