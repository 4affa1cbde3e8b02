"""walferry reads from a physical standby, and the application writes to the primary."""

import pytest

from tests.drills import standbys
from tests.drills.probes import loads, wait_until_flowing
from tests.integration.helpers import assert_refused, assert_said, create_numbers, line_with, scaled
from tests.support.system import wait_for

from_16 = pytest.mark.postgres_at_least(16)


@pytest.fixture
def source(ferry, new_postgres):
    return ferry.add_source("src", server=new_postgres())


@pytest.fixture
def standby(ferry, source, traffic, new_postgres):
    source.run("CREATE PUBLICATION given FOR TABLE t")
    server = standbys.make_standby(new_postgres, source.server)
    ferry.configure(url=server.url(source.name), publication="given")
    return server


@pytest.fixture
def streaming(ferry, source, traffic, standby):
    traffic.start()
    process = ferry.start()

    def has_slot():
        # The primary would write this record by itself, but only every 15 s.
        source.admin("SELECT pg_log_standby_snapshot()")
        process.check_running()
        return "created the replication slot" in process.log

    wait_for(has_slot, "a slot on the standby")
    process.wait_for_log(line_with("public.t", "loaded"))
    wait_until_flowing(ferry, traffic)


@from_16
def test_either_server_restarts(ferry, source, traffic, standby, streaming):
    for server in [standby, source.server] * scaled(1, 2):
        for mode in ("fast", "immediate"):
            traffic.wait_for_more(scaled(5, 60))
            server.restart(mode)
            wait_until_flowing(ferry, traffic)
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
    ferry.command("verify")
    ferry.command("resync", "t")
    wait_for(lambda: ferry.process.log.count("public.t: loaded") == 2, "the reload")
    ferry.stop()
    ferry.once()


@from_16
def test_a_standby_that_is_still_replaying_after_a_crash_is_waited_for(
        ferry, traffic, standby, streaming):
    traffic.wait_for_more(scaled(30, 100))
    wait_until_flowing(ferry, traffic)
    ferry.stop()
    standby.stop("immediate")
    # It opens at its last restart point, and with this it stays there.
    standby.settings["primary_conninfo"], conninfo = "", standby.settings["primary_conninfo"]
    standby.settings["recovery_min_apply_delay"] = "1h"
    standby.start()
    ferry.start().wait_for_log(line_with("src", "standby", "has not yet replayed"))
    standby.settings |= {"primary_conninfo": conninfo, "recovery_min_apply_delay": 0}
    standby.restart()
    wait_until_flowing(ferry, traffic)
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1


@from_16
def test_the_standby_is_promoted_in_mid_stream(ferry, source, traffic, standby, streaming,
                                               move_source):
    traffic.stop()
    standbys.wait_until_replayed(standby, source)
    source.server.stop()
    standby.admin("SELECT pg_promote()")
    traffic.url = move_source(standby).url
    traffic.start()
    for _ in range(2):
        traffic.wait_for_more(scaled(15, 60))
        ferry.sync()
        ferry.kill()
        ferry.start()
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1


@from_16
def test_a_transaction_on_the_primary_from_before_a_table_was_published_is_waited_for(
        ferry, source, traffic, streaming):
    create_numbers(source, "late")
    with source.connect() as early:
        early.execute("BEGIN; UPDATE late SET v = 1")
        source.run("ALTER PUBLICATION given ADD TABLE late")
        ferry.process.wait_for_log(r"public\.late: (loaded|the load waits)")
        wait_until_flowing(ferry, traffic)
        early.execute("COMMIT")
    ferry.wait_until_equal("late")
    traffic.assert_copied(ferry)


@from_16
def test_what_a_standby_needs_is_said(ferry, source, standby):
    assert "standby" not in ferry.command("check")
    standby.settings["hot_standby_feedback"] = "off"
    standby.restart()
    assert_said(ferry.command("check"), "standby", "ALTER SYSTEM SET hot_standby_feedback = on")

    del ferry.config["sources"]["src"]["publication"]
    output = assert_refused(ferry, "standby", "on the primary", "CREATE PUBLICATION")
    source.run(output[output.index("CREATE PUBLICATION"):].splitlines()[0])
    standbys.wait_until_replayed(standby, source)
    # With the primary gone, the slot is sure to be kept waiting.
    source.server.stop()
    ferry.start().wait_for_log(line_with("src", "pg_log_standby_snapshot", "primary"))
    source.server.start()
    source.admin("SELECT pg_log_standby_snapshot()")
    ferry.wait_until_equal("t")


@pytest.mark.postgres_before(16)
def test_an_older_standby_is_refused(ferry, standby):
    assert_said(ferry.command("check", status=1), "standby", "16 and later")
    assert_refused(ferry, "standby", "16 and later")
