"""One run of `wandb agent`, which may leave a child that keeps its memory."""

import os
import sys
import time

import device

weights = device.alloc(24)
if "--stays=True" in sys.argv and os.fork() == 0:
    time.sleep(60)
    os._exit(0)
