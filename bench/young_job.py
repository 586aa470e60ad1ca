"""The whole jobs that young.py times. Each prints how long it took to reach each of its ages.

young_job.py decode|train cpu|cuda [python|all]    with PyTorch's recorder taking these stacks
"""

import json
import sys
import time
from typing import Any

TOKENS_PER_CALL = 96
TOKEN_AGES = (96, 720, 1440)
STEPS = 6
# On the CPU, dispatch takes much of the time, and yet there is enough memory to be searched.
SMALL = {"hidden_size": 96, "intermediate_size": 192, "num_attention_heads": 2, "vocab_size": 512}
LLAMA = {"hidden_size": 768, "intermediate_size": 2048, "num_attention_heads": 12}

Ages = dict[str, float]


class TokenClock:
    """A streamer. generate() gives it the prompt, and then each token once that is on the host."""

    def __init__(self) -> None:
        self.times: list[float] = []

    def put(self, tokens: Any) -> None:
        if tokens.ndim == 1:
            self.times.append(time.perf_counter())

    def end(self) -> None:
        pass


def decode(torch: Any, transformers: Any, device: str) -> tuple[Ages, object]:
    with torch.device(device):
        shape = LLAMA if device == "cuda" else SMALL
        config = transformers.LlamaConfig(num_hidden_layers=12, **shape)
        model = transformers.LlamaForCausalLM(config).eval()
        model.to(torch.bfloat16 if device == "cuda" else torch.float32)
        prompt = torch.randint(config.vocab_size, (1, 32))
    length = {"min_new_tokens": TOKENS_PER_CALL, "max_new_tokens": TOKENS_PER_CALL}
    options = {"attention_mask": torch.ones_like(prompt), "do_sample": False, "pad_token_id": 0}
    clock = TokenClock()
    began = time.perf_counter()
    for _ in range(TOKEN_AGES[-1] // TOKENS_PER_CALL):
        model.generate(prompt, streamer=clock, **length, **options)
    return {f"the first {age:,} tokens": clock.times[age - 1] - began for age in TOKEN_AGES}, model


def train(torch: Any, transformers: Any, device: str) -> tuple[Ages, object]:
    with torch.device(device):
        config = transformers.BertConfig(**({} if device == "cuda" else SMALL))
        model = transformers.BertForSequenceClassification(config)
        tokens = torch.randint(config.vocab_size, (16, 128) if device == "cuda" else (4, 64))
        labels = torch.randint(2, (len(tokens),))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)
    began = time.perf_counter()
    for _ in range(STEPS):
        loss = model(input_ids=tokens, labels=labels).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()  # Waits for the GPU.
    return {f"the first {STEPS} steps": time.perf_counter() - began}, (model, optimizer)


def main(job: str, device: str, stacks: str = "") -> object:
    import torch
    import transformers

    torch.set_num_threads(1)
    torch.manual_seed(0)
    if stacks:
        torch.cuda.memory._record_memory_history(stacks=stacks, max_entries=20_000)
    ages, state = {"decode": decode, "train": train}[job](torch, transformers, device)
    print(json.dumps(ages))
    return state


if __name__ == "__main__":
    kept = main(*sys.argv[1:])  # As in most scripts, so there is a search at the exit.
