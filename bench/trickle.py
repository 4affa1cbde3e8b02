"""Twenty one-row commits a second onto a large table: the lag, and what ClickHouse pays for it."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from statistics import mean

from bench import bare_loop, checksum, orders, parts, series
from bench.figures import Baseline, Figure, Reading, Target
from bench.neighbours import Neighbours
from bench.poller import Lags, percentile, poll_lags
from bench.rig import Rig
from bench.traffic import Traffic, writing
from bench.usage import memory_figure
from tests.support.clickhouse import quote
from tests.support.postgres import Database
from tests.support.system import PATIENCE

_SECONDS_BETWEEN_PART_COUNTS = 2
_COMMITS_PER_SECOND = 20
_ALONE = Neighbours()


@dataclass(frozen=True)
class Setting:
    label: str
    destination: dict[str, object] = field(default_factory=dict)
    # Seconds for which walferry holds rows back on purpose.
    interval: float = 0


DEFAULTS = Setting("auto")
FRESH = Setting("fresh", {"fresh": True})


@dataclass(frozen=True)
class Measured:
    setting: Setting
    lags: Lags
    active_parts: float
    most_parts: int
    merges_per_minute: float
    percent_of_core: float
    peak_bytes: int

    @property
    def median(self) -> float:
        return percentile(self.lags.to_answer, 50)

    def reading(self) -> Reading:
        return Reading(series.LAG_BY_SETTING, self.setting.label, {
            **series.spread(self.lags.to_answer), series.ACTIVE_PARTS: self.active_parts,
            series.MERGES: self.merges_per_minute, series.CPU: self.percent_of_core})

    def figures(self, where: str, baseline: Baseline, *, median: Target | None = None,
                p99: Target | None = None, merges: Target | None = None,
                cpu: Target | None = None) -> list[Figure]:
        return [
            Figure(f"Median lag {where}", self.median, "ms", median, baseline),
            Figure(f"p99 lag {where}", percentile(self.lags.to_answer, 99), "ms", p99),
            Figure("Median until that query was sent", percentile(self.lags.to_query, 50), "ms"),
            Figure("ClickHouse's CPU", self.percent_of_core, "% of a core", cpu),
            Figure("Merges", self.merges_per_minute, "/min", merges),
            memory_figure(self.peak_bytes),
        ]


class _Follower:
    """One walferry with a ClickHouse to itself, whose counters are therefore its own."""

    def __init__(self, rig: Rig, source: Database, setting: Setting) -> None:
        self.setting = setting
        self.clickhouse = rig.another_clickhouse()
        self.replication = rig.replication(source, into=self.clickhouse)
        self.table = self.replication.table("orders")
        self.part_counts: list[int] = []
        self.most_parts = 0
        self.replication.config["destination"].update(setting.destination)
        self.replication.catch_up()
        self.replication.stream()
        parts.wait_for_merges(self.clickhouse)

    def count_parts(self) -> None:
        self.part_counts.append(parts.active(self.clickhouse, self.table))
        self.most_parts = max(self.most_parts, parts.most_active(self.clickhouse))

    def watch(self, traffic: Traffic) -> tuple[Lags, float]:
        """Also gives the merges a minute."""
        meter = parts.Meter(self.clickhouse)
        lags = poll_lags(self.clickhouse, orders.view(self.table), traffic,
                         check=self.replication.process.check_running,
                         patience=self.setting.interval + PATIENCE,
                         least_pause=min(self.setting.interval / 50, 0.2))
        return lags, meter.merges_per_minute()

    def finish(self, source: Database, tables: Sequence[str]) -> None:
        # With `fresh` the view alone could be right, so the durable table is checked too.
        self.replication.sync()
        for name in tables:
            table = self.replication.table(name)
            checksum.check(source, name, self.clickhouse, orders.view(table),
                           f"{quote(*table)} FINAL")
        self.replication.kill_all()
        self.clickhouse.kill()


def _watch_all(followers: Sequence[_Follower], source: Database,
               traffic: Traffic) -> list[tuple[Lags, float]]:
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
    watched = [watch.result() for watch in watches]
    pace.check()
    return watched


def measure(rig: Rig, settings: Sequence[Setting], seconds: int,
            neighbours: Neighbours = _ALONE, database: str = "shop") -> list[Measured]:
    """The settings run side by side, on the same commits."""
    rows = rig.scaled(2_000_000)
    source = rig.source(database, rows)
    neighbours.create(source)
    followers = [_Follower(rig, source, setting) for setting in settings]

    polled = Traffic(_COMMITS_PER_SECOND, seconds, after_id=rows)
    with neighbours.busy(source, seconds):
        watched = _watch_all(followers, source, polled)

    # The poller costs ClickHouse more than walferry does, so the traffic goes on without it.
    length = max(rig.seconds(20), *(round(setting.interval) for setting in settings))
    unpolled = Traffic(_COMMITS_PER_SECOND, length, after_id=rows + polled.rows)
    with neighbours.busy(source, length):
        with writing([source], unpolled) as pace:
            meters = [parts.Meter(follower.clickhouse) for follower in followers]
        shares = [meter.percent_of_core() for meter in meters]
    pace.check()

    measured = [
        Measured(follower.setting, lags, mean(follower.part_counts), follower.most_parts, merges,
                 share, follower.replication.process.peak_memory())
        for follower, (lags, merges), share in zip(followers, watched, shares)]
    for follower in followers:
        follower.finish(source, ["orders", *neighbours.tables])
    return measured


def baseline(rig: Rig, busy_tables: Sequence[str] = ()) -> Baseline:
    with rig.another_clickhouse() as clickhouse:
        return bare_loop.median_lag(clickhouse, Traffic(_COMMITS_PER_SECOND, rig.seconds(15)),
                                    busy_tables)
