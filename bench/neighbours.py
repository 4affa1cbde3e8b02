"""What else an application does while one table's lag is measured."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

from bench import orders, pgbench
from bench.traffic import Traffic, writing
from tests.support.postgres import Database

ROWS_PER_SECOND = 2


class Neighbours:
    """There are none."""

    @property
    def tables(self) -> list[str]:
        return []

    def create(self, source: Database) -> None:
        pass

    @contextmanager
    def busy(self, source: Database, seconds: int) -> Iterator[None]:
        yield


@dataclass(frozen=True)
class _InTurn(Traffic):
    tables: int = 1

    def statement(self) -> str:
        row = orders.insert("$1", "$1", "clock_timestamp()", table="busy_%s")
        return (f"EXECUTE format($row${row}$row$, turn % {self.tables}) "
                f"USING {self.after_id} + turn")


class BusyTables(Neighbours):
    """Each gets two one-row commits a second, and the tables take turns evenly."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._written = 0

    @property
    def tables(self) -> list[str]:
        return [f"busy_{number}" for number in range(self._count)]

    def create(self, source: Database) -> None:
        for table in self.tables:
            orders.create(source, table)

    @contextmanager
    def busy(self, source: Database, seconds: int) -> Iterator[None]:
        traffic = _InTurn(ROWS_PER_SECOND * self._count, seconds, after_id=self._written,
                          tables=self._count)
        self._written += traffic.rows
        with writing([source], traffic) as pace:
            yield
        pace.check()


class Pgbench(Neighbours):
    def __init__(self, branches: int, per_second: int) -> None:
        self._branches = branches
        self._per_second = per_second

    @property
    def tables(self) -> list[str]:
        return pgbench.TABLES

    def create(self, source: Database) -> None:
        pgbench.create(source, self._branches)

    @contextmanager
    def busy(self, source: Database, seconds: int) -> Iterator[None]:
        with ThreadPoolExecutor(1) as pool:
            # The measured writer starts half a second late.
            running = pool.submit(pgbench.keep_rate, source, self._per_second, seconds + 1)
            yield
        running.result()
