"""Catching up with inserts, against two other readers of the same WAL."""

from bench import orders, parts
from bench.figures import Figure, ratio_at_least
from bench.materialized_postgresql import MaterializedPostgreSQL
from bench.recvlogical import Recvlogical
from bench.rig import Rig
from bench.usage import cpu_figure, memory_figure


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(2_000_000)
    source = rig.source()
    replication = rig.replication(source)
    replication.catch_up()
    materialized = MaterializedPostgreSQL(source, rig.another_clickhouse())
    recvlogical = Recvlogical(source)
    orders.fill(source, rows, per_transaction=1000)

    discarded = recvlogical.drain()
    ours = replication.catch_up()
    orders.check(source, rig.clickhouse, orders.view(replication.table("orders")))
    parts.wait_for_merges(rig.clickhouse)
    name = f"Drain {rows:,} inserts"
    return [
        Figure(name, ours.seconds, "s", ratio_at_least(2.5), discarded),
        Figure(name, ours.seconds, "s", ratio_at_least(5), materialized.drain(rows)),
        cpu_figure(ours, rows),
        memory_figure(ours.peak_bytes),
    ]
