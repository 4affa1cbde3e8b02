"""Memory under one transaction that is far larger than any buffer."""

from bench import orders
from bench.figures import Figure
from bench.rig import Rig
from bench.usage import cpu_figure, memory_figure


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(5_000_000)
    source = rig.source()
    replication = rig.replication(source)
    replication.catch_up()
    orders.fill(source, rows)

    usage = replication.catch_up()
    orders.check(source, rig.clickhouse, orders.view(replication.table("orders")))
    return [
        Figure(f"One commit of {rows:,} rows", usage.seconds, "s"),
        cpu_figure(usage, rows),
        memory_figure(usage.peak_bytes),
    ]
