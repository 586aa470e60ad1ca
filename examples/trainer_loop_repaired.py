"""trainer_loop.py, keeping only numbers in `results`."""

import sys

import torch
import wandb
from transformers import AutoModelForSequenceClassification, Trainer, TrainingArguments

MODEL = sys.argv[1] if len(sys.argv) > 1 else "google-bert/bert-base-uncased"

torch.manual_seed(0)
examples = [{"input_ids": ids, "labels": ids[0] % 2} for ids in torch.randint(100, 999, (16, 16))]


def model_init():
    return AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)


results = []
for learning_rate in (1e-5, 2e-5, 3e-5, 5e-5, 1e-4):
    arguments = TrainingArguments(
        learning_rate=learning_rate, num_train_epochs=1, save_strategy="no", report_to="wandb"
    )
    trainer = Trainer(model_init=model_init, args=arguments, train_dataset=examples)
    run = wandb.init(project="gpuleak-examples", name=f"lr-{learning_rate:g}")
    loss = trainer.train().training_loss
    run.finish()
    results.append((loss, learning_rate))

best = min(results, key=lambda result: result[0])
print(f"best learning rate: {best[1]:g}")
