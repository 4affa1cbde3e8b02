"""What inserts cost a ClickHouse server: its parts, and the merges between them."""

from tests.support.clickhouse import ClickHouse, literal
from tests.support.destination import TableName
from tests.support.system import wait_for


def _event(clickhouse: ClickHouse, name: str) -> int:
    return int(clickhouse.value(f"SELECT sum(value) FROM system.events WHERE event = '{name}'"))


def merges(clickhouse: ClickHouse) -> int:
    """So far, in every table."""
    return _event(clickhouse, "Merge")


def inserted(clickhouse: ClickHouse) -> int:
    """So far, in every table. Each block that is inserted into a MergeTree table becomes a part."""
    return _event(clickhouse, "MergeTreeDataWriterBlocks")


def active(clickhouse: ClickHouse, table: TableName) -> int:
    return int(clickhouse.value(
        "SELECT count() FROM system.parts WHERE active "
        f"AND database = {literal(table.database)} AND table = {literal(table.table)}"))


def wait_for_merges(clickhouse: ClickHouse) -> None:
    wait_for(lambda: not clickhouse.rows("SELECT 1 FROM system.merges"),
             "ClickHouse to finish merging")
