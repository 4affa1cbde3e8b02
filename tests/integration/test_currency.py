"""The status never shows a copy as fresher than readers find it, and raises no false alarm."""

import json
import os
import re
import signal
from contextlib import contextmanager

import pytest

from tests.integration.helpers import (assert_said, create_numbers, line_with,
                                       wait_until_received, writing)
from tests.integration.watching import (Agent, get, idle_writer, metric, request, source_status,
                                        table_status, wait_for_state)
from tests.support.system import NotYet, wait_for

RETYPE = "ALTER TABLE t ALTER v TYPE text USING 'v' || v"


def wait_for_lag(ferry, table="t", above=2):
    wait_for(lambda: (table_status(ferry, table)["lag_seconds"] or 0) > above, f"{table} to lag")


def wait_until_current(ferry):
    def is_current():
        status = source_status(ferry)
        return (status["state"], status["lag_seconds"], status["queued"]) == ("running", 0, [])

    wait_for(is_current, "the lag to end")


@contextmanager
def frozen_sender(source):
    pid = source.value("SELECT active_pid FROM pg_replication_slots "
                       "WHERE database = current_database()")
    os.kill(pid, signal.SIGSTOP)
    try:
        yield pid
    finally:
        os.kill(pid, signal.SIGCONT)


def test_a_frozen_sender_shows_as_trouble_until_rows_flow(ferry, source):
    create_numbers(source)
    ferry.config["stream"]["timeout"] = "13s"
    process = ferry.follow()
    wait_until_current(ferry)
    with frozen_sender(source) as pid, writing(source, "UPDATE t SET v = {n}"):
        wait_for_lag(ferry)
        for cause in ("WAL sender has sent nothing", f"pg_terminate_backend({pid})"):
            wait_for(lambda: cause in (source_status(ferry)["error"] or ""), cause)
            status = source_status(ferry)
            assert (status["state"], status["tables"][0]["state"]) == ("failing", "stalled")
            assert status["lag_seconds"] > 9 and get(ferry, "/readyz")[0] == 503
    ferry.wait_until_equal("t")
    wait_until_current(ferry)
    assert "standing by" not in process.log


def test_a_standby_has_no_lag_and_notices_a_holder_that_is_stuck(ferry, source):
    create_numbers(source)
    ferry.config["stream"]["timeout"] = "2s"
    ferry.follow()
    with frozen_sender(source):
        ferry.kill()
        source.run("UPDATE t SET v = 1")
        ferry.start()
        wait_for_state(ferry, "standby")
        assert source_status(ferry)["lag_seconds"] is None
        assert "walferry_lag_seconds" not in get(ferry, "/metrics")[1]
        wait_for(lambda: get(ferry, "/readyz")[0] == 503, "the standby to notice")
        assert "confirms nothing" in source_status(ferry)["error"]
    ferry.wait_until_equal("t")


@pytest.mark.every_destination
def test_a_table_whose_reload_is_held_up_lags_alone_and_holds_stored_back(ferry, source, cleanup):
    create_numbers(source)
    create_numbers(source, "other")
    agent = Agent()
    cleanup.callback(agent.close)
    ferry.config["dogstatsd"] = {"url": agent.url, "interval": "200ms"}
    ferry.follow()
    wait_until_current(ferry)
    with idle_writer(source) as begin_after:
        begin_after(RETYPE, "UPDATE t SET v = 'new'")
        position = wait_until_received(ferry, source)
        wait_for_lag(ferry)
        wait_for(lambda: table_status(ferry, "other")["lag_seconds"] == 0, "the other not to lag")
        assert "open transactions" in table_status(ferry)["behind"]
        status = source_status(ferry)
        assert status["lag_seconds"] > 2
        assert source.value(f"SELECT '{status['stored']}'::pg_lsn < '{position}'")
        assert metric(ferry, "lag_seconds") > 2 and metric(ferry, "table_lag_seconds") > 2
        wait_for(lambda: max(agent.values("table_lag_seconds")) > 2, "the lag in DogStatsD")
    wait_until_current(ferry)
    ferry.wait_until_equal("t", timeout=0)


def test_a_resync_that_is_held_up_is_no_lag_while_changes_flow(ferry, source):
    create_numbers(source)
    process = ferry.follow()
    with idle_writer(source) as begin_after:
        begin_after()
        ferry.command("resync", "t")
        process.wait_for_log("the load waits")
        source.run("UPDATE t SET v = 1")
        ferry.wait_until_equal("t")
        wait_until_current(ferry)


@pytest.mark.parametrize("change", [
    f"{RETYPE}; UPDATE t SET v = 'new'", "ALTER TABLE t ADD w int DEFAULT 7",
    "ALTER TABLE t ALTER v TYPE int USING v + 1", "TRUNCATE t; INSERT INTO t VALUES (9, 9)"])
def test_stored_passes_a_commit_only_once_it_shows(ferry, source, change):
    create_numbers(source)
    ferry.follow()
    source.run(change)
    position = source.value("SELECT pg_current_wal_lsn()::text")
    wait_for(lambda: source.value(f"SELECT '{ferry.status()['stored']}'::pg_lsn >= '{position}'"),
             "`stored` to pass the change")
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.every_destination
def test_a_frozen_destination_is_silent_and_requests_queue_behind_it(ferry, source, destination):
    create_numbers(source)
    process = ferry.follow()
    wait_until_current(ferry)
    address = ferry.config["listen"]
    with destination.stalled():
        source.run("UPDATE t SET v = 1")
        wait_for(lambda: ferry.report()["destination"]["silent_seconds"], "the silence to show")
        report = ferry.report()
        assert re.fullmatch(r"no reply for \d\d s", report["destination"]["error"])
        assert not report["ready"] and metric(ferry, "destination_up") == 0
        assert table_status(ferry)["state"] == "stalled" and table_status(ferry)["lag_seconds"] > 9

        assert "is queued" in ferry.command("resync", "t")
        assert "stays queued" in ferry.command("pause", "--timeout", "200ms", status=1)
        assert_said(ferry.command("status"), "queued", "resync public.t")
        queued = source_status(ferry)["queued"]
        assert [order["action"] for order in queued] == ["pause", "resync"]
        for order in queued:
            assert request(address, "/api/cancel", {"source": "src", **order})[0] == 200
            assert request(address, "/api/cancel", {"source": "src", **order})[0] == 400
    ferry.command("wait")
    ferry.wait_until_equal("t", timeout=0)
    wait_until_current(ferry)
    assert "reloading" not in process.log and "paused" not in process.log


def test_a_resync_during_a_pause_is_queued_and_can_be_taken_back(ferry, source):
    create_numbers(source)
    create_numbers(source, "u")
    create_numbers(source, "w")
    ferry.follow()
    ferry.command("pause")
    assert_said(ferry.command("resync", "t", "u", "w"), "public.t", "queued", "paused")
    assert [order["table"] for order in source_status(ferry)["queued"]] == ["t", "u", "w"]
    assert_said(ferry.command("resync", "--cancel", "t"), "took back", "public.t")
    assert metric(ferry, "queued_requests") == 2
    ferry.stop()
    assert_said(ferry.command("resync", "--cancel", "w"), "took back", "public.w")
    ferry.command("resume")
    ferry.start()
    ferry.command("wait")
    assert [table["loads"] for table in source_status(ferry)["tables"]] == [0, 1, 0]


def test_tables_follow_a_source_that_is_paused_or_unreachable(ferry, source, source_proxy):
    create_numbers(source)
    ferry.follow()
    for state, begin, end in [
            ("paused", lambda: ferry.command("pause"), lambda: ferry.command("resume")),
            ("stalled", source_proxy.refuse, source_proxy.resume)]:
        wait_until_current(ferry)
        begin()
        wait_for_lag(ferry, above=1)
        assert table_status(ferry)["state"] == state and source_status(ferry)["lag_seconds"] > 1
        assert "its source" in table_status(ferry)["behind"]
        end()
    wait_until_current(ferry)
    assert table_status(ferry)["state"] == "streaming"


def test_a_lag_that_is_not_known_is_not_zero(ferry, source):
    create_numbers(source)
    ferry.follow()
    ferry.command("pause")
    ferry.stop()
    ferry.start()
    wait_for_state(ferry, "paused")
    assert source_status(ferry)["lag_seconds"] is None
    assert "walferry_lag_seconds" not in get(ferry, "/metrics")[1]
    assert_said(ferry.command("status"), "src", "paused", "unknown")


def test_the_stored_progress_is_as_careful(ferry, source):
    create_numbers(source)
    create_numbers(source, "gone")
    ferry.follow()
    source.run("DROP TABLE gone")
    ferry.stop()
    ferry.once()
    source.run("UPDATE t SET v = 1")
    [shown] = json.loads(ferry.command("status", "--json"))["sources"]
    assert [table["state"] for table in shown["tables"]] == ["dropped", "loaded"]
    assert shown["stored"] == shown["checkpoint"] != "0/0"

    process = ferry.start()
    with idle_writer(source) as begin_after:
        begin_after(RETYPE)
        process.wait_for_log("the load waits")
        ferry.stop()
    [shown] = json.loads(ferry.command("status", "--json"))["sources"]
    assert (shown["stored"], shown["lag_seconds"]) == ("0/0", None)


def test_a_gap_stalls_its_own_tables_and_the_advice_names_its_source(ferry, source):
    other = ferry.add_source("other")
    create_numbers(source)
    create_numbers(other)
    process = ferry.follow()
    ferry.command("pause", "src")
    [slot] = source.rows("SELECT slot_name::text FROM pg_replication_slots "
                         "WHERE database = current_database()")[0]
    source.run(f"SELECT pg_drop_replication_slot('{slot}')")
    ferry.command("resume", "src")
    process.wait_for_log(line_with("changes may be missing", "`walferry resync --all --from src`"))
    wait_for_lag(ferry, above=1)
    assert [table_status(ferry, name=name)["state"] for name in ("src", "other")] == [
        "stalled", "streaming"]
    assert_said(ferry.command("check", status=1), "`walferry resync --all --from src`")
    ferry.command("resync", "--all", "--from", "src")
    ferry.command("wait")
    assert [table_status(ferry, name=name)["loads"] for name in ("src", "other")] == [2, 1]


def test_pause_returns_once_its_writes_have_landed(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.follow()
    held = clickhouse_proxy.hold(f"INSERT INTO `{source.name}`")
    source.run("INSERT INTO t VALUES (10, 10)")
    held.wait()
    assert "not paused yet" in ferry.command("pause", "--timeout", "500ms", status=1)
    pause = ferry.spawn("pause", "-c", ferry.config_file)
    assert source_status(ferry)["state"] == "running"
    held.release()
    assert pause.wait() == 0
    ferry.wait_until_equal("t", timeout=0)


def test_pause_waits_for_a_loads_write_too(ferry, source, clickhouse_proxy):
    create_numbers(source)
    held = clickhouse_proxy.hold(f"INSERT INTO `{source.name}`")
    ferry.start()
    held.wait()
    assert "not paused yet" in ferry.command("pause", "--timeout", "2s", status=1)
    held.release()
    ferry.command("pause")
    assert table_status(ferry)["state"] == "paused"


def test_rows_in_the_overlay_are_no_lag_and_make_a_steady_rate(ferry, source):
    create_numbers(source)
    ferry.config["destination"]["fresh"] = True
    ferry.follow()

    def points():
        return json.loads(get(ferry, "/api/history")[1])

    with writing(source, "UPDATE t SET v = {n} WHERE id = 1"):
        wait_for(lambda: metric(ferry, "rows_pushed_total") > 3, "the first durable write")
        first = len(points()) + 1
        wait_for(lambda: len(points()) > first + 10, "ten more seconds")
        assert all(point["pushed_per_second"] > 0 for point in points()[first:])
        assert ferry.report()["pushed_per_second"] > 0

    ferry.config["destination"]["sync_interval"] = "1h"
    ferry.stop()
    ferry.start()
    ferry.command("wait")

    def is_current_with_a_row_in_the_overlay():
        source.run("INSERT INTO t SELECT max(id) + 1 FROM t")
        ferry.wait_until_equal("t")
        wait_until_current(ferry)
        return ferry.report()["destination"]["buffered_bytes"] > 0

    # The writes that closely follow a `wait` are still hurried.
    wait_for(is_current_with_a_row_in_the_overlay, "a row that is not written at once")


def test_new_tables_and_a_small_limit_on_the_slot_raise_no_alarm(ferry, new_postgres):
    source = ferry.add_source("src", server=new_postgres({"max_slot_wal_keep_size": "64MB"}))
    create_numbers(source)
    process = ferry.follow()

    def all_stream():
        status = source_status(ferry)
        assert not [table for table in status["tables"] if table["error"]]
        assert (status["slot"] or {}).get("seconds_until_lost") is None
        return [table["state"] for table in status["tables"]] == 41 * ["streaming"]

    with writing(source, "UPDATE t SET v = {n}"):
        for number in range(40):
            source.run(f"CREATE TABLE t{number} (id int PRIMARY KEY)")
            all_stream()
        wait_for(all_stream, "the new tables")
        before = source_status(ferry)["slot"]["safe_wal_size"]
        wait_for(lambda: source_status(ferry)["slot"]["safe_wal_size"] < before, "less headroom")
        assert all_stream()
    assert not re.search(line_with("error"), process.log)


@pytest.mark.parametrize("restart", [RETYPE, "VACUUM FULL t"])
def test_a_load_that_starts_over_shows_its_own_figures(ferry, source, clickhouse_proxy, restart):
    create_numbers(source, rows=20_000)
    ferry.config["load"].update(rows_per_range=2000, threads=1)
    held = clickhouse_proxy.hold(f"INSERT INTO `{source.name}`", skip=3)
    ferry.start()
    held.wait()

    def has_figures():
        table = table_status(ferry)
        if not 0 < table["load_rows"] == table["rows_loaded"]:
            raise NotYet(f"its status is {table}")
        return True

    wait_for(has_figures, "the first ranges")
    source.run(restart)
    held.release()
    ferry.command("wait")
    table = table_status(ferry)
    assert table["rows_loaded"] > table["load_rows"] == 20_000
