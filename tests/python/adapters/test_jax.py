"""JAX's arrays are found by a census, with no setting: on the CPU, and in a GPU's default arena."""

import importlib.util

import pytest

from support.releases import releases
from support.remedies import check_remedy

MIB = 1 << 20


@pytest.fixture(params=["cpu", pytest.param("device", marks=pytest.mark.gpu)])
def memory(request, sweep):
    if request.param == "cpu":
        flags = "--xla_force_host_platform_device_count=2"
        sweep.env.update(releases("jax"), JAX_PLATFORMS="cpu", XLA_FLAGS=flags)
    elif not importlib.util.find_spec("jax"):
        pytest.skip("jax is not installed")
    sweep.env.update(XLA_PYTHON_CLIENT_ALLOCATOR=None, XLA_PYTHON_CLIENT_MEM_FRACTION=0.05)
    return request.param


SWEEP = """
import time, gpuleak, jax, numpy
from jax._src import xla_bridge
from jax.sharding import Mesh, NamedSharding, PartitionSpec

with gpuleak.run():
    pass
print("started:", xla_bridge.backends_are_initialized())

def slowly(x):  # It is still running at each boundary, and needs the GIL.
    time.sleep(0.05)
    return x

double = jax.jit(lambda x: jax.pure_callback(slowly, x, x) * 2)
update = jax.jit(lambda x: x + 1, donate_argnums=0)
spread = NamedSharding(Mesh(jax.devices()[:2], ("x",)), PartitionSpec("x"))
finished, aliases, parts = [], [], []
for _ in range(5):
    with gpuleak.run():
        weights = update(double(jax.device_put(numpy.ones(1 << 20, "float32"))))  # allocates
        finished.append(weights)
        finished.append(jax.device_put(weights, may_alias=True))
        parts.append(jax.device_put(numpy.ones(1 << 19, "float32"), spread))
print("sum:", float(weights.sum()))
"""

LOOP = """
import sys, jax, numpy

data = [jax.device_put(numpy.full((256, 256), i, "float32")) for i in range(100)]
step = jax.jit(lambda w, x: (w + x, (w + x).mean(), w * x))
weights, losses, outputs = data[0], [], []
for i in range(300):
    weights, loss, output = step(weights, data[i % 100])
    losses.append(loss)
    if sys.argv[1] == "leak":
        outputs.append(output)
"""

CLEARED = """
import gc, weakref, gpuleak, jax, numpy
from jax.extend.backend import clear_backends, get_backend

def make():
    return jax.device_put(numpy.ones(1 << 20, "float32")).block_until_ready()

with gpuleak.run():
    early = make()
client, kept = weakref.ref(get_backend()), []
del early
clear_backends()
gc.collect()
print("freed:", client() is None)
for number in range(5):
    with gpuleak.run():
        kept.append(make())
    if number == 1:  # These two keep their client.
        clear_backends()
"""


def test_cleared_backends_are_freed_and_later_leaks_are_found(sweep):
    sweep.env.update(releases("jax"), JAX_PLATFORMS="cpu")
    outcome = sweep(CLEARED, "--fail-on-leak")
    assert (outcome.exit_code, outcome.stdout) == (23, "freed: True\n")
    (leak,) = outcome.findings("leak")
    assert (leak["held_by"][0], leak["bytes"]) == ("__main__.kept", 20 * MIB)


def test_what_runs_keep_is_counted_once_and_named(sweep, memory):
    outcome = sweep(SWEEP, "--fail-on-leak", timeout=60)
    assert outcome.stdout == f"started: False\nsum: {3.0 * MIB}\n"
    assert outcome.exit_code == 23 and outcome.report["unjudged_because"] == []
    finished, parts = outcome.findings("leak")
    assert (finished["held_by"][0], finished["bytes"]) == ("__main__.finished", 20 * MIB)
    assert (parts["held_by"][0], parts["bytes"]) == ("__main__.parts", 10 * MIB)
    assert "Could not" not in outcome.stderr and "pins_bytes" not in finished
    assert finished["memory"] == memory and parts["also_held_by"] == []
    assert SWEEP.splitlines()[finished["allocated_at"][0]["line"]].endswith("# allocates")
    assert ("jax.device_get()" in finished["advice"]) == (memory == "device")
    assert ".cpu()" not in finished["advice"]


def test_growth_in_a_plain_loop_is_found(sweep, memory):
    outcome = sweep(LOOP, "--fail-on-leak", args=["leak"])
    (leak,) = outcome.findings("leak")
    assert (outcome.exit_code, leak["within_run"], leak["memory"]) == (23, True, memory)
    assert leak["held_by"][0] == "__main__.outputs"
    assert leak["bytes"] == pytest.approx(75 * MIB, rel=0.05)


def test_a_healthy_loop_over_loaded_data_passes(sweep, memory):
    outcome = sweep(LOOP, "--fail-on-leak", args=["clean"])
    assert (outcome.exit_code, outcome.report["unjudged_because"]) == (0, []), outcome
    assert outcome.findings("kept")[0]["held_by"][0] == "__main__.data"
    (peak,) = outcome.report["peaks"]
    assert peak["sampled"] and 25 * MIB <= peak["bytes"] <= 28 * MIB


CONSTRUCTED = """
import sys, jax, jax.numpy as jnp

class Layer:
    def __init__(self, key):
        self.weight = jax.random.normal(key, (512, 512))
        self.bias, self.gain = jnp.zeros(512), jnp.ones(512) * 2

kept = []
for seed in range(40):
    kept.append(Layer(jax.random.key(seed)))
"""


def test_objects_from_a_constructor_pile_up_though_its_first_call_compiles(sweep):
    sweep.env.update(releases("jax"), JAX_PLATFORMS="cpu")
    (leak,) = sweep(CONSTRUCTED).findings("leak")
    assert leak["held_by"][0] == "__main__.kept"
    assert leak["bytes"] == pytest.approx(40 * MIB, rel=0.05)
    routed = CONSTRUCTED + "print(kept[len(sys.argv)].weight.sum())"
    assert sweep(routed, "--fail-on-leak").exit_code == 0


PYTREE = """
import dataclasses, jax, jax.numpy as jnp

@jax.tree_util.register_dataclass
@dataclasses.dataclass
class Stack:
    blocks: list

@jax.tree_util.register_pytree_node_class
class Layer:
    def __init__(self, key):
        self.weight = jax.random.normal(key, (512, 512))
        self.bias, self.gain = jnp.zeros(512), jnp.ones(512) * 2
    def tree_flatten(self):
        return (self.weight, self.bias, self.gain), None
    def tree_unflatten(*_):
        raise NotImplementedError

model = Stack([])
for seed in range(24):
    model.blocks.append(Layer(jax.random.key(seed)))
print(sum(leaf.size for leaf in jax.tree.leaves(model)))
"""


def test_layers_that_are_read_only_as_a_pytree_pass(sweep):
    sweep.env.update(releases("jax"), JAX_PLATFORMS="cpu")
    assert sweep(PYTREE, "--fail-on-leak").exit_code == 0


TRIALS = """
import jax, numpy

@jax.jit
def step(weights, moments):
    return weights + 1, [moment + weights for moment in moments]

def train():
    weights = jax.device_put(numpy.ones(1 << 19, "float32"))
    moments = [weights] * 3
    for _ in range(30):
        weights, moments = jax.block_until_ready(step(weights, moments))
    return weights

kept = []
for _ in range(8):
    kept.append(train())
"""


def test_kept_weights_are_found_though_one_step_also_makes_each_trials_state(sweep):
    sweep.env.update(releases("jax"), JAX_PLATFORMS="cpu")
    (leak,) = sweep(TRIALS).findings("leak")
    assert leak["held_by"][0] == "__main__.kept"
    replaced = TRIALS.replace("kept.append(train())", "kept[:] = [train()]")
    assert sweep(replaced, "--fail-on-leak").exit_code == 0


NNX = """
import gpuleak, jax
from flax import nnx

class Block(nnx.Module):
    def __init__(self, rngs):
        self.linear, self.norm = nnx.Linear(512, 512, rngs=rngs), nnx.LayerNorm(512, rngs=rngs)

class Net(nnx.Module):
    def __init__(self, depth):
        rngs = nnx.Rngs(0)
        self.blocks = nnx.List([Block(rngs) for _ in range(depth)])
    def __call__(self):
        rows = jax.numpy.ones((16, 512))
        for block in self.blocks:
            rows = block.norm(block.linear(rows))
        return float(rows.sum())
"""
BUILT_LAST = "model = Net(4)\nmodel()\nteacher = Net(32)"
EVER_DEEPER = """
for depth in range(1, 20, 3):
    with gpuleak.run():
        model = Net(depth)
        model()
"""
ADDED_TO = """
class Session:  # Not the model's own constructor.
    def __init__(self, seed):
        model.blocks.append(Block(nnx.Rngs(seed)))
        model()

model = Net(1)
for seed in range(30):
    Session(seed)
"""


HANDED_ON = """
class Predictor(nnx.Module):
    def __init__(self, name, loaded):
        loaded[name] = Net(1)
        self.loaded = nnx.data(loaded)

model = Predictor(0, {})
for name in range(1, 8):
    with gpuleak.run():
        model = Predictor(name, model.loaded)
"""


@pytest.mark.parametrize("job", [BUILT_LAST, EVER_DEEPER], ids=["built last", "ever deeper"])
def test_one_nnx_model_is_no_leak(sweep, job):
    sweep.env.update(releases("flax", "jax"), JAX_PLATFORMS="cpu")
    assert sweep(NNX + job, "--fail-on-leak").exit_code == 0


@pytest.mark.parametrize("job", [ADDED_TO, HANDED_ON], ids=["added to", "handed on"])
def test_an_nnx_model_that_gains_weights_is_a_leak(sweep, job):
    sweep.env.update(releases("flax", "jax"), JAX_PLATFORMS="cpu")
    (leak,) = sweep(NNX + job).findings("leak")
    assert leak["held_by"][0] == "__main__.model"
    assert leak["contains"][0]["what"].endswith(" weights")


KERAS = """
import keras, numpy

rows, kept = numpy.ones((8, 512), "float32"), []
for _ in range(4):
    model = keras.Sequential([keras.Input((512,)), keras.layers.Dense(512, use_bias=False)])
    model.compile("adam", "mse")
    model.fit(rows, rows, verbose=0)
    kept.append(model)
"""


def test_a_keras_models_weights_are_told_from_its_optimizers_state(sweep):
    sweep.env.update(releases("jax"), JAX_PLATFORMS="cpu", KERAS_BACKEND="jax")
    (leak,) = sweep(KERAS, env={"KERAS_HOME": sweep.folder / "keras"}).findings("leak")
    for what, size in ("weights", 4 * MIB), ("optimizer state", 8 * MIB):
        parts = [part["bytes"] for part in leak["contains"] if part["what"].endswith(what)]
        assert sum(parts) == pytest.approx(size, rel=0.01)


STATIC = """
import functools, jax, numpy

class Config:
    def __init__(self, i):
        self.table = jax.device_put(numpy.full((512, 512), i, "float32"))

@functools.partial(jax.jit, static_argnums=0)
def step(config):
    return config.table + 1

for i in range(12):
    print(step(Config(i)).is_fully_addressable)
    # remedy
"""


def test_executables_that_pile_up_under_a_static_argument(sweep):
    sweep.env.update(releases("jax"), JAX_PLATFORMS="cpu")
    before = sweep(STATIC, "--fail-on-leak")
    (leak,) = before.findings("leak")
    assert leak["stored_at"]["line"] == 7
    (line,) = (each.strip() for each in leak["advice"].split("\n") if each.startswith("    "))
    check_remedy("JAX", before, sweep(STATIC.replace("# remedy", line), "--fail-on-leak"))


LATE = """
import jax, numpy

step = jax.jit(lambda w: (w + 1, w * 2))
weights = jax.device_put(numpy.ones(1 << 16, "float32"))
{start}
for i in range(2100):
    weights, output = jax.block_until_ready(step(weights))
    if {when}:
        {keep}
"""
LISTED = {"start": "outputs = []", "keep": "outputs.append(output)"}
BELOW_MARK = {
    "start": "outputs, data = [], jax.numpy.zeros(1 << 26, 'uint8')",
    "keep": "data = outputs.append(output)",
}
JOINED = {
    "start": "outputs = weights + 1",
    "keep": "outputs = jax.numpy.concatenate([outputs, output]).block_until_ready()",
}


@pytest.mark.parametrize(
    ("when", "how"),
    [("i >= 2000", LISTED), ("i >= 1920 and i % 8 == 0", JOINED), ("i >= 1900", BELOW_MARK)],
    ids=["a list", "one array", "below what was once live"],
)
def test_a_leak_that_begins_late_in_a_steady_job(sweep, when, how):
    sweep.env.update(releases("jax"), JAX_PLATFORMS="cpu")
    (leak,) = sweep(LATE.format(when=when, **how), "--fail-on-leak").findings("leak")
    assert leak["held_by"][0] == "__main__.outputs"
