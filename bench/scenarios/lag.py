"""From a commit to its row in the `_current` view, and the merges that this freshness costs."""

from bench import orders
from bench.figures import Figure, at_most
from bench.rig import Rig
from bench.traffic import Traffic, check_rate, percentile, poll_lags, writing
from bench.usage import memory_figure


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(2_000_000)
    traffic = Traffic(commits_per_second=20, seconds=rig.seconds(60), after_id=rows)
    source = rig.source(rows=rows)
    replication = rig.replication(source)
    view = orders.view(replication.table("orders"))
    replication.catch_up()
    replication.stream()
    rig.wait_for_merges()

    with writing([source], traffic):
        merges_before = rig.event("Merge")
        lags = poll_lags(rig.clickhouse, view, traffic, pause=0.01,
                         check=replication.process.check_running)
        merges = rig.event("Merge") - merges_before
    check_rate(source, traffic)
    orders.check(source, rig.clickhouse, view)
    return [
        Figure("Median lag at 20 rows/s", percentile(lags, 50), "ms", at_most(200)),
        Figure("p99 lag at 20 rows/s", percentile(lags, 99), "ms", at_most(500)),
        Figure("Merges", merges * 60 / traffic.seconds, "/min", at_most(50)),
        memory_figure(replication.process.peak_memory()),
    ]
