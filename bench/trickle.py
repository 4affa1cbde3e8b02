"""Twenty one-row commits a second onto a large table: the lag, and what ClickHouse pays for it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from statistics import mean

from bench import orders, parts, series
from bench.figures import Figure, Reading, Target
from bench.poller import Lags, percentile, poll_lags
from bench.rig import Rig
from bench.traffic import Traffic, writing
from tests.support.clickhouse import quote
from tests.support.postgres import Database
from tests.support.system import PATIENCE

_SECONDS_BETWEEN_PART_COUNTS = 2


@dataclass(frozen=True)
class Setting:
    label: str
    destination: dict[str, object] = field(default_factory=dict)
    # Seconds for which walferry holds rows back on purpose.
    interval: float = 0


@dataclass(frozen=True)
class Measured:
    setting: Setting
    lags: Lags
    active_parts: float
    merges_per_minute: float
    peak_bytes: int

    def reading(self) -> Reading:
        return Reading(series.LAG_BY_SETTING, self.setting.label, {
            **series.spread(self.lags.to_answer),
            series.ACTIVE_PARTS: self.active_parts, series.MERGES: self.merges_per_minute})

    def figures(self, *, median: Target, p99: Target, merges: Target) -> list[Figure]:
        return [
            Figure("Median lag at 20 rows/s", percentile(self.lags.to_answer, 50), "ms", median),
            Figure("p99 lag at 20 rows/s", percentile(self.lags.to_answer, 99), "ms", p99),
            Figure("Median until that query was sent", percentile(self.lags.to_query, 50), "ms"),
            Figure("Merges", self.merges_per_minute, "/min", merges),
        ]


class _Follower:
    """One walferry with a ClickHouse to itself, whose counters are therefore its own."""

    def __init__(self, rig: Rig, source: Database, setting: Setting) -> None:
        self.setting = setting
        self.clickhouse = rig.another_clickhouse()
        self.replication = rig.replication(source, into=self.clickhouse)
        self.table = self.replication.table("orders")
        self.part_counts: list[int] = []
        self.replication.config["destination"].update(setting.destination)
        self.replication.catch_up()
        self.replication.stream()
        parts.wait_for_merges(self.clickhouse)

    def count_parts(self) -> None:
        self.part_counts.append(parts.active(self.clickhouse, self.table))

    def watch(self, traffic: Traffic) -> Measured:
        process = self.replication.process
        merges_before = parts.merges(self.clickhouse)
        lags = poll_lags(self.clickhouse, orders.view(self.table), traffic,
                         check=process.check_running, patience=self.setting.interval + PATIENCE,
                         least_pause=min(self.setting.interval / 50, 0.2))
        merges = parts.merges(self.clickhouse) - merges_before
        return Measured(self.setting, lags, mean(self.part_counts), merges * 60 / traffic.seconds,
                        process.peak_memory())


def measure(rig: Rig, settings: Sequence[Setting], seconds: int) -> list[Measured]:
    """The settings run side by side, on the same commits."""
    rows = rig.scaled(2_000_000)
    traffic = Traffic(commits_per_second=20, seconds=seconds, after_id=rows)
    source = rig.source(rows=rows)
    followers = [_Follower(rig, source, setting) for setting in settings]

    with ThreadPoolExecutor(len(followers)) as pollers:
        try:
            with writing([source], traffic) as pace:
                unfinished = watches = [pollers.submit(each.watch, traffic) for each in followers]
                while unfinished:
                    for follower in followers:
                        follower.count_parts()
                    unfinished = list(wait(watches, _SECONDS_BETWEEN_PART_COUNTS).not_done)
        except BaseException:
            # This ends the pollers, which would otherwise keep Ctrl-C waiting.
            for follower in followers:
                follower.replication.kill_all()
            raise
    measured = [watch.result() for watch in watches]
    pace.check()
    for follower in followers:
        # With `fresh` the view alone could be right, so the durable table is checked too.
        follower.replication.sync()
        orders.check(source, follower.clickhouse, orders.view(follower.table),
                     f"{quote(*follower.table)} FINAL")
    return measured
