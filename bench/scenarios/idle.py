"""What walferry costs while nothing changes."""

import time

from bench import orders
from bench.figures import Figure, under
from bench.rig import Rig
from bench.usage import cpu_seconds


def run(rig: Rig) -> list[Figure]:
    seconds = rig.seconds(20)
    source = rig.source(rows=1000)
    replication = rig.replication(source)
    replication.catch_up()
    replication.stream()

    before = cpu_seconds(replication.process)
    time.sleep(seconds)
    used = cpu_seconds(replication.process) - before
    # A process that had stopped listening would be cheap too.
    source.run(orders.insert(1001, 1001))
    replication.wait_until_equal("orders")
    return [Figure("CPU while idle", 100 * used / seconds, "% of a core", under(1))]
