"""How rows use BigQuery's calls, and how they wait for its write path to learn of DDL."""

import collections

import pytest

from tests.bigquery.helpers import ON_STAND_IN, ROWS, wait_for_count
from tests.integration.helpers import assert_said, create_numbers, line_with
from tests.support.destination import TableName
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
# Seconds on the stand-in's clock. No wait of a test is that long.
DELAY = 120
SPARE_CALLS = 16
WAITS = "does not know"


def create_notes(source, table="t", rows=5000):
    source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, body text)",
               f"INSERT INTO {table} SELECT g, repeat('x', 1000) FROM generate_series(1, {rows}) g")


def row_appends(stand_in):
    return [append for append in stand_in.appends() if "walferry_" in append.table]


def be_impatient(ferry):
    """Any other trouble would cost a reload at once, and soon fill the buffer."""
    ferry.config["stream"] |= {"max_table_hold": "1s", "max_held_wal": "1MiB", "buffer": "1MiB"}


def wait_for_retries(stand_in):
    """Long enough for those limits to have struck."""
    wait_for_count(stand_in, "schema_mismatches", stand_in.counters()["schema_mismatches"] + 3)


def assert_only_waited(log):
    assert WAITS in log and "error" not in log and "reloading" not in log, log


def test_a_load_has_many_calls_at_work_and_live_changes_pass_it(ferry, source, stand_in):
    create_notes(source)
    stand_in.inject("append", "hold", match=ROWS, times=SPARE_CALLS)
    ferry.start()
    # A call takes up one request at a time.
    wait_for_count(stand_in, "faults", SPARE_CALLS)
    source.run("UPDATE t SET body = 'live' WHERE id = 1")
    [live] = wait_for(lambda: row_appends(stand_in), "the change to pass the load")
    assert live.rows == 1
    stand_in.clear_faults()
    ferry.wait_until_equal("t")

    sizes = collections.Counter()
    for append in row_appends(stand_in):
        sizes[append.call] += append.size
    assert sizes[live.call] == live.size
    assert len(sizes) == SPARE_CALLS + 1 and max(sizes.values()) < sizes.total() / 6


def test_the_markers_that_cancel_keyless_rows_are_not_divided(ferry, source, stand_in):
    source.run("CREATE TABLE t AS SELECT generate_series(1, 1500) AS v",
               "ALTER TABLE t REPLICA IDENTITY FULL")
    ferry.once()
    source.run("DELETE FROM t")
    ferry.once()
    ferry.start()
    markers = wait_for(lambda: [each.deletes for each in row_appends(stand_in) if each.deletes],
                       "the removals to be cancelled")
    assert markers == [3000]


def test_more_tables_than_the_project_has_calls_for(ferry, source, stand_in):
    tables = [f"t{number}" for number in range(12)]
    create_notes(source, "large", rows=3000)
    for table in tables:
        create_numbers(source, table)
    stand_in.configure(call_quota=8)
    process = ferry.follow()
    source.run(*(f"UPDATE {table} SET v = 1" for table in tables))
    for table in [*tables, "large"]:
        ferry.wait_until_equal(table)
    assert "loading" not in process.log


def test_changes_flow_while_a_new_column_is_null(ferry, source, stand_in):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, s text)",
               "INSERT INTO t VALUES (1, 1, 'a'), (2, 2, 'b')")
    process = ferry.follow()
    stand_in.configure(schema_delay=DELAY)
    source.run("ALTER TABLE t ADD w int, ADD amount numeric")
    # An old column is left out with the new ones, and then needed again.
    for change in ("UPDATE t SET s = NULL", "UPDATE t SET s = 'c'", "DELETE FROM t WHERE id = 1"):
        source.run(change)
        ferry.wait_until_equal("t")
    assert stand_in.counters()["schema_mismatches"] > 0 and WAITS not in process.log

    source.run("UPDATE t SET w = 1, amount = 'NaN'")
    process.wait_for_log(WAITS)
    stand_in.advance(DELAY)
    ferry.wait_until_equal("t")
    assert_only_waited(process.log)


@pytest.mark.parametrize("history", [False, True], ids=["plain", "history"])
def test_a_table_with_values_in_a_new_column_waits_alone(ferry, source, stand_in, history):
    create_notes(source, rows=3)
    create_numbers(source, "other")
    if history:
        ferry.configure_table("t", history="1d")
    be_impatient(ferry)
    process = ferry.follow()
    stand_in.configure(schema_delay=DELAY)
    source.run("ALTER TABLE t ADD w int DEFAULT 7")
    for first in (1000, 2000, 3000):
        source.run(f"INSERT INTO t SELECT g, repeat('x', 1000), g "
                   f"FROM generate_series({first}, {first + 799}) g", "UPDATE other SET v = v + 1")
    ferry.wait_until_equal("other")
    wait_for_retries(stand_in)
    assert ferry.status()["state"] == "running"
    waiting = [each for each in ferry.status()["tables"] if "new table" in (each["behind"] or "")]
    assert waiting and all(each["state"] == "streaming" for each in waiting)
    assert len(ferry.rows("t")) == 3

    stand_in.advance(DELAY)
    ferry.wait_until_equal("t")
    if history:
        ferry.wait_until_snapshot("t")
    assert_only_waited(process.log)
    assert "loading" not in process.log


def test_one_member_of_a_unified_table_waits_without_the_others(ferry, stand_in):
    first, second = (ferry.add_source(name) for name in ("a", "b"))
    for member in (first, second):
        create_numbers(member, rows=1)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "keep_source_tables": False}}
    be_impatient(ferry)
    process = ferry.follow()
    stand_in.configure(schema_delay=DELAY)
    first.run("ALTER TABLE t ADD w int", "UPDATE t SET v = 5, w = 5")
    wait_for_count(stand_in, "schema_mismatches")
    second.run("UPDATE t SET v = 6")
    unchanged = "SELECT id, 0 AS v, NULL::int AS w FROM t"
    ferry.wait_until_unified(unified, {"a": unchanged, "b": "SELECT *, NULL::int AS w FROM t"})
    stand_in.advance(DELAY)
    ferry.wait_until_unified(unified, {"a": "TABLE t", "b": "SELECT *, NULL::int AS w FROM t"})
    assert_only_waited(process.log)


# A load goes on without the first. It must write the second, as no array is NULL.
@pytest.mark.parametrize("column", ["int DEFAULT 7", "int[] DEFAULT '{7}'"])
def test_a_column_is_added_during_a_load(ferry, source, stand_in, column):
    create_numbers(source, rows=2000)
    ferry.config["load"]["rows_per_range"] = 1000
    be_impatient(ferry)
    del ferry.config["stream"]["max_table_hold"]
    stand_in.configure(schema_delay=DELAY)
    stand_in.inject("append", "hold", match=ROWS)
    process = ferry.start()
    wait_for_count(stand_in, "faults")
    source.run(f"ALTER TABLE t ADD w {column}")
    wait_for(lambda: "columns" in (ferry.status()["tables"][0]["behind"] or ""), "the ALTER")
    stand_in.clear_faults()
    source.run("UPDATE t SET v = 1 WHERE id = 1")
    wait_for_retries(stand_in)
    stand_in.advance(DELAY)
    ferry.wait_until_equal("t")
    assert_only_waited(process.log)
    assert process.log.count("loading into") == 1


def test_a_first_run_waits_for_each_new_table(ferry, source, stand_in):
    create_numbers(source)
    source.run("CREATE TABLE keyless AS SELECT 1 AS v", "ALTER TABLE keyless REPLICA IDENTITY FULL")
    stand_in.configure(create_delay=DELAY)
    process = ferry.spawn("run", "--once", "-c", ferry.write_config())
    process.wait_for_log(line_with(WAITS, "_state.state"))
    stand_in.advance(DELAY)
    for table in ("t", "keyless"):
        process.wait_for_log(line_with(WAITS, f"{ferry.table(table)} yet"))
    stand_in.advance(DELAY)
    assert process.wait() == 0, process.log
    assert_said(process.log, "caught up")
    assert_only_waited(process.log)
    for table in ("t", "keyless"):
        ferry.wait_until_equal(table, timeout=0)


def test_a_stop_does_not_wait_for_the_write_path(ferry, source, stand_in):
    create_numbers(source)
    process = ferry.follow()
    stand_in.configure(schema_delay=DELAY)
    source.run("ALTER TABLE t ADD w int", "UPDATE t SET w = 1")
    wait_for_count(stand_in, "schema_mismatches")
    ferry.stop()
    assert_only_waited(process.log)
    stand_in.advance(DELAY)
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
