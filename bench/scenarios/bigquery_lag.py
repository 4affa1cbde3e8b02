"""From a commit to its acknowledgement by the BigQuery stand-in, whose replies are delayed."""

from bench.figures import Figure, under
from bench.poller import percentile
from bench.rig import Rig
from bench.traffic import Traffic, writing

REPLY_DELAY = 0.05


def run(rig: Rig) -> list[Figure]:
    traffic = Traffic(commits_per_second=100, rows_per_commit=10, seconds=rig.seconds(20))
    source = rig.source()
    rig.stand_in.configure(reply_delay=REPLY_DELAY, watched_column="created_at")
    replication = rig.replication(source, into=rig.bigquery)
    replication.catch_up()
    replication.stream()

    with writing([source], traffic) as pace:
        replication.process.check_running()
    pace.check()
    replication.sync()
    replication.wait_until_equal("orders")
    lags = [reply.time * 1e3 - micros / 1e3
            for reply in rig.stand_in.acknowledgements() for micros in reply.values]
    return [Figure("Median lag at 1,000 rows/s, stand-in", percentile(lags, 50), "ms", under(500))]
