"""What a ClickHouse server, its profiles or a proxy before it forbid, limit or get wrong."""

import pytest

from tests.integration.grants import SYSTEM_GRANTS, TABLE_GRANTS, log_in_with
from tests.integration.helpers import INSERT_INTO, assert_refused, assert_said, create_numbers
from tests.support.clickhouse import cluster_xml, quote, users_xml
from tests.support.destination import TableName
from tests.support.proxy import ACCEPTED
from tests.support.release import clickhouse_has
from tests.support.system import free_port, wait_for


def use_server(ferry, new_clickhouse, config):
    ferry.destination = new_clickhouse(config)
    ferry.config["destination"]["url"] = ferry.destination.url
    return ferry.destination


def profile_xml(values, constraints):
    def elements(settings):
        return "".join(f"<{name}>{text}</{name}>" for name, text in settings.items())

    profile = f"{elements(values)}<constraints>{elements(constraints)}</constraints>"
    return users_xml({}).replace("<default/>", f"<default>{profile}</default>", 1)


@pytest.mark.listeners
def test_settings_give_way_to_a_profile(ferry, source, new_clickhouse):
    fixed = ["max_ast_elements", "max_table_size_to_drop", "async_insert", "alter_sync",
             "distributed_ddl_output_mode", "send_progress_in_http_headers"]
    bounds = {"max_query_size": "<max>500000</max>",
              "max_partitions_per_insert_block": "<min>1</min>"}
    if clickhouse_has("25.8"):
        bounds["merge_tree_merge_selector_base"] = "<max>6</max>"
    use_server(ferry, new_clickhouse, profile_xml({"async_insert": 1, "alter_sync": 2},
                                                  bounds | dict.fromkeys(fixed, "<readonly/>")))
    create_numbers(source)
    ferry.once()
    source.run("ALTER TABLE t ADD w int DEFAULT 1", "ALTER TABLE t ALTER v TYPE text")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    ferry.command("verify")


@pytest.mark.listeners
@pytest.mark.parametrize("values, needed", [
    ({"insert_deduplicate": 1}, "insert_deduplicate = 0"),
    ({"async_insert": 1, "wait_for_async_insert": 0}, "wait_for_async_insert = 1")])
def test_a_profile_that_would_lose_rows_is_refused(ferry, source, new_clickhouse, values, needed):
    use_server(ferry, new_clickhouse, profile_xml(values, dict.fromkeys(values, "<readonly/>")))
    create_numbers(source)
    assert_refused(ferry, "profile", needed)


@pytest.mark.listeners
@pytest.mark.clickhouse_at_least("25.8")
@pytest.mark.parametrize("feature", ["history", "fresh"])
def test_a_profile_that_would_tear_reads_is_refused_where_it_would(ferry, source, new_clickhouse,
                                                                   feature):
    setting = "enable_shared_storage_snapshot_in_query"
    use_server(ferry, new_clickhouse, profile_xml({setting: 1}, {setting: "<readonly/>"}))
    create_numbers(source)
    ferry.command("check")
    if feature == "history":
        ferry.config["history"] = "forever"
    else:
        ferry.config["destination"]["fresh"] = True
    assert_refused(ferry, "profile", f"{setting} = 0")


OLD_PROFILE = {"compatibility": "23.8",
               **({"apply_row_policy_after_final": 1} if clickhouse_has("26.3") else {})}


@pytest.mark.listeners
@pytest.mark.parametrize("profile", [{}, OLD_PROFILE], ids=["default", "old"])
def test_a_reader_that_may_set_nothing_reads_with_either_analyzer(ferry, source, new_clickhouse,
                                                                  profile):
    server = use_server(ferry, new_clickhouse, profile_xml(profile, {}))
    create_numbers(source)
    ferry.once()
    for analyzer in (0, 1):
        assert server.value(
            f"SELECT count() FROM {source.name}.t_current WHERE id = 2 SETTINGS force_primary_key "
            f"= 1, allow_experimental_analyzer = {analyzer}, readonly = 1") == 1


def test_no_skipping_index_is_used_on_a_release_that_gets_that_wrong(ferry, source, clickhouse,
                                                                     clickhouse_proxy):
    clickhouse_proxy.pass_for("25.8")
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL, day int NOT NULL, "
               "era int NOT NULL)",
               "ALTER TABLE t REPLICA IDENTITY FULL", "INSERT INTO t VALUES (1, 1, 1, 1)")
    # The function's name has a v in it.
    ferry.configure_table("t", order_by=["day", "id"], partition_by="intDiv(era, 10)")
    ferry.once()
    table, view = quote(*ferry.table("t")), f"{source.name}.t_current"
    clickhouse.run(f"ALTER TABLE {table} ADD INDEX by_v v TYPE minmax GRANULARITY 1")

    def plan(condition):
        return str(clickhouse.rows(
            f"EXPLAIN indexes = 1 SELECT * FROM {view} WHERE {condition} SETTINGS "
            "use_skip_indexes_if_final = 1"))

    assert "by_v" not in plan("v = 1")
    assert "Parts: 0/1" in plan("day = 2")
    assert "identity(era)" not in clickhouse.value(f"SHOW CREATE {view}")


def test_a_pending_purge_fails_no_reader(ferry, source, clickhouse):
    create_numbers(source)
    table = quote(*ferry.table("t"))
    ferry.config["destination"]["purge_deleted_rows"] = "1s"
    ferry.follow()
    clickhouse.run(f"SYSTEM STOP MERGES {table}")
    source.run("DELETE FROM t WHERE id = 1")
    wait_for(lambda: clickhouse.rows(
        f"SELECT 1 FROM system.mutations WHERE database = '{source.name}'"), "the purge")
    # Releases before 25.1 lack the setting.
    settings = ", ".join(f"{name} = 1" for name, in clickhouse.rows(
        "SELECT name FROM system.settings WHERE name IN ('apply_mutations_on_fly', 'max_threads')"))
    assert clickhouse.rows(
        f"SELECT id FROM {source.name}.t_current ORDER BY id SETTINGS {settings}") == [(2,), (3,)]


@pytest.mark.parametrize("code", [392, 57, 492, 107, 571, 254, 500, 667, 722, 733, 4321])
def test_an_error_that_is_not_known_to_last_is_waited_out(ferry, source, clickhouse_proxy, code):
    create_numbers(source)
    clickhouse_proxy.answer("SELECT version()", 500, f"Code: {code}. DB::Exception: Not now",
                            times=1)
    assert_said(ferry.command("check"), "Not now", "waiting")


def test_one_look_does_not_decide_that_a_table_is_gone(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.configure(on_gap="reload")
    ferry.once()
    nothing = clickhouse_proxy.answer("system.columns", 200, "\1\1x", headers=ACCEPTED, times=1)
    assert "loading" not in ferry.once()
    assert nothing.caught


def test_an_answer_that_fails_and_ends_as_usual_gives_its_reason(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.once()
    clickhouse_proxy.answer("FORMAT Native", 200, "Code: 241. DB::Exception: Memory limit "
                            "exceeded. (MEMORY_LIMIT_EXCEEDED) (version 24.8.4.1)\n",
                            headers=ACCEPTED)
    process = ferry.spawn("verify", "-c", ferry.write_config())
    assert process.wait() != 0
    assert_said(process.log, "Memory limit exceeded")


def test_a_request_that_a_proxy_finds_too_large(ferry, source, clickhouse_proxy):
    create_numbers(source)
    clickhouse_proxy.answer(INSERT_INTO.format(ferry.table("t")), 413, "<html>Too large</html>")
    ferry.start().wait_for_log("too large.*413.*client_max_body_size")


@pytest.mark.listeners
def test_each_alter_grant_that_is_missing_is_named(ferry, source, new_clickhouse):
    create_numbers(source)
    clickhouse = log_in_with(ferry, new_clickhouse, [
        f"{TABLE_GRANTS.replace('ALTER', 'ALTER COLUMN, ALTER DELETE')} ON {source.name}.*",
        f"{TABLE_GRANTS} ON {ferry.name}_state.*", *SYSTEM_GRANTS])
    if clickhouse.value("SELECT version()").startswith("24.8"):
        pytest.skip("it has no CHECK GRANT")
    assert_refused(ferry, "GRANT ALTER SETTINGS", "ALTER MODIFY COMMENT", "ALTER ADD CONSTRAINT",
                   "ALTER ADD INDEX", "ALTER ADD PROJECTION", "ALTER TTL")


@pytest.mark.listeners
@pytest.mark.parametrize("limit, most, what", [
    ("max_table_num_to_throw", 3, "4 more tables"),
    ("max_database_num_to_throw", 3, "4 more databases"),
    pytest.param("max_view_num_to_throw", 2, "3 more views",
                 marks=pytest.mark.clickhouse_at_least("25.8"))])
def test_tables_and_databases_are_counted_against_the_limits(ferry, new_clickhouse, limit, most,
                                                             what):
    server = use_server(ferry, new_clickhouse, f"<{limit}>{most}</{limit}>")
    for name in ("a", "b", "c"):
        create_numbers(ferry.add_source(name))
    assert_refused(ferry, what, f"{limit} is {most}")
    assert not server.tables(f"{ferry.name}_a")


def test_a_union_view_takes_little_more_than_its_columns_names(ferry, clickhouse):
    columns = [f"column_{number:02}" for number in range(40)]
    view = TableName(f"{ferry.name}_all", "t")
    for name in "abc":
        ferry.add_source(name).run(
            f"CREATE TABLE t (id int PRIMARY KEY, {' int, '.join(columns)} int)",
            "INSERT INTO t VALUES (1, 2)")
    ferry.config["unified"] = {str(view): {"table": "t", "kind": "view"}}
    ferry.once()
    ferry.wait_until_unified(view, dict.fromkeys("abc", "TABLE t"), timeout=0)
    length = clickhouse.value("SELECT length(as_select) FROM system.tables WHERE (database, name) "
                              f"= ('{view.database}', 't')")
    assert length / 3 * 600 < 500_000


@pytest.mark.listeners
def test_a_union_view_too_long_for_keeper_is_refused(ferry, source, new_clickhouse):
    port = free_port()
    ferry.destination = new_clickhouse(cluster_xml("main", [port]), tcp_port=port)
    ferry.config["destination"] |= {"url": ferry.destination.url, "cluster": "main"}
    columns = ", ".join(f"{'c' * 58}_{number:04} int" for number in range(1000))
    for number in range(8):
        source.run(f"CREATE SCHEMA s{number}",
                   f"CREATE TABLE s{number}.t (id int PRIMARY KEY, {columns})")
    ferry.config["unified"] = {f"{ferry.name}_all.t": {"table": "*.t", "kind": "view"}}
    assert_refused(ferry, "Keeper", 'kind = "table"')
