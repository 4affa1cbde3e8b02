"""What a ClickHouse type cannot hold is kept in `_exact`, whatever happens to the table."""

import json

import pytest

from tests.integration.helpers import BIG, INSERT_INTO, assert_said
from tests.support.clickhouse import users_xml
from tests.support.destination import TableName

with_and_without_fresh = pytest.mark.parametrize("destination", ["clickhouse", "fresh"],
                                                 indirect=True)

COLUMNS = "n numeric, p numeric(5, 2), at timestamp, i interval, xs int[]"
ODD_ROW = "'1e-25', 'NaN', 'infinity', '1 mon 2 days', '{{1},{2}}'"
ODD_TEXTS = {"n": "0.0000000000000000000000001", "p": "NaN", "at": "infinity",
             "i": "1 mon 2 days", "xs": "{{1},{2}}"}
PLAIN_ROW = "1.5, 2.5, '2030-01-01', '3 days', '{1}'"

# In the source's order.
KEYS = {
    "date": ["-infinity", "4714-11-24 BC", "0001-12-31 BC", "0001-01-01", "9999-12-31",
             "10000-01-01", "5874897-12-31", "infinity"],
    "timestamptz": ["-infinity", "0044-03-15 BC", "0001-01-01Z", "9999-12-31 23:59:59.999999Z",
                    "10000-01-01Z", "294276-12-31Z", "infinity"],
    "numeric(9, 2)": ["-1", "0", "9999999.99", "NaN"],
    "numeric": ["-Infinity", "-1e70", "0", "9.5", "100", "1e70", "Infinity", "NaN"],
    "interval": ["-1 year", "29 days", "1 mon", "31 days"],
    "char(4)": ["", "a", "a b"],
}


def create_odd(source):
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, {COLUMNS})",
               f"INSERT INTO t VALUES (1, {ODD_ROW}), (2, {PLAIN_ROW})")


def exact_counts(ferry):
    output = ferry.command("verify", "--json")
    report, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
    return [table["exact"] for table in report["tables"]]


def stored_names(clickhouse, table):
    """In any version of any row."""
    return {name for name, in clickhouse.rows(f"SELECT arrayJoin(mapKeys(_exact)) FROM {table}")}


@with_and_without_fresh
def test_the_text_is_kept_and_counted(ferry, source, clickhouse):
    create_odd(source)
    ferry.follow()
    source.run(f"INSERT INTO t VALUES (3, {ODD_ROW}), (4, {ODD_ROW}), (5, {ODD_ROW})",
               "DELETE FROM t WHERE id = 4",
               f"UPDATE t SET (n, p, at, i, xs) = ({PLAIN_ROW}) WHERE id = 5",
               "INSERT INTO t VALUES (6)")
    ferry.wait_until_equal("t")
    view = f"{source.name}.t_current"
    assert clickhouse.rows(f"SELECT _exact FROM {view} ORDER BY id") == [
        (ODD_TEXTS,), ({},), (ODD_TEXTS,), ({},), ({"xs": "NULL"},)]
    assert "_exact" not in clickhouse.query(f"SELECT * FROM {view}").columns
    assert exact_counts(ferry) == [11]
    assert_said(ferry.command("verify"), "11 values", "_exact")


def test_load_only_keeps_it_over_many_ranges(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, n numeric, xs int[])",
               "INSERT INTO t SELECT g, CASE WHEN g % 7 = 0 THEN 'NaN' ELSE g::numeric END, "
               "CASE WHEN g % 5 > 0 THEN ARRAY[g] END FROM generate_series(1, 35000) g",
               "ANALYZE t")
    ferry.configure(mode="load_only")
    ferry.config["load"]["rows_per_range"] = 20_000
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert exact_counts(ferry) == [12_000]


def test_an_insert_with_nothing_for_it_sends_no_map(ferry, source, clickhouse_proxy):
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, {COLUMNS})",
               f"INSERT INTO t VALUES (1, {PLAIN_ROW})")
    maps = clickhouse_proxy.count("_exact\x13Map(")
    inserts = clickhouse_proxy.count(INSERT_INTO.format(ferry.table("t")))
    for key, row in [(2, PLAIN_ROW), (3, ODD_ROW)]:
        ferry.once()
        source.run(f"INSERT INTO t VALUES ({key}, {row})")
    ferry.once()
    assert (inserts.seen, maps.seen) == (3, 1)


def test_verify_finds_and_repairs_a_text_that_differs(ferry, source, clickhouse):
    create_odd(source)
    ferry.once()
    clickhouse.run(f"ALTER TABLE {ferry.table('t')} UPDATE _exact = "
                   "mapUpdate(_exact, map('i', '32 days')) WHERE 1 SETTINGS mutations_sync = 1")
    assert_said(ferry.command("verify", status=1), "2 different")
    ferry.command("verify", "--repair")
    ferry.wait_until_equal("t", timeout=0)


@with_and_without_fresh
def test_it_follows_the_columns_with_no_reload(ferry, source, clickhouse):
    create_odd(source)
    process = ferry.follow()
    source.run(f"INSERT INTO t VALUES (3, {ODD_ROW})")
    for change in ['RENAME n TO "it\'s"', "DROP p", "ADD tags text[]",
                   "ADD sizes int[] DEFAULT '{1,NULL}', ADD since interval DEFAULT '1 day'",
                   "RENAME tags TO labels"]:
        ferry.wait_until_equal("t")
        source.run(f"ALTER TABLE t {change}")
    source.run("INSERT INTO t (id, labels) VALUES (4, '{}')")
    ferry.wait_until_equal("t")
    ferry.command("verify")
    assert stored_names(clickhouse, ferry.table("t")) == {"it's", "at", "i", "xs", "labels"}
    assert "loading" not in process.log


@pytest.mark.listeners
def test_a_user_who_may_not_update_it_gets_a_reload(ferry, source, new_clickhouse):
    grants = "".join(f"<query>{grant}</query>" for grant in [
        "GRANT ALL ON *.*", "REVOKE ALTER UPDATE ON *.*"])
    server = ferry.destination = new_clickhouse(users_xml({"loader": "secret"}).replace(
        "<loader>", f"<loader><grants>{grants}</grants>"))
    ferry.config["destination"]["url"] = server.url.replace("//", "//loader:secret@")
    create_odd(source)
    ferry.once()
    source.run("ALTER TABLE t DROP p")
    assert_said(ferry.once(), "ALTER UPDATE")
    ferry.wait_until_equal("t", timeout=0)


def test_a_table_gets_it_with_the_first_column_that_needs_it(ferry, source, clickhouse):
    source.run("CREATE EXTENSION hstore", "CREATE TABLE t (id int PRIMARY KEY)",
               "INSERT INTO t VALUES (1)")
    ferry.once()
    assert "_exact" not in clickhouse.column_types(ferry.table("t"))
    source.run("ALTER TABLE t ADD h hstore, ADD g hstore DEFAULT 'a=>1, b=>NULL'")
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    source.run("ALTER TABLE t ADD until date DEFAULT 'infinity'")
    assert "loading" not in ferry.once()
    assert ferry.destination.read(ferry.table("t")).exact == [{"h": "NULL", "until": "infinity"}]


@pytest.mark.parametrize("kind", ["table", "view"])
def test_an_excluded_columns_text_goes_too(ferry, source, clickhouse, kind):
    create_odd(source)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "kind": kind}}
    ferry.once()
    source.run("UPDATE t SET p = 1")
    ferry.once()
    ferry.configure_table("t", exclude_columns=["n", "p"])
    ferry.once()
    for table in (ferry.table("t"), unified):
        assert stored_names(clickhouse, table) == {"at", "i", "xs"}
    ferry.command("verify")


@with_and_without_fresh
@pytest.mark.parametrize("kind", ["table", "view"])
def test_each_member_has_its_own(ferry, kind):
    jp, us = (ferry.add_source(name) for name in ("jp", "us"))
    create_odd(jp)
    us.run("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "kind": kind}}
    process = ferry.follow()
    for member, change in [(jp, "ADD z int DEFAULT 5, ADD ys text[] DEFAULT '{a}'"),
                           (us, "ADD ys text[]"), (jp, "ADD zs int[]")]:
        member.run(f"ALTER TABLE t {change}")
        ferry.wait_until_unified(unified, {"jp": "TABLE t", "us": "TABLE t"})
    ferry.command("verify")
    assert "loading" not in process.log


def test_a_table_that_has_lost_it_is_loaded_again(ferry, source, clickhouse):
    create_odd(source)
    ferry.once()
    clickhouse.run(f"ALTER TABLE {ferry.table('t')} DROP COLUMN _exact")
    ferry.follow()
    ferry.wait_until_equal("t")


def test_a_swap_that_feeds_a_materialized_view_keeps_it(ferry, source, clickhouse):
    create_odd(source)
    ferry.once()
    clickhouse.run(f"CREATE MATERIALIZED VIEW {source.name}.ids ENGINE = Log "
                   f"AS SELECT id FROM {ferry.table('t')}")
    source.run("ALTER TABLE t ALTER p TYPE text")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_a_large_value_that_is_read_from_the_copy_keeps_its_text(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, n int, xs text[], ys text[])",
               f"INSERT INTO t VALUES (1, 0, ARRAY[[{BIG}], ['b']], ARRAY[{BIG}, NULL])")
    ferry.configure(truncate="ignore")
    ferry.once()
    source.run("UPDATE t SET n = 1", "CREATE TEMP TABLE was AS TABLE t", "TRUNCATE t")
    ferry.once()
    ferry.wait_until_equal("t", "TABLE was", timeout=0)


@with_and_without_fresh
def test_keys_stay_apart_and_in_order(ferry, source, clickhouse):
    tables = {f"t{at}": each for at, each in enumerate(KEYS.items())}

    def insert(start):
        for table, (_, keys) in tables.items():
            source.run(f"INSERT INTO {table} VALUES " + ", ".join(
                f"('{key}', {place})" for place, key in list(enumerate(keys))[start::2]))

    def assert_equal():
        for table in tables:
            ferry.wait_until_equal(table)
            assert clickhouse.rows(f"SELECT place FROM {source.name}.{table}_current ORDER BY k"
                                   ) == source.rows(f"SELECT place FROM {table} ORDER BY k")
        ferry.command("verify")

    for table, (type_name, _) in tables.items():
        source.run(f"CREATE TABLE {table} (k {type_name} PRIMARY KEY, place int)")
    insert(0)
    ferry.follow()
    insert(1)
    assert_equal()
    for table in tables:
        source.run(f"DELETE FROM {table} WHERE place % 3 = 0", f"UPDATE {table} SET place = -place")
    assert_equal()


def test_keys_that_round_alike_are_told_apart_named_and_repaired(ferry, source, clickhouse):
    source.run("CREATE TABLE t (k numeric PRIMARY KEY)",
               "INSERT INTO t VALUES (0), (1e-25), (2e-25)")
    ferry.configure(mode="load_only")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    source.run("DELETE FROM t WHERE k = 2e-25")
    assert_said(ferry.command("verify", status=1), "extra", f"(k)=({2e-25:.25f})")
    ferry.command("verify", "--repair")
    ferry.wait_until_equal("t", timeout=0)


def test_a_dropped_partition_takes_such_keys_with_it(ferry, source):
    source.run("CREATE TABLE t (day date PRIMARY KEY) PARTITION BY RANGE (day)",
               "CREATE TABLE near PARTITION OF t FOR VALUES FROM (MINVALUE) TO ('3000-01-01')",
               "CREATE TABLE far PARTITION OF t FOR VALUES FROM ('3000-01-01') TO (MAXVALUE)",
               "INSERT INTO t VALUES ('-infinity'), ('2030-01-01'), ('9999-12-31'), "
               "('12000-01-01'), ('infinity')")
    ferry.follow()
    source.run("DROP TABLE far")
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("kind", ["own", "history", "unified"])
def test_a_default_at_the_end_of_time_costs_no_reload(ferry, source, kind):
    source.run("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1), (2)")
    unified = TableName(f"{ferry.name}_all", "t")
    if kind == "history":
        ferry.configure(history="1d")
    if kind == "unified":
        ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.once()
    source.run("ALTER TABLE t ADD since timestamptz DEFAULT '-infinity', "
               "ADD until date DEFAULT '9999-12-31', ADD far date DEFAULT '12000-01-01'",
               "INSERT INTO t VALUES (3, '2030-01-01Z', '2030-01-01', NULL)")
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    if kind == "history":
        ferry.wait_until_snapshot("t", timeout=0)
    if kind == "unified":
        ferry.wait_until_unified(unified, {"src": "TABLE t"})
    ferry.command("verify")
