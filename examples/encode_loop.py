"""Scores a sentence embedding model at each embedding size, loading it afresh each time.

    gpuleak --fail-on-leak python examples/encode_loop.py [MODEL]

`model` keeps each one while the next loads, and then a cycle with its model card keeps it until the
collector runs. encode_loop_repaired.py frees it on time.
"""

import sys

from reviews import SUMMARIES, TEXTS
from sentence_transformers import SentenceTransformer

MODEL = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"

for size in (16, 32, 64, 128, 256):
    model = SentenceTransformer(MODEL, truncate_dim=size)
    score = model.similarity_pairwise(model.encode(TEXTS), model.encode(SUMMARIES)).mean()
    print(f"{size} dimensions: similarity {score:.3f}")
