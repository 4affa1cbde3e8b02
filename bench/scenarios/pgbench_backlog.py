"""Catching up with many small transactions, against pg_recvlogical."""

from bench import checksum, orders, parts, pgbench
from bench.figures import Figure, ratio_at_least
from bench.recvlogical import Recvlogical
from bench.rig import Rig
from bench.usage import memory_figure


def run(rig: Rig) -> list[Figure]:
    source = rig.database("bank")
    pgbench.create(source, branches=rig.scaled(10, least=1))
    replication = rig.replication(source)
    replication.catch_up()
    recvlogical = Recvlogical(source)
    pgbench.transact(source, rig.scaled(200_000))
    transactions = source.value("SELECT count(*) FROM pgbench_history")
    parts.wait_for_merges(rig.clickhouse)

    discarded = recvlogical.drain()
    ours = replication.catch_up()
    for table in pgbench.TABLES:
        checksum.check(source, table, rig.clickhouse, orders.view(replication.table(table)))
    return [
        Figure(f"Drain {transactions:,} transactions", ours.seconds, "s", ratio_at_least(1.5),
               discarded),
        memory_figure(ours.peak_bytes),
    ]
