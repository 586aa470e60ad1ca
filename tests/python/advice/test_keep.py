"""`# gpuleak: keep REASON`, from the source to the gate."""

import json

import jsonschema

from support.forked import run_forked
from support.paths import ROOT

SCHEMA = json.loads((ROOT / "docs/report.schema.json").read_text())
PROGRAM = '''
    import torch
    plain, spread, secret, quoted, bare, capped, above, beside = ([] for _ in range(8))
    for step in range(40):
        plain.append(torch.ones(256, 256))  # gpuleak: keep shown at the end  # noqa: B018
        spread.append(
            torch.ones(256, 256)  # noqa: B018  # gpuleak: keep: on any of its lines
        )
        secret.append(torch.ones(256, 256))  # gpuleak: keep for https://me:MADEUPword@host/x
        quoted.append((torch.ones(256, 256), """
            # gpuleak: keep only text
            """))
        bare.append(torch.ones(256, 256))  # gpuleak: keep
        capped.append(torch.ones(256, 256))  # gpuleak: keep max = 1MiB a few
        # gpuleak: keep on a line of its own
        above.append(torch.ones(256, 256))
        (beside.append(torch.ones(256, 256)),
         step)  # gpuleak: keep for something else
    '''


def by_name(outcome):
    return {each["held_by"][0].partition(".")[2]: each for each in outcome.findings("leak")}


def test_only_a_comment_with_a_reason_on_the_statement_counts(sweep):
    alone = "import torch\nkept = []\nfor _ in range(40):\n    kept.append(torch.ones(256, 256))"
    scripts = {"job": PROGRAM, "alone": alone + "  # gpuleak: keep meant\n"}
    outcome, passing = run_forked(sweep, "torch", scripts).values()
    assert (passing.exit_code, outcome.exit_code) == (0, 23)
    leaks = by_name(outcome)
    reasons = {
        name: each["suppressed"]["reason"] for name, each in leaks.items() if not each["gates"]
    }
    assert reasons.pop("secret")
    assert reasons == {"plain": "shown at the end", "spread": "on any of its lines"}
    assert len(leaks) == 8
    assert [name for name in sorted(leaks) if "does not count" in leaks[name]["advice"]] == [
        "bare",
        "capped",
    ]
    place = leaks["plain"]["stored_at"]
    assert f"shown at the end (comment at job.py:{place['line']})" in outcome.stderr
    assert leaks["plain"]["suppressed"]["file"] == place["file"]
    jsonschema.validate(outcome.report, SCHEMA)
    folder = sweep.folder / "job"
    assert "MADEUP" not in outcome.stderr + "".join(path.read_text() for path in folder.iterdir())

    # The job's own source counts, whatever is there now.
    script = sweep.folder / "job.py"
    script.write_text("x = 1  # gpuleak: keep added later\n" * 30)
    again = sweep.gpuleak("report", "--fail-on-leak", folder, out=folder)
    assert by_name(again) == leaks
    script.unlink()
    rules = sweep.write("rules.txt", "holder __main__.plain max=1MiB # no more than that\n")
    capped = by_name(sweep.gpuleak("report", "--suppressions", rules, folder, out=folder))
    assert capped["plain"]["gates"] and not capped["spread"]["gates"]
