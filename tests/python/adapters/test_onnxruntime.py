"""ONNX Runtime's arenas cannot be seen into, and the report says so."""

import subprocess

from support.releases import releases
from support.stand_in import environment


def test_a_session_on_the_cpu_is_a_blind_spot(sweep):
    program = """
        import numpy, onnxruntime
        from onnxruntime.datasets import get_example
        session = onnxruntime.InferenceSession(get_example("sigmoid.onnx"))
        print(session.run(None, {"x": numpy.zeros((3, 4, 5), "f")})[0].mean())
    """
    outcome = sweep(program, env={**releases("onnxruntime"), "ORT_DISABLE_TELEMETRY": "1"})
    assert outcome.stdout == "0.5\n"
    assert any("ONNX Runtime" in text for text in outcome.report["blind_spots"]), outcome
    assert outcome.report["result"] == "unjudged" and "LD_PRELOAD" not in outcome.stderr


def test_importing_it_is_no_blind_spot(sweep, stand_in):
    path = releases("onnxruntime")["PYTHONPATH"] + ":" + environment()["PYTHONPATH"]
    program = "import onnxruntime, device; device.free(device.alloc(2))"
    outcome = sweep(program, env={"PYTHONPATH": path, "ORT_DISABLE_TELEMETRY": "1"})
    assert outcome.report["blind_spots"] == [], outcome


def test_the_blocks_of_its_arena_on_a_gpu_are_judged_with_a_blind_spot(sweep, stand_in):
    source = (
        "int cuMemAlloc_v2(void *, long); void grow() { long at; cuMemAlloc_v2(&at, 8 << 20); }"
    )
    library = sweep.folder / "libonnxruntime_providers_cuda.so"
    subprocess.run(
        ["cc", "-shared", "-fPIC", sweep.write("a.c", source), "-o", library], check=True
    )
    outcome = sweep(f"""
        import ctypes, device, gpuleak
        for _ in range(4):
            with gpuleak.run():
                ctypes.CDLL("{library}").grow()
    """)
    assert outcome.verdicts == ["leak"]
    assert "not the tensors" in outcome.report["blind_spots"][0]
