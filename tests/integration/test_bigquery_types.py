"""BigQuery's columns answer as the source's do, and `_exact` keeps what they cannot hold."""

import json
from datetime import date, time
from decimal import Decimal

import pytest

from tests.bigquery.helpers import ON_STAND_IN, ROWS
from tests.bigquery.readings import Interval
from tests.integration import questions
from tests.integration.helpers import assert_said
from tests.integration.samples import sql_value
from tests.support.destination import TableName
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
BOW_TIE = "SRID=4326;POLYGON((0 0,2 2,2 0,0 2,0 0))"

ORDERS = """
    CREATE TYPE status AS ENUM ('new', 'paid', 'done');
    CREATE TABLE t (id int PRIMARY KEY, total numeric, took interval, status status,
                    language char(20), tags text[], sizes int[], history status[], extra hstore,
                    place geometry(Point, 4326), area geography, until date, opens time,
                    doc jsonb)"""
ORDER_ROWS = """
    (1, 9.5, '49:00:00', 'done', 'English', '{a,b}', '{3,1}', '{new,done}', 'k=>v',
     'SRID=4326;POINT(13.4 52.5)', 'POINT(2.35 48.85)', '9999-12-31', '09:30', '{"n": 2}'),
    (2, 100, '2 days 03:00:00', 'new', 'German', '{b}', '{}', '{new}', 'k=>w, z=>NULL',
     'SRID=4326;POINT(-70.6 -33.4)', 'POINT(13.4 52.5)', '0001-01-01', '10:00', '{"n": 10}'),
    (3, -0.375, '1 mon -1 day', 'paid', 'English', NULL, NULL, NULL, NULL, NULL, NULL, 'infinity',
     '08:15:30.5', '{"s": {"t": ["x"]}}')"""
# Beyond the shared ones. Each as PostgreSQL is asked it, and then as BigQuery is, if otherwise.
QUESTIONS = [
    ["SELECT MAX(total), MIN(total), SUM(total), AVG(total) FROM {}"],
    ["SELECT status, array_position(enum_range(status), status) FROM {} ORDER BY status",
     "SELECT status, _order_status FROM {} ORDER BY _order_status"],
    ["SELECT id FROM {} WHERE language = 'English' AND took > INTERVAL '48' HOUR ORDER BY took",
     "SELECT id FROM {} WHERE language = 'English' AND took > INTERVAL 48 HOUR ORDER BY took"],
    ["SELECT id, cardinality(sizes) FROM {} ORDER BY id",
     "SELECT id, ARRAY_LENGTH(sizes) FROM {} ORDER BY id"],
    ["SELECT id FROM {} WHERE sizes IS NULL"],
    ["SELECT COUNT(tags), COUNT(extra), COUNT(place) FROM {}"],
    ["SELECT id, extra -> 'k', extra -> 'z' FROM {} ORDER BY id",
     "SELECT id, JSON_VALUE(extra, '$.k'), JSON_VALUE(extra, '$.z') FROM {} ORDER BY id"],
    ["SELECT id, ST_X(place), ST_Y(place) FROM {} ORDER BY id"],
    ["SELECT id FROM {} WHERE ST_Distance(area, 'POINT(2.3 48.8)') < 10000",
     "SELECT id FROM {} WHERE ST_DISTANCE(area, ST_GEOGPOINT(2.3, 48.8)) < 10000"],
    ["SELECT id FROM {} WHERE until > '2300-01-01' ORDER BY id"],
    ["SELECT MIN(until), MAX(until) FROM {} WHERE id < 3"],
    ["SELECT MIN(opens), COUNT(*) FROM {} WHERE opens < '10:00:00'"],
    ["SELECT SUM((doc ->> 'n')::int) FROM {}",
     "SELECT SUM(CAST(JSON_VALUE(doc, '$.n') AS INT64)) FROM {}"],
    ["SELECT id FROM {} WHERE doc #>> '{{s,t,0}}' = 'x'",
     "SELECT id FROM {} WHERE JSON_VALUE(doc, '$.s.t[0]') = 'x'"],
]
IN_BIGQUERY = {
    "slow": "SELECT count(*) FROM {orders} WHERE took > INTERVAL 50 HOUR",
    "paid or later": "SELECT count(*) FROM {orders} WHERE _order_status >= 2",
    "by status": "SELECT status, sum(total) FROM {orders} GROUP BY status, _order_status "
                 "ORDER BY _order_status",
    "furthest": "SELECT max_by(status, _order_status), min_by(status, _order_status) FROM {orders}",
    "ever paid": "SELECT count(*) FROM {orders} WHERE 'paid' IN UNNEST(passed)",
    "tagged": """SELECT count(*) FROM {orders} WHERE 'a "b", c' IN UNNEST(tags)""",
    "tags": "SELECT tag, count(*) FROM {orders}, UNNEST(tags) AS tag GROUP BY tag ORDER BY 2",
    "second size": "SELECT sum(sizes[OFFSET(1)]) FROM {orders}",
    "red": "SELECT count(*) FROM {orders} WHERE JSON_VALUE(extras, '$.colour') = 'red'",
    "noted": "SELECT count(*), count(JSON_VALUE(extras, '$.note')) FROM {orders} "
             "WHERE JSON_QUERY(extras, '$.note') IS NOT NULL",
}


def with_extensions(test):
    """Debian has PostGIS for its own PostgreSQL only."""
    for mark in (pytest.mark.usefixtures("extensions"), pytest.mark.postgres_at_least(15),
                 pytest.mark.postgres_before(16)):
        test = mark(test)
    return test


@pytest.fixture
def extensions(ferry, source):
    source.admin("CREATE EXTENSION hstore; CREATE EXTENSION postgis")
    ferry.configure(tables=["t"])


@pytest.fixture
def ask(destination):
    """Runs a query. An interval in its result is a number of seconds."""
    return lambda query: destination.rest.named_query(
        query, {"INTERVAL": lambda text: Interval.parse(text).length})[1]


def exact_texts(destination, table, key="id"):
    """By key, what `_exact` has in the rows where it is not NULL."""
    rows = destination.rest.query(f"SELECT {key}, _exact FROM {table} WHERE _exact IS NOT NULL")
    return {row[0] if len(row) == 2 else row[:-1]: json.loads(row[-1]) for row in rows}


def stored_text(destination, table):
    return str(destination.rest.query(f"SELECT * FROM {destination.table_behind(table)}"))


def verified_exact(ferry):
    """How many values `verify` finds in `_exact`, where it finds no difference."""
    output = ferry.command("verify", "--json")
    report, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    return sum(table["exact"] for table in report["tables"])


def test_both_sides_give_the_same_answers(ferry, source, ask):
    source.run(questions.SCHEMA, questions.ROWS.format(1, 60))
    ferry.follow()
    source.run(questions.ROWS.format(61, 120), "DELETE FROM orders WHERE id % 11 = 0",
               "UPDATE orders SET total = total * 2, tags = NULL WHERE id % 13 = 0")
    ferry.wait_until_equal("orders")
    # No exact type of BigQuery's has room for 60 digits, so those numbers are only in `_exact`.
    assert {name: questions.comparable(ask(question.format(orders=ferry.table("orders"))))
            for name, question in (questions.QUESTIONS | IN_BIGQUERY).items()
            } == questions.source_answers(source) | {"huge": [(None, None)]}
    ferry.command("verify")


@pytest.mark.postgres_at_least(18)
def test_vectors_have_distances(ferry, source, ask):
    source.admin("CREATE EXTENSION vector")
    source.run("CREATE TABLE t (id int PRIMARY KEY, v vector(3), h halfvec(2))",
               "INSERT INTO t VALUES (1, '[3,4,0]', '[0.5,-2]'), (2, NULL, NULL)")
    ferry.once()
    source.run("INSERT INTO t VALUES (3, '[0,0,-0.25]', '[65504,0]')",
               "ALTER TABLE t ADD later vector(2) DEFAULT '[1,2.5]'")
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert ask(f"SELECT EUCLIDEAN_DISTANCE(v, [0.0, 0.0, 0.0]) FROM {ferry.table('t')} ORDER BY id"
               ) == source.rows("SELECT v <-> '[0,0,0]' FROM t ORDER BY id")
    assert verified_exact(ferry) == 2


@pytest.mark.parametrize("way", ["loaded", "streamed", "load_only"])
@with_extensions
def test_times_documents_and_shapes_answer_alike_too(ferry, source, destination, way):
    source.run(ORDERS)
    if way == "streamed":
        ferry.once()
    if way == "load_only":
        ferry.configure(mode="load_only")
    source.run(f"INSERT INTO t VALUES {ORDER_ROWS}")
    ferry.once()
    table = ferry.table("t")
    for question in QUESTIONS:
        theirs = destination.rest.query(question[-1].format(table))
        assert theirs and theirs == source.rows(question[0].format("t")), question
    assert exact_texts(destination, table) == {
        3: {"tags": "NULL", "sizes": "NULL", "history": "NULL", "until": "infinity"}}
    assert verified_exact(ferry) == 4


@with_extensions
def test_what_does_not_fit_is_kept_as_text(ferry, source, destination):
    cases = {
        "nan": ("numeric(9,3)", "NaN", None),
        "huge": ("numeric", "1e55", None),
        "fine": ("numeric", "15e-39", Decimal("2e-38")),
        "day": ("date", "0044-03-15 BC", date.min),
        "clock": ("time", "24:00", time.max),
        "ages": ("interval", "178000000 years", None),
        "digits": ("jsonb", "[123456789012345678901234567]", "[1.2345678901234568e+26]"),
        "beyond": ("jsonb", "1e400", None),
        "twice": ("json", '{"a": 1, "a": 2}', '{"a":2}'),
        "spelled": ("json", '{"b": 1,  "a": 2}', '{"a":2,"b":1}'),
        "half": ("json", '"\\ud800"', None),
        "deep": ("jsonb", "[" * 501 + "]" * 501, None),
        "holes": ("int[]", "{4,NULL,6}", [4, 6]),
        "square": ("int[]", "{{1,2},{3,4}}", [1, 2, 3, 4]),
        "shifted": ("text[]", "[0:0]={a}", ["a"]),
        "days": ("date[]", "{infinity}", [date.max]),
        "spaces": ("bpchar", "a  ", "a"),
        "high": ("geometry", "SRID=4326;POINT Z(1 2 3)", "POINT(1 2)"),
        "metres": ("geometry", "SRID=3857;POINT(1 2)", None),
        "curve": ("geometry", "SRID=4326;CIRCULARSTRING(0 0,1 1,2 0)", None),
    }
    source.run("CREATE TABLE t (id int PRIMARY KEY, " + ", ".join(
        f"{name} {case[0]} DEFAULT {sql_value(case[1])}" for name, case in cases.items()) + ")")
    for key in (1, 2):
        source.run(f"INSERT INTO t VALUES ({key})")
        ferry.once()
    table = ferry.table("t")
    assert destination.rest.query(f"SELECT {', '.join(cases)} FROM {table}") == 2 * [
        tuple(case[2] for case in cases.values())]
    texts = {name: source.value(f"SELECT format('%%s', {name}) FROM t WHERE id = %s", 1)
             for name in cases}
    assert exact_texts(destination, table) == {1: texts, 2: texts}
    assert verified_exact(ferry) == 2 * len(cases)


@with_extensions
def test_a_shape_that_bigquery_refuses_stops_nothing(ferry, source, destination):
    source.run("CREATE TABLE t (id int PRIMARY KEY, shape geometry, plan geometry(Point, 3857))",
               f"INSERT INTO t VALUES (1, '{BOW_TIE}'), (2, 'SRID=4326;POINT(0 91)')",
               "INSERT INTO t VALUES (3, 'SRID=4326;MULTIPOINT(1 2,3 4)', 'SRID=3857;POINT(5 6)')")
    ferry.once()
    table = ferry.table("t")
    assert destination.rest.query(f"SELECT id, shape, plan FROM {table} ORDER BY id") == [
        (1, None, None), (2, None, None), (3, "MULTIPOINT(1 2, 3 4)", "POINT(5 6)")]
    assert exact_texts(destination, table) == {
        1: {"shape": BOW_TIE}, 2: {"shape": "SRID=4326;POINT(0 91)"}}
    assert verified_exact(ferry) == 2


def test_verify_compares_the_exact_text(ferry, source, stand_in):
    source.run("CREATE TABLE t (id int PRIMARY KEY, day date)",
               "INSERT INTO t VALUES (1, 'infinity')")
    ferry.follow()
    assert_said(ferry.command("verify"), "1 value", "_exact")
    stand_in.inject("append", "forget", match=ROWS)
    source.run("UPDATE t SET day = '12000-01-01'")
    ferry.sync()
    assert_said(ferry.command("verify", status=1), "(id)=(1)")


def test_exact_text_follows_its_column(ferry, source, destination):
    source.run("CREATE TABLE t (id int PRIMARY KEY, a date, b numeric)",
               "INSERT INTO t VALUES (1, '-infinity', 'NaN'), (2, NULL, 'NaN'), (3, NULL, 1)")
    process = ferry.follow()
    table = ferry.table("t")

    def after(statement, texts):
        source.run(statement)
        wait_for(lambda: exact_texts(destination, table) == texts, f"_exact to be {texts}")

    after("""ALTER TABLE t RENAME a TO "it's" """,
          {1: {"it's": "-infinity", "b": "NaN"}, 2: {"b": "NaN"}})
    after("ALTER TABLE t DROP b", {1: {"it's": "-infinity"}})
    wait_for(lambda: "NaN" not in stored_text(destination, table), "the dropped text to go")
    added = {"xs": "NULL", "until": "infinity"}
    after("ALTER TABLE t ADD xs int[], ADD until date DEFAULT 'infinity', ADD ys text[] DEFAULT "
          """'{"a''b"}', ADD doc jsonb DEFAULT '{"a": 1}', ADD took interval DEFAULT '-1 day'""",
          {1: {"it's": "-infinity", **added}, 2: added, 3: added})
    after("UPDATE t SET xs = '{}', until = NULL WHERE id > 1", {1: {"it's": "-infinity", **added}})
    assert destination.rest.query(
        f"SELECT xs IS NULL, until, ys, doc, took FROM {table} WHERE id = 1"
    ) == [(True, date.max, ["a'b"], '{"a":1}', "0-0 -1 0:0:0")]
    assert verified_exact(ferry) == 3
    assert "loading" not in process.log


def test_a_column_of_the_source_may_be_called_exact(ferry, source, destination):
    source.run("CREATE TABLE t (id int PRIMARY KEY, _exact date)",
               "INSERT INTO t VALUES (1, 'infinity')")
    assert_said(ferry.once(), '"_exact" is called "_exact_')
    [(name, text)] = exact_texts(destination, ferry.table("t"))[1].items()
    assert text == "infinity" and name in destination.column_types(ferry.table("t"))


@pytest.mark.parametrize("unified", [False, True], ids=["own", "unified"])
def test_an_excluded_columns_exact_text_does_not_stay(ferry, source, destination, unified):
    source.run("CREATE TABLE t (id int PRIMARY KEY, secret text[], day date)",
               "INSERT INTO t VALUES (1, '{{hush}}', 'infinity')")
    table = ferry.table("t")
    if unified:
        table = TableName(f"{ferry.name}_all", "t")
        ferry.config["unified"] = {str(table): {"table": "t", "keep_source_tables": False}}
    ferry.once()
    assert "{{hush}}" in stored_text(destination, table)
    ferry.configure_table("t", exclude_columns=["secret"])
    ferry.once()
    assert "hush" not in stored_text(destination, table)
    assert exact_texts(destination, table) == {1: {"day": "infinity"}}


@pytest.mark.parametrize("kind", ["table", "view"])
def test_each_source_has_its_own_exact_text_and_order(ferry, destination, kind):
    jp, us = ferry.add_source("jp"), ferry.add_source("us")
    jp.run("CREATE TYPE mood AS ENUM ('sad', 'ok')",
           "CREATE TABLE t (id date PRIMARY KEY, total numeric, mood mood, tags text[])",
           "INSERT INTO t VALUES ('infinity', 'NaN', 'ok', '{a}')",
           "INSERT INTO t VALUES ('9999-12-31', 1.5, 'sad', '{}')")
    us.run("CREATE TABLE t (id date PRIMARY KEY, total int, opens time)",
           "INSERT INTO t VALUES ('2024-01-01', 7, '24:00')")
    table = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(table): {"table": "t", "kind": kind, "hash_key": "hk"}}
    ferry.once()
    us.run("ALTER TABLE t RENAME opens TO closes")
    jp.run("ALTER TYPE mood ADD VALUE 'low' BEFORE 'ok'")
    ferry.once()
    assert exact_texts(destination, table, "record_source, _order_mood") == {
        ("jp", 3): {"id": "infinity", "total": "NaN"},
        ("us", None): {"closes": "24:00:00"}}
    assert destination.rest.query(f"SELECT SUM(total), COUNT(DISTINCT hk) FROM {table}") == [
        (Decimal("8.5"), 3)]
    ferry.command("verify")


@pytest.mark.parametrize("key_type, keys", [
    ("date", ["9999-12-31", "infinity", "12000-01-01", "-infinity"]),
    ("timestamptz", ["9999-12-31 23:59:59.999999Z", "infinity", "12000-01-01Z", "0044-03-15 BC"]),
    ("numeric", ["0", "1e-45", "2e-45", "1e55", "NaN"]),
    ("interval", ["1 day", "178000000 years", "177000000 years"]),
    ("time", ["23:59:59.999999", "24:00", "00:00"]),
    ("char(3)", ["", "a", " a"]),
])
def test_keys_that_do_not_fit_stay_apart(ferry, source, destination, key_type, keys):
    source.run(f"CREATE TABLE t (id {key_type} PRIMARY KEY, v int)", "INSERT INTO t VALUES "
               + ", ".join(f"('{key}', {at})" for at, key in enumerate(keys)))
    ferry.once()
    source.run("DELETE FROM t WHERE v = 1", "UPDATE t SET v = -v WHERE v = 2")
    ferry.once()
    question = "SELECT v FROM {} ORDER BY v"
    table = ferry.table("t")
    assert destination.rest.query(question.format(table)) == source.rows(question.format("t"))
    ferry.command("verify")
    source.run("TRUNCATE t")
    ferry.start()
    wait_for(lambda: destination.count(destination.table_behind(table)) == 0, "the rows to go")


def test_a_dropped_partition_takes_just_its_own_keys(ferry, source, destination):
    source.run("CREATE TABLE t (day date PRIMARY KEY, v int) PARTITION BY RANGE (day)",
               "CREATE TABLE past PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('0001-01-01')",
               "CREATE TABLE era PARTITION OF t FOR VALUES FROM ('0001-01-01') TO ('2000-01-01')",
               "CREATE TABLE future PARTITION OF t FOR VALUES FROM ('2000-01-01') TO (MAXVALUE)",
               "INSERT INTO t VALUES ('-infinity', 1), ('0001-01-01', 2), ('infinity', 3)")
    ferry.once()
    for partition, left in (("era", [(1,), (3,)]), ("future", [(1,)])):
        source.run(f"DROP TABLE {partition}")
        ferry.once()
        assert destination.rest.query(f"SELECT v FROM {ferry.table('t')} ORDER BY v") == left


@with_extensions
def test_large_values_come_back_from_the_copy_as_they_were(ferry, source, destination):
    large = {"xs": ("int[]", "array_fill(NULL::int, '{9}') || array_fill(7, '{2000}')"),
             "ys": ("interval[]", "array_fill('-1 mon 02:00'::interval, '{500}')"),
             "h": ("hstore", "hstore('k', repeat('v', 9000))"),
             "doc": ("jsonb", "to_jsonb(repeat('v', 9000))"),
             "line": ("geometry", "(SELECT ST_MakeLine(ST_Point(n / 1e3, 1, 4326)) "
                                  "FROM generate_series(1, 600) n)")}
    source.run("CREATE TABLE t (id date PRIMARY KEY, n int)",
               *(f"ALTER TABLE t ADD {name} {case[0]}, ALTER {name} SET STORAGE EXTERNAL"
                 for name, case in large.items()),
               f"INSERT INTO t VALUES ('infinity', 0, {', '.join(v for _, v in large.values())})")
    ferry.configure(truncate="ignore")
    ferry.once()
    question = f"SELECT {', '.join(large)}, _exact FROM {ferry.table('t')} WHERE n = "
    before = destination.rest.query(question + "0")
    source.run("UPDATE t SET n = 1", "TRUNCATE t")
    ferry.once()
    assert before and destination.rest.query(question + "1") == before


@with_extensions
def test_check_says_nothing_of_values_that_are_kept(ferry, source):
    source.run(ORDERS)
    output = ferry.command("check")
    assert "column" not in output, output


def test_a_rule_for_a_type_chooses_its_columns_type(ferry, source, destination):
    source.run("CREATE TABLE t (id int PRIMARY KEY, a numeric, b numeric, took interval)",
               "INSERT INTO t VALUES (1, 0.0000000015, 2, '1 day')")
    ferry.config["types"] = {"numeric": "NUMERIC", "interval": "STRING"}
    ferry.configure_table("t", column_types={"b": "INT64"})
    ferry.once()
    assert destination.rest.query(f"SELECT * FROM {ferry.table('t')}") == [
        (1, Decimal("2e-9"), 2, "1 day", '{"a":"0.0000000015"}')]


def test_a_bytea_key_is_bytes_and_joins_with_other_bytes(ferry, source, stand_in, destination):
    source.run("CREATE TABLE t (id bytea PRIMARY KEY, parent bytea, v int)",
               r"INSERT INTO t VALUES ('', NULL, 1), ('\x00ff', '', 2), ('\x01', '\x00ff', 3)")
    ferry.configure_table("t", history="1d")
    union = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(union): {"table": "t", "kind": "view"}}
    ferry.follow()
    source.run(r"DELETE FROM t WHERE id = '\x01'", r"UPDATE t SET id = '\xfe' WHERE v = 2")
    ferry.wait_until_equal("t")
    ferry.wait_until_snapshot("t")
    ferry.wait_until_unified(union, {"src": "TABLE t"})
    view = ferry.table("t")
    assert destination.column_types(view)["id"] == destination.column_types(union)["id"] == "BYTES"
    assert "clustering" not in stand_in.rest.table(*destination.table_behind(view))
    assert stand_in.rest.query(f"SELECT v FROM {view} WHERE id IN (SELECT parent FROM {view})") == [
        (1,)]
    ferry.command("verify")


def test_a_bytea_key_that_is_text_stays_so_through_a_reload(ferry, source, destination):
    source.run("CREATE TABLE t (id bytea PRIMARY KEY, v int)", r"INSERT INTO t VALUES ('\x01', 1)")
    ferry.configure_table("t", column_types={"id": "STRING"})
    union = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(union): {"table": "t", "kind": "view", "hash_key": "h"}}
    ferry.once()
    ferry.configure_table("t", column_types={})
    source.run("ALTER TABLE t ALTER v TYPE text")
    assert "loading" in ferry.once()
    assert ferry.rows("t") == [(r"\x01", "1")]
    assert [row[:3] for row in destination.read(union).rows] == [("src", r"\x01", "1")]
