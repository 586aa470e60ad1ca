"""Switches TensorFlow's hooks on and off within one fit(), so that memory layout cancels out.

keras_ablation.py MODEL:SECONDS...    under the library

It rewrites the slots through which TensorFlow calls the hooks, so "gpuleak" is the product's own
code and "idle" is TensorFlow calling itself directly.
"""

import ctypes
import json
import os
import random
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path

MODES = ("idle", "gpuleak")
# Of a turn's steps. The first few replace the tensors that were made in the other mode.
UNTIMED, TIMED = 4, 8
EARLIER_STEPS = {"narrow": 2000, "convnet": 20}


def make_fit(name: str) -> Callable[[int, Callable[[], object]], None]:
    """It takes so many steps, and calls a function after each. If that is true, it stops.

    The narrow model has many small tensors, which is the worst case.
    """
    import keras  # type: ignore[import-untyped]
    import tensorflow  # type: ignore[import-untyped]

    kinds = keras.layers
    if name == "narrow":
        shape, layers = [32], [kinds.Dense(32, "relu") for _ in range(8)]
    else:
        pairs = [(kinds.Conv2D(n, 3, activation="relu"), kinds.MaxPooling2D()) for n in (32, 64)]
        shape, layers = [28, 28, 1], [*pairs[0], *pairs[1], kinds.Flatten()]
    model = keras.Sequential([keras.Input(shape), *layers, kinds.Dense(10)])
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    row = tensorflow.ones(shape), tensorflow.zeros(())
    batches = tensorflow.data.Dataset.from_tensors(row).repeat().batch(32, drop_remainder=True)

    def fit(steps: int, after_each: Callable[[], object]) -> None:
        def on_end(*_: object, **__: object) -> None:
            model.stop_training = after_each()

        callback = keras.callbacks.LambdaCallback(on_train_batch_end=on_end)
        model.fit(batches, steps_per_epoch=steps, shuffle=False, verbose=0, callbacks=[callback])

    # Checkpoints grow rarer with the work done, so begin as a job that is under way.
    fit(EARLIER_STEPS[name], bool)
    return fit


def find_slots() -> Iterator[tuple[str, int, dict[str, int]]]:
    """Each that leads to a hook: the function's name, the slot's address, and each mode's value."""
    import numpy

    listing = subprocess.check_output(["nm", "-Dj", "--defined-only", os.environ["LD_PRELOAD"]])
    maps = Path("/proc/self/maps").read_text()
    real, hooked = ctypes.CDLL(re.findall(r"/\S+/libtensorflow_cc\S+", maps)[0]), ctypes.CDLL(None)
    names = re.findall(r"_ZN(?:3tsl|10tensorflow)\w+", listing.decode())
    functions = {
        name: [ctypes.c_size_t.from_buffer(library[name]).value for library in (real, hooked)]
        for name in names
        if hasattr(real, name)
    }
    for span in re.findall(r"(?m)^(\w+)-(\w+) r.-p .*/tensorflow/.*\.so", maps):
        start, end = (int(text, 16) for text in span)
        words = numpy.frombuffer((ctypes.c_char * (end - start)).from_address(start), "uint64")
        for name, values in functions.items():
            for at in numpy.flatnonzero(words == values[1]):
                yield name, start + 8 * int(at), dict(zip(MODES, values, strict=True))


def make_switch() -> Callable[[str, str], None]:
    """It takes a mode for all but the frees, and one for them."""
    from tensorflow.python.eager.polymorphic_function import (  # type: ignore[import-not-found]
        concrete_function as functions,
    )

    slots, memory = list(find_slots()), os.open("/proc/self/mem", os.O_WRONLY)
    counted = functions.ConcreteFunction._call_flat
    calls = {"idle": counted.__wrapped__, "gpuleak": counted}

    def switch(mode: str, of_frees: str) -> None:
        functions.ConcreteFunction._call_flat = calls[mode]
        for name, address, values in slots:
            value = values[of_frees if re.search("Free|Delete|Deallocate", name) else mode]
            os.pwrite(memory, value.to_bytes(8, sys.byteorder), address)

    return switch


def alternate(fit: Callable[..., None], seconds: float) -> dict[str, list[float]]:
    """Each turn's median step."""
    import _gpuleak

    switch, order = make_switch(), random.Random(0)
    samples: dict[str, list[float]] = {mode: [] for mode in MODES}

    def turns() -> Iterator[None]:
        """It is resumed after each step."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for mode in order.sample(MODES, len(MODES)):
                switch(mode, "gpuleak")
                yield from [None] * (UNTIMED - 1)
                switch(mode, mode)
                yield
                before, times = _gpuleak.activity(), []
                for _ in range(TIMED):
                    began = time.perf_counter()
                    yield
                    times.append(time.perf_counter() - began)
                assert (_gpuleak.activity() == before) == (mode == "idle"), "the switch failed"
                samples[mode].append(statistics.median(times))
        switch("gpuleak", "gpuleak")

    steps = turns()
    fit(1 << 30, lambda: next(steps, True))
    return samples


if __name__ == "__main__":
    plan = dict(entry.split(":") for entry in sys.argv[1:])
    print(json.dumps({name: alternate(make_fit(name), float(plan[name])) for name in plan}))
