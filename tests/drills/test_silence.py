"""A connection passes nothing any more, not even a hang-up. Only a timeout can tell."""

import time
from contextlib import contextmanager

import pytest

from tests.bigquery.helpers import ROWS, wait_for_count
from tests.drills.probes import loads, wait_until_flowing
from tests.integration.helpers import INSERT_INTO, create_numbers, scaled
from tests.support.system import wait_for

TIMEOUT = scaled(3, 5)
ROUNDS = scaled(1, 3)
HELD_TABLES = ("t", "emptied")


@pytest.fixture
def impatient(ferry, traffic):
    """Loads, and sets short timeouts for the runs that follow."""
    def load():
        traffic.start()
        ferry.once()
        for section in ("stream", "destination"):
            ferry.config[section]["timeout"] = f"{TIMEOUT}s"

    return load


@pytest.mark.every_destination
@pytest.mark.parametrize("side", ["source_proxy", "wire"])
def test_the_open_connections_go_silent(request, ferry, traffic, impatient, figures, side):
    connections = request.getfixturevalue(side)
    impatient()
    ferry.start()
    silences = []
    for _ in range(ROUNDS):
        traffic.wait_for_more()
        wait_until_flowing(ferry, traffic)
        connections.silence()
        began = time.time()
        traffic.wait_for_more(2)
        silences.append(wait_until_flowing(ferry, traffic) - began)
        ferry.sync()
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
    # Each idle connection that is tried in turn can cost one timeout.
    figures.deadline(f"longest gap, with a timeout of {TIMEOUT} s", max(silences), 4 * TIMEOUT)


def test_the_connection_with_the_lock_goes_silent_before_it_streams(
        ferry, source_proxy, traffic, impatient):
    impatient()
    # wal_sender_timeout does not cover this connection yet.
    start = source_proxy.hold("START_REPLICATION", times=1)
    ferry.start()
    start.wait()
    source_proxy.silence()
    wait_until_flowing(ferry, traffic)
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1


# Each of these holds one write to each of two tables, yields a wait for that, and delivers them.
@contextmanager
def held_inserts(ferry, wire):
    proxy = wire.proxies["url"]
    traps = [proxy.hold(INSERT_INTO.format(ferry.table(name)), times=1) for name in HELD_TABLES]
    yield lambda: [trap.wait() for trap in traps]
    for trap in traps:
        trap.release()
    wait_for(lambda: proxy.lost_replies == len(traps), "the late inserts")


@contextmanager
def held_appends(ferry, wire):
    stand_in = ferry.destination.stand_in
    for name in HELD_TABLES:
        stand_in.inject("append", "hold", match=ROWS + name)
    yield lambda: wait_for_count(stand_in, "faults", len(HELD_TABLES))
    appends = stand_in.counters()["appends"]
    stand_in.clear_faults()
    wait_for_count(stand_in, "appends", appends + len(HELD_TABLES))


@pytest.mark.parametrize("destination, held", [
    ("clickhouse", held_inserts), ("fresh", held_inserts), ("stand_in", held_appends),
], indirect=["destination"])
def test_an_insert_is_delivered_long_after_its_retry(ferry, source, traffic, wire, impatient, held):
    create_numbers(source, "emptied")
    impatient()
    ferry.start()
    wait_until_flowing(ferry, traffic)
    with held(ferry, wire) as wait_until_held:
        source.run("INSERT INTO emptied VALUES (4)")
        wait_until_held()
        source.run("TRUNCATE emptied; INSERT INTO emptied VALUES (5)")
        # By now the held rows have been updated and deleted, and in the long form merged away.
        traffic.wait_for_more(scaled(30, 400))
        traffic.assert_copied(ferry)
        ferry.wait_until_equal("emptied")
        ferry.stop()
    assert ferry.rows("emptied") == [(5, 0)]
    ferry.start()
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
