"""PostgreSQL restarts under writes. walferry neither holds it up nor loses a row."""

import re
import time

import pytest

from tests.drills.probes import create_flood_table, loads, wait_until_flowing
from tests.integration.helpers import MIB, scaled
from tests.support.system import wait_for

ROWS = scaled(80, 1580)
# How each shutdown goes, and the seconds until the next start.
RESTARTS = scaled([("fast", 0), ("immediate", 0)],
                  [(mode, pause) for pause in (0, 1.3, 4.6) for mode in ("fast", "immediate")])


def seconds_to_stop(server, mode):
    began = time.monotonic()
    server.stop(mode)
    return time.monotonic() - began


def accepting_since(server):
    return float(re.findall(r"(?m)^([\d.]+) .*ready to accept conn", server.process.log)[-1])


@pytest.mark.every_destination
@pytest.mark.default_settings
@pytest.mark.tight
def test_postgres_restarts(ferry, new_postgres, new_traffic, figures):
    server = new_postgres({"log_line_prefix": "%n "})
    traffic = new_traffic(ferry.add_source("src", server=server))
    ferry.follow()
    traffic.start(until=ROWS)
    shutdowns, recoveries = [], []
    for number, (mode, pause) in enumerate(RESTARTS, 1):
        traffic.wait_for_commits(ROWS * number // (len(RESTARTS) + 1))
        shutdowns.append(seconds_to_stop(server, mode))
        time.sleep(pause)
        server.start()
        # On a slow machine the application may be done by now.
        traffic.stop()
        traffic.start(until=max(ROWS, len(traffic.committed) + 10))
        recoveries.append(wait_until_flowing(ferry, traffic) - accepting_since(server))
    traffic.wait_for_commits(ROWS)
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
    figures.note("numbered rows", len(traffic.committed))
    figures.deadline("slowest return to flowing", max(recoveries), 2)
    figures.deadline("slowest shutdown", max(shutdowns), 5)


def follow_without_timeouts(ferry, source):
    """None comes to the rescue, so a shutdown that waited would wait for good."""
    create_flood_table(source)
    ferry.config["stream"] |= {"buffer": "4MiB", "timeout": "1h"}
    ferry.config["destination"]["timeout"] = "1h"
    source.admin(f"ALTER DATABASE {source.name} SET wal_sender_timeout = '1h'")
    return ferry.follow()


def fill_the_buffer(ferry, source):
    source.run("INSERT INTO flood SELECT generate_series(1, 150), repeat('x', 200000)")
    wait_for(lambda: ferry.report()["destination"]["buffered_bytes"] >= 4 * MIB,
             "the buffer to fill")


@pytest.mark.every_destination
@pytest.mark.parametrize("buffer", ["has room", "is full"])
@pytest.mark.tight
def test_a_fast_shutdown_does_not_wait_for_a_stalled_destination(
        ferry, source, traffic, destination, figures, buffer):
    follow_without_timeouts(ferry, source)
    traffic.start()
    with destination.stalled():
        traffic.wait_for_more()
        if buffer == "is full":
            fill_the_buffer(ferry, source)
        figures.deadline("shutdown", seconds_to_stop(source.server, "fast"), 5)
        source.server.start()
        traffic.wait_for_more()
    traffic.assert_copied(ferry)
    ferry.wait_until_equal("flood")
    assert loads(ferry) == 1


@pytest.mark.tight
def test_a_fast_shutdown_does_not_wait_for_a_stream_that_began_since_the_slot_was_looked_at(
        ferry, source, source_proxy, destination, figures):
    process = follow_without_timeouts(ferry, source)
    # Once rows flow, only the watcher looks at the slot.
    source.run("INSERT INTO flood VALUES (0)")
    ferry.wait_until_equal("flood")
    process.wait_for_log("streaming from")
    look = source_proxy.hold("FROM pg_replication_slots s", times=1)
    look.wait()
    source.admin("SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots "
                 "WHERE database = current_database()")
    wait_for(lambda: process.log.count("streaming from") == 2, "another stream")
    with destination.stalled():
        fill_the_buffer(ferry, source)
        figures.deadline("shutdown", seconds_to_stop(source.server, "fast"), 5)
        source.server.start()
    look.release()
    ferry.wait_until_equal("flood")
