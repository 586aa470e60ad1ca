"""model_card.py, cutting the cycle and collecting. That is not enough before accelerate 1.4."""

import gc
import sys

from datasets import Dataset
from reviews import SUMMARIES, TEXTS
from sentence_transformers import (
    SentenceTransformer,
    SentenceTransformerTrainer,
    SentenceTransformerTrainingArguments,
    losses,
)

MODEL = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"

pairs = Dataset.from_dict({"anchor": TEXTS, "positive": SUMMARIES})

for seed in range(5):
    model = SentenceTransformer(MODEL)
    arguments = SentenceTransformerTrainingArguments(
        "seeds",
        seed=seed,
        max_steps=1,
        per_device_train_batch_size=4,
        save_strategy="no",
        report_to="none",
    )
    loss = losses.MultipleNegativesRankingLoss(model)
    trainer = SentenceTransformerTrainer(model, arguments, train_dataset=pairs, loss=loss)
    print(f"seed {seed}: loss {trainer.train().training_loss:.3f}")
    model.model_card_data.trainer = None
    del model, loss, trainer
    gc.collect()
