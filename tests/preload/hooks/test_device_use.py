"""Where NVML does not list the process, the books have the whole device's figure."""

import pytest

from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("stand_in")

PROGRAM = """
    import ctypes
    from device import MIB, alloc, check, cuda
    def train():
        alloc(8)
        check(cuda.stand_in_take(ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(100 * MIB)))
    for _ in range(8):
        train()
"""


def books(sweep, *settings):
    env = {f"STAND_IN_NVML_{setting}": "1" for setting in settings}
    outcome = sweep(PROGRAM, "--run-function", "train", env=env)
    return [record for record in outcome.records if record["type"] == "books"]


@pytest.mark.parametrize("settings", ["HIDDEN", "HOST_PIDS", "ABSENT", "MIG HIDDEN"])
def test_memory_past_the_hooks_shows_in_the_devices_figure(sweep, settings):
    entries = books(sweep, *settings.split())
    assert all(entry["driver"] < 0 and entry["device_used"] for entry in entries)
    unseen = [entry["device_used"] - entry["accounted"] for entry in entries]
    assert unseen == sorted(unseen)
    assert unseen[-1] - unseen[0] == 800 * MIB


@pytest.mark.parametrize("settings", ["", "MIG"])
def test_a_process_that_is_listed_has_its_own_figure(sweep, settings):
    entries = books(sweep, *settings.split())
    assert entries[-1]["driver"] == (32 + 8 * 108) * MIB
    assert not any(entry.get("device_used") for entry in entries)


def test_a_run_that_ends_while_nvml_starts_has_its_books(sweep):
    program = """
        import ctypes, os, threading, time
        cuda, context = ctypes.CDLL("libcuda.so.1"), ctypes.c_void_p()
        cuda.cuDevicePrimaryCtxRetain(ctypes.byref(context), 0)
        def train():
            threading.Thread(target=cuda.cuInit, args=[0]).start()
            while not os.path.exists("starting"):
                time.sleep(0.001)
        train()
    """
    outcome = sweep(program, "--run-function", "train", env={"STAND_IN_NVML_SLOW": "starting"})
    first = next(record for record in outcome.records if record["type"] in ("books", "end"))
    assert first.get("driver") == 32 * MIB
