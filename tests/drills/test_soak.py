"""Writes, DDL and reconnections, over and over. Nothing that walferry keeps may go on growing."""

import os
import statistics
import time

import pytest

from tests.drills.probes import loads
from tests.integration.helpers import MIB, create_numbers, scaled

SECONDS = scaled(12, 1800)
SECONDS_BETWEEN_EVENTS = scaled(0.4, 5)
# The most that a gauge's median may rise from the second quarter of the run to the last.
ALLOWED_RISE = {"MiB resident": scaled(24, 8), "active parts": 10, "open files": 8}


def events(source):
    """Endless. Each step does one thing besides the steady writes."""
    while True:
        for statement in ("UPDATE subject SET v = v + 1", "ALTER TABLE subject ADD w int DEFAULT 1",
                          "TRUNCATE subject; INSERT INTO subject SELECT generate_series(1, 2000)",
                          "ALTER TABLE subject DROP w", "ALTER TABLE subject ALTER v TYPE bigint",
                          "SELECT pg_terminate_backend(active_pid) FROM pg_replication_slots "
                          "WHERE database = current_database()",
                          "ALTER TABLE subject ALTER v TYPE int"):
            source.run(statement)
            yield


def read_gauges(process, clickhouse, ferry):
    return {"MiB resident": process.memory() / MIB,
            "active parts": clickhouse.value("SELECT count() FROM system.parts WHERE active "
                                             f"AND startsWith(database, '{ferry.name}')"),
            "open files": len(os.listdir(f"/proc/{process.pid}/fd"))}


@pytest.mark.soak
@pytest.mark.default_settings
def test_memory_and_parts_stay_flat(ferry, source, traffic, clickhouse, figures):
    create_numbers(source, "subject", 2000)
    process = ferry.follow()
    traffic.start()
    samples, steps, began = [], events(source), time.monotonic()
    while time.monotonic() < began + SECONDS or len(samples) < 8:
        next(steps)
        time.sleep(SECONDS_BETWEEN_EVENTS)
        samples.append(read_gauges(process, clickhouse, ferry))
    figures.note("minutes", (time.monotonic() - began) / 60)
    traffic.assert_copied(ferry)
    ferry.wait_until_equal("subject")
    assert loads(ferry) == 1

    figures.note("transactions", len(traffic.committed))
    figures.note("reloads", loads(ferry, "subject") - 1)
    quarter = len(samples) // 4
    for name, allowed in ALLOWED_RISE.items():
        early, late = (statistics.median(sample[name] for sample in part)
                       for part in (samples[quarter:2 * quarter], samples[-quarter:]))
        peak = max(sample[name] for sample in samples)
        figures.note(name, f"{early:.1f} early, {late:.1f} late, {peak:.1f} at most")
        assert late <= early + allowed, f"{name} rose from {early:.1f} to {late:.1f}"
