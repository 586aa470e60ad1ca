"""The sequences of calls in native_programs.c. The programs themselves need a GPU."""

import pytest

from support.paths import built
from support.stand_in import MIB


@pytest.mark.parametrize("leaks", [False, True])
@pytest.mark.parametrize("name", ["ggml", "xgboost", "warp"])
def test_only_what_is_never_freed_is_a_leak(sweep, stand_in, name, leaks):
    outcome = sweep(f"""
        import ctypes, device, gpuleak
        library = ctypes.CDLL("{built("tests/preload/hooks/libnative_programs.so")}")
        for _ in range(8):
            with gpuleak.run():
                library.{name}({leaks})
    """)
    assert set(outcome.verdicts) <= {"leak"}, outcome
    assert sum(leak["bytes"] for leak in outcome.findings("leak")) == 32 * MIB * leaks
    assert outcome.report["unjudged_because"] == []
