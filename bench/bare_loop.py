"""The least lag that ClickHouse allows: a loop inserts each row straight into a plain table.

There is no PostgreSQL, no fsync, and no FINAL.
"""

import http.client
import multiprocessing
import time
from collections.abc import Sequence
from contextlib import closing

from bench.figures import Baseline
from bench.neighbours import ROWS_PER_SECOND
from bench.poller import ask, percentile, poll_lags
from bench.traffic import Traffic
from tests.support.clickhouse import ClickHouse
from tests.support.system import LOOPBACK, PATIENCE

NAME = "a bare loop"


def create(clickhouse: ClickHouse, tables: Sequence[str]) -> None:
    clickhouse.run("CREATE DATABASE bare", *(
        f"CREATE TABLE bare.{table} (id Int64, customer_id Int32, status String, amount "
        "Decimal(12, 2), created_at DateTime64(6, 'UTC')) ENGINE = MergeTree ORDER BY id"
        for table in tables))


def insert_on_schedule(port: int, schedule: Sequence[tuple[float, str, int]]) -> None:
    """Each entry has its seconds from now, a table and an id."""
    start = time.time()
    with closing(http.client.HTTPConnection(LOOPBACK, port, PATIENCE)) as server:
        for seconds, table, key in sorted(schedule):
            time.sleep(max(0, start + seconds - time.time()))
            ask(server, f"INSERT INTO bare.{table} SETTINGS async_insert = 0 FORMAT TSV\n"
                        f"{key}\t7\tpaid\t9.50\t{time.time():.6f}")


def median_lag(clickhouse: ClickHouse, traffic: Traffic, busy_tables: Sequence[str]) -> Baseline:
    """Of the same rows beside the same tables, polled in the same way."""
    create(clickhouse, ["orders", *busy_tables])
    schedule = [(turn / traffic.commits_per_second, "orders", traffic.after_id + turn + 1)
                for turn in range(traffic.commits)]
    per_second = ROWS_PER_SECOND * len(busy_tables)
    schedule += [(turn / per_second, busy_tables[turn % len(busy_tables)], turn)
                 for turn in range(per_second * traffic.seconds)]
    # In a thread, it would wait for the poller's turn at the interpreter.
    loop = multiprocessing.get_context("fork").Process(
        target=insert_on_schedule, args=(clickhouse.http_port, schedule), daemon=True)

    def check() -> None:
        assert not loop.exitcode, "the bare loop failed"

    loop.start()
    try:
        lags = poll_lags(clickhouse, "bare.orders", traffic, check=check)
    finally:
        loop.kill()
        loop.join()
    return Baseline(NAME, percentile(lags.to_answer, 50))
