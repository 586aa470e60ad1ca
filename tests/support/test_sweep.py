"""The fixtures themselves, since a fault in them could pass a broken product."""

import pytest

from support.sweep import Outcome


def test_runs_source_text_in_the_test_folder(sweep, tmp_path):
    source = """
        import os, sys
        print(os.getcwd(), sys.argv[1], input(), os.environ["COLOUR"], sys._getframe().f_lineno)
        sys.exit("failed")
    """
    outcome = sweep.plain(source, args=[7], stdin="fed\n", env={"COLOUR": "red"})
    assert outcome.stdout == f"{tmp_path} 7 fed red 2\n"
    assert (outcome.exit_code, outcome.stderr) == (1, "failed\n")


def test_hides_the_developers_settings(sweep, monkeypatch):
    monkeypatch.setenv("GPULEAK_TOLERANCE", "1GiB")
    assert sweep.plain(["printenv", "GPULEAK_TOLERANCE"]).exit_code == 1


def test_a_hang_fails_with_the_output_so_far(sweep):
    with pytest.raises(TimeoutError, match="stdout\nstarted"):
        sweep.plain(["sh", "-c", "echo started; sleep 600"], timeout=1)


def test_does_not_wait_for_an_orphan(sweep):
    assert sweep.plain(["sh", "-c", "sleep 600 &"]).exit_code == 0


def test_reads_a_journal_that_was_cut_short(tmp_path):
    (tmp_path / "1.jsonl").write_text('{"a": 1}\n{"b"')
    assert Outcome([], 0, "", "", tmp_path).records == [{"a": 1}]


def test_each_interpreter_has_the_version_asked_for(sweep, python, request):
    outcome = sweep.plain("import platform; print(platform.python_version())", python=python)
    assert outcome.stdout.startswith(request.node.callspec.params["python"] + ".")
