"""What is particular to ClickHouse: its tables' upkeep, and what users do to and with them."""

import pytest

from tests.integration.grants import SYSTEM_GRANTS, TABLE_GRANTS, log_in_with
from tests.integration.helpers import (
    INSERT_INTO, assert_refused, assert_said, create_numbers, line_with)
from tests.support.clickhouse import ClickHouseError, quote, users_xml
from tests.support.destination import TableName
from tests.support.proxy import TcpProxy
from tests.support.release import clickhouse_has
from tests.support.system import LOOPBACK, wait_for

OURS = "_version UInt128, _is_deleted UInt8, _synced_at DateTime64(6, 'UTC') DEFAULT now64(6)"
ENGINE = "ENGINE = ReplacingMergeTree(_version, _is_deleted)"


@pytest.fixture
def table(ferry, source):
    """The quoted name in ClickHouse of the source's table `t`, which has three rows."""
    create_numbers(source)
    return quote(*ferry.table("t"))


def use_profile(ferry, new_clickhouse, settings):
    """Leads `ferry` to a new server, whose default profile has these settings."""
    profile = f"<default>{settings}</default>"
    ferry.destination = new_clickhouse(users_xml({}).replace("<default/>", profile, 1))
    ferry.config["destination"]["url"] = ferry.destination.url


def reload_in_place(ferry, source, query=None):
    source.run("ALTER TABLE t ALTER v TYPE int USING v + 1")
    # Its rows show sooner, and DDL before its end would replace the table.
    ferry.process.wait_for_log("loaded 3 rows")
    ferry.wait_until_equal("t", query)


def test_clickpipes_queries_run_unchanged(ferry, source, clickhouse, table):
    ferry.config["destination"]["clickpipes_columns"] = True
    ferry.follow()
    clickhouse.run(f"SYSTEM STOP MERGES {table}")
    for statement in ["UPDATE t SET v = 1", "UPDATE t SET v = 2", "DELETE FROM t WHERE id = 3"]:
        source.run(statement)
        ferry.wait_until_equal("t")
    types = clickhouse.column_types(ferry.table("t"))
    assert [types[f"_peerdb_{name}"] for name in ("version", "is_deleted", "synced_at")] == [
        "UInt64", "UInt8", "DateTime64(9)"]
    assert clickhouse.rows(
        f"SELECT id, argMax(v, _peerdb_version), uniqExact(_peerdb_version) FROM {table} GROUP BY "
        f"id HAVING argMax(_peerdb_is_deleted, _peerdb_version) = 0 ORDER BY id") == [
        (1, 2, 3), (2, 2, 3)]
    assert clickhouse.value(f"SELECT count() FROM {table} FINAL WHERE _peerdb_is_deleted = 0 "
                            f"AND _peerdb_synced_at > now() - 3600") == 2


def test_clickpipes_columns_come_and_go(ferry, clickhouse, table):
    for wanted in (False, True, False):
        ferry.config["destination"]["clickpipes_columns"] = wanted
        ferry.once()
        assert ("_peerdb_version" in clickhouse.column_types(ferry.table("t"))) == wanted
        ferry.wait_until_equal("t")


def test_a_purge_never_brings_a_deleted_row_back(ferry, source, clickhouse):
    create_numbers(source, rows=2000)
    table = quote(*ferry.table("t"))
    ferry.config["destination"]["purge_deleted_rows"] = "1s"
    ferry.follow()
    # Without merges, the rows and their markers stay in different parts.
    no_merges = ("min_parts_to_merge_at_once = 100" if clickhouse_has("25.8")
                 else "max_parts_to_merge_at_once = 1")
    clickhouse.run(f"ALTER TABLE {table} MODIFY SETTING {no_merges}")
    source.run("DELETE FROM t WHERE id > 2")
    ferry.wait_until_equal("t")
    source.run("INSERT INTO t VALUES (3, 1)")
    ferry.wait_until_equal("t")

    def purged():
        assert ferry.rows("t") == [(1, 0), (2, 0), (3, 1)]
        return clickhouse.value(f"SELECT countIf(_is_deleted OR id > 3) FROM {table}") == 0

    wait_for(purged, "the purge")
    assert purged()


def test_young_delete_markers_are_kept(ferry, source, clickhouse, clickhouse_proxy, table):
    ferry.config["destination"]["purge_deleted_rows"] = "1h"
    ferry.once()
    source.run("DELETE FROM t WHERE id = 1")
    ferry.once()
    looks = clickhouse_proxy.count("toUnixTimestamp64Micro(_synced_at)")
    ferry.start()
    wait_for(lambda: looks.seen, "a purge to look for markers")
    ferry.stop()
    assert clickhouse.value(f"SELECT countIf(_is_deleted) FROM {table}") == 1


def test_an_empty_table_that_matches_is_adopted(ferry, source, clickhouse, table):
    clickhouse.run(f"CREATE DATABASE {source.name}",
                   f"CREATE TABLE {table} (id Int32 CODEC(Delta, ZSTD), v Int32, {OURS}, "
                   f"twice Int64 MATERIALIZED id * 2) {ENGINE} ORDER BY id")
    ferry.once()
    ferry.wait_until_equal("t", "SELECT *, id * 2 AS twice FROM t")
    assert clickhouse.value(f"SELECT sum(twice) FROM {table}") == 12
    assert "fsync_after_insert = 1" in clickhouse.value(f"SHOW CREATE {table}")


@pytest.mark.parametrize("definition, words", [
    (f"(id Int32, v Int16, {OURS}) {ENGINE} ORDER BY id", ["v is Int16, not Int32"]),
    (f"(id Int32, {OURS}) {ENGINE} ORDER BY id", ["lacks", "v"]),
    (f"(id Int32, v Int32, w Int32, {OURS}) {ENGINE} ORDER BY id", ["extra column w"]),
    (f"(id Int32, v Int32, {OURS}) ENGINE = MergeTree ORDER BY id", ["engine is MergeTree"]),
    (f"(id Int32, v Int32, {OURS}) {ENGINE} ORDER BY (v, id)", ["ordered by (v, id)"]),
    (f"(id Int32, v Int32, {OURS}) {ENGINE} PARTITION BY v ORDER BY id", ["partitioned"]),
    ("(id Int32) ENGINE = Memory", ["did not make"]),
], ids=["type", "missing", "extra", "engine", "order", "partition", "memory"])
def test_an_empty_table_that_differs_is_refused(ferry, source, clickhouse, table, definition,
                                                words):
    clickhouse.run(f"CREATE DATABASE {source.name}", f"CREATE TABLE {table} {definition}")
    before = clickhouse.value(f"SHOW CREATE {table}")
    assert_said(ferry.once(status=2), f"{source.name}.t", *words)
    assert clickhouse.value(f"SHOW CREATE {table}") == before


@pytest.mark.usefixtures("table")
def test_somebody_elses_view_is_not_replaced(ferry, source, clickhouse):
    clickhouse.run(f"CREATE DATABASE {source.name}",
                   f"CREATE VIEW {source.name}.t_current AS SELECT 42")
    assert_said(ferry.once(status=2), f"{source.name}.t_current", "did not make")
    assert ferry.rows("t") == [(42,)]


@pytest.mark.usefixtures("table")
def test_another_setups_table_is_refused(ferry, source):
    ferry.once()
    ferry.config["name"] = "second"
    assert_said(ferry.once(status=2), f"{source.name}.t", f"{ferry.name}/src")


@pytest.mark.usefixtures("table")
def test_somebody_elses_state_table_is_refused(ferry, clickhouse):
    clickhouse.create_foreign_table(TableName(f"{ferry.name}_state", "state"))
    assert_said(ferry.once(status=2), f"{ferry.name}_state.state", "state_database")


def test_a_name_too_long_for_clickhouses_files(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY)")
    ferry.configure_table("t", name="é" * 33)
    assert_refused(ferry, "é", "shorter")


def test_additions_by_hand_survive_a_reload_and_plain_ddl(ferry, source, clickhouse, table):
    ferry.follow()
    clickhouse.run(f"ALTER TABLE {table} ADD COLUMN twice Int64 MATERIALIZED v * 2, "
                   f"ADD INDEX by_v v TYPE minmax, ADD CONSTRAINT small CHECK v < 100")
    with_additions = "SELECT *, v * 2 AS twice FROM t"
    reload_in_place(ferry, source, with_additions)
    source.run("ALTER TABLE t ADD w int DEFAULT 4")
    ferry.wait_until_equal("t", with_additions)
    definition = clickhouse.value(f"SHOW CREATE {table}")
    assert "by_v" in definition and "small" in definition
    assert clickhouse.value(f"SELECT sum(twice) FROM {table} FINAL") == 6


def test_a_column_narrowed_by_hand_loses_nothing_unnoticed(ferry, source, clickhouse, table):
    process = ferry.follow()
    source.run("INSERT INTO t VALUES (4, 0)")
    ferry.wait_until_equal("t")
    clickhouse.run(f"ALTER TABLE {table} MODIFY COLUMN v Int8")
    source.run("INSERT INTO t VALUES (5, 1000)")
    process.wait_for_log(line_with("Int8", "Int32"))
    clickhouse.run(f"ALTER TABLE {table} MODIFY COLUMN v Int32")
    ferry.wait_until_equal("t")


def test_the_view_is_right_under_a_readers_settings(ferry, source, clickhouse, table):
    ferry.follow()
    clickhouse.run(f"ALTER TABLE {table} ADD INDEX by_v v TYPE minmax GRANULARITY 1",
                   f"SYSTEM STOP MERGES {table}")
    for statement in ["UPDATE t SET v = 1", "UPDATE t SET v = 2"]:
        source.run(statement)
        ferry.wait_until_equal("t")
    careless = ("SETTINGS use_skip_indexes_if_final = 1, optimize_move_to_prewhere_if_final = 1, "
                "do_not_merge_across_partitions_select_final = 1")
    if clickhouse_has("25.8"):
        careless += ", use_skip_indexes_if_final_exact_mode = 0"
    assert clickhouse.value(f"SELECT count() FROM {table} FINAL WHERE v = 1 {careless}") == 3
    assert clickhouse.value(
        f"SELECT count() FROM {source.name}.t_current WHERE v = 1 {careless}") == 0


def test_one_insert_may_touch_hundreds_of_partitions(ferry, source):
    create_numbers(source, rows=150)
    ferry.configure_table("t", partition_by="id")
    ferry.once()
    ferry.wait_until_equal("t")


def test_the_server_drops_no_insert_as_a_repeated_block(ferry, source, clickhouse,
                                                        clickhouse_proxy, table):
    ferry.follow()
    clickhouse.run(f"ALTER TABLE {table} MODIFY SETTING non_replicated_deduplication_window = 100",
                   f"SYSTEM STOP MERGES {table}")
    clickhouse_proxy.drop_reply(INSERT_INTO.format(ferry.table("t")))
    source.run("INSERT INTO t VALUES (4)")
    ferry.sync()
    assert clickhouse.value(f"SELECT count() FROM {table} WHERE id = 4") == 2


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("status, body, headers, words", [
    (200, "<html>Welcome</html>", {}, ["does not answer as ClickHouse"]),
    (200, "Code: 241. DB::Exception: Out of memory.", {"X-ClickHouse-Summary": "{}"}, ["memory"]),
    (200, "Code: 252. DB::Exception: Too many parts.",
     {"X-ClickHouse-Summary": "{}", "X-ClickHouse-Exception-Code": "252"}, ["Too many parts"]),
    (503, "no healthy upstream", {}, ["503"]),
], ids=["another server", "error in the body", "error in the header", "gateway"])
def test_only_clickhouses_own_success_counts(ferry, source, clickhouse_proxy, status, body,
                                             headers, words):
    process = ferry.follow()
    fault = clickhouse_proxy.answer(INSERT_INTO.format(ferry.table("t")), status, body,
                                    headers=headers)
    source.run("INSERT INTO t VALUES (4)")
    process.wait_for_log(line_with(*words))
    fault.release()
    ferry.wait_until_equal("t")


def test_a_swap_is_not_repeated_when_its_reply_is_lost(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.follow()
    swaps = clickhouse_proxy.drop_reply("EXCHANGE TABLES")
    source.run("ALTER TABLE t ALTER v TYPE text USING 'n' || id")
    swaps.wait()
    wait_for(lambda: ferry.destination.tables(source.name) == {"t", "t_current"}, "the cleanup")
    ferry.wait_until_equal("t")
    assert swaps.seen == 1


@pytest.mark.parametrize("restarted", [False, True])
def test_a_swap_that_is_undone_before_its_cleanup_is_noticed(
        ferry, source, clickhouse, cleanup, table, restarted):
    # Unlike an HttpProxy, this one answers a request that it has held.
    proxy = cleanup.enter_context(TcpProxy(clickhouse.http_port))
    ferry.config["destination"]["url"] = f"http://{LOOPBACK}:{proxy.port}"
    ferry.once()
    ferry.start()
    if restarted:
        proxy.hold("DROP TABLE", times=1)
    first_drop = proxy.hold("DROP TABLE", skip=int(restarted), times=1)
    source.run("ALTER TABLE t ALTER v TYPE text USING id")
    if restarted:
        wait_for(lambda: first_drop.seen, "the cleanup to begin")
        ferry.kill()
        ferry.start()
    first_drop.wait()
    old = min(name for name in clickhouse.tables(source.name) if name.startswith("_walferry"))
    clickhouse.run(f"EXCHANGE TABLES {table} AND {quote(source.name, old)}")
    first_drop.release()
    ferry.process.wait_for_log("undid this one")
    ferry.wait_until_equal("t")


def test_a_view_is_put_in_place_though_the_reply_is_lost(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.follow()
    exchange = clickhouse_proxy.drop_reply("EXCHANGE TABLES")
    source.run("ALTER TABLE t ADD w int DEFAULT 2")
    exchange.wait()
    ferry.process.wait_for_log("to match")
    ferry.wait_until_equal("t", timeout=0)
    assert ferry.destination.tables(source.name) == {"t", "t_current"}


@pytest.mark.usefixtures("table")
@pytest.mark.listeners
def test_a_view_follows_in_a_database_that_exchanges_nothing(new_clickhouse, ferry, source):
    use_profile(ferry, new_clickhouse,
                "<allow_deprecated_database_ordinary>1</allow_deprecated_database_ordinary>")
    ferry.destination.run(f"CREATE DATABASE {source.name} ENGINE = Ordinary")
    ferry.once()
    source.run("TRUNCATE t", "INSERT INTO t VALUES (9, 9)")
    ferry.once()
    assert ferry.rows("t") == [(9, 9)]
    assert ferry.destination.tables(source.name) == {"t", "t_current"}


def test_a_first_load_hides_older_rows_that_land_later(ferry, clickhouse, table):
    ferry.once()
    clickhouse.run(f"INSERT INTO {table} (id, _version) VALUES (9, 1)")
    assert ferry.rows("t") == [(1, 0), (2, 0), (3, 0)]


@pytest.mark.parametrize("constraint", ["<readonly/>", "<min>2</min>"])
@pytest.mark.usefixtures("table")
@pytest.mark.listeners
def test_a_profile_may_fix_the_number_of_threads(new_clickhouse, ferry, constraint):
    use_profile(ferry, new_clickhouse, "<max_threads>2</max_threads><constraints>"
                f"<max_threads>{constraint}</max_threads></constraints>")
    with pytest.raises(ClickHouseError, match="max_threads"):
        ferry.destination.run("SELECT 1 SETTINGS max_threads = 1")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.usefixtures("table")
@pytest.mark.listeners
def test_a_profile_that_forbids_fsync_is_told_of(new_clickhouse, ferry, source):
    create_numbers(source, "second")
    assert "power cut" not in ferry.command("check")
    setting = "merge_tree_fsync_after_insert"
    use_profile(ferry, new_clickhouse,
                f"<constraints><{setting}><readonly/></{setting}></constraints>")
    for output in (ferry.command("check"), ferry.once()):
        assert_said(output, "fsync_after_insert", "power cut")
        assert output.count("power cut") == 1


@pytest.mark.usefixtures("table")
@pytest.mark.listeners
def test_a_profile_may_end_lines_as_windows_does(new_clickhouse, ferry, source):
    use_profile(ferry, new_clickhouse,
                "<output_format_tsv_crlf_end_of_line>1</output_format_tsv_crlf_end_of_line>")
    ferry.once()
    source.run("TRUNCATE t", "INSERT INTO t VALUES (9, 9)")
    ferry.once()
    assert ferry.rows("t") == [(9, 9)]


@pytest.mark.listeners
def test_the_documented_grants_are_enough(new_clickhouse, ferry, source, table):
    clickhouse = log_in_with(ferry, new_clickhouse, [
        f"{TABLE_GRANTS} ON {source.name}.*", f"{TABLE_GRANTS} ON {ferry.name}_state.*",
        *SYSTEM_GRANTS])
    ferry.config["destination"]["purge_deleted_rows"] = "1s"
    process = ferry.follow()
    for statement in ["ALTER TABLE t ADD w int DEFAULT 1", "ALTER TABLE t ALTER v TYPE text",
                      "TRUNCATE t; INSERT INTO t VALUES (1), (2)", "DELETE FROM t WHERE id = 1"]:
        source.run(statement)
        ferry.wait_until_equal("t")
    wait_for(lambda: clickhouse.rows(f"SELECT id FROM {table}") == [(2,)], "the purge")
    assert "ACCESS_DENIED" not in process.log


@pytest.mark.usefixtures("table")
@pytest.mark.clickhouse_at_least("25.8")
@pytest.mark.listeners
def test_a_missing_grant_is_named_before_anything_is_made(new_clickhouse, ferry, source):
    log_in_with(ferry, new_clickhouse, [
        f"SELECT, INSERT, CREATE ON {source.name}.*", f"{TABLE_GRANTS} ON {ferry.name}_state.*",
        *SYSTEM_GRANTS])
    assert_refused(ferry, "GRANT ALTER COLUMN", f"DROP VIEW ON `{source.name}`.* TO `loader`")
