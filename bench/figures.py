"""What a scenario reports: a measured value, what it is compared with, and what it must reach."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Baseline:
    name: str
    value: float


@dataclass(frozen=True)
class Target:
    """Bounds the figure's value, or with `of_ratio` its ratio to the baseline."""

    relation: str
    limit: float
    of_ratio: bool = False

    def holds(self, value: float) -> bool:
        return {"≤": value <= self.limit, "<": value < self.limit,
                "≥": value >= self.limit}[self.relation]


def at_most(limit: float) -> Target:
    return Target("≤", limit)


def under(limit: float) -> Target:
    return Target("<", limit)


def ratio_at_least(limit: float) -> Target:
    return Target("≥", limit, of_ratio=True)


def times_at_most(limit: float) -> Target:
    """The figure is no more than this many times its baseline."""
    return ratio_at_least(1 / limit)


@dataclass(frozen=True)
class Figure:
    """Less is better for every figure."""

    name: str
    value: float
    unit: str
    target: Target | None = None
    baseline: Baseline | None = None

    @property
    def ratio(self) -> float | None:
        """How many times better than the baseline."""
        return self.baseline.value / self.value if self.baseline else None

    @property
    def met(self) -> bool | None:
        if not self.target:
            return None
        judged = self.ratio if self.target.of_ratio else self.value
        assert judged is not None, f"{self.name} has no baseline"
        return self.target.holds(judged)


@dataclass(frozen=True)
class Reading:
    """One line of a series, which has a table and a plot and no target."""

    series: str
    label: str
    values: dict[str, float]


Results = Sequence[Figure | Reading]


@dataclass(frozen=True)
class Outcome:
    """Of one scenario. One that failed, as on wrong data, has an error and no results."""

    scenario: str
    results: Results
    error: str | None = None

    @property
    def figures(self) -> list[Figure]:
        return [result for result in self.results if isinstance(result, Figure)]

    @property
    def readings(self) -> list[Reading]:
        return [result for result in self.results if isinstance(result, Reading)]

    @property
    def passed(self) -> bool:
        return self.error is None and all(figure.met is not False for figure in self.figures)


def by_series(outcomes: Sequence[Outcome]) -> dict[str, list[Reading]]:
    """Several scenarios may add to one series."""
    series: dict[str, list[Reading]] = {}
    for outcome in outcomes:
        for reading in outcome.readings:
            series.setdefault(reading.series, []).append(reading)
    return series
