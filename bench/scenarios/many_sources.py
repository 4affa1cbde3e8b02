"""Fifty databases writing into one table, against one database doing so."""

from collections.abc import Sequence
from dataclasses import dataclass

from bench import orders, parts
from bench.figures import Baseline, Figure, ratio_at_least, under
from bench.poller import percentile, poll_lags
from bench.rig import Rig
from bench.traffic import Traffic, writing
from bench.usage import memory_figure
from tests.support.postgres import Database


@dataclass(frozen=True)
class _Measured:
    median_lag: float
    parts_per_second: float
    peak_bytes: int
    costs: list[Figure]


def _measure(rig: Rig, sources: Sequence[Database]) -> _Measured:
    traffic = Traffic(commits_per_second=20, seconds=rig.seconds(30))
    replication = rig.replication(*sources)
    view = orders.view(replication.unify("orders", keep_source_tables=False))
    setup = replication.catch_up()
    replication.stream()

    with writing(sources, traffic) as pace:
        meter = parts.Meter(rig.clickhouse)
        parts_before = parts.inserted(rig.clickhouse)
        lags = poll_lags(rig.clickhouse, view, traffic, least_pause=0.05, sources=len(sources),
                         check=replication.process.check_running)
        new_parts = parts.inserted(rig.clickhouse) - parts_before
    pace.check()
    costs = [Figure("ClickHouse's CPU, with the poller", meter.percent_of_core(), "% of a core"),
             Figure("Merges", meter.merges_per_minute(), "/min")]
    peak = max(setup.peak_bytes, replication.process.peak_memory())
    replication.stop()
    orders.check_unified(replication.sources, rig.clickhouse, view)
    return _Measured(percentile(lags.to_answer, 50), new_parts / traffic.seconds, peak, costs)


def run(rig: Rig) -> list[Figure]:
    count = min(50, rig.scaled(50, least=3))
    one = _measure(rig, [rig.source("alone")])
    many = _measure(rig, [rig.source(f"shop{number}") for number in range(count)])
    return [
        Figure(f"Median lag of {count} sources", many.median_lag, "ms", under(1000),
               Baseline("one source", one.median_lag)),
        Figure("New parts", many.parts_per_second, "/s", ratio_at_least(1),
               Baseline("one source", one.parts_per_second)),
        *many.costs,
        memory_figure(many.peak_bytes, limit_mib=512),
    ]
