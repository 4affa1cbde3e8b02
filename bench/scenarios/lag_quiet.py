"""One commit that adds a row to each of many tables, all of which have been quiet."""

import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from statistics import median

from bench import bare_loop, orders, parts
from bench.checksum import WrongData
from bench.figures import Baseline, Figure, Results, at_most
from bench.poller import percentile
from bench.rig import Rig
from bench.tiny_tables import TinyTables
from bench.usage import memory_figure
from tests.support.clickhouse import ClickHouse, literal
from tests.support.system import PATIENCE

_QUIET_SECONDS = 6
_FIRST_ID = 10
_PAUSE = 0.03


def _lags(clickhouse: ClickHouse, database: str, tables: int,
          write: Callable[[], object]) -> list[float]:
    """Milliseconds until each table has one more row. Asking each view would outlast the lag."""
    query = (f"SELECT name, total_rows FROM system.tables WHERE database = {literal(database)} "
             "AND engine != 'View' ORDER BY name")
    before = set(clickhouse.rows(query))
    lags: list[float] = []
    with ThreadPoolExecutor(1) as pool:
        began = time.monotonic()
        written = pool.submit(write)
        while len(lags) < tables:
            time.sleep(_PAUSE)
            grown = len(set(clickhouse.rows(query)) - before)
            waited = time.monotonic() - began
            lags += [1e3 * waited] * (grown - len(lags))
            if waited > PATIENCE:
                raise WrongData(f"only {grown} of {tables} tables have their row")
    written.result()
    return lags


def run(rig: Rig) -> Results:
    tiny = TinyTables(rig, rig.scaled(150, least=3))
    replication, names = tiny.replication, tiny.names
    replication.catch_up()
    replication.stream()
    keys = range(_FIRST_ID, _FIRST_ID + rig.scaled(5, least=1))
    rounds = []
    meter = parts.Meter(rig.clickhouse)
    for key in keys:
        time.sleep(_QUIET_SECONDS)
        commit = ";".join(orders.insert(key, key, table=name) for name in names)
        rounds.append(_lags(rig.clickhouse, replication.table(names[0]).database, len(names),
                            partial(tiny.source.run, commit)))
    costs = [Figure("ClickHouse's CPU", meter.percent_of_core(), "% of a core"),
             Figure("Merges", meter.merges_per_minute(), "/min")]
    tiny.check()

    bare_loop.create(rig.clickhouse, names)
    bare = [_lags(rig.clickhouse, "bare", len(names), partial(
        bare_loop.insert_on_schedule, rig.clickhouse.http_port, [(0, name, key) for name in names]))
        for key in keys]

    def figure(name: str, percent: int) -> Figure:
        ours, theirs = (median([percentile(lags, percent) for lags in each])
                        for each in (rounds, bare))
        return Figure(name, ours, "ms", at_most(1000), Baseline(bare_loop.NAME, theirs))

    return [
        figure(f"Median until each of {len(names)} quiet tables has its row", 50),
        figure("Until the last of them", 100),
        *costs, memory_figure(replication.process.peak_memory()),
    ]
