"""What NumPy borrows from JAX through DLPack."""

import sys

import pytest

from support.releases import releases

PROGRAM = """
import gpuleak, jax.numpy as jnp, numpy
frames = []
for number in range(4):
    with gpuleak.run():
        frames.append(numpy.from_dlpack(jnp.full(1 << 19, number, "float32")))
"""


@pytest.mark.skipif(sys.version_info >= (3, 13), reason="the scan passes over untracked capsules")
def test_the_holder_of_the_numpy_array_is_named(sweep):
    outcome = sweep(PROGRAM, env={**releases("jax"), "JAX_PLATFORMS": "cpu"})
    (leak,) = outcome.findings("leak")
    assert (leak["held_by"][0], leak["bytes"]) == ("__main__.frames", 8 << 20), outcome
    assert not leak["also_held_by"] and "spawn" not in leak["advice"]
