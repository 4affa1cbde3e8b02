"""How long an updated row's old version can be read: in `_current`, and in the raw table."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass

from bench import orders, parts, series
from bench.figures import Figure, Reading, Results
from bench.poller import percentile, poll_lags
from bench.rig import Rig
from bench.traffic import Traffic, writing
from tests.support.clickhouse import ClickHouse, quote

_NEW_STATUS = "'returned'"
_AGES = (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 40, 60)
_SECONDS_BETWEEN_RAW_READS = 0.5


@dataclass(frozen=True)
class _Updates(Traffic):
    """Each commit changes one of the loaded rows, and one of the recent rows that follow them."""

    loaded: int = 0

    def statement(self) -> str:
        return (f"UPDATE orders SET status = {_NEW_STATUS}, created_at = clock_timestamp() "
                f"WHERE id IN (turn, {self.loaded} + turn)")


class _RawTable:
    """Notes when a read without FINAL first lacks the old version of each of these orders."""

    def __init__(self, clickhouse: ClickHouse, table: str, *ids: range) -> None:
        self.gone_at: dict[int, float] = {}
        self._ids = {order for each in ids for order in each}
        self._clickhouse = clickhouse
        among = " OR ".join(f"id BETWEEN {each[0]} AND {each[-1]}" for each in ids)
        self._query = f"SELECT id FROM {table} WHERE ({among}) AND status != {_NEW_STATUS}"
        self._next_read = 0.0

    def read_if_due(self) -> None:
        if (now := time.time()) >= self._next_read:
            self._next_read = now + _SECONDS_BETWEEN_RAW_READS
            for order in self._ids - {order for order, in self._clickhouse.rows(self._query)}:
                self.gone_at.setdefault(order, now)


def _percent_over(lifetimes: Sequence[float], age: float) -> float:
    return 100 * sum(lifetime > age for lifetime in lifetimes) / len(lifetimes)


def run(rig: Rig) -> Results:
    # Only the first updates are followed in the raw table, so that each is watched for this long.
    watched_seconds, first_seconds = rig.seconds(max(map(int, _AGES))), rig.scaled(10, least=1)
    rows = rig.scaled(2_000_000, least=10_000)
    traffic = _Updates(commits_per_second=20, seconds=first_seconds + watched_seconds, loaded=rows)
    source = rig.source(rows=rows)
    replication = rig.replication(source)
    table = replication.table("orders")
    replication.catch_up()
    source.run(orders.insert(rows + 1, rows + traffic.commits))
    replication.catch_up()
    replication.stream()
    parts.wait_for_merges(rig.clickhouse)

    followed = first_seconds * traffic.commits_per_second
    loaded, recent = range(1, followed + 1), range(rows + 1, rows + followed + 1)
    raw = _RawTable(rig.clickhouse, quote(*table), loaded, recent)

    def between_polls() -> None:
        replication.process.check_running()
        raw.read_if_due()

    updated = (f"(SELECT * FROM {orders.view(table)} "
               f"WHERE id <= {traffic.commits} AND status = {_NEW_STATUS})")
    with writing([source], traffic) as pace:
        lags = poll_lags(rig.clickhouse, updated, traffic, check=between_polls).to_answer
    pace.check()
    orders.check(source, rig.clickhouse, orders.view(table))

    updated_at = {order: moment.timestamp() for order, moment in source.rows(
        f"SELECT id, created_at FROM orders WHERE status = {_NEW_STATUS}")}
    lifetimes = {series.IN_CURRENT: [lag / 1e3 for lag in lags]}
    for column, ids in [(series.RAW_STREAMED, recent), (series.RAW_LOADED, loaded)]:
        lifetimes[column] = [raw.gone_at.get(order, math.inf) - updated_at[order] for order in ids]
    return [
        Figure("Median until an update is right in `_current`", percentile(lags, 50), "ms"),
        *(Reading(series.OLD_VERSIONS, f"{age:g} s",
                  {column: _percent_over(each, age) for column, each in lifetimes.items()})
          for age in _AGES if age <= watched_seconds),
    ]
