"""ClickHouse's own replication from PostgreSQL, as a baseline."""

import time
from urllib.request import urlopen

from bench import orders
from bench.figures import Baseline
from tests.support.clickhouse import ClickHouse, ClickHouseError
from tests.support.postgres import OWNER, PASSWORD, Database
from tests.support.system import LOOPBACK, PATIENCE, NotYet, wait_for

_LONGEST_DRAIN = 900
_PAUSE = 0.1


class MaterializedPostgreSQL:
    """It follows the empty `orders` table, and is then frozen so that a backlog can build up.

    Unlike a restart, thawing adds no start-up to its time. It needs a server to itself.
    """

    def __init__(self, source: Database, clickhouse: ClickHouse) -> None:
        self._source = source
        self._clickhouse = clickhouse
        origin = f"'{LOOPBACK}:{source.server.port}', '{source.name}', '{OWNER}', '{PASSWORD}'"
        create = (f"CREATE DATABASE copy ENGINE = MaterializedPostgreSQL({origin}) "
                  "SETTINGS materialized_postgresql_tables_list = 'orders'")
        # A statement's own SETTINGS go to the engine, so this one has to be in the URL.
        urlopen(f"{clickhouse.url}/?allow_experimental_database_materialized_postgresql=1",
                create.encode(), PATIENCE).close()
        wait_for(self._has_table, "MaterializedPostgreSQL to start")
        clickhouse.process.freeze()

    def _has_table(self) -> bool:
        try:
            return bool(self._clickhouse.rows("SELECT count() FROM copy.orders"))
        except ClickHouseError as error:
            raise NotYet(str(error)) from None

    def _stored_rows(self) -> int:
        # Counting the table itself would merge its rows, and take processor time from the drain.
        return int(self._clickhouse.value(
            "SELECT sum(rows) FROM system.parts WHERE active AND database = 'copy'"))

    def drain(self, rows: int) -> Baseline:
        """Also checks its copy, and ends its server."""
        started = time.monotonic()
        self._clickhouse.process.thaw()
        while (stored := self._stored_rows()) < rows:
            if time.monotonic() - started > _LONGEST_DRAIN:
                raise TimeoutError(f"MaterializedPostgreSQL stored {stored:,} of {rows:,} rows "
                                   f"in {_LONGEST_DRAIN} s")
            time.sleep(_PAUSE)
        seconds = time.monotonic() - started
        orders.check(self._source, self._clickhouse, "copy.orders")
        self._clickhouse.kill()
        return Baseline("MaterializedPostgreSQL", seconds)
