"""`walferry wait`. Each check after it has no time to spare, so it must have been true already."""

from itertools import cycle

import pytest

from tests.integration.helpers import assert_said, create_numbers, writing
from tests.integration.watching import idle_writer, printed, request, table_status
from tests.support.destination import TableName
from tests.support.system import LOOPBACK, free_port, wait_for

MIGRATIONS = [
    "UPDATE t SET v = 1",
    "ALTER TABLE t ADD w int DEFAULT 7",
    "ALTER TABLE t ALTER v TYPE text USING 'v' || v",
    "ALTER TABLE t ALTER w TYPE int USING w + 1",
    "ALTER TABLE t RENAME w TO x; UPDATE t SET x = 2 WHERE id = 1",
    "TRUNCATE t; INSERT INTO t VALUES (9, 'nine')",
]


@pytest.fixture(autouse=True)
def nothing_comes_unasked(ferry):
    ferry.config["destination"]["sync_interval"] = "1h"
    ferry.config["stream"].update(checkpoint_interval="1h", catalog_interval="1h",
                                  recopy_share=0.0001, snapshot_share=0.001)


def wait_elsewhere(ferry, *arguments):
    """Begins a wait with the same configuration, on a machine where nothing has that address."""
    return ferry.spawn("wait", *arguments, "-c", ferry.write_config(),
                       "--listen", f"{LOOPBACK}:{free_port()}")


@pytest.mark.every_destination
def test_it_outlasts_loads_and_migrations_also_in_the_snapshot(ferry, source):
    create_numbers(source)
    ferry.configure_table("t", history="forever")
    ferry.start()
    assert ferry.command("wait") == "src: 1 table up to date\n"
    ferry.wait_until_equal("t", timeout=0)
    names = cycle(["t", f"{source.name}.t", f"{source.name}.t_current"])
    for migration, name in zip(MIGRATIONS, names):
        source.run(migration)
        ferry.command("wait", name)
        ferry.wait_until_equal("t", timeout=0)
        ferry.wait_until_snapshot("t", timeout=0)
    source.run("DELETE FROM t")
    ferry.command("wait", f"{source.name}.t_snapshot")
    ferry.wait_until_snapshot("t", timeout=0)


@pytest.mark.every_destination
def test_it_covers_new_tables_partitions_and_what_the_stream_does_not_carry(ferry, source):
    create_numbers(source)
    source.run("CREATE UNLOGGED TABLE quiet AS SELECT 1 AS id")
    ferry.start()
    ferry.command("wait")
    for changes in [
        """CREATE TABLE p (id int PRIMARY KEY) PARTITION BY RANGE (id);
           CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
           CREATE TABLE log (id int); CREATE UNLOGGED TABLE cache (id int);
           INSERT INTO p VALUES (1); INSERT INTO log VALUES (1); INSERT INTO cache VALUES (1)""",
        """CREATE TABLE p2 (id int PRIMARY KEY); INSERT INTO p2 VALUES (11);
           ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20);
           UPDATE log SET id = 2; UPDATE cache SET id = 2""",
        "DROP TABLE p1; INSERT INTO log VALUES (3); INSERT INTO cache VALUES (3); DROP TABLE t",
    ]:
        source.run(changes)
        ferry.command("wait")
        for table in ("p", "log", "cache"):
            ferry.wait_until_equal(table, timeout=0)
    assert table_status(ferry, "quiet")["loads"] == 1


@pytest.mark.every_destination
@pytest.mark.parametrize("kind", ["table", "view"])
def test_it_covers_a_unified_table_by_its_own_name(ferry, kind):
    shops = {name: ferry.add_source(name) for name in ("jp", "us")}
    for shop in shops.values():
        create_numbers(shop)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "kind": kind}}
    ferry.start()
    for change in ("UPDATE t SET v = 1", "ALTER TABLE t ADD w int; UPDATE t SET w = 2"):
        for shop in shops.values():
            shop.run(change)
        ferry.command("wait", str(unified))
        ferry.wait_until_unified(unified, dict.fromkeys(shops, "TABLE t"), timeout=0)


def test_it_ends_though_writes_go_on_and_others_wait(ferry, source):
    create_numbers(source)
    source.run("CREATE UNLOGGED TABLE cache (id int)")
    ferry.configure_table("t", history="forever")
    ferry.start()
    with writing(source, "UPDATE t SET v = {n}; INSERT INTO cache VALUES ({n})"):
        for _ in range(3):
            least = source.value("SELECT min(v) FROM t")
            for wait in [ferry.spawn("wait", "-c", ferry.config_file) for _ in range(3)]:
                printed(wait)
            assert min(v for _, v in ferry.rows("t")) >= least
            assert len(ferry.rows("cache")) >= least


def test_a_timeout_names_what_is_behind_and_why(ferry, source, destination):
    other = ferry.add_source("other")
    create_numbers(other)
    for table in ("t", "bad", "good"):
        create_numbers(source, table)
    ferry.start()
    ferry.command("wait")
    ferry.command("pause", "other")
    with idle_writer(source) as begin_after, destination.refusing(ferry.table("bad")):
        begin_after(MIGRATIONS[2])
        source.run("UPDATE bad SET v = 1", "UPDATE good SET v = 1")
        ferry.command("wait", "good", "--from", "src")
        ferry.wait_until_equal("good", timeout=0)
        wait_for(lambda: "open transactions" in (table_status(ferry)["behind"] or ""), "the load")
        output = ferry.command("wait", "--timeout", "3s", status=1)
    assert_said(output, "src public.t", "open transactions")
    assert_said(output, "src public.bad", "failing")
    assert_said(output, "other public.t", "paused")
    assert "good" not in output
    assert "matches no table" in ferry.command("wait", "absent", "--from", "src", status=2)
    assert "choose other or src" in ferry.command("wait", "--from", "absent", status=2)
    assert request(ferry.config["listen"], "/api/wait", {"tables": 1})[0] == 400


def test_it_waits_for_a_resync_and_through_a_restart_with_only_the_address(ferry, source):
    create_numbers(source)
    ferry.start()
    ferry.command("wait")
    with idle_writer(source) as begin_after:
        begin_after()
        ferry.command("resync", "t")
        assert_said(ferry.command("wait", "--timeout", "1s", status=1), "public.t")
        source.run("UPDATE t SET v = 1")
        wait = ferry.spawn("wait", "--listen", ferry.config["listen"])
        wait_for(lambda: "open transactions" in (table_status(ferry)["behind"] or ""), "the load")
        ferry.kill()
        wait.check_running()
    ferry.start()
    printed(wait)
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.every_destination
def test_without_the_listener_it_goes_through_the_servers(ferry, source):
    create_numbers(source)
    ferry.configure_table("t", history="forever")
    ferry.once()
    source.run(MIGRATIONS[0])
    unanswered = wait_elsewhere(ferry, "--timeout", "1s")
    assert unanswered.wait() == 1
    assert_said(unanswered.log, "src public.t", "no walferry answers")

    wait = wait_elsewhere(ferry)
    ferry.start()
    printed(wait)
    ferry.wait_until_equal("t", timeout=0)
    source.run(MIGRATIONS[2])
    printed(wait_elsewhere(ferry, "t"))
    ferry.wait_until_equal("t", timeout=0)
    ferry.wait_until_snapshot("t", timeout=0)


def test_a_standby_passes_it_on_to_the_servers(ferry, source):
    create_numbers(source)
    ferry.start()
    ferry.command("wait")
    address = f"{LOOPBACK}:{free_port()}"
    ferry.spawn("run", "-c", ferry.config_file, "--listen", address).wait_for_log("standing by")
    source.run(MIGRATIONS[0])
    ferry.command("wait", "--listen", address)
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("destination", ["bigquery"], indirect=True)
def test_it_waits_for_max_staleness_and_counts_it_as_lag(ferry, source):
    create_numbers(source)
    create_numbers(source, "u")
    ferry.configure_table("t", max_staleness="15m")
    ferry.configure_table("u", max_staleness="1s")
    ferry.start()
    ferry.command("wait", "u")
    wait_for(lambda: table_status(ferry)["state"] == "streaming", "the load")
    assert_said(ferry.command("wait", "--timeout", "3s", status=1), "public.t", "max_staleness")
    assert table_status(ferry)["lag_seconds"] >= 900


def test_a_source_that_is_only_loaded_cannot_be_waited_for(ferry, source):
    ferry.configure(mode="load_only")
    assert "load_only" in ferry.command("wait", status=2)


def test_a_union_under_a_wildcard_is_behind_while_a_member_is_refused(ferry):
    create_numbers(ferry.add_source("jp"))
    create_numbers(refusing := ferry.add_source("us"), "other")
    ferry.config["unified"] = {f"{ferry.name}_all.*": {"table": "public.*", "kind": "view"}}
    ferry.follow()
    refusing.run("CREATE TABLE t (id int PRIMARY KEY, _walferry_row int)")
    output = ferry.command("wait", f"{ferry.name}_all.t", "--timeout", "3s", status=1)
    assert_said(output, "us", "public.t", "_walferry_row")
