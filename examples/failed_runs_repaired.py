"""failed_runs.py, catching each error before the agent can store it."""

import traceback

import torch
import wandb

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LEARNING_RATES = [0.01, 1e9, 0.1, 1]


def train():
    run = wandb.init()
    inputs = torch.randn(64, 1024, device=DEVICE)
    model = torch.nn.Sequential(
        torch.nn.Linear(1024, 1024), torch.nn.ReLU(), torch.nn.Linear(1024, 1024)
    ).to(DEVICE)
    optimizer = torch.optim.SGD(model.parameters(), lr=run.config.learning_rate, momentum=0.9)
    for _ in range(10):
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), inputs)
        if not loss.isfinite():
            raise FloatingPointError("The loss has diverged.")
        loss.backward()
        optimizer.step()
    run.log({"loss": loss.item()})


def guarded():
    try:
        train()
    except Exception:
        traceback.print_exc()
        wandb.finish(exit_code=1)


sweep = {"method": "grid", "parameters": {"learning_rate": {"values": LEARNING_RATES}}}
wandb.agent(wandb.sweep(sweep, project="gpuleak-examples"), guarded, count=len(LEARNING_RATES))
