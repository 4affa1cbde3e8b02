"""`check` lists every problem at once, each with its fix, and changes nothing."""

import json
import re

import psycopg
import pytest

from tests.integration.helpers import assert_said, create_numbers
from tests.support.clickhouse import users_xml
from tests.support.postgres import PASSWORD
from tests.support.system import LOOPBACK, free_port


@pytest.mark.every_destination
def test_a_fit_setup_has_only_warnings(ferry, source):
    create_numbers(source)
    source.run("CREATE TABLE keyless (v int)",
               "CREATE TABLE prices (id int PRIMARY KEY, amount numeric(10, 2))")
    output = ferry.command("check")
    assert_said(output, "ALTER TABLE", "keyless", "REPLICA IDENTITY FULL")
    assert_said(output, "warning", "ALTER SYSTEM SET max_slot_wal_keep_size")
    # On BigQuery it has its line of the bill.
    assert not re.search(r"(warning|problem):.*prices", output)
    assert_said(output, "3 tables", "ready to run")
    assert not ferry.created_anything()


def test_every_problem_is_listed_though_the_destination_is_down(ferry, new_postgres):
    server = new_postgres({"wal_level": "replica", "max_replication_slots": 0,
                           "max_wal_senders": 0})
    server.create_role("reader", "")
    source = ferry.add_source("src", server=server, tables=["t", "keyless"])
    create_numbers(source)
    source.run("CREATE TABLE keyless (v int)")
    ferry.configure(url=server.url(source.name, user="reader"))
    ferry.config["sources"]["away"] = {"url": server.url(port=free_port())}
    ferry.config["destination"]["url"] = f"http://me:{PASSWORD}@{LOOPBACK}:{free_port()}"
    output = ferry.command("check", status=1)
    for words in [["destination"], ["away", "cannot reach"], ["ALTER SYSTEM SET wal_level"],
                  ["max_replication_slots"], ["max_wal_senders"],
                  ['ALTER ROLE "reader" REPLICATION'], ["CREATE PUBLICATION"], ["GRANT SELECT"],
                  ["keyless", "GRANT SELECT"]]:
        assert_said(output, "problem:", *words)
    assert PASSWORD not in output

    report = json.loads(ferry.command("check", "--json", status=1))
    assert not report["ok"]
    assert {finding["source"] for finding in report["findings"]} == {None, "src", "away"}


def test_sources_on_one_server_share_its_slots(ferry, new_postgres):
    server = new_postgres({"max_replication_slots": 1, "max_slot_wal_keep_size": "1GB"})
    for name in ["jp", "us"]:
        create_numbers(ferry.add_source(name, server=server))
    findings = json.loads(ferry.command("check", "--json", status=1))["findings"]
    [finding] = [finding for finding in findings if finding["source"]]
    assert "1 free replication slots and needs 2" in finding["text"]


@pytest.mark.clickhouse_at_least("25.8")
@pytest.mark.listeners
def test_one_cause_for_many_tables_is_said_once(ferry, source, new_clickhouse):
    grants = "<loader><grants><query>GRANT SELECT ON *.*</query></grants>"
    server = new_clickhouse(users_xml({"loader": "secret"}).replace("<loader>", grants))
    ferry.config["destination"]["url"] = f"http://loader:secret@{LOOPBACK}:{server.http_port}"
    for number in range(5):
        create_numbers(source, f"t{number}")
    output = ferry.command("check", status=1)
    assert_said(output, "problem:", "public.t0", "2 more", "GRANT", "INSERT")
    assert_said(output, "1 problem")


@pytest.mark.clickhouse_at_least("25.8")
@pytest.mark.listeners
def test_a_grant_that_is_lost_after_the_load_is_a_problem(ferry, source, new_clickhouse):
    grants = "<reader><grants><query>GRANT SELECT ON *.*</query></grants>"
    server = new_clickhouse(users_xml({"reader": "secret"}).replace("<reader>", grants))
    ferry.config["destination"]["url"] = server.url
    source.run("CREATE TABLE prices (id int PRIMARY KEY, amount numeric(10, 2))")
    ferry.configure_table("prices", column_types={"id": "Int16"})
    ferry.once()
    assert_said(ferry.command("check"), "warning", "prices", "Int16", "stops the table")
    ferry.config["destination"]["url"] = f"http://reader:secret@{LOOPBACK}:{server.http_port}"
    assert_said(ferry.command("check", status=1), "problem:", "GRANT", "INSERT")


def test_names_that_collide(ferry, source):
    source.run("CREATE SCHEMA app")
    for table in ["app.t", "app_t", "taken"]:
        create_numbers(source, table)
    ferry.destination.create_foreign_table(ferry.table("taken"))
    output = ferry.command("check", status=1)
    assert_said(output, "problem:", "app.t", "public.app_t")
    assert_said(output, "problem:", "taken")


def test_the_plan_is_what_a_run_then_needs_no_more(ferry, source):
    create_numbers(source)
    output = ferry.command("check", "--plan")
    for words in ["CREATE PUBLICATION", "pg_create_logical_replication_slot",
                  'ADD TABLE ONLY "public"."t"', "ReplacingMergeTree", "t_current"]:
        assert words in output
    assert not ferry.created_anything()
    ferry.follow()
    report = json.loads(ferry.command("check", "--plan", "--json"))
    assert (report["sources"][0]["plan"], report["destination_plan"]) == ([], [])


def test_the_plan_publishes_one_table_at_a_time(ferry, source):
    create_numbers(source, "a")
    create_numbers(source, "b")
    plan = json.loads(ferry.command("check", "--plan", "--json"))["sources"][0]["plan"]
    assert [statement.count("ONLY") for statement in plan if "ADD TABLE" in statement] == [1, 1]


FULL = "ALTER TABLE t REPLICA IDENTITY FULL"
PARTED = """
    CREATE TABLE p (id int PRIMARY KEY, v int) PARTITION BY RANGE (id);
    CREATE TABLE p1 (v int, id int NOT NULL); ALTER TABLE p ATTACH PARTITION p1 DEFAULT"""
VIA_ROOT = " WITH (publish_via_partition_root)"


@pytest.mark.postgres_at_least(15)
@pytest.mark.parametrize("setup, published, table, words", [
    ("", "TABLE t WHERE (v > 0)", "t", ["row filter uses v", "REPLICA IDENTITY FULL"]),
    ("", "TABLE t (id) WHERE (id > 0)", "t", None),
    (FULL, "TABLE t WHERE (v > 0)", "t", None),
    (FULL, "TABLE t (id, v)", "t", ["column list", "exclude_columns"]),
    ("CREATE TABLE u (id int PRIMARY KEY, v int)", "TABLE t, u (v)", "u", ["list lacks id"]),
    ("CREATE TABLE u (v int)", "TABLE t, u", "u", ["no replica identity", "primary key"]),
    ("CREATE TABLE u (v int)", "ALL TABLES", "u", ["no replica identity"]),
    ("CREATE TABLE u (v int)", "TABLES IN SCHEMA public", "u", ["no replica identity"]),
    (PARTED, "TABLE t, p WHERE (v > 0)" + VIA_ROOT, "p1", ["parent's row filter uses v"]),
    (PARTED, "TABLE t, p WHERE (id > 0)" + VIA_ROOT, "p1", None),
])
def test_a_publication_that_makes_writes_fail(ferry, source, setup, published, table, words):
    create_numbers(source)
    source.run(setup)
    source.admin(f"CREATE PUBLICATION given FOR {published}")
    ferry.configure(publication="given", tables=["t"])
    update = f"UPDATE {table} SET v = 1"
    if words is None:
        source.run(update)
        assert "fail" not in ferry.command("check")
        return
    with pytest.raises(psycopg.Error, match="cannot update table"):
        source.run(update)
    assert_said(ferry.command("check", status=1), "problem:", f"fail in public.{table}:", *words)
    assert_said(ferry.once(), f"fail in public.{table}:", *words)


@pytest.mark.postgres_at_least(18)
def test_a_publication_that_leaves_out_a_generated_column_of_the_identity(ferry, source):
    create_numbers(source)
    source.run("CREATE TABLE u (v int, twice int GENERATED ALWAYS AS (2 * v) STORED PRIMARY KEY)",
               "CREATE PUBLICATION given FOR TABLE t, u")
    ferry.configure(publication="given", tables=["t"])
    assert_said(ferry.command("check", status=1), "public.u", "twice", "publish_generated_columns")
    source.run("ALTER PUBLICATION given SET (publish_generated_columns = stored)",
               "UPDATE u SET v = 1")
    ferry.command("check")


def test_a_lost_slot_is_a_problem(ferry, source):
    create_numbers(source)
    ferry.once()
    source.drop_slots()
    assert_said(ferry.command("check", status=1), "problem:", "is gone", "resync --all")


def test_several_hosts_call_for_the_failover_settings(ferry, source):
    create_numbers(source)
    assert "failover" not in ferry.command("check")
    address = f"{LOOPBACK}:{source.server.port}"
    ferry.configure(url=source.url.replace(address, f"{address},{address}"))
    output = ferry.command("check")
    if source.server.major_version >= 17:
        assert_said(output, "ALTER SYSTEM SET synchronized_standby_slots")
        assert_said(output, "sync_replication_slots", "hot_standby_feedback", "primary_slot_name")
    else:
        assert_said(output, "failover", "on_gap")


def test_a_local_destination_is_not_made_by_looking(ferry, source):
    create_numbers(source)
    process = ferry.spawn("check", "--plan", "--source", source.url)
    assert process.wait() == 0, process.log
    assert "ReplacingMergeTree" in process.log
    assert not (ferry.folder / "walferry-data").exists()
