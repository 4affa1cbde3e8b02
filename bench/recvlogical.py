"""The replication protocol's own ceiling: pg_recvlogical, throwing the changes away."""

import time

from bench.figures import Baseline
from tests.support.postgres import Database

_SLOT = "recvlogical"


class Recvlogical:
    """Its slot keeps the changes from now on. It reads them through walferry's publication."""

    def __init__(self, source: Database) -> None:
        self._source = source
        self._publication = source.value(
            "SELECT string_agg(pubname, ',') FROM pg_publication WHERE pubname ~ '^walferry_'")
        source.run(f"SELECT pg_create_logical_replication_slot('{_SLOT}', 'pgoutput')")

    def drain(self) -> Baseline:
        end = self._source.value("SELECT pg_current_wal_flush_lsn()::text")
        started = time.monotonic()
        self._source.server.tool(
            "pg_recvlogical", "--start", "--no-loop", f"--dbname={self._source.url}",
            f"--slot={_SLOT}", f"--endpos={end}", "--file=/dev/null", "--fsync-interval=0",
            "--option=proto_version=2", "--option=streaming=on",
            f"--option=publication_names={self._publication}")
        return Baseline("pg_recvlogical", time.monotonic() - started)
