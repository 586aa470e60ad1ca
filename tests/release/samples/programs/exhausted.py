"""Leaks in every step until the GPU is full, and dies of it."""

import device


def in_step():
    device.free(device.alloc(16))
    device.alloc(8)


while True:
    in_step()
