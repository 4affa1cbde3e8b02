"""The destination fails for a while. The slot keeps the changes, and memory does not."""

import time
from contextlib import contextmanager

import pytest

from tests.bigquery.client import ALWAYS
from tests.bigquery.helpers import ROWS, has_confirmed
from tests.drills.probes import create_flood_table, loads, wait_until_flowing, wait_until_ready
from tests.integration.helpers import INSERT_INTO, MIB, scaled, wait_until_received
from tests.support.clickhouse import quote
from tests.support.release import clickhouse_has
from tests.support.system import wait_for

BUFFER_MIB = 4
FLOOD_ROWS, FLOOD_WIDTH = scaled(512, 1024), MIB // 4
# The long form outlasts the 30 s after which a table's own trouble costs it a reload.
SECONDS = scaled(2, 35)


def _data_tables(ferry):
    return [quote(*ferry.table(name)) for name in ("t", "flood")]


@contextmanager
def _with_setting(clickhouse, tables, name, value):
    clickhouse.run(*(f"ALTER TABLE {table} MODIFY SETTING {name} = {value}" for table in tables))
    yield
    clickhouse.run(*(f"ALTER TABLE {table} RESET SETTING {name}" for table in tables))


@contextmanager
def killed(ferry, wire):
    ferry.destination.kill()
    yield
    ferry.destination.start()


def frozen(ferry, wire):
    return ferry.destination.stalled()


def too_many_parts(ferry, wire):
    """Only for rows: progress can still be stored, so nothing but the ledger holds the slot."""
    return _with_setting(ferry.destination, _data_tables(ferry), "parts_to_throw_insert", 1)


def out_of_disk(ferry, wire):
    state = quote(ferry.config["destination"]["state_database"], "state")
    return _with_setting(ferry.destination, [*_data_tables(ferry), state],
                         "min_free_disk_bytes_to_perform_insert", 1 << 60)


@contextmanager
def replies_lost(ferry, wire):
    traps = [wire.proxies["url"].drop_reply(INSERT_INTO.format(ferry.table(name)), times=None)
             for name in ("t", "flood")]
    yield
    for trap in traps:
        trap.release()


@contextmanager
def unreachable(ferry, wire):
    wire.refuse()
    yield
    wire.resume()


@contextmanager
def _failing_appends(stand_in, action, code):
    stand_in.inject("append", action, match=ROWS, code=code, times=ALWAYS)
    yield
    stand_in.clear_faults()


def out_of_quota(ferry, wire):
    return _failing_appends(ferry.destination.stand_in, "fail", "RESOURCE_EXHAUSTED")


def acknowledgements_lost(ferry, wire):
    return _failing_appends(ferry.destination.stand_in, "store_and_drop", "UNAVAILABLE")


OUTAGES = {
    "clickhouse": [killed, frozen, too_many_parts, replies_lost,
                   *([out_of_disk] if clickhouse_has("25.8") else [])],
    "fresh": [killed, frozen, too_many_parts],
    "stand_in": [unreachable, frozen, out_of_quota, acknowledgements_lost],
}


@pytest.mark.parametrize("destination, outage", [
    (name, outage) for name in OUTAGES for outage in OUTAGES[name]], indirect=["destination"])
def test_an_outage(ferry, source, traffic, wire, figures, outage):
    create_flood_table(source)
    source.run("INSERT INTO flood VALUES (0)")
    # A table that nobody writes to never fails, and says nothing about the destination by that.
    source.run("CREATE TABLE idle (id int PRIMARY KEY)")
    ferry.once()
    ferry.config["stream"]["buffer"] = f"{BUFFER_MIB}MiB"
    ferry.config["destination"]["timeout"] = scaled("4s", "10s")
    process = ferry.start()
    traffic.start()
    wait_until_flowing(ferry, traffic)
    process.wait_for_log("streaming from")
    memory_before, sessions = process.peak_memory(), process.log.count("streaming from")

    with outage(ferry, wire):
        began, connections_before = time.monotonic(), wire.connections
        traffic.wait_for_more(2)
        unstored = wait_until_received(ferry, source)
        source.run(f"INSERT INTO flood SELECT generate_series(1, {FLOOD_ROWS}), "
                   f"repeat('x', {FLOOD_WIDTH})")
        wait_for(lambda: ferry.report()["destination"]["buffered_bytes"] >= BUFFER_MIB * MIB,
                 "the buffer to fill")
        wait_until_ready(ferry, False)
        time.sleep(max(began + SECONDS - time.monotonic(), 0))
        assert not has_confirmed(source, unstored)
        assert process.log.count("streaming from") == sessions, "it reconnected to the source"
        took = time.monotonic() - began
        connection_rate = (wire.connections - connections_before) / took
        retry_rate = sum(table["retries"] for table in ferry.status()["tables"]) / took

    ended = time.time()
    figures.note("flowing again after", wait_until_flowing(ferry, traffic) - ended, "s")
    traffic.assert_copied(ferry)
    ferry.sync()
    wait_until_ready(ferry)
    assert ferry.destination.count(ferry.table("flood")) == FLOOD_ROWS + 1
    assert loads(ferry) == loads(ferry, "flood") == 1
    growth = (process.peak_memory() - memory_before) / MIB
    figures.note("backlog", FLOOD_ROWS * FLOOD_WIDTH // MIB, "MiB")
    figures.note("memory grew by", growth, "MiB")
    figures.note("connections a second", connection_rate)
    figures.note("retries a second", retry_rate)
    assert growth < 64
    # The first retries come quickly, and weigh more in a short outage.
    assert max(connection_rate, retry_rate) < scaled(20, 10)


def test_inserts_slow_down_while_parts_pile_up(ferry, traffic, clickhouse, clickhouse_proxy,
                                               figures):
    budget, seconds, burst = 20, scaled(3, 20), 8
    ferry.config["destination"]["inserts_per_second"] = budget
    ferry.follow()
    traffic.per_second = 2 * budget
    traffic.start()
    traffic.wait_for_more()
    table = quote(*ferry.table("t"))

    def active_parts():
        return ferry.report()["destination"]["active_parts"]

    # Rows below the floor, which no reader sees, each in a part of its own.
    clickhouse.run(f"SYSTEM STOP MERGES {table}",
                   f"INSERT INTO {table} (id, _version) SELECT number, 0 FROM numbers(300) "
                   "SETTINGS max_block_size = 1, min_insert_block_size_rows = 0, "
                   "min_insert_block_size_bytes = 0")
    wait_for(lambda: active_parts() >= 300, "walferry to see the parts")
    began = time.monotonic()
    inserts = clickhouse_proxy.count(INSERT_INTO.format(ferry.table("t")))
    time.sleep(seconds)
    made, took = inserts.seen, time.monotonic() - began
    figures.note(f"inserts a second, of {budget}, at 300 parts", made / took)
    # Three times the healthy number of parts leaves a ninth of the budget.
    assert made <= burst + 1 + took * budget / 9

    clickhouse.run(f"SYSTEM START MERGES {table}")
    wait_for(lambda: active_parts() < 100, "the parts to be merged")
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
