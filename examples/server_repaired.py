"""server.py, keeping each score without its graph."""

import sys

import torch
import uvicorn
from fastapi import FastAPI

PORT = int(sys.argv[1]) if len(sys.argv) > 1 else 8000
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
LENGTH = 128

torch.manual_seed(0)
model = torch.nn.Sequential(
    torch.nn.Embedding(256, 64),
    torch.nn.Linear(64, 1024),
    torch.nn.ReLU(),
    torch.nn.Linear(1024, 1),
).to(DEVICE)
scores = []
app = FastAPI()


@app.get("/score")
def score_text(text: str):
    tokens = torch.tensor(list(text.encode()[:LENGTH].ljust(LENGTH)), device=DEVICE)
    score = model(tokens).mean()
    scores.append(score.detach())
    return {"score": score.item()}


@app.get("/stats")
def stats():
    return {"requests": len(scores), "mean": torch.stack(scores).mean().item() if scores else None}


uvicorn.run(app, host="127.0.0.1", port=PORT, log_level="warning")
