"""Trains a classifier over many classes, and keeps its logits through backward().

    gpuleak --out report python examples/kept_logits.py
    gpuleak report --patch report | git apply

Nothing leaks. After the second command, the peak is lower and the loss is the same.
"""

import torch

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"

torch.manual_seed(0)
layers = torch.nn.Linear(32, 64), torch.nn.ReLU(), torch.nn.Linear(64, 8192)
model = torch.nn.Sequential(*layers).to(DEVICE)
optimizer = torch.optim.AdamW(model.parameters())

for _ in range(5):
    rows = torch.randn(1024, 32, device=DEVICE)
    labels = torch.randint(8192, (1024,), device=DEVICE)
    logits = model(rows)
    loss = torch.nn.functional.cross_entropy(logits, labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print(f"loss {loss.item():.4f}")
