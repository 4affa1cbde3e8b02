"""The first copy of a table into the BigQuery stand-in, with calls as slow as Google allows."""

from bench.figures import Baseline, Figure, ratio_at_least
from bench.rig import Rig
from bench.usage import memory_figure

_BYTES_PER_SECOND = 1_000_000


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(60_000, least=20_000)
    source = rig.database("shop")
    # Wide rows, so that the time is the calls' and not that of the stand-in's decoder.
    source.run("CREATE TABLE notes (id int PRIMARY KEY, body text)",
               "INSERT INTO notes SELECT n, repeat(md5(n::text), 32) "
               f"FROM generate_series(1, {rows}) AS n", "ANALYZE notes")
    rig.stand_in.configure(call_bandwidth=_BYTES_PER_SECOND)
    replication = rig.replication(source, into=rig.bigquery)
    usage = replication.catch_up()
    replication.wait_until_equal("notes")
    size = source.value("SELECT sum(octet_length(body)) FROM notes")
    return [Figure(f"Load {rows:,} rows of 1 KB, stand-in", usage.seconds, "s", ratio_at_least(4),
                   Baseline("one call", size / _BYTES_PER_SECOND)),
            memory_figure(usage.peak_bytes)]
