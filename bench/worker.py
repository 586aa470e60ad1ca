"""The Python workloads that turns.py times.

worker.py python
worker.py jax
worker.py cpu|cuda [python|all]    PyTorch, with its recorder taking these stacks
"""

import copy
import json
import os
import sys
import time
from collections.abc import Callable
from typing import Any

Workloads = dict[str, Callable[[], float]]
TENSORS = 2000
TOKENS = 3
JAX_STEPS = 200
EARLIER_TENSORS = 1_000_000
# On the CPU, models are so narrow that PyTorch's dispatch takes the time, as it does on a GPU.
NARROW = {"hidden_size": 24, "intermediate_size": 24, "num_attention_heads": 2, "vocab_size": 64}


def seconds(work: Callable[[], object], clock: Callable[[], float] = time.perf_counter) -> float:
    began = clock()
    work()
    return clock() - began


def fibonacci(n: int) -> int:
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def parse(text: str) -> int:
    return int(text)


def mixed_work() -> None:
    """Containers, generators, the standard library and exceptions that cross a frame."""
    rows = [{"id": n, "words": [str(k) for k in range(8)]} for n in range(300)]
    rows = json.loads(json.dumps(copy.deepcopy(rows)))
    rows.sort(key=lambda row: -sum(parse(word) for word in row["words"]) % (row["id"] + 1))
    for _ in rows:
        try:
            parse("none")
        except ValueError:
            continue


def python_workloads() -> Workloads:
    return {
        "calls": lambda: seconds(lambda: fibonacci(23), time.thread_time),
        "mixed": lambda: seconds(mixed_work, time.thread_time),
    }


def bert_step(torch: Any, device: str) -> Callable[[], float]:
    """On a GPU it is the CPU that sets the pace, so all that a tool adds shows."""
    import transformers

    torch.set_float32_matmul_precision("high")
    with torch.device(device):
        config = transformers.BertConfig(**({} if device == "cuda" else NARROW))
        model = transformers.BertForSequenceClassification(config)
        tokens = torch.randint(config.vocab_size, (4, 128 if device == "cuda" else 4))
        labels = torch.randint(2, (4,))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5)

    def step() -> None:
        model(input_ids=tokens, labels=labels).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        torch.get_device_module(device).synchronize()

    return lambda: seconds(step)


def llama_token(torch: Any, device: str) -> Callable[[], float]:
    """Greedy decoding, from a prompt whose cache is kept."""
    import transformers

    shape = {"hidden_size": 768, "intermediate_size": 2048, "num_attention_heads": 12}
    with torch.device(device), torch.no_grad():
        config = transformers.LlamaConfig(
            num_hidden_layers=12, **(shape if device == "cuda" else NARROW)
        )
        model = transformers.LlamaForCausalLM(config).to(torch.bfloat16).eval()
        prompt = torch.randint(config.vocab_size, (1, 32))
        _, (cache_name, prompt_cache) = model(prompt[:, :-1]).items()  # Releases differ in it.

    def decode(cache: Any) -> None:
        token = prompt[:, -1:]
        for _ in range(TOKENS):
            token = model(token, **{cache_name: cache}).logits.argmax(-1)
            token.item()

    def sample() -> float:
        cache = copy.deepcopy(prompt_cache)
        with torch.no_grad():
            return seconds(lambda: decode(cache)) / TOKENS

    return sample


def torch_workloads(device_name: str, stacks: str = "") -> Workloads:
    """Once it has been called, each frees all that it allocates."""
    import torch

    torch.set_num_threads(1)
    device = torch.device(device_name)
    if stacks:
        torch.cuda.memory._record_memory_history(stacks=stacks, max_entries=20_000)

    def tensors(depth: int) -> float:
        if depth > 0:
            return tensors(depth - 1)
        began = time.perf_counter()
        for _ in range(TENSORS):
            torch.empty(256, device=device)
        return (time.perf_counter() - began) / TENSORS

    # Checkpoints grow rarer with the work done, so begin as a job that is under way.
    for where, count in ((device, EARLIER_TENSORS), ("cpu", EARLIER_TENSORS // 10)):
        for _ in range(count):
            torch.empty(1, device=where)

    return {
        "tensor": lambda: tensors(0),
        "deep tensor": lambda: tensors(30),
        "step": bert_step(torch, device_name),
        "token": llama_token(torch, device_name),
    }


def jax_workloads() -> Workloads:
    """A jitted step of a narrow model, so that dispatch takes the time, as it does on a GPU.

    A sample is long enough to have its share of censuses, which are most of the cost.
    """
    import jax  # type: ignore[import-not-found]

    def loss(layers: Any, rows: Any) -> Any:
        for weight, bias in layers:
            rows = jax.nn.relu(rows @ weight + bias)
        return rows.mean()

    def update(layers: Any, speeds: Any, rows: Any) -> Any:
        speeds = jax.tree.map(lambda s, g: 0.9 * s + g, speeds, jax.grad(loss)(layers, rows))
        return jax.tree.map(lambda p, s: p - 1e-6 * s, layers, speeds), speeds

    step, rows = jax.jit(update), jax.numpy.ones((32, 32))
    state = [[(jax.numpy.eye(32), jax.numpy.ones(32)) for _ in range(12)] for _ in range(2)]

    def steps() -> None:
        for _ in range(JAX_STEPS):
            state[:] = step(*state, rows)
        jax.block_until_ready(state)

    for _ in range(10):
        steps()
    return {"step": lambda: seconds(steps) / JAX_STEPS}


def trial(workloads: Workloads) -> None:
    """The run function: all that is timed happens inside one run. Each turn begins untimed, as
    other processes have had the caches.
    """
    if "GPULEAK_RUN_FUNCTION" in os.environ:
        assert sys.modules["_gpuleak"].open_here(), "the run function was not followed"
    for work in workloads.values():
        work()
    print("ready", os.getpid(), flush=True)
    for line in sys.stdin:
        times = [workloads[line.strip()]() for _ in range(2)]
        print("seconds", times[-1], flush=True)


if __name__ == "__main__":
    plain = {"python": python_workloads, "jax": jax_workloads}
    trial(plain[sys.argv[1]]() if sys.argv[1] in plain else torch_workloads(*sys.argv[1:]))
