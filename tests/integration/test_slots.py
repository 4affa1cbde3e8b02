"""The slot retains no more than it must, and a gap in the stream is never passed over."""

import shutil
import subprocess

import pytest

from tests.integration.helpers import assert_said, create_numbers, scaled
from tests.support.proxy import TcpProxy
from tests.support.system import wait_for


@pytest.mark.parametrize("where", ["another database", "an unpublished table"])
def test_the_slot_moves_when_only_other_things_are_written(ferry, source, cleanup, where):
    create_numbers(source)
    ferry.configure(tables=["t"])
    ferry.follow()
    noisy = source
    if where == "another database":
        noisy = source.server.create_database(f"{ferry.name}_noisy")
        cleanup.callback(noisy.drop)
    noisy.run("CREATE TABLE noise AS SELECT g, md5(g::text) "
              f"FROM generate_series(1, {scaled(100_000, 2_000_000)}) g")
    written = source.value("SELECT pg_current_wal_flush_lsn()::text")
    ferry.sync()

    def released():
        source.admin("CHECKPOINT")
        return source.value("SELECT restart_lsn >= %s::pg_lsn FROM pg_replication_slots "
                            "WHERE database = current_database()", written)

    wait_for(released, "the slot to release the log")


def drop_slot(ferry, source):
    source.drop_slots()
    source.run("INSERT INTO t VALUES (100)")


def recreate_slot(ferry, source):
    [slot] = source.slots()
    drop_slot(ferry, source)
    source.run(f"SELECT pg_create_logical_replication_slot('{slot}', 'pgoutput')")


def advance_slot(ferry, source):
    [slot] = source.slots()
    source.run("INSERT INTO t VALUES (100)")
    wait_for(lambda: not source.value(
        "SELECT active FROM pg_replication_slots WHERE slot_name = %s", slot), "a free slot")
    source.run(f"SELECT pg_replication_slot_advance('{slot}', pg_current_wal_flush_lsn())")


def wipe_destination(ferry, source):
    source.run("INSERT INTO t VALUES (100)")
    ferry.destination.drop_database(source.name)
    ferry.destination.drop_database(ferry.config["destination"]["state_database"])


@pytest.mark.every_destination
@pytest.mark.parametrize("mishap", [drop_slot, recreate_slot, advance_slot, wipe_destination])
def test_a_gap_stops_the_source_or_is_mended_by_a_reload(ferry, source, mishap):
    create_numbers(source)
    ferry.once()
    source.run("DELETE FROM t WHERE id = 1")
    mishap(ferry, source)
    assert_said(ferry.once(status=1), "src", "resync")
    ferry.configure(on_gap="reload")
    ferry.once()
    assert ferry.rows("t") == [(2, 0), (3, 0), (100, 0)]


def test_a_source_restored_from_a_disk_snapshot_is_noticed(ferry, new_postgres):
    server = new_postgres()
    source = ferry.add_source("src", server=server)
    create_numbers(source)
    ferry.once()
    server.stop()
    snapshot = server.folder / "snapshot"
    subprocess.run(["cp", "-a", server.data, snapshot], check=True)
    server.start()
    source.run("INSERT INTO t SELECT generate_series(10, 2000)", "UPDATE t SET v = 1")
    ferry.once()

    server.stop()
    shutil.rmtree(server.data)
    snapshot.rename(server.data)
    server.start()
    # The new history grows past the old one's end, so positions alone reveal nothing.
    source.run("UPDATE t SET v = 2", "CREATE TABLE noise AS SELECT generate_series(1, 100000)")
    assert_said(ferry.once(status=1), "src", "resync")
    ferry.configure(on_gap="reload")
    ferry.once()
    assert ferry.rows("t") == [(1, 2), (2, 2), (3, 2)]


def test_a_loaded_row_is_not_one_that_a_crash_can_erase(ferry, new_postgres):
    server = new_postgres({"wal_writer_delay": "10s", "autovacuum": "off"})
    source = ferry.add_source("src", server=server)
    create_numbers(source)
    with TcpProxy(server.port) as proxy:
        ferry.configure(url=server.url(source.name, port=proxy.port))
        copy = proxy.hold("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        ferry.start()
        copy.wait()
        source.run("SET LOCAL synchronous_commit = off; INSERT INTO t VALUES (4)")
        copy.release()
        ferry.wait_until_equal("t")
        server.restart("immediate")
        source.run("INSERT INTO t VALUES (5)")
        ferry.wait_until_equal("t")
