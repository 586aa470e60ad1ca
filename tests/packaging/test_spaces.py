"""An installation whose path LD_PRELOAD cannot hold."""

import os
import sys

import pytest


@pytest.fixture
def command(sweep, install, tmp_path):
    sweep.env.update(HOME=tmp_path, XDG_CACHE_HOME=None, TMPDIR=tmp_path)
    return install(tmp_path / "my env") / "bin/gpuleak"


def test_it_works_through_a_link(sweep, stand_in, command, tmp_path):
    source = "import device, gpuleak\nfor _ in range(3):\n with gpuleak.run(): device.alloc(4)"
    preload = sweep.plain([command, "--print-preload"]).stdout.strip()
    assert preload.startswith(f"{tmp_path}/.cache/")
    assert (
        sweep.plain(source, env={"LD_PRELOAD": preload, "GPULEAK_FAIL_ON_LEAK": 1}).exit_code == 23
    )
    assert sweep.plain([command, "--fail-on-leak", sys.executable, "program.py"]).exit_code == 23


def test_a_folder_that_others_can_write_to_is_passed_over(sweep, command, tmp_path):
    shared = tmp_path / f".cache/gpuleak-{os.geteuid()}"
    shared.mkdir(parents=True)
    shared.chmod(0o777)
    preload = sweep.plain([command, "--print-preload"]).stdout.strip()
    assert preload.startswith(f"{tmp_path}/gpuleak-") and os.path.exists(preload)
    assert list(shared.iterdir()) == []
