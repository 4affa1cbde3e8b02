"""The benchmark must notice wrong data and missed targets, and record only what it measured."""

import pytest

from bench import orders, report
from bench.figures import Baseline, Figure, Outcome, at_most, ratio_at_least, under
from bench.traffic import Traffic, percentile, poll_lags, writing
from tests.support.clickhouse import quote
from tests.support.system import ROOT


@pytest.mark.parametrize("target, value, met", [
    (at_most(200), 200, True), (at_most(200), 201, False), (under(200), 200, False),
    (ratio_at_least(1.5), 4, True), (ratio_at_least(1.5), 4.1, False),
])
def test_a_missed_target_fails_the_run(target, value, met):
    outcomes = [Outcome("load", [Figure("Time", value, "s", target, Baseline("theirs", 6))])]
    assert outcomes[0].passed == met
    assert ("MISSED" not in report.as_text(outcomes)) == met


def test_recording_keeps_other_scenarios_of_the_same_machine_only():
    def record(page, scenario, value, machine):
        outcome = Outcome(scenario, [Figure("Time", value, "s")])
        return report.recorded(page, [outcome], machine, ["load", "lag"])

    def results(page):
        return [line.split(" | ")[:3] for line in page.splitlines() if " | Time | " in line]

    page = (ROOT / "docs/performance.md").read_text()
    method = page[page.index("## Method"):]
    page = record(record(record(page, "lag", 1, "one"), "load", 2, "one"), "load", 3, "one")
    assert results(page) == [["| load", "Time", "3.00 s"], ["| lag", "Time", "1.00 s"]]
    assert results(record(page, "lag", 4, "another")) == [["| lag", "Time", "4.00 s"]]
    assert page.endswith(method)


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
        with pytest.raises(orders.WrongData):
            orders.check(source, clickhouse, copy)


def test_every_written_row_gets_one_lag(ferry, source, clickhouse):
    orders.create(source)
    orders.fill(source, 5)
    walferry = ferry.follow()
    traffic = Traffic(commits_per_second=2, seconds=2, rows_per_commit=3, after_id=5)
    with writing([source], traffic):
        lags = poll_lags(clickhouse, orders.view(ferry.table("orders")), traffic, pause=0.05,
                         check=walferry.check_running)
    assert source.value("SELECT count(*) FROM orders") == 17
    assert len(lags) == 12 and min(lags) > 0
