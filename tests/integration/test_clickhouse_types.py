"""ClickHouse's column types: overrides, native arrays, and the defaults of added columns."""

import pytest

from tests.integration.helpers import assert_refused, assert_said
from tests.support.destination import TableName
from tests.support.ferry import Ferry
from tests.support.release import WIDE_YEARS, clickhouse_has

# The source's type and value, the override, and what ClickHouse then shows.
OVERRIDES = [
    ("int", "'-128'", "Int8", "-128"),
    ("bigint", "300", "UInt8", "255"),
    ("numeric", "18446744073709551615", "UInt64", "18446744073709551615"),
    ("bool", "true", "UInt8", "1"),
    ("numeric", "-1.23456", "Decimal(50, 4)", "-1.2346"),
    ("numeric", "'Infinity'", "Decimal(3, 1)", "99.9"),
    ("numeric", "0.25", "Float64", "0.25"),
    ("real", "0.5", "Float64", "0.5"),
    ("money", "'-1234.5'", "String", "-$1,234.50"),
    ("text", "'red'", "LowCardinality(String)", "red"),
    ("text", "'0e7c1a52-9f3b-4d6e-8a10-2b3c4d5e6f70'", "UUID",
     "0e7c1a52-9f3b-4d6e-8a10-2b3c4d5e6f70"),
    ("text", "'many'", "Int32", None),
    ("date", "'1969-12-31'", "Date", "1970-01-01"),
    ("date", "'9999-12-31'", "DateTime64(0)",
     "9999-12-31 00:00:00" if WIDE_YEARS else "2299-12-31 23:59:59"),
    ("timestamptz", "'2030-05-06 07:08:09.123456+00'", "DateTime64(3)", "2030-05-06 07:08:09.123"),
    ("timestamptz", "'2030-05-06 07:08:09.5+00'", "DateTime64(9, 'Asia/Tokyo')",
     "2030-05-06 16:08:09.500000000"),
    ("timestamp", "'infinity'", "String", "infinity"),
    ("int[]", "'{4,NULL}'", "Array(Nullable(Int64))", "[4,NULL]"),
    ("int[]", "'{4,NULL}'", "Array(Int16)", "[4,0]"),
    ("text[]", r"""'{"a,\"b",NULL}'""", "Array(LowCardinality(Nullable(String)))",
     "['a,\"b',NULL]"),
]
ALTERED = {1, 4, 5, 11, 12, 14, 18} | (set() if WIDE_YEARS else {13})


def test_overrides_convert_by_one_rule_in_load_and_stream(ferry, source, clickhouse):
    columns = [f"c{n:02}" for n in range(len(OVERRIDES))]
    types, values, overrides, shown = zip(*OVERRIDES)
    definitions = ", ".join(map("{} {}".format, columns, types))
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, {definitions})",
               f"INSERT INTO t VALUES (1, {', '.join(values)})")
    ferry.configure_table("t", column_types=dict(zip(columns, overrides)))
    log = ferry.once()
    source.run(f"INSERT INTO t VALUES (2, {', '.join(values)})")
    ferry.once()
    assert clickhouse.rows(f"SELECT {', '.join(f'toString({name})' for name in columns)} "
                           f"FROM {source.name}.t_current") == [shown, shown]
    reported = {n for n, name in enumerate(columns)
                if any(name in line and "(id)=(1)" in line for line in log.splitlines())}
    assert reported == ALTERED
    ferry.command("verify")


@pytest.mark.parametrize("column, override, words", [
    ("v", "Map(String, String)", ["cannot hold"]),
    ("v", "Tuple(String, String)", ["does not write", "Decimal(P, S)"]),
    ("v", "Int32) ENGINE = Null --", ["does not write"]),
    ("v", "UUID", ["cannot hold"]),
    ("id", "Int64", ["two keys"]),
])
def test_an_override_that_cannot_work_is_refused(ferry, source, column, override, words):
    source.run("CREATE TABLE t (id text PRIMARY KEY, v int)")
    ferry.configure_table("t", column_types={column: override})
    assert_refused(ferry, "column_types", override, *words)


def test_a_key_that_its_override_cannot_hold_stops_the_table(ferry, source):
    source.run("CREATE TABLE t (day date PRIMARY KEY)",
               "INSERT INTO t VALUES ('infinity'), ('12000-01-01')")
    ferry.configure_table("t", column_types={"day": "Date32"})
    assert_said(ferry.once(status=1), "day", "infinity", "column_types")


def test_a_changed_override_reloads_the_table(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, d date)",
               "INSERT INTO t VALUES (1, 'infinity')")
    ferry.once()
    ferry.configure_table("t", column_types={"d": "String"})
    ferry.once()
    assert ferry.rows("t") == [(1, "infinity")]


def test_native_arrays(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, xs int[], bs bytea[])",
               r"INSERT INTO t VALUES (1, '{4,NULL,6}', ARRAY['\x41'::bytea, NULL]), "
               "(2, '{}', '{}'), (3, NULL, '{}'), (4, '{{1,2},{3,4}}', '{}'), "
               "(5, '[0:0]={7}', '{}')")
    ferry.config["destination"]["native_arrays"] = True
    log = ferry.once()
    assert ferry.rows("t") == [(1, [4, None, 6], ["A", None]), (2, [], []), (3, [], []),
                               (4, [1, 2, 3, 4], []), (5, [7], [])]
    assert sorted(texts.get("xs", "") for texts in ferry.destination.read(ferry.table("t")).exact
                  ) == ["", "", "NULL", "[0:0]={7}", "{{1,2},{3,4}}"]
    for rule, key in [("flattened", 4), ("lower bound", 5)]:
        assert_said(log, "xs", rule, f"(id)=({key})")
    ferry.command("verify")


def test_old_rows_read_an_added_columns_default_exactly(ferry, source):
    source.run("CREATE TYPE mood AS ENUM ('calm')", "CREATE TABLE t (id int PRIMARY KEY)",
               "INSERT INTO t VALUES (1)")
    process = ferry.follow()
    defaults = {
        "bool": "true", "bigint": "-9223372036854775807", "real": "1.1754944e-38",
        "float8": "2.2250738585072011e-308", "double precision": "'NaN'",
        "numeric(70, 40)": "-1.0000000000000000000000000000000000000001", "money": "'-1234.5'",
        "bytea": r"'\x00ff27'", "uuid": "'0e7c1a52-9f3b-4d6e-8a10-2b3c4d5e6f70'",
        "date": "'1900-01-01'", "time": "'23:59:59.999999'", "mood": "'calm'",
        "timestamptz": "'0001-01-01 00:00:00.000001+00'", "int[]": "'{1,NULL}'"}
    source.run("ALTER TABLE t " + ", ".join(
        f"ADD c{n} {kind} DEFAULT {value}" for n, (kind, value) in enumerate(defaults.items())))
    ferry.wait_until_equal("t")
    assert "reloading" not in process.log


def test_column_names_that_look_like_clickhouses_own(ferry, source):
    source.run('CREATE TABLE t (id int PRIMARY KEY, a text, "a.null" int, "a.size" int, '
               '"t.id" int, t int, _part text, _table text)',
               "INSERT INTO t VALUES (1, NULL, 2, 3, 4, 5, 'x', 'y'), (2, 'z', 6, 7, 8, 9, '', '')")
    view = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(view): {"table": "t", "kind": "view"}}
    if not clickhouse_has("26.3"):
        assert_refused(ferry, '"a.null"', "column_names")
        source.run('ALTER TABLE t DROP "a.null"')
    ferry.once()
    ferry.wait_until_equal("t")
    ferry.wait_until_unified(view, {"src": "TABLE t"})


def test_a_column_that_is_named_like_a_maps_keys_is_refused(ferry, source):
    source.run("CREATE EXTENSION hstore",
               'CREATE TABLE t (id int PRIMARY KEY, h hstore, "h.keys" int)')
    assert_refused(ferry, '"h.keys"', "column_names")


def test_the_servers_time_zone_changes_nothing(postgres, new_clickhouse, folder, cleanup):
    clickhouse = new_clickhouse(env={"TZ": "Pacific/Kiritimati"})
    assert clickhouse.value("SELECT timezone()") == "Pacific/Kiritimati"
    ferry = Ferry(postgres, clickhouse, folder)
    cleanup.callback(ferry.close)
    source = ferry.add_source("src")
    source.run("CREATE TABLE t (id int PRIMARY KEY, at timestamp)",
               "INSERT INTO t VALUES (1, '2030-05-06 23:00')")
    ferry.once()
    source.run("ALTER TABLE t ADD day date DEFAULT '2030-05-06', "
               "ADD since timestamptz DEFAULT '2030-05-06 23:00+00'")
    ferry.once()
    day = "2030-05-06 00:00:00" if WIDE_YEARS else "2030-05-06"
    assert clickhouse.rows(
        f"SELECT toString(at), toString(day), toString(since) FROM {source.name}.t_current") == [
        ("2030-05-06 23:00:00.000000", day, "2030-05-06 23:00:00.000000")]
