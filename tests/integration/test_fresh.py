"""`fresh = true`: readers get changes from an overlay, ahead of the durable table."""

import threading
from contextlib import contextmanager

import pytest

from tests.integration.helpers import (BIG, COPY, INSERT_INTO, assert_refused, create_numbers,
                                       scaled, wait_until_received, writing)
from tests.support.clickhouse import quote
from tests.support.destination import TableName
from tests.support.system import wait_for

OVERLAY = "_walferry_fresh_"


@pytest.fixture(autouse=True)
def never_flushed(ferry):
    """So whatever arrives has come through the overlay."""
    ferry.config["destination"] |= {"fresh": True, "sync_interval": "1h"}


def overlays(clickhouse, table):
    return [quote(table.database, name) for name in clickhouse.tables(table.database)
            if name.startswith(OVERLAY)]


def overlay_rows(clickhouse, table):
    [overlay] = overlays(clickhouse, table)
    return clickhouse.value(f"SELECT count() FROM {overlay}")


def stored_rows(clickhouse, table):
    return clickhouse.value(f"SELECT count() FROM {quote(*table)}")


def test_changes_show_before_they_are_stored_and_the_slot_waits(ferry, source, clickhouse):
    create_numbers(source)
    ferry.follow()
    before = source.value("SELECT pg_current_wal_insert_lsn()::text")
    source.run("INSERT INTO t VALUES (4, 4)")
    first_commit = source.value("SELECT pg_current_wal_insert_lsn()::text")
    source.run("UPDATE t SET v = 7 WHERE id = 1", "DELETE FROM t WHERE id = 2",
               "UPDATE t SET id = 9 WHERE id = 3")
    ferry.wait_until_equal("t")
    assert stored_rows(clickhouse, ferry.table("t")) == 3
    wait_for(lambda: source.value("SELECT confirmed_flush_lsn >= %s FROM pg_replication_slots "
                                  "WHERE database = current_database()", before), "a checkpoint")
    assert source.value("SELECT confirmed_flush_lsn < %s FROM pg_replication_slots "
                        "WHERE database = current_database()", first_commit)


def test_a_restart_of_clickhouse_loses_only_the_overlay(ferry, source, clickhouse):
    create_numbers(source)
    ferry.follow()
    source.run("UPDATE t SET v = 7")
    ferry.wait_until_equal("t")
    clickhouse.restart()
    assert ferry.rows("t") == [(1, 0), (2, 0), (3, 0)]
    ferry.kill()
    ferry.once()
    ferry.wait_until_equal("t")


def test_stored_rows_are_trimmed(ferry, source, clickhouse):
    create_numbers(source)
    ferry.config["destination"]["sync_interval"] = "auto"
    ferry.follow()
    source.run("INSERT INTO t SELECT generate_series(4, 50)")
    wait_for(lambda: stored_rows(clickhouse, ferry.table("t")) == 50, "the flush")
    wait_for(lambda: overlay_rows(clickhouse, ferry.table("t")) == 0, "the trim")
    ferry.wait_until_equal("t")


def test_a_backlog_bypasses_the_overlay_and_outranks_it(ferry, source, clickhouse,
                                                        clickhouse_proxy):
    create_numbers(source, rows=30_000)
    ferry.follow()
    # A trim would take away the rows that are to be outranked.
    clickhouse_proxy.answer("DELETE WHERE", 503, "busy")
    source.run("UPDATE t SET v = 1 WHERE id <= 2")
    ferry.wait_until_equal("t")
    source.run("UPDATE t SET v = 2; DELETE FROM t WHERE id = 2")
    wait_until_received(ferry, source)
    ferry.stop()
    assert 2 <= overlay_rows(clickhouse, ferry.table("t")) <= 10_000
    ferry.wait_until_equal("t")


@contextmanager
def reading(clickhouse, view, rows):
    """Meanwhile every answer must have each of the rows once, and none older than it was."""
    done = threading.Event()
    faults, answers = [], []

    def read():
        seen = {}
        while not done.is_set() and not faults:
            try:
                found = clickhouse.rows(f"SELECT id, v FROM {view} WHERE id <= {rows}")
            except RuntimeError as error:
                faults.append(error)
                return
            if sorted(key for key, _ in found) != list(range(1, rows + 1)):
                faults.append(f"missing or doubled: {sorted(found)}")
            faults.extend(f"row {key} went from {seen[key]} back to {value}"
                          for key, value in found if value < seen.get(key, 0))
            seen = dict(found)
            answers.append(sum(seen.values()))

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()
    assert not faults, faults[0]
    assert len(set(answers)) > 2, "the reader saw no changes"


def test_readers_never_step_back_across_trims_backlogs_reloads_and_kills(ferry, source, clickhouse):
    create_numbers(source, rows=15_000)
    ferry.config["destination"]["sync_interval"] = "300ms"
    ferry.follow()
    view = quote(source.name, "t_current")
    with reading(clickhouse, view, 20), writing(source, "UPDATE t SET v = v + 1 "
                                                        "WHERE id = 1 + {n} % 20"):
        for _ in range(scaled(1, 10)):
            for event in ["trim", "reload", "column", "kill", "backlog"]:
                if event == "backlog":
                    source.run("UPDATE t SET v = v + 1")
                elif event == "reload":
                    ferry.command("resync", "t")
                elif event == "column":
                    source.run("ALTER TABLE t DROP IF EXISTS w",
                               "ALTER TABLE t ADD w int DEFAULT 3")
                elif event == "kill":
                    ferry.kill()
                    ferry.start()
                for _ in range(3):
                    ferry.sync()
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("drops_changes", [False, True], ids=["resync", "a name is reused"])
def test_shown_rows_stay_while_a_reload_is_under_way(ferry, source, clickhouse, source_proxy,
                                                     drops_changes):
    create_numbers(source)
    source.run("ALTER TABLE t ADD unused int")
    ferry.configure_table("t", exclude_columns=["unused"])
    query = "SELECT id, v FROM t"
    ferry.config["destination"]["batch_rows"] = 5
    ferry.follow()
    source.run("UPDATE t SET v = 7 WHERE id = 1", "DELETE FROM t WHERE id = 2")
    ferry.wait_until_equal("t", query)
    copy = source_proxy.hold(COPY)
    if drops_changes:
        source.run("ALTER TABLE t DROP unused, ADD unused int")
    else:
        ferry.spawn("resync", "t", "-c", ferry.config_file)
    copy.wait()
    source.run("INSERT INTO t SELECT generate_series(11, 15)")
    wait_for(lambda: clickhouse.value(f"SELECT max(id) FROM {ferry.table('t')}") == 15,
             "a full batch")
    wait_for(lambda: overlay_rows(clickhouse, ferry.table("t")) == 2, "its trim")
    ferry.wait_until_equal("t", query)
    copy.release()
    ferry.stop()
    ferry.once()
    ferry.wait_until_equal("t", query)


@pytest.mark.parametrize("ddl", ["ADD w int NOT NULL DEFAULT 5", "RENAME v TO w", "DROP v"])
def test_shown_rows_survive_ddl(ferry, source, ddl):
    create_numbers(source)
    ferry.follow()
    source.run("INSERT INTO t VALUES (4, 4)", "DELETE FROM t WHERE id = 1")
    ferry.wait_until_equal("t")
    source.run(f"ALTER TABLE t {ddl}")
    ferry.process.wait_for_log("changed .* to match")
    source.run("INSERT INTO t (id) VALUES (5)")
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("key, values", [
    ("a text, b timestamptz", ["'x', '2024-01-01'", "'x', '2024-01-02'"]),
    ("a float8, b uuid", ["'NaN', md5('1')::uuid", "1.5, md5('1')::uuid"]),
    ("a numeric(12, 2), b date", ["1.25, '2024-01-01'", "-1.25, '2024-01-01'"]),
])
def test_a_shown_row_replaces_the_stored_one_whatever_the_key(ferry, source, key, values):
    source.run(f"CREATE TABLE t ({key}, v int, PRIMARY KEY (a, b))",
               *(f"INSERT INTO t VALUES ({value}, {n})" for n, value in enumerate(values)))
    ferry.follow()
    source.run("UPDATE t SET v = NULL WHERE v = 0")
    ferry.wait_until_equal("t")


def test_a_row_that_must_be_completed_waits_for_the_durable_write(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, big text)",
               f"INSERT INTO t VALUES (1, 0, {BIG})")
    ferry.config["destination"]["sync_interval"] = "auto"
    ferry.follow()
    source.run("UPDATE t SET v = 1")
    ferry.wait_until_equal("t")


def test_a_change_is_not_shown_ahead_of_one_that_bypassed_the_overlay(ferry, source, clickhouse,
                                                                      clickhouse_proxy):
    source.run("CREATE TABLE t (id int PRIMARY KEY, big text)", f"INSERT INTO t VALUES (1, {BIG})")
    ferry.config["destination"]["sync_interval"] = "auto"
    ferry.follow()
    durable = clickhouse_proxy.answer(INSERT_INTO.format(ferry.table("t")), 503, "busy")
    source.run("UPDATE t SET id = 2")
    durable.wait()
    source.run("UPDATE t SET id = 3, big = 'small'")
    wait_until_received(ferry, source)
    durable.wait(durable.caught + 2)
    assert [key for key, _ in ferry.rows("t")] == [1]
    durable.release()
    ferry.wait_until_equal("t")


def test_a_broken_overlay_only_delays_changes(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.config["destination"]["sync_interval"] = "auto"
    ferry.follow()
    clickhouse_proxy.answer(f"INSERT INTO `{source.name}`.`{OVERLAY}", 503, "")
    source.run("UPDATE t SET v = 7")
    ferry.process.wait_for_log("cannot write to an overlay")
    ferry.wait_until_equal("t")


def test_a_unified_table_shares_one_overlay(ferry, clickhouse):
    sources = [ferry.add_source(name) for name in ("jp", "us")]
    for source in sources:
        create_numbers(source)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "hash_key": "hk"}}
    ferry.follow()
    sources[0].run("UPDATE t SET v = 7 WHERE id = 1")
    sources[1].run("ALTER TABLE t ADD w text", "UPDATE t SET w = 'new' WHERE id = 1")
    query = (f"SELECT record_source, v, w, hk = cityHash64(record_source, id) "
             f"FROM {quote(unified.database, 't_current')} WHERE id = 1 ORDER BY record_source")
    wait_for(lambda: len(clickhouse.read(unified).columns) == 5
             and clickhouse.rows(query) == [("jp", 7, None, 1), ("us", 0, "new", 1)],
             "both changes")
    sources[1].run("ALTER TABLE t ALTER v TYPE bigint", f"UPDATE t SET v = {2 ** 40} WHERE id = 1")
    wait_for(lambda: clickhouse.rows(query) == [("jp", 7, None, 1), ("us", 2 ** 40, "new", 1)],
             "the wider value")
    assert len(overlays(clickhouse, unified)) == 1


def test_turning_it_on_and_off_reloads_nothing(ferry, source, clickhouse):
    create_numbers(source)
    for fresh in (False, True, False):
        ferry.config["destination"]["fresh"] = fresh
        source.run("UPDATE t SET v = v + 1")
        output = ferry.once()
        ferry.wait_until_equal("t")
        assert len(overlays(clickhouse, ferry.table("t"))) == fresh
        assert "reloading" not in output


@pytest.mark.parametrize("setting", [{"cluster": "main"}, {"replicated": True}])
def test_it_is_refused_where_readers_could_land_on_another_server(ferry, source, setting):
    create_numbers(source)
    ferry.config["destination"] |= setting
    assert_refused(ferry, "fresh", "readers could land on another")


def test_it_is_refused_for_tables_that_are_already_in_the_cloud(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.config["destination"]["fresh"] = False
    ferry.once()
    sign = "the server is ClickHouse Cloud"
    clickhouse_proxy.answer("cloud_mode", 200, f"\1\1x{chr(len(sign))}{sign}",
                            headers={"X-ClickHouse-Query-Id": "1"})
    ferry.config["destination"]["fresh"] = True
    assert f"{sign}, so readers could land on" in ferry.once(status=2)
