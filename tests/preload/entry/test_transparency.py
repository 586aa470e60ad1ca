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
        import os, sys, threading, time, device

        def churn(depth):
            if depth:
                return churn(depth - 1)
            device.use()
            while True:
                device.free(device.alloc(0.01))

        threads = [threading.Thread(target=churn, args=[n * 9], daemon=True) for n in range(4)]
        for thread in threads:
            thread.start()
        time.sleep(0.02)
        print("done")

        # Python 3.10 reads its freed interpreter if a thread still waits for the GIL at the end.
        class Linger:
            tasks = [f"/proc/self/task/{thread.native_id}" for thread in threads]

            def __del__(self, sleep=time.sleep, access=os.access):
                for task in self.tasks:
                    while access(task, 0):
                        sleep(0.01)

        if sys.version_info < (3, 11):
            time.linger = Linger()
    """
    for _ in range(5):
        outcome = sweep.preloaded(source, python=[python, "-X", "dev"])
        assert (outcome.exit_code, outcome.stdout) == (0, "done\n")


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
