"""Managed services, extensions and PostgreSQL 19, each played by a stock server.

The superuser gives it the roles, functions and catalogs that the real one is documented to have.
"""

import shutil
import subprocess

import pytest

from tests.integration.helpers import assert_said, create_numbers
from tests.support.postgres import OWNER, SUPERUSER
from tests.support.system import Process, wait_for

CATALOG = "SET allow_system_table_mods = on"
LOG_FUNCTIONS = ["pg_current_wal_lsn", "pg_current_wal_insert_lsn", "pg_current_wal_flush_lsn",
                 "pg_last_wal_replay_lsn", "pg_last_wal_receive_lsn"]


def play_settings(source, **settings):
    """In this database `current_setting` gives these, whether or not the server has them."""
    cases = " ".join(f"WHEN '{name}' THEN '{value}'" for name, value in settings.items())
    for types, arguments in [("text", "$1"), ("text, bool", "$1, $2")]:
        source.admin(f"ALTER FUNCTION current_setting({types}) RENAME TO real_setting",
                     f"CREATE FUNCTION pg_catalog.current_setting({types}) RETURNS text STABLE "
                     f"RETURN CASE $1 {cases} ELSE real_setting({arguments}) END")


def play_exceptions(source, *tables):
    """From 19, FOR ALL TABLES EXCEPT lists its tables in pg_publication_rel, with `prexcept`."""
    listed = ", ".join(f"'{table}'::regclass" for table in tables)
    source.admin(
        CATALOG, "ALTER TABLE pg_publication_rel RENAME TO real_publication_rel",
        "CREATE VIEW pg_catalog.pg_publication_rel AS SELECT c.xmin, c.oid, p.oid AS prpubid, "
        "c.oid AS prrelid, true AS prexcept, NULL::pg_node_tree AS prqual, "
        "NULL::int2vector AS prattrs "
        f"FROM pg_publication p, pg_class c WHERE c.oid IN ({listed})",
        "GRANT SELECT ON pg_publication_rel TO PUBLIC")


def play_aurora(source):
    for name in LOG_FUNCTIONS:
        # The server would still run its own code for a function that is only replaced.
        source.admin(f"ALTER FUNCTION {name} RENAME TO real_{name}",
                     f"CREATE FUNCTION pg_catalog.{name}() RETURNS pg_lsn "
                     "LANGUAGE plpgsql AS $$BEGIN RAISE 'wal_level must be set to logical'; END$$")


def play_citus(source, table):
    """The coordinator's table is an empty shell, and a query of it reads a shard elsewhere.

    Here that is an unlogged child, which the catalogs no longer show to anyone but the server.
    """
    source.run("CREATE SCHEMA worker", f"CREATE UNLOGGED TABLE worker.shard () INHERITS ({table})")
    columns = source.value(
        "SELECT string_agg(attname, ', ') FROM pg_attribute "
        "WHERE attrelid = 'pg_class'::regclass AND attnum > 0 AND attname <> 'relhassubclass'")
    source.admin(CATALOG, f"""
        ALTER TABLE pg_inherits RENAME TO real_inherits;
        CREATE VIEW pg_catalog.pg_inherits AS SELECT xmin, * FROM real_inherits LIMIT 0;
        ALTER TABLE pg_class RENAME TO real_class;
        CREATE VIEW pg_catalog.pg_class AS SELECT xmin, {columns}, false AS relhassubclass
          FROM real_class WHERE relname <> 'shard';
        CREATE TABLE pg_catalog.pg_dist_partition (logicalrelid regclass);
        INSERT INTO pg_dist_partition VALUES ('{table}');
        GRANT SELECT ON pg_inherits, pg_class, pg_dist_partition TO PUBLIC""")


def copied(ferry):
    wait_for(lambda: ferry.status()["state"] == "running", "the source to run")
    return {f"{table['schema']}.{table['table']}": table["method"]
            for table in ferry.status()["tables"]}


def test_the_exceptions_of_a_publication_are_not_published(ferry, source):
    create_numbers(source)
    create_numbers(source, "secrets")
    source.run("CREATE TABLE logs (id int NOT NULL) PARTITION BY RANGE (id)",
               "CREATE TABLE logs_1 PARTITION OF logs DEFAULT",
               "CREATE TABLE parts (id int PRIMARY KEY) PARTITION BY RANGE (id)",
               "CREATE TABLE parts_1 PARTITION OF parts DEFAULT")
    source.admin("CREATE PUBLICATION most FOR ALL TABLES WITH (publish_via_partition_root)")
    play_exceptions(source, "secrets", "logs", "parts")
    ferry.configure(publication="most")
    assert "logs" not in ferry.command("check")
    ferry.follow()
    assert copied(ferry) == {"public.t": "key"}

    ferry.configure(tables=["t", "secrets", "parts_1"])
    output = ferry.command("check", status=1)
    assert_said(output, "secrets", "EXCEPT")
    assert_said(output, "parts_1", "EXCEPT")


def test_a_wal_level_that_rises_with_the_first_slot_will_do(ferry, source):
    create_numbers(source)
    play_settings(source, wal_level="replica", effective_wal_level="replica")
    ferry.command("check")
    ferry.follow()
    source.run("UPDATE t SET v = 1")
    ferry.wait_until_equal("t")


@pytest.mark.postgres_at_least(16)
@pytest.mark.parametrize("effective, status", [("replica", 1), ("logical", 0)])
def test_a_standby_cannot_raise_its_wal_level(ferry, new_postgres, effective, status):
    primary = new_postgres()
    source = ferry.add_source("src", server=primary)
    create_numbers(source)
    source.admin("CREATE PUBLICATION everything FOR ALL TABLES")
    play_settings(source, wal_level="replica", effective_wal_level=effective)
    standby = new_postgres(copy_of=primary, standby=True)
    ferry.configure(url=standby.url(source.name), publication="everything")
    assert ("must be logical" in ferry.command("check", status=status)) == bool(status)


@pytest.mark.every_destination
@pytest.mark.parametrize("reader", [False, True], ids=["writer", "reader"])
def test_a_load_needs_none_of_the_functions_that_aurora_refuses(ferry, new_postgres, reader):
    server = new_postgres({"wal_level": "replica"})
    source = ferry.add_source("src", server=server, mode="load_only")
    create_numbers(source)
    source.run("CREATE TABLE keyless AS SELECT 1 AS v")
    play_aurora(source)
    read = new_postgres(copy_of=server, standby=True) if reader else server
    ferry.configure(url=read.url(source.name))
    ferry.command("check")
    ferry.once()
    source.run("BEGIN", "DELETE FROM t WHERE id = 1", "UPDATE keyless SET v = 2", "COMMIT")
    with read.connect(source.name) as session:
        wait_for(lambda: session.execute("TABLE keyless").fetchall() == [(2,)], "the reader")
    assert_said(ferry.command("verify", status=1), "public.t")
    ferry.once()
    assert (ferry.rows("t"), ferry.rows("keyless")) == ([(2, 0), (3, 0)], [(2,)])
    ferry.command("verify")


@pytest.mark.every_destination
def test_changes_outrank_a_load_that_was_made_without_the_log(ferry, source):
    create_numbers(source)
    ferry.once()
    ferry.configure(mode="load_only")
    ferry.once()
    source.run("UPDATE t SET v = 1")
    ferry.configure(mode="load_and_stream")
    ferry.once()
    source.run("UPDATE t SET v = 2 WHERE id = 2")
    assert "loading" not in ferry.once()
    assert ferry.rows("t") == [(1, 1), (2, 2), (3, 1)]


def test_check_words_its_fixes_for_the_provider(ferry, new_postgres):
    server = new_postgres({"wal_level": "replica"})
    server.create_role("reader", "")
    source = ferry.add_source("src", server=server)
    ferry.configure(url=server.url(source.name, user="reader"))
    for role, decoding, place in [
            ("rds_superuser", "rds.logical_replication = 1", "DB parameter group"),
            ("cloudsqlsuperuser", "cloudsql.logical_decoding = on", "database flags"),
            ("alloydbsuperuser", "alloydb.logical_decoding = on", "database flags"),
            ("azure_pg_admin", "wal_level = logical", "server parameters"),
            ("neon_superuser", "enable logical replication", "Neon"),
            ("supabase_admin", "wal_level = logical", "postgres-config")]:
        server.admin(f"CREATE ROLE {role}")
        output = ferry.command("check", status=1)
        assert "ALTER SYSTEM" not in output
        assert_said(output, "wal_level is replica", decoding, place)
        assert_said(output, "max_slot_wal_keep_size = 51200", place)
        assert ('GRANT rds_replication TO "reader"' in output) == (role == "rds_superuser")
        server.admin(f"DROP ROLE {role}")
    source.admin("CREATE FUNCTION pg_catalog.aurora_version() RETURNS text RETURN '15.4.0'")
    assert_said(ferry.command("check", status=1), "rds.logical_replication", "cluster parameter")


def test_check_warns_of_a_timeout_for_idle_slots(ferry, new_postgres):
    server = new_postgres()
    source = ferry.add_source("src", server=server)
    assert "idle_replication_slot_timeout" not in ferry.command("check")
    if server.major_version < 18:
        play_settings(source, idle_replication_slot_timeout="2h")
    else:
        server.admin("ALTER SYSTEM SET idle_replication_slot_timeout = '2h'")
        server.restart()
    assert_said(ferry.command("check"), "warning", "idle_replication_slot_timeout is 2h")


def test_the_tables_of_supabase_are_left_out_unless_named(ferry, new_postgres):
    source = ferry.add_source("src", server=new_postgres())
    create_numbers(source)
    source.run("CREATE SCHEMA auth", "CREATE SCHEMA storage")
    create_numbers(source, "auth.users")
    create_numbers(source, "storage.objects")
    assert_said(ferry.command("check"), "3 tables", "ready to run")

    for schema, table in [("auth", "users"), ("storage", "objects")]:
        source.admin(f"CREATE ROLE supabase_{schema}_admin",
                     f"ALTER TABLE {schema}.{table} OWNER TO supabase_{schema}_admin",
                     f"GRANT SELECT ON {schema}.{table} TO {OWNER}")
    ferry.follow()
    assert copied(ferry) == {"public.t": "key"}
    assert {entry["table"] for entry in ferry.status()["not_copied"]
            if "Supabase" in entry["reason"]} == {"users", "objects"}
    ferry.stop()

    ferry.configure(mode="load_only", tables=["t", "auth.users", "storage.*"])
    ferry.once()
    assert len(ferry.rows("auth_users")) == len(ferry.rows("storage_objects")) == 3


def test_a_table_that_citus_distributes_is_polled(ferry, source):
    create_numbers(source, rows=0)
    create_numbers(source, "local")
    play_citus(source, "t")
    source.run("INSERT INTO worker.shard VALUES (1, 0), (2, 0)")
    ferry.follow()
    ferry.wait_until_equal("t")
    # Sooner than the routine checksum, which a table gets whatever its write counts say.
    source.run("UPDATE worker.shard SET v = 1")
    ferry.wait_until_equal("t", timeout=25)
    assert copied(ferry) == {"public.t": "recopy", "public.local": "key"}
    assert source.published() == {"public.local"}
    ferry.command("verify")


def test_a_table_of_another_access_method_is_polled_and_never_published(ferry, source):
    """Publishing one of Citus's columnar tables would make the application's inserts fail."""
    source.admin("CREATE FUNCTION columnar_handler(internal) RETURNS table_am_handler "
                 "LANGUAGE internal AS 'heap_tableam_handler'",
                 "CREATE ACCESS METHOD columnar TYPE TABLE HANDLER columnar_handler")
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int) USING columnar",
               "CREATE TABLE events (id int PRIMARY KEY, v int) PARTITION BY RANGE (id)",
               "CREATE TABLE cold PARTITION OF events FOR VALUES FROM (0) TO (10) USING columnar",
               "CREATE TABLE hot PARTITION OF events DEFAULT")
    assert "SET LOGGED" not in ferry.command("check")
    ferry.follow()
    assert source.published() == {"public.hot"}
    source.run("INSERT INTO t VALUES (1, 1)", "INSERT INTO events VALUES (1, 1), (20, 1)")
    ferry.wait_until_equal("t")
    ferry.wait_until_equal("events")


def test_a_crash_of_neon_that_loses_no_change_is_no_gap(ferry, new_postgres, folder, cleanup):
    """Its disk is lost in a crash. What is left is the log that its safekeepers have."""
    server = new_postgres({"synchronous_standby_names": "walproposer",
                           "synchronous_commit": "local"})
    source = ferry.add_source("src", server=server, tables=["t"])

    def start_safekeeper(name):
        (folder / name).mkdir()
        url = server.url(user=SUPERUSER) + "?application_name=walproposer"
        process = Process([server.bin / "pg_receivewal", "--synchronous", "--no-loop", "-d", url,
                           "-D", folder / name], folder / f"{name}.log")
        cleanup.callback(process.kill)

    create_numbers(source)
    start_safekeeper("first")
    ferry.once()
    server.stop("immediate")
    subprocess.run(["cp", "-a", server.data, server.folder / "safe"], check=True)

    server.start()
    source.run("CREATE TABLE other AS SELECT generate_series(1, 50000)")
    lost = source.value("SELECT pg_current_wal_flush_lsn()::text")
    ferry.start()
    wait_for(lambda: source.value(
        "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE wait_event = 'SyncRep') OR "
        "confirmed_flush_lsn >= %s::pg_lsn FROM pg_replication_slots", lost), "a checkpoint")
    ferry.kill()
    server.stop("immediate")
    shutil.rmtree(server.data)
    (server.folder / "safe").rename(server.data)

    server.start()
    start_safekeeper("second")
    source.run("UPDATE t SET v = 1")
    assert "loading" not in ferry.once()
    assert ferry.rows("t") == [(1, 1), (2, 1), (3, 1)]
