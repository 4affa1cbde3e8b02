"""ZetaSQL accepts every kind of statement, view and function that walferry sends."""

import re

import pytest

from tests.bigquery.analysis import assert_sound, objections, sent_by_walferry
from tests.bigquery.client import TESTER, WALFERRY
from tests.bigquery.helpers import ON_STAND_IN
from tests.bigquery.samples import Sample
from tests.integration.helpers import BIG, create_numbers, writing
from tests.support.destination import TableName
from tests.support.system import wait_for, wait_until

# A value for each type, which as a key or a default is written as a constant.
VALUES = {
    "bool": "true", "bigint": "-1", "float8": "NaN", "numeric(9,2)": "1.5", "numeric": "1e30",
    "text": "it''s \\ `\n", "bytea": "\\x00ff", "date": "2020-01-02", "time": "03:04:05",
    "timestamp": "2020-01-02 03:04:05.6", "timestamptz": "infinity", "interval": "1 mon 2 days",
    "uuid": "00000000-0000-0000-0000-000000000001", "jsonb": '{"a": 1}', "mood": "ok",
    "int[]": "{1,NULL}", "text[]": "{}", "date[]": "{2020-01-02}", "jsonb[]": "{1}"}
MOOD = "CREATE TYPE mood AS ENUM ('sad', 'ok')"
KEY_TYPES = ["bool", "bigint", "numeric(9,2)", "numeric", "bytea", "date", "timestamp", "uuid"]


def add_every_type(table):
    return f"ALTER TABLE {table} " + ", ".join(
        f"ADD c{at} {name} DEFAULT '{value}'" for at, (name, value) in enumerate(VALUES.items()))


def assert_sound_and_seen(stand_in, kinds):
    """Each kind has a pattern for its SQL, which begins with "statement", "view" or "function"."""
    def unseen():
        texts = [f"{record['kind']} {record['sql']}" for record in sent_by_walferry(stand_in)]
        return [kind for kind, pattern in kinds.items()
                if not any(re.match(pattern, text, re.DOTALL) for text in texts)]
    wait_until(unseen, [])
    assert_sound(sent_by_walferry(stand_in))


@pytest.fixture
def recording(stand_in):
    stand_in.configure(records_sql=True, rate_window=0)
    return stand_in


@ON_STAND_IN
def test_own_tables(ferry, source, recording, destination):
    key = ", ".join(f"k{at}" for at in range(len(KEY_TYPES)))
    columns = ", ".join(f"k{at} {name} DEFAULT '{VALUES[name]}'"
                        for at, name in enumerate(KEY_TYPES))
    create_numbers(source, rows=300)
    source.run(MOOD, f"CREATE TABLE wide ({columns}, v int, body text, PRIMARY KEY ({key}))",
               f"INSERT INTO wide (v, body) VALUES (0, {BIG})",
               "CREATE TABLE bag (v int)", "ALTER TABLE bag REPLICA IDENTITY FULL",
               "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id)",
               "CREATE TABLE low PARTITION OF parts FOR VALUES FROM (0) TO (10)",
               "CREATE TABLE high PARTITION OF parts FOR VALUES FROM (10) TO (20)",
               "INSERT INTO parts VALUES (1), (11)")
    # A large value is read from the copy only if the source has lost the row.
    ferry.configure_table("wide", delete="ignore")
    ferry.configure_table("t", max_staleness="1s")
    # So that `state` is old enough to have its changes applied.
    recording.advance(-2 * 86400)
    ferry.once()
    recording.advance(2 * 86400)
    behind = destination.quote(destination.table_behind(ferry.table("t")))
    recording.rest.query(f"CREATE ROW ACCESS POLICY p ON {behind} "
                         f"GRANT TO ('{TESTER}', '{WALFERRY}') FILTER USING (TRUE)")
    source.run("UPDATE wide SET v = 1", "DELETE FROM wide", add_every_type("wide"),
               "DROP TABLE low", "ALTER TABLE t ALTER v TYPE text", "INSERT INTO bag VALUES (1)",
               "TRUNCATE bag", "ALTER TABLE bag ALTER v TYPE bigint")
    ferry.once()
    ferry.follow()
    source.run("ALTER TABLE wide DROP c4, DROP c15", "INSERT INTO wide (k0) VALUES (false)")
    ferry.sync()
    ferry.command("erase", "t", "--key", "id=0")
    ferry.command("verify", "wide", "bag")
    recording.configure(result_limit=8000)
    ferry.command("verify", "t")
    assert_sound_and_seen(recording, {
        "state": r"statement SELECT `key`.*STARTS_WITH",
        "the newest noted version": r"statement SELECT _version FROM .*'newest/",
        "the watermark": r"statement .*upsert_stream_apply_watermark",
        "max_staleness": r"statement ALTER TABLE .*max_staleness",
        "a dropped column": r"statement ALTER TABLE .*DROP COLUMN",
        "a row policy": r"statement CREATE OR REPLACE ROW ACCESS POLICY",
        "a view with defaults": r"view .*IF\(r.`_last_column` <.*AS `_order_c14`",
        "a view of a table with no key": r"view .*QUALIFY ROW_NUMBER",
        "the newest version": r"statement SELECT MAX\(r._version\)",
        "a sweep": r"statement SELECT .* AS c0.*WHERE r._version < '\S+'$",
        "a partition's keys": r"statement SELECT .*AND r.`id` >= .*AND r.`id` <",
        "a large value": r"statement SELECT .*WHERE TRUE AND r.`k0` IN",
        "what is left of a column": r"statement SELECT COUNT\(\*\) .*JSON_VALUE",
        "erase": r"statement SELECT .*WHERE r._version < .* AND r.`id` = ",
        "verify": r"statement SELECT .* AS c20.*WHERE r.`_version` >= ",
        "verify's count of exact texts": r"statement SELECT COUNT\(JSON_VALUE",
        "a large result": r"statement CREATE OR REPLACE TEMP TABLE",
        "a part of one": r"statement SELECT .* FROM _SESSION",
        "the end of its session": r"statement CALL BQ.ABORT_SESSION",
    })


@ON_STAND_IN
def test_unions(ferry, recording):
    for name, types in (("jp", ("int", "jsonb", "int[]")), ("us", ("numeric", "text", "text[]"))):
        columns = ", ".join(f"v{at} {each}" for at, each in enumerate(types))
        ferry.add_source(name).run(
            MOOD, f"CREATE TABLE t (id int PRIMARY KEY, {columns})", "INSERT INTO t VALUES (1, 1)",
            "CREATE TABLE bag (v int)", "ALTER TABLE bag REPLICA IDENTITY FULL")
    settings = {"t": {"table": "t", "hash_key": "hk", "history": "forever"},
                "v": {"table": "t", "kind": "view", "hash_key": "hk"}, "bag": {"table": "bag"}}
    ferry.config["unified"] = {str(TableName(f"{ferry.name}_all", name)): each
                               for name, each in settings.items()}
    ferry.once()
    ferry.sources["us"].run(add_every_type("t"), "TRUNCATE t", "INSERT INTO t VALUES (2, 2)")
    ferry.once()
    for each in settings.values():
        each.update(sources=["us"], evict=["jp"])
    ferry.follow()
    ferry.command("verify")
    assert_sound_and_seen(recording, {
        "a unified table": r"view .*CASE WHEN r.`record_source` IN .*TO_HEX\(MD5",
        "one with no key": r"view .*PARTITION BY r.`record_source`",
        # Either member may have joined first.
        "a union view": r"view .*'(jp|us)' AS `record_source`.*UNION ALL.*"
                        r"'(?!\1)(jp|us)' AS `record_source`",
        "a union of histories": r"view .*UNION ALL.*AS `_gap`",
        "its function": r"function .*_all\.t_history",
        "an eviction": r"statement SELECT .* AS c0.*r._version < .*r.record_source = 'jp'",
        "verify": r"statement SELECT .*r.`_version` >= .*r.record_source = 'us'",
    })


@ON_STAND_IN
def test_histories(ferry, source, recording):
    source.run(MOOD, "CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL, v text, body text)",
               f"INSERT INTO t VALUES (1, 10, '1', {BIG})",
               "CREATE TABLE bag (v int, w int)", "ALTER TABLE bag REPLICA IDENTITY FULL",
               "INSERT INTO bag VALUES (1, 1)")
    create_numbers(source, "brief")
    ferry.configure(history="forever")
    ferry.configure_table("brief", history="1s")
    ferry.once()
    source.run(add_every_type("t"), "UPDATE t SET k = 20", "TRUNCATE brief")
    ferry.once()
    source.run("ALTER TABLE t ALTER v TYPE int USING 1, ALTER c13 TYPE text, ALTER c15 TYPE text, "
               "DROP id, DROP c16, ADD PRIMARY KEY (k)", "ALTER TABLE bag DROP w")
    ferry.follow()
    with writing(source, "SELECT pg_logical_emit_message(true, 'tick', '{n}')"):
        wait_for(lambda: any("SELECT m.kind" in job.sql for job in recording.jobs(WALFERRY)),
                 "versions to expire")
    source.run("UPDATE t SET v = 2")
    ferry.command("erase", "t", "--key", "k=20")
    assert_sound_and_seen(recording, {
        "_history": r"view .* AS _gap\n.*LEAD\(",
        "that of a table with no key": r"view .*r._number IS NULL",
        "_snapshot": r"view .*WHERE h._below IS NULL",
        "_versions": r"view .*AS _walferry_event",
        "_as_of": r"function .*CROSS JOIN",
        "values of an earlier type": r"view .*SAFE_CAST",
        "a large value": r"statement SELECT .* AS c3.*WHERE TRUE AND r.`id` IN",
        "where to expire": r"statement SELECT MIN\(r._version\)",
        "expiry": r"statement DELETE .*r._valid_from <",
        "old marks": r"statement SELECT m.kind",
        "a dropped column's entries": r"statement UPDATE .*JSON_REMOVE",
        "new chains": r"statement UPDATE .*SHA256",
        "what erase finds": r"statement SELECT COUNT\(DISTINCT",
        "erase": r"statement DELETE .*r._chain IN",
    })


@ON_STAND_IN
@pytest.mark.postgres_at_least(15)
@pytest.mark.postgres_before(16)
def test_shapes(ferry, source, recording):
    source.admin("CREATE EXTENSION postgis")
    source.run("CREATE TABLE t (id int PRIMARY KEY, flat geometry(Point, 4326), round geography)")
    ferry.configure(tables=["t"])
    ferry.once()
    assert_sound_and_seen(recording, {"shapes": r"view .*SAFE.ST_GEOGFROMTEXT.*planar => TRUE"})


@ON_STAND_IN
def test_the_tables_that_check_plans(ferry, source):
    source.run(MOOD, "CREATE TABLE t (id int PRIMARY KEY)", add_every_type("t"))
    ferry.configure_table("t", history="forever", max_staleness="15m")
    planned = re.findall(r"(?ms)^CREATE TABLE `.*?(?=;$)", ferry.command("check", "--plan"))
    assert len(planned) >= 2
    assert_sound([{"kind": "statement", "sql": sql, "arguments": [], "catalog": [], "columns": []}
                  for sql in planned])


def test_zetasql_objects_to_mistakes(recording):
    data = Sample(recording)
    data.table("t")
    table = f"`{data.rest.project}.{data.name}.t`"
    data.view("v", f"SELECT id + 1 AS n FROM {table}")
    data.query(f"SELECT n FROM {table.replace('.t`', '.v`')}")
    # The stand-in takes this, though QUALIFY needs a window function.
    data.query(f"SELECT id FROM {table} WHERE TRUE QUALIFY TRUE")
    view, query, lenient = recording.recorded_sql()
    complaints = {
        "Unrecognized name: di": view | {"sql": view["sql"].replace("id + 1", "di + 1")},
        "No matching signature": view | {"sql": view["sql"].replace("id + 1", "v + 1")},
        "must be named": view | {"sql": view["sql"].replace(" AS n", "")},
        "Table not found": query | {"catalog": []},
        "The columns are": query | {"columns": [["n", "STRING"]]},
        "QUALIFY": lenient,
    }
    *found, first, second = objections([*complaints.values(), view, query])
    assert (first, second) == (None, None)
    for complaint, objection in zip(complaints, found):
        assert re.search(complaint, objection or ""), objection
