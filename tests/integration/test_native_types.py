"""With default settings, ClickHouse answers what PostgreSQL does."""

from datetime import datetime
from decimal import Decimal

import pytest

from tests.integration import questions
from tests.integration.helpers import LOCK, assert_refused, assert_said
from tests.support.destination import TableName
from tests.support.postgres import literal
from tests.support.release import WIDE_YEARS, clickhouse_has

with_and_without_fresh = pytest.mark.parametrize("destination", ["clickhouse", "fresh"],
                                                 indirect=True)
# Debian has PostGIS for its PostgreSQL, and scripts/find-postgres gives 18 pgvector.
POSTGIS = [pytest.mark.postgres_at_least(15), pytest.mark.postgres_before(16)]

IN_CLICKHOUSE = {
    "slow": "SELECT count(*) FROM {orders} WHERE took > 50 * 3600",
    "ever paid": "SELECT count(*) FROM {orders} WHERE has(passed, 'paid')",
    "tagged": """SELECT count(*) FROM {orders} WHERE has(tags, 'a "b", c')""",
    "tags": "SELECT tag, count(*) FROM {orders} ARRAY JOIN tags AS tag GROUP BY tag ORDER BY 2",
    "red": "SELECT count(*) FROM {orders} WHERE extras['colour'] = 'red'",
    "noted": "SELECT count(*), count(extras['note']) FROM {orders} "
             "WHERE mapContains(extras, 'note')",
}


@pytest.fixture
def ask(clickhouse, source):
    """Runs a query, in which {t} stands for the view of `t`."""
    return lambda query: clickhouse.rows(query.replace("{t}", f"{source.name}.t_current"))


def load_then_stream(ferry, source, columns, loaded, streamed):
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, {columns})", f"INSERT INTO t VALUES {loaded}")
    ferry.once()
    source.run(f"INSERT INTO t VALUES {streamed}")
    ferry.once()
    ferry.command("verify")


@with_and_without_fresh
def test_both_sides_give_the_same_answers(ferry, source, clickhouse):
    source.run(questions.SCHEMA, questions.ROWS.format(1, 60))
    ferry.follow()
    source.run(questions.ROWS.format(61, 120), "DELETE FROM orders WHERE id % 11 = 0",
               "UPDATE orders SET total = total * 2, tags = NULL WHERE id % 13 = 0")
    ferry.wait_until_equal("orders")
    view = f"{source.name}.orders_current"
    answers = {name: questions.comparable(clickhouse.rows(question.format(orders=view)))
               for name, question in (questions.QUESTIONS | IN_CLICKHOUSE).items()}
    wanted = questions.source_answers(source)
    if not WIDE_YEARS:
        wanted["span"] = [(datetime(1900, 1, 1), datetime(2299, 12, 31))]
        wanted["years"][0] = (1900, wanted["years"][0][1])
    assert answers == wanted
    ferry.command("verify")


def test_a_plain_numeric_is_a_number(ferry, source, ask):
    load_then_stream(ferry, source, "n numeric", "(1, 9.5)", "(2, 100)")
    assert ask("SELECT max(n), sum(n), sum(n * n * n) FROM {t}") == [
        (100, Decimal("109.5"), Decimal("1000857.375"))]


def test_an_interval_is_its_seconds(ferry, source, ask):
    load_then_stream(ferry, source, "i interval", "(1, '49:00:00')", "(2, '2 days 03:00:00')")
    assert ask("SELECT argMax(id, i), avg(i), sum(length(_exact)) FROM {t}") == [(2, 50 * 3600, 0)]


def test_a_char_has_no_padding(ferry, source, ask):
    load_then_stream(ferry, source, "c char(20), free bpchar",
                     "(1, 'English', 'a  ')", "(2, 'English  ', 'a')")
    assert ask("SELECT id, _exact FROM {t} WHERE c = 'English' AND free = 'a' ORDER BY id") == [
        (1, {"free": "a  "}), (2, {})]


@pytest.mark.clickhouse_at_least("26.7")
def test_far_dates_are_those_dates_in_a_key_too(ferry, source, ask):
    source.run("CREATE TABLE t (day date PRIMARY KEY, same date)",
               "INSERT INTO t VALUES ('9999-12-31', '9999-12-31'), ('2299-12-31', '2299-12-31')")
    ferry.once()
    source.run("INSERT INTO t VALUES ('0001-01-01', '0001-01-01')")
    assert "(day)=" not in ferry.once()
    assert ask("SELECT day FROM {t} WHERE day = same AND day != '2299-12-31' ORDER BY day") == [
        (datetime(1, 1, 1),), (datetime(9999, 12, 31),)]


def enum_order(source, ask):
    query = "SELECT id FROM {t} ORDER BY e, id"
    assert ask(query) == source.rows(query.format(t="t"))


@with_and_without_fresh
def test_an_enum_gets_new_labels_in_place(ferry, source, ask):
    source.run("CREATE TYPE status AS ENUM ('new', 'paid', 'done')",
               "CREATE DOMAIN stage AS status",
               "CREATE TABLE t (id int, e status, es status[], d stage, PRIMARY KEY (id, e))",
               "INSERT INTO t VALUES (1, 'done', '{new}', 'new'), (2, 'new', NULL, NULL)")
    process = ferry.follow()
    odd = "it's \"a\", b = 1)\\\n\t`größe` "
    for key, (label, place) in enumerate([
            ("held", "BEFORE 'paid'"), ("", "BEFORE 'new'"), (odd, "AFTER 'held'"), ("7", "")], 3):
        value = literal(label)
        source.run(f"ALTER TYPE status ADD VALUE {value} {place}",
                   f"INSERT INTO t VALUES ({key}, {value}, ARRAY[{value}::status], {value})")
    source.run("DELETE FROM t WHERE id = 3")
    ferry.wait_until_equal("t")
    enum_order(source, ask)
    assert ask("SELECT id FROM {t} WHERE e >= 'paid' ORDER BY id") == [(1,), (6,)]
    ferry.command("verify")
    assert "loading" not in process.log


def test_a_label_that_only_an_array_has_is_waited_for(ferry, source):
    source.run("CREATE TYPE e AS ENUM ('a')", "CREATE TABLE t (id int PRIMARY KEY, es e[])")
    ferry.config["stream"]["catalog_interval"] = "1h"
    process = ferry.follow()
    source.run("ALTER TYPE e ADD VALUE 'b'", "INSERT INTO t VALUES (1, '{a,b}')")
    ferry.wait_until_equal("t")
    assert "loading" not in process.log


@pytest.mark.parametrize("key", ["id", "id, e"])
def test_a_label_that_is_added_during_a_load(ferry, source, source_proxy, key):
    source.run("CREATE TYPE e AS ENUM ('a')", f"CREATE TABLE t (id int, e e, PRIMARY KEY ({key}))",
               "INSERT INTO t VALUES (1, 'a'), (2, 'a')")
    load = source_proxy.hold(LOCK)
    ferry.start()
    load.wait()
    source.run("ALTER TYPE e ADD VALUE 'b'", "UPDATE t SET e = 'b' WHERE id = 2")
    load.release()
    ferry.wait_until_equal("t")


def test_an_enum_with_no_room_left_or_a_renamed_label_still_sorts(ferry, source, ask):
    source.run("CREATE TYPE e AS ENUM ('first', 'last')",
               "CREATE TABLE t (id int PRIMARY KEY, e e)",
               "INSERT INTO t VALUES (-1, 'first'), (0, 'last')")
    ferry.once()
    for key in range(1, 21):
        source.run(f"ALTER TYPE e ADD VALUE 'v{key}' BEFORE 'last'",
                   f"INSERT INTO t VALUES ({key}, 'v{key}')")
    ferry.once()
    enum_order(source, ask)
    for change in [["ALTER TYPE e RENAME VALUE 'first' TO 'zero'"],
                   ["ALTER TYPE e ADD VALUE 'first'", "INSERT INTO t VALUES (-2, 'first')"]]:
        source.run(*change)
        ferry.once()
        ferry.wait_until_equal("t", timeout=0)
        enum_order(source, ask)


@pytest.mark.parametrize("count", [0, 5000])
def test_an_enum_of_no_labels_or_thousands(ferry, source, ask, count):
    labels = ", ".join(f"'{'label ' * 9}{-n}'" for n in range(count))
    source.run(f"CREATE TYPE e AS ENUM ({labels})", "CREATE TABLE t (id int PRIMARY KEY, e e)",
               "INSERT INTO t SELECT n, e FROM unnest(enum_range(NULL::e)) WITH ORDINALITY u(e, n)")
    ferry.once()
    source.run("ALTER TYPE e ADD VALUE 'z'", "ALTER TYPE e ADD VALUE 'a'",
               "INSERT INTO t VALUES (-1, 'a'), (-2, 'z')")
    ferry.once()
    enum_order(source, ask)
    ferry.command("verify")


@pytest.mark.parametrize("kind", ["table", "view"])
def test_members_with_different_labels_share_a_column(ferry, clickhouse, kind):
    jp, us = (ferry.add_source(name) for name in ("jp", "us"))
    for member, labels in [(jp, "'new', 'done'"), (us, "'new', 'paid', 'done'")]:
        member.run(f"CREATE TYPE e AS ENUM ({labels})",
                   "CREATE TABLE t (k e PRIMARY KEY, es e[])",
                   "INSERT INTO t SELECT k, ARRAY[k] FROM unnest(enum_range(NULL::e)) k")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "kind": kind, "hash_key": "h"}}
    ferry.once()
    jp.run("ALTER TYPE e ADD VALUE 'draft' BEFORE 'new'", "INSERT INTO t VALUES ('draft', NULL)")
    assert "loading" not in ferry.once()
    assert clickhouse.rows(
        "SELECT k, count(), countIf(h = cityHash64(record_source, toString(k)) AND has(es, k)) "
        f"FROM {unified}_current GROUP BY k ORDER BY k"
    ) == [("draft", 1, 0), ("new", 2, 2), ("paid", 1, 1), ("done", 2, 2)]
    ferry.command("verify")


def test_arrays_whose_names_have_a_dot_stay_text(ferry, source):
    load_then_stream(ferry, source, '"a.x" int[], "a.y" int[]', "(1, '{1}', '{}')",
                     "(2, '{}', NULL)")
    assert ferry.rows("t") == [(1, "{1}", "{}"), (2, "{}", None)]


def test_native_arrays_can_be_turned_off(ferry, source):
    ferry.config["destination"]["native_arrays"] = False
    load_then_stream(ferry, source, "xs int[]", "(1, '{1,NULL}')", "(2, NULL)")
    assert ferry.rows("t") == [(1, "{1,NULL}"), (2, None)]


@pytest.mark.postgres_at_least(18)
def test_vectors_have_distances(ferry, source, ask):
    source.admin("CREATE EXTENSION vector")
    load_then_stream(ferry, source, "v vector(3), h halfvec(2), s sparsevec(3)",
                     "(1, '[3,4,0]', '[0.1,-2]', '{1:1}/3'), (2, NULL, NULL, NULL)",
                     "(3, '[1e-30,0.1,3e38]', '[65504,6e-8]', NULL)")
    source.run("ALTER TABLE t ADD later vector(2) DEFAULT '[1,2.5]', ADD unset vector(2)")
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert ask("SELECT L2Distance(v, [0, 0, 0]) FROM {t} WHERE id = 1") == source.rows(
        "SELECT v <-> '[0,0,0]' FROM t WHERE id = 1")


@pytest.mark.parametrize("kind", [pytest.param(kind, marks=POSTGIS)
                                  for kind in ("geometry", "geography")])
def test_postgis_values_are_read_by_the_geometry_functions(ferry, source, ask, kind):
    source.admin("CREATE EXTENSION postgis")
    ferry.configure(tables=["t"])
    plain = ["LINESTRING(0 0,1 0.5)", "POLYGON((0 0,4 0,4 4,0 0),(2 1,3 1,3 2,2 1))", "POINT EMPTY",
             "MULTIPOLYGON(((0 0,1 0,1 1,0 0)))", "GEOMETRYCOLLECTION(POINT(1 2),POLYGON EMPTY)"]
    odd = ["POINT(1 2 3)", "SRID=4269;POINT(1 2)"]
    if kind == "geometry":
        odd.append("CIRCULARSTRING(0 0,1 1,2 0)")
    rows = [f"({key}, 'SRID=4326;POINT({key}.1 -0.30000000000000004)', '{shape}')"
            for key, shape in enumerate(plain + odd)]
    load_then_stream(ferry, source, f"p {kind}(Point, 4326), g {kind}",
                     ", ".join(rows[::2]), ", ".join(rows[1::2]))
    assert ask("SELECT g FROM {t} WHERE empty(_exact) ORDER BY id") == [(each,) for each in plain]
    assert ask("SELECT _exact['g'] FROM {t} WHERE notEmpty(_exact) ORDER BY id") == source.rows(
        f"SELECT g::text FROM t WHERE id >= {len(plain)} ORDER BY id")
    assert ask("SELECT readWKTPoint(assumeNotNull(p)).1 FROM {t} WHERE id = 1") == [(1.1,)]
    assert ask("SELECT polygonAreaCartesian(readWKTMultiPolygon(assumeNotNull(g))) != 0 "
               "FROM {t} WHERE id = 3") == [(1,)]


def test_a_rule_for_a_type_yields_to_column_types(ferry, source, clickhouse):
    source.run("CREATE DOMAIN cents AS bigint",
               "CREATE TABLE t (id int PRIMARY KEY, a numeric, b numeric, c numeric(5, 1), "
               "d cents, e timestamp(3) with time zone, f varchar(9), g interval, h text[])",
               "INSERT INTO t VALUES (1, 1.1234567, 2, 3, 4, '2030-01-01Z', 'x', '1 min', '{y}')")
    ferry.config["types"] = {"numeric": "Decimal(38, 6)", "cents": "Int32", "interval": "Float64",
                             "timestamptz": "DateTime64(3)", "text[]": "String", "nuemric": "Int8"}
    ferry.configure(types={"varchar": "LowCardinality(String)"})
    ferry.configure_table("t", column_types={"b": "Float64"})
    assert_said(ferry.command("check"), "[types]", "nuemric")
    ferry.once()
    types = clickhouse.column_types(ferry.table("t"))
    assert [types[name] for name in "abcdefgh"] == [
        "Nullable(Decimal(38, 6))", "Nullable(Float64)", "Nullable(Decimal(5, 1))",
        "Nullable(Int32)", "Nullable(DateTime64(3, 'UTC'))", "LowCardinality(Nullable(String))",
        "Nullable(Float64)", "Nullable(String)"]
    assert ferry.destination.read(ferry.table("t")).exact == [{"a": "1.1234567"}]
    ferry.command("verify")


def test_a_rule_that_cannot_work_is_refused(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, n numeric)")
    ferry.config["types"] = {"numeric": "UUID"}
    assert_refused(ferry, "[types]", '"n"', "UUID", "cannot hold")


def test_the_json_type_is_refused_where_the_server_lacks_it(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, j jsonb)")
    ferry.config["types"] = {"jsonb": "JSON"}
    if clickhouse_has("25.3"):
        ferry.command("check")
    else:
        assert_refused(ferry, '"j"', "JSON", "25.3")


@with_and_without_fresh
@pytest.mark.clickhouse_at_least("25.8")
def test_json_and_map_can_be_chosen(ferry, source, ask):
    documents = ['{"a": 1, "b": {"c": "x"}}', '{"a": "2"}', '{"a.b": 1, "a": {"b": null}}', "[1]",
                 '{"a": 123456789012345678901234567890}', None]
    source.run("CREATE EXTENSION hstore",
               "CREATE TABLE t (id int PRIMARY KEY, j jsonb, m json, h hstore DEFAULT 'k=>7')")
    ferry.config["types"] = {"jsonb": "JSON", "json": "Map(String, String)",
                             "hstore": "Map(String, Int32)"}
    for first in (0, 10):
        source.run("INSERT INTO t VALUES " + ", ".join(
            "({0}, {1}, {1})".format(key, literal(text) if text else "NULL")
            for key, text in enumerate(documents, first)))
        ferry.once()
    assert ask("SELECT toString(j.b.c), m['a'], m['b'], h['k'] FROM {t} WHERE id % 10 = 0") == [
        ("x", "1", '{"c": "x"}', 7)] * 2
    assert ask("SELECT nullIf(_exact['j'], '') FROM {t} ORDER BY id") == source.rows(
        "SELECT j::text FROM t ORDER BY id")
    assert ask("SELECT id FROM {t} WHERE NOT mapContains(_exact, 'm') ORDER BY id") == [(1,), (11,)]
    ferry.command("verify")


@with_and_without_fresh
@pytest.mark.parametrize("unified", [False, True], ids=["own", "unified"])
def test_a_users_materialized_column_shows_in_the_view(ferry, source, clickhouse, unified):
    source.run("CREATE TABLE t (id int PRIMARY KEY, n int)", "INSERT INTO t VALUES (1, 10)")
    table = TableName(f"{ferry.name}_all", "t") if unified else ferry.table("t")
    if unified:
        ferry.config["unified"] = {str(table): {"table": "t"}}
    ferry.once()
    clickhouse.run(f"ALTER TABLE {table} ADD COLUMN twice Nullable(Int64) MATERIALIZED n * 2")

    def assert_shown():
        query = "SELECT *, n * 2 AS twice FROM t"
        if unified:
            ferry.wait_until_unified(table, {"src": query})
        else:
            ferry.wait_until_equal("t", query)

    ferry.follow()
    for change in ["INSERT INTO t VALUES (2, 20)", "ALTER TABLE t ADD z int DEFAULT 1",
                   "UPDATE t SET n = 30", "ALTER TABLE t ALTER z TYPE text"]:
        source.run(change)
        assert_shown()
    ferry.stop()
    # The last change reads alike before its reload has ended.
    ferry.once()
    clickhouse.run(f"ALTER TABLE {table} DROP COLUMN twice")
    ferry.once()
    assert "twice" not in clickhouse.read(table).columns


def test_check_warns_only_of_what_calls_for_action(ferry, source):
    source.run(questions.SCHEMA, "CREATE TABLE t (day date, at timestamptz, p numeric(9, 2), "
               "n numeric, PRIMARY KEY (day, at, p))")
    ferry.configure_table("t", column_types={"n": "Decimal(9, 2)"})
    assert "column \"" not in ferry.command("check")
    ferry.configure_table("t", column_types={"day": "Date"})
    assert_said(ferry.command("check"), '"day"', "stops the table")
