"""Catching up into ClickHouse, against pg_recvlogical throwing the same changes away."""

import time

from bench import orders
from bench.figures import Baseline, Figure, ratio_at_least
from bench.rig import Rig
from bench.usage import cpu_figure, memory_figure
from tests.support.postgres import Database

_SLOT = "baseline"


def _receive_and_discard(source: Database) -> float:
    publication = source.value("SELECT pubname FROM pg_publication")
    end = source.value("SELECT pg_current_wal_flush_lsn()::text")
    started = time.monotonic()
    source.server.tool(
        "pg_recvlogical", "--start", "--no-loop", f"--dbname={source.url}", f"--slot={_SLOT}",
        f"--endpos={end}", "--file=/dev/null", "--fsync-interval=0", "--option=proto_version=2",
        "--option=streaming=on", f"--option=publication_names={publication}")
    return time.monotonic() - started


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(2_000_000)
    source = rig.source()
    replication = rig.replication(source)
    replication.catch_up()
    source.run(f"SELECT pg_create_logical_replication_slot('{_SLOT}', 'pgoutput')")
    orders.fill(source, rows, per_transaction=1000)

    theirs = _receive_and_discard(source)
    ours = replication.catch_up()
    orders.check(source, rig.clickhouse, orders.view(replication.table("orders")))
    return [
        Figure(f"Drain {rows:,} inserts", ours.seconds, "s", ratio_at_least(1),
               Baseline("pg_recvlogical", theirs)),
        cpu_figure(ours, rows),
        memory_figure(ours.peak_bytes),
    ]
