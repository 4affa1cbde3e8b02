"""The primary dies, and a standby that has the slot takes its place."""

import time

import pytest

from tests.drills import standbys
from tests.drills.probes import loads, wait_until_flowing
from tests.integration.helpers import assert_said, scaled
from tests.support.system import LOOPBACK

pytestmark = pytest.mark.postgres_at_least(17)


@pytest.mark.parametrize("shutdown", ["fast", "immediate"])
@pytest.mark.tight
def test_a_failover_with_synchronized_slots_needs_no_reload(
        ferry, new_postgres, new_traffic, move_source, figures, shutdown):
    primary = new_postgres()
    source = ferry.add_source("src", server=primary)
    traffic = new_traffic(source)
    standby = standbys.make_standby(new_postgres, primary, sync_replication_slots="on")
    # The standby comes first, so it has to be passed over until it is promoted.
    url = source.url.replace("@", f"@{LOOPBACK}:{standby.port},")
    ferry.configure(url=url)
    traffic.url = f"{url}?target_session_attrs=primary"

    advice = ferry.command("check")
    assert_said(advice, "ALTER SYSTEM SET synchronized_standby_slots")
    assert_said(advice, "sync_replication_slots", "hot_standby_feedback", "primary_slot_name")
    # With a synchronous standby, the application loses no commit either.
    standbys.set_live(primary, synchronized_standby_slots=standbys.NAME,
                      synchronous_standby_names=standbys.NAME)
    assert "SET synchronized_standby_slots" not in ferry.command("check")

    traffic.start()
    ferry.follow()
    standbys.wait_until_slot_synced(standby, source)
    traffic.wait_for_more(scaled(15, 300))
    primary.stop(shutdown)
    standby.admin("SELECT pg_promote()")
    promoted = time.time()
    move_source(standby)
    figures.deadline("flowing again after", wait_until_flowing(ferry, traffic) - promoted, 5)
    traffic.wait_for_more(scaled(15, 100))
    ferry.sync()
    ferry.kill()
    ferry.start()
    traffic.wait_for_more()
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
