"""What every remedy in docs/fixing.md must do. A row with no test that checks it fails the suite.

A remedy that needs only PyTorch on the CPU goes in python/advice/remedies.py. Any other test, such
as one that needs a GPU, runs its program before and after the remedy, and calls `check_remedy`.
"""

import re


def check_remedy(row, before, after, verdict="leak", output=r".+"):
    """`row` is how the row's first cell begins, as a literal. `output` picks what to compare."""
    memories = {finding["memory"] for finding in before.findings(verdict)}
    assert memories, (row, before)
    assert after.report["result"] == "pass", (row, after)
    assert all(finding["memory"] not in memories for finding in after.findings(verdict)), after
    printed = re.findall(output, before.stdout)
    assert printed and re.findall(output, after.stdout) == printed, (row, before, after)
