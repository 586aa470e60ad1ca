"""--run-function, on each Python."""

import pytest

from support.paths import ROOT
from support.pythons import is_at_least
from support.stand_in import MIB

pytestmark = pytest.mark.usefixtures("stand_in")
SOURCE_OF_MARKS = ROOT / "src/python/gpuleak/_agent/marks.py"


def test_each_outermost_call_is_a_run(sweep, python):
    source = """
        import sys, threading, device

        def train(depth, fails=False):
            device.use()
            if depth:
                return train(depth - 1)
            device.alloc(2)
            if fails:
                raise ValueError

        train(3)
        try:
            train(0, fails=True)
        except ValueError:
            pass
        thread = threading.Thread(target=train, args=[0])
        thread.start()
        thread.join()
        list(map(train, [0, 1]))
        print(type(train).__name__, train.__code__.co_name)
    """
    env = {"GPULEAK_RUN_FUNCTION": "train", "GPULEAK_FAIL_ON_LEAK": "1"}
    outcome = sweep.preloaded(source, python=python, env=env)
    assert (outcome.exit_code, outcome.stdout) == (23, "function train\n")
    assert [run["status"] for run in outcome.runs] == ["finished", "failed", *["finished"] * 3]
    assert [run["carried_bytes"] // MIB for run in outcome.runs] == [0, 2, 4, 6, 8]


@pytest.mark.parametrize(
    ("name", "runs"), [("fit", 6), ("Base.fit", 3), ("Derived.fit", 2), ("program.fit", 1)]
)
def test_names_may_be_qualified(sweep, python, name, runs):
    source = """
        import device

        class Base:
            def fit(self): device.free(device.alloc(2))
        class Derived(Base): pass
        class Other:
            def fit(self): pass
        def fit(): pass

        for model in (Base(), Other(), Derived(), Derived(), Other()):
            model.fit()
        fit()
    """
    assert len(sweep(source, "--run-function", name, python=python).runs) == runs


def test_a_function_that_never_ran_is_reported_by_name(sweep):
    outcome = sweep("import device; device.alloc(2)", "--fail-on-leak", "--run-function", "trian")
    assert (outcome.exit_code, outcome.report["result"]) == (24, "unjudged")
    assert "'trian' never ran" in outcome.stderr


def test_a_healthy_program_with_no_runs_passes(sweep):
    outcome = sweep("import device; device.alloc(2)", "--fail-on-leak")
    assert (outcome.exit_code, outcome.runs) == (0, [])


def test_a_profiler_never_hides_a_leak(sweep, python):
    source = """
        import cProfile, device

        def train(leaks):
            if leaks:
                device.alloc(2)

        device.alloc(1)
        for _ in range(3):
            train(False)
        cProfile.run("for _ in range(5): train(True)", "profile")
    """
    outcome = sweep(source, "--fail-on-leak", "--run-function", "train", python=python)
    assert (outcome.exit_code, len(outcome.runs)) == (23, 8)


def test_imported_code_is_followed_and_cached_unchanged(sweep, python):
    sweep.write("job.py", "import device\ndef train(): device.free(device.alloc(2))")
    source = "import job\nfor _ in range(3): job.train()"
    env = {"PYTHONDONTWRITEBYTECODE": None, "PYTHONPYCACHEPREFIX": sweep.folder / "cache"}
    for _ in ("compiled", "from the cache"):
        assert len(sweep(source, "--run-function", "train", python=python, env=env).runs) == 3
    (cached,) = sweep.folder.glob("cache/**/job.*.pyc")
    listing = "import dis, job; dis.dis(job.train, adaptive=True)"
    if cached.stem[-3:] >= "312":
        assert "INSTRUMENTED" not in sweep.plain(listing, python=python, env=env).stdout
    assert sweep.plain(source, python=python, env=env).exit_code == 0


WAYS_TO_DEFINE = """
import asyncio, marshal, runpy, sys, types, device

SOURCE = "def train(): device.free(device.alloc(2))"

def define(code):
    names = {"__name__": "__main__", "device": device}
    exec(code, names)
    return names["train"]

define(SOURCE)()
define(SOURCE.encode())()
define(compile(SOURCE, __file__, "exec"))()
unmarked = compile(SOURCE, __file__, "exec").co_consts[0]
types.FunctionType(unmarked, globals())()
types.FunctionType(marshal.loads(marshal.dumps(define(SOURCE).__code__)), globals())()

def outer(size):
    def train():
        yield device.free(device.alloc(size))
        yield
    return train
list(outer(2)())
begun = outer(2)()
next(begun)
try:
    begun.throw(KeyError())
except KeyError:
    pass

async def train():
    try:
        await asyncio.sleep(0)
        raise KeyError
    except KeyError:
        return device.free(device.alloc(2))
asyncio.run(train())

def train():
    yield
train()  # Never started.
print(sys.getprofile())
"""


@pytest.mark.parametrize("start", [["job.py"], ["-m", "job"]], ids=["script", "module"])
def test_a_function_is_found_however_it_was_made(sweep, python, start):
    sweep.write("job.py", WAYS_TO_DEFINE)
    source = f"import os, sys; os.execv(sys.executable, [sys.executable, *{start}])"
    outcome = sweep(source, "--run-function", "train", python=python)
    assert outcome.stdout == "None\n"
    assert [run["status"] for run in outcome.runs] == [*["finished"] * 6, "failed", "finished"]


def test_marked_code_does_the_same_on_the_same_lines(sweep, python):
    """Every function of some large modules is marked, and they are then put to work."""
    if is_at_least(python, "3.12"):
        pytest.skip("sys.monitoring needs no marks")
    source = f"""
        import importlib.util, runpy, sys, traceback, types
        add_mark = runpy.run_path({str(SOURCE_OF_MARKS)!r})["add_mark"]

        def mark_all(code):
            inner = [mark_all(c) if type(c) is types.CodeType else c for c in code.co_consts]
            code = code.replace(co_consts=tuple(inner))
            if not code.co_flags & 1:
                return code
            marked = add_mark(code)
            assert marked != code and add_mark(marked) is marked
            return marked

        def load(name, change):
            spec = importlib.util.find_spec(name)
            module = importlib.util.module_from_spec(spec)
            exec(change(spec.loader.get_code(name)), vars(module))
            return module

        def work(change):
            names = "difflib", "argparse", "_pydecimal", "contextlib", "tokenize"
            difflib, argparse, decimal, contextlib, tokenize = (load(n, change) for n in names)
            lines = open(difflib.__file__).readlines()[:700:7]
            events = []
            def trace(frame, event, _):
                events.append((frame.f_code.co_name, event, frame.f_lineno))
                return trace
            sys.settrace(trace)
            results = [list(difflib.ndiff(lines[:6], lines[3:9])), str(decimal.Decimal(2).ln())]
            results += map(tuple, tokenize.generate_tokens(iter(["if x:\\n", " 'y'\\n"]).__next__))
            parser = argparse.ArgumentParser(exit_on_error=False)
            parser.add_argument("-n", type=int)
            try:
                with contextlib.ExitStack() as stack:
                    stack.enter_context(contextlib.contextmanager(lambda: (yield))())
                    parser.parse_args(["-n", "x"])
            except argparse.ArgumentError as error:
                sys.settrace(None)
                results += traceback.format_exception(error)
            return results, events

        work(lambda code: code)  # Fills the caches of re and gettext.
        plain, marked = work(lambda code: code), work(mark_all)
        print(plain[0] == marked[0], plain[1] == marked[1], len(plain[1]) > 1000)
    """
    outcome = sweep.plain(source, python=python)
    assert outcome.stdout == "True True True\n", outcome.stderr


def test_a_function_that_is_typed_at_the_prompt(sweep, python):
    source = r"""
        import subprocess, sys
        typed = "import device\ndef train(): device.free(device.alloc(2))\n\ntrain()\ntrain()\n"
        subprocess.run([sys.executable, "-i"], input=typed, text=True)
    """
    assert len(sweep(source, "--run-function", "train", python=python).runs) == 2


def test_a_function_that_is_compiled_or_pickled(sweep):
    source = """
        import subprocess, sys, cloudpickle, torch

        def train(x):
            y = x.sin()
            torch._dynamo.graph_break()
            return y.cos()

        graphs = []
        compiled = torch.compile(train, backend=lambda graph, _: graphs.append(graph) or graph)
        x = torch.ones(1 << 19)
        print(all(torch.equal(compiled(x), x.sin().cos()) for _ in range(3)), len(graphs))

        def train(x):
            return x + 1

        elsewhere = [sys.executable, "-c", "import pickle; print(pickle.load(open(0, 'rb'))(1))"]
        sys.stdout.flush()
        subprocess.run(elsewhere, input=cloudpickle.dumps(train), env={})
    """
    outcome = sweep(source, "--run-function", "train")
    assert (outcome.stdout, len(outcome.runs)) == ("True 2\n2\n", 3)
