"""Outcomes as JSON, from which a later run of a few scenarios takes those of the others."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from bench.figures import Baseline, Figure, Outcome, Reading, Target


def as_json(outcomes: Sequence[Outcome], machine: str, scale: float) -> str:
    return json.dumps({
        "machine": machine,
        "scale": scale,
        "passed": all(outcome.passed for outcome in outcomes),
        "scenarios": {
            outcome.scenario: {
                "error": outcome.error,
                "figures": [{**asdict(figure), "ratio": figure.ratio, "met": figure.met}
                            for figure in outcome.figures],
                "readings": [asdict(reading) for reading in outcome.readings]}
            for outcome in outcomes},
    }, indent=1, ensure_ascii=False) + "\n"


def _figure(stored: dict[str, Any]) -> Figure:
    return Figure(stored["name"], stored["value"], stored["unit"],
                  stored["target"] and Target(**stored["target"]),
                  stored["baseline"] and Baseline(**stored["baseline"]))


def _outcome(scenario: str, stored: dict[str, Any]) -> Outcome:
    readings = [Reading(**reading) for reading in stored["readings"]]
    return Outcome(scenario, [*map(_figure, stored["figures"]), *readings], stored["error"])


def merged(earlier_json: str, outcomes: Sequence[Outcome], machine: str,
           order: Sequence[str]) -> list[Outcome]:
    """These outcomes, and the earlier ones of other scenarios if they are from this machine."""
    earlier = json.loads(earlier_json)
    kept = earlier["scenarios"] if earlier["machine"] == machine else {}
    latest = {name: _outcome(name, stored) for name, stored in kept.items()}
    latest |= {outcome.scenario: outcome for outcome in outcomes}
    return [latest[name] for name in order if name in latest]
