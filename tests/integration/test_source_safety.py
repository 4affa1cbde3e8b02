"""The application's own writes never fail or wait because of walferry."""

import pytest

from tests.integration.helpers import assert_refused, create_numbers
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
