"""Ten times the tables must take no more than ten times as long, in bounded memory."""

from bench import checksum, orders
from bench.figures import Baseline, Figure, ratio_at_least
from bench.rig import Rig
from bench.usage import Usage, memory_figure

_GROWTH = 10
_ROWS_PER_TABLE = 1000


def _load_and_update(rig: Rig, count: int) -> list[Usage]:
    source = rig.database(f"shop{count}")
    tables = [f"orders_{number}" for number in range(count)]
    for table in tables:
        orders.create(source, table)
        source.run(orders.insert(1, _ROWS_PER_TABLE, table=table))
    source.admin("VACUUM ANALYZE", "CHECKPOINT")
    clickhouse = rig.another_clickhouse()
    replication = rig.replication(source, into=clickhouse)

    load = replication.catch_up()
    source.run(*(f"UPDATE {table} SET status = 'returned' WHERE id % 10 = 0" for table in tables))
    drain = replication.catch_up()
    for table in tables:
        checksum.check(source, table, clickhouse, orders.view(replication.table(table)))
    clickhouse.kill()
    return [load, drain]


def run(rig: Rig) -> list[Figure]:
    count = rig.scaled(100, least=3)
    few, many = _load_and_update(rig, count), _load_and_update(rig, _GROWTH * count)
    return [
        *(Figure(f"{work} {_GROWTH * count:,} tables", of_many.seconds, "s", ratio_at_least(1),
                 Baseline(f"{_GROWTH} × the time of {count:,}", _GROWTH * of_few.seconds))
          for work, of_few, of_many in zip(["Load", "Drain updates to"], few, many)),
        memory_figure(max(usage.peak_bytes for usage in few + many)),
    ]
