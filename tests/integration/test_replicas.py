"""Two replicas behind one address, with their replication played by the proxy."""

from contextlib import ExitStack

import pytest

from tests.integration.helpers import assert_refused, assert_said, create_numbers
from tests.support.balancer import Balancer, Reply
from tests.support.clickhouse import ClickHouse, quote
from tests.support.compare import wait_until_equal
from tests.support.destination import TableName
from tests.support.replicas import CLUSTER, Kind, Replicas, replica_xml
from tests.support.system import free_port, wait_for

pytestmark = pytest.mark.listeners
NEW_KEY = "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)"


def on(*kinds):
    return pytest.mark.parametrize("kind", kinds, ids=[kind.value for kind in kinds])


@pytest.fixture(scope="module")
def twins():
    ports = [free_port(), free_port()]
    with ExitStack() as stack:
        yield [stack.enter_context(ClickHouse(replica_xml({CLUSTER: ports}, port), tcp_port=port))
               for port in ports]


@pytest.fixture
def destination(twins):
    for server in twins:
        if not server.process.running:
            server.start()
    return twins[0]


@pytest.fixture
def replicas(ferry, source, twins, cleanup, kind):
    play = cleanup.enter_context(Replicas(twins, kind))
    ferry.config["destination"] |= {"url": play.url, "timeout": "4s"}
    if kind is Kind.CLUSTER:
        ferry.config["destination"]["cluster"] = CLUSTER
    if kind is Kind.DATABASE:
        play.create_replicated_database(source.name)
    create_numbers(source, rows=20)
    return play


def storage(ferry, replicas):
    return quote(*ferry.table("t_local" if replicas.kind is Kind.CLUSTER else "t"))


def wait_until_equal_on(servers, ferry, source, table="t"):
    for server in servers:
        wait_until_equal([(source, f"TABLE {table}")], server, ferry.table(table),
                         check=ferry.process.check_running)


@on(*Kind)
def test_each_replica_has_every_change(ferry, source, twins, replicas):
    ferry.command("check")
    process = ferry.follow()
    for statement in ["ALTER TABLE t ADD w int DEFAULT 1; UPDATE t SET v = id", NEW_KEY,
                      "TRUNCATE t; INSERT INTO t VALUES (1), (2)"]:
        source.run(statement, "DELETE FROM t WHERE id = (SELECT min(id) FROM t)")
        # Until it is replaced, the old table goes on getting changes, and so can be equal too.
        if statement == NEW_KEY:
            process.wait_for_log("replaced by a fresh table")
        wait_until_equal_on(twins, ferry, source)
    assert process.log.count("loading into") == 1 and "power cut" not in process.log
    ferry.command("verify")
    ferry.stop()
    for replicas.only in twins:
        assert "loading" not in ferry.once()


@on(Kind.DATABASE)
def test_databases_are_made_like_a_replicated_one(ferry, twins, replicas):
    other = ferry.add_source("other")
    create_numbers(other)
    assert_said(ferry.command("check", "--plan"), "CREATE DATABASE", other.name, "Replicated(")
    ferry.once()
    for server in twins:
        assert server.count(ferry.table("t", "other")) == 3
        assert server.value(f"SELECT count() FROM {ferry.name}_state.state") > 0


@on(Kind.DATABASE)
def test_members_are_unified_and_evicted_on_each_replica(ferry, source, twins, replicas):
    other = ferry.add_source("other")
    create_numbers(other)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.config["destination"]["insert_quorum"] = 0
    replicas.lagging = set(twins)
    ferry.once()
    # The replica that evicts has yet to fetch this row.
    other.run("INSERT INTO t VALUES (4)")
    replicas.only = twins[0]
    ferry.once()
    replicas.only = twins[1]
    ferry.config["unified"][str(unified)] |= {"sources": ["src"], "evict": ["other"]}
    ferry.once()
    for server in twins:
        replicas.catch_up(server)
        wait_for(lambda: server.rows(f"SELECT DISTINCT record_source FROM {quote(*unified)}")
                 == [("src",)], "the eviction")
        assert server.count(unified) == 20


@on(Kind.DATABASE)
@pytest.mark.parametrize("setting, words", [
    ({"replicated": False}, "only one their rows"), ({"cluster": CLUSTER}, "no ON CLUSTER"),
    ({"insert_quorum": 3}, "insert_quorum"), ({"fresh": True}, "remove `fresh`")])
def test_what_a_replicated_database_cannot_do_is_refused(ferry, source, twins, replicas, setting,
                                                         words):
    ferry.config["destination"] |= setting
    assert_said(ferry.once(status=2), words)
    assert not twins[0].tables(source.name)


@on(Kind.DATABASE)
def test_a_state_database_on_one_replica_is_refused(ferry, twins, replicas):
    replicas.only = twins[0]
    twins[0].run(f"CREATE DATABASE {ferry.name}_state")
    assert_said(ferry.once(status=2), f"{ferry.name}_state", "not copied", "Replicated")


@on(Kind.CLUSTER)
def test_a_table_whose_rows_are_on_one_replica_is_loaded_again(ferry, source, twins, replicas):
    replicas.only = twins[0]
    del ferry.config["destination"]["cluster"]
    ferry.config["destination"]["replicated"] = False
    ferry.once()
    # What a Replicated database has when the tables' engine is not.
    twins[1].run(f"CREATE DATABASE {source.name}", *(
        twins[0].value(f"SHOW CREATE {source.name}.{name}") for name in ("t", "t_current")))
    replicas.databases.append(source.name)
    del ferry.config["destination"]["replicated"]
    ferry.start()
    wait_until_equal_on(twins, ferry, source)


@on(Kind.CLUSTER)
def test_a_cluster_that_gains_internal_replication_replaces_its_tables(ferry, source, twins,
                                                                       replicas):
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    replicas.internal_replication = False
    ferry.once()
    replicas.internal_replication = True
    process = ferry.start()
    process.wait_for_log("keeps each row on one")
    process.wait_for_log("replaced by a fresh table")
    wait_until_equal_on(twins, ferry, source)


@pytest.mark.parametrize("kind, waits_for_all_hosts", [
    (Kind.DATABASE, False), (Kind.CLUSTER, False), (Kind.CLUSTER, True), (Kind.CLOUD, False)])
def test_a_replica_that_is_down_stops_nothing(ferry, source, twins, replicas, waits_for_all_hosts):
    replicas.waits_for_all_hosts = waits_for_all_hosts
    ferry.once()
    twins[1].kill()
    before = len(replicas.statements)
    process = ferry.start()
    source.run("TRUNCATE t; INSERT INTO t VALUES (1), (2)")
    wait_until_equal_on(twins[:1], ferry, source)
    source.run("ALTER TABLE t ADD w int DEFAULT 1", "UPDATE t SET w = 2 WHERE id = 1")
    wait_until_equal_on(twins[:1], ferry, source)
    wait_for(lambda: twins[0].value(f"SELECT max(id) FROM {storage(ferry, replicas)}") == 2,
             "the sweep")
    ferry.sync()
    assert "loading" not in process.log
    assert not [text for text in replicas.statements[before:] if "SYNC REPLICA ON CLUSTER" in text]
    replicas.only = twins[0]
    twins[1].start()
    replicas.catch_up(twins[1])
    wait_until_equal_on(twins, ferry, source)


@on(Kind.DATABASE)
def test_a_replica_that_missed_a_swap_takes_no_rows(ferry, source, twins, replicas):
    process = ferry.follow()
    twins[1].kill()
    source.run(NEW_KEY)
    process.wait_for_log("replaced by a fresh table")
    # It arrives only once the swap is over.
    source.run("INSERT INTO t VALUES (99, 1)")
    wait_until_equal_on(twins[:1], ferry, source)
    replicas.only = twins[0]
    twins[1].start()
    replicas.only = twins[1]
    source.run("INSERT INTO t VALUES (100, 1)")
    process.wait_for_log("has another table under this name")
    replicas.catch_up(twins[1])
    wait_until_equal_on(twins, ferry, source)
    assert process.log.count("loading into") == 1


@on(Kind.CLUSTER)
def test_a_start_sends_no_ddl(ferry, source, replicas):
    ferry.once()
    source.run("UPDATE t SET v = 1")
    replicas.statements.clear()
    ferry.once()
    assert any("'state'" in text and text.startswith("INSERT") for text in replicas.statements)
    assert not [text for text in replicas.statements if "ON CLUSTER" in text]


def test_a_table_with_one_replica_waits_for_no_quorum(ferry, source, twins, cleanup):
    play = cleanup.enter_context(Replicas(twins[:1], Kind.CLUSTER))
    ferry.config["destination"] |= {"url": play.url, "replicated": True}
    create_numbers(source)
    ferry.once()
    assert play.keeper_paths["t"]
    ferry.wait_until_equal("t", timeout=0)


@on(Kind.CLUSTER)
def test_a_lagging_replica_of_two_holds_inserts_up_only_briefly(ferry, source, twins, replicas):
    process = ferry.follow()
    replicas.only, replicas.lagging = twins[0], {twins[1]}
    source.run("UPDATE t SET v = 1")
    ferry.sync()
    assert_said(process.log, "wait for only one")
    assert "timed out" not in process.log


@on(Kind.CLUSTER)
def test_a_quorum_that_was_asked_for_is_kept(ferry, source, twins, replicas):
    ferry.config["destination"]["insert_quorum"] = 2
    process = ferry.follow()
    twins[1].kill()
    source.run("UPDATE t SET v = 1")
    process.wait_for_log("less than requested quorum")
    assert twins[0].value(f"SELECT max(v) FROM {storage(ferry, replicas)}") == 0


@on(*Kind)
def test_a_lagging_replica_is_not_taken_for_the_truth(ferry, source, twins, replicas):
    ferry.config["destination"]["insert_quorum"] = 0
    ferry.once()
    replicas.only, replicas.lagging = twins[0], {twins[1]}
    source.run("UPDATE t SET v = 1")
    ferry.once()
    replicas.only = twins[1]
    assert_said(ferry.command("verify"), "20 rows, equal")

    replicas.only = twins[0]
    source.run("ALTER TABLE t ALTER v TYPE int USING v + 1")
    sweep = replicas.hold("DELETE WHERE")
    ferry.start()
    sweep.wait()
    assert twins[1].rows(f"SELECT count(), min(v) FROM {source.name}.t_current") == [(20, 2)]
    sweep.release()
    ferry.stop()

    source.run("UPDATE t SET v = 3")
    ferry.once()
    replicas.only = twins[1]
    assert "loading" not in ferry.once()


@on(Kind.DATABASE, Kind.CLUSTER)
def test_a_table_that_one_replica_lacks_has_not_vanished(ferry, source, twins, replicas):
    ferry.configure(on_gap="reload")
    ferry.once()
    table, aside = storage(ferry, replicas), quote(source.name, "not_yet")
    twins[1].run(f"RENAME TABLE {table} TO {aside}")
    replicas.only = twins[1]
    process = ferry.start()
    process.wait_for_log("lacks the table")
    twins[1].run(f"RENAME TABLE {aside} TO {table}")
    source.run("UPDATE t SET v = 1")
    wait_until_equal_on(twins, ferry, source)
    assert "loading" not in process.log


@on(Kind.CLUSTER)
def test_the_state_has_a_keeper_path_of_its_own(ferry, source, twins, replicas):
    ferry.configure(mode="load_only")
    state = f"{ferry.name}_state"
    ferry.once()
    twins[1].drop_database(state)
    replicas.only = twins[1]
    ferry.command("resync", "--all")
    ferry.once()
    made, *joined = replicas.keeper_paths["state"]
    assert set(joined) == {made}
    for server in twins:
        server.drop_database(state)
    ferry.once()
    assert replicas.keeper_paths["state"][-1] != made


@on(Kind.CLOUD)
def test_a_service_that_is_waking_is_waited_for(ferry, replicas):
    replicas.not_ready = [Reply(503, b"upstream is starting"),
                          Reply.error(667, "Not initialized"),
                          Reply.error(492, "The user has been dropped")]
    ferry.command("check")
    assert not replicas.not_ready


@on(Kind.CLOUD)
def test_cloud_takes_no_cluster(ferry, replicas):
    ferry.config["destination"]["cluster"] = "default"
    assert_refused(ferry, "ClickHouse Cloud", "remove `cluster`")


def test_a_replica_is_not_taken_for_a_server_by_itself(ferry, source):
    create_numbers(source)
    assert_refused(ferry, "has replicas", CLUSTER, "set destination.cluster")
    ferry.config["destination"]["replicated"] = False
    ferry.once()
    del ferry.config["destination"]["replicated"]
    assert_said(ferry.command("check"), "has replicas")


def test_unrelated_servers_behind_one_address_are_refused(ferry, source, twins, cleanup):
    create_numbers(source)
    ferry.config["destination"] |= {"url": cleanup.enter_context(Balancer(twins)).url,
                                    "replicated": False}
    assert_refused(ferry, "several ClickHouse servers")


@pytest.mark.parametrize("internal", [True, False])
def test_an_engine_against_internal_replication_is_refused(ferry, source, new_clickhouse, internal):
    create_numbers(source)
    port = free_port()
    server = ferry.destination = new_clickhouse(
        replica_xml({CLUSTER: [port, free_port()]}, port, internal_replication=internal),
        tcp_port=port)
    ferry.config["destination"] |= {"url": server.url, "cluster": CLUSTER,
                                    "replicated": not internal}
    assert_refused(ferry, "destination.replicated", f"internal_replication = {internal}")


def test_without_internal_replication_each_replica_is_written_to(ferry, source, new_clickhouse):
    create_numbers(source)
    ports = [free_port(), free_port()]
    servers = [new_clickhouse(replica_xml({CLUSTER: ports}, port, internal_replication=False),
                              tcp_port=port) for port in ports]
    ferry.destination = servers[0]
    ferry.config["destination"] |= {"url": servers[0].url, "cluster": CLUSTER,
                                    "cluster_urls": [server.url for server in servers]}
    ferry.once()
    assert [server.value(f"SELECT count() FROM {source.name}.t_local")
            for server in servers] == [3, 3]
