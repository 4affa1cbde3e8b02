"""Names, types, schema changes and fan-in, where BigQuery differs from other destinations."""

import hashlib
import re
from datetime import date, time
from decimal import Decimal

import pytest

from tests.bigquery.client import ALWAYS
from tests.bigquery.helpers import ON_STAND_IN, ROWS, wait_for_count
from tests.bigquery.rest_client import RestError
from tests.integration.backing import backing_tables
from tests.integration.helpers import COPY, assert_refused, assert_said, create_numbers
from tests.support.destination import TableName
from tests.support.ferry import Ferry
from tests.support.postgres import literal, quote
from tests.support.proxy import TcpProxy
from tests.support.system import wait_for, wait_until

pytestmark = ON_STAND_IN


def test_users_choose_the_names(ferry, source, destination):
    create_numbers(source)
    ferry.configure_table("t", database=f"{ferry.name}_mart", name="Bestellungen größe-1",
                          column_names={"id": "Order #", "v": "1st value"})
    ferry.once()
    found = destination.read(TableName(f"{ferry.name}_mart", "Bestellungen größe-1"))
    assert (found.columns, sorted(found.rows)) == (
        ["Order #", "1st value"], [(1, 0), (2, 0), (3, 0)])


def test_names_that_bigquery_forbids_stay_distinct_and_stay_data(ferry, source, destination):
    names = ["a'b\"c`d\\e", "new\nline -- /*", "a.b", "a/b", "Name", "name", "_CHANGE_TYPE",
             "_version", "r", "日本"]
    table = quote("x`; DROP TABLE y; --\n")
    source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, "
               f"{', '.join(f'{quote(name)} int DEFAULT {at}' for at, name in enumerate(names))})",
               f"INSERT INTO {table} VALUES (1)")
    assert_said(ferry.once(), '"a.b"', "a_b_")
    source.run(f"ALTER TABLE {table} ADD later text DEFAULT {literal(names[0] + names[1])}",
               f"INSERT INTO {table} VALUES (2)")
    assert "loading" not in ferry.once()
    [view] = destination.tables(source.name)
    assert ferry.rows(view) == [(key, *range(len(names)), names[0] + names[1]) for key in (1, 2)]
    assert {"name", "_version", "r", "日本"} < set(destination.column_types(ferry.table(view)))


def test_the_table_behind_the_view(ferry, source, destination, stand_in):
    stand_in.rest.call("POST", "/datasets", {"datasetReference": {"datasetId": source.name},
                                             "defaultTableExpirationMs": "86400000"})
    source.run("CREATE TABLE t (a int, b float8, c bytea, d date, e time, f int, "
               "PRIMARY KEY (a, b, c, d, e))",
               r"INSERT INTO t VALUES (1, 'NaN', '\x00', '2024-02-29', '24:00', 6)")
    ferry.config["destination"]["max_staleness"] = "15m"
    ferry.once()
    table = stand_in.rest.table(*destination.table_behind(ferry.table("t")))
    assert table["tableConstraints"]["primaryKey"]["columns"] == [*"abcde", "_exact_key"]
    assert table["clustering"]["fields"] == list("abde")
    assert table["maxStaleness"] == "0-0 0 0:15:0"
    assert "expirationTime" not in table | stand_in.rest.table(*ferry.table("t"))
    assert ferry.rows("t") == [(1, "NaN", b"\x00", date(2024, 2, 29), "24:00:00", 6)]
    source.run("TRUNCATE t")
    ferry.start()
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("settings, words", [
    ({"partition_by": "id"}, ["partition_by"]),
    ({"column_types": {"v": "Int32"}}, ['"v"', "Int32", "column_types"]),
    ({"column_types": {"v": "DATE"}}, ['"v"', "cannot hold"]),
    ({"column_types": {"id": "FLOAT64"}}, ['"id"', "primary key"]),
], ids=str)
def test_a_setting_that_bigquery_cannot_follow(ferry, source, settings, words):
    create_numbers(source)
    ferry.configure_table("t", **settings)
    assert_refused(ferry, *words)


def test_values_that_an_override_cannot_hold_are_kept_as_text(ferry, source, destination):
    cases = {
        "wide": ("numeric", "NUMERIC", "1" + "0" * 55, None),
        "fine": ("numeric", "NUMERIC", "0.0000000015", Decimal("2e-9")),
        "whole": ("money", "INT64", "$2.50", 3),
        "double": ("bigint", "FLOAT64", "9007199254740993", 2.0**53),
        "doc": ("jsonb", "JSON", "[123456789012345678901234567]", "[1.2345678901234568e+26]"),
        "huge": ("json", "JSON", "1e400", None),
        "clock": ("time", "TIME", "24:00:00", time.max),
        "holes": ("int[]", "ARRAY<INT64>", "{4,NULL,6}", [4, 6]),
        "square": ("int[]", "ARRAY<INT64>", "{{1,2},{3,4}}", [1, 2, 3, 4]),
    }
    source.run("CREATE TABLE t (id int PRIMARY KEY, " + ", ".join(
        f"{name} {case[0]} DEFAULT {literal(case[2])}" for name, case in cases.items()) + ")")
    ferry.configure_table("t", column_types={name: case[1] for name, case in cases.items()})
    for key in (1, 2):
        source.run(f"INSERT INTO t VALUES ({key})")
        log = ferry.once()
        for name in cases:
            assert_said(log, ".t", name, f"(id)=({key})", "kept in _exact")
    assert destination.rest.query(f"SELECT {', '.join(cases)} FROM {ferry.table('t')}") == 2 * [
        tuple(case[3] for case in cases.values())]
    assert destination.read(ferry.table("t")).exact == 2 * [
        {name: case[2] for name, case in cases.items()}]
    ferry.command("verify")


def test_a_row_too_large_for_a_request_loses_only_its_largest_value(ferry, source, stand_in):
    source.run("CREATE TABLE t (id int PRIMARY KEY, small text, body text COMPRESSION lz4)",
               "INSERT INTO t VALUES (1, 'a', repeat('x', 18e6::int)), "
               "(2, 'b', repeat('x', 21e6::int))")
    assert_said(ferry.once(), "body", "(id)=(2)", "19 MB")
    assert stand_in.rest.query(f"SELECT id, small, LENGTH(body) FROM {source.name}.t ORDER BY id"
                               ) == [(1, "a", 18_000_000), (2, "b", None)]


def test_plain_ddl_changes_the_view_and_keeps_the_table(ferry, source, destination):
    create_numbers(source)
    process = ferry.follow()
    behind = destination.table_behind(ferry.table("t"))
    defaults = ["bool DEFAULT false", "float8 DEFAULT '-Infinity'", "numeric(9,2) DEFAULT -1.5",
                r"bytea DEFAULT '\x00ff'", "date DEFAULT '1960-01-02'", "bigint DEFAULT -7",
                "timestamp DEFAULT '2030-01-02 03:04:05.06'", "timestamptz DEFAULT '2030-01-02Z'"]
    for statement in [
        "ALTER TABLE t " + ", ".join(f"ADD c{at} {text}" for at, text in enumerate(defaults)),
        "UPDATE t SET c0 = NULL, c5 = 9, v = 5 WHERE id = 1",
        "ALTER TABLE t RENAME id TO code", "ALTER TABLE t DROP v",
    ]:
        source.run(statement)
        ferry.wait_until_equal("t")
    # Until the checkpoint has passed the drop, using the name again would take a reload.
    source.run("UPDATE t SET c5 = 8 WHERE code = 3")
    ferry.sync()
    source.run("ALTER TABLE t ADD v int")
    ferry.wait_until_equal("t")
    source.run("ALTER TABLE t RENAME TO u", "DELETE FROM u WHERE code = 2")
    ferry.wait_until_equal("u")
    wait_for(lambda: destination.tables(source.name) == {"u"}, "the old view to go")
    assert destination.table_behind(ferry.table("u")) == behind
    ferry.kill()
    assert "loading" not in process.log + ferry.once()


def test_a_wider_type_of_the_same_bigquery_type_keeps_the_table(ferry, source, destination):
    source.run("CREATE TABLE t (id int PRIMARY KEY, n int, amount numeric(10, 2))",
               "INSERT INTO t VALUES (1, 1, 1.25)")
    process = ferry.follow()
    behind = destination.table_behind(ferry.table("t"))
    source.run("ALTER TABLE t ALTER amount TYPE numeric(12, 2)",
               "INSERT INTO t VALUES (2, 2, 9999999999.99)")
    ferry.wait_until_equal("t")
    assert "loading" not in process.log
    source.run("ALTER TABLE t ALTER n TYPE bigint", "INSERT INTO t VALUES (3, 9000000000)")
    ferry.wait_until_equal("t")
    assert destination.table_behind(ferry.table("t")) == behind


@pytest.mark.parametrize("step", ["POST", "PATCH", "DELETE"])
def test_a_kill_after_each_step_of_a_rename(ferry, source, stand_in, destination, step):
    create_numbers(source)
    ferry.once()
    source.run("ALTER TABLE t RENAME TO u", "INSERT INTO u VALUES (4)")
    stand_in.inject("rest", "store_and_fail", times=ALWAYS,
                    match=f"{step} /bigquery/v2/projects/stand-in/datasets/{source.name}")
    process = ferry.start()
    wait_for_count(stand_in, "faults")
    ferry.kill()
    stand_in.clear_faults()
    assert "loading" not in process.log + ferry.once()
    ferry.wait_until_equal("u", timeout=0)
    assert destination.tables(source.name) == {"u"}


def test_readers_keep_the_old_rows_until_a_new_table_is_loaded(ferry, source, stand_in,
                                                               destination):
    create_numbers(source)
    ferry.follow()
    stand_in.inject("append", "hold", match=ROWS)
    source.run("ALTER TABLE t ALTER v TYPE text USING 'n' || id")
    wait_for_count(stand_in, "faults")
    assert ferry.rows("t") == [(1, 0), (2, 0), (3, 0)]
    stand_in.clear_faults()
    ferry.wait_until_equal("t")
    wait_for(lambda: len(backing_tables(destination, source.name)) == 1, "the old table to go")


def test_a_table_that_somebody_dropped_is_made_again(ferry, source, stand_in, destination):
    create_numbers(source)
    ferry.configure(on_gap="reload")
    ferry.once()
    behind = destination.table_behind(ferry.table("t"))
    stand_in.rest.call("DELETE", f"/datasets/{behind.database}/tables/{behind.table}")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def unify(ferry, columns, **settings):
    """Gives each source a table `t` with these columns, and one row."""
    for name, definition in columns.items():
        ferry.add_source(name).run(f"CREATE TABLE t (id int PRIMARY KEY, {definition})",
                                   "INSERT INTO t VALUES (1)")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", **settings}}
    return unified


def wait_for_rows(destination, table, columns, rows):
    query = f"SELECT record_source, {columns} FROM {table} ORDER BY record_source, id"
    # A union view follows its members' changes a moment later.
    wait_until(lambda: destination.rest.query(query), rows, (RestError,))


@pytest.mark.parametrize("kind", ["table", "view"])
def test_sources_that_differ_share_a_table(ferry, destination, kind):
    unified = unify(ferry, {"jp": "total int DEFAULT 5, note text DEFAULT 'n'",
                            "us": "total numeric(9,2) DEFAULT 1.5"}, kind=kind, hash_key="hk")
    ferry.follow()
    jp, us = ferry.sources.values()
    wait_for_rows(destination, unified, "id, total, note",
                  [("jp", 1, 5, "n"), ("us", 1, Decimal("1.5"), None)])
    assert destination.rest.query(f"SELECT hk FROM {unified} WHERE record_source = 'jp'") == [
        (hashlib.md5(b'["jp","1"]').hexdigest(),)]

    us.run("ALTER TABLE t ADD note text DEFAULT 'old'", "INSERT INTO t VALUES (2, 2, NULL)")
    jp.run("ALTER TABLE t DROP note")
    wait_for_rows(destination, unified, "id, note",
                  [("jp", 1, None), ("us", 1, "old"), ("us", 2, None)])
    jp.run("ALTER TABLE t ALTER total TYPE numeric(50,20) USING total / 4.0")
    us.run("TRUNCATE t")
    wait_for_rows(destination, unified, "id, total", [("jp", 1, Decimal("1.25"))])


@pytest.mark.parametrize("kind", ["table", "view"])
def test_all_sources_change_a_column_at_once(ferry, destination, kind):
    columns = "v int DEFAULT 1, old text"
    unified = unify(ferry, {"jp": columns, "us": columns}, kind=kind)
    ferry.follow()
    for source in ferry.sources.values():
        source.run("ALTER TABLE t ALTER v DROP DEFAULT, ALTER v TYPE bool USING v = 1, DROP old")
    # TRUE would equal 1.
    wait_for_rows(destination, unified, "id, CAST(v AS STRING)",
                  [("jp", 1, "true"), ("us", 1, "true")])


def test_incompatible_sources_are_refused_by_name(ferry):
    unify(ferry, {"jp": "total int", "us": "total date"})
    output = ferry.command("run", status=2)
    assert_said(output, '"total"', 'integer in "jp"', 'date in "us"')


@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_source_joins_and_another_leaves(ferry, destination, kind):
    unified = unify(ferry, {"one": "v int", "two": "v int"}, kind=kind)
    ferry.once()
    unify(ferry, {"three": "v int"}, kind=kind, sources=["one", "three"], evict=["two"])
    ferry.start()
    wait_for_rows(destination, unified, "id", [("one", 1), ("three", 1)])
    if kind == "table":
        assert destination.count(destination.table_behind(unified)) == 2


def test_a_source_joins_at_a_start_that_has_a_reload_to_finish(ferry, destination, cleanup):
    rekey = "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (id, v)"
    unified = unify(ferry, {"one": "v int DEFAULT 0"})
    ferry.once()
    one = ferry.sources["one"]
    one.run(rekey)
    proxy = cleanup.enter_context(TcpProxy(one.server.port))
    ferry.configure(url=one.server.url(one.name, port=proxy.port))
    copy = proxy.hold(COPY)
    ferry.start()
    copy.wait()
    ferry.kill()
    copy.release()
    unify(ferry, {"two": "v int DEFAULT 0"})
    ferry.sources["two"].run(rekey)
    assert_said(ferry.command("check"), "warning", "two", "joins once")
    ferry.start()
    wait_for_rows(destination, unified, "id", [("one", 1), ("two", 1)])


def test_several_processes_make_one_unified_table_at_once(ferry, destination, stand_in, cleanup):
    stand_in.configure(reply_delay=0.02)
    unified = TableName(f"{ferry.name}_all", "t")
    ferries = [ferry]
    for name in "bc":
        (ferry.folder / name).mkdir()
        ferries.append(Ferry(ferry.postgres, destination, ferry.folder / name))
        cleanup.callback(ferries[-1].close)
    for name, each in zip("abc", ferries):
        unify(each, {name: f"only_{name} int DEFAULT 7"})
        each.config["unified"] = {str(unified): {"table": "t", "keep_source_tables": False}}
    for each in ferries:
        each.start()
    wait_for_rows(destination, unified, "only_a, only_b, only_c, id",
                  [("a", 7, None, None, 1), ("b", None, 7, None, 1), ("c", None, None, 7, 1)])
    wait_for(lambda: len(backing_tables(destination, unified.database)) == 1, "one table")


def test_many_tenants_share_their_changes_to_the_view(ferry, source, destination, stand_in):
    tenants = 24
    for tenant in range(tenants):
        source.run(f"CREATE SCHEMA s{tenant}")
        create_numbers(source, f"s{tenant}.t")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "s*.t", "keep_source_tables": False}}
    ferry.once()
    assert destination.count(unified) == 3 * tenants
    assert len(re.findall("integer", stand_in.rest.table(*unified)["view"]["query"])) == 2


def test_verify_reads_every_type_back_and_names_a_row_that_differs(ferry, source, stand_in):
    source.run("""CREATE TABLE t (id bytea, at timestamptz, PRIMARY KEY (id, at),
        b bool DEFAULT true, f real DEFAULT 'NaN', n numeric(9,3) DEFAULT 1.5,
        w numeric(70,35) DEFAULT -0.1, raw bytea DEFAULT '\\x00', d date DEFAULT 'infinity',
        l timestamp DEFAULT '2030-01-02 03:04:05.6', j jsonb DEFAULT '{"b": 1.0, "a": 1e30}',
        c time DEFAULT '01:02:03.04', xs text[] DEFAULT '{"a b",NULL}', v int)""",
               r"INSERT INTO t VALUES ('\x01', '2030-01-01Z'), ('\x02', '2030-01-01Z')")
    ferry.follow()
    source.run("ALTER TABLE t ADD later int DEFAULT 3")
    wait_for(lambda: ferry.rows("t")[0][-1] == 3, "the new column")
    stand_in.configure(page_rows=1)
    ferry.command("verify")
    stand_in.inject("append", "forget", match=ROWS)
    source.run(r"UPDATE t SET v = 1 WHERE id = '\x02'")
    ferry.sync()
    assert_said(ferry.command("verify", status=1), r"\x02")
