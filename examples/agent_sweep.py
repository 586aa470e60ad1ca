"""A wandb sweep over a simpletransformers classifier, which tries to tidy up after each run.

    gpuleak --fail-on-leak python examples/agent_sweep.py [MODEL]

Sweeps like this one used to fill the GPU. With the releases in README.md, no run leaves anything.
"""

import gc
import sys

import pandas as pd
import torch
import wandb
from reviews import LABELS, TEXTS
from simpletransformers.classification import ClassificationArgs, ClassificationModel

MODEL = sys.argv[1] if len(sys.argv) > 1 else "google-bert/bert-base-uncased"
LEARNING_RATES = [1e-5, 2e-5, 3e-5, 5e-5]

reviews = pd.DataFrame({"text": TEXTS, "labels": LABELS})


def train():
    wandb.init()
    arguments = ClassificationArgs(
        max_seq_length=16,
        no_save=True,
        overwrite_output_dir=True,
        use_multiprocessing=False,
        wandb_project="gpuleak-examples",
    )
    model = ClassificationModel(
        "bert", MODEL, args=arguments, sweep_config=wandb.config, use_cuda=torch.cuda.is_available()
    )
    _, loss = model.train_model(reviews)
    wandb.log({"loss": loss})
    wandb.finish()
    gc.collect()
    torch.cuda.empty_cache()


sweep = {"method": "grid", "parameters": {"learning_rate": {"values": LEARNING_RATES}}}
wandb.agent(wandb.sweep(sweep, project="gpuleak-examples"), train, count=len(LEARNING_RATES))
