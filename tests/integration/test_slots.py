"""A gap in the stream is never passed over."""

import pytest

from tests.bigquery.helpers import has_confirmed
from tests.integration.helpers import BIG, assert_said, create_numbers
from tests.support.proxy import TcpProxy
from tests.support.system import wait_for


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


EMIT = "pg_catalog.pg_logical_emit_message"
EMITTERS = {
    "far ahead": f"""
        DO $$ BEGIN EXECUTE format('ALTER FUNCTION %s RENAME TO emit', (
          SELECT oid::regprocedure FROM pg_proc
          WHERE proname = 'pg_logical_emit_message' AND proargtypes[2] = 'text'::regtype)); END $$;
        CREATE FUNCTION {EMIT}(boolean, text, text) RETURNS pg_lsn LANGUAGE sql
        AS 'SELECT emit($1, $2, $3) + 1e12'""",
    "refused": """
        DO $$ DECLARE f regprocedure; BEGIN
          FOR f IN SELECT oid FROM pg_proc WHERE proname = 'pg_logical_emit_message' LOOP
            EXECUTE format('REVOKE EXECUTE ON FUNCTION %s FROM PUBLIC', f);
          END LOOP; END $$""",
}


@pytest.mark.every_destination
@pytest.mark.parametrize("change", EMITTERS.values(), ids=EMITTERS)
def test_no_position_is_taken_from_emitting_a_message(ferry, source, change):
    create_numbers(source)
    source.admin(change)
    ferry.follow()
    ferry.command("resync", "t")
    wait_for(lambda: "loaded 3 rows" in ferry.process.log, "the reload")
    source.run("UPDATE t SET v = 1")
    ferry.wait_until_equal("t")
    ferry.stop()
    source.run("DELETE FROM t WHERE id = 1")
    ferry.once()
    assert ferry.rows("t") == [(2, 1), (3, 1)]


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


def test_a_large_value_read_from_a_commit_that_a_crash_erases_does_not_stay(ferry, new_postgres):
    server = new_postgres({"wal_writer_delay": "10s", "autovacuum": "off"})
    source = ferry.add_source("src", server=server)
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, body text)",
               f"INSERT INTO t VALUES (1, 0, {BIG})")
    with TcpProxy(server.port) as proxy:
        ferry.configure(url=server.url(source.name, port=proxy.port))
        ferry.follow()
        lookup = proxy.hold("_walferry_key.place")
        source.run("UPDATE t SET v = 1")
        lookup.wait()
        source.run("SET LOCAL synchronous_commit = off; UPDATE t SET body = 'short'")
        lookup.release()
        ferry.wait_until_equal("t")
        server.restart("immediate")
        source.run("INSERT INTO t VALUES (2)")
        ferry.wait_until_equal("t")


def test_a_slot_that_a_crash_moves_back_takes_the_checkpoint_nowhere(ferry, new_postgres):
    server = new_postgres()
    source = ferry.add_source("src", server=server)
    create_numbers(source)
    ferry.follow()
    source.run("INSERT INTO t VALUES (4)")
    ferry.sync()
    checkpoint = ferry.status()["checkpoint"]
    ferry.kill()
    server.restart("immediate")
    assert not has_confirmed(source, checkpoint)
    ferry.start().wait_for_log("streaming from")
    assert source.value(f"SELECT '{ferry.status()['checkpoint']}'::pg_lsn >= '{checkpoint}'")
    source.run("INSERT INTO t VALUES (5)")
    ferry.wait_until_equal("t")
    assert [table["rows_pulled"] for table in ferry.status()["tables"]] == [1]
