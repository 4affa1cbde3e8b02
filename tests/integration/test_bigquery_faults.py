"""Whatever goes wrong on the way to BigQuery, no row is lost and none needs a reload."""

import pytest

from tests.bigquery.client import ALWAYS
from tests.bigquery.helpers import ON_STAND_IN, ROWS, has_confirmed, wait_for_count
from tests.integration.helpers import (MIB, assert_said, create_numbers, line_with,
                                       wait_until_received)
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
RETRIED = ["UNAVAILABLE", "INTERNAL", "ABORTED", "CANCELLED", "DEADLINE_EXCEEDED", "UNKNOWN",
           "FAILED_PRECONDITION"]


def change_and_compare(ferry, source):
    source.run("UPDATE t SET v = v + 1; DELETE FROM t WHERE id = (SELECT min(id) FROM t); "
               "INSERT INTO t SELECT max(id) + 1 FROM t")
    ferry.sync()
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("action", ["fail", "drop", "store_and_fail", "store_and_drop"])
def test_an_append_that_may_succeed_later_is_sent_again(ferry, source, stand_in, action):
    create_numbers(source)
    process = ferry.follow()
    codes = RETRIED + (["OK"] if action.endswith("drop") else [])
    for code in codes:
        stand_in.inject("append", action, match=ROWS, code=code)
        change_and_compare(ferry, source)
    assert stand_in.counters()["faults"] == len(codes)
    assert "error" not in process.log and "loading" not in process.log


def test_a_spent_quota_shows_and_is_waited_out(ferry, source, stand_in):
    create_numbers(source)
    process = ferry.follow()
    stand_in.inject("append", "fail", match=ROWS, code="RESOURCE_EXHAUSTED", times=2)
    change_and_compare(ferry, source)
    assert_said(process.log, "public.t", "Injected fault")
    assert "loading" not in process.log


@pytest.mark.parametrize("queries", ["", "_state"], ids=["all", "those that read a table"])
def test_a_start_waits_for_the_quota_of_queries(ferry, source, stand_in, queries):
    create_numbers(source)
    ferry.once()
    stand_in.inject("job", "fail", match=queries, reason="quotaExceeded", status=403, times=ALWAYS)
    process = ferry.start()
    process.wait_for_log("once the quota has refilled")
    stand_in.clear_faults()
    change_and_compare(ferry, source)
    assert "loading" not in process.log


def test_a_start_does_not_wait_for_a_refusal_that_lasts(ferry, source, stand_in):
    create_numbers(source)
    ferry.once()
    stand_in.inject("job", "fail", match="_state", reason="invalidQuery", status=400, times=ALWAYS)
    assert_said(ferry.command("run", status=1), "Injected fault")


def test_only_the_one_request_of_three_that_failed_is_sent_again(ferry, source, stand_in):
    source.run("CREATE TABLE t (id int PRIMARY KEY, body text COMPRESSION lz4)",
               f"INSERT INTO t SELECT g, repeat('x', {9 * MIB // 2}) FROM generate_series(1, 3) g")
    stand_in.configure(watched_column="id", reply_delay=0.05)
    stand_in.inject("append", "fail", match=ROWS, skip=1)
    ferry.once()
    assert stand_in.counters()["faults"] == 1
    assert sorted(ack.values for ack in stand_in.acknowledgements()) == [[1], [2], [3]]
    ferry.wait_until_equal("t", timeout=0)


def test_the_slot_stays_behind_a_failed_write_while_later_ones_succeed(ferry, source, stand_in):
    create_numbers(source, "early")
    create_numbers(source, "late")
    ferry.follow()
    stand_in.inject("append", "fail", match="walferry_early", times=ALWAYS)
    source.run("UPDATE early SET v = 1")
    position = source.value("SELECT pg_current_wal_flush_lsn()::text")
    source.run("UPDATE late SET v = 1")
    ferry.wait_until_equal("late")
    ferry.process.wait_for_log(line_with("public.early", "Injected fault"))
    assert not has_confirmed(source, position)
    ferry.kill()
    stand_in.clear_faults()
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("early", timeout=0)


def test_requests_share_a_call_and_do_not_wait_for_each_other(ferry, source, stand_in):
    create_numbers(source, rows=0)
    ferry.config["destination"]["batch_rows"] = 1000
    ferry.once()
    source.run("INSERT INTO t SELECT generate_series(1, 20000)")
    stand_in.configure(reply_delay=0.3)
    calls = stand_in.counters()["calls"]
    ferry.once()
    stand_in.configure(reply_delay=0)
    assert stand_in.counters()["most_in_flight"] > 2
    # One for the rows and one for the progress.
    assert stand_in.counters()["calls"] - calls == 2
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("action", ["hold", "hold_and_drop"], ids=["landing late", "lost"])
def test_a_kill_with_rows_buffered_and_unacknowledged(ferry, source, stand_in, action):
    create_numbers(source)
    ferry.follow()
    stand_in.inject("append", action, match=ROWS)
    source.run("UPDATE t SET v = 1")
    position = source.value("SELECT pg_current_wal_flush_lsn()::text")
    wait_for_count(stand_in, "faults")
    source.run("DELETE FROM t WHERE id = 1", "UPDATE t SET v = 2 WHERE id = 2")
    wait_until_received(ferry, source)
    assert not has_confirmed(source, position)
    ferry.kill()
    assert "loading" not in ferry.once()

    appends = stand_in.counters()["appends"]
    stand_in.clear_faults()
    if action == "hold":
        wait_for_count(stand_in, "appends", appends + 1)
    assert ferry.rows("t") == [(2, 2), (3, 1)]


def test_a_write_that_lands_after_a_truncate_stays_hidden(ferry, source, stand_in):
    create_numbers(source)
    ferry.follow()
    stand_in.inject("append", "hold", match=ROWS)
    source.run("INSERT INTO t VALUES (4)")
    wait_for_count(stand_in, "faults")
    ferry.kill()
    source.run("TRUNCATE t", "INSERT INTO t VALUES (5)")
    ferry.once()
    appends = stand_in.counters()["appends"]
    stand_in.clear_faults()
    wait_for_count(stand_in, "appends", appends + 1)
    assert ferry.rows("t") == [(5, 0)]


def test_a_call_that_goes_silent_is_given_up(ferry, source, stand_in):
    create_numbers(source)
    ferry.once()
    ferry.config["destination"]["timeout"] = "4s"
    ferry.start()
    stand_in.inject("append", "hold_and_drop", match=ROWS)
    change_and_compare(ferry, source)
    assert stand_in.counters()["faults"] == 1


def test_a_call_that_the_service_ends_as_idle_is_opened_again(ferry, source, stand_in):
    create_numbers(source)
    ferry.once()
    stand_in.configure(idle_timeout=0.3)
    ferry.start()
    change_and_compare(ferry, source)
    wait_for_count(stand_in, "idle_calls", stand_in.counters()["idle_calls"] + 1)
    change_and_compare(ferry, source)


def test_new_tables_and_columns_reach_the_write_path_late(ferry, source, stand_in):
    stand_in.configure(create_delay=1, schema_delay=3)
    create_numbers(source)
    process = ferry.follow()
    source.run("ALTER TABLE t ADD w int DEFAULT 7", "INSERT INTO t VALUES (4, 4, NULL)")
    ferry.wait_until_equal("t")
    assert stand_in.counters()["schema_mismatches"] > 0
    assert "loading" not in process.log


def test_a_new_table_may_be_refused_as_if_access_were_missing(ferry, source, stand_in):
    create_numbers(source)
    stand_in.inject("append", "drop", match=ROWS, code="PERMISSION_DENIED", times=2)
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_truncates_beyond_the_rate_limit_wait_their_turn(ferry, source, stand_in):
    stand_in.configure(rate_window=8)
    create_numbers(source)
    process = ferry.follow()

    def truncates_until_limited():
        source.run("TRUNCATE t; INSERT INTO t VALUES (txid_current())")
        ferry.wait_until_equal("t")
        return stand_in.counters()["rate_limited"] > 0

    wait_for(truncates_until_limited, "the rate limit")
    assert "error" not in process.log and "loading" not in process.log


def test_progress_uses_no_query_and_changes_no_table(ferry, source, stand_in):
    create_numbers(source)
    ferry.follow()
    change_and_compare(ferry, source)
    before = stand_in.counters()
    for _ in range(3):
        source.run("UPDATE t SET v = v + 1")
        ferry.sync()
    spent = stand_in.counters() - before
    assert spent["appends"] >= 6 and spent["queries"] == spent["modifications"] == 0


@pytest.mark.parametrize("fault", [
    {"status": 503}, {"status": 502, "reason": ""}, {"status": 403, "reason": "rateLimitExceeded"},
    {"status": 400, "reason": "jobBackendError"}], ids=str)
def test_a_rest_call_that_may_succeed_later_is_sent_again(ferry, source, stand_in, fault):
    create_numbers(source)
    for method in ("GET", "POST", "PATCH"):
        stand_in.inject("rest", "fail", match=method, times=2, **fault)
    assert "error" not in ferry.once()
    assert stand_in.counters()["faults"] == 6
    ferry.wait_until_equal("t", timeout=0)


def test_lost_replies_leave_no_table_behind(ferry, source, stand_in):
    create_numbers(source)
    dataset = f"/bigquery/v2/projects/stand-in/datasets/{source.name}"
    for call in (f"POST {dataset}_walferry/tables", f"POST {dataset}/tables",
                 f"PATCH {dataset}_walferry", f"PATCH {dataset}/tables"):
        stand_in.inject("rest", "store_and_fail", match=call)
    process = ferry.follow()
    stand_in.inject("rest", "store_and_fail", match="PATCH")
    source.run("ALTER TABLE t ALTER v TYPE text USING 'n' || id")
    ferry.wait_until_equal("t")
    wait_for(lambda: len(stand_in.rest.tables(f"{source.name}_walferry", "TABLE")) == 1,
             "one table")
    assert stand_in.counters()["faults"] == 5
    assert process.log.count("loading into") == 1


def test_results_come_late_and_in_pages(ferry, source, stand_in, destination):
    stand_in.configure(page_rows=2, incomplete_polls=2)
    ferry.config["destination"]["location"] = "asia-northeast1"
    for table in "abc":
        create_numbers(source, table, rows=7)
    ferry.once()
    source.run("TRUNCATE a", "UPDATE b SET v = 1")
    process = ferry.start()
    ferry.wait_until_equal("b")
    behind = destination.table_behind(ferry.table("a"))
    wait_for(lambda: destination.count(behind) == 0, "the hidden rows to be deleted")
    assert "loading" not in process.log
    assert stand_in.rest.table(*behind)["location"] == "asia-northeast1"


def test_a_refused_row_stops_its_table_with_its_key(ferry, source, stand_in):
    source.run("CREATE TABLE t (id int PRIMARY KEY, s text)")
    create_numbers(source, "other")
    process = ferry.follow()
    stand_in.configure(refused_text="poison")
    source.run("INSERT INTO t VALUES (1, 'a'), (2, 'poison'), (3, 'c')", "UPDATE other SET v = 1")
    process.wait_for_log(line_with("error", "public.t", "(id)=(2)", "told to refuse"))
    ferry.wait_until_equal("other")
    assert ferry.rows("t") == []
    stand_in.configure(refused_text="")
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("change", ["delete", "stale update"])
def test_an_unseen_change_that_a_failover_loses_is_noticed(ferry, new_postgres, stand_in, change):
    primary = new_postgres()
    source = ferry.add_source("src", server=primary)
    create_numbers(source)
    if change == "stale update":
        ferry.configure_table("t", max_staleness="15m")
    ferry.once()
    copy = new_postgres(copy_of=primary, standby=True)
    ferry.config["stream"]["checkpoint_interval"] = "1h"
    ferry.start().wait_for_log("streaming from")
    copy.admin("SELECT pg_promote()")
    if change == "delete":
        source.run("DELETE FROM t WHERE id = 1")
        ferry.wait_until_equal("t")
    else:
        # To a query, a row that is not applied yet is like one that was never stored.
        stand_in.inject("append", "forget", match=ROWS)
        source.run("UPDATE t SET v = 1 WHERE id = 1")
        wait_for_count(stand_in, "faults")
    ferry.kill()

    ferry.configure(url=copy.url(source.name))
    assert_said(ferry.once(status=1), "lacks commits")
    ferry.configure(on_gap="reload")
    ferry.once()
    assert ferry.rows("t") == [(1, 0), (2, 0), (3, 0)]
