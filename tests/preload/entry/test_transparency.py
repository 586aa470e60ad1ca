"""Programs behave the same with and without the preload."""

import pytest

from support.paths import LIBRARY, built

pytestmark = pytest.mark.ordinary_imports


def same(sweep, program, **keywords):
    """Runs it both ways, and returns the watched outcome."""
    plain = sweep.plain(program, **keywords)
    watched = sweep.preloaded(program, **keywords)
    assert (plain.exit_code, bool(plain.stdout)) == (0, True)
    assert (watched.exit_code, watched.stdout) == (0, plain.stdout)
    return watched


def unnoticed(sweep, program, **keywords):
    outcome = same(sweep, program, **keywords)
    assert outcome.stderr == sweep.outcomes[-2].stderr
    assert not outcome.out.exists()


@pytest.mark.parametrize("shell", ["sh", "bash"])
def test_a_shell_pipeline(sweep, shell):
    script = "seq 99999 | sort -r | head -3; (exit 7); echo $?; cd /proc/self; ls task | wc -l"
    unnoticed(sweep, [shell, "-c", script])


def test_git_and_gcc(sweep):
    sweep.write("main.c", "int main(void) { return 3; }")
    script = """
        set -e; rm -rf repo; git init -q repo; cd repo; cp ../main.c .; git add .
        git write-tree; gcc -O2 main.c; cksum a.out; ./a.out || echo $?
    """
    unnoticed(sweep, ["sh", "-c", script])


def test_a_program_built_with_address_sanitizer(sweep):
    sweep.write("main.c", '#include <stdio.h>\nint main(void) { puts("ran"); }')
    assert sweep.plain(["gcc", "-fsanitize=address", "main.c"]).exit_code == 0
    unnoticed(sweep, ["./a.out"])


def test_a_process_that_never_allocates_leaves_no_file(sweep):
    outcome = sweep.preloaded(["sh", "-c", "python3 -c 'import json' && ls -A"], out=False)
    assert (outcome.exit_code, outcome.stdout, outcome.stderr) == (0, "", "")
    assert list(sweep.folder.iterdir()) == []


def test_cpp_exceptions_keep_their_own_unwinder(sweep, stand_in):
    outcome = same(sweep, [built("tests/preload/entry/exceptions")])
    assert outcome.stdout.count("freed with 0") == 4
    assert outcome.report["result"] == "pass"


@pytest.mark.parametrize("ours_first", [True, False])
def test_a_library_that_relies_on_rtld_next(sweep, stand_in, ours_first):
    theirs = str(built("tests/preload/entry/libinterposer.so"))
    program = [built("tests/preload/entry/exceptions")]
    plain = sweep.plain(program, env={"LD_PRELOAD": theirs})
    both = [str(built(LIBRARY)), theirs][:: 1 if ours_first else -1]
    watched = sweep.preloaded(program, env={"LD_PRELOAD": ":".join(both)})
    assert "wrapped thrown" in plain.stdout
    assert (watched.exit_code, watched.stdout) == (0, plain.stdout)
    assert watched.report["result"] == "pass"


INTERPRETER_STATE = """
    import os, sys, warnings
    print(sys.path, sys.flags, sys.argv, warnings.filters, os.environ.get("PYTHONPATH"))
    print(sys.getprofile(), sys.gettrace(), sys.modules.get("sitecustomize"))
    print(sorted(set(sys.modules) - {"_gpuleak", "atexit"}))
"""


@pytest.mark.parametrize("flags", [[], ["-I"], ["-X", "dev", "-W", "error"], ["-S"]], ids=" ".join)
def test_python_with_its_flags(sweep, python, flags):
    unnoticed(sweep, INTERPRETER_STATE, python=[python, *flags])


@pytest.mark.parametrize("body", ["print('customised')", "raise ValueError('broken')"])
def test_the_real_sitecustomize_still_runs(sweep, python, body):
    folder = sweep.write("site/sitecustomize.py", body).parent
    unnoticed(sweep, INTERPRETER_STATE, python=python, env={"PYTHONPATH": folder})


def test_a_daemon_thread_that_allocates_during_shutdown(sweep, stand_in, python):
    source = """
        import threading, time, device

        def churn(depth):
            if depth:
                return churn(depth - 1)
            device.use()
            while True:
                device.free(device.alloc(0.01))

        for depth in range(4):
            threading.Thread(target=churn, args=[depth * 9], daemon=True).start()
        time.sleep(0.02)
        print("done")
    """
    for _ in range(5):
        outcome = sweep.preloaded(source, python=[python, "-X", "dev"])
        assert (outcome.exit_code, outcome.stdout) == (0, "done\n")


def test_daemon_threads_that_wait_for_the_gil_while_the_report_is_made(sweep, stand_in, python):
    source = """
        import ctypes, sys, threading, device

        def spin():
            start.wait()
            while True:
                pass

        device.alloc(1)
        sys.setswitchinterval(0.015)  # Longer than the interpreter takes to end.
        start = threading.Event()
        for _ in range(8):
            threading.Thread(target=spin, daemon=True).start()
        libc = ctypes.CDLL(None)
        libc.__cxa_atexit(libc.usleep, ctypes.c_long(60_000), None)  # As a long report would.
        start.set()
    """
    for _ in range(8):
        assert sweep.preloaded(source, python=[python, "-X", "dev"]).exit_code == 0


def test_a_thread_that_our_exit_held_up_gets_time_to_finish(sweep, stand_in, python):
    source = """
        import ctypes, glob, os, sys, threading, time, device, gpuleak

        def await_last_record(journal):
            libc = ctypes.PyDLL(None)  # Its calls keep the GIL.
            text = ctypes.create_string_buffer(1 << 16)
            while b'"exit"' not in text.value:
                libc.pread(journal, text, ctypes.c_size_t(len(text) - 1), ctypes.c_long(0))
            time.sleep(0.001)  # As a write would, with stdout's lock.
            os.write(1, b"had its turn")

        run = gpuleak.run()
        run.__enter__()  # It ends with the process, which then waits for a report.
        device.alloc(1)
        (path,) = glob.glob(os.environ["GPULEAK_OUT"] + "/*[0-9a-f].jsonl")
        journal = os.open(path, os.O_RDONLY)
        sys.setswitchinterval(0.001)
        threading.Thread(target=await_last_record, args=[journal], daemon=True).start()
    """
    # On a busy machine the thread may not run in that time.
    assert any(sweep(source, python=python).stdout == "had its turn" for _ in range(50))


def test_pytorch_in_forked_and_spawned_workers(sweep):
    source = """
        import multiprocessing, torch

        def square(n):
            return torch.full((1000,), float(n)).square().sum().item()

        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(square, range(5)))
            data = torch.utils.data.DataLoader(torch.arange(8), 2, num_workers=2)
            print([batch.tolist() for batch in data])
    """
    same(sweep, source)


def test_seeded_training_gives_the_same_losses(sweep, tmp_path):
    source = """
        import random, torch
        device = "cuda" if torch.cuda.is_available() else "cpu"

        def trial(compiled):
            torch.manual_seed(0)
            random.seed(0)
            model = torch.nn.Sequential(torch.nn.Linear(600, 600), torch.nn.GELU()).to(device)
            forward = torch.compile(model, fullgraph=True) if compiled else model
            optimizer = torch.optim.AdamW(model.parameters())
            for _ in range(3):
                loss = forward(torch.randn(8, 600, device=device)).square().mean()
                loss.backward()
                optimizer.step()
                print(loss.item().hex(), random.random())
            return model

        models = [trial(compiled) for compiled in (False, True, True, False)]
        print([dict(torch._dynamo.utils.counters[name]) for name in ("stats", "frames")])
    """
    env = {"GPULEAK_RUN_FUNCTION": "trial", "TORCHINDUCTOR_CACHE_DIR": tmp_path / "cache"}
    # Trying out each of the processor's vector extensions would take longer than all the rest.
    env |= {"TORCHINDUCTOR_COMPILE_THREADS": 1, "TORCHINDUCTOR_VEC_ISA_OK": 0}
    outcome = same(sweep, source, env=env, timeout=400)
    assert len(outcome.runs) == 4
    assert outcome.findings("leak")
