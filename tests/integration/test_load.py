"""The load, which runs beside the stream."""

import os
import pty
import re
import subprocess
from contextlib import suppress

import pytest

from tests.integration.helpers import (COPY, INSERT_INTO, LOCK, assert_said, create_numbers, scaled,
                                       writing)
from tests.support.system import PATIENCE, wait_for
from tests.support.walferry import clean_environment, program


@pytest.fixture
def ranges(ferry, source):
    """A table of about twenty ranges, which are copied one at a time."""
    create_numbers(source, rows=10_000)
    ferry.config["load"] |= {"rows_per_range": 500, "threads": 1}


def change_both_ends(source, last=10_000):
    source.run(f"DELETE FROM t WHERE id IN (1, {last})",
               f"UPDATE t SET v = 1 WHERE id IN (2, {last - 1})",
               f"UPDATE t SET id = -id WHERE id IN (3, {last - 2})")


@pytest.mark.every_destination
def test_changes_during_the_load_outrank_the_loaded_rows(ferry, source, source_proxy, ranges):
    halfway = source_proxy.hold(COPY, skip=5)
    ferry.start()
    halfway.wait()
    change_both_ends(source)
    ferry.sync()
    halfway.release()
    ferry.wait_until_equal("t")


def test_many_tables_load_while_they_are_written(ferry, source):
    tables = [f"t{number}" for number in range(6)]
    for table in tables:
        create_numbers(source, table, rows=3000)
    ferry.config["load"] |= {"rows_per_range": 1000, "tables_at_once": 2}
    with writing(source, "; ".join(f"UPDATE {table} SET id = -id WHERE id = {{n}} * 7; "
                                   f"DELETE FROM {table} WHERE id = {{n}}" for table in tables)):
        ferry.follow()
    for table in tables:
        ferry.wait_until_equal(table)


def test_no_more_tables_load_at_once_than_is_set(ferry, source, source_proxy):
    for number in range(4):
        create_numbers(source, f"t{number}")
    ferry.config["load"] |= {"threads": 4, "tables_at_once": 2}
    copies = source_proxy.hold(COPY)
    ferry.start()
    copies.wait(2)
    ferry.sync()
    states = [table["state"] for table in ferry.status()["tables"]]
    assert (copies.seen, states.count("loading"), states.count("waiting")) == (2, 2, 2)
    copies.release()
    for number in range(4):
        ferry.wait_until_equal(f"t{number}")


@pytest.mark.parametrize("tables", [1, 3])
def test_ranges_and_tables_are_copied_in_parallel(ferry, source, source_proxy, tables):
    for number in range(tables):
        create_numbers(source, f"t{number}", rows=1500 // tables**2)
    ferry.config["load"] |= {"rows_per_range": 500, "threads": 3}
    copies = source_proxy.hold(COPY)
    ferry.start()
    copies.wait(3)
    copies.release()
    ferry.wait_until_equal("t0")


@pytest.mark.every_destination
def test_a_killed_load_resumes_by_range(ferry, source, source_proxy, ranges):
    near_the_end = source_proxy.hold(COPY, skip=15)
    ferry.start()
    near_the_end.wait()
    source.run("UPDATE t SET v = 2 WHERE id = 5")
    ferry.sync()
    ferry.kill()
    near_the_end.release()
    change_both_ends(source)
    copies = source_proxy.count(COPY)
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert 0 < copies.seen <= 12


def test_a_load_finishes_unaided_after_the_source_restarts(ferry, source, source_proxy):
    rows = scaled(20_000, 5_000_000)
    create_numbers(source, rows=rows)
    ferry.config["load"]["rows_per_range"] = rows // 20
    halfway = source_proxy.hold(COPY, skip=10)
    ferry.start()
    halfway.wait()
    source.server.restart("immediate")
    halfway.release()
    change_both_ends(source, rows)
    ferry.wait_until_equal("t", timeout=scaled(PATIENCE, 600))


@pytest.mark.parametrize("statement", [
    "DELETE FROM t WHERE id < 4000; COMMIT; VACUUM FULL t",
    "TRUNCATE t; INSERT INTO t SELECT generate_series(9000, 11000), 1",
    "ALTER TABLE t ADD w int DEFAULT 4",
    "ALTER TABLE t DROP v",
    "ALTER TABLE t ALTER v TYPE int USING id",
    "ALTER TABLE t ALTER v TYPE oid",
    "ALTER TABLE t ALTER v TYPE text",
], ids=["vacuum full", "truncate", "add", "drop", "rewrite", "retype", "retype and rewrite"])
def test_a_table_that_changes_under_its_load(ferry, source, source_proxy, ranges, statement):
    halfway = source_proxy.hold(LOCK, skip=5)
    ferry.start()
    halfway.wait()
    source.run(*statement.split("; COMMIT; "))
    halfway.release()
    ferry.wait_until_equal("t")


def test_a_transaction_from_before_the_table_was_published_is_waited_for(ferry, source):
    create_numbers(source, "first")
    create_numbers(source)
    ferry.configure(tables=["first"])
    ferry.once()
    ferry.configure(tables=["first", "t"])
    with source.connect() as early:
        early.execute("BEGIN; UPDATE t SET v = 1")
        ferry.start()
        wait_for(lambda: "public.t" in source.published(), "the table to be published")
        source.run("UPDATE first SET v = 1")
        ferry.wait_until_equal("first")
        early.execute("COMMIT")
    ferry.wait_until_equal("t")


def test_a_slow_destination_holds_no_lock_on_the_source(ferry, source, clickhouse_proxy):
    source.run("CREATE TABLE t (id int PRIMARY KEY, pad text)",
               "INSERT INTO t SELECT generate_series(1, 30000), repeat('x', 1500)")
    inserts = clickhouse_proxy.hold(INSERT_INTO.format(ferry.table("t")))
    ferry.start()
    inserts.wait()
    source.run(f"SET LOCAL lock_timeout = '{PATIENCE / 2}s'; ALTER TABLE t DROP pad")
    inserts.release()
    ferry.wait_until_equal("t")


def test_a_locked_table_delays_no_other(ferry, source):
    create_numbers(source, "free")
    ferry.follow()
    source.run("BEGIN; CREATE TABLE t (id int PRIMARY KEY); INSERT INTO t VALUES (1); COMMIT")
    with source.connect() as migration:
        migration.execute("BEGIN; LOCK t")
        for value in range(3):
            source.run(f"UPDATE free SET v = {value}")
            ferry.sync()
        migration.execute("COMMIT")
    ferry.wait_until_equal("t")
    ferry.wait_until_equal("free")


@pytest.mark.parametrize("other, framing", [("int", 18), ("inet", 7)], ids=["binary", "text"])
def test_rows_that_just_fill_the_read_buffer(ferry, source, other, framing):
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, body text, other {other})")
    # The buffer has 64 KiB, and is followed by pieces of 256 KiB.
    for first, size in [(100, 64 << 10), (200, 320 << 10)]:
        source.run(f"INSERT INTO t SELECT {first} + n, repeat('x', {size - framing - 15} + n) "
                   "FROM generate_series(0, 30) n")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_a_range_of_several_megabytes_keeps_its_arrays_and_nulls(ferry, source):
    ferry.config["destination"]["native_arrays"] = True
    source.run("CREATE TABLE t (id int PRIMARY KEY, note text, tags text[] NOT NULL, n int)",
               "INSERT INTO t SELECT g, CASE WHEN g % 3 > 0 THEN repeat('n', g % 300) END, "
               "(ARRAY[g::text, NULL, 'z'])[1:g % 4], nullif(g % 7, 0) "
               "FROM generate_series(1, 15000) g")
    ferry.once()
    assert ferry.rows("t") == source.rows("TABLE t ORDER BY id")


@pytest.mark.clickhouse_at_least("26.3")
def test_the_parts_of_a_large_load_have_few_files_to_sync(ferry, source, clickhouse):
    ferry.config["load"] = {"rows_per_range": 12_000}
    source.run("CREATE TABLE t (id int PRIMARY KEY, pad text)",
               "INSERT INTO t SELECT g, repeat('x', 1000) FROM generate_series(1, 60000) g",
               "ANALYZE t")
    ferry.once()
    # From 10 MiB on, the server would by default write two files for each column.
    assert clickhouse.rows(
        "SELECT part_type, sum(rows), min(rows) > 11000 FROM system.parts WHERE level = 0 "
        f"AND database = '{ferry.table('t').database}' AND table = 't' GROUP BY part_type"
    ) == [("Compact", 60_000, 1)]


def test_progress_is_logged_without_a_terminal(ferry, ranges):
    output = ferry.once()
    assert_said(output, "public.t", "load")
    assert "\x1b" not in output and "\r" not in output


def test_a_terminal_shows_the_rate_and_the_time_left(ferry, source_proxy, ranges, cleanup):
    early = source_proxy.hold(COPY, skip=2)
    source_proxy.hold(COPY, skip=10)
    terminal, device = pty.openpty()
    cleanup.callback(os.close, terminal)
    cleanup.callback(os.close, device)
    process = cleanup.enter_context(subprocess.Popen(
        [program(), "run", "-c", ferry.write_config()], stdout=device, stderr=device,
        env=clean_environment({"TERM": "xterm"})))
    os.set_blocking(terminal, False)
    shown = bytearray()

    def shows(pattern):
        with suppress(BlockingIOError):
            shown.extend(os.read(terminal, 1 << 16))
        return re.search(pattern, shown)

    try:
        # The time left comes from the progress between two frames.
        wait_for(lambda: shows(rb"\d+%.*rows/s"), "a progress bar")
        early.release()
        wait_for(lambda: shows(rb"\d+%.*rows/s.*left"), "the time left")
    finally:
        process.kill()
