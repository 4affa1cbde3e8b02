"""Changes are missing, or the copy has some that the source has lost. That never passes as well."""

import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.drills import standbys
from tests.drills.probes import is_ready, loads, slot_value, wait_until_flowing, wait_until_ready
from tests.integration.helpers import LOCK, assert_said, create_numbers, line_with, scaled
from tests.integration.test_idle import idle_past_the_checkpoint, make_noise
from tests.support.postgres import OWNER
from tests.support.proxy import TcpProxy
from tests.support.system import PATIENCE, wait_for


class Scene:
    """A source on a server of its own, which walferry reaches through a proxy."""

    def __init__(self, ferry, new_postgres, new_traffic, move_source, cleanup):
        self.ferry, self.new_postgres, self._move_source = ferry, new_postgres, move_source
        self.source = ferry.add_source("src", server=new_postgres())
        self.traffic = new_traffic(self.source)
        self.proxy = cleanup.enter_context(TcpProxy(self.source.server.port))
        ferry.configure(url=self.source.server.url(self.source.name, port=self.proxy.port))

    def replicate(self):
        self.traffic.wait_for_more(scaled(15, 40))
        wait_until_flowing(self.ferry, self.traffic)

    @contextmanager
    def cut_off(self):
        """walferry sees nothing until the mishap is complete, and the application goes on."""
        self.proxy.refuse()
        wait_until_ready(self.ferry, False)
        yield
        self.traffic.wait_for_more()

    def go_back(self, restore):
        """`restore` returns a running server that lacks the last commits."""
        self.traffic.stop()
        self.source.server.stop("immediate")
        server = restore()
        self.source = self._move_source(server)
        self.proxy.target_port, self.traffic.url = server.port, self.source.url
        assert self.traffic.forget_lost_commits() > 0
        self.traffic.start()

    def outgrow_the_old_log(self):
        """After this, positions alone reveal nothing."""
        self.source.run("SELECT pg_logical_emit_message(true, 'noise', repeat('x', 4000000))")

    def take_snapshot(self, shutdown="fast"):
        """Returns what restores it. One of a running server's disk is as after "immediate"."""
        server = self.source.server
        snapshot = server.folder / "snapshot"
        server.stop(shutdown)
        subprocess.run(["cp", "-a", server.data, snapshot], check=True)
        server.start()

        def restore():
            shutil.rmtree(server.data)
            snapshot.rename(server.data)
            server.start()
            return server

        return restore


def slot_dropped(scene):
    with scene.cut_off():
        scene.source.drop_slots()


def slot_recreated(scene):
    [slot] = scene.source.slots()
    with scene.cut_off():
        scene.source.drop_slots()
        scene.traffic.wait_for_more()
        scene.source.run(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")


def slot_invalidated(scene):
    def lost():
        scene.source.admin("SELECT pg_switch_wal()", "CHECKPOINT")
        return slot_value(scene.source, "wal_status") == "lost"

    with scene.cut_off():
        standbys.set_live(scene.source.server, max_slot_wal_keep_size=0)
        wait_for(lost, "the slot to be invalidated")
        standbys.set_live(scene.source.server, max_slot_wal_keep_size=-1)


def destination_wiped(scene):
    with scene.cut_off():
        for database in (scene.source.name, scene.ferry.config["destination"]["state_database"]):
            scene.ferry.destination.drop_database(database)


def backup_restored(scene):
    backup = scene.new_postgres(copy_of=scene.source.server)
    scene.replicate()
    with scene.cut_off():
        scene.go_back(lambda: backup)
        scene.outgrow_the_old_log()


def snapshot_restored(scene):
    restore = scene.take_snapshot()
    scene.replicate()
    scene.ferry.sync()
    with scene.cut_off():
        scene.go_back(restore)
        scene.outgrow_the_old_log()


def _replicate_past_the_checkpoint(scene):
    """Returns what restores a snapshot that is newer than the checkpoint, as if all were well."""
    scene.ferry.stop()
    restore = scene.take_snapshot()
    scene.ferry.config["stream"]["checkpoint_interval"] = "1h"
    scene.ferry.start().wait_for_log("streaming from")
    scene.replicate()
    return restore


def snapshot_restored_past_the_checkpoint(scene):
    restore = _replicate_past_the_checkpoint(scene)
    with scene.cut_off():
        scene.go_back(restore)


def snapshot_restored_past_the_checkpoint_of_a_killed_process(scene):
    restore = _replicate_past_the_checkpoint(scene)
    scene.ferry.kill()
    scene.go_back(restore)
    scene.traffic.wait_for_more()
    scene.outgrow_the_old_log()
    scene.ferry.start()


def _fail_over_to_a_standby_that_lags(scene, standby):
    def promote():
        standby.start()
        standby.admin("SELECT pg_promote()")
        return standby

    standby.stop()
    scene.replicate()
    with scene.cut_off():
        scene.go_back(promote)
        scene.outgrow_the_old_log()


def lossy_failover(scene):
    _fail_over_to_a_standby_that_lags(
        scene, standbys.make_standby(scene.new_postgres, scene.source.server))


def lossy_failover_that_keeps_the_slot(scene):
    standby = standbys.make_standby(scene.new_postgres, scene.source.server,
                                    sync_replication_slots="on")
    standbys.wait_until_slot_synced(standby, scene.source)
    _fail_over_to_a_standby_that_lags(scene, standby)
    assert scene.source.slots()


@pytest.fixture
def scene(ferry, new_postgres, new_traffic, move_source, cleanup):
    return Scene(ferry, new_postgres, new_traffic, move_source, cleanup)


every_mishap = pytest.mark.parametrize("mishap", [
    slot_dropped, slot_recreated, slot_invalidated, destination_wiped, backup_restored,
    snapshot_restored, snapshot_restored_past_the_checkpoint,
    snapshot_restored_past_the_checkpoint_of_a_killed_process, lossy_failover,
    pytest.param(lossy_failover_that_keeps_the_slot, marks=pytest.mark.postgres_at_least(17))])


def suffer(scene, mishap):
    """Returns what holds up any later load."""
    scene.traffic.start()
    scene.ferry.follow()
    scene.replicate()
    reload = scene.proxy.hold(LOCK)
    mishap(scene)
    scene.proxy.resume()
    return reload


def assert_not_ready_until(ferry, reload):
    """The copy is known to be wrong while it is loaded again, which a restart does not forget."""
    reload.wait()
    for restart in (True, False):
        wait_for(lambda: ferry.status()["state"] == "running", "the stream to start")
        assert not is_ready(ferry.config["listen"])
        if restart:
            ferry.kill()
            ferry.start()
    reload.release()


@every_mishap
def test_a_gap_stops_the_source_and_names_the_fix(ferry, scene, mishap):
    suffer(scene, mishap).release()
    deadline = time.monotonic() + PATIENCE
    while ferry.process.running:
        assert not is_ready(ferry.config["listen"]), "it is reported healthy"
        assert time.monotonic() < deadline, "it has not stopped"
        time.sleep(0.02)
    assert ferry.process.wait() == 1
    assert_said(ferry.process.log, "src", "changes may be missing", "resync --all")
    scene.traffic.wait_for_more(2)
    assert_said(ferry.once(status=1), "src", "changes may be missing")
    assert loads(ferry) == 1

    ferry.command("resync", "--all")
    ferry.start()
    scene.replicate()
    scene.traffic.assert_copied(ferry)


@every_mishap
def test_a_gap_is_mended_unasked_if_so_configured(ferry, scene, mishap):
    ferry.configure(on_gap="reload")
    reload = suffer(scene, mishap)
    ferry.process.wait_for_log(line_with("src", "loading every table again"))
    assert_not_ready_until(ferry, reload)
    scene.replicate()
    scene.traffic.assert_copied(ferry)
    wait_until_ready(ferry)


def test_a_destination_that_is_wiped_in_mid_stream_is_filled_again(ferry, source, source_proxy,
                                                                   traffic):
    traffic.start()
    process = ferry.follow()
    wait_until_flowing(ferry, traffic)
    reload = source_proxy.hold(LOCK)
    for database in (source.name, ferry.config["destination"]["state_database"]):
        ferry.destination.drop_database(database)
    process.wait_for_log(line_with("public.t", "vanished"))
    # Until its next checkpoint, a kill would leave a slot that the destination has no record of.
    traffic.wait_for_more()
    ferry.sync()
    assert_not_ready_until(ferry, reload)
    wait_until_ready(ferry)
    traffic.wait_for_more()
    wait_until_flowing(ferry, traffic)
    ferry.sync()
    ferry.kill()
    ferry.start()
    traffic.wait_for_more()
    traffic.assert_copied(ferry)


def test_an_error_in_the_reload_after_a_gap_does_not_pass_for_its_end(ferry, source):
    create_numbers(source)
    ferry.configure(on_gap="reload")
    ferry.once()
    source.drop_slots()
    source.admin(f"REVOKE SELECT ON t FROM {OWNER}")
    process = ferry.start()
    process.wait_for_log(line_with("error", "public.t", "permission denied"))
    ferry.sync()
    assert not is_ready(ferry.config["listen"])
    source.admin(f"GRANT SELECT ON t TO {OWNER}")
    wait_until_ready(ferry)


def test_a_snapshot_that_lacks_only_what_a_load_has_read_is_a_gap(ferry, scene):
    """The stream has seen none of the lost commits, so it replays without a fault."""
    source, server = scene.source, scene.source.server
    create_numbers(source, "later")
    ferry.configure(tables=["t"])
    ferry.once()
    restore = scene.take_snapshot("immediate")
    source.run("UPDATE later SET v = 1")
    ferry.configure(tables=["t", "later"])
    ferry.once()
    server.stop("immediate")
    restore()
    scene.outgrow_the_old_log()
    assert_said(ferry.once(status=1), "changes may be missing", "its tables were read at")
    ferry.command("resync", "--all")
    ferry.once()
    assert ferry.rows("later") == [(1, 0), (2, 0), (3, 0)]


@pytest.mark.parametrize("change", ["UPDATE quiet SET v = 1", "TRUNCATE quiet"])
def test_a_snapshot_from_an_idle_stretch_is_a_gap_once_it_is_written_to(ferry, scene, change):
    """The checkpoint knows of no commit there that the slot could fail to replay."""
    source, server = scene.source, scene.source.server
    create_numbers(source, "quiet")
    source.run("CREATE TABLE noise (v text)")
    ferry.configure(tables=["quiet"])
    ferry.config["stream"]["idle_after"] = "1s"
    ferry.follow()
    idle_past_the_checkpoint(ferry, source)
    ferry.kill()
    wait_for(lambda: not slot_value(source, "active"), "a free slot")
    # Or the server would forget where the slot is, as it writes that down only now and then.
    source.run("SELECT pg_replication_slot_advance(slot_name, confirmed_flush_lsn) "
               "FROM pg_replication_slots")
    restore = scene.take_snapshot()
    make_noise(source)
    ferry.once()
    server.stop("immediate")
    restore()
    source.run(change)
    scene.outgrow_the_old_log()
    assert_said(ferry.once(status=1), "changes may be missing", "not the one that was replicated")


@pytest.mark.every_destination
def test_a_kill_and_a_crash_together_are_no_gap(ferry, scene):
    """The twin of a snapshot restored past the checkpoint, but with nothing lost."""
    scene.traffic.start()
    ferry.config["stream"]["checkpoint_interval"] = "1h"
    ferry.follow()
    for _ in range(scaled(2, 5)):
        scene.replicate()
        ferry.kill()
        scene.source.server.restart("immediate")
        ferry.start()
    scene.replicate()
    scene.traffic.assert_copied(ferry)
    assert loads(ferry) == 1
