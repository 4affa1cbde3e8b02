"""Where a history can be had, how its table can be laid out, and what can be built on it."""

import re

import pytest

from tests.integration.grants import SYSTEM_GRANTS, TABLE_GRANTS, log_in_with
from tests.integration.helpers import assert_refused, assert_said, create_numbers
from tests.integration.past import PacedPast, history_status, keep_history
from tests.support.clickhouse import cluster_xml, literal, quote
from tests.support.destination import TableName
from tests.support.history import now
from tests.support.system import free_port, wait_for


@pytest.fixture(autouse=True)
def with_history(ferry):
    keep_history(ferry)


def plan_of(clickhouse, query):
    return "\n".join(line for line, in clickhouse.rows(f"EXPLAIN indexes = 1 {query}"))


def granules_read(clickhouse, query):
    """After the last of the indexes."""
    return int(re.findall(r"Granules: (\d+)/\d+", plan_of(clickhouse, query))[-1])


def test_any_column_can_sort_partition_and_be_indexed(ferry, source, clickhouse):
    source.run("CREATE TABLE t (id int PRIMARY KEY, city int, month int, code int, buyer int)",
               "INSERT INTO t SELECT g, nullif(g % 100, 0), nullif(g % 2, 0), g % 100 * 1000, "
               "g::bigint * 7919 % 60000 FROM generate_series(1, 60000) g")
    ferry.configure_table("t", order_by=["city"], partition_by="month")
    history = ferry.history("t")
    ferry.follow()
    clickhouse.run(*(f"ALTER TABLE {history.stored} {change} SETTINGS mutations_sync = 1"
                     for change in ["ADD INDEX by_code code TYPE minmax",
                                    "ADD PROJECTION by_buyer (SELECT * ORDER BY buyer)",
                                    "MATERIALIZE INDEX by_code",
                                    "MATERIALIZE PROJECTION by_buyer"]))
    source.run("UPDATE t SET city = NULL, month = 1 WHERE id IN (1, 2)",
               "UPDATE t SET city = 5, month = NULL WHERE id IN (1, 100)",
               "DELETE FROM t WHERE id IN (3, 200)", "UPDATE t SET buyer = -1 WHERE id = 4")
    sums = ("SELECT count(*), count(city), count(month), sum(city * id), sum(month * id), "
            "sum(buyer) FROM {}").format
    wait_for(lambda: clickhouse.rows(sums(history.snapshot)) == source.rows(sums("t")),
             "the snapshot")
    wait_for(lambda: clickhouse.rows(sums(f"{source.name}.t_current")) == source.rows(sums("t")),
             "`_current`")
    assert set(history.versions("city, month", "id = 1")) == {(1, 1), (None, 1), (5, None)}

    def layout(table):
        return clickhouse.rows("SELECT trim(BOTH '()' FROM sorting_key), "
                               "trim(BOTH '()' FROM partition_key) "
                               "FROM system.tables "
                               f"WHERE database = '{source.name}' AND name = {literal(table)}")[0]

    assert layout("t") == ("id", "")
    assert layout("t_versions")[0].startswith("city") and layout("t_versions")[1] == "month"

    ids = f"SELECT id FROM {history.snapshot} WHERE {{}} ORDER BY id".format
    # A projection that is there is considered for any query, and has neither index.
    plain = "optimize_use_projections = 0"
    for condition, setting in [("city = 5", f"force_primary_key = 1, {plain}"),
                               ("code = 5000", plain),
                               # The row's old version is in the projection too, and has ended.
                               ("buyer = 31676", "optimize_use_projections = 1"),
                               ("buyer = -1", "optimize_use_projections = 1")]:
        assert clickhouse.rows(f"{ids(condition)} SETTINGS {setting}") == source.rows(
            f"SELECT id FROM t WHERE {condition} ORDER BY id"), condition
    whole = "SETTINGS optimize_use_projections = 0, use_skip_indexes = 0"
    assert "by_buyer" in plan_of(clickhouse, ids("buyer = 31676"))
    # Forcing an index or a projection would apply to the view's read of the announcements too.
    assert (granules_read(clickhouse, f"{ids('code = 5000')} SETTINGS {plain}")
            < granules_read(clickhouse, f"{ids('code = 5000')} {whole}"))
    assert (granules_read(clickhouse, f"{ids('city = 5')} {whole}")
            < granules_read(clickhouse, f"{ids('code = 5000')} {whole}"))


def test_a_new_layout_keeps_the_versions_and_the_users_index(ferry, source, clickhouse):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int)", "INSERT INTO t VALUES (1), (2)")
    past, history = PacedPast(ferry, ["t"]), ferry.history("t")
    ferry.follow()
    past.run("UPDATE t SET v = 1 WHERE id = 1")
    past.seal()
    ferry.stop()
    clickhouse.run(f"ALTER TABLE {history.stored} ADD INDEX mine v TYPE minmax")
    ferry.configure_table("t", order_by=["v", "id"], partition_by="v % 2")
    past.run("UPDATE t SET v = 2", certain=False)
    ferry.once()
    past.run("UPDATE t SET v = NULL WHERE id = 1")
    ferry.once()
    past.compare()
    definition = clickhouse.value(f"SHOW CREATE TABLE {history.stored}")
    for expected in ("INDEX mine", "ORDER BY (v", "PARTITION BY"):
        assert expected in definition


@pytest.mark.clickhouse_at_least("25.8")
def test_a_rollup_stays_right_under_updates_and_deletes(ferry, source, clickhouse):
    source.run("CREATE TABLE t (id int PRIMARY KEY, city text NOT NULL, amount int NOT NULL)",
               "INSERT INTO t SELECT g, 'city ' || g % 3, g FROM generate_series(1, 30) g")
    rollup, totals = quote(source.name, "by_city"), "SELECT city, sum(amount) AS total FROM {} "
    ferry.follow()
    clickhouse.run(f"CREATE MATERIALIZED VIEW {rollup} REFRESH EVERY 1 SECOND "
                   "ENGINE = MergeTree ORDER BY city "
                   f"AS {totals.format(ferry.history('t').snapshot)} GROUP BY city")
    for change in ["UPDATE t SET city = 'city 9', amount = 100 WHERE id < 5",
                   "DELETE FROM t WHERE city = 'city 1'; ALTER TABLE t ADD note text",
                   "ALTER TABLE t ALTER amount TYPE bigint USING amount * 2"]:
        source.run(change)
        wanted = source.rows(f"{totals.format('t')} GROUP BY city ORDER BY city")
        wait_for(lambda: clickhouse.rows(f"SELECT * FROM {rollup} ORDER BY city") == wanted,
                 f"the rollup after {change}")


def test_a_unified_table_and_a_union_view_have_their_members_histories(ferry, clickhouse):
    jp, us = shops = [ferry.add_source(name) for name in ("jp", "us")]
    for shop in shops:
        create_numbers(shop)
    table, view = (TableName(f"{ferry.name}_all", name) for name in ("merged", "joined"))
    ferry.config["unified"] = {str(table): {"table": "t", "hash_key": "hk"},
                               str(view): {"table": "t", "hash_key": "hk", "kind": "view"}}
    pasts = [PacedPast(ferry, ["t"], name) for name in ferry.sources]
    ferry.follow()
    pasts[0].run("UPDATE t SET v = 1 WHERE id = 1", "DELETE FROM t WHERE id = 2")
    pasts[1].run("TRUNCATE t; INSERT INTO t VALUES (1, 5)")
    pasts[1].seal()
    jp.run("ALTER TABLE t ADD w int; UPDATE t SET w = 2 WHERE id = 1")
    us.run("ALTER TABLE t ALTER v TYPE bigint")
    for past in pasts:
        past.settle()

    for unified in (table, view):
        history = ferry.history(unified)
        pasts[1].compare(unified=unified)
        assert history.versions("v, w", "record_source = 'jp' AND id = 1") == [
            (0, None), (1, 2), (1, None)]
        rows = "SELECT record_source, id, v, w, hk = cityHash64(record_source, toInt64(id)) FROM"
        for relation in (history.snapshot, history.as_of(now(jp)), f"{unified}_current"):
            assert clickhouse.rows(f"{rows} {relation} ORDER BY ALL") == [
                ("jp", 1, 1, 2, 1), ("jp", 3, 0, None, 1), ("us", 1, 5, None, 1)], relation

    ferry.stop()
    del ferry.config["sources"]["us"]
    for settings in ferry.config["unified"].values():
        settings["evict"] = ["us"]
    ferry.once()
    for unified in (table, view):
        assert set(ferry.history(unified).versions("record_source")) == {("jp",)}


def test_history_on_a_unified_table_alone_is_enough(ferry, clickhouse):
    del ferry.config["history"]
    for name in ("jp", "us"):
        create_numbers(ferry.add_source(name), rows=1)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {
        str(unified): {"table": "t", "history": "7d", "keep_source_tables": False}}
    ferry.once()
    ferry.sources["us"].run("UPDATE t SET v = 1")
    ferry.once()
    history = ferry.history(unified)
    assert history.versions("record_source, v") == [("jp", 0), ("us", 0), ("us", 1)]
    assert sorted(history.read(history.snapshot).rows) == [("jp", 1, 0), ("us", 1, 1)]


def test_tables_that_cannot_take_part_say_so(ferry, source):
    create_numbers(source)
    source.run("CREATE TABLE no_identity (id int)",
               "CREATE UNLOGGED TABLE unlogged (id int PRIMARY KEY)",
               "CREATE TABLE parent (id int PRIMARY KEY)",
               "CREATE TABLE child () INHERITS (parent)",
               *map("INSERT INTO {} VALUES (1)".format, ["no_identity", "unlogged", "child"]))
    once = ferry.add_source("once", mode="load_only")
    create_numbers(once, "loaded")
    outsiders = {"no_identity": "src", "unlogged": "src", "parent": "src", "loaded": "once"}
    checked = ferry.command("check")
    process = ferry.start()
    ferry.wait_until_snapshot("t")
    for table, name in outsiders.items():
        ferry.wait_until_equal(table, source=name)
        line = wait_for(lambda: history_status(ferry, table, name), "its status")
        assert line["state"] == "skipped" and line["error"], line
        assert not ferry.history(table, name).exists()
        assert not ferry.status(name)["not_copied"]
        assert_said(process.log, f"public.{table}", "history")
        assert_said(checked, f"public.{table}", "history")


@pytest.mark.parametrize("suffix", ["history", "snapshot", "as_of", "versions"])
def test_a_name_of_the_historys_is_not_given_to_another_table(ferry, source, suffix):
    create_numbers(source)
    create_numbers(source, f"t_{suffix}")
    assert_refused(ferry, "public.t", f"t_{suffix}", "name")


@pytest.mark.parametrize("suffix", ["snapshot", "versions"])
def test_somebody_elses_table_is_left_alone(ferry, source, clickhouse, suffix):
    create_numbers(source)
    foreign = ferry.table(f"t_{suffix}")
    clickhouse.create_foreign_table(foreign)
    run = ferry.spawn("run", "--once", "-c", ferry.write_config())
    assert run.wait() in (1, 2)
    assert_said(run.log, foreign.table)
    assert clickhouse.rows(f"SELECT * FROM {quote(*foreign)}") == [(1,)]


@pytest.mark.parametrize("column", ["_valid_from", "_valid_to", "_gap"])
def test_a_column_with_the_name_of_one_of_the_historys(ferry, source, column):
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, {column} int)", "INSERT INTO t VALUES (1, 2)")
    assert_refused(ferry, column, "column_names")


def test_bad_settings_are_refused(ferry, source):
    create_numbers(source)
    for value, word in [(True, "30d"), (30, "30d"), ("", "empty"), ("always", "forever"),
                        ("-1d", "30d"), ("0s", "1 s"), ("30 fortnights", "fortnights")]:
        ferry.config["history"] = value
        assert_refused(ferry, "history", word)
    keep_history(ferry)
    ferry.config["stream"]["snapshot_share"] = 0
    assert_refused(ferry, "snapshot_share")
    keep_history(ferry)
    ferry.configure_table("t", order_by=["absent"])
    assert_refused(ferry, "absent")


@pytest.mark.listeners
def test_a_cluster_is_refused(new_clickhouse, ferry, source):
    port = free_port()
    server = ferry.destination = new_clickhouse(cluster_xml("main", [port]), tcp_port=port)
    ferry.config["destination"] |= {"url": server.url, "cluster": "main",
                                    "cluster_urls": [server.url]}
    create_numbers(source)
    assert_refused(ferry, "history", "cluster")


@pytest.mark.listeners
def test_the_documented_grants_are_enough(new_clickhouse, ferry, source):
    clickhouse = log_in_with(ferry, new_clickhouse, [
        f"{TABLE_GRANTS} ON {source.name}.*", f"{TABLE_GRANTS} ON {ferry.name}_state.*",
        *SYSTEM_GRANTS, f"TRUNCATE ON {ferry.name}_state.*", "TABLE ENGINE ON MergeTree",
        "TABLE ENGINE ON Join"])
    create_numbers(source)
    keep_history(ferry, "1s")
    ferry.command("check")
    process = ferry.follow()
    for statement in ["UPDATE t SET v = 1; ALTER TABLE t ADD w int",
                      "ALTER TABLE t ALTER v TYPE text",
                      "TRUNCATE t; INSERT INTO t VALUES (1), (2); DELETE FROM t WHERE id = 1"]:
        source.run(statement)
        ferry.wait_until_snapshot("t")
    wait_for(lambda: clickhouse.rows(f"SELECT id FROM {ferry.history('t').stored}") == [(2,)],
             "the ended versions to go")
    assert "ACCESS_DENIED" not in process.log
