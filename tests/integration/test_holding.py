"""Changes that cannot be stored yet are held, for as long as the source can spare the WAL."""

from contextlib import contextmanager

import pytest

from tests.integration.counting import (NO_WORK, create_beacon, settled_work_on, wait_for_a_look,
                                        work_on)
from tests.integration.helpers import BIG, MIB, create_numbers, line_with
from tests.support.clickhouse import quote
from tests.support.system import wait_for

BUFFER = 4 * MIB
# Three times the buffer. It takes little WAL, as the values are compressed there.
FLOOD = (f"INSERT INTO bad SELECT g, 0, repeat('x', {3 * BUFFER // 2000}) "
         "FROM generate_series(10, 2009) g")


@pytest.fixture(autouse=True)
def tables(ferry, source):
    create_beacon(source)
    create_numbers(source, "good")
    source.run("CREATE TABLE bad (id int PRIMARY KEY, v int, body text)",
               f"INSERT INTO bad VALUES (1, 0, {BIG}), (2, 0, '')")
    ferry.config["stream"]["buffer"] = f"{BUFFER // MIB}MiB"


def assert_good_flows(ferry, source):
    for _ in range(2):
        source.run("UPDATE good SET v = v + 1")
        ferry.wait_until_equal("good")
    wait_for_a_look(ferry, source)


def flushed(source):
    return source.value("SELECT pg_current_wal_flush_lsn()::text")


def slot_has_passed(source, position):
    return source.value(f"SELECT confirmed_flush_lsn >= '{position}' FROM pg_replication_slots "
                        "WHERE database = current_database()")


@contextmanager
def broken_materialized_view(clickhouse, table):
    view = quote(table.database, "broken")
    clickhouse.run(f"CREATE MATERIALIZED VIEW {view} ENGINE = Null AS "
                   f"SELECT throwIf(id > 0) AS x FROM {quote(*table)}")
    yield
    clickhouse.run(f"DROP TABLE {view} SYNC")


def check_held_through(ferry, source, trouble):
    process = ferry.follow()
    before = work_on(ferry, "bad")
    with trouble:
        source.run("UPDATE bad SET v = 1 WHERE id = 2")
        refused = flushed(source)
        process.wait_for_log(line_with("error", "public.bad"))
        source.run(FLOOD, "DELETE FROM bad WHERE id IN (2, 10)")
        assert_good_flows(ferry, source)
        assert ferry.report()["destination"]["buffered_bytes"] < 2 * BUFFER
        assert not slot_has_passed(source, refused)
    assert settled_work_on(ferry, source, "bad").since(before) == NO_WORK
    ferry.sync()


@pytest.mark.every_destination
def test_refused_rows_are_held_beyond_the_buffer(ferry, source, destination):
    check_held_through(ferry, source, destination.refusing(ferry.table("bad")))


def test_a_broken_materialized_view_is_waited_out(ferry, source, clickhouse):
    check_held_through(ferry, source, broken_materialized_view(clickhouse, ferry.table("bad")))


def test_held_rows_come_again_after_a_kill(ferry, source, destination):
    ferry.follow()
    with destination.refusing(ferry.table("bad")):
        source.run(FLOOD)
        assert_good_flows(ferry, source)
        ferry.kill()
    ferry.start()
    assert settled_work_on(ferry, source, "bad") == NO_WORK


def test_a_lock_that_delays_the_reading_of_a_large_value_is_waited_out(ferry, source, source_proxy):
    ferry.follow()
    before = work_on(ferry, "bad")
    with source.connect() as migration:
        source_proxy.stall()
        source.run("UPDATE bad SET v = 1 WHERE id = 1", FLOOD)
        with migration.transaction():
            migration.execute("LOCK bad")
            source_proxy.resume()
            assert_good_flows(ferry, source)
    assert settled_work_on(ferry, source, "bad").since(before) == NO_WORK


def test_a_table_is_given_up_once_it_holds_too_much_wal(ferry, source, destination):
    def write_wal(mebibytes):
        source.admin(f"SELECT pg_logical_emit_message(true, 'filler', repeat('x', {MIB // 4})) "
                     f"FROM generate_series(1, {4 * mebibytes})")

    ferry.config["stream"]["max_held_wal"] = "8MiB"
    process = ferry.follow()
    before = work_on(ferry, "bad")
    with destination.refusing(ferry.table("bad")):
        source.run("UPDATE bad SET v = 1 WHERE id = 2")
        refused = flushed(source)
        process.wait_for_log(line_with("error", "public.bad"))
        write_wal(2)
        assert_good_flows(ferry, source)
        assert not slot_has_passed(source, refused)
        write_wal(8)
        assert_good_flows(ferry, source)
        wait_for(lambda: slot_has_passed(source, refused), "the slot to move on")
    assert settled_work_on(ferry, source, "bad").since(before).rows_loaded == 2
    assert work_on(ferry, "good").loads == 1
