"""A change of a column's type or name costs the user nothing that they have built in ClickHouse."""

import threading
from urllib.parse import urlencode
from urllib.request import urlopen

import pytest

from tests.integration.helpers import COPY, line_with
from tests.support.clickhouse import ClickHouseError, quote, users_xml
from tests.support.proxy import ACCEPTED
from tests.support.release import clickhouse_has
from tests.support.system import wait_for

PLAIN_AND_FRESH = pytest.mark.parametrize("destination", ["clickhouse", "fresh"], indirect=True)
ADDITIONS = {
    "MODIFY SETTING deduplicate_merge_projection_mode = 'rebuild'": "mode = 'rebuild'",
    # walferry gives this setting a value of its own.
    "MODIFY SETTING min_rows_to_fsync_after_merge = 7": "fsync_after_merge = 7",
    "ADD COLUMN `a, (b` Int64 MATERIALIZED length('), ') + id": "MATERIALIZED length('), ') + id",
    "MODIFY COLUMN at CODEC(DoubleDelta, ZSTD(3))": "ZSTD(3)",
    "ADD INDEX by_v v TYPE minmax": "INDEX by_v v TYPE minmax",
    "ADD PROJECTION by_time (SELECT id, at ORDER BY at)": "PROJECTION by_time",
    "ADD CONSTRAINT small CHECK id < 1000": "CONSTRAINT small",
    "MODIFY TTL toDate(at) + INTERVAL 50 YEAR WHERE _is_deleted = 0":
        "TTL toDate(at) + toIntervalYear(50)",
}


@pytest.fixture
def table(ferry, source):
    """The quoted name in ClickHouse of the source's table `t`, which has three rows."""
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL DEFAULT 0, "
               "price numeric(10, 2) DEFAULT 1.25, ratio real DEFAULT 0.1, "
               "at timestamptz NOT NULL DEFAULT now())",
               "INSERT INTO t SELECT generate_series(1, 3)")
    return quote(*ferry.table("t"))


def identity(clickhouse, source):
    return clickhouse.value("SELECT toString(uuid) FROM system.tables "
                            f"WHERE database = '{source.name}' AND name = 't'")


def add_by_hand(clickhouse, table):
    clickhouse.run(*(f"ALTER TABLE {table} {command}" for command in ADDITIONS))


def wait_until_equal_with_additions(ferry):
    ferry.wait_until_equal("t", 'SELECT *, 3 + id AS "a, (b" FROM t')


def lost_additions(clickhouse, table):
    definition = clickhouse.value(f"SHOW CREATE {table}")
    return [text for text in ADDITIONS.values() if text not in definition]


@PLAIN_AND_FRESH
@pytest.mark.parametrize("column, wider, value, stored", [
    ("price", "numeric(12, 2)", "9999999999.99", "Nullable(Decimal(12, 2))"),
    ("v", "bigint", "9000000000", "Int64"),
    ("v", "numeric(20, 3)", "9000000000.125", "Decimal(20, 3)"),
    ("ratio", "float8", "1e300", "Nullable(Float64)"),
])
def test_a_column_is_widened_in_place(ferry, source, clickhouse, table, column, wider, value,
                                      stored):
    ferry.follow()
    add_by_hand(clickhouse, table)
    before = identity(clickhouse, source)
    source.run(f"ALTER TABLE t ALTER {column} TYPE {wider}",
               f"INSERT INTO t (id, {column}) VALUES (4, {value})")
    wait_until_equal_with_additions(ferry)
    assert clickhouse.column_types(ferry.table("t"))[column] == stored
    # Older releases change the type of no column that has a skipping index.
    swapped = column == "v" and not clickhouse_has("26.3")
    assert (identity(clickhouse, source) != before) == swapped
    assert not lost_additions(clickhouse, table)


def test_the_view_of_a_widened_table_goes_on_hiding_old_rows(ferry, source, source_proxy,
                                                             clickhouse, table):
    ferry.follow()
    load = source_proxy.hold(COPY)
    source.run("ALTER TABLE t ALTER v TYPE bigint")
    load.wait()
    clickhouse.run(f"INSERT INTO {table} (id, at, _version) VALUES (9, now(), 1)")
    view = f"{source.name}.t_current"
    assert clickhouse.rows(f"SELECT id, toTypeName(v) FROM {view} ORDER BY id") == [
        (1, "Int64"), (2, "Int64"), (3, "Int64")]
    load.release()
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("change", ["id TYPE bigint", "price TYPE text"])
def test_additions_by_hand_come_along_in_a_swap(ferry, source, source_proxy, clickhouse, table,
                                                change):
    process = ferry.follow()
    add_by_hand(clickhouse, table)
    before = identity(clickhouse, source)
    load = source_proxy.hold(COPY)
    source.run(f"ALTER TABLE t ALTER {change}")
    load.wait()
    clickhouse.run(f"ALTER TABLE {table} ADD INDEX meanwhile ratio TYPE minmax")
    load.release()
    wait_for(lambda: identity(clickhouse, source) != before, "the swap")
    wait_until_equal_with_additions(ferry)
    assert not lost_additions(clickhouse, table)
    assert "meanwhile" in clickhouse.value(f"SHOW CREATE {table}")
    assert clickhouse.value(f"SELECT sum(`a, (b`) FROM {table} FINAL") == 15
    assert "goes without" not in process.log


@pytest.mark.listeners
def test_a_readers_grants_and_row_policy_hold_after_a_swap(new_clickhouse, ferry, source, table):
    grants = "".join(f"<query>GRANT SELECT ON {source.name}.{name}</query>"
                     for name in ("t", "t_current"))
    policy = (f"<databases><{source.name}><t><filter>id != 2</filter></t></{source.name}>"
              "</databases>")
    clickhouse = ferry.destination = new_clickhouse(users_xml({"reader": "secret"}).replace(
        "<reader>", f"<reader><grants>{grants}</grants>{policy}"))
    ferry.config["destination"]["url"] = clickhouse.url

    def ids_of_reader():
        query = urlencode({"user": "reader", "password": "secret",
                           "query": f"SELECT id FROM {source.name}.t_current ORDER BY id"})
        with urlopen(f"{clickhouse.url}/?{query}") as answer:
            return answer.read().split()

    ferry.once()
    before = identity(clickhouse, source)
    assert ids_of_reader() == [b"1", b"3"]
    source.run("ALTER TABLE t ALTER id TYPE bigint", "INSERT INTO t VALUES (4)")
    ferry.once()
    assert identity(clickhouse, source) != before
    assert ids_of_reader() == [b"1", b"3", b"4"]


def test_an_addition_that_no_longer_fits_is_named(ferry, source, clickhouse, table):
    process = ferry.follow()
    add_by_hand(clickhouse, table)
    source.run("ALTER TABLE t DROP v")
    process.wait_for_log(line_with("goes without", "ADD INDEX by_v v TYPE minmax"))
    process.wait_for_log("was replaced by a fresh table")
    wait_until_equal_with_additions(ferry)
    assert lost_additions(clickhouse, table) == ["INDEX by_v v TYPE minmax"]


def test_a_column_that_clickhouse_will_not_widen_is_swapped(ferry, source, clickhouse, table):
    process = ferry.follow()
    add_by_hand(clickhouse, table)
    source.run("ALTER TABLE t ALTER at DROP NOT NULL", "UPDATE t SET at = NULL")
    process.wait_for_log(line_with("goes without", "MODIFY TTL"))
    wait_until_equal_with_additions(ferry)


@pytest.mark.parametrize("change", [
    "ALTER TABLE t ALTER v TYPE bigint", "ALTER TABLE t ALTER id TYPE bigint",
    "ALTER TABLE t ALTER price TYPE text", "TRUNCATE t"], ids=["wider", "key", "text", "truncate"])
def test_a_materialized_view_misses_nothing(ferry, source, clickhouse, table, change):
    ferry.once()
    feed = f"{source.name}.feed"
    clickhouse.run(
        f"CREATE MATERIALIZED VIEW {feed} ENGINE = ReplacingMergeTree(_version, _is_deleted) "
        f"ORDER BY id POPULATE AS SELECT id, v, _version, _is_deleted FROM {table}")
    source.run(change, "DELETE FROM t WHERE id = 1", "UPDATE t SET v = 5 WHERE id = 2",
               "INSERT INTO t VALUES (4, 4)")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    live = clickhouse.rows(f"SELECT id, v FROM {feed} FINAL ORDER BY id")
    assert live == [row[:2] for row in ferry.rows("t")]
    deleted = clickhouse.rows(f"SELECT DISTINCT id FROM {feed} WHERE _is_deleted ORDER BY id")
    assert deleted == ([(1,), (2,), (3,)] if change == "TRUNCATE t" else [(1,)])


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("refusal", [
    "Code: 529. DB::Exception: Not a leader",
    "Code: 12345. DB::Exception: Something new",
    "Code: 36. DB::Exception: It's affected by mutation 'mutation_3.txt' which is not finished yet",
], ids=["leader", "unknown", "mutation"])
def test_an_alter_that_fails_is_tried_again(ferry, source, clickhouse_proxy, refusal):
    process = ferry.follow()
    refusals = clickhouse_proxy.answer("ADD COLUMN", 500, refusal, times=3)
    source.run("ALTER TABLE t ADD w int DEFAULT 2", "INSERT INTO t VALUES (4)")
    ferry.wait_until_equal("t")
    assert refusals.caught == 3
    assert "loading" not in process.log


@PLAIN_AND_FRESH
def test_readers_go_on_while_a_rename_waits_for_its_mutation(ferry, source, clickhouse, table):
    process = ferry.follow()
    clickhouse.run(f"SYSTEM STOP MERGES {table}")
    source.run("ALTER TABLE t RENAME price TO cost")
    wait_for(lambda: "cost" in clickhouse.column_types(ferry.table("t")), "the ALTER to begin")
    assert [row[2] for row in ferry.rows("t")] == [1.25] * 3
    clickhouse.run(f"SYSTEM START MERGES {table}")
    process.wait_for_log("to match")
    ferry.wait_until_equal("t")
    assert "price" not in clickhouse.column_types(ferry.table("t"))


@PLAIN_AND_FRESH
@pytest.mark.usefixtures("table")
def test_no_reader_fails_during_renames(ferry, source, clickhouse):
    process = ferry.follow()
    done = threading.Event()
    answers = set()

    def read():
        while not done.is_set():
            try:
                answers.add(len(clickhouse.rows(f"SELECT * FROM {source.name}.t_current")))
            except ClickHouseError as error:
                answers.add(str(error))

    reader = threading.Thread(target=read)
    reader.start()
    try:
        for n, old in enumerate(["v", "v0", "v1", "v2", "v3"]):
            source.run(f"ALTER TABLE t RENAME {old} TO v{n}")
            wait_for(lambda n=n: process.log.count("to match") > n, "the rename")
    finally:
        done.set()
        reader.join()
    assert answers == {3}


@pytest.mark.parametrize("release", [None, "25.8"], ids=["as it is", "as 25.8"])
def test_a_materialized_view_keeps_a_renamed_columns_old_name(ferry, source, clickhouse, table,
                                                              clickhouse_proxy, release):
    if release:
        clickhouse_proxy.pass_for(release)
        # That release would not refuse this.
        clickhouse_proxy.answer("DROP COLUMN `v`", 200, "", headers=ACCEPTED)
    process = ferry.follow()
    feed = f"{source.name}.feed"
    clickhouse.run(f"CREATE MATERIALIZED VIEW {feed} ENGINE = Memory AS SELECT id, v FROM {table}")
    source.run("ALTER TABLE t RENAME v TO w; ALTER TABLE t RENAME price TO cost",
               "INSERT INTO t VALUES (4, 7)")
    ferry.wait_until_equal("t")
    assert "price" not in clickhouse.column_types(ferry.table("t"))
    assert clickhouse.rows(f"SELECT * FROM {feed}") == [(4, 7)]
    process.wait_for_log(line_with('"v" stays as an alias'))
    assert "loading" not in process.log
    source.run("ALTER TABLE t ALTER id TYPE bigint", "INSERT INTO t VALUES (5, 8)")
    ferry.wait_until_equal("t")
    wait_for(lambda: (5, 8) in clickhouse.rows(f"SELECT * FROM {feed}"), "the swap to feed it")
