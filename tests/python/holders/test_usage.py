"""What the source shows of a holder: whether it is read, and whether it is regrown."""

from python.holders import usages


def test_reads_and_regrown_follow_the_source(program):
    cases = list(usages.programs())
    given = [
        {"name": name, "files": files, "also_late": name in usages.WHOLE}
        for name, _, _, files in cases
    ]
    answers = program("evidence_of.py", stdin=given, torch=True)
    wrong = []
    for name, reads, regrown, _ in cases:
        holder, *late = [holders[0] for holders in answers[name]["looks"]]
        if any((h["key"], h["reads"]) != (holder["key"], holder["reads"]) for h in late):
            wrong.append(f"{name!r}: {holder['key']} becomes {late[0]['key']}, {late[0]['reads']}")
        if holder["reads"] != reads or regrown not in (None, holder["regrown"]):
            wrong.append(f"{name!r}: {holder['key']} is {holder['reads']}, {holder['regrown']}")
    assert not wrong, "\n".join(wrong)
