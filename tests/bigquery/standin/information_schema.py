"""The views of a dataset's INFORMATION_SCHEMA, with the columns that the stand-in knows."""

import re

from .errors import not_found

_NAME = [("table_catalog", "STRING"), ("table_schema", "STRING"), ("table_name", "STRING")]


def _tables(table):
    watermark = table.watermark()
    yield ["BASE TABLE" if table.query is None else "VIEW",
           int(table.resource["creationTime"]) * 1000, watermark and int(watermark * 1e6)]


def _options(table):
    if "maxStaleness" in table.resource:
        yield ["max_staleness", "INTERVAL", table.resource["maxStaleness"]]


_VIEWS = {
    "TABLES": (_tables, [("table_type", "STRING"), ("creation_time", "TIMESTAMP"),
                         ("upsert_stream_apply_watermark", "TIMESTAMP")]),
    "TABLE_OPTIONS": (_options, [("option_name", "STRING"), ("option_type", "STRING"),
                                 ("option_value", "STRING")]),
}


def named_in(text):
    found = set(re.findall(r"`([^`]+)`\.INFORMATION_SCHEMA\.(\w+)", text))
    return [{"name": [dataset, "INFORMATION_SCHEMA", view], "columns": _NAME + _VIEWS[view][1]}
            for dataset, view in found if view in _VIEWS]


def read(store, member, dataset, view):
    """Returns the columns and the rows."""
    for permission in ("tables.get", "tables.list", "routines.get", "routines.list"):
        store.access.require(member, permission, dataset)
    if view not in _VIEWS:
        raise not_found(f"Table {':'.join(dataset)}.INFORMATION_SCHEMA.{view}")
    rows_of, columns = _VIEWS[view]
    return _NAME + columns, [[*table.path, *row]
                             for table in store.tables(dataset) for row in rows_of(table)]
