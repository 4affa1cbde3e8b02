"""The `orders` table: making it, filling it, and checking a copy of it."""

from collections.abc import Mapping

from bench import checksum
from bench.checksum import WrongData as WrongData
from tests.support.clickhouse import ClickHouse, literal, quote
from tests.support.destination import TableName
from tests.support.postgres import Database


def create(database: Database, table: str = "orders") -> None:
    database.run(f"""
        CREATE TABLE {table} (
            id bigint PRIMARY KEY,
            customer_id int NOT NULL,
            status text NOT NULL,
            amount numeric(12, 2) NOT NULL,
            created_at timestamptz NOT NULL)""")


def insert(first: int | str, last: int | str,
           created_at: str = "now() - random() * interval '365 days'",
           table: str = "orders") -> str:
    """SQL that adds random orders with these ids, which may be expressions."""
    return f"""
        INSERT INTO {table}
        SELECT n, 1 + random() * 99999,
               (ARRAY['new', 'paid', 'shipped', 'delivered'])[1 + floor(random() * 4)],
               1 + random() * 998, {created_at}
        FROM generate_series({first}, {last}) AS n"""


def fill(database: Database, rows: int, per_transaction: int | None = None) -> None:
    """Adds the ids from 1, and leaves the server no vacuum or checkpoint to do later."""
    step = per_transaction or rows
    for first in range(1, rows + 1, step):
        database.run(insert(first, min(first + step - 1, rows)))
    database.admin("VACUUM ANALYZE orders", "CHECKPOINT")


def view(table: TableName) -> str:
    """What ClickHouse's readers query."""
    return quote(table.database, f"{table.table}_current")


def check(database: Database, clickhouse: ClickHouse, *copies: str) -> None:
    """Each of `copies`, the text after FROM, must hold exactly the database's orders."""
    checksum.check(database, "orders", clickhouse, *copies)


def check_unified(sources: Mapping[str, Database], clickhouse: ClickHouse, *views: str) -> None:
    total = 0
    for name, database in sources.items():
        check(database, clickhouse,
              *(f"{each} WHERE record_source = {literal(name)}" for each in views))
        total += database.value("SELECT count(*) FROM orders")
    for each in views:
        if (found := clickhouse.value(f"SELECT count() FROM {each}")) != total:
            raise WrongData(f"{each} has {found:,} rows, and its sources {total:,}")
