"""One backlog into the BigQuery stand-in twice: with delayed replies, and with prompt ones."""

from bench import orders
from bench.figures import Baseline, Figure, ratio_at_least
from bench.rig import Rig
from bench.scenarios.bigquery_lag import REPLY_DELAY


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(1_000_000)
    source = rig.source()
    prompt, delayed = both = [rig.replication(source, into=rig.bigquery) for _ in range(2)]
    for replication in both:
        replication.catch_up()
    orders.fill(source, rows, per_transaction=1000)

    seconds = []
    for replication, delay in [(prompt, 0.0), (delayed, REPLY_DELAY)]:
        rig.stand_in.configure(reply_delay=delay)
        seconds.append(replication.catch_up().seconds)
        replication.wait_until_equal("orders")
        # The stand-in keeps rows in memory, and slows down as they add up.
        replication.close()
    return [Figure(f"Drain {rows:,} inserts, stand-in", seconds[1], "s", ratio_at_least(0.8),
                   Baseline("no delay", seconds[0]))]
