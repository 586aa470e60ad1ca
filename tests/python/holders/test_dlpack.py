"""What NumPy borrows from JAX through DLPack."""

from support.releases import releases

PROGRAM = """
import gpuleak, jax.numpy as jnp, numpy
frames = []
for number in range(4):
    with gpuleak.run():
        frames.append(numpy.from_dlpack(jnp.full(1 << 19, number, "float32")))
"""


def test_the_holder_of_the_numpy_array_is_named(sweep):
    outcome = sweep(PROGRAM, env={**releases("jax"), "JAX_PLATFORMS": "cpu"})
    (leak,) = outcome.findings("leak")
    assert (leak["held_by"][0], leak["bytes"]) == ("__main__.frames", 8 << 20), outcome
    assert not leak["also_held_by"] and "spawn" not in leak["advice"]


OWNED_BY_CAPSULES = """
import ctypes, device, gpuleak
new = ctypes.pythonapi.PyCapsule_New
new.restype, new.argtypes = ctypes.py_object, [ctypes.c_void_p] * 3
class Engine:
    def __init__(self, handle): self.handle = handle
    def close(self): pass
engines = []
for _ in range(5):
    with gpuleak.run():
        engines.append(Engine(new(device.alloc(8), None, None)))
"""


def test_a_capsule_may_own_a_block(sweep, stand_in, python):
    (leak,) = sweep([python, sweep.write("program.py", OWNED_BY_CAPSULES)]).findings("leak")
    assert leak["held_by"][0] == "__main__.engines"


def test_it_still_may_beside_jax(sweep, stand_in):
    folders = f"{releases('jax')['PYTHONPATH']}:{sweep.env['PYTHONPATH']}"
    outcome = sweep(f"import jax{OWNED_BY_CAPSULES}", env={"PYTHONPATH": folders})
    assert [leak["held_by"][0] for leak in outcome.findings("leak")] == ["__main__.engines"]
