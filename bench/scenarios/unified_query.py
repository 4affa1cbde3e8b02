"""One report over two sources: from a unified table, and from a union view of their copies."""

from statistics import median

from bench import orders, parts, scan
from bench.figures import Baseline, Figure
from bench.rig import Rig

_ROUNDS = 9


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(1_000_000)
    sources = [rig.source(name, rows) for name in ("jp", "us")]
    replication = rig.replication(*sources)
    table = orders.view(replication.unify("orders"))
    union = orders.view(replication.unify("orders_union", kind="view"))
    replication.catch_up()
    # A live table always has newer versions of some rows, which readers pay to resolve.
    for source in sources:
        source.run("UPDATE orders SET status = 'returned' WHERE id % 100 = 0")
    replication.catch_up()
    orders.check_unified(replication.sources, rig.clickhouse, table, union)
    parts.wait_for_merges(rig.clickhouse)

    of_table, of_union = zip(*([scan.milliseconds(rig.clickhouse, view) for view in (table, union)]
                               for _ in range(_ROUNDS)))
    return [Figure(f"Sum {2 * rows:,} rows by status", median(of_table), "ms",
                   baseline=Baseline("union view", median(of_union)))]
