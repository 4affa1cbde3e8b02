"""The application's own writes never fail or wait because of walferry."""

import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.integration.helpers import assert_refused, assert_said, create_numbers, writing
from tests.support.system import wait_for


def test_a_table_that_loses_its_key_during_a_pause_is_unpublished(ferry, source):
    create_numbers(source)
    process = ferry.follow()
    ferry.command("pause")
    process.wait_for_log("paused")
    source.run("ALTER TABLE t DROP CONSTRAINT t_pkey")
    process.wait_for_log("unpublished")
    source.run("UPDATE t SET v = 1")
    assert source.published() == set()


LOSSES = {
    "key dropped": ("CREATE TABLE t (id int PRIMARY KEY, v int)",
                    "ALTER TABLE t DROP CONSTRAINT t_pkey"),
    "identity nothing": ("CREATE TABLE t (id int PRIMARY KEY, v int)",
                         "ALTER TABLE t REPLICA IDENTITY NOTHING"),
    "identity index dropped": (
        "CREATE TABLE t (id int NOT NULL, v int); CREATE UNIQUE INDEX i ON t (id); "
        "ALTER TABLE t REPLICA IDENTITY USING INDEX i", "DROP INDEX i"),
    "new partition": (
        "CREATE TABLE t (id int NOT NULL UNIQUE, v int) PARTITION BY LIST (id); "
        "CREATE TABLE one PARTITION OF t FOR VALUES IN (1); "
        "ALTER TABLE t REPLICA IDENTITY USING INDEX t_id_key; "
        "ALTER TABLE one REPLICA IDENTITY USING INDEX one_id_key",
        "CREATE TABLE rest PARTITION OF t DEFAULT"),
}


@pytest.mark.parametrize("definition, loss", LOSSES.values(), ids=LOSSES)
def test_unpublishing_does_not_wait_for_the_catalog_interval(ferry, source, definition, loss):
    source.run(definition)
    ferry.configure_table("t", key=["id"])
    ferry.config["stream"]["catalog_interval"] = "1h"
    ferry.follow()
    assert source.published() == {"public.t"}
    source.run(loss)
    wait_for(lambda: not source.published(), "the table to be unpublished")
    source.run("UPDATE t SET v = 1")


def wait_until_queued(source, table):
    """Gives the locks on tables and publications that walferry holds as it waits for `table`."""
    [(held,), *_] = wait_for(lambda: source.rows("""
        WITH locks AS MATERIALIZED (TABLE pg_locks)
        SELECT ARRAY(SELECT coalesce(relation, classid)::regclass::text FROM locks
                     WHERE pid = waiter.pid AND granted
                       AND (relation >= 16384 OR classid = 'pg_publication'::regclass))
        FROM locks waiter JOIN pg_stat_activity USING (pid)
        WHERE NOT granted AND relation = %s::regclass AND application_name = 'walferry'
          AND datname = current_database()""", table), f"walferry to wait for {table}")
    return held


def test_publishing_holds_no_lock_while_it_waits_for_one(ferry, source):
    ferry.once()  # A new slot would wait for the open transaction.
    for table in "abc":
        create_numbers(source, table)
    with source.connect() as analyzer:
        analyzer.execute("BEGIN; ANALYZE b")
        ferry.start()
        assert wait_until_queued(source, "b") == []
        source.run("ALTER TABLE c ADD w int; ALTER TABLE a ADD w int")
        analyzer.execute("COMMIT")
    for table in "abc":
        ferry.wait_until_equal(table)


def test_unpublishing_holds_no_lock_while_it_waits_for_one(ferry, source):
    create_numbers(source, "a")
    create_numbers(source, "b")
    ferry.once()
    ferry.configure(tables=["a"])
    with source.connect() as analyzer:
        analyzer.execute("BEGIN; ANALYZE b")
        ferry.start()
        assert wait_until_queued(source, "b") == []
    wait_for(lambda: source.published() == {"public.a"}, "the table to be unpublished")


def test_a_load_does_not_wait_for_an_index_while_it_holds_the_table(ferry, source):
    create_numbers(source)
    ferry.configure(mode="load_only")
    with source.connect() as migration:
        migration.execute("BEGIN; REINDEX INDEX t_pkey")
        # With so short a time, the server logs any wait that is worth the name.
        source.admin(f"ALTER DATABASE {source.name} SET log_lock_waits = on",
                     f"ALTER DATABASE {source.name} SET deadlock_timeout = '900ms'")
        index = source.value("SELECT 't_pkey'::regclass::oid")
        ferry.start().wait_for_log("lock timeout")
    # The server also logs for other tests' databases, in their encodings.
    log = source.server.log_file.read_text(errors="replace")
    assert f"AccessShareLock on relation {index} " not in log
    ferry.wait_until_equal("t")


def test_a_table_that_loses_its_key_while_its_lock_is_awaited_is_not_published(ferry, source):
    ferry.once()  # A new slot would wait for the open transaction.
    create_numbers(source, "other")
    create_numbers(source)
    with source.connect() as migration:
        migration.execute("BEGIN; ALTER TABLE t DROP CONSTRAINT t_pkey")
        process = ferry.start()
        wait_until_queued(source, "t")
        migration.execute("COMMIT")
    ferry.wait_until_equal("other")
    assert source.published() == {"public.other"}
    assert "unpublished" not in process.log


def test_an_index_build_outlasts_the_wait_to_unpublish_its_table(ferry, source):
    create_numbers(source)
    ferry.once()
    source.run("ALTER TABLE t DROP CONSTRAINT t_pkey")
    with source.connect() as writer, source.connect() as builder, ThreadPoolExecutor() as threads:
        writer.execute("BEGIN; INSERT INTO t VALUES (4)")
        build = threads.submit(builder.execute, "CREATE UNIQUE INDEX CONCURRENTLY ON t (id)")
        try:
            wait_for(lambda: source.rows("SELECT FROM pg_locks WHERE NOT granted AND pid = %s",
                                         builder.info.backend_pid), "the build to begin")
            ferry.start()
            wait_until_queued(source, "t")
        finally:
            writer.execute("COMMIT")
        build.result()
    wait_for(lambda: not source.published(), "the table to be unpublished")


def test_the_recipe_for_a_new_key_fails_no_write(ferry, source):
    create_numbers(source)
    output = ferry.command("check")
    assert_said(output, "refuses updates", "no key")
    recipe = re.search(r"(CREATE UNIQUE INDEX CONCURRENTLY .*\)).*(ALTER TABLE .*)", output)
    ferry.follow()
    with writing(source, "UPDATE t SET v = {n} WHERE id = 1"):
        wait_for(lambda: source.value("SELECT max(v) FROM t"), "the writes to begin")
        source.run(recipe[1].replace("...", "id, v"), recipe[2])
        before = source.value("SELECT max(v) FROM t")
        wait_for(lambda: source.value("SELECT max(v) FROM t") > before, "more writes")
    ferry.wait_until_equal("t")
    assert "unpublished" not in ferry.process.log


def test_an_autovacuum_gives_way_to_publishing(ferry, new_postgres):
    source = ferry.add_source("src", server=new_postgres({"autovacuum_naptime": "1"}))
    source.run("CREATE TABLE t (id int PRIMARY KEY) "
               "WITH (autovacuum_vacuum_cost_delay = 100, autovacuum_vacuum_cost_limit = 1)",
               "INSERT INTO t SELECT generate_series(1, 100000)")
    wait_for(lambda: source.rows("SELECT FROM pg_locks WHERE relation = 't'::regclass"),
             "the autovacuum to begin")
    assert "loaded 100000 rows" in ferry.once()


@pytest.fixture
def set_standbys(new_postgres, ferry):
    server = new_postgres({"synchronous_commit": "local"})
    create_numbers(ferry.add_source("src", server=server))

    def set_to(names):
        server.admin(f"ALTER SYSTEM SET synchronous_standby_names = '{names}'",
                     "SELECT pg_reload_conf()")
        wait_for(lambda: ferry.sources["src"].value("SHOW synchronous_standby_names") == names,
                 "the setting to apply")

    return set_to


def test_it_refuses_to_become_a_synchronous_standby(ferry, set_standbys):
    for names in ["*", 'ANY 1 (other, "Walferry")']:
        set_standbys(names)
        assert_refused(ferry, "synchronous_standby_names", "by name")
    set_standbys("walferry_standby")
    ferry.once()


def test_it_confirms_nothing_while_the_server_would_take_it_for_one(ferry, set_standbys):
    source = ferry.sources["src"]
    process = ferry.follow()
    set_standbys("*")
    process.wait_for_log("nothing is confirmed")
    source.run("UPDATE t SET v = 1")
    position = source.value("SELECT pg_current_wal_flush_lsn()::text")
    ferry.wait_until_equal("t")
    wait_for(lambda: source.value("SELECT %s::pg_lsn >= %s::pg_lsn", ferry.status()["checkpoint"],
                                  position), "the checkpoint")
    assert "synchronous_standby_names" in ferry.status()["error"]
    assert source.value("SELECT confirmed_flush_lsn < %s::pg_lsn FROM pg_replication_slots",
                        position)
    set_standbys("")
    ferry.sync()
