"""What a hashed column must hold, worked out by PostgreSQL, and a search for plain values."""

import hashlib
import hmac

from tests.support.clickhouse import ClickHouse, literal, quote

SECRET = "a secret of the tests"
# Every text that must stay out has this in it.
PLAIN = "hush"


def digest(text, secret=SECRET):
    return hmac.new(secret.encode(), text.encode(), hashlib.sha256).hexdigest()


def hashed(column, secret=SECRET):
    """An item of a SELECT: the HMAC of the column's text, under the column's name."""
    inner, outer = (bytes(byte ^ pad for byte in secret.encode().ljust(64, b"\0")).hex()
                    for pad in (0x36, 0x5c))
    text = f"convert_to(format('%s', {column}), 'UTF8')"
    return (f"CASE WHEN num_nulls({column}) = 0 THEN encode(sha256('\\x{outer}'::bytea || "
            f"sha256('\\x{inner}'::bytea || {text})), 'hex') END AS {column}")


def selecting(table, columns, secret=SECRET):
    """A query for `columns`, as in "id #email city", where # marks those that are hashed."""
    items = [hashed(name[1:], secret) if name.startswith("#") else name for name in columns.split()]
    return f"SELECT {', '.join(items)} FROM {table}"


def _stored_in_clickhouse(clickhouse, database):
    for name, engine, definition in clickhouse.rows(
            "SELECT name, engine, create_table_query FROM system.tables "
            f"WHERE database = {literal(database)}"):
        rows = [] if engine in ("View", "Join") else clickhouse.rows(
            f"SELECT formatRow('TSV', *) FROM {quote(database, name)} SETTINGS "
            "asterisk_include_materialized_columns = 1, apply_deleted_mask = 0")
        yield name, f"{definition} {rows}"


def _stored_in_bigquery(bigquery, dataset):
    for name in bigquery.rest.tables(dataset, "VIEW"):
        yield name, str(bigquery.rest.table(dataset, name))
    for name in bigquery.rest.tables(dataset, "TABLE"):
        yield name, str(bigquery.read_relation(f"`{bigquery.rest.project}.{dataset}.{name}`"))


def holders(ferry, *texts):
    """The tables and views, the state among them, with one of `texts` in any row or definition."""
    destination = ferry.destination
    read = _stored_in_clickhouse if isinstance(destination, ClickHouse) else _stored_in_bigquery
    return [f"{database}.{name}"
            for database in destination.databases() if database.startswith(ferry.name)
            for name, stored in read(destination, database)
            if any(text in stored for text in texts)]


def assert_nothing_leaked(ferry, *more, since=0):
    """`since` is the first of the processes whose logs count."""
    texts = (PLAIN, SECRET, *more)
    assert holders(ferry, *texts) == []
    assert [process.log_file.name for process in ferry.processes[since:]
            if any(text in process.whole_log for text in texts)] == []
