"""Past max_retained_wal the slot is given up, and the tables are loaded again later."""

import pytest

from tests.integration.helpers import assert_said, create_numbers, line_with, writing
from tests.integration.watching import get, metric, request
from tests.support.system import wait_for

# About 32 MiB of WAL.
NOISE = "CREATE TABLE noise AS SELECT repeat('x', 500) FROM generate_series(1, 60000)"


def test_the_slot_is_given_up_while_the_destination_is_down(ferry, new_postgres, new_clickhouse):
    # Servers of its own: every database's writes count as retained WAL.
    source = ferry.add_source("src", server=new_postgres(), max_retained_wal="16MiB", tables=["t"])
    destination = ferry.destination = new_clickhouse()
    ferry.config["destination"]["url"] = destination.url
    create_numbers(source)
    process = ferry.follow()
    destination.kill()
    with writing(source, "UPDATE t SET v = {n} WHERE id = 2"):
        source.run("DELETE FROM t WHERE id = 1", NOISE)
        process.wait_for_log(line_with("src", "gave up", "max_retained_wal"))
        assert not source.slots()
        source.run("INSERT INTO t VALUES (4)")
        destination.start()
        wait_for(source.slots, "a new slot")
    ferry.wait_until_equal("t")
    ferry.stop()


@pytest.mark.parametrize("limit", [None, "16MiB"])
def test_a_start_in_an_outage_guards_the_source_until_it_ends(ferry, new_postgres, clickhouse_proxy,
                                                              limit):
    source = ferry.add_source("src", server=new_postgres(), tables=["t"])
    if limit:
        ferry.configure(max_retained_wal=limit)
    create_numbers(source)
    ferry.once()
    clickhouse_proxy.refuse()
    assert_said(ferry.once(status=1), "ClickHouse")
    process = ferry.start()
    process.wait_for_log(line_with("error", "ClickHouse", "watching the slots"))
    source.run("DELETE FROM t WHERE id = 1", NOISE)
    if limit:
        process.wait_for_log(line_with("src", "gave up", "max_retained_wal"))
    else:
        wait_for(lambda: metric(ferry, "slot_retained_bytes") > 16 << 20, "the WAL to show")
    assert metric(ferry, "destination_up") == 0
    assert "yet to read its tables" in request(ferry.config["listen"], "/api/resync", {
        "source": "src", "schema": "public", "table": "t"})[1]
    assert get(ferry, "/readyz")[0] == 503
    clickhouse_proxy.resume()
    ferry.wait_until_equal("t")
    wait_for(lambda: get(ferry, "/readyz")[0] == 200, "it to be ready")
    assert ("loading into" in process.log) == bool(limit)
    ferry.stop()


def test_a_first_start_does_not_wait_for_the_destination(ferry, source, clickhouse_proxy):
    create_numbers(source)
    clickhouse_proxy.refuse()
    assert_said(ferry.command("run", status=1), "error", "ClickHouse")


def test_a_slot_that_keeps_up_is_not_given_up_for_an_open_transaction(ferry, new_postgres):
    source = ferry.add_source("src", server=new_postgres(), tables=["t"])
    create_numbers(source)
    ferry.follow()
    with source.connect() as idle:
        idle.execute("BEGIN; UPDATE t SET v = 1")
        source.run(NOISE)
        ferry.sync()
        ferry.stop()
        ferry.configure(max_retained_wal="16MiB")
        process = ferry.start()
        for number in range(2):
            source.run(f"INSERT INTO t VALUES ({10 + number})")
            written = source.value("SELECT pg_current_wal_flush_lsn()::text")
            wait_for(lambda: (slot := ferry.status()["slot"]) and source.value(
                f"SELECT '{slot['server_position']}'::pg_lsn >= '{written}'"), "another look")
        assert metric(ferry, "slot_retained_bytes") > 16 << 20
        idle.execute("COMMIT")
    ferry.wait_until_equal("t")
    assert "gave up" not in process.log
