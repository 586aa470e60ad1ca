"""The Python owner of native memory is inferred from evidence, and never guessed."""

import importlib.util
import os
import subprocess
import sysconfig
import textwrap
from pathlib import Path

import pytest

from support.paths import built

MIB = 1 << 20

PRELUDE = """
import ctypes, sys, weakref, device, engines, gpuleak
library = ctypes.CDLL(engines.__file__)
library.session_create.restype = ctypes.c_void_p
history, log = [], []

class Buffer:
    def __init__(self):
        self.address = device.alloc(8).value
    def close(self):
        device.free(ctypes.c_void_p(self.address))

class Session:
    def __init__(self):
        self.handle = ctypes.c_void_p(library.session_create())
    def destroy(self):
        library.session_destroy(self.handle)
"""
RUNS = """
for _ in range(6):
    with gpuleak.run():
        trial()
"""

# The program, with the owner's class, the evidence, and words of the advice.
OWNED = {
    "ctypes pointer": (
        """
        class Engine:
            def __init__(self):
                self.buffer = device.alloc(8)
            def __del__(self):
                device.free(self.buffer)
        def trial():
            history.append({"engine": Engine(), "score": 1})
        """,
        ("Engine", "address", "let go of the `Engine`"),
    ),
    "int beside logs": (
        """
        class Logger:
            def __init__(self):
                self.seen = []
            def close(self): ...
        logger = Logger()
        def trial():
            history.append(Buffer())
            log.append(history[-1].address)
            logger.seen.append(history[-1].address)
        """,
        ("Buffer", "address", "close()"),
    ),
    "compiled type": (
        "def trial(): history.append(engines.Engine())",
        ("Engine", "address", "let go of the `Engine`"),
    ),
    "bindings in a list": (
        """
        class Engine:
            def __init__(self):
                self.inputs = [{"pointer": device.alloc(4)} for _ in range(2)]
            def free(self): ...
        def trial():
            history.append(Engine())
        """,
        ("Engine", "address", "free()"),
    ),
    "given to a finalizer": (
        """
        class Owner:
            __slots__ = ("pointer", "__weakref__")
        def trial():
            history.append(Owner())
            history[-1].pointer = device.alloc(8)
            weakref.finalize(history[-1], device.free, history[-1].pointer)
        """,
        ("Owner", "address", "let go of the `Owner`"),
    ),
    "never freed": (
        """
        class Raw:
            def __init__(self):
                self.pointer = device.alloc(8)
        def trial():
            history.append(Raw())
        """,
        ("Raw", "address", "may free nothing"),
    ),
    "opaque handle": (
        """
        class Model:
            def __init__(self):
                self.session = Session()
        def trial():
            history.append(Model())
        """,
        ("Session", "self", "destroy()"),
    ),
    "self in a closure": (
        """
        class Booster:
            def __init__(self):
                self.handle = (lambda: self and library.session_create())()
            def __del__(self): ...
        def trial():
            history.append(Booster())
        """,
        ("Booster", "self", "let go of the `Booster`"),
    ),
}

UNOWNED = {
    "a log alone": "def trial(): log.append(Buffer().address)",
    "records in a log": """
        class Record:
            def __init__(self, address):
                self.address = address
        def trial():
            log.append(Record(Buffer().address))
        """,
    "two that fit equally": """
        class Wrapper:
            def __init__(self, pointer):
                self.pointer = pointer
            def close(self): ...
        def trial():
            pointer = device.alloc(8)
            history.append(Wrapper(pointer))
            log.append(Wrapper(pointer))
        """,
    "a self that was there before": """
        class Trainer:
            def step(self):
                library.session_create()
            def close(self): ...
        trial = Trainer().step
        """,
    "selves that died": """
        def trial():
            history.clear()
            history.append(Session())
        """,
    "selves that cannot own": """
        class Trial:
            def run(self):
                library.session_create()
        def trial():
            history.append(Trial())
            history[-1].run()
        """,
    "an address that was given out again": """
        def trial():
            history.append(Buffer())
            history[-1].close()
            assert device.alloc(8).value == history[-1].address
        """,
}


@pytest.fixture
def engines(sweep, stand_in):
    folder = built("tests/python/holders/engines.abi3.so").parent
    sweep.env["PYTHONPATH"] += os.pathsep + str(folder)


def program(body, loop=RUNS):
    return PRELUDE + textwrap.dedent(body) + loop


def check_owner(outcome, name, evidence, words):
    (leak,) = outcome.report["findings"]
    assert (leak["verdict"], leak["bytes_per_run"]) == ("leak", 8 * MIB)
    assert leak["held_by"][:2] == ["__main__.history", "[*]"]
    assert (leak["held_by"][-1], leak["inferred_from"]) == (name, evidence)
    assert words in leak["advice"]
    assert not {"frees_bytes", "edits"} & leak.keys() and leak["also_held_by"] == []
    assert "inferred owner" in outcome.stderr


@pytest.mark.parametrize("name", OWNED)
def test_the_owner_is_named(sweep, engines, name):
    body, expected = OWNED[name]
    check_owner(sweep(program(body)), *expected)


@pytest.mark.parametrize("name", UNOWNED)
def test_no_owner_is_guessed(sweep, engines, name):
    outcome = sweep(program(UNOWNED[name]))
    (leak,) = outcome.report["findings"]
    assert (leak["verdict"], leak["held_by"], leak["bytes"]) == ("leak", ["native"], 48 * MIB)
    assert "inferred_from" not in leak and outcome.exit_code == 0


def test_each_python_gives_self_and_attributes(sweep, engines, python):
    for name in ("self in a closure", "int beside logs", "compiled type"):
        body, expected = OWNED[name]
        check_owner(sweep(program(body), python=python), *expected)


def test_an_owner_in_a_cycle_gets_the_usual_remedy_without_edits(sweep, engines):
    body = """
        import gc; gc.disable()
        def trial():
            cycle = [engines.Engine()]
            cycle.append(cycle)
        """
    (cycle,) = sweep(program(body)).findings("cycle")
    assert cycle["inferred_from"] == "address" and "edits" not in cycle
    assert "seems to own" in cycle["advice"] and "gc.collect()" in cycle["advice"]


def test_growth_with_no_runs_has_its_owner(sweep, engines):
    loop = "for _ in range(100):\n    device.free(device.alloc(1))\n    history.append(Session())\n"
    (leak,) = sweep(program("", loop)).findings("leak")
    assert leak["within_run"] and leak["held_by"] == ["__main__.history", "[*]", "Session"]


def test_the_search_runs_none_of_an_owners_code(sweep, engines):
    body = """
        def refuse(*_):
            print("called")
        class Meta(type):
            __hash__ = __eq__ = __getattr__ = refuse
        class Number(int):
            __int__ = __index__ = __hash__ = __eq__ = refuse
        class Engine(metaclass=Meta):
            def __init__(self):
                self.pointer = Number(device.alloc(8).value)
            __getattribute__ = __bool__ = __hash__ = __eq__ = close = refuse
            destroy = __class__ = property(refuse)
        def trial():
            history.append(Engine())
        """
    outcome = sweep(program(body))
    check_owner(outcome, "Engine", "address", "close()")
    assert outcome.stdout == ""


@pytest.mark.parametrize("kind", ["fingerprint", "holder"])
def test_a_rule_for_the_stack_still_suppresses_it(sweep, engines, kind):
    source = program("def trial(): history.append(Buffer()) if sys.argv[1:] else Buffer()")
    (by_stack,) = sweep(source).findings("leak")
    assert by_stack["held_by"] == ["native"]
    pattern = by_stack["fingerprint"] if kind == "fingerprint" else "native"
    rules = sweep.write("rules.supp", f"version 1\n{kind} {pattern} # known\n")
    outcome = sweep(source, "--fail-on-leak", "--suppressions", rules, args=["keep"])
    (owned,) = outcome.findings("leak")
    assert owned["inferred_from"] and owned["fingerprint"] != by_stack["fingerprint"]
    assert outcome.exit_code == 0


PYBIND11 = """
#include <pybind11/pybind11.h>
extern "C" int cuMemAlloc_v2(void **address, size_t size);
struct Plan {
    long before[5] = {};
    void *buffer;
    Plan() { cuMemAlloc_v2(&buffer, 8 << 20); }
};
PYBIND11_MODULE(plans, module) { pybind11::class_<Plan>(module, "Plan").def(pybind11::init()); }
"""


def test_a_pybind11_object_is_read_through_its_pointer(sweep, engines):
    headers = Path(importlib.util.find_spec("torch").origin).parent / "include"
    folders = [f"-I{folder}" for folder in (headers, sysconfig.get_path("include"))]
    source = sweep.write("plans.cpp", PYBIND11)
    command = ["c++", "-std=c++17", "-shared", "-fPIC", *folders, source, "-o", "plans.so"]
    subprocess.run(command, cwd=sweep.folder, check=True)
    outcome = sweep(program("import plans\ndef trial(): history.append(plans.Plan())"))
    check_owner(outcome, "Plan", "address", "let go of the `Plan`")


@pytest.mark.parametrize("is_shared", [True, False])
def test_what_a_pool_shared_through_ipc_is_another_processes(sweep, engines, is_shared):
    body = f"""
        import _gpuleak
        _gpuleak.filling_pool(True)
        segment = device.alloc(64)
        _gpuleak.filling_pool(False)
        def trial():
            log.append(0)
            _gpuleak.array_allocated(segment.value + (len(log) << 23), 8 << 20, 0)
            shared = segment if {is_shared} else device.alloc(0.001)
            device.check(device.cuda.cuIpcGetMemHandle(ctypes.create_string_buffer(64), shared))
        """
    (leak,) = sweep(program(body)).findings("leak")
    assert leak["held_by"] == ["another process" if is_shared else "native"]
    assert ("ipc_collect()" in leak["advice"]) == is_shared == ("inferred_from" in leak)


@pytest.mark.gpu
def test_a_cuda_bindings_wrapper_is_named(sweep):
    pytest.importorskip("cuda.bindings")
    source = """
import gpuleak
from cuda.bindings import driver, runtime
runtime.cudaFree(0)
history = []

class Engine:
    def __init__(self):
        _, self.buffer = driver.cuMemAlloc(8 << 20)
    def close(self):
        driver.cuMemFree(self.buffer)

def trial():
    history.append(Engine())
"""
    check_owner(sweep(source + RUNS), "Engine", "address", "close()")


@pytest.mark.gpu
def test_tensors_that_a_consumer_keeps_are_said_to_be_shared(sweep):
    source = """
        import gpuleak, torch, torch.multiprocessing as mp

        def consume(pipe):
            kept = []
            while True:
                kept.append(pipe.recv())
                pipe.send("received")

        if __name__ == "__main__":
            context = mp.get_context("spawn")
            here, there = context.Pipe()
            context.Process(target=consume, args=(there,), daemon=True).start()
            for _ in range(6):
                with gpuleak.run():
                    here.send(torch.ones(2 << 20, device="cuda"))
                    here.recv()
        """
    (leak,) = sweep(source).findings("leak")
    assert (leak["held_by"], leak["inferred_from"]) == (["another process"], "ipc")
    assert leak["bytes_per_run"] == 8 * MIB
