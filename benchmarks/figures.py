"""Samples, their statistics, and the verdict on a target."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from statistics import median
from typing import Literal

Side = Literal["stock", "gateway"]
Key = tuple[Side, str]
# For an amount of work that the two sides need not do exactly alike.
ROUGHLY = 0.1


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is always a value that was seen."""
    return sorted(values)[max(0, math.ceil(len(values) * percent / 100) - 1)]


def interval_of_median(values: Sequence[float]) -> tuple[float, float] | None:
    """Holds the true median 95 times in 100 or more, whatever the distribution. It takes six values."""
    ordered, count = sorted(values), len(values)
    chances = accumulate(math.comb(count, below) / 2**count for below in range(count))
    rank = sum(chance <= 0.025 for chance in chances)
    return (ordered[rank - 1], ordered[-rank]) if rank else None


def in_order(sides: Sequence[Side], number: int) -> Sequence[Side]:
    """Each goes first in every other round, so that a drift favours neither."""
    return sides[::-1] if number % 2 else sides


@dataclass(frozen=True)
class Target:
    """A bound of `factor` times the baseline, plus `slack`."""

    text: str
    relation: Literal["<=", ">="]
    factor: float = 1
    slack: float = 0

    def is_met(self, measured: float, baseline: float) -> bool:
        bound = baseline * self.factor + self.slack
        return measured <= bound if self.relation == "<=" else measured >= bound


@dataclass(frozen=True)
class Line:
    """One comparison. Its baseline is stock's series of the same name, unless `against` names one of the gateway's."""

    series: str
    unit: str
    target: Target | None = None
    against: str | None = None

    @property
    def keys(self) -> tuple[Key, Key]:
        return ("gateway", self.series), ("gateway", self.against) if self.against else ("stock", self.series)


@dataclass
class Work:
    tolerance: float
    amounts: dict[Side, list[float]] = field(default_factory=dict)

    @property
    def is_equal(self) -> bool:
        seen = [amount for amounts in self.amounts.values() for amount in amounts]
        return max(seen) <= min(seen) * (1 + self.tolerance)


@dataclass
class Results:
    """Of one experiment."""

    samples: dict[Side, dict[str, list[float]]] = field(default_factory=dict)
    work: dict[str, Work] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    skipped: str | None = None
    error: str | None = None

    def add(self, side: Side, series: str, *values: float) -> None:
        self.samples.setdefault(side, {}).setdefault(series, []).extend(values)

    def did(self, side: Side, name: str, amount: float, tolerance: float = 0) -> None:
        self.work.setdefault(name, Work(tolerance)).amounts.setdefault(side, []).append(amount)

    def of(self, key: Key) -> list[float]:
        return self.samples.get(key[0], {}).get(key[1], [])

    def verdict(self, line: Line) -> str:
        measured, baseline = map(self.of, line.keys)
        if self.error:
            return "failed"
        if not measured:
            return "skipped"
        if line.target is None or not baseline:
            return ""
        if not all(work.is_equal for work in self.work.values()):
            return "unequal work"
        return "met" if line.target.is_met(median(measured), median(baseline)) else "missed"
