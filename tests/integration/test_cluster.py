"""A ClickHouse cluster of two real shards."""

import threading
from contextlib import ExitStack

import pytest

from tests.integration.helpers import (
    assert_refused, assert_said, create_numbers, wait_until_received)
from tests.support.clickhouse import ClickHouse, ClickHouseError, cluster_xml, quote
from tests.support.destination import TableName
from tests.support.proxy import HttpProxy, Trap
from tests.support.system import free_port, wait_for

pytestmark = pytest.mark.listeners


@pytest.fixture(scope="module")
def shards():
    ports = [free_port(), free_port()]
    with ExitStack() as stack:
        yield [stack.enter_context(ClickHouse(cluster_xml("pair", ports), tcp_port=port))
               for port in ports]


@pytest.fixture
def destination(shards):
    for shard in shards:
        if not shard.process.running:
            shard.start()
    return shards[0]


@pytest.fixture(autouse=True)
def on_the_cluster(ferry, shards):
    ferry.config["destination"] |= {"cluster": "pair",
                                    "cluster_urls": [shard.url for shard in shards]}


def local(table):
    return quote(table.database, f"{table.table}_local")


def keys_by_shard(shards, table, key="id"):
    return [set(shard.rows(f"SELECT {key} FROM {local(table)}")) for shard in shards]


def test_every_version_of_a_key_is_on_one_shard(ferry, source, shards):
    create_numbers(source, rows=1000)
    ferry.follow()
    source.run("UPDATE t SET v = 1 WHERE id % 2 = 0", "DELETE FROM t WHERE id % 3 = 0",
               "UPDATE t SET id = -id WHERE id % 5 = 0")
    ferry.wait_until_equal("t")
    table = ferry.table("t")
    first, second = keys_by_shard(shards, table)
    assert len(first) > 300 and len(second) > 300 and not first & second
    assert sorted(shards[1].read(table).rows) == ferry.rows("t")
    for shard in shards:
        assert dict(shard.rows(
            f"SELECT name, engine FROM system.tables WHERE database = '{source.name}'")) == {
            "t": "Distributed", "t_local": "ReplacingMergeTree", "t_current": "View"}
    ferry.command("verify")


def test_the_slot_waits_for_a_shard_that_is_down(ferry, source, shards):
    create_numbers(source)
    process = ferry.follow()
    shards[1].kill()
    source.run("INSERT INTO t SELECT generate_series(4, 100)")
    position = wait_until_received(ferry, source)
    process.wait_for_log(f"{shards[1].tcp_port}")
    assert source.value("SELECT confirmed_flush_lsn < %s::pg_lsn FROM pg_replication_slots "
                        "WHERE database = current_database()", position)
    # A row that had only been queued on the first server would not be there yet.
    shards[0].run("SYSTEM STOP DISTRIBUTED SENDS")
    shards[1].start()
    ferry.sync()
    assert sum(map(len, keys_by_shard(shards, ferry.table("t")))) == 100


def test_schema_changes_reach_every_shard(ferry, source, shards):
    create_numbers(source, rows=20)
    ferry.follow()
    for step, statement in enumerate([
        "ALTER TABLE t ADD w text DEFAULT 'old'", "ALTER TABLE t RENAME w TO x",
        "ALTER TABLE t ALTER v DROP NOT NULL; UPDATE t SET v = NULL WHERE id > 5",
        "ALTER TABLE t DROP x", "ALTER TABLE t ALTER v TYPE text USING 'n' || id", "TRUNCATE t",
    ], start=1):
        source.run(statement, f"INSERT INTO t SELECT {step}00 + generate_series(1, 10)")
        ferry.wait_until_equal("t")
    source.run("ALTER TABLE t RENAME TO u", "DELETE FROM u WHERE id = 601")
    ferry.wait_until_equal("u")
    ferry.stop()
    ferry.once()
    assert sorted(shards[1].read(ferry.table("u")).rows) == ferry.rows("u")
    assert sum(map(len, keys_by_shard(shards, ferry.table("u")))) == 10
    for shard in shards:
        assert shard.tables(source.name) == {"u", "u_local", "u_current"}


def test_labels_and_exact_values_follow_on_every_shard(ferry, source):
    source.run("CREATE TYPE e AS ENUM ('a')",
               "CREATE TABLE t (id int, e e, n numeric, p numeric, PRIMARY KEY (id, e))",
               "INSERT INTO t SELECT generate_series(1, 20), 'a', 'NaN', 'Infinity'")
    process = ferry.follow()
    for statement in ["ALTER TYPE e ADD VALUE 'b' BEFORE 'a'", "UPDATE t SET e = 'b' WHERE id > 9",
                      "ALTER TABLE t RENAME n TO m", "ALTER TABLE t DROP p, ADD xs int[]"]:
        source.run(statement)
        ferry.wait_until_equal("t")
    assert_said(ferry.command("verify"), "40 values")
    assert "loading" not in process.log


def test_rows_wait_while_only_one_shard_has_swapped(ferry, source, shards, cleanup):
    first = cleanup.enter_context(HttpProxy(shards[0].http_port))
    ferry.config["destination"]["cluster_urls"][0] = first.url
    create_numbers(source)
    ferry.follow()
    drops = first.answer("DROP TABLE", 500, "Code: 497. DB::Exception: Not enough privileges")
    # The new table has another order, but its rows would fit the old one.
    source.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)")
    drops.wait()
    source.run("INSERT INTO t SELECT generate_series(4, 100), 0")
    wait_until_received(ferry, source)
    drops.wait(drops.caught + 2)
    drops.release()
    ferry.wait_until_equal("t")


class DdlQueue(HttpProxy):
    """Plays ON CLUSTER, for which the engine lacks a Keeper.

    The first shard carries a statement out at once. The second takes them in order: it stops at the
    first that has the text `stops_at`, until `catch_up`, and fails one that has `fails_at`.
    """

    CLAUSE = " ON CLUSTER 'pair'"

    def __init__(self, shards):
        super().__init__(shards[0].http_port)
        self.shards = shards
        self.stops_at = self.fails_at = None
        self.backlog = []
        self._turn = threading.Lock()
        self._faults.append((Trap(self.CLAUSE, 0, None), self._play))

    def catch_up(self):
        with self._turn:
            self.shards[1].run(*self.backlog)
            self.stops_at, self.backlog = None, []

    def _carry_out(self, statement):
        self.shards[0].run(statement)
        if self.backlog or (self.stops_at and self.stops_at in statement):
            self.backlog.append(statement)
            raise ClickHouseError("Code: 159. DB::Exception: One host has not finished")
        if self.fails_at and self.fails_at in statement:
            self.fails_at = None
            raise ClickHouseError("Code: 36. DB::Exception: There was an error on one host")
        self.shards[1].run(statement)

    def _play(self, request):
        status, body = 200, b""
        statement = request.content.decode()
        try:
            with self._turn:
                self._carry_out(statement.replace(self.CLAUSE, ""))
        except ClickHouseError as error:
            status, body = 500, str(error).encode()
        return (f"HTTP/1.1 {status} Played\r\nX-ClickHouse-Summary: {{}}\r\nConnection: close\r\n"
                f"Content-Length: {len(body)}\r\n\r\n").encode() + body


@pytest.fixture
def ddl_queue(ferry, shards, cleanup):
    queue = cleanup.enter_context(DdlQueue(shards))
    del ferry.config["destination"]["cluster_urls"]
    ferry.config["destination"]["url"] = queue.url
    return queue


def test_rows_wait_for_a_server_that_is_late_with_its_swap(ferry, source, shards, ddl_queue):
    create_numbers(source)
    process = ferry.follow()
    ddl_queue.stops_at = "EXCHANGE TABLES"
    source.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)")
    wait_for(lambda: ddl_queue.backlog, "the swap")
    source.run("INSERT INTO t SELECT generate_series(4, 100), 0")
    wait_until_received(ferry, source)
    wait_for(lambda: "not every server" in process.log
             or len(keys_by_shard(shards, ferry.table("t"))[1]) > 3, "a later try")
    ddl_queue.catch_up()
    ferry.sync()
    ferry.wait_until_equal("t")
    assert process.log.count("loading into") == 1


def test_a_swap_that_one_server_failed_is_made_good(ferry, source, shards, ddl_queue):
    create_numbers(source, rows=50)
    ferry.config["stream"]["max_table_hold"] = "1s"
    ferry.follow()
    ddl_queue.fails_at = "EXCHANGE TABLES"
    source.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)",
               "UPDATE t SET v = id")
    keys = f"SELECT sorting_key FROM system.tables WHERE database = '{source.name}' AND name LIKE "
    wait_for(lambda: shards[1].value(keys + "'t_local'") == "v, id", "the second shard's swap")
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("through_queue", [False, True])
def test_additions_and_materialized_views_are_kept_on_every_shard(ferry, source, shards, request,
                                                                  through_queue):
    if through_queue:
        request.getfixturevalue("ddl_queue")
    create_numbers(source, rows=20)
    ferry.once()
    table, feed = local(ferry.table("t")), f"{source.name}.feed"
    for shard in shards:
        shard.run(f"ALTER TABLE {table} ADD INDEX by_v v TYPE minmax",
                  f"CREATE MATERIALIZED VIEW {feed} ENGINE = ReplacingMergeTree(_version, "
                  f"_is_deleted) ORDER BY id POPULATE AS SELECT * FROM {table}")
    for step, column in enumerate(["v", "id"], start=1):
        source.run(f"ALTER TABLE t ALTER {column} TYPE bigint", f"UPDATE t SET v = {step}",
                   f"DELETE FROM t WHERE id <= {step * 5}")
        ferry.once()
        ferry.wait_until_equal("t", timeout=0)
        fed = [row for shard in shards for row in shard.rows(f"SELECT id, v FROM {feed} FINAL")]
        assert sorted(fed) == ferry.rows("t")
    assert all("by_v" in shard.value(f"SHOW CREATE {table}") for shard in shards)


def test_a_view_works_before_each_request_of_a_rename(ferry, source, shards, cleanup):
    proxies = [cleanup.enter_context(HttpProxy(shard.http_port)) for shard in shards]
    ferry.config["destination"]["cluster_urls"] = [proxy.url for proxy in proxies]
    create_numbers(source, rows=20)
    ferry.once()
    answers = []

    def read():
        for shard in shards:
            try:
                answers.append(len(shard.rows(f"SELECT * FROM {source.name}.t_current")))
            except ClickHouseError as error:
                answers.append(str(error))

    for proxy in proxies:
        for n in range(40):
            proxy.precede(source.name, read, skip=n)
    source.run("ALTER TABLE t RENAME v TO w")
    ferry.once()
    assert len(answers) > 20 and set(answers) == {20}
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("kind", ["table", "view"])
def test_sources_are_unified_across_shards(ferry, shards, kind):
    jp, us = ferry.add_source("jp"), ferry.add_source("us")
    create_numbers(jp, rows=50), create_numbers(us, rows=50)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "kind": kind}}
    ferry.follow()
    jp.run("ALTER TABLE t ALTER id TYPE bigint, ALTER v TYPE bigint", "UPDATE t SET v = 9000000000")
    us.run("TRUNCATE t", "ALTER TABLE t ADD w int", "INSERT INTO t VALUES (1, 2, 3)")
    ferry.wait_until_unified(unified, {"jp": "TABLE t", "us": "TABLE t"})
    assert sorted(shards[1].read(unified).rows) == sorted(shards[0].read(unified).rows)
    if kind == "table":
        first, second = keys_by_shard(shards, unified, "record_source, id")
        assert first and second and not first & second


def test_progress_is_found_through_any_server(ferry, source, shards):
    create_numbers(source, rows=20)
    ferry.once()
    source.run("UPDATE t SET v = 1")
    ferry.config["destination"]["url"] = shards[1].url
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t")


def test_a_shard_that_lost_its_table_is_filled_again(ferry, source, shards):
    create_numbers(source, rows=50)
    ferry.configure(on_gap="reload")
    ferry.once()
    shards[1].drop_database(source.name)
    ferry.once()
    ferry.wait_until_equal("t")


def test_a_server_without_the_state_table_hides_no_progress(ferry, source, shards):
    create_numbers(source, rows=20)
    ferry.once()
    shards[1].drop_database(f"{ferry.name}_state")
    ferry.config["destination"]["url"] = shards[1].url
    assert "loading" not in ferry.once()


def test_a_unified_table_that_a_shard_lost_is_not_passed_off_as_whole(ferry, shards):
    for name in ("jp", "us"):
        create_numbers(ferry.add_source(name, on_gap="reload"), rows=50)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.once()
    shards[1].drop_database(unified.database)
    assert_said(ferry.once(status=1), str(unified), "drop it on all")
    shards[0].run(f"DROP TABLE {local(unified)}")
    ferry.once()
    ferry.wait_until_unified(unified, {"jp": "TABLE t", "us": "TABLE t"})


def test_delete_markers_are_purged_on_every_shard(ferry, source, shards):
    create_numbers(source, rows=50)
    ferry.config["destination"]["purge_deleted_rows"] = "1s"
    ferry.follow()
    source.run("DELETE FROM t WHERE id > 2")
    wait_for(lambda: set.union(*keys_by_shard(shards, ferry.table("t"))) == {(1,), (2,)},
             "the purge")
    ferry.wait_until_equal("t")


def test_a_table_from_before_the_cluster_is_not_replaced(ferry, source):
    create_numbers(source)
    settings = ferry.config["destination"]
    cluster = {key: settings.pop(key) for key in ("cluster", "cluster_urls")}
    ferry.once()
    settings |= cluster
    ferry.configure(on_gap="reload")
    assert_said(ferry.once(status=1), f"{source.name}.t", "name is taken")
    ferry.wait_until_equal("t")


def test_a_cluster_that_is_not_there(ferry, source):
    create_numbers(source)
    ferry.config["destination"]["cluster"] = "nowhere"
    assert_refused(ferry, "destination.cluster", "nowhere", "system.clusters")


def test_a_server_missing_from_the_list(ferry, source):
    create_numbers(source)
    ferry.config["destination"]["cluster_urls"].pop()
    assert_refused(ferry, "cluster_urls", "2 servers")


def test_the_plan_for_a_replicated_cluster(ferry, source):
    create_numbers(source)
    del ferry.config["destination"]["cluster_urls"]
    ferry.config["destination"]["replicated"] = True
    plan = ferry.command("check", "--plan")
    assert_said(plan, "CREATE TABLE", "t_local", "ON CLUSTER 'pair'")
    assert_said(plan, "ReplicatedReplacingMergeTree(", "{shard}", "{replica}", "_version")
    assert_said(plan, "Distributed('pair'", "cityHash64(`id`)")
