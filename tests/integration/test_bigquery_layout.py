"""How tables are laid out in BigQuery, and what that makes readers and walferry pay."""

import pytest

from tests.bigquery.client import ALWAYS, WALFERRY
from tests.bigquery.helpers import ON_STAND_IN, ROWS, billed_columns, wait_for_count
from tests.integration.backing import backing_tables, described, make_dataset
from tests.integration.helpers import assert_said, create_numbers
from tests.support.destination import TableName
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
LARGE = 5_100
REFILL = "TRUNCATE t; INSERT INTO t VALUES (0, 7), (1, 8)"


def assert_settled(stand_in, view):
    assert "CURRENT_TIMESTAMP" not in stand_in.rest.table(*view)["view"]["query"]
    assert billed_columns(stand_in, view, "SUM(v)") == [["v"]]


def deletes(stand_in):
    return sum(append.deletes for append in stand_in.appends())


@pytest.mark.parametrize("staleness", [None, "15m"])
def test_a_sum_over_a_settled_table_bills_only_its_column(ferry, source, stand_in, staleness):
    create_numbers(source)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    if staleness:
        ferry.config["destination"]["max_staleness"] = staleness
    for change in ("SELECT 1", REFILL, "ALTER TABLE t ALTER v TYPE bigint"):
        source.run(change)
        ferry.once()
        ferry.wait_until_equal("t", timeout=0)
        for view in (ferry.table("t"), unified):
            assert_settled(stand_in, view)


def test_a_repeat_of_a_swept_row_does_not_bring_it_back(ferry, source, stand_in):
    create_numbers(source)
    ferry.config["destination"]["timeout"] = "1s"
    ferry.follow()
    stand_in.inject("append", "hold", match=ROWS)
    source.run("INSERT INTO t VALUES (4)")
    wait_for_count(stand_in, "faults")
    source.run(REFILL)
    ferry.wait_until_equal("t")
    ferry.stop()
    ferry.once()
    assert_settled(stand_in, ferry.table("t"))
    appends = stand_in.counters()["appends"]
    stand_in.clear_faults()
    wait_for_count(stand_in, "appends", appends + 1)
    ferry.wait_until_equal("t", timeout=0)


def test_a_large_table_is_truncated_without_deleting_its_keys(ferry, source, stand_in, destination):
    create_numbers(source, rows=LARGE)
    ferry.once()
    source.run(REFILL)
    log = ferry.once()
    assert deletes(stand_in) == 0
    assert max(job.rows for job in stand_in.jobs(WALFERRY)) < 10
    assert_settled(stand_in, ferry.table("t"))
    [table] = backing_tables(destination, source.name)
    assert destination.count(table) == 2
    source.run("ALTER TABLE t RENAME TO u", "ALTER TABLE u ADD w int", "DELETE FROM u WHERE id = 0")
    assert "loading" not in log + ferry.once() + ferry.once()
    ferry.wait_until_equal("u", timeout=0)


@pytest.mark.parametrize("step", ["copy", "drop"])
def test_a_kill_while_a_truncated_table_is_replaced(ferry, source, stand_in, destination, step):
    create_numbers(source, rows=LARGE)
    ferry.once()
    source.run(REFILL)
    if step == "copy":
        stand_in.inject("append", "store_and_fail", match=ROWS, skip=1, times=ALWAYS)
    else:
        stand_in.inject("rest", "store_and_fail", match="DELETE ", times=ALWAYS)
    process = ferry.start()
    wait_for_count(stand_in, "faults")
    ferry.kill()
    ferry.wait_until_equal("t", timeout=0)
    stand_in.clear_faults()
    source.run("DELETE FROM t WHERE id = 0")
    assert "loading" not in process.log + ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert len(backing_tables(destination, source.name)) == 1
    assert deletes(stand_in) == 1


def test_a_table_that_remembers_a_delete_is_not_replaced(ferry, source, destination):
    create_numbers(source, rows=LARGE)
    ferry.once()
    table = destination.table_behind(ferry.table("t"))
    source.run(f"{REFILL}; DELETE FROM t WHERE id = 0")
    ferry.once()
    assert destination.table_behind(ferry.table("t")) == table
    assert destination.count(table) == 1


def test_a_late_row_of_an_evicted_source_stays_hidden(ferry, stand_in, destination):
    for name in ("jp", "us"):
        create_numbers(ferry.add_source(name))
    unified = TableName(f"{ferry.name}_all", "t")
    settings = {"table": "t", "keep_source_tables": False}
    ferry.config["unified"] = {str(unified): settings}
    ferry.follow()
    stand_in.inject("append", "hold", match=ROWS)
    ferry.sources["us"].run("INSERT INTO t VALUES (4)")
    wait_for_count(stand_in, "faults")
    ferry.kill()
    del ferry.config["sources"]["us"]
    settings["evict"] = ["us"]
    ferry.once()
    stand_in.clear_faults()
    wait_for(lambda: destination.count(destination.table_behind(unified)) == 4, "the late row")
    ferry.sources["jp"].run("TRUNCATE t")
    ferry.once()
    assert destination.count(unified) == 0


def test_any_columns_cluster_and_partition(ferry, source, destination):
    source.run("CREATE TABLE t (id int PRIMARY KEY, city text, at timestamptz, n int)",
               "INSERT INTO t VALUES (1, 'a', now(), 1), (2, NULL, NULL, 2), (3, 'c', now(), 3)")
    view = ferry.table("t")
    ferry.configure_table("t", order_by=["city"], partition_by="TIMESTAMP_TRUNC(at, MONTH)",
                          history="forever")
    assert_said(ferry.command("check"), "partition_by", "ten years")
    ferry.once()
    table = described(destination, view)
    assert table["clustering"]["fields"] == ["city"]
    assert table["timePartitioning"] == {"type": "MONTH", "field": "at"}

    source.run("UPDATE t SET city = 'b', at = at - interval '1 year'", "DELETE FROM t WHERE id = 3")
    ferry.configure_table("t", order_by=["n", "city"])
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert described(destination, view)["clustering"]["fields"] == ["n", "city"]

    ferry.configure_table("t", partition_by="RANGE_BUCKET(n, GENERATE_ARRAY(0, 100, 10))")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert described(destination, view)["rangePartitioning"]["field"] == "n"


def test_a_default_collation_reaches_no_table(ferry, source, stand_in, destination):
    for name in (source.name, ferry.config["destination"]["state_database"]):
        make_dataset(stand_in, name, defaultCollation="und:ci")
    source.run("CREATE TABLE t (id text PRIMARY KEY)", "INSERT INTO t VALUES ('a'), ('A')")
    ferry.configure_table("t", history="forever")
    ferry.once()
    source.run("ALTER TABLE t ADD later text")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert "und:ci" not in str(described(destination, ferry.table("t")))


def test_a_new_table_takes_few_calls_and_no_query(ferry, source, stand_in):
    create_numbers(source)
    ferry.follow()
    calls_before = len(stand_in.requests())
    create_numbers(source, "newcomer")
    ferry.wait_until_equal("newcomer")
    ferry.sync()
    ferry.stop()
    assert [job.sql for job in stand_in.jobs(WALFERRY) if "newcomer" in job.sql] == []
    changes = [method for method, path in stand_in.requests()
               if "newcomer" in path and method != "GET"]
    assert changes == ["PATCH"]
    assert len(stand_in.requests()) - calls_before <= 6
