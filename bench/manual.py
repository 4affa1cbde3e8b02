"""Writes results into the marked blocks of docs/performance.md."""

import re
from collections.abc import Sequence

from bench import report
from bench.figures import Outcome, by_series

_BLOCK = re.compile(r"(?P<begin><!-- (?P<name>[a-z-]+): written by make bench RECORD=1 -->\n)"
                    r".*?(?P<end><!-- end of (?P=name) -->\n)", re.DOTALL)


def _markdown(table: report.Table) -> str:
    headings, *rows = (f"| {' | '.join(row)} |\n" for row in table)
    return "".join([headings, "|---" * len(table[0]), "|\n", *rows, "\n"])


def recorded(page: str, outcomes: Sequence[Outcome], machine: str) -> str:
    """`page` with just these outcomes: the figures in the block `results`, a series in its own."""
    blocks = {"results": f"Measured on {machine}.\n\n{_markdown(report.figure_table(outcomes))}"}
    for name, readings in by_series(outcomes).items():
        blocks[name] = (f"![Plot of the table below](performance/{name}.png)\n\n"
                        + _markdown(report.series_table(readings)))
    if missing := blocks.keys() - {block["name"] for block in _BLOCK.finditer(page)}:
        raise ValueError(f"the page has no block for {', '.join(sorted(missing))}")
    return _BLOCK.sub(lambda block: block["begin"] + blocks.get(block["name"], "") + block["end"],
                      page)
