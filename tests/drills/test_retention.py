"""The slot retains no log while only other things are written."""

import pytest

from tests.drills.probes import log_position, slot_value
from tests.integration.helpers import MIB, scaled
from tests.support.system import wait_for

RETAINED = "pg_current_wal_flush_lsn() - restart_lsn"


@pytest.mark.parametrize("where", ["another database", "an unpublished table"])
def test_retained_wal_falls_back(ferry, source, traffic, cleanup, figures, where):
    ferry.configure(tables=["t"])
    ferry.follow()
    traffic.start()
    traffic.wait_for_more()
    traffic.assert_copied(ferry)
    noisy = source
    if where == "another database":
        noisy = source.server.create_database(f"{ferry.name}_noisy")
        cleanup.callback(noisy.drop)
    noisy.run("CREATE TABLE noise (pad text)", "ALTER TABLE noise ALTER pad SET STORAGE PLAIN")
    began = log_position(source)

    def released(position):
        source.admin("CHECKPOINT")
        return slot_value(source, f"restart_lsn >= '{position}'")

    for _ in range(scaled(2, 5)):
        noisy.run("TRUNCATE noise", "INSERT INTO noise SELECT repeat('x', 4000) "
                  f"FROM generate_series(1, {scaled(4000, 16_000)})")
        written = log_position(source)
        wait_for(lambda: released(written), "the slot to release the log")
    retained = float(slot_value(source, RETAINED))
    figures.note("written", float(source.value(f"SELECT '{written}'::pg_lsn - '{began}'")) / MIB,
                 "MiB")
    figures.note("retained at the end", retained / 1024, "KiB")
    assert retained < MIB

    traffic.start()
    traffic.wait_for_more()
    traffic.assert_copied(ferry)
