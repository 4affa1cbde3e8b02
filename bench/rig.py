"""The servers of one scenario. Each scenario gets new ones, so that none inherits work."""

import tempfile
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from bench import orders
from bench.distance import DistantProxy
from bench.replication import Replication
from tests.bigquery.client import StandIn
from tests.bigquery.destination import StandInDestination
from tests.support.clickhouse import ClickHouse
from tests.support.destination import Destination
from tests.support.postgres import Database, Postgres
from tests.support.system import LOOPBACK

# Durability stays at the defaults. No checkpoint falls inside a measurement. `commit_delay` lets
# concurrent writers share a flush, and does nothing to a lone one.
_POSTGRES = {"shared_buffers": "512MB", "max_wal_size": "8GB", "checkpoint_timeout": "30min",
             "max_connections": 400, "commit_delay": 5000}
_SHORTEST_SECONDS = 5


class Rig:
    """A server starts at its first use, and ends with `stack`."""

    def __init__(self, stack: ExitStack, scale: float) -> None:
        self._stack = stack
        self.folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="walferry-bench-")))
        self._scale = scale

    def scaled(self, full: int, least: int = 1000) -> int:
        return max(least, round(full * self._scale))

    def seconds(self, full: int) -> int:
        return self.scaled(full, _SHORTEST_SECONDS)

    @cached_property
    def postgres(self) -> Postgres:
        return self._stack.enter_context(Postgres(_POSTGRES))

    @cached_property
    def clickhouse(self) -> ClickHouse:
        return self.another_clickhouse()

    def another_clickhouse(self) -> ClickHouse:
        return self._stack.enter_context(ClickHouse())

    @cached_property
    def stand_in(self) -> StandIn:
        return self._stack.enter_context(StandIn())

    @property
    def bigquery(self) -> Destination:
        return StandInDestination(self.stand_in)

    def database(self, name: str) -> Database:
        database = self.postgres.create_database(name)
        self._stack.callback(database.disconnect)
        return database

    def source(self, name: str = "shop", rows: int = 0) -> Database:
        """A new database with an `orders` table."""
        database = self.database(name)
        orders.create(database)
        if rows:
            orders.fill(database, rows)
        return database

    def replication(self, *sources: Database, into: Destination | None = None) -> Replication:
        """Into ClickHouse, unless told otherwise."""
        named = {database.name: database for database in sources}
        made = Replication(self.postgres, into or self.clickhouse,
                           Path(tempfile.mkdtemp(dir=self.folder)), named)
        self._stack.callback(made.kill_all)
        return made

    def move_away(self, replication: Replication, round_trip: float) -> list[DistantProxy]:
        """From its next start, it is `round_trip` seconds from PostgreSQL and from ClickHouse."""
        to_postgres, to_clickhouse = proxies = [
            self._stack.enter_context(DistantProxy(port, round_trip))
            for port in (self.postgres.port, self.clickhouse.http_port)]
        for name, database in replication.sources.items():
            replication.configure(name, url=self.postgres.url(database.name, port=to_postgres.port))
        replication.config["destination"]["url"] = f"http://{LOOPBACK}:{to_clickhouse.port}"
        return proxies
