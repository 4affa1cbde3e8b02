"""What the demonstration needs from each kind of destination."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from tests.bigquery.client import StandIn
from tests.support.clickhouse import ClickHouse
from tests.support.system import PATIENCE


def poll(done: Callable[[], bool], what: str = "the change", pause: float = 0.002) -> None:
    """Unlike `wait_for` it never backs off, which would add to the times that are shown."""
    deadline = time.monotonic() + PATIENCE
    while not done():
        assert time.monotonic() < deadline, f"{what} did not arrive in {PATIENCE:g} s"
        time.sleep(pause)


class Warehouse(ABC):
    name: str
    # What readers query for the unified table.
    orders: str
    # When a change counts as having arrived.
    arrival: str
    settings: dict[str, Any]
    environment: dict[str, str]

    @abstractmethod
    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Of a query that is valid in every destination's SQL."""

    @abstractmethod
    def lag(self, commit: Callable[[], object], condition: str, rows: int) -> float:
        """Seconds from calling `commit` until this many orders meet `condition`."""

    @abstractmethod
    def how_to_query(self) -> tuple[str, str]:
        """A label, and an address or a command."""

    def count(self, condition: str = "true") -> int:
        return int(self.rows(f"SELECT COUNT(*) FROM {self.orders} WHERE {condition}")[0][0])


class LocalClickHouse(Warehouse):
    orders = "analytics.orders_current"
    arrival = "visible"

    def __init__(self, stack: ExitStack) -> None:
        self.server = stack.enter_context(ClickHouse())
        self.name = f"ClickHouse {self.server.value('SELECT version()')}"
        self.settings = {**self.server.settings(), "fresh": True}
        self.environment = {}

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self.server.rows(query)

    def lag(self, commit: Callable[[], object], condition: str, rows: int) -> float:
        started = time.monotonic()
        commit()
        poll(lambda: self.count(condition) == rows)
        return time.monotonic() - started

    def how_to_query(self) -> tuple[str, str]:
        return "ClickHouse", f"{self.server.url}/play"


class BigQueryStandIn(Warehouse):
    name = "a local STAND-IN for BigQuery (not Google's service)"
    orders = "analytics.orders"
    arrival = "acknowledged by the stand-in"

    def __init__(self, stack: ExitStack) -> None:
        self._server = stack.enter_context(StandIn())
        self.settings = self._server.destination()
        self.environment = self._server.environment()

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        return self._server.rest.query(query)

    def _acknowledged(self) -> list[float]:
        return [reply.time for reply in self._server.acknowledgements()
                if reply.dataset == "analytics_walferry"]

    def lag(self, commit: Callable[[], object], condition: str, rows: int) -> float:
        # The stand-in scans the whole table for a query, so polling would measure just that.
        self._server.configure(watched_column="id")
        earlier = len(self._acknowledged())
        started = time.time()
        commit()
        poll(lambda: len(self._acknowledged()) > earlier)
        poll(lambda: self.count(condition) == rows)
        return self._acknowledged()[earlier] - started

    def how_to_query(self) -> tuple[str, str]:
        project = self._server.rest.project
        return "Stand-in", (
            f"curl {self._server.rest_endpoint}/bigquery/v2/projects/{project}/queries "
            f"-H 'Authorization: Bearer {self._server.token}' --json "
            f"""'{{"useLegacySql": false, "query": "SELECT * FROM {self.orders} LIMIT 2"}}'""")


WAREHOUSES: dict[str, Callable[[ExitStack], Warehouse]] = {
    "clickhouse": LocalClickHouse, "bigquery": BigQueryStandIn}
