"""TensorFlow and Keras on the CPU, with no setting. `scripts/test --matrix` repeats it on 2.15."""

import os
import textwrap
from pathlib import Path

import pytest

from support.forked import run_forked
from support.releases import releases
from support.remedies import check_remedy
from support.sweep import Sweep
from support.wandb_server import Run, hurried

KIB, MIB = 1 << 10, 1 << 20
RELEASE = os.environ.get("GPULEAK_TEST_TENSORFLOW", "tensorflow")
IS_NEWEST = RELEASE == "tensorflow"
IMPORTS = "tensorflow,keras,gpuleak._holders"

HEAD = """\
import gc, os, keras, numpy, tensorflow as tf
rows = numpy.ones((16, 512), "float32")
def build(optimizer="sgd"):
    model = keras.Sequential([keras.Input((512,)), keras.layers.Dense(512, use_bias=False)])
    model.compile(optimizer, "mse")
    return model
"""

COUNTED = """
import _gpuleak, time
os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
def agree():
    used = tf.config.experimental.get_memory_info("CPU:0")["current"]
    return used == _gpuleak.tensor_bytes(-1, "TensorFlow") > 1 << 20
model = build()
for _ in range(2):
    model.fit(rows, rows, 8, verbose=0)
    kept = tf.function(tf.tanh, jit_compile=True)(tf.ones((300, 301)))
    print(any(agree() or time.sleep(0.01) for _ in range(6000)))  # Threads may still be freeing.
"""

TAPE = """
weights = tf.Variable(tf.ones((256, 256)) / 256)
def step(tape):
    loss = tf.reduce_sum(tf.tanh(weights @ weights))
    with tape.stop_recording():
        return float(tape.gradient(loss, weights)[0, 0])
"""

TRACES = """
class Batch:
    def __init__(self):
        self.rows = tf.ones((256, 256)) * 2
@tf.function
def total(batch):
    return tf.reduce_sum(getattr(batch, "rows", batch))
for _ in range(16):
    print(float(total(Batch())))  # stores
"""

CONSTANTS = """
@tf.function
def total(x, n):
    return tf.reduce_sum(x * numpy.full((256, 256), n, "float32"))
for n in range(2, 18):
    print(float(total(tf.ones((256, 256)), n)))
    # remedy
"""

SHARED_STEP = """
import gpuleak
def update(model, optimizer):
    optimizer.apply_gradients(zip(model.weights, model.weights))
step = tf.function(update)
def train(step):
    # before
    model, optimizer = build(), keras.optimizers.Adam()
    optimizer.build(model.weights)
    step(model, optimizer)
    print(int(optimizer.iterations.numpy()))
    # remedy
for _ in range(4):
    with gpuleak.run():
        train(step)
        gc.collect()
"""

LOCAL_STEP = """
def main():
    step = tf.function(lambda net, optimizer: optimizer.apply_gradients(zip(*[net.weights] * 2)))
    for _ in range(8):
        model, optimizer = build(), keras.optimizers.Adam()
        optimizer.build(model.weights)
        for _ in range(10):
            step(model, optimizer)
        del model, optimizer
        gc.collect()
main()
"""

CUSTOM_GRADIENT = """
earlier, number = tf.function(tf.nn.silu), tf.Variable(1.0)
earlier(number)
def train():
    model = keras.Sequential([keras.Input((512,)), keras.layers.Dense(512, tf.nn.silu)])
    model.compile("adam", "mse")
    print(model.fit(rows, rows, verbose=0).epoch)
for _ in range(4):
    # before
    train()
    # remedy
    gc.collect()
with tf.GradientTape() as tape:  # What was traced before must keep its gradient.
    result = earlier(number)
print(float(tape.gradient(result, number)))
"""
NOTE_GRADIENTS = """\
    from tensorflow.python.framework.ops import gradient_registry
    known = set(gradient_registry.list())
"""
FORGET_GRADIENTS = """\
    for name in set(gradient_registry.list()) - known:
        if name.startswith('CustomGradient'): del gradient_registry._registry[name]
"""


def forgetting_gradients(script):
    return script.replace("    # before\n", NOTE_GRADIENTS).replace(
        "    # remedy\n", FORGET_GRADIENTS
    )


SESSION = """
tf.compat.v1.disable_eager_execution()
fed = tf.compat.v1.placeholder("float32", (256, 256))
session, doubled = tf.compat.v1.Session(), fed * 2
values = (numpy.random.default_rng(n).random((256, 256), "float32") for n in range(40))
"""

TOO_OLD = """
from gpuleak._adapters.tensorflow import HOOKS
tf.__version__ = "2.14.0"
HOOKS["tensorflow"](tf)
"""

SCRIPTS = {
    "gathered": SESSION
    + "print(numpy.stack([session.run(doubled, {fed: value}) for value in values]).shape)",
    "growing_graph": SESSION
    + "for value in values:\n    print(session.run(tf.constant(value) * 2).sum())",
    "fed_graph": SESSION
    + "for value in values:\n    print(session.run(doubled, {fed: value}).sum())",
    "old_and_idle": TOO_OLD,
    "old_and_used": TOO_OLD + "tf.ones(9) + 1",
    "numbered": """
        from gpuleak._adapters.tensorflow import _devices
        from tensorflow.python.eager.context import Context, PhysicalDevice
        gpus = [PhysicalDevice(f"/physical_device:GPU:{n}", "GPU") for n in range(3)]
        context = Context()
        context._physical_devices, context._memory_growth_map = gpus, dict.fromkeys(gpus)
        context._pluggable_devices = []
        context.set_visible_devices([gpus[2], gpus[0]])
        print(context._compute_gpu_options().visible_device_list, _devices(context))
    """,
    "counted": COUNTED,
    "miscounted": """
        import ctypes
        os.environ["TF_CPU_ALLOCATOR_USE_BFC"] = "true"
        ones = tf.ones(9) + 1
        library = ctypes.CDLL(os.path.dirname(tf.__file__) + "/libtensorflow_framework.so.2")
        library._ZN3tsl13cpu_allocatorEi.restype = ctypes.c_void_p
        arena, size = ctypes.c_void_p(library._ZN3tsl13cpu_allocatorEi(-1)), ctypes.c_size_t(256)
        unhooked = library._ZN3tsl12BFCAllocator11AllocateRawEmmRKNS_20AllocationAttributesE
        unhooked(arena, size, size, (ctypes.c_size_t * 8)())
    """,
    "threads": """
        import threading
        both = threading.Barrier(2)
        def meet():
            return both.wait() * 0
        def make(width):  # Each allocates on TensorFlow's threads while the other call is open.
            @tf.function
            def compute():
                zero = tf.py_function(meet, [], tf.int32)
                made = [tf.fill((width + zero, 256), value) for value in (1.0, 2.0)]
                with tf.control_dependencies(made):
                    return made, tf.py_function(meet, [], tf.int32)
            return compute.get_concrete_function()
        tf.config.threading.set_inter_op_parallelism_threads(4)
        wide, narrow, first, second = make(256), make(64), [], []
        def serve_first():
            for _ in range(24):
                first.append(wide())
        def serve_second():
            for _ in range(24):
                second.append(narrow())
        other = threading.Thread(target=serve_second)
        other.start()
        serve_first()
        other.join()
    """,
    "training": """
        model, optimizer = build(), keras.optimizers.Adam()
        @tf.function
        def step(x):
            with tf.GradientTape() as tape:
                out = model(x)
            weights = model.trainable_variables
            optimizer.apply_gradients(zip(tape.gradient(out, weights), weights))
            return out
        def train():
            outputs = []
            for _ in range(100):
                outputs.append(step(rows))  # stores
            return tf.add_n(outputs)
        train()
    """,
    "healthy": """
        data = tf.data.Dataset.range(80).map(lambda _: (tf.random.normal((32, 512)),) * 2)
        model = build("adam")
        model.fit(data.cache().shuffle(30).prefetch(4), verbose=0)
        print(model.predict(numpy.ones((2048, 512), "float32"), verbose=0).shape)
    """,
    "iterators": """
        import gpuleak
        data = tf.data.Dataset.range(64).map(lambda _: tf.random.normal((128, 512))).shuffle(4)
        begun = []
        for _ in range(4):
            with gpuleak.run():
                begun.append(iter(data))  # stores
                next(begun[-1])
    """,
    "server": """
        import _gpuleak
        model, before = build(), _gpuleak.backward_passes()
        for _ in range(3):
            model(rows)
        print(_gpuleak.backward_passes() - before)
    """,
    "tuner": """
        import keras_tuner
        class Tuner(keras_tuner.GridSearch):
            def run_trial(self, trial):
                if trial.hyperparameters.Choice("width", [1, 2, 3]) == 2:
                    raise keras_tuner.errors.FailedTrialError
                keras.backend.clear_session()
                gc.collect()
                return build().fit(rows, rows, verbose=0).history["loss"][0]
        Tuner(directory="tuner-results").search()
    """,
    "tape": TAPE
    + "with tf.GradientTape(persistent=True) as tape:  # stores\n"
    + "    for _ in range(30):\n        print(step(tape))\n",
    "new_tapes": TAPE
    + "for _ in range(30):\n"
    + "    with tf.GradientTape(persistent=True) as tape:\n        print(step(tape))\n",
    "traces": TRACES,
    "one_trace": TRACES.replace("Batch()))", "Batch().rows))"),
    "shared_step": SHARED_STEP,
    "own_steps": (str if IS_NEWEST else forgetting_gradients)(
        SHARED_STEP.replace("    train(step)", "    train(tf.function(update))")
    ),
    "local_step": LOCAL_STEP,
    "custom_gradient": CUSTOM_GRADIENT,
    "forgotten": forgetting_gradients(CUSTOM_GRADIENT),
    "constants": CONSTANTS,
    "cleared": CONSTANTS.replace("# remedy", "keras.backend.clear_session()"),
}


def whole(script):
    return HEAD + textwrap.dedent(script).lstrip("\n")


def storing_line(name):
    lines = whole(SCRIPTS[name]).splitlines()
    return next(at for at, line in enumerate(lines, 1) if line.endswith("# stores"))


def with_tensorflow(sweep, *others, **variables):
    programs = str(Path(__file__).with_name("programs"))
    path = [releases(RELEASE, *others)["PYTHONPATH"], programs, sweep.env.get("PYTHONPATH")]
    sweep.env.update(PYTHONPATH=os.pathsep.join(filter(None, path)), OMP_NUM_THREADS=1)
    sweep.env.update(KERAS_HOME=sweep.folder / "keras")
    sweep.env.update({"KERAS_BACKEND": "tensorflow", "TF_ENABLE_ONEDNN_OPTS": 0, **variables})
    return sweep


@pytest.fixture(scope="module")
def scripts(tmp_path_factory):
    sweep = with_tensorflow(Sweep(tmp_path_factory.mktemp("scripts")))
    yield run_forked(sweep, IMPORTS, {name: whole(text) for name, text in SCRIPTS.items()})
    sweep.close()


def assert_counts_agree(outcome):
    assert (outcome.exit_code, outcome.stdout) == (0, "True\nTrue\n"), outcome
    checks = [record for record in outcome.records if record["type"] == "check"]
    assert any(check["allocated"] > MIB for check in checks)  # None is made while a thread frees.
    assert all(check["tracked"] == check["allocated"] for check in checks)


def test_the_count_is_tensorflows_at_every_boundary(scripts):
    assert_counts_agree(scripts["counted"])


def test_a_count_that_differs_is_unjudged(scripts):
    outcome = scripts["miscounted"]
    (reason,) = outcome.report["unjudged_because"]
    assert outcome.exit_code == 24 and "but TensorFlow counts" in reason


def test_each_threads_function_has_its_own_stack(scripts):
    found = [
        (leak["held_by"][0], leak["allocated_at"][0]["function"], round(leak["bytes"] / MIB))
        for leak in scripts["threads"].findings("leak")
    ]
    assert found == [("__main__.first", "serve_first", 12), ("__main__.second", "serve_second", 3)]


def test_what_a_compiled_step_returns_is_told_from_its_weights(scripts):
    (leak,) = scripts["training"].findings("leak")
    assert leak["bytes_per_step"] == pytest.approx(32 * KIB, rel=0.02)
    assert leak["stored_at"]["line"] == storing_line("training")
    assert leak["allocated_inside"][0]["function"].endswith("dense/MatMul")


def test_a_pipelines_buffers_and_predictions_pass(scripts):
    outcome = scripts["healthy"]
    assert (outcome.exit_code, outcome.stdout, len(outcome.runs)) == (0, "(2048, 512)\n", 1)
    assert outcome.report["blind_spots"] == []
    parts = {part["what"]: part["bytes"] for part in outcome.report["peaks"][0]["contains"]}
    assert parts["weights"] >= MIB and parts["optimizer state"] >= 2 * MIB
    assert "torch" not in outcome.stderr


def test_an_iterator_holds_its_buffer(scripts):
    (leak,) = scripts["iterators"].findings("leak")
    assert leak["held_by"][0] == "__main__.begun" and "GPU" not in leak["advice"]
    assert leak["stored_at"]["line"] == storing_line("iterators")


def test_each_call_of_a_model_is_a_pass(scripts):
    """Or models that a server loads and keeps would be taken for its set-up."""
    assert scripts["server"].stdout == "3\n"


def test_a_tuners_trials_are_the_runs(scripts):
    outcome = scripts["tuner"]
    assert outcome.exit_code == 0, outcome
    assert [(run["params"]["width"], run["status"]) for run in outcome.runs] == [
        (1, "finished"),
        (2, "failed"),
        (3, "finished"),
    ]


def test_a_tape_around_the_loop(scripts):
    (leak,) = scripts["tape"].findings("leak")
    assert "new tape in each step" in leak["advice"]
    assert leak["stored_at"]["line"] == storing_line("tape")
    check_remedy("`GradientTape`", scripts["tape"], scripts["new_tapes"])


def test_traces_that_capture_their_arguments(scripts):
    (leak,) = scripts["traces"].findings("leak")
    assert "Pass it tensors" in leak["advice"] and leak["held_by"][0] == "__main__.total"
    check_remedy("`tf.function`", scripts["traces"], scripts["one_trace"])


def test_a_step_that_is_traced_for_each_model_keeps_its_variables(scripts):
    (leak,) = scripts["shared_step"].findings("leak")
    assert leak["held_by"][0] == "__main__.step" and "new tf.function for each" in leak["advice"]
    assert leak["contains"][0]["what"] == "variables (weights or optimizer state)"
    check_remedy("`tf.function`", scripts["shared_step"], scripts["own_steps"])


def test_no_trace_is_to_be_emptied_by_hand(scripts):
    leaks = scripts["local_step"].findings("leak")
    words = "new tf.function for each" if IS_NEWEST else "Keras 2's optimizers"
    assert any(words in leak["advice"] for leak in leaks)
    assert ".clear()" not in scripts["local_step"].stderr


def test_custom_gradients_keep_the_optimizers_state(scripts):
    """To empty their registry, as for any other library's, would end all training."""
    (leak,) = scripts["custom_gradient"].findings("leak")
    assert FORGET_GRADIENTS in leak["advice"] + "\n" and ".clear()" not in leak["advice"]
    assert leak["bytes_per_run"] == pytest.approx(3 * MIB, rel=0.02)
    check_remedy("`tf.custom_gradient`", scripts["custom_gradient"], scripts["forgotten"])


def test_constants_that_only_tensorflow_holds(scripts):
    (leak,) = scripts["constants"].findings("leak")
    assert "keras.backend.clear_session()" in leak["advice"]
    check_remedy("TensorFlow's kernels", scripts["constants"], scripts["cleared"])


def test_a_sessions_results_are_held_through_numpy(scripts):
    outcome = scripts["gathered"]
    assert (outcome.exit_code, outcome.stdout) == (0, "(40, 256, 256)\n"), outcome


def test_a_sessions_graph_that_grows(scripts):
    (leak,) = scripts["growing_graph"].findings("leak")
    assert "through a placeholder" in leak["advice"]
    check_remedy("`tf.compat.v1.Session`", scripts["growing_graph"], scripts["fed_graph"])


def test_an_old_release_matters_only_if_it_is_used(scripts):
    """transformers imports it in a PyTorch job."""
    assert "older than 2.15" in scripts["old_and_used"].stderr
    assert "older than 2.15" not in scripts["old_and_idle"].stderr


def test_gpus_are_numbered_as_tensorflow_does(scripts):
    assert scripts["numbered"].stdout == "0,2 {-1: ['CPU:0'], 0: ['GPU:0'], 2: ['GPU:1']}\n"


SWEEP = """
import wandb
histories = []
def train():
    with wandb.init():
        # first
        histories.append(build("adam").fit(rows, rows, verbose=0))
wandb.agent("SWEEP", train, count=4)
print(len(histories))
"""


@pytest.mark.skipif(not IS_NEWEST, reason="wandb needs a later protobuf than 2.15 allows")
def test_a_wandb_sweep_that_keeps_its_histories(sweep, wandb_server):
    repaired = SWEEP.replace("verbose=0))", "verbose=0).history)").replace(
        "# first", "gc.collect()"
    )
    programs = {}
    for name, text in (("keeps", SWEEP), ("repaired", repaired)):
        path = wandb_server.add_sweep({"method": "grid"}, [Run(f"{name}{n}") for n in range(4)])
        programs[name] = hurried(whole(text.replace("SWEEP", path)))
    before, after = run_forked(with_tensorflow(sweep), f"{IMPORTS},wandb", programs).values()
    assert (before.exit_code, after.exit_code, len(after.runs)) == (23, 0, 4)
    assert [run["id"] for run in before.runs] == [f"keeps{n}" for n in range(4)]
    (leak,) = before.findings("leak")
    assert leak["held_by"][0] == "__main__.histories"
    assert leak["bytes_per_run"] == pytest.approx(3 * MIB, rel=0.02)
    assert [path[0] for path in leak["also_held_by"]] == ["Sequential"]  # In its own cycle.
    assert ".history" in leak["advice"] and "gc.collect()" in leak["advice"]
    check_remedy("Keras's `History`", before, after, output=r"(?m)^\d$")


BESIDE = """
import gpuleak, jax, torch
ours, arrays, tensors = [], [], []
for _ in range(4):
    with gpuleak.run():
        ours.append(tf.ones((1024, 1024)) + 1)  # Large enough for oneDNN's arena.
        arrays.append(jax.device_put(numpy.ones(1 << 19, "float32")).block_until_ready())
        tensors.append(torch.ones(1 << 18))
"""

ON_GPU = """
import device, gpuleak
from tensorflow_arena import Arena
device.use(1)
arena, kept = Arena(64), []
arena.give_back(arena.take(1))
device.use(0)
for _ in range(4):
    with gpuleak.run():
        arena.give_back(arena.take(8))
        kept.append(arena.take(2))
arena.take(61, is_needed=False)
arena.take(60)
tf.errors.ResourceExhaustedError(None, None, "As the operation would raise.")
os._exit(0)  # So that nothing later can explain it.
"""


@pytest.fixture
def with_onednn(sweep, stand_in):
    """JAX needs a later NumPy than 2.15 allows."""
    with_tensorflow(sweep, *["jax"] * IS_NEWEST, TF_ENABLE_ONEDNN_OPTS=1, JAX_PLATFORMS="cpu")
    programs = {"counted": COUNTED, "on_gpu": ON_GPU} | ({"beside": BESIDE} if IS_NEWEST else {})
    return run_forked(sweep, IMPORTS, {name: whole(text) for name, text in programs.items()})


def test_onednn_and_other_frameworks_and_an_arena_on_a_gpu(with_onednn):
    assert_counts_agree(with_onednn["counted"])

    outcome = with_onednn["on_gpu"]
    (leak,) = outcome.findings("leak")
    assert (leak["memory"], leak["device"], leak["bytes_per_run"]) == ("device", 1, 2 * MIB)
    assert "pins_bytes" not in leak and outcome.report["unjudged_because"] == []
    assert "largest_holders" in [record["type"] for record in outcome.records]
    (failure,) = outcome.report["out_of_memory"]
    assert (failure["device"], failure["requested_bytes"]) == (1, 60 * MIB)

    if outcome := with_onednn.get("beside"):
        assert outcome.report["unjudged_because"] == []
        assert [(f["held_by"][0], f["bytes_per_run"]) for f in outcome.findings("leak")] == [
            ("__main__.ours", 4 * MIB),
            ("__main__.arrays", 2 * MIB),
            ("__main__.tensors", MIB),
        ]
