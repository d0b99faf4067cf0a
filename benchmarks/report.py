"""Prints results as Markdown."""

from collections.abc import Iterable, Sequence
from statistics import median

from benchmarks.figures import Line, Results, interval_of_median

# Samples are in seconds, bytes and cores.
SCALES = {"ms": 1e3, "MB": 1e-6, "% of a core": 100}
COLUMNS = ("Row", "Figure", "Baseline", "Gateway", "Gateway / baseline", "Round by round", "Target", "Verdict")


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def summary(values: Sequence[float], unit: str) -> str:
    """The median, with the lowest and the highest."""
    if not values:
        return ""
    low, middle, high = (number(pick(values) * SCALES.get(unit, 1)) for pick in (min, median, max))
    return f"{middle} {unit}" + (f" ({low} to {high})" if len(values) > 1 else "")


def by_round(measured: Sequence[float], baseline: Sequence[float]) -> str:
    """The two samples of a round are close in time, so their ratio is free of a slow drift."""
    if len(measured) != len(baseline) or min([*measured, *baseline], default=0) <= 0:
        return ""
    ratios = [ours / theirs for ours, theirs in zip(measured, baseline, strict=True)]
    bounds = interval_of_median(ratios)
    return f"{median(ratios):.2f} ({bounds[0]:.2f} to {bounds[1]:.2f})" if bounds else ""


def cells(row: str, line: Line, results: Results) -> tuple[str, ...]:
    measured, baseline = map(results.of, line.keys)
    has_ratio = measured and baseline and min(median(measured), median(baseline)) > 0
    return (
        row,
        line.series,
        f"{line.against or 'stock'}: {summary(baseline, line.unit)}" if baseline else "",
        summary(measured, line.unit),
        f"{median(measured) / median(baseline):.2f}" if has_ratio else "",
        by_round(measured, baseline),
        line.target.text if line.target else "",
        results.verdict(line),
    )


def table(rows: Iterable[Sequence[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in (COLUMNS, ["---"] * len(COLUMNS), *rows))


def remarks(results: Results) -> list[str]:
    """The work that each side did, and whatever else a reader of the figures must know."""
    found = []
    for name, work in results.work.items():
        spans = {side: dict.fromkeys((min(seen), max(seen))) for side, seen in sorted(work.amounts.items())}
        sides = ", ".join(f"{side} {' to '.join(map(number, span))}" for side, span in spans.items())
        found.append(f"{name}: {sides}{'' if work.is_equal else ' (UNEQUAL)'}")
    found += results.notes
    return found + [f"{why}: {text}" for why, text in (("skipped", results.skipped), ("failed", results.error)) if text]
