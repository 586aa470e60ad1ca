"""What differs between releases of PyTorch. scripts/test --matrix runs it on old ones."""

import importlib.util
import subprocess
from importlib.metadata import version
from pathlib import Path

from support.paths import built

RELEASE = tuple(map(int, version("torch").split(".")[:2]))


def test_autograds_thread_borrows_the_stack_of_backwards_caller(sweep, stand_in, tmp_path):
    torch = Path(importlib.util.find_spec("torch").origin).parent
    source = Path(__file__).with_name("idle_device.cpp")
    build = ["c++", "-std=c++20", "-w", "-shared", "-fPIC", f"-I{torch}/include", source]
    link = [f"-L{torch}/lib", "-lc10", "-o", tmp_path / "idle.so"]
    subprocess.run([*build, *link], check=True)
    program = """
        import ctypes, threading, device, gpuleak, torch
        ctypes.CDLL("./idle.so")
        class Idle(torch.Tensor):
            __torch_function__ = torch._C._disabled_torch_function_impl
            __torch_dispatch__ = classmethod(lambda *_: True)  # Asked if two sizes are the same.
        def idle():
            return Idle._make_wrapper_subclass(Idle, (1,), device="ve:0")
        class Leaky(torch.autograd.Function):
            forward = staticmethod(lambda context, weight: idle())
            @staticmethod
            def backward(context, gradient):
                assert threading.current_thread() is not threading.main_thread()
                device.use()
                device.alloc(4)
        def train():
            Leaky.apply(torch.ones(1, requires_grad=True)).backward(idle())
        device.alloc(1)
        for _ in range(4):
            with gpuleak.run():
                train()
    """
    (leak,) = sweep(program).findings("leak")
    assert {"backward", "train"} <= {frame["function"] for frame in leak["allocated_at"]}


def test_no_caching_set_to_zero_is_read_as_this_release_reads_it(sweep, stand_in):
    program = f"""
        import ctypes, device, gpuleak, torch
        allocator = ctypes.CDLL("{built("tests/preload/hooks/libc10_cuda.so")}")
        for _ in range(4):
            with gpuleak.run():
                allocator.cached(ctypes.c_size_t(4 << 20), ctypes.c_size_t(512))
    """
    outcome = sweep(program, env={"PYTORCH_NO_CUDA_MEMORY_CACHING": "0"})
    blocks = [leak for leak in outcome.findings("leak") if leak["held_by"][0] == "native"]
    assert outcome.exit_code == 0 and len(outcome.runs) == 4
    assert len(blocks) == (RELEASE < (2, 7))


def test_a_cycle_fails_unless_the_release_is_said_to_be_too_old(sweep):
    program = """
        import gc, gpuleak, torch
        gc.disable()
        for _ in range(4):
            with gpuleak.run():
                cycle = [torch.ones(1 << 20)]
                cycle.append(cycle)
                del cycle
    """
    outcome = sweep(program, "--fail-on", "cycle", env={"CUDA_VISIBLE_DEVICES": ""})
    assert "pdate gpuleak" not in outcome.stderr
    if RELEASE < (2, 1):
        assert outcome.exit_code == 24 and "too old" in outcome.stderr
    else:
        assert outcome.exit_code == 23 and outcome.verdicts == ["cycle"]
