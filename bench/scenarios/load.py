"""The first copy of a table, against ClickHouse pulling it with its postgresql() function."""

import time
from statistics import median

from bench import orders, parts
from bench.figures import Baseline, Figure, ratio_at_least
from bench.rig import Rig
from bench.usage import cpu_figure, memory_figure
from tests.support.postgres import OWNER, PASSWORD, Database
from tests.support.system import LOOPBACK

_ROUNDS = 9


def _insert_select(rig: Rig, source: Database, table: str) -> float:
    rig.clickhouse.run(f"""
        CREATE TABLE {table} (id Int64, customer_id Int32, status String, amount Decimal(12, 2),
                              created_at DateTime64(6, 'UTC'))
        ENGINE = MergeTree ORDER BY id""")
    origin = f"'{LOOPBACK}:{rig.postgres.port}', '{source.name}', 'orders', '{OWNER}', '{PASSWORD}'"
    started = time.monotonic()
    rig.clickhouse.query(f"INSERT INTO {table} SELECT * FROM postgresql({origin})", timeout=600)
    return time.monotonic() - started


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(2_000_000)
    source = rig.source(rows=rows)
    rig.clickhouse.run("CREATE DATABASE baseline")
    theirs, ours, copies = [], [], []
    for turn in range(_ROUNDS):
        table = f"baseline.orders_{turn}"
        theirs.append(_insert_select(rig, source, table))
        parts.wait_for_merges(rig.clickhouse)
        replication = rig.replication(source)
        ours.append(replication.catch_up())
        parts.wait_for_merges(rig.clickhouse)
        copies += [table, orders.view(replication.table("orders"))]
    orders.check(source, rig.clickhouse, *copies)

    middle = sorted(ours, key=lambda usage: usage.seconds)[_ROUNDS // 2]
    return [
        Figure(f"Load {rows:,} rows", middle.seconds, "s", ratio_at_least(2),
               Baseline("INSERT … FROM postgresql()", median(theirs))),
        cpu_figure(middle, rows),
        memory_figure(max(usage.peak_bytes for usage in ours)),
    ]
