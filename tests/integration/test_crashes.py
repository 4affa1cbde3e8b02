"""kill -9 at chosen moments loses nothing. tests/drills kills at seeded ones."""

import pytest

from tests.integration.helpers import INSERT_INTO, create_numbers, scaled, wait_until_received
from tests.support.system import wait_for


def kill_after_a_partial_write(ferry, rows_before):
    ferry.config["destination"]["batch_rows"] = 2000
    ferry.start()
    wait_for(lambda: ferry.destination.count(ferry.table("t")) != rows_before, "a first write")
    ferry.kill()


@pytest.mark.every_destination
def test_delete_markers_do_not_outrank_rows_inserted_again(ferry, source):
    rows = scaled(10_000, 50_000)
    create_numbers(source, rows=rows)
    ferry.once()
    source.run("DELETE FROM t", f"INSERT INTO t SELECT generate_series(0, {rows}), 2")
    kill_after_a_partial_write(ferry, rows)
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_rows_of_one_copy_command_are_not_skipped_after_a_kill(ferry, source, clickhouse_proxy):
    create_numbers(source, rows=0)
    ferry.once()
    with source.session.cursor().copy("COPY t (id) FROM STDIN") as copy:
        copy.write("".join(f"{key}\n" for key in range(scaled(50_000, 200_000))))
    clickhouse_proxy.answer(INSERT_INTO.format(ferry.table("t")), 503, "busy", skip=1)
    kill_after_a_partial_write(ferry, 0)
    ferry.config["destination"] |= {**ferry.destination.settings(), "batch_rows": 200_000}
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.every_destination
def test_a_kill_while_writes_are_unanswered(ferry, source, destination):
    create_numbers(source)
    ferry.follow()
    with destination.stalled():
        source.run("UPDATE t SET v = 1", "DELETE FROM t WHERE id = 1")
        wait_until_received(ferry, source)
        ferry.kill()
    ferry.once()
    assert ferry.rows("t") == [(2, 1), (3, 1)]


@pytest.mark.parametrize("step", ["CREATE TABLE", "EXCHANGE TABLES", "VIEW", "DROP TABLE"])
def test_a_kill_just_after_each_step_of_a_swap(ferry, source, clickhouse_proxy, step):
    create_numbers(source)
    ferry.follow()
    request = clickhouse_proxy.hold(step, times=1)
    source.run("ALTER TABLE t ALTER v TYPE text USING 'n' || id")
    request.wait()
    ferry.kill()
    request.release()
    wait_for(lambda: clickhouse_proxy.lost_replies, "the step to be carried out")
    source.run("INSERT INTO t VALUES (4, 'x')")
    ferry.once()
    assert ferry.rows("t") == [(1, "n1"), (2, "n2"), (3, "n3"), (4, "x")]
    assert ferry.destination.tables(source.name) == {"t", "t_current"}


@pytest.mark.parametrize("ddl, step", [
    ("ADD w int DEFAULT 4", "ADD COLUMN"), ("RENAME v TO w", "RENAME COLUMN"),
    ("DROP v", "DROP COLUMN")])
def test_a_kill_just_after_plain_ddl(ferry, source, clickhouse_proxy, ddl, step):
    create_numbers(source)
    ferry.follow()
    request = clickhouse_proxy.hold(step, times=1)
    source.run(f"UPDATE t SET v = id; ALTER TABLE t {ddl}; INSERT INTO t VALUES (4)")
    request.wait()
    ferry.kill()
    request.release()
    wait_for(lambda: clickhouse_proxy.lost_replies, "the step to be carried out")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
