"""A benchmark's figures, and how they are printed."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

Row = dict[str, Any]


def summarise(benchmark: str, unit: str, samples: dict[str, list[float]]) -> list[Row]:
    """One row for each subject. The first subject is the baseline of the others."""
    rows = []
    baseline = next(iter(samples.values()))
    for subject, values in samples.items():
        row = figure(benchmark, subject, unit, values)
        if values is not baseline:
            row["added"] = row["median"] - statistics.median(baseline)
            row["added_percent"] = 100 * row["added"] / statistics.median(baseline)
            if min(len(values), len(baseline)) > 2:
                row["added_error"] = math.hypot(_error(values), _error(baseline))
        rows.append(row)
    return rows


def figure(benchmark: str, subject: str, unit: str, values: Sequence[float]) -> Row:
    q1, median, q3 = _quartiles(values)
    return {
        "benchmark": benchmark,
        "subject": subject,
        "unit": unit,
        "samples": len(values),
        "median": median,
        "q1": q1,
        "q3": q3,
    }


def _quartiles(values: Sequence[float]) -> list[float]:
    return statistics.quantiles(values, method="inclusive") if values[1:] else [values[0]] * 3


def _error(values: Sequence[float]) -> float:
    """The standard error of a median, from the quartiles, so that one stalled sample is ignored."""
    q1, _, q3 = _quartiles(values)
    return 0.93 * (q3 - q1) / math.sqrt(len(values))


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def print_rows(rows: Sequence[Row]) -> None:
    heading = None
    for row in rows:
        sizes = [f"{row[key]:,} {key}" for key in ("live", "threads") if key in row]
        title = ", ".join([row["benchmark"], *sizes])
        if title != heading:
            print(f"\n{title} ({row['unit']})")
            heading = title
        spread = f"{_number(row['q1'])} to {_number(row['q3'])}" if row["samples"] > 1 else ""
        line = (
            f"  {row['subject']:<30}{_number(row['median']):>10}  {spread:<20} n={row['samples']}"
        )
        if "added" in row:
            error = f" ± {row['added_error']:.2g}" if "added_error" in row else ""
            line += f"  {row['added']:+.4g}{error} ({row['added_percent']:+.2f}%)"
        print(line, flush=True)
