"""What a ClickPipes or PeerDB pipe leaves on both sides."""

import time

from psycopg.conninfo import make_conninfo
from psycopg.pq import PGconn

from tests.support.release import TIME64

SYNCED, DELETED, VERSION = "_peerdb_synced_at", "_peerdb_is_deleted", "_peerdb_version"

# For each column: its type at the source and in the copy, and then a value in each one's SQL.
COLUMNS = {
    "plain": ("numeric", "Decimal(76, 38)", "12.5", "'12.5'"),
    "plains": ("numeric[]", "Array(Decimal(76, 38))", "'{1.5}'", "['1.5']"),
    "bounded": ("numeric(9,2)", "Decimal(9, 2)", "1.25", "'1.25'"),
    "price": ("money", "String", "1.5", "'$1.50'"),
    "code": ("char(4)", "String", "'ab'", "'ab  '"),
    "blob": ("bytea", "String", r"'\x00ff'", "unhex('00ff')"),
    "doc": ("json", "String", """'{"b": 1, "a": [1, 2.50], "c": "<"}'""",
            r"""'{"a":[1,2.5],"b":1,"c":"\\u003c"}'"""),
    "docb": ("jsonb", "String", """'{"b": {}, "aa": null}'""", """'{"aa":null,"b":{}}'"""),
    "day": ("date", "Date32", "'2024-02-29'", "'2024-02-29'"),
    "last_day": ("date", "Date32", "'9999-12-31'", "'2299-12-31'"),
    "days": ("date[]", "Array(Date)", "'{2024-02-29}'", "['2024-02-29']"),
    "moment": ("timestamp", "DateTime64(6)", "'2001-09-09 01:46:40.5'", "'1000000000.500000'"),
    "never": ("timestamptz", "DateTime64(6)", "'infinity'", "0"),
    "clock": ("time", "Time64(6)", "'03:04:05.5'", "'03:04:05.5'"),
    "old_clock": ("time", "DateTime64(6)", "'03:04:05'", "toDateTime64(11045, 6)"),
    "zoned": ("timetz", "Time64(6)", "'03:04:05+09'", "'-05:55:55'"),
    "span": ("interval", "String", "'1 year 2 months 3 days 04:05:06.7'",
             """'{"hours":4,"minutes":5,"seconds":6.7,"days":3,"months":2,"years":1,"""
             """"valid":true}'"""),
    "host": ("inet", "String", "'10.0.0.1'", "'10.0.0.1'"),
    "mood": ("mood", "LowCardinality(String)", "'glad'", "'glad'"),
    "counts": ("int[]", "Array(Int32)", "'{1,NULL}'", "[1, 0]"),
    "words": ("text[]", "Array(String)", "'{a,b}'", "['a', 'b']"),
    "spot": ("point", "String", "'(1,2)'", "'POINT(1.000000 2.000000)'"),
    "tags": ("hstore", "String", "'b=>2, a=>1'", """'{"a":"1","b":"2"}'"""),
    "period": ("int4range", "String", "'[1,3)'", "'[1,3)'"),
    "bits": ("bit(3)", "String", "B'101'", "'101'"),
    "flag": ("bool", "Bool", "true", "true"),
    "ratio": ("float8", "Float64", "0.1", "0.1"),
    "token": ("uuid", "UUID", *["'12345678-1234-1234-1234-123456789012'"] * 2),
    "maybe": ("int", "Nullable(Int32)", "5", "5"),
}
if not TIME64:
    del COLUMNS["clock"], COLUMNS["zoned"]
AT_SOURCE = ", ".join(f"{name} {column[0]}" for name, column in COLUMNS.items())
IN_COPY = ", ".join(f"{name} {column[1]}" for name, column in COLUMNS.items())
NAMES = ", ".join(COLUMNS)
SOURCE_VALUES = ", ".join(column[2] for column in COLUMNS.values())
STORED_VALUES = ", ".join(column[3] for column in COLUMNS.values())


class Pipe:
    """It has a slot and a publication, and writes only what a test has it write."""

    def __init__(self, ferry, source, clickhouse):
        self._source, self._clickhouse = source, clickhouse
        self.slot, self._publication = f"peerflow_slot_{ferry.name}", f"peerflow_pub_{ferry.name}"
        self._reader = None
        self.table = ferry.table("t")
        clickhouse.run(f"CREATE DATABASE {self.table.database}")
        source.run(f"CREATE PUBLICATION {self._publication} FOR TABLE t",
                   f"SELECT pg_create_logical_replication_slot('{self.slot}', 'pgoutput')")

    def create(self, columns, *, own=None, engine=f"ReplacingMergeTree({VERSION})",
               layout="ORDER BY id"):
        own = own or f"{SYNCED} DateTime64(9) DEFAULT now64(), {DELETED} UInt8, {VERSION} UInt64"
        self._clickhouse.run(
            f"CREATE TABLE {self.table} ({columns}, {own}) ENGINE = {engine} {layout}")

    def load(self, columns, rows):
        self._clickhouse.run(f"INSERT INTO {self.table} ({columns}) {rows}")

    def stream(self, columns, values):
        self.load(f"{columns}, {VERSION}", f"VALUES ({values}, {time.time_ns()})")

    def resume(self):
        self._reader = PGconn.connect(
            make_conninfo(self._source.url, replication="database").encode())
        self._reader.send_query(
            f"START_REPLICATION SLOT {self.slot} LOGICAL 0/0 "
            f"(proto_version '1', publication_names '{self._publication}')".encode())
        self._reader.get_result()

    def pause(self):
        self._reader.finish()
