"""A healthy job that asks `gpuleak why` about itself. The argument is that command."""

import os
import subprocess
import sys
import time

import torch

data = [torch.ones(1 << 20) for _ in range(3)]
asker = subprocess.Popen([sys.argv[1], "why", str(os.getpid())])
while asker.poll() is None:
    torch.ones(1 << 18)
    time.sleep(0.02)
sys.exit(asker.returncode)
