"""When changes are written, and what happens while the destination is slow."""

import time

import pytest

from tests.integration.helpers import INSERT_INTO, assert_said, create_numbers, scaled, writing
from tests.integration.watching import metric
from tests.support.system import wait_for

WALSENDER = """FROM pg_stat_replication JOIN pg_replication_slots ON pid = active_pid
               WHERE database = current_database()"""


def test_a_fixed_interval_gathers_changes_into_one_insert(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.once()
    source.run(*(f"INSERT INTO t VALUES ({key})" for key in range(10, 40)))
    ferry.config["destination"]["sync_interval"] = "1s"
    inserts = clickhouse_proxy.count(INSERT_INTO.format(ferry.table("t")))
    ferry.start()
    ferry.wait_until_equal("t")
    assert inserts.seen == 1


def test_a_full_batch_does_not_wait_for_the_interval(ferry, source):
    create_numbers(source)
    ferry.config["destination"] |= {"sync_interval": "1h", "batch_rows": 100}
    ferry.follow()
    source.run("INSERT INTO t SELECT generate_series(101, 200)")
    ferry.wait_until_equal("t")


def test_a_change_is_written_at_once_when_things_are_quiet(ferry, source):
    create_numbers(source)
    ferry.config["destination"]["inserts_per_second"] = 0.01
    ferry.follow()
    source.run("INSERT INTO t VALUES (4)")
    ferry.wait_until_equal("t")


def test_many_small_commits_share_inserts(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.config["destination"]["inserts_per_second"] = 1
    ferry.follow()
    inserts = clickhouse_proxy.count(INSERT_INTO.format(ferry.table("t")))
    for key in range(10, 310):
        source.run(f"INSERT INTO t VALUES ({key})", "SELECT pg_sleep(0.005)")
    ferry.wait_until_equal("t")
    assert inserts.seen <= 30


def test_all_tables_share_one_budget(ferry, source, clickhouse_proxy):
    tables, budget, burst = [f"t{number}" for number in range(6)], 4, 8
    for table in tables:
        create_numbers(source, table)
    ferry.config["destination"]["inserts_per_second"] = budget
    ferry.follow()
    began = time.monotonic()
    inserts = clickhouse_proxy.count(f"INSERT INTO `{source.name}`")
    while time.monotonic() < began + 3:
        source.run("; ".join(f"UPDATE {table} SET v = v + 1" for table in tables),
                   "SELECT pg_sleep(0.02)")
    for table in tables:
        ferry.wait_until_equal(table)
    assert len(tables) <= inserts.seen <= burst + 1 + (time.monotonic() - began) * budget


def update_all(tables):
    return "; ".join(f"UPDATE {table} SET v = {{n}}" for table in tables)


def test_a_quiet_table_does_not_wait_for_a_budget_that_others_have_spent(ferry, source):
    for table in ("busy", "quiet"):
        create_numbers(source, table)
    ferry.config["destination"]["inserts_per_second"] = 0.01
    ferry.follow()
    with writing(source, update_all(["busy"])):
        wait_for(lambda: ferry.report()["destination"]["budget_wait_seconds"] > 90,
                 "the budget to be spent")
        source.run("INSERT INTO quiet VALUES (4)")
        ferry.wait_until_equal("quiet")


def test_a_slow_server_gets_a_smaller_budget(ferry, source, clickhouse_proxy):
    def budget():
        return ferry.report()["destination"]["inserts_per_second"]

    create_numbers(source)
    ferry.follow()
    assert budget() > 3
    clickhouse_proxy.precede(INSERT_INTO.format(ferry.table("t")), lambda: time.sleep(0.2),
                             times=None)
    with writing(source, update_all(["t"])):
        wait_for(lambda: budget() < 3, "the budget to shrink")
    ferry.wait_until_equal("t")


def test_the_status_says_when_the_budget_is_the_cause_of_lag(ferry, source):
    create_numbers(source)
    ferry.config["destination"]["inserts_per_second"] = 0.01
    ferry.follow()
    assert ferry.report()["destination"]["notice"] is None
    assert "budget" not in ferry.command("status")
    with writing(source, update_all(["t"])):
        wait_for(lambda: ferry.report()["destination"]["notice"], "the budget to be spent")
    assert_said(ferry.command("status"), "budget of 0.01 inserts a second",
                "destination.inserts_per_second")
    assert metric(ferry, "budget_wait_seconds") > 1


def test_rows_that_wait_for_a_fixed_interval_are_not_put_down_to_the_budget(ferry, source):
    create_numbers(source)
    ferry.config["destination"]["sync_interval"] = "1h"
    ferry.follow()
    source.run("INSERT INTO t VALUES (4)")
    wait_for(lambda: ferry.report()["destination"]["buffered_bytes"], "the row to wait")
    assert ferry.report()["destination"]["notice"] is None


def test_inserts_are_on_disk_before_they_are_confirmed(ferry, source, clickhouse, clickhouse_proxy):
    create_numbers(source)
    inserts, synchronous = map(clickhouse_proxy.count, ["INSERT INTO", "async_insert=0"])
    ferry.once()
    assert inserts.seen == synchronous.seen > 0
    engines = clickhouse.rows("SELECT engine_full FROM system.tables WHERE engine != 'View' "
                              f"AND startsWith(database, '{ferry.name}')")
    assert len(engines) >= 2
    for engine, in engines:
        assert "fsync_after_insert = 1" in engine and "fsync_part_directory = 1" in engine


@pytest.mark.every_destination
def test_a_stalled_destination_holds_the_slot_and_keeps_the_connection(ferry, source, destination):
    source.run("CREATE TABLE t (id int PRIMARY KEY, pad text)")
    source.admin(f"ALTER DATABASE {source.name} SET wal_sender_timeout = '2s'")
    ferry.config["stream"]["buffer"] = "4MiB"
    ferry.follow()
    source.run("INSERT INTO t VALUES (0)")
    ferry.sync()
    sender = source.value(f"SELECT pid {WALSENDER}")
    with destination.stalled():
        rows = scaled(20_000, 5_000_000)
        source.run(f"INSERT INTO t SELECT generate_series(1, {rows}), repeat('x', 1000)")
        committed = source.value("SELECT pg_current_wal_flush_lsn()::text")
        source.run("DELETE FROM t WHERE id > 10")
        # The server's timeout is the subject here, so it has to pass.
        time.sleep(scaled(4, 30))
        assert source.rows(f"SELECT pid, confirmed_flush_lsn < %s::pg_lsn {WALSENDER}",
                           committed) == [(sender, True)]
    ferry.sync(timeout=scaled(60, 1200))
    ferry.wait_until_equal("t")
    assert source.value(f"SELECT pid {WALSENDER}") == sender


def test_an_insert_whose_reply_is_lost_is_repeated_harmlessly(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.follow()
    lost = clickhouse_proxy.drop_reply(INSERT_INTO.format(ferry.table("t")), times=2)
    source.run("INSERT INTO t VALUES (4); DELETE FROM t WHERE id = 1")
    ferry.sync()
    assert lost.seen == 3
    ferry.wait_until_equal("t")
