"""Outcomes as a table for the terminal, as JSON, and as the results in the manual."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from bench.figures import Figure, Outcome

_HEADINGS = ["Scenario", "Figure", "Measured", "Baseline", "Ratio", "Target", "Result"]
_BEGIN, _END = "<!-- results: written by make bench RECORD=1 -->\n", "<!-- end of results -->\n"


def _number(value: float) -> str:
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def _cells(figure: Figure) -> list[str]:
    baseline = ratio = target = ""
    if figure.baseline:
        baseline = f"{_number(figure.baseline.value)} {figure.unit}, {figure.baseline.name}"
        ratio = f"{figure.ratio:.2f}×"
    if figure.target:
        unit = "×" if figure.target.of_ratio else f" {figure.unit}"
        target = f"{figure.target.relation} {figure.target.limit:,g}{unit}"
    result = {True: "met", False: "MISSED", None: ""}[figure.met]
    return [figure.name, f"{_number(figure.value)} {figure.unit}", baseline, ratio, target, result]


def _rows(outcome: Outcome) -> list[list[str]]:
    if outcome.error is not None:
        return [[outcome.scenario, "No figures", "", "", "", "", "FAILED"]]
    return [[outcome.scenario, *_cells(figure)] for figure in outcome.figures]


def as_text(outcomes: Sequence[Outcome]) -> str:
    rows = [row for outcome in outcomes for row in _rows(outcome)]
    widths = [max(map(len, column)) for column in zip(_HEADINGS, *rows)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip()
                     for row in [_HEADINGS, ["─" * width for width in widths], *rows])


def as_json(outcomes: Sequence[Outcome], machine: str, scale: float, busy_share: float) -> str:
    return json.dumps({
        "machine": machine,
        "busy_share_at_start": busy_share,
        "scale": scale,
        "passed": all(outcome.passed for outcome in outcomes),
        "scenarios": {
            outcome.scenario: {
                "error": outcome.error,
                "figures": [{**asdict(figure), "ratio": figure.ratio, "met": figure.met}
                            for figure in outcome.figures]}
            for outcome in outcomes},
    }, indent=2, ensure_ascii=False) + "\n"


def _markdown(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |\n"


def recorded(page: str, outcomes: Sequence[Outcome], machine: str, order: Sequence[str]) -> str:
    """`page` with these results. Other scenarios keep theirs, if those are from this machine."""
    if _BEGIN not in page or _END not in page:
        raise ValueError(f"the page needs the lines {_BEGIN.strip()} and {_END.strip()}")
    before, _, rest = page.partition(_BEGIN)
    old, _, after = rest.partition(_END)
    heading = f"Measured on {machine}.\n\n"
    kept = old.splitlines(keepends=True) if old.startswith(heading) else []
    new = {outcome.scenario: [_markdown(row) for row in _rows(outcome)] for outcome in outcomes}
    lines = [line for name in order
             for line in new.get(name, [line for line in kept if line.startswith(f"| {name} |")])]
    return "".join([before, _BEGIN, heading, _markdown(_HEADINGS), "|---" * len(_HEADINGS), "|\n",
                    *lines, "\n", _END, after])
