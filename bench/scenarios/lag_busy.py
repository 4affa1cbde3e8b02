"""The lag of one table while many others are written to, as in an application."""

from bench import trickle
from bench.figures import Baseline, Figure, Results, at_most, ratio_at_least, times_at_most
from bench.neighbours import BusyTables, Pgbench
from bench.rig import Rig

_GROWTH = 10
# Past this, walferry slows a table's writes.
_HEALTHY_PARTS = 100
_PGBENCH_RATE = 500


def run(rig: Rig) -> Results:
    count, seconds = rig.scaled(30, least=3), rig.seconds(40)
    few, many = BusyTables(count), BusyTables(_GROWTH * count)
    [beside_few] = trickle.measure(rig, [trickle.DEFAULTS], seconds, few)
    baseline = trickle.baseline(rig, few.tables)
    [beside_many] = trickle.measure(rig, [trickle.DEFAULTS], seconds, many, "larger")
    return [
        *beside_few.figures(f"beside {count} busy tables", baseline, median=at_most(400),
                            p99=at_most(1000), cpu=at_most(40)),
        *beside_many.figures(f"beside {_GROWTH * count} busy tables",
                             Baseline(f"{_GROWTH} × that beside {count}",
                                      _GROWTH * beside_few.median), median=ratio_at_least(1)),
        Figure("Most active parts in a table", beside_many.most_parts, "parts",
               at_most(_HEALTHY_PARTS)),
    ]


def run_fresh(rig: Rig) -> Results:
    few, more = (BusyTables(rig.scaled(count, least=3)) for count in (30, 100))
    [beside_few] = trickle.measure(rig, [trickle.FRESH], rig.seconds(30), few)
    baseline = trickle.baseline(rig, few.tables)
    [beside_more] = trickle.measure(rig, [trickle.FRESH], rig.seconds(30), more, "larger")
    return [
        *beside_few.figures(f"beside {len(few.tables)} busy tables", baseline,
                            median=times_at_most(2)),
        *beside_more.figures(f"beside {len(more.tables)} busy tables",
                             Baseline(f"beside {len(few.tables)}", beside_few.median)),
    ]


def run_pgbench(rig: Rig) -> Results:
    bank = Pgbench(rig.scaled(10, least=1), _PGBENCH_RATE)
    [measured] = trickle.measure(rig, [trickle.DEFAULTS], rig.seconds(30), bank)
    return measured.figures(f"beside pgbench at {_PGBENCH_RATE}/s", trickle.baseline(rig))
