"""A backlog is read in windows, through SQL, and the stream takes over once little is left."""

import pytest

from tests.integration.helpers import BIG, INSERT_INTO, MIB, create_numbers, writing
from tests.support.system import wait_for

IN_BULK = "in bulk\n"
WINDOW = "COPY (SELECT lsn, data"


@pytest.fixture(autouse=True)
def small_windows(ferry):
    ferry.config["stream"]["catch_up_window"] = "2MiB"


def write_backlog(source, first=100, transactions=60):
    """About 80 KiB of WAL each, with the restart points that a server logs every 15 s."""
    for number in range(transactions):
        start = first + 500 * number
        source.run(f"INSERT INTO t SELECT generate_series({start}, {start + 499});"
                   f"UPDATE t SET v = v + 1 WHERE id IN (1, {start});"
                   f"DELETE FROM t WHERE id = {start + 1}")
        if number % 5 == 0:
            source.admin("CHECKPOINT")


def slot_lag(source):
    return source.value("SELECT pg_current_wal_flush_lsn() - confirmed_flush_lsn "
                        "FROM pg_replication_slots WHERE database = current_database()")


def wait_for_the_stream(source):
    wait_for(lambda: source.rows("SELECT FROM pg_stat_activity WHERE datname = current_database() "
                                 "AND starts_with(query, 'START_REPLICATION')"), "the stream")


@pytest.mark.every_destination
def test_a_backlog_is_read_in_several_windows_and_confirmed(ferry, source):
    create_numbers(source)
    ferry.once()
    write_backlog(source)
    output = ferry.once()
    assert output.count(IN_BULK) >= 2
    assert "cannot be read" not in output
    assert slot_lag(source) < MIB // 4
    ferry.wait_until_equal("t", timeout=0)


def test_the_stream_takes_over_under_writes(ferry, source):
    create_numbers(source)
    ferry.once()
    write_backlog(source)
    with writing(source, "UPDATE t SET v = {n} WHERE id = 2"):
        ferry.start().wait_for_log(IN_BULK)
        wait_for_the_stream(source)
    ferry.wait_until_equal("t")


def test_a_window_and_the_stream_give_a_change_the_same_version(ferry, source, clickhouse):
    create_numbers(source)
    ferry.config["sources"]["twin"] = {"url": source.url, "database": f"{ferry.name}_twin"}
    ferry.once()
    write_backlog(source, transactions=10)
    sources = ferry.config["sources"]
    for name, window in [("src", "2MiB"), ("twin", "off")]:
        ferry.config["sources"] = {name: sources[name]}
        ferry.config["stream"]["catch_up_window"] = window
        assert (IN_BULK in ferry.once()) == (name == "src")
    windowed, streamed = (
        clickhouse.rows(f"SELECT id, toString(_version) FROM {ferry.name}_{name}.t FINAL "
                        "WHERE id >= 100 ORDER BY id") for name in sources)
    assert len(windowed) == 4990 and windowed == streamed


def test_a_transaction_larger_than_a_window_is_streamed(ferry, source):
    create_numbers(source)
    ferry.once()
    write_backlog(source, transactions=5)
    source.run("INSERT INTO t SELECT generate_series(100000, 160000)")
    write_backlog(source, first=200_000, transactions=5)
    assert ferry.once().count(IN_BULK) in (1, 2)
    ferry.wait_until_equal("t", timeout=0)


def test_an_open_transaction_that_pins_the_slot_means_streaming(ferry, source):
    create_numbers(source)
    ferry.once()
    with source.connect() as other:
        other.execute("BEGIN; INSERT INTO t VALUES (-1)")
        write_backlog(source, transactions=30)
        ferry.once()
        write_backlog(source, first=100_000, transactions=30)
        assert IN_BULK not in ferry.once()
        other.execute("COMMIT")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_large_rows_are_streamed(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, big text)")
    ferry.config["stream"]["catch_up_window"] = "16MiB"
    ferry.once()
    source.admin(f"ALTER DATABASE {source.name} SET temp_file_limit = '1GB'")
    source.run(*(f"INSERT INTO t VALUES ({key}, {BIG})" for key in range(40)))
    assert IN_BULK not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("limited", [False, True])
def test_values_that_may_be_compressed_need_a_limit_on_temporary_files(ferry, source, limited):
    create_numbers(source)
    source.run("CREATE TABLE u (id int PRIMARY KEY, big text)", f"INSERT INTO u VALUES (1, {BIG})")
    if limited:
        source.admin(f"ALTER DATABASE {source.name} SET temp_file_limit = '1GB'")
    ferry.once()
    write_backlog(source, transactions=10)
    output = ferry.once()
    assert (IN_BULK in output) == limited
    assert ("SET temp_file_limit" in output) != limited
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("needle", [WINDOW, "START_REPLICATION"])
def test_a_slot_that_is_moved_while_it_is_not_being_read_is_a_gap(ferry, source, source_proxy,
                                                                  needle):
    create_numbers(source)
    ferry.once()
    write_backlog(source, transactions=10)
    held = source_proxy.hold(needle, times=1)
    ferry.start()
    held.wait()
    source.run("UPDATE t SET v = -1", "SELECT pg_replication_slot_advance(slot_name, "
               "pg_current_wal_flush_lsn()) FROM pg_replication_slots "
               "WHERE database = current_database()")
    held.release()
    ferry.process.wait_for_log("changes may be missing.*past the stored position")


def test_a_window_that_the_server_refuses_is_streamed(ferry, source):
    create_numbers(source)
    ferry.once()
    write_backlog(source)
    source.admin(f"ALTER DATABASE {source.name} SET temp_file_limit = '256kB'",
                 f"ALTER DATABASE {source.name} SET work_mem = '64kB'")
    assert "cannot be read in bulk: PostgreSQL says: temporary file size" in ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_the_slot_stays_until_a_window_is_stored(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.once()
    write_backlog(source)
    lag = slot_lag(source)
    inserts = clickhouse_proxy.answer(INSERT_INTO.format(ferry.table("t")), 503, "busy")
    ferry.start().wait_for_log(IN_BULK)
    wait_for_the_stream(source)
    assert slot_lag(source) > lag - MIB // 8
    ferry.kill()
    inserts.release()
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_an_end_between_windows_loses_nothing(ferry, source, source_proxy, end):
    create_numbers(source)
    ferry.once()
    write_backlog(source)
    second = source_proxy.hold(WINDOW, skip=1, times=1)
    ferry.start()
    second.wait()
    getattr(ferry, end)()
    second.release()
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_schema_changes_inside_a_window(ferry, source):
    create_numbers(source)
    ferry.follow()
    ferry.stop()
    write_backlog(source, transactions=5)
    source.run("TRUNCATE t", "ALTER TABLE t ADD w int DEFAULT 4")
    write_backlog(source, first=50_000, transactions=5)
    assert IN_BULK in ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_a_stream_that_falls_behind_changes_to_windows(ferry, source, source_proxy):
    create_numbers(source)
    ferry.follow()
    source_proxy.bytes_per_second = 100_000
    write_backlog(source)
    ferry.process.wait_for_log(IN_BULK)
    source_proxy.bytes_per_second = None
    ferry.wait_until_equal("t")
