"""`gpuleak why` on a PyTorch training, in the middle of its steps."""

import subprocess

import pytest

from support.asking import PIPES, size_in, tell, why
from support.paths import COMMAND, built

MIB = 1 << 20

# It trains until it is sent a line. Its second thread is there on a CPU as CUDA's are on a GPU.
TRAINING = """
    import os, select, sys, threading, time, torch
    device, width = sys.argv[1], int(sys.argv[2])
    threading.Thread(target=time.sleep, args=[600], daemon=True).start()

    def train(is_done):
        torch.manual_seed(0)
        model = torch.nn.Sequential(*[torch.nn.Linear(width, width) for _ in range(8)]).to(device)
        optimizer = torch.optim.Adam(model.parameters())
        losses = []
        while not is_done(len(losses)):
            optimizer.zero_grad()
            loss = model(torch.randn(width, width, device=device)).square().mean()
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        return losses

    def is_told(step):
        if step == 20:
            print(os.getpid(), flush=True)
        return step > 20 and select.select([sys.stdin], [], [], 0)[0]

    asked = train(is_told)
    print(device == "cuda" or train(lambda step: step == min(len(asked), 200)) == asked[:200])
"""


def start(background, device, width):
    command = [built(COMMAND), "--out", "out", *background.program(TRAINING), device, width]
    job = background.start(command, {"OMP_NUM_THREADS": 1}, **PIPES)
    pid = job.stdout.readline().strip()
    assert pid, background.stderr
    return job, pid


def test_its_losses_are_the_same(background):
    job, _ = start(background, "cpu", 128)
    for _ in range(3):
        text = why(job.pid)
        assert ", now\n" in text
        assert size_in(r"SIZE  train\(\) → local optimizer", text) >= MIB
    assert tell(job, "\n") == "True"


def ask_smi(query):
    command = ["nvidia-smi", query, "--format=csv,noheader,nounits"]
    return [row.split(", ") for row in subprocess.check_output(command, text=True).splitlines()]


def used_mib():
    return sum(int(mib) for (mib,) in ask_smi("--query-gpu=memory.used"))


@pytest.mark.gpu
def test_its_books_agree_with_nvidia_smi(background):
    before = used_mib()
    job, pid = start(background, "cuda", 4096)
    text = why(job.pid)
    # In a container the list may have the host's pids, or none.
    listed = dict(ask_smi("--query-compute-apps=pid,used_memory")).get(pid, "")
    smi = int(listed) if listed.isdigit() else used_mib() - before
    ours = size_in(r"GPU \d+, (?:at least )?SIZE", text) / MIB
    print(f"gpuleak why: {ours:.0f} MiB; nvidia-smi: {smi} MiB, by pid: {listed.isdigit()}")
    assert ", now\n" in text and "local optimizer" in text
    assert ours == pytest.approx(smi, rel=0.02)
    assert tell(job, "\n") == "True"
