"""`check` estimates what each table will cost."""

import json

import pytest

from tests.bigquery.helpers import ON_STAND_IN
from tests.integration.helpers import assert_said, create_numbers
from tests.support.system import wait_for

TIB = 1 << 40


def bills(ferry):
    return {entry["table"]: entry for entry in json.loads(ferry.command("check", "--json"))["bill"]}


def pass_for_large(source, table):
    """Two billion rows of two numbers, which is about 100 GB in BigQuery."""
    source.run(f"ALTER TABLE {table} SET (autovacuum_enabled = off)")
    source.admin(f"UPDATE pg_class SET reltuples = 2e9 WHERE oid = '{table}'::regclass")


def await_counts(source, table):
    wait_for(lambda: source.value(f"SELECT pg_stat_get_tuples_inserted('{table}'::regclass)"),
             "the statistics")


@ON_STAND_IN
def test_a_busy_table_is_billed_whole_for_each_interval_or_each_query(ferry, source):
    for table in ("applied", "merged", "small"):
        create_numbers(source, table, rows=5000)
    source.run("CREATE TABLE quiet (id int PRIMARY KEY, v int)")
    for table in ("applied", "merged", "quiet"):
        pass_for_large(source, table)
    for table in ("applied", "quiet"):
        ferry.configure_table(table, max_staleness="15m")
    source.disconnect()
    await_counts(source, "small")

    found = bills(ferry)
    assert list(found)[0] == "applied"
    assert found["applied"]["bytes"] == pytest.approx(100e9, rel=0.25)
    one_scan = found["applied"]["bytes"] / TIB * 6.25
    assert found["applied"]["usd_scanning"] == pytest.approx(96 * one_scan)
    assert found["applied"]["usd_per_query"] is None
    assert found["merged"]["usd_per_query"] == pytest.approx(one_scan)
    assert found["merged"]["usd_scanning"] == found["quiet"]["usd_scanning"] == 0
    assert 0 < found["small"]["usd_per_day"] < 0.01

    output = ferry.command("check")
    assert_said(output, "warning", ".applied will cost about $6", "max_staleness")
    assert_said(output, ".merged", "for each query")
    assert all(line.startswith("-- ") for line in ferry.command("check", "--plan").splitlines()
               if "$" in line and "a day" in line)


@ON_STAND_IN
def test_the_members_of_a_unified_table_share_its_bill(ferry):
    for name in ("jp", "us"):
        create_numbers(source := ferry.add_source(name))
        pass_for_large(source, "t")
    ferry.config["unified"] = {f"{ferry.name}_all.both": {"table": "public.t"}}
    assert bills(ferry)["both"]["bytes"] == pytest.approx(200e9, rel=0.25)


def test_clickhouse_has_no_bill(ferry, source):
    create_numbers(source)
    assert "bill" not in json.loads(ferry.command("check", "--json"))
