"""What the overlay of `fresh = true` adds to a full scan, while updates keep it filled."""

import time
from dataclasses import dataclass
from statistics import median

from bench import orders, parts, scan
from bench.figures import Baseline, Figure
from bench.rig import Rig
from bench.traffic import Traffic, writing
from tests.support.clickhouse import quote


@dataclass(frozen=True)
class _ScatteredUpdates(Traffic):
    among: int = 1

    def statement(self) -> str:
        # The subquery draws once; a bare random() would be drawn again for every row.
        return ("UPDATE orders SET amount = amount + 1 "
                f"WHERE id = (SELECT 1 + floor(random() * {self.among})::bigint)")


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(2_000_000)
    traffic = _ScatteredUpdates(commits_per_second=20, seconds=rig.seconds(15), among=rows)
    source = rig.source(rows=rows)
    replication = rig.replication(source)
    replication.config["destination"]["fresh"] = True
    table = replication.table("orders")
    # The same parts as the view reads, so that the overlay is the only difference.
    overlaid, durable = orders.view(table), f"{quote(*table)} FINAL WHERE _is_deleted = 0"
    replication.catch_up()
    replication.stream()
    parts.wait_for_merges(rig.clickhouse)

    with_overlay, without = [], []
    with writing([source], traffic) as pace:
        end = time.monotonic() + traffic.seconds
        while time.monotonic() < end:
            with_overlay.append(scan.milliseconds(rig.clickhouse, overlaid))
            without.append(scan.milliseconds(rig.clickhouse, durable))
    pace.check()
    replication.sync()
    orders.check(source, rig.clickhouse, overlaid, durable)
    return [Figure(f"Sum {rows:,} rows by status", median(with_overlay), "ms",
                   baseline=Baseline("without the overlay", median(without)))]
