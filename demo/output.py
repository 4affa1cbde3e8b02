"""The demonstration's printing, in colour on a terminal."""

import os
import sys
from collections.abc import Sequence


def _styled(text: str, code: int) -> str:
    if sys.stdout.isatty() and not os.environ.get("NO_COLOR"):
        return f"\033[{code}m{text}\033[0m"
    return text


def heading(text: str) -> None:
    print(f"\n{_styled(text, 1)}", flush=True)


def say(text: str) -> None:
    print(f"  {text}", flush=True)


def passed(text: str) -> None:
    say(f"{_styled('✓', 32)} {text}")


def table(columns: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    lines = [list(columns), *([str(value) for value in row] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines)]
    head, *body = ("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
    for line in [_styled(head, 2), *body]:
        say(f"  {line}")
