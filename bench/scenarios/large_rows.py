"""Catching up where rows are large, against pg_recvlogical."""

from collections.abc import Iterable

from bench import checksum, orders, parts
from bench.figures import Figure, Results
from bench.recvlogical import Recvlogical
from bench.rig import Rig
from bench.usage import memory_figure
from tests.support.postgres import Database

_PER_TRANSACTION = 100
_COLUMN_GROUPS = 20
_DOCUMENTS = 2000


def _drain(rig: Rig, source: Database, name: str, transactions: Iterable[str]) -> Results:
    replication = rig.replication(source)
    replication.catch_up()
    recvlogical = Recvlogical(source)
    source.run(*transactions)
    source.admin("VACUUM ANALYZE items", "CHECKPOINT")
    parts.wait_for_merges(rig.clickhouse)
    discarded = recvlogical.drain()
    ours = replication.catch_up()
    checksum.check(source, "items", rig.clickhouse, orders.view(replication.table("items")))
    return [Figure(name, ours.seconds, "s", baseline=discarded), memory_figure(ours.peak_bytes)]


def run_wide(rig: Rig) -> Results:
    rows, source = rig.scaled(200_000), rig.database("shop")
    groups = range(_COLUMN_GROUPS)
    columns = ", ".join(f"count_{n} int, label_{n} text, seen_{n} timestamptz" for n in groups)
    values = ", ".join(f"n + {n}, md5((n + {n})::text), clock_timestamp()" for n in groups)
    source.run(f"CREATE TABLE items (id bigint PRIMARY KEY, {columns})")
    return _drain(rig, source, f"Drain {rows:,} inserts of {1 + 3 * len(groups)} columns", (
        f"INSERT INTO items SELECT n, {values} "
        f"FROM generate_series({first}, {first + _PER_TRANSACTION - 1}) AS n"
        for first in range(0, rows, _PER_TRANSACTION)))


def run_large_values(rig: Rig) -> Results:
    """The stream leaves the unchanged value out, so walferry has to read it back."""
    updates, source = rig.scaled(20_000), rig.database("shop")
    source.run("CREATE TABLE items (id bigint PRIMARY KEY, views int NOT NULL, body text NOT NULL)",
               "INSERT INTO items SELECT n, 0, (SELECT string_agg(md5(n || '/' || part), '') "
               f"FROM generate_series(1, 512) AS part) FROM generate_series(0, {_DOCUMENTS - 1}) n")
    return _drain(rig, source, f"Drain {updates:,} updates beside 16 KiB values", (
        f"UPDATE items SET views = views + 1 WHERE id BETWEEN {first % _DOCUMENTS} "
        f"AND {first % _DOCUMENTS + _PER_TRANSACTION - 1}"
        for first in range(0, updates, _PER_TRANSACTION)))
