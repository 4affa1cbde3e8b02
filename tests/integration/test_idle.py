"""While nothing changes the destination gets no request, and the promises hold all the same."""

import time

import pytest

from tests.integration.helpers import assert_said, create_numbers, wait_until_received
from tests.integration.test_slots import advance_slot, recreate_slot
from tests.integration.watching import get
from tests.support.system import LOOPBACK, NotYet, free_port, wait_for

# Longer than the time between two of anything that walferry does as a routine.
QUIET_SECONDS = 11
SLOT = "FROM pg_replication_slots WHERE database = current_database()"


@pytest.fixture
def idling(ferry, source):
    """`t` is copied and `noise` is not."""
    create_numbers(source)
    source.run("CREATE TABLE noise (id serial PRIMARY KEY, v text)")
    ferry.configure(exclude_tables=["noise"])
    ferry.config["stream"]["idle_after"] = "1s"


def slot_has_passed(source, position):
    return source.value(f"SELECT confirmed_flush_lsn > %s::pg_lsn {SLOT}", position)


def make_noise(source):
    """Writes more than one of an idle slot's steps, and gives where the log was before."""
    position = source.value("SELECT pg_current_wal_flush_lsn()::text")
    source.run("INSERT INTO noise (v) SELECT repeat('x', 1000) FROM generate_series(1, 600)")
    return position


def idle_past_the_checkpoint(ferry, source):
    wait_for(lambda: ferry.status()["idle"], "the source to be idle")
    position = make_noise(source)
    wait_for(lambda: slot_has_passed(source, position), "the slot to move")
    assert slot_has_passed(source, ferry.status()["checkpoint"])


def test_nothing_is_sent_while_nothing_changes(ferry, source, clickhouse_proxy):
    create_numbers(source)
    create_numbers(source, "retired")
    source.run("CREATE TABLE noise (id serial PRIMARY KEY, v text)",
               "CREATE UNLOGGED TABLE polled AS SELECT 1 AS v",
               "CREATE TABLE multiset AS SELECT generate_series(1, 3) AS v",
               "ALTER TABLE multiset REPLICA IDENTITY FULL")
    other = ferry.add_source("other")
    create_numbers(other)
    ferry.configure(exclude_tables=["noise"])
    ferry.configure_table("t", history="30d")
    ferry.config["unified"] = {f"{ferry.name}_all.t": {"table": "t"},
                               f"{ferry.name}_all.v": {"table": "t", "kind": "view"}}
    ferry.config["destination"] |= {"fresh": True, "purge_deleted_rows": "2s"}
    requests = clickhouse_proxy.count("")
    ferry.follow()
    source.run("DROP TABLE retired", "DELETE FROM multiset WHERE v = 1",
               "DELETE FROM t WHERE id = 1")
    quiet = {"seen": 0}

    def stays_quiet():
        position = make_noise(source)
        for path in ["/", "/metrics", "/api/status", "/readyz"]:
            assert get(ferry, path)[0] == 200
        if quiet["seen"] != requests.seen:
            quiet.update(seen=requests.seen, since=time.monotonic(), position=position)
        if time.monotonic() - quiet["since"] < QUIET_SECONDS:
            raise NotYet(f"it has had {requests.seen} requests")
        return True

    wait_for(stays_quiet, "the destination to be left alone")
    for name, database in ferry.sources.items():
        assert slot_has_passed(database, quiet["position"])
        assert ferry.status(name)["lag_seconds"] < QUIET_SECONDS
    source.run("UPDATE t SET v = 1", "UPDATE polled SET v = 2")
    ferry.wait_until_snapshot("t")
    for table in ["t", "multiset", "polled"]:
        ferry.wait_until_equal(table)


@pytest.mark.every_destination
def test_kills_and_crashes_while_idle_are_no_gap(ferry, source, idling):
    # So the slot passes commits that the stream carries, and that no checkpoint knows of.
    source.run("CREATE PUBLICATION everything FOR TABLE t, noise")
    ferry.configure(publication="everything")
    ferry.follow()
    for _ in range(2):
        idle_past_the_checkpoint(ferry, source)
        ferry.kill()
        wait_for(lambda: not source.value(f"SELECT active {SLOT}"), "a free slot")
        assert "missing" not in ferry.command("check")
        ferry.start().wait_for_log("streaming from")
    idle_past_the_checkpoint(ferry, source)
    source.server.restart("immediate")
    source.run("UPDATE t SET v = 1")
    ferry.wait_until_equal("t")
    assert not any("loading" in process.log for process in ferry.processes)


@pytest.mark.parametrize("mishap", [recreate_slot, advance_slot])
def test_a_gap_is_found_after_idling(ferry, source, idling, mishap):
    ferry.follow()
    idle_past_the_checkpoint(ferry, source)
    ferry.kill()
    mishap(ferry, source)
    assert_said(ferry.once(status=1), "changes may be missing", "past the stored position")


def test_an_idle_slot_lets_go_of_a_flood_after_which_the_log_rests(ferry, source, idling):
    ferry.config["stream"]["max_held_wal"] = "1MiB"
    ferry.follow()
    idle_past_the_checkpoint(ferry, source)
    before = ferry.status()["checkpoint"]
    source.run("INSERT INTO noise (v) SELECT repeat('x', 1000) FROM generate_series(1, 5000)")
    wait_for(lambda: ferry.status()["checkpoint"] != before, "a checkpoint that frees the log")


def test_wait_does_not_pass_a_table_that_it_could_not_look_at(ferry, source, idling,
                                                              clickhouse_proxy):
    ferry.follow()
    idle_past_the_checkpoint(ferry, source)
    ferry.destination.drop_database(source.name)
    clickhouse_proxy.answer("system.tables", 503, "Waking", times=3)
    ferry.command("wait")
    assert ferry.rows("t") == [(1, 0), (2, 0), (3, 0)]


def test_the_first_change_waits_for_a_destination_that_is_slow_to_wake(ferry, source, idling,
                                                                       clickhouse_proxy):
    ferry.config["destination"]["timeout"] = "2s"
    process = ferry.follow()
    idle_past_the_checkpoint(ferry, source)
    clickhouse_proxy.stall()
    source.run("UPDATE t SET v = 1")
    position = wait_until_received(ferry, source)
    make_noise(source)
    wait_for(lambda: ferry.status()["tables"][0]["retries"] > 1, "the write to time out twice")
    assert not slot_has_passed(source, position)
    assert not ferry.status()["idle"] and get(ferry, "/readyz")[0] == 503
    clickhouse_proxy.resume()
    ferry.wait_until_equal("t")
    idle_past_the_checkpoint(ferry, source)
    assert "loading" not in process.log


def test_commands_that_need_a_current_copy_wake_an_idle_source(ferry, source, idling):
    ferry.follow()
    source.run("DELETE FROM t WHERE id = 1")
    ferry.wait_until_equal("t")
    idle_past_the_checkpoint(ferry, source)
    ferry.command("erase", "t", "--key", "id=1")

    idle_past_the_checkpoint(ferry, source)
    ferry.destination.drop_database(source.name)
    ferry.command("wait")
    assert ferry.rows("t") == [(2, 0), (3, 0)]


def test_a_standby_does_not_take_an_idle_reader_for_a_stuck_one(ferry, source, idling):
    ferry.config["stream"]["timeout"] = "2s"
    ferry.follow()
    idle_past_the_checkpoint(ferry, source)
    ferry.config["listen"] = f"{LOOPBACK}:{free_port()}"
    ferry.start().wait_for_log("standing by")
    # A reader is stuck once it has confirmed nothing for the timeout and 12 s more.
    for _ in range(17):
        time.sleep(1)
        assert ferry.status()["slot"]["bytes_behind"] > 0
        assert get(ferry, "/readyz")[0] == 200
