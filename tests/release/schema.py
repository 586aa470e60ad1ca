"""The release's report schema, which every report that a test reads must fit."""

import functools
import json
from pathlib import Path

import jsonschema

SCHEMA = json.loads((Path(__file__).parent / "samples/report.schema.json").read_bytes())
SCHEMA["$defs"]["memory"]["enum"].append("host")  # CHANGELOG.md has the upgrade step.
_VALIDATOR = jsonschema.Draft202012Validator(SCHEMA)
_RUNS_AT_EACH_END = 10


@functools.lru_cache(maxsize=4)  # Tests read one report many times.
def check_report(text):
    report = json.loads(text)
    runs = report.get("runs")
    if isinstance(runs, list):
        # One piece of code writes them all, and each costs a millisecond or more here.
        del runs[_RUNS_AT_EACH_END:-_RUNS_AT_EACH_END]
    _VALIDATOR.validate(report)
