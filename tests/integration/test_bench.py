"""The benchmark must notice wrong data and missed targets, and record only what it measured."""

import pytest

from bench import bare_loop, checksum, manual, orders, report, results_file, series
from bench.checksum import WrongData
from bench.figures import (Baseline, Figure, Outcome, Reading, at_most, ratio_at_least,
                           times_at_most, under)
from bench.neighbours import BusyTables
from bench.poller import percentile, poll_lags
from bench.traffic import Traffic, writing
from tests.support.clickhouse import quote
from tests.support.system import ROOT


@pytest.mark.parametrize("target, value, met", [
    (at_most(200), 200, True), (at_most(200), 201, False), (under(200), 200, False),
    (ratio_at_least(1.5), 4, True), (ratio_at_least(1.5), 4.1, False),
    (times_at_most(2), 12, True), (times_at_most(2), 12.1, False),
])
def test_a_missed_target_fails_the_run(target, value, met):
    outcomes = [Outcome("load", [Figure("Time", value, "s", target, Baseline("theirs", 6))])]
    assert outcomes[0].passed == met
    assert ("MISSED" not in report.as_text(outcomes)) == met


def test_recording_keeps_other_scenarios_of_the_same_machine_only():
    def outcome(scenario, value):
        return Outcome(scenario, [Figure("Time", value, "s", at_most(2), Baseline("theirs", 6)),
                                  Reading("times", scenario, {"Seconds": value})])

    order = ["load", "lag"]
    earlier = results_file.as_json([outcome("lag", 1), outcome("load", 2)], "one", scale=1)
    latest = [outcome("load", 3)]
    assert results_file.merged(earlier, latest, "one", order) == [*latest, outcome("lag", 1)]
    assert results_file.merged(earlier, latest, "another", order) == latest


def test_the_manual_shows_the_given_results_and_no_others():
    names = [series.LAG_BY_SETTING, series.LAG_BY_RATE, series.OLD_VERSIONS]
    readings = [Reading(name, f"line of {name}", {"Seconds": 7}) for name in names]
    blank = manual.recorded((ROOT / "docs/performance.md").read_text(), [], "one")
    page = manual.recorded(blank, [Outcome("lag", [Figure("Time", 3, "s"), *readings])], "one")

    assert "| lag | Time | 3.00 s |" in page
    for name in names:
        assert f"(performance/{name}.png)" in page and f"| line of {name} | 7.00 |" in page
    assert manual.recorded(page, [], "one") == blank
    assert ".png" not in blank and "## Method" in blank
    with pytest.raises(ValueError, match="no block for unknown"):
        manual.recorded(page, [Outcome("lag", [Reading("unknown", "line", {})])], "one")


def test_percentiles_are_by_nearest_rank():
    assert [percentile(range(200, 0, -1), percent) for percent in (50, 99, 100)] == [100, 198, 200]


def test_the_checksum_notices_any_one_difference(ferry, source, clickhouse):
    orders.create(source)
    orders.fill(source, 100, per_transaction=30)
    ferry.once()
    view = orders.view(ferry.table("orders"))
    orders.check(source, clickhouse, view)

    changes = {"id": "-id", "customer_id": "customer_id + 1", "status": "'lost'",
               "amount": "amount + toDecimal64('0.01', 2)",
               "created_at": "addMicroseconds(created_at, 1)"}
    copies = [f"(SELECT * REPLACE ({value} AS {quote(column)}) FROM "
              f"(SELECT * FROM {view} WHERE id = 7) UNION ALL SELECT * FROM {view} WHERE id != 7)"
              for column, value in changes.items()]
    for copy in [*copies, f"{view} WHERE id != 7"]:
        with pytest.raises(WrongData):
            orders.check(source, clickhouse, copy)


def test_the_checksum_tells_null_from_empty(ferry, source, clickhouse):
    source.run("CREATE TABLE notes (id int PRIMARY KEY, body text)",
               "INSERT INTO notes VALUES (1, NULL), (2, '')")
    ferry.once()
    view = orders.view(ferry.table("notes"))
    checksum.check(source, "notes", clickhouse, view)
    with pytest.raises(WrongData):
        checksum.check(source, "notes", clickhouse,
                       f"(SELECT id, ifNull(body, '') AS body FROM {view})")


def test_every_commit_gets_one_lag_that_includes_its_wait(ferry, source, clickhouse):
    orders.create(source)
    orders.fill(source, 5)
    ferry.config["destination"]["sync_interval"] = "500ms"
    walferry = ferry.follow()
    traffic = Traffic(commits_per_second=2, seconds=2, rows_per_commit=3, after_id=5)
    with writing([source], traffic) as pace:
        lags = poll_lags(clickhouse, orders.view(ferry.table("orders")), traffic, least_pause=0.05,
                         check=walferry.check_running)
    assert source.value("SELECT count(*) FROM orders") == 17
    assert len(lags.to_query) == 4 and max(lags.to_answer) >= 500
    assert all(asked < answered for asked, answered in zip(lags.to_query, lags.to_answer))
    assert pace.taken >= 1.5


def test_each_busy_table_gets_two_rows_a_second(source):
    others = BusyTables(3)
    others.create(source)
    with others.busy(source, seconds=1):
        pass
    assert [source.value(f"SELECT count(*) FROM {table}") for table in others.tables] == [2, 2, 2]


def test_the_bare_loop_writes_the_same_rows_as_the_application(clickhouse, cleanup):
    cleanup.callback(clickhouse.drop_database, "bare")
    baseline = bare_loop.median_lag(clickhouse, Traffic(5, 2, after_id=7), ["other"])
    assert clickhouse.rows("SELECT min(id), max(id), count() FROM bare.orders") == [(8, 17, 10)]
    assert clickhouse.value("SELECT count() FROM bare.other") == 4 and baseline.value > 0


def test_a_row_that_never_arrives_is_wrong_data(ferry, source, clickhouse):
    orders.create(source)
    ferry.once()
    with pytest.raises(WrongData, match="order 1 never arrived"):
        poll_lags(clickhouse, orders.view(ferry.table("orders")), Traffic(1, 1), patience=0.1,
                  check=lambda: None)
