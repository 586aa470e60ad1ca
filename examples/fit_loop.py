"""Fits a sentence embedding model once for each learning rate, and scores it.

    gpuleak --fail-on-leak python examples/fit_loop.py [MODEL]

Unlike encode_loop.py it passes: the last model is gone by the time that the next one trains.
"""

import sys

from reviews import SUMMARIES, TEXTS
from sentence_transformers import InputExample, SentenceTransformer, losses
from torch.utils.data import DataLoader

MODEL = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"

pairs = [InputExample(texts=list(pair)) for pair in zip(TEXTS, SUMMARIES, strict=True)]

for learning_rate in (1e-5, 2e-5, 3e-5, 5e-5, 1e-4):
    model = SentenceTransformer(MODEL)
    loss = losses.MultipleNegativesRankingLoss(model)
    model.fit([(DataLoader(pairs, batch_size=8), loss)], optimizer_params={"lr": learning_rate})
    score = model.similarity_pairwise(model.encode(TEXTS), model.encode(SUMMARIES)).mean()
    print(f"learning rate {learning_rate:g}: similarity {score:.3f}")
