"""Only what is committed arrives, in commit order, however large the transaction."""

import os
from pathlib import Path

import pytest

from tests.integration.helpers import MIB, create_numbers, scaled
from tests.support.system import wait_for


def insert(first, last):
    return f"INSERT INTO t SELECT generate_series({first}, {last}), {first}"


@pytest.fixture
def streaming(ferry, source):
    """The server sends all but the smallest transactions while they are still open."""
    create_numbers(source)
    source.admin(f"ALTER DATABASE {source.name} SET logical_decoding_work_mem = '64kB'")


def wait_until_streamed(source):
    # Any commit flushes the open transaction's log, so that the server can read it.
    source.run("SELECT pg_logical_emit_message(true, 'test', '')")
    wait_for(lambda: source.value(
        "SELECT sum(stream_count) > 0 FROM pg_stat_replication_slots JOIN pg_replication_slots "
        "USING (slot_name) WHERE database = current_database()"), "a streamed transaction")


@pytest.mark.every_destination
def test_rolled_back_transactions_and_savepoints_never_arrive(ferry, source, streaming):
    ferry.follow()
    with source.connect() as kept, source.connect() as undone:
        undone.execute(f"BEGIN; {insert(100_001, 103_000)}")
        kept.execute(f"""BEGIN; {insert(11, 3000)};
            SAVEPOINT outer_one; {insert(3001, 6000)};
            SAVEPOINT inner_one; {insert(6001, 9000)}; DELETE FROM t WHERE id < 3;
            RELEASE inner_one""")
        wait_until_streamed(source)
        source.run("UPDATE t SET v = 1 WHERE id = 3")
        ferry.wait_until_equal("t")
        kept.execute(f"""ROLLBACK TO outer_one; {insert(9001, 12000)};
            SAVEPOINT last_one; {insert(12001, 15000)}; RELEASE last_one; COMMIT""")
        undone.execute("ROLLBACK")
    source.run("INSERT INTO t VALUES (0)")
    ferry.wait_until_equal("t")


def test_a_savepoint_whose_rollback_the_server_does_not_announce(ferry, source, streaming):
    ferry.config["stream"]["catch_up_window"] = "off"
    ferry.once()
    with source.connect() as session:
        session.execute(f"""BEGIN; SAVEPOINT kept; {insert(11, 5000)}; RELEASE kept;
                            SAVEPOINT undone; {insert(5001, 10_000)}""")
        # What lies before the slot's position is spilled to disk, and streamed from there later.
        source.run("UPDATE t SET v = 1")
        ferry.once()
        ferry.start()
        session.execute(f"SAVEPOINT inner_one; {insert(10_001, 12_000)}")
        source.run("UPDATE t SET v = 2")
        ferry.wait_until_equal("t")
        session.execute("ROLLBACK TO undone; COMMIT")
    source.run("UPDATE t SET v = 3 WHERE id = 1")
    ferry.wait_until_equal("t")


def test_a_rolled_back_truncate_and_ddl_leave_no_trace(ferry, source, streaming):
    ferry.follow()
    source.run(f"""BEGIN; {insert(11, 3000)}; SAVEPOINT s; TRUNCATE t; ALTER TABLE t ADD w int;
                   {insert(3001, 6000)}; ROLLBACK TO s; {insert(6001, 9000)}; COMMIT""")
    ferry.wait_until_equal("t")


def test_a_large_transaction_waits_on_disk_and_survives_a_kill(ferry, source, streaming, folder):
    spool = folder / "spool"
    spool.mkdir()
    ferry.config["stream"] |= {"spool_memory": "1MiB", "spool_directory": spool}
    process = ferry.follow()

    def spooled():
        return any(os.path.realpath(file).startswith(str(spool))
                   for file in Path(f"/proc/{process.pid}/fd").iterdir())

    with source.connect() as session:
        session.execute(f"BEGIN; {insert(11, 50_000)}; SAVEPOINT s; {insert(50_001, 60_000)}")
        wait_for(spooled, "a spool file")
        ferry.kill()
        assert list(spool.iterdir()) == []
        process = ferry.start()
        wait_for(spooled, "a spool file")
        session.execute("ROLLBACK TO s; COMMIT")
    ferry.wait_until_equal("t")
    wait_for(lambda: not spooled(), "the spool file to be closed")


def test_commit_order_decides_and_not_the_order_of_the_changes(ferry, source):
    create_numbers(source)
    ferry.follow()
    with source.connect() as early:
        early.execute("BEGIN; UPDATE t SET v = 1 WHERE id = 1")
        source.run("UPDATE t SET v = 2 WHERE id = 2")
        ferry.sync()
        ferry.kill()
        early.execute("UPDATE t SET v = 3 WHERE id = 2; COMMIT")
    ferry.once()
    assert ferry.rows("t") == [(1, 1), (2, 3), (3, 0)]


def test_a_commit_that_directly_follows_the_checkpointed_one_is_not_skipped(ferry, new_postgres):
    source = ferry.add_source("src", server=new_postgres({"autovacuum": "off"}))
    create_numbers(source)

    def adjoins():
        """Whether nothing of the server's own came between the checkpoint and the second commit."""
        ferry.follow()
        with source.connect() as first, source.connect() as second:
            first.execute("BEGIN; UPDATE t SET v = v + 1 WHERE id = 1")
            second.execute("BEGIN; UPDATE t SET v = v + 1 WHERE id = 2")
            first.execute("COMMIT")
            ferry.sync()
            ferry.kill()
            direct = source.value("SELECT confirmed_flush_lsn = pg_current_wal_insert_lsn() "
                                  "FROM pg_replication_slots")
            second.execute("COMMIT")
        ferry.once()
        ferry.wait_until_equal("t", timeout=0)
        return direct

    assert any(adjoins() for _ in range(5))


@pytest.mark.parametrize("rows", [1, 3000])
def test_prepared_transactions_arrive_only_once_committed(ferry, source, streaming, rows):
    ferry.follow()
    source.run(f"BEGIN; {insert(10_001, 10_000 + rows)}; PREPARE TRANSACTION 'kept'",
               f"BEGIN; {insert(20_001, 20_000 + rows)}; PREPARE TRANSACTION 'undone'",
               "UPDATE t SET v = 1")
    ferry.wait_until_equal("t")
    ferry.stop()
    ferry.start()
    source.run("ROLLBACK PREPARED 'undone'", "COMMIT PREPARED 'kept'")
    ferry.wait_until_equal("t")


def test_memory_stays_bounded_through_a_huge_transaction(ferry, source):
    source.run("CREATE TABLE mass (id int PRIMARY KEY, pad text)")
    process = ferry.follow()
    rows, width = scaled((200_000, 1500), (5_000_000, 200))
    source.run(f"INSERT INTO mass SELECT generate_series(1, {rows}), repeat('x', {width})",
               "DELETE FROM mass WHERE id > 10", "UPDATE mass SET pad = 'done'")
    ferry.sync(timeout=scaled(120, 1200))
    ferry.wait_until_equal("mass")
    assert process.peak_memory() < 256 * MIB


def test_a_transaction_that_the_server_cannot_decode_while_it_is_open(ferry, source, streaming):
    """PostgreSQL 15.18 fails on every try at this one, with "could not map filenode"."""
    source.run("CREATE TABLE wide (id serial PRIMARY KEY, s text)",
               "ALTER TABLE wide ALTER s SET STORAGE PLAIN")
    ferry.follow()
    rewrite = "ALTER TABLE t ALTER v TYPE int USING v + 1"
    fill = "INSERT INTO wide (s) SELECT repeat('x', 7000) FROM generate_series(1, 11)"
    source.run("BEGIN", "SAVEPOINT a", rewrite, fill, "SAVEPOINT b", "RELEASE b", "ROLLBACK TO a",
               "RELEASE a", insert(10, 10), fill, rewrite, "COMMIT")
    ferry.wait_until_equal("wide")
    ferry.wait_until_equal("t")
