"""Made-up secrets, put wherever a program's text gets into a journal or a report."""

import subprocess

import pytest

from support import stand_in

SOURCE = """
    import ctypes, gpuleak, torch
    from gpuleak._agent import scopes

    KEY = "hf_" + "MadeUp" * 5
    clients = {KEY: []}
    parameters = {"HF_TOKEN_READ": "MadeUp1", "data": "https://x/y?sig=MadeUp2", "lr": 0.5}
    for number in range(5):
        name = f"s3://me:MadeUp3@bucket/{number}"
        scope = scopes.enter("api", scopes.Strength.EXPLICIT, name=name, params=parameters)
        clients[KEY].append(torch.ones(1 << 20) * len(dict(token="MadeUp4")))
        scope.leave()
    print(gpuleak.why())
    library = ctypes.CDLL(None)
    library.gpuleak_run_begin(b"password=MadeUp5")
    library.gpuleak_run_end()
"""
PATH = f"__main__.clients['hf_{'MadeUp' * 5}'][*]"


def fingerprint(*texts):
    """As the first release makes it: FNV-1a over the texts and their terminators."""
    number = 0xCBF29CE484222325
    for byte in "".join(f"{text}\0" for text in texts).encode():
        number = (number ^ byte) * 0x100000001B3 % 2**64
    return f"{number:016x}"


def test_none_is_written_and_older_rules_still_suppress(sweep):
    outcome = sweep(SOURCE, "--junit", "out/junit.xml", args=["--token", "MadeUp6"], out="out")
    texts = {path.name: path.read_text() for path in outcome.out.iterdir()}
    assert {"report.html", "report.json", "junit.xml"} < texts.keys()
    assert [name for name, text in texts.items() if "MadeUp" in text] == []
    assert ("MadeUp" in outcome.stderr, 'token="..."' in outcome.stderr) == (False, True)
    assert ("MadeUp" in outcome.stdout, "clients['...']" in outcome.stdout) == (False, True)
    assert outcome.runs[0]["params"] == {"data": "https://x/y?sig=...", "lr": 0.5}
    assert "['...']" in "".join(outcome.findings("leak")[0]["held_by"])

    for rule in f"fingerprint {fingerprint('cpu', PATH)}", f"holder {PATH}":
        rules = sweep.write("rules", f"{rule} # known")
        again = sweep.gpuleak("report", "--fail-on-leak", "--suppressions", rules, outcome.out)
        assert (again.exit_code, outcome.verdicts) == (0, ["leak"])
        assert "MadeUp" not in again.stdout + str(outcome.report)


def test_no_edit_is_offered_for_a_line_that_has_one(sweep):
    source = """
        import gpuleak, torch
        weight, plain, secret = torch.ones(1 << 20, requires_grad=True), [], []
        for _ in range(5):
            with gpuleak.run():
                loss = weight.exp().sum()
                plain.append(loss)
                loss = weight.exp().sum()
                secret.append(loss)  # token=MadeUp1
        print(sum(plain).item(), sum(secret).item())
    """
    edited = {leak["held_by"][0]: "edits" in leak for leak in sweep(source).findings("leak")}
    assert edited == {"__main__.plain": True, "__main__.secret": False}


def test_source_of_several_lines_gives_none_away_in_any_output_or_patch(sweep):
    source = """
        import gpuleak, os, torch
        weight, logs, inside = torch.ones(1 << 20, requires_grad=True), {"Loss": []}, []
        near, followed = [], []
        def loss(*args, **kwargs):
            return weight.exp().sum()
        for _ in range(5):
            with gpuleak.run():
                name = dict(password=os.getenv("X", "madeup1"))
                logs["Loss"].append(loss("train"))  # One for each forward pass.
                name = None
                name = dict(auth=("me", "madeup2"))
                near.append(loss())
                name = None
                followed.append(loss())
                name = "MadeUp3xQ7zR2"
                name = (dict(api_key=None), {0: [
                    inside.append(loss("madeup4")),
                ]})
        print([sum(each).item() for each in (logs["Loss"], near, followed, inside)])
    """
    outcome = sweep(source, "--junit", "out/junit.xml", out="out", env={"GITHUB_ACTIONS": "true"})
    patch = sweep.gpuleak("report", "--patch", "out")
    texts = [path.read_text() for path in outcome.out.iterdir()]
    everything = "".join([*texts, outcome.stdout, outcome.stderr, patch.stdout, patch.stderr])
    assert "madeup" not in everything.lower()
    assert 'inside.append(loss("...")),' in outcome.stderr
    assert "program.py:14 is followed by a line that may have a secret" in patch.stderr
    subprocess.run(["git", "apply"], input=patch.stdout, text=True, cwd=sweep.folder, check=True)
    again = sweep(sweep.folder / "program.py")
    assert again.stdout == outcome.stdout
    held = {leak["held_by"][0] for leak in again.findings("leak")}
    assert held == {"__main__.followed", "__main__.inside"}


@pytest.mark.parametrize(
    ("name", "text", "shown"),
    [
        ("a.cu", "/* It's\n */ take(0); // password: madeup\n", "*/ take(0); // password: ..."),
        ("a.cu", 'void f() { login(\n  "madeup"); }', '"..."); }'),
        ("a.py", "x = 4 // 2, '''\r\n madeup''', password\r\n", "...''', password"),
    ],
)
def test_a_quoted_line_is_read_in_its_files_language(sweep, name, text, shown):
    (sweep.folder / name).write_bytes(text.encode())
    source = f"""
        import ctypes, os
        from device import cuda
        arguments = ctypes.byref(ctypes.c_void_p()), ctypes.c_size_t(8 << 20)
        def trial():
            exec(compile("\\ncuda.cuMemAlloc_v2(*arguments)", os.path.abspath({name!r}), "exec"))
        for _ in range(5):
            trial()
    """
    outcome = sweep(source, "--run-function", "trial", env=stand_in.environment())
    assert shown in outcome.stderr and "madeup" not in outcome.stderr
