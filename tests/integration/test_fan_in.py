"""Many source tables in one unified table, or behind one union view."""

from decimal import Decimal

import pytest

from tests.integration.helpers import (
    COPY, INSERT_INTO, assert_refused, assert_said, line_with, wait_until_received, writing)
from tests.integration.watching import table_status
from tests.support.clickhouse import quote
from tests.support.compare import wait_until_equal
from tests.support.destination import TableName
from tests.support.ferry import Ferry
from tests.support.system import wait_for

BOTH = {"jp": "TABLE orders", "us": "TABLE orders"}
each_kind = pytest.mark.parametrize("kind", ["table", "view"])


def add_shop(ferry, name, rows=3, columns="id int PRIMARY KEY, amount numeric(12, 2)", **options):
    shop = ferry.add_source(name, **options)
    shop.run(f"CREATE TABLE orders ({columns})")
    if rows:
        shop.run(f"INSERT INTO orders SELECT g, g FROM generate_series(1, {rows}) g")
    return shop


def unify(ferry, name="orders", **settings):
    unified = TableName(f"{ferry.name}_all", name)
    ferry.config["unified"] = {str(unified): {"table": "orders", **settings}}
    return unified


def current(unified):
    return quote(unified.database, f"{unified.table}_current")


def wait_until_counts(clickhouse, table, counts):
    query = f"SELECT record_source, count() FROM {table} GROUP BY record_source"
    wait_for(lambda: dict(clickhouse.rows(query)) == counts, f"{table} to hold {counts}")


def test_equal_ids_stay_apart_and_a_change_touches_one_row(ferry, clickhouse):
    jp, _ = add_shop(ferry, "jp", 100_000), add_shop(ferry, "us", 100_000)
    unified = unify(ferry, hash_key="hk")
    ferry.follow()
    assert clickhouse.rows(
        f"SELECT count(), uniqExact(hk), countIf(hk = cityHash64(record_source, id)) "
        f"FROM {current(unified)}") == [(200_000, 200_000, 200_000)]

    jp.run("UPDATE orders SET amount = 999999.99 WHERE id = 1")
    changed = f"SELECT record_source, id, amount FROM {current(unified)} WHERE amount != id"
    assert wait_for(lambda: clickhouse.rows(changed), "the update") == [
        ("jp", 1, Decimal("999999.99"))]
    assert clickhouse.value(f"SELECT count() FROM {current(unified)}") == 200_000


def test_a_key_without_the_source_would_lose_one_of_them(ferry, clickhouse):
    add_shop(ferry, "jp", 1000), add_shop(ferry, "us", 1000)
    unified = unify(ferry, order_by=["id"])
    ferry.once()
    naive = quote(unified.database, "naive")
    clickhouse.run(f"CREATE TABLE {naive} ENGINE = ReplacingMergeTree(_version, _is_deleted) "
                   f"ORDER BY id AS SELECT * FROM {quote(*unified)}")
    assert clickhouse.rows(
        f"SELECT count(), uniqExact(record_source) FROM {naive} FINAL") == [(1000, 1)]
    assert clickhouse.rows(
        f"SELECT count(), uniqExact(record_source) FROM {current(unified)}") == [(2000, 2)]


@each_kind
def test_one_sources_changes_touch_only_its_rows(ferry, clickhouse, kind):
    jp, us = add_shop(ferry, "jp"), add_shop(ferry, "us")
    unified = unify(ferry, kind=kind)
    ferry.follow()
    for shop, statement in [
        (jp, "UPDATE orders SET amount = 7 WHERE id = 1"),
        (us, "DELETE FROM orders WHERE id = 2"),
        (jp, "UPDATE orders SET id = 9 WHERE id = 3"),
        (us, "INSERT INTO orders VALUES (4); TRUNCATE orders; INSERT INTO orders VALUES (2)"),
        (jp, "ALTER TABLE orders ALTER amount TYPE numeric(12, 2) USING amount + 1"),
    ]:
        shop.run(statement)
        ferry.wait_until_unified(unified, BOTH)
    ferry.kill()
    ferry.once()
    ferry.wait_until_unified(unified, BOTH)
    assert clickhouse.value(
        f"SELECT count() FROM {quote(*unified)} WHERE record_source = 'us'") == 1


@pytest.mark.every_destination
def test_a_source_joins_a_table_that_has_rows(ferry):
    add_shop(ferry, "one", 1)
    two = add_shop(ferry, "two", 1)
    unified = unify(ferry)
    ferry.once()
    add_shop(ferry, "three", 1)
    ferry.follow()
    two.run("DELETE FROM orders")
    ferry.wait_until_unified(unified, {"one": "TABLE orders", "three": "TABLE orders"})


@each_kind
def test_a_source_leaves_and_comes_back(ferry, clickhouse, kind):
    add_shop(ferry, "jp")
    us = add_shop(ferry, "us")
    us.run("ALTER TABLE orders ADD state text DEFAULT 'NY'")
    unified = unify(ferry, kind=kind)
    ferry.once()
    unify(ferry, kind=kind, sources=["jp"])
    ferry.once()
    ferry.wait_until_unified(unified, BOTH)

    unify(ferry, kind=kind, sources=["jp"], evict=["us"])
    ferry.once()
    ferry.wait_until_unified(unified, {"jp": "TABLE orders"})
    wait_until_counts(clickhouse, quote(*unified), {"jp": 3})

    unify(ferry, kind=kind)
    ferry.once()
    ferry.wait_until_unified(unified, BOTH)


def test_a_source_that_is_down_delays_no_other(ferry, new_postgres):
    jp = add_shop(ferry, "jp")
    us = add_shop(ferry, "us", server=new_postgres())
    unified = unify(ferry)
    ferry.follow()
    us.disconnect()
    us.server.stop("immediate")
    jp.run("TRUNCATE orders", "INSERT INTO orders VALUES (5, 5)")
    wait_until_counts(ferry.destination, current(unified), {"jp": 1, "us": 3})
    us.server.start()
    us.run("DELETE FROM orders WHERE id = 1")
    ferry.wait_until_unified(unified, BOTH)


def test_listed_sources_with_tables_of_other_names(ferry, clickhouse):
    add_shop(ferry, "jp"), add_shop(ferry, "eu")
    add_shop(ferry, "us").run("ALTER TABLE orders RENAME TO purchases")
    unified = unify(ferry, sources=["jp", "us"], tables={"us": "purchases"},
                    keep_source_tables=False)
    ferry.once()
    ferry.wait_until_unified(unified, {"jp": "TABLE orders", "us": "TABLE purchases"})
    assert not clickhouse.tables(ferry.sources["jp"].name)
    assert clickhouse.tables(ferry.sources["eu"].name) == {"orders", "orders_current"}


@each_kind
def test_each_schema_of_a_database_is_a_member(ferry, source, clickhouse, kind):
    def add_tenant(name):
        source.run(f'CREATE SCHEMA "{name}"', f'CREATE TABLE "{name}".orders (id int PRIMARY KEY)',
                   f'INSERT INTO "{name}".orders VALUES (1), (2)')

    add_tenant("t_a"), add_tenant("t_'b\\")
    unified = unify(ferry, table="t_*.orders", kind=kind)
    ferry.follow()
    add_tenant("t_c")
    source.run("TRUNCATE t_a.orders", "INSERT INTO t_a.orders VALUES (1)")
    wait_until_counts(clickhouse, current(unified), {"src.t_a": 1, "src.t_'b\\": 2, "src.t_c": 2})


def test_a_pattern_unifies_every_table(ferry):
    for name in BOTH:
        add_shop(ferry, name).run("CREATE TABLE users (name text PRIMARY KEY)",
                                  "INSERT INTO users VALUES ('ann')")
    database = unify(ferry, "*", table="public.*").database
    ferry.once()
    for table in ("orders", "users"):
        ferry.wait_until_unified(TableName(database, table), dict.fromkeys(BOTH, f"TABLE {table}"))


def test_the_view_has_the_tables_hash_keys_and_no_copy(ferry, clickhouse):
    add_shop(ferry, "jp").run("INSERT INTO orders VALUES (-1)")
    add_shop(ferry, "us", columns="id bigint PRIMARY KEY, amount int")
    table = unify(ferry, hash_key="hk")
    view = TableName(table.database, "plain")
    ferry.config["unified"][str(view)] = {"table": "orders", "kind": "view", "hash_key": "hk"}
    ferry.once()
    assert sorted(clickhouse.read(view).rows) == sorted(clickhouse.read(table).rows)
    assert clickhouse.count(view) == 7
    assert clickhouse.rows(f"SELECT DISTINCT table FROM system.parts WHERE database = "
                           f"'{view.database}' AND table NOT LIKE '\\_%'") == [("orders",)]


def test_a_unified_table_feeds_a_materialized_view(ferry, clickhouse):
    shops = [add_shop(ferry, name) for name in BOTH]
    unified = unify(ferry)
    ferry.follow()
    feed = quote(unified.database, "feed")
    clickhouse.run(f"CREATE MATERIALIZED VIEW {feed} ENGINE = Memory AS "
                   f"SELECT record_source FROM {quote(*unified)}")
    for shop in shops:
        shop.run("INSERT INTO orders VALUES (4)")
    wait_until_counts(clickhouse, feed, {"jp": 1, "us": 1})


@each_kind
def test_columns_that_differ_are_null_or_widened(ferry, clickhouse, kind):
    add_shop(ferry, "jp", 0, "id smallint PRIMARY KEY, n int NOT NULL, p numeric(6, 1), kana text "
             "NOT NULL").run("INSERT INTO orders VALUES (1, -2147483648, 99999.9, 'か')")
    add_shop(ferry, "us", 0, "p numeric(5, 4), n bigint, id bigint PRIMARY KEY, zip int").run(
        "INSERT INTO orders VALUES (1.2345, 9000000000, 9000000000, 10001)")
    unified = unify(ferry, kind=kind)
    ferry.once()
    ferry.wait_until_unified(unified, BOTH)
    types = clickhouse.column_types(unified)
    assert [types[name] for name in ("id", "n", "p", "kana")] == [
        "Int64", "Nullable(Int64)", "Nullable(Decimal(9, 4))", "Nullable(String)"]


@each_kind
def test_sources_migrate_at_different_times(ferry, kind):
    jp, us = add_shop(ferry, "jp"), add_shop(ferry, "us")
    unified = unify(ferry, kind=kind)
    ferry.follow()
    for step, change in enumerate([
        "ADD note text", "ADD tier int DEFAULT 4", "ALTER tier TYPE bigint USING 5000000000",
        "ALTER amount TYPE numeric(20, 4) USING amount / 8", "RENAME tier TO level", "DROP level",
        "ADD level int", "ALTER id TYPE bigint",
    ]):
        for shop in (jp, us):
            shop.run(f"ALTER TABLE orders {change}", f"INSERT INTO orders VALUES ({10 + step}, 1)")
            ferry.wait_until_unified(unified, BOTH)


@each_kind
def test_a_source_that_becomes_incompatible_waits_for_the_others(ferry, clickhouse, kind):
    jp, us = add_shop(ferry, "jp"), add_shop(ferry, "us")
    unified = unify(ferry, kind=kind)
    process = ferry.follow()
    retype = "ALTER TABLE orders ALTER amount TYPE text USING 'x' || id"
    jp.run(retype)
    process.wait_for_log(line_with("amount", '"jp"', '"us"', "String", "Decimal(12, 2)"))
    us.run("INSERT INTO orders VALUES (4, 4)")
    total = f"SELECT sum(amount) FROM {current(unified)} WHERE record_source = 'us'"
    wait_for(lambda: clickhouse.value(total) == 10, "the other source's rows")
    us.run(retype)
    ferry.wait_until_unified(unified, BOTH)


@pytest.mark.parametrize("new_type, shown", [("text", "1"), ("float8", 1.0)])
def test_readers_keep_a_retyped_columns_values_until_the_reload(
        ferry, source, source_proxy, clickhouse, new_type, shown):
    source.run("CREATE TABLE orders (id int PRIMARY KEY, n int)",
               "INSERT INTO orders VALUES (1, 1)")
    unified = unify(ferry, keep_source_tables=False)
    ferry.follow()
    load = source_proxy.hold(COPY)
    source.run(f"ALTER TABLE orders ALTER n TYPE {new_type} USING n + 1")
    load.wait()
    assert clickhouse.value(f"SELECT n FROM {current(unified)}") == shown
    load.release()
    ferry.wait_until_unified(unified, {"src": "TABLE orders"})
    for kind_of_n in ("int USING n::int", f"{new_type} USING n + 1"):
        source.run(f"ALTER TABLE orders ALTER n TYPE {kind_of_n}")
        ferry.wait_until_unified(unified, {"src": "TABLE orders"})


@pytest.mark.parametrize("columns, words", [
    ("id int PRIMARY KEY, amount date", ["amount", "is Date", "Decimal(12, 2)"]),
    ("id uuid PRIMARY KEY", ["id", "UUID", "Int64"]),
    ("id int, shop int, PRIMARY KEY (shop, id)", ["key", "shop"]),
], ids=["type", "key type", "key"])
@pytest.mark.parametrize("table_exists", [False, True])
def test_incompatible_sources_are_refused_naming_both(ferry, columns, words, table_exists):
    add_shop(ferry, "jp")
    unified = unify(ferry)
    if table_exists:
        ferry.once()
    add_shop(ferry, "us", 0, columns)
    if table_exists:
        assert_said(ferry.once(status=2), '"jp"', '"us"', *words)
        ferry.wait_until_unified(unified, {"jp": "TABLE orders"})
    else:
        assert_refused(ferry, '"jp"', '"us"', *words)


@pytest.mark.parametrize("column", ["record_source", "hk"])
def test_a_column_with_the_name_of_an_added_one_needs_another(ferry, column):
    add_shop(ferry, "jp", columns=f"id int PRIMARY KEY, {column} int")
    unified = unify(ferry, hash_key="hk")
    assert_refused(ferry, column, "column_names")
    ferry.configure_table("orders", column_names={column: "theirs"})
    ferry.once()
    assert ferry.destination.read(unified).columns == ["record_source", "hk", "id", "theirs"]


def test_sources_share_inserts(ferry, clickhouse_proxy):
    shops = {f"s{n}": add_shop(ferry, f"s{n}", columns=f"id int PRIMARY KEY, own{n} int")
             for n in range(6)}
    unified = unify(ferry, keep_source_tables=False)
    ferry.once()
    ferry.config["destination"]["sync_interval"] = "1h"
    ferry.start()

    def is_open(name):
        status = table_status(ferry, "orders", name)
        return status["method"] and not status["behind"]

    # A member that is still being opened at the stop would write alone.
    wait_for(lambda: all(map(is_open, shops)), "every member to be open")
    inserts = clickhouse_proxy.count(INSERT_INTO.format(unified))
    for shop in shops.values():
        shop.run("INSERT INTO orders VALUES (4, 4)")
    for shop in shops.values():
        wait_until_received(ferry, shop)
    ferry.stop()
    ferry.wait_until_unified(unified, dict.fromkeys(shops, "TABLE orders"))
    assert inserts.seen < len(shops)
    # An insert makes a part for each partition, so the sources must share one.
    assert ferry.destination.rows("SELECT DISTINCT partition_id FROM system.parts "
                                  f"WHERE database = '{unified.database}'") == [("all",)]


@pytest.fixture
def other_ferry(ferry, postgres, clickhouse, folder, cleanup):
    """A second process, with a configuration and stored progress of its own."""
    (folder / "other").mkdir()
    other = Ferry(postgres, clickhouse, folder / "other")
    cleanup.callback(other.close)
    return other


@each_kind
def test_two_processes_share_a_table(ferry, other_ferry, kind):
    jp = add_shop(ferry, "jp", columns="id int PRIMARY KEY, n smallint, kana text")
    us = add_shop(other_ferry, "us", columns="id int PRIMARY KEY, n int, zip int")
    unified = unify(ferry, kind=kind)
    other_ferry.config["unified"] = ferry.config["unified"]
    ferry.start(), other_ferry.start()

    def wait_until_both():
        wait_until_equal([(jp, "SELECT 'jp' AS record_source, * FROM orders"),
                          (us, "SELECT 'us' AS record_source, * FROM orders")],
                         ferry.destination, unified)

    wait_until_both()
    insert = "INSERT INTO orders VALUES (10 + {n}, 1)"
    with writing(jp, insert), writing(us, insert):
        for shop, kind_of_n in [(jp, "bigint"), (us, "numeric(12, 1)")]:
            shop.run("TRUNCATE orders", f"ALTER TABLE orders ALTER n TYPE {kind_of_n}",
                     "INSERT INTO orders VALUES (1, 9000000000)")
    wait_until_both()


def test_a_widening_that_arrives_late_cannot_narrow_the_column(
        ferry, other_ferry, clickhouse, clickhouse_proxy):
    jp = add_shop(ferry, "jp", columns="id int PRIMARY KEY, n smallint")
    us = add_shop(other_ferry, "us", columns="id int PRIMARY KEY, n bigint")
    us.run("UPDATE orders SET n = 9000000000")
    unified = unify(ferry, keep_source_tables=False)
    other_ferry.config["unified"] = ferry.config["unified"]
    ferry.follow()
    late = clickhouse_proxy.hold("MODIFY COLUMN", times=1)
    jp.run("ALTER TABLE orders ALTER n TYPE int")
    late.wait()
    other_ferry.once()
    late.release()
    wait_for(lambda: clickhouse_proxy.lost_replies, "the late statement")
    assert clickhouse.value(f"SELECT sum(n) FROM {current(unified)}") == 27_000_000_006
    assert clickhouse.column_types(unified)["n"] == "Nullable(Int64)"


def test_two_processes_cannot_use_one_record_source(ferry, other_ferry):
    add_shop(ferry, "jp"), add_shop(other_ferry, "jp", 5)
    unified = unify(ferry)
    other_ferry.config["unified"] = ferry.config["unified"]
    ferry.once()
    assert_refused(other_ferry, f"{ferry.name}/jp", f"{other_ferry.name}/jp", "record_source")
    ferry.wait_until_unified(unified, {"jp": "TABLE orders"})


def test_an_evicted_source_that_returns_to_the_configuration_is_loaded_again(ferry):
    add_shop(ferry, "jp")
    add_shop(ferry, "us")
    unified = unify(ferry)
    ferry.once()
    us = ferry.config["sources"].pop("us")
    unify(ferry, evict=["us"])
    ferry.once()
    ferry.wait_until_unified(unified, {"jp": "TABLE orders"})
    ferry.config["sources"]["us"] = us
    unify(ferry)
    ferry.once()
    ferry.wait_until_unified(unified, BOTH, timeout=0)


def test_a_leaving_sources_backlog_does_not_outlive_its_eviction(ferry):
    add_shop(ferry, "jp")
    us = add_shop(ferry, "us")
    unified = unify(ferry)
    ferry.once()
    us.run("INSERT INTO orders SELECT g, g FROM generate_series(10, 20000) g")
    unify(ferry, sources=["jp"], evict=["us"])
    ferry.once()
    ferry.wait_until_unified(unified, {"jp": "TABLE orders"}, timeout=0)


def test_renaming_a_members_table_leaves_the_union_view_working(ferry):
    jp, _ = add_shop(ferry, "jp"), add_shop(ferry, "us")
    unified = unify(ferry, kind="view")
    ferry.once()
    jp.run("ALTER TABLE orders RENAME TO orders_old")
    ferry.once()
    ferry.wait_until_unified(unified, {"jp": "TABLE orders_old", "us": "TABLE orders"}, timeout=0)


def test_a_unified_table_that_is_moved_aside_is_left_alone(ferry, clickhouse):
    jp = add_shop(ferry, "jp")
    add_shop(ferry, "us")
    unified = unify(ferry)
    ferry.once()
    backup = quote(unified.database, "backup")
    clickhouse.run(f"RENAME TABLE {quote(*unified)} TO {backup}")
    jp.run("INSERT INTO orders VALUES (9, 9)")
    ferry.once()
    ferry.wait_until_unified(unified, BOTH, timeout=0)
    assert clickhouse.value(f"SELECT count() FROM {backup}") == 6


def test_the_users_own_column_is_not_taken_for_a_sources(ferry, clickhouse):
    jp, _ = add_shop(ferry, "jp"), add_shop(ferry, "us")
    unified = unify(ferry)
    ferry.once()
    clickhouse.run(f"ALTER TABLE {quote(*unified)} ADD COLUMN day Date MATERIALIZED today()")
    jp.run("ALTER TABLE orders ADD day text")
    assert_said(ferry.once(status=1), "day", "not walferry's")
    assert clickhouse.value(f"SELECT any(toTypeName(day)) FROM {quote(*unified)}") == "Date"


def add_tenants(source, numbers):
    source.run("".join(f"CREATE SCHEMA t{n}; CREATE TABLE t{n}.orders (id int PRIMARY KEY, "
                       f"amount numeric(10, 2)); INSERT INTO t{n}.orders VALUES (1, {n}), (2, 0);"
                       for n in numbers))


def wait_until_tenants_equal(ferry, source, unified, numbers):
    wait_until_equal([(source, f"SELECT 'src.t{n}' AS record_source, * FROM t{n}.orders")
                      for n in numbers], ferry.destination, unified)


def test_migrating_each_tenant_costs_in_proportion_to_their_number(ferry, source, clickhouse):
    def rows_read():
        return clickhouse.value("SELECT value FROM system.events WHERE event = 'SelectedRows'")

    def rows_read_to_migrate(numbers):
        """Each count of tenants has a unified table of its own."""
        add_tenants(source, numbers)
        unified = unify(ferry, f"of_{len(numbers)}", table="t*.orders", keep_source_tables=False)
        ferry.once()
        before = rows_read()
        source.run(*(f"ALTER TABLE t{n}.orders ADD tier int DEFAULT 4" for n in numbers))
        assert "loading" not in ferry.once()
        read = rows_read() - before
        wait_until_tenants_equal(ferry, source, unified, numbers)
        source.run(*(f"DROP SCHEMA t{n} CASCADE" for n in numbers))
        return read

    few, many = rows_read_to_migrate(range(4)), rows_read_to_migrate(range(100, 124))
    assert many <= 1.5 * 6 * few, f"{few} rows were read for 4 tenants, and {many} for 24"


def test_a_tenants_new_default_reads_few_rows_of_the_others(ferry, source, clickhouse):
    def rows_read():
        return clickhouse.value("SELECT value FROM system.events WHERE event = 'SelectedRows'")

    tenants, rows = range(12), 4000
    add_tenants(source, tenants)
    source.run(*(f"INSERT INTO t{n}.orders SELECT generate_series(3, {rows})" for n in tenants))
    unified = unify(ferry, table="t*.orders", keep_source_tables=False)
    ferry.once()
    clickhouse.run(f"OPTIMIZE TABLE {quote(*unified)} FINAL")
    before = rows_read()
    source.run("ALTER TABLE t5.orders ADD tier int DEFAULT 4")
    assert "loading" not in ferry.once()
    assert rows_read() - before < len(tenants) * rows
    wait_until_tenants_equal(ferry, source, unified, tenants)


def test_a_tenant_that_follows_a_migration_reads_no_other_tenants_entry(ferry, source,
                                                                        clickhouse_proxy):
    def migrate(numbers):
        source.run(*(f"ALTER TABLE t{n}.orders ADD tier int DEFAULT 4" for n in numbers))
        wait_until_tenants_equal(ferry, source, unified, range(9))

    add_tenants(source, range(9))
    unified = unify(ferry, table="t*.orders", keep_source_tables=False)
    ferry.follow()
    all_entries = clickhouse_proxy.count("`_walferry_members` WHERE startsWith(key")
    migrate([0])
    for_the_first = all_entries.seen
    migrate(range(1, 9))
    # The periodic look at one table reads them too.
    assert for_the_first > 0 and all_entries.seen - for_the_first <= 2


@pytest.mark.parametrize("fresh", [False, True], ids=["plain", "fresh"])
def test_a_tenants_new_default_shows_in_its_own_old_rows_only(ferry, source, fresh):
    if fresh:
        ferry.config["destination"] |= {"fresh": True, "sync_interval": "500ms"}
    add_tenants(source, range(3))
    unified = unify(ferry, table="t*.orders", keep_source_tables=False)
    process = ferry.follow()
    for statements in [
        ["DELETE FROM t0.orders WHERE id = 2", "INSERT INTO t0.orders VALUES (3)",
         "ALTER TABLE t0.orders ADD tier int DEFAULT 4",
         "INSERT INTO t0.orders VALUES (4, 0, NULL)"],
        ["ALTER TABLE t1.orders ADD tier int NOT NULL DEFAULT 5, ADD note text DEFAULT 'it''s'",
         "UPDATE t1.orders SET note = NULL WHERE id = 1", "DELETE FROM t0.orders WHERE id = 3"],
    ]:
        source.run(*statements)
        wait_until_tenants_equal(ferry, source, unified, range(3))
    ferry.kill()
    assert "loading" not in process.log + ferry.once()
    wait_until_tenants_equal(ferry, source, unified, range(3))


def test_tenants_widen_a_column_without_a_reload(ferry, source):
    add_tenants(source, range(3))
    unified = unify(ferry, table="t*.orders", keep_source_tables=False)
    process = ferry.follow()
    for n in range(2):
        source.run(f"ALTER TABLE t{n}.orders ALTER amount TYPE numeric(20, 2)",
                   f"INSERT INTO t{n}.orders VALUES (3, 1e17)")
        wait_until_tenants_equal(ferry, source, unified, range(3))
    assert "loading" not in process.log


@pytest.mark.parametrize("fault", ["drop_reply", "hold"])
def test_filling_in_a_default_again_or_late_spares_newer_rows(ferry, source, clickhouse_proxy,
                                                              fault):
    add_tenants(source, range(2))
    unified = unify(ferry, table="t*.orders", keep_source_tables=False)
    ferry.follow()
    filling = getattr(clickhouse_proxy, fault)("FROM (SELECT * FROM", times=1)
    source.run("ALTER TABLE t0.orders ADD tier int DEFAULT 4")
    filling.wait()
    ferry.kill()
    source.run("UPDATE t0.orders SET tier = NULL WHERE id = 1")
    assert "loading" not in ferry.once()
    filling.release()
    wait_for(lambda: clickhouse_proxy.lost_replies, "the statement to arrive")
    wait_until_tenants_equal(ferry, source, unified, range(2))


def test_a_union_view_can_be_filtered_by_columns_that_it_widens(ferry, clickhouse):
    for name, columns in [("jp", "id int PRIMARY KEY, n int NOT NULL, d date"),
                          ("us", "id int PRIMARY KEY, n bigint, d date")]:
        ferry.add_source(name).run(f"CREATE TABLE t ({columns})",
                                   "INSERT INTO t VALUES (1, 10, 'infinity'), (2, 20, NULL)")
    view = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(view): {"table": "t", "kind": "view"}}
    ferry.once()
    for condition in ("id = 1", "n = 10"):
        assert clickhouse.rows(f"SELECT record_source, _exact FROM {view} WHERE {condition} "
                               "ORDER BY 1") == [(name, {"d": "infinity"}) for name in ("jp", "us")]
