"""ClickHouse's databases as SQL, with every row's versions and delete markers."""

import re

from tests.support.clickhouse import literal, quote

SUFFIX = ".sql"
# No statement has this inside, since ClickHouse escapes line ends in strings.
_END = ";\n\n"


def _insert(clickhouse, table):
    rows = [row for row, in clickhouse.rows(
        f"SELECT formatRowNoNewline('Values', *) FROM {table}")]
    if not rows:
        return []
    # Bytes that are not UTF-8 have become surrogates.
    values = re.sub("[\udc80-\udcff]", lambda byte: f"\\x{ord(byte[0]) & 0xFF:02X}",
                    ",\n".join(rows))
    # The setting keeps the versions of one key apart, as they are before a merge.
    return [f"INSERT INTO {table} SETTINGS optimize_on_insert = 0 VALUES\n{values}"]


def dump(clickhouse, databases):
    statements = [f"CREATE DATABASE {quote(name)}" for name in databases]
    # A view comes after what it reads: tables, then their views, then unions of those.
    for database, name, engine, definition in clickhouse.rows(
            "SELECT database, name, engine, create_table_query FROM system.tables "
            f"WHERE database IN ({', '.join(map(literal, databases))}) "
            "ORDER BY engine = 'View', position(as_select, '_current') > 0, database, name"):
        statements.append(definition)
        if engine != "View":
            statements += _insert(clickhouse, quote(database, name))
    return "".join(statement + _END for statement in statements)


def restore(clickhouse, text):
    clickhouse.run(*text.split(_END)[:-1])


def state(clickhouse, database):
    return clickhouse.rows(f"SELECT key, value FROM {quote(database, 'state')} FINAL")
