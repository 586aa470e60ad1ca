"""The program cannot tell that the agent is there: not by its collector, nor by PyTorch's API."""

import pytest

from support.paths import PYTHON_FOLDER

pytestmark = pytest.mark.ordinary_imports


def test_a_child_forked_during_a_search_has_its_collector_and_handlers(sweep, python):
    source = """
        import gc, os, signal, threading
        from gpuleak import _heap
        def handler(*_): pass
        def fork():
            if os.fork() == 0:
                print(gc.isenabled(), signal.getsignal(signal.SIGUSR1) is handler, flush=True)
                os._exit(0)
            os.wait()
        def search():
            assert not gc.isenabled()
            thread = threading.Thread(target=fork)
            thread.start()
            thread.join()
        signal.signal(signal.SIGUSR1, handler)
        _heap.quietly(search)
        print(gc.isenabled())
    """
    outcome = sweep.plain(source, python=python, env={"PYTHONPATH": PYTHON_FOLDER})
    assert outcome.stdout == "True True\nTrue\n"


def test_the_collector_is_off_until_the_last_of_two_searches_ends(sweep):
    source = """
        import gc, threading
        from gpuleak import _heap
        began, may_end = threading.Event(), threading.Event()
        first = threading.Thread(target=_heap.quietly, args=[lambda: (began.set(), may_end.wait())])
        first.start()
        began.wait()
        print(_heap.quietly(lambda: (may_end.set(), first.join(), gc.isenabled())[2]))
        print(gc.isenabled())
    """
    assert sweep.plain(source, env={"PYTHONPATH": PYTHON_FOLDER}).stdout == "False\nTrue\n"


def test_asking_why_sets_off_no_collection(sweep, python):
    source = """
        import gc, sys
        before = set(sys.modules)
        import gpuleak
        assert set(sys.modules) - before == {"gpuleak"}
        gc.collect()
        collections = []
        gc.callbacks.append(lambda *_: collections.append(1))
        gpuleak.why()
        print(len(collections), gc.isenabled())
    """
    outcome = sweep.plain(source, python=python, env={"PYTHONPATH": PYTHON_FOLDER})
    assert outcome.stdout == "0 True\n"


def test_pytorchs_methods_look_and_act_as_without_it(sweep):
    source = """
        import inspect, torch
        from torch.nn import Module
        from torch.optim import SGD, Optimizer
        for method in Module.eval, Module.load_state_dict, Module.__setstate__, Optimizer.__init__:
            print(inspect.getfullargspec(method)[:6])
        calls = []
        class Mode(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, function, types, args=(), kwargs=None):
                calls.append(function)
                return function(*args, **(kwargs or {}))
        with Mode():
            for _ in range(4):
                model = torch.nn.Linear(600, 600)
                Module.load_state_dict(self=model, state_dict=model.state_dict())
                Module.eval(self=model)
                Optimizer.__init__(self=SGD.__new__(SGD), params=model.parameters(), defaults={})
                model(torch.ones(600))
        print(len(calls))
    """
    outcome = sweep(source)
    assert (outcome.exit_code, len(outcome.runs)) == (0, 4)
    assert outcome.stdout == sweep.plain(source).stdout


@pytest.mark.usefixtures("stand_in")
@pytest.mark.parametrize(("value", "is_a_run"), [("0", False), ("1", True)])
def test_run_per_process_is_read_as_a_switch(sweep, value, is_a_run):
    source = "import _gpuleak, device; device.alloc(2); print(_gpuleak.process_is_a_run())"
    outcome = sweep(source, env={"GPULEAK_RUN_PER_PROCESS": value})
    assert (outcome.stdout, len(outcome.runs)) == (f"{is_a_run}\n", int(is_a_run))


def test_a_stored_exception_is_not_traced_through_a_wrapper_of_ours(sweep):
    source = """
        import torch, gpuleak
        errors = []
        for _ in range(4):
            with gpuleak.run():
                try:
                    torch.nn.Linear(1024, 1024).load_state_dict({})
                except RuntimeError as error:
                    errors.append(error)
    """
    (leak,) = sweep(source).findings("leak")
    assert "Module.load_state_dict()" in leak["held_by"]
