"""Lag as the write rate rises, until walferry or the machine is saturated."""

from bench import orders, parts, series
from bench.figures import Figure, Reading, Results, under
from bench.poller import percentile, poll_lags
from bench.rig import Rig
from bench.traffic import Traffic, writing
from bench.usage import memory_figure

_COMMITS_PER_SECOND = 100
_JUDGED_RATE = 20_000
_RATES = (200, 2_000, _JUDGED_RATE, 50_000, 100_000, 150_000, 200_000, 300_000, 500_000, 1_000_000)
# A step is saturated when the writer reaches less than this share of its rate,
_KEPT_SHARE = 0.9
# or when the lag has grown past this share of the step's length.
_BEHIND_SHARE = 0.25


def run(rig: Rig) -> Results:
    source = rig.source()
    replication = rig.replication(source)
    view = orders.view(replication.table("orders"))
    replication.catch_up()
    replication.stream()

    results: list[Figure | Reading] = []
    written = 0
    highest = rig.scaled(max(_RATES), least=_JUDGED_RATE)
    for rate in (rate for rate in _RATES if rate <= highest):
        traffic = Traffic(_COMMITS_PER_SECOND, rig.seconds(20 if rate == _JUDGED_RATE else 8),
                          rows_per_commit=rate // _COMMITS_PER_SECOND, after_id=written)
        parts.wait_for_merges(rig.clickhouse)
        with writing([source], traffic) as pace:
            meter = parts.Meter(rig.clickhouse)
            lags = poll_lags(rig.clickhouse, view, traffic, least_pause=0.03,
                             check=replication.process.check_running).to_answer
        written += traffic.rows
        reached = traffic.rows / max(pace.taken, pace.planned)
        results.append(Reading(series.LAG_BY_RATE, f"{rate:,} rows/s", {
            series.WRITTEN: reached, **series.spread(lags),
            series.MERGES: meter.merges_per_minute(), series.CPU: meter.percent_of_core()}))
        if rate == _JUDGED_RATE:
            pace.check()
            results.append(Figure(f"p99 lag at {rate:,} rows/s", percentile(lags, 99), "ms",
                                  under(1000)))
        saturated = (reached < _KEPT_SHARE * rate
                     or percentile(lags, 95) > _BEHIND_SHARE * traffic.seconds * 1e3)
        if saturated and rate >= _JUDGED_RATE:
            break
    orders.check(source, rig.clickhouse, view)
    return [*results, memory_figure(replication.process.peak_memory())]
