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


def compare_rounds(benchmark: str, unit: str, samples: dict[str, list[float]]) -> list[Row]:
    """The same for subjects that each gave one sample in every round, which cancels drift."""
    rows = summarise(benchmark, unit, samples)
    baseline, *others = samples.values()
    for row, values in zip(rows[1:], others, strict=True):
        added = [value - base for value, base in zip(values, baseline, strict=True)]
        row["added"], row["added_error"] = _trimmed_mean(added)
        row["added_percent"] = 100 * row["added"] / rows[0]["median"]
    return rows


def _trimmed_mean(values: Sequence[float]) -> tuple[float, float]:
    """The mean without the lowest and highest fifth, and Tukey and McLaughlin's standard error."""
    cut = len(values) // 5
    kept = sorted(values)[cut : len(values) - cut]
    spread = statistics.stdev([kept[0]] * cut + kept + [kept[-1]] * cut)
    return statistics.fmean(kept), spread * math.sqrt(len(values)) / len(kept)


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
            scale = row["added"] and row["added_percent"] / row["added"]
            points = f" ± {row['added_error'] * scale:.2f}" if error else ""
            line += f"  {row['added']:+.4g}{error} ({row['added_percent']:+.2f}%{points})"
        print(line, flush=True)
