"""The freeing call for a real library's handle."""

import pytest

from support.remedies import check_remedy

pytestmark = pytest.mark.gpu

PROGRAM = """
    import ctypes, torch
    torch.ones(8, 8, device="cuda").mm(torch.ones(8, 8, device="cuda"))
    paths = [line.split()[-1] for line in open("/proc/self/maps") if "/libcublas.so" in line]
    cublas = ctypes.CDLL(paths[0])
    def trial():
        handle = ctypes.c_void_p()
        print("status", cublas.cublasCreate_v2(ctypes.byref(handle)))
        # remedy
    for _ in range(6):
        trial()
    """


def test_a_handle_that_is_never_destroyed(sweep):
    before = sweep(PROGRAM, "--run-function", "trial")
    (leak,) = before.findings("leak")
    assert "the call that frees it is cublasDestroy()" in leak["advice"]
    repaired = PROGRAM.replace("# remedy", "cublas.cublasDestroy_v2(handle)")
    after = sweep(repaired, "--run-function", "trial")
    check_remedy("Handles and plans", before, after, output="status .*")
