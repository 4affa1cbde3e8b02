"""Outcomes as tables: lists of rows, of which the first has the headings."""

from collections.abc import Sequence

from bench.figures import Figure, Outcome, Reading, by_series

Table = list[list[str]]

_HEADINGS = ["Scenario", "Figure", "Measured", "Baseline", "Ratio", "Target", "Result"]


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _cells(figure: Figure) -> list[str]:
    baseline = ratio = target = ""
    if figure.baseline:
        baseline = f"{_number(figure.baseline.value)} {figure.unit}, {figure.baseline.name}"
        ratio = f"{figure.ratio:.2f}×"
    if figure.target:
        unit = "×" if figure.target.of_ratio else f" {figure.unit}"
        target = f"{figure.target.relation} {round(figure.target.limit, 2):,g}{unit}"
    result = {True: "met", False: "MISSED", None: ""}[figure.met]
    return [figure.name, f"{_number(figure.value)} {figure.unit}", baseline, ratio, target, result]


def _rows(outcome: Outcome) -> list[list[str]]:
    if outcome.error is not None:
        return [[outcome.scenario, "No figures", "", "", "", "", "FAILED"]]
    return [[outcome.scenario, *_cells(figure)] for figure in outcome.figures]


def figure_table(outcomes: Sequence[Outcome]) -> Table:
    return [_HEADINGS, *(row for outcome in outcomes for row in _rows(outcome))]


def series_table(readings: Sequence[Reading]) -> Table:
    return [["", *readings[0].values],
            *([reading.label, *map(_number, reading.values.values())] for reading in readings)]


def _aligned(table: Table) -> str:
    widths = [max(map(len, column)) for column in zip(*table)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip()
                     for row in [table[0], ["─" * width for width in widths], *table[1:]])


def as_text(outcomes: Sequence[Outcome]) -> str:
    tables = [*map(series_table, by_series(outcomes).values()), figure_table(outcomes)]
    return "\n\n".join(map(_aligned, tables))
