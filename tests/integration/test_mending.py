"""What a person, a crash or a late request has done to the destination is put right unasked."""

import pytest

from tests.bigquery.client import ALWAYS
from tests.bigquery.helpers import ON_STAND_IN, ROWS, wait_for_count
from tests.integration.helpers import assert_said, create_numbers
from tests.support.clickhouse import quote
from tests.support.destination import TableName

BOTH = {"jp": "TABLE t", "us": "TABLE t"}


def unify(ferry, **settings):
    for name in BOTH:
        create_numbers(ferry.add_source(name))
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", **settings}}
    return unified


def current(table):
    return quote(table.database, f"{table.table}_current")


def path_of(table):
    return f"/datasets/{table.database}/tables/{table.table}"


def test_views_that_are_dropped_while_it_runs_come_back(ferry, source, clickhouse):
    create_numbers(source)
    union = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(union): {"table": "t", "kind": "view"}}
    process = ferry.follow()
    source.run("INSERT INTO t VALUES (4)")
    ferry.sync()
    clickhouse.run(f"DROP VIEW {current(union)}", f"DROP VIEW {current(ferry.table('t'))}")
    ferry.wait_until_unified(union, {"src": "TABLE t"})
    assert "loading" not in process.log


@pytest.mark.parametrize("destination", ["clickhouse", "fresh"], indirect=True)
def test_a_view_that_is_out_of_date_is_replaced(ferry, clickhouse):
    unified = unify(ferry)
    ferry.once()
    tables = [unified, ferry.table("t", "jp")]
    old_views = [clickhouse.value(f"SHOW CREATE TABLE {current(table)}") for table in tables]
    ferry.sources["jp"].run("ALTER TABLE t ADD w int", "UPDATE t SET w = id")
    ferry.once()
    clickhouse.run(*(view.replace("CREATE", "CREATE OR REPLACE", 1) for view in old_views))
    assert "loading" not in ferry.once()
    ferry.wait_until_unified(unified, BOTH, timeout=0)
    ferry.wait_until_equal("t", source="jp", timeout=0)


@pytest.mark.parametrize("damage", [
    ["DROP COLUMN v"], ["MODIFY COLUMN v Int8"], ["DROP COLUMN v", "ADD COLUMN v Int32"],
    ["DROP COLUMN v", "ADD COLUMN v Int32 COMMENT 'walferry column 9'"],
], ids=["dropped", "narrowed", "replaced", "replaced by an earlier one"])
def test_a_column_that_lost_its_values_is_reloaded_once(ferry, source, clickhouse, damage):
    create_numbers(source)
    source.run("UPDATE t SET v = 1000 * id")
    ferry.once()
    clickhouse.run(*(f"ALTER TABLE {quote(*ferry.table('t'))} {command}" for command in damage))
    assert_said(ferry.once(), "reloading", "not as walferry left it")
    ferry.wait_until_equal("t", timeout=0)
    assert "loading" not in ferry.once()


def test_a_column_that_is_widened_or_commented_costs_no_reload(ferry, source, clickhouse):
    create_numbers(source)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.once()
    for table in (ferry.table("t"), unified):
        clickhouse.run(f"ALTER TABLE {quote(*table)} MODIFY COLUMN v Nullable(Int64)",
                       f"ALTER TABLE {quote(*table)} MODIFY COLUMN id CODEC(ZSTD)",
                       f"ALTER TABLE {quote(*table)} COMMENT COLUMN v 'in cents'")
    assert "loading" not in ferry.once()


def test_a_member_notices_that_another_has_put_back_a_lost_column(ferry, clickhouse):
    unified = unify(ferry, keep_source_tables=False)
    ferry.once()
    clickhouse.run(f"ALTER TABLE {quote(*unified)} DROP COLUMN v")
    us = ferry.config["sources"].pop("us")
    ferry.once()
    ferry.config["sources"]["us"] = us
    ferry.once()
    ferry.wait_until_unified(unified, BOTH, timeout=0)


@ON_STAND_IN
def test_a_bigquery_view_that_is_edited_is_written_again(ferry, source, stand_in):
    create_numbers(source)
    ferry.once()
    view = stand_in.rest.table(*ferry.table("t"))["view"]
    stand_in.rest.call("PATCH", path_of(ferry.table("t")),
                       {"view": view | {"query": view["query"] + " WHERE r.id > 1"}})
    assert len(ferry.rows("t")) == 2
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)


@ON_STAND_IN
def test_late_requests_of_a_bigquery_rename_mix_up_no_tables(ferry, source, stand_in, destination):
    create_numbers(source)
    ferry.once()
    first, behind = ferry.table("t"), destination.table_behind(ferry.table("t"))
    view, description = stand_in.rest.table(*first), stand_in.rest.table(*behind)["description"]
    source.run("ALTER TABLE t RENAME TO u")
    ferry.once()

    stand_in.rest.call("PATCH", path_of(behind), {"description": description})
    assert "loading" not in ferry.once()
    stand_in.rest.call("POST", f"/datasets/{first.database}/tables",
                       {key: view[key] for key in ("tableReference", "view")})
    create_numbers(source, rows=1)
    ferry.once()
    for table in ("t", "u"):
        ferry.wait_until_equal(table, timeout=0)


@ON_STAND_IN
def test_a_source_that_returns_after_half_an_eviction_from_bigquery_is_whole(ferry, stand_in):
    unified = unify(ferry, keep_source_tables=False)
    ferry.once()
    us = ferry.config["sources"].pop("us")
    ferry.config["unified"][str(unified)]["evict"] = ["us"]
    stand_in.inject("append", "store_and_fail", match=ROWS, times=ALWAYS)
    ferry.start()
    wait_for_count(stand_in, "faults", 2)
    ferry.kill()
    stand_in.clear_faults()
    ferry.config["sources"]["us"] = us
    del ferry.config["unified"][str(unified)]["evict"]
    ferry.once()
    ferry.wait_until_unified(unified, BOTH, timeout=0)


@ON_STAND_IN
@pytest.mark.parametrize("how", ["excluded", "dropped"])
def test_the_values_of_a_column_that_goes_leave_bigquery(ferry, source, destination, how):
    source.run("CREATE TABLE t (id int PRIMARY KEY, secret text, secrets int[], raw bytea, "
               "at timestamptz, price money, ratio float8, list text[])",
               r"INSERT INTO t VALUES (1, 'a', '{}', '\x00ff', now(), 12.5, 0.1, '{x,NULL}'), "
               "(2, NULL, '{7}', NULL, NULL, NULL, 'NaN', '{}')")
    ferry.configure_table("t", column_types={"secrets": "ARRAY<INT64>"})
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.once()
    source.run("ALTER TABLE t ADD tier int DEFAULT 4")
    ferry.once()
    if how == "excluded":
        ferry.configure_table("t", exclude_columns=["secret", "secrets"])
    else:
        source.run("ALTER TABLE t DROP secret, DROP secrets")
    ferry.config["sources"]["src"]["table"]["t"].pop("column_types")
    # Only a reload also reaches the rows that BigQuery has yet to apply, which an exclusion must.
    assert ("loading" in ferry.once()) == (how == "excluded")
    kept = "SELECT id, raw, at, price, ratio, list, tier FROM t"
    ferry.wait_until_equal("t", kept, timeout=0)
    ferry.wait_until_unified(unified, {"src": kept}, timeout=0)
    for view in (ferry.table("t"), unified):
        stored = destination.read(destination.table_behind(view))
        names = {*stored.columns, *(name for row in stored.exact for name in row)}
        assert not {"secret", "secrets"} & names


@ON_STAND_IN
def test_a_load_outranks_the_deletes_that_only_bigquery_remembers(ferry, new_postgres, stand_in):
    primary = new_postgres()
    source = ferry.add_source("src", server=primary)
    create_numbers(source)
    ferry.once()
    restored = new_postgres(copy_of=primary)
    for _ in range(4):
        source.run("UPDATE t SET v = 0 WHERE id = 1")
        primary.admin("SELECT pg_switch_wal()")
    source.run("DELETE FROM t WHERE id = 1")
    ferry.once()
    state = TableName(ferry.config["destination"]["state_database"], "state")
    stand_in.rest.call("DELETE", path_of(state))
    ferry.configure(url=restored.url(source.name), on_gap="reload")
    ferry.once()
    assert ferry.rows("t") == [(1, 0), (2, 0), (3, 0)]


@ON_STAND_IN
def test_a_plain_reload_into_bigquery_stays_in_its_epoch(ferry, source, stand_in, destination):
    create_numbers(source)
    ferry.once()
    source.run("ALTER TABLE t ALTER v TYPE int USING id")
    assert "reloading" in ferry.once()
    _, rows = stand_in.rest.named_query(
        f"SELECT v, _version FROM {destination.table_behind(ferry.table('t'))}")
    assert sorted((v, version[:2]) for v, version in rows) == [(1, "00"), (2, "00"), (3, "00")]
