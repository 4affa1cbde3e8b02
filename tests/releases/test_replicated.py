"""Two real replicas and ZooKeeper, behind one address."""

import pytest

from tests.integration.helpers import BIG, assert_said, create_numbers
from tests.releases.keeper import replicating_pair
from tests.support.balancer import Balancer
from tests.support.clickhouse import quote
from tests.support.compare import wait_until_equal
from tests.support.destination import TableName
from tests.support.replicas import CLUSTER
from tests.support.system import wait_for

pytestmark = pytest.mark.whole_server
NEW_KEY = "ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)"


@pytest.fixture(scope="module")
def twins():
    with replicating_pair() as servers:
        yield servers


@pytest.fixture
def destination(twins):
    for server in twins:
        if not server.process.running:
            server.start()
    yield twins[0]
    # A Replicated database that was left would be the next test's model.
    if twins[1].process.running:
        for name, in twins[1].rows("SELECT name FROM system.databases WHERE name LIKE 't%'"):
            twins[1].drop_database(name)


@pytest.fixture(params=["database", "cluster"])
def balancer(request, ferry, source, twins, cleanup):
    made = cleanup.enter_context(Balancer(twins))
    ferry.config["destination"] |= {"url": made.url, "timeout": "15s"}
    if request.param == "cluster":
        ferry.config["destination"]["cluster"] = CLUSTER
    else:
        twins[0].run(f"CREATE DATABASE {source.name} ON CLUSTER {CLUSTER} ENGINE = "
                     f"Replicated('/databases/{source.name}', '{{shard}}', '{{replica}}')")
    create_numbers(source, rows=20)
    return made


def storage(ferry):
    return quote(*ferry.table("t_local" if "cluster" in ferry.config["destination"] else "t"))


def wait_until_equal_on(servers, ferry, source):
    for server in servers:
        wait_until_equal([(source, "TABLE t")], server, ferry.table("t"),
                         check=ferry.process.check_running)


def test_each_replica_has_every_change(ferry, source, twins, balancer):
    ferry.config["destination"]["purge_deleted_rows"] = "1s"
    ferry.command("check")
    process = ferry.follow()
    for statement in ["ALTER TABLE t ADD w text DEFAULT 'old'",
                      f"UPDATE t SET w = {BIG} WHERE id > 18",
                      "UPDATE t SET id = -id WHERE id > 18", "ALTER TABLE t RENAME w TO x", NEW_KEY,
                      "TRUNCATE t; INSERT INTO t VALUES (1), (2)"]:
        source.run(statement, "DELETE FROM t WHERE id = (SELECT min(abs(id)) FROM t)")
        if statement == NEW_KEY:
            process.wait_for_log("replaced by a fresh table")
        wait_until_equal_on(twins, ferry, source)
    for server in twins:
        wait_for(lambda: server.rows(f"SELECT id FROM {storage(ferry)}") == [(2,)],
                 "the sweep and the purge")
    assert process.log.count("loading into") == 1
    ferry.command("verify")
    ferry.stop()
    for balancer.only in twins:
        assert "loading" not in ferry.once()


def test_sources_are_unified_on_each_replica(ferry, source, twins, balancer):
    create_numbers(other := ferry.add_source("other"))
    table, view = TableName(f"{ferry.name}_all", "t"), TableName(f"{ferry.name}_all", "v")
    ferry.config["unified"] = {str(table): {"table": "t"},
                               str(view): {"table": "t", "kind": "view"}}
    ferry.follow()
    other.run("ALTER TABLE t ADD w int DEFAULT 5", "TRUNCATE t", "INSERT INTO t VALUES (7)")
    source.run("ALTER TABLE t ALTER v TYPE bigint", "UPDATE t SET v = 9000000000")
    for ferry.destination in reversed(twins):
        for name in (table, view):
            ferry.wait_until_unified(name, {"src": "TABLE t", "other": "TABLE t"})


def test_a_replica_that_is_down_stops_nothing(ferry, source, twins, balancer):
    ferry.once()
    twins[1].kill()
    process = ferry.start()
    for statement in ["TRUNCATE t; INSERT INTO t VALUES (1), (2)",
                      "ALTER TABLE t ADD w int DEFAULT 1", NEW_KEY]:
        source.run(statement, "UPDATE t SET v = v + 1")
        wait_until_equal_on(twins[:1], ferry, source)
    ferry.sync()
    balancer.only = twins[0]
    twins[1].start()
    balancer.only = None
    source.run("INSERT INTO t VALUES (3)")
    wait_until_equal_on(twins, ferry, source)
    assert process.log.count("loading into") == 1


def test_a_floor_waits_for_a_replica_that_lacks_the_rows(ferry, source, twins, balancer):
    ferry.config["destination"]["timeout"] = "6s"
    process = ferry.follow()
    balancer.only = twins[0]
    twins[1].run(f"SYSTEM STOP FETCHES {storage(ferry)}")
    source.run("ALTER TABLE t ALTER v TYPE int USING v + 1")
    process.wait_for_log("Code: 159")
    assert twins[1].count(ferry.table("t")) == 20
    twins[1].run(f"SYSTEM START FETCHES {storage(ferry)}")
    wait_until_equal_on(twins, ferry, source)
    assert_said(ferry.command("verify"), "20 rows, equal")


@pytest.mark.parametrize("balancer", ["cluster"], indirect=True)
def test_a_dropped_state_table_leaves_its_successor_a_path(ferry, twins, balancer):
    ferry.configure(mode="load_only")
    ferry.once()
    twins[0].run(f"DROP TABLE {ferry.name}_state.state ON CLUSTER {CLUSTER}")
    ferry.once()
    ferry.wait_until_equal("t")
