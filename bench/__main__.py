"""Runs the scenarios and reports. The exit status is 1 for wrong data or a missed target."""

import argparse
import sys
import time
import traceback
from contextlib import ExitStack
from pathlib import Path

from bench import machine, manual, plots, report, results_file
from bench.figures import Outcome
from bench.interruption import EXIT_INTERRUPTED, interrupt_once
from bench.rig import Rig
from bench.scenarios import SCENARIOS
from tests.support.system import ROOT

_PAGE = ROOT / "docs/performance.md"
_RECORDS = ROOT / "docs/performance"
_RESULTS_FILE = "results.json"
_TOO_BUSY = 0.15


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--only", type=lambda text: text.replace(",", " ").split(),
                        default=list(SCENARIOS), help=f"some of {','.join(SCENARIOS)}")
    parser.add_argument("--scale", type=float, default=1.0,
                        help="multiplies rows, seconds and sources (1)")
    parser.add_argument("--record", action="store_true",
                        help="write the results into docs/performance.md")
    parser.add_argument("--output", type=Path, default=ROOT / "build/bench",
                        help="the folder for the results and their plots (build/bench)")
    arguments = parser.parse_args()
    if not arguments.only or not set(arguments.only) <= set(SCENARIOS):
        parser.error(f"ONLY={','.join(arguments.only)}: choose from {','.join(SCENARIOS)}")
    if not 0 < arguments.scale <= 100:
        parser.error(f"SCALE={arguments.scale:g}: it must be above 0, and at most 100")
    if arguments.record and arguments.scale != 1:
        parser.error("only full-size results are recorded: leave out SCALE or RECORD")
    return arguments


def _run(name: str, scale: float) -> Outcome:
    print(f"{name} ...", end=" ", flush=True)
    started = time.monotonic()
    try:
        with ExitStack() as stack:
            outcome = Outcome(name, SCENARIOS[name](Rig(stack, scale)))
    except Exception as error:
        # The other scenarios are still worth their minutes.
        print(f"FAILED\n{traceback.format_exc()}", flush=True)
        return Outcome(name, [], f"{type(error).__name__}: {error}")
    print(f"the data is right ({time.monotonic() - started:.0f} s)", flush=True)
    return outcome


def _save(folder: Path, outcomes: list[Outcome], description: str, scale: float) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _RESULTS_FILE).write_text(results_file.as_json(outcomes, description, scale))
    plots.draw(outcomes, folder)
    print(f"Wrote {folder}")


def _record(outcomes: list[Outcome], description: str) -> None:
    earlier = _RECORDS / _RESULTS_FILE
    if earlier.exists():
        outcomes = results_file.merged(earlier.read_text(), outcomes, description, list(SCENARIOS))
    _save(_RECORDS, outcomes, description, scale=1)
    _PAGE.write_text(manual.recorded(_PAGE.read_text(), outcomes, description))
    print(f"Wrote {_PAGE}")


def _main() -> int:
    arguments = _parse_arguments()
    busy_share = machine.busy_share()
    description = machine.describe()
    print(description)
    if busy_share > _TOO_BUSY:
        print(f"Other programs use {busy_share:.0%} of the processors; the figures will suffer.")
    if arguments.scale != 1:
        print(f"The scale is {arguments.scale:g}; the targets are meant for 1.")
    print()

    outcomes = [_run(name, arguments.scale) for name in SCENARIOS if name in arguments.only]
    print(f"\n{report.as_text(outcomes)}\n")
    _save(arguments.output, outcomes, description, arguments.scale)
    if arguments.record:
        _record(outcomes, description)
    return 0 if all(outcome.passed for outcome in outcomes) else 1


if __name__ == "__main__":
    interrupt_once()
    try:
        sys.exit(_main())
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except FileNotFoundError as missing:
        sys.exit(f"bench: {missing}")
