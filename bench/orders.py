"""The `orders` table: making it, filling it, and checking a copy that is too large to fetch."""

from collections.abc import Mapping

from tests.support.clickhouse import ClickHouse, literal, quote
from tests.support.destination import TableName
from tests.support.postgres import Database

# Rows and the sum of 32 bits of each row's MD5, worked out by each server on its own.
_SOURCE_CHECKSUM = """
    SELECT count(*), coalesce(sum(('x' || left(md5(concat_ws('|',
        id, customer_id, status, (amount * 100)::bigint,
        (extract(epoch FROM created_at) * 1000000)::bigint)), 8))::bit(32)::bigint), 0)
    FROM orders"""
_COPY_CHECKSUM = """
    SELECT count(), sum(reinterpretAsUInt32(reverse(substring(MD5(concatWithSeparator('|',
        toString(id), toString(customer_id), status, toString(toInt64(amount * 100)),
        toString(toUnixTimestamp64Micro(created_at)))), 1, 4))))
    FROM """


class WrongData(AssertionError):
    pass


def create(database: Database) -> None:
    database.run("""
        CREATE TABLE orders (
            id bigint PRIMARY KEY,
            customer_id int NOT NULL,
            status text NOT NULL,
            amount numeric(12, 2) NOT NULL,
            created_at timestamptz NOT NULL)""")


def insert(first: int | str, last: int | str,
           created_at: str = "now() - random() * interval '365 days'") -> str:
    """SQL that adds random orders with these ids, which may be expressions."""
    return f"""
        INSERT INTO orders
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
    [wanted] = database.rows(_SOURCE_CHECKSUM)
    for copy in copies:
        [found] = clickhouse.rows(_COPY_CHECKSUM + copy)
        if found != wanted:
            raise WrongData(f"{copy} has {found[0]:,} rows with checksum {found[1]}, "
                            f"and its source {wanted[0]:,} with {wanted[1]}")


def check_unified(sources: Mapping[str, Database], clickhouse: ClickHouse, *views: str) -> None:
    total = 0
    for name, database in sources.items():
        check(database, clickhouse,
              *(f"{each} WHERE record_source = {literal(name)}" for each in views))
        total += database.value("SELECT count(*) FROM orders")
    for each in views:
        if (found := clickhouse.value(f"SELECT count() FROM {each}")) != total:
            raise WrongData(f"{each} has {found:,} rows, and its sources {total:,}")
