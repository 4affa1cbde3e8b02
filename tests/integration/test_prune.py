"""`prune` clears away the copies of tables that are gone."""

import pytest

from tests.integration.helpers import assert_said, create_numbers
from tests.integration.watching import get
from tests.support.destination import TableName
from tests.support.system import wait_until


def copies(ferry, source=None):
    names = ferry.destination.tables(ferry.table("", source).database)
    return {name.split("_")[0] for name in names if not name.startswith("walferry")}


@pytest.mark.every_destination
@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_a_dropped_tables_copies_and_metrics_go(ferry, source, running):
    for table in ("kept", "gone"):
        create_numbers(source, table)
    ferry.config["history"] = "1d"
    ferry.follow() if running else ferry.once()
    assert_said(ferry.command("prune", "--yes"), "nothing")
    source.run("DROP TABLE gone")
    assert_said(ferry.command("prune", status=2), "--yes")
    assert copies(ferry) == {"kept", "gone"}

    assert_said(ferry.command("prune", "--yes"), "gone_history")
    assert not [name for name in ferry.destination.tables(source.name) if "gone" in name]
    assert "gone" not in ferry.command("status", "--json")
    if running:
        assert "gone" not in get(ferry, "/metrics")[1]
    create_numbers(source, "gone", rows=1)
    source.run("UPDATE kept SET v = 1")
    if not running:
        ferry.once()
    ferry.wait_until_equal("gone")
    ferry.wait_until_equal("kept")


def test_a_table_that_still_exists_is_pruned_only_by_name(ferry, source):
    for table in ("kept", "left"):
        create_numbers(source, f'"{table}"')
    ferry.once()
    ferry.configure(exclude_tables=["left"])
    assert_said(ferry.command("prune", "--yes"), "public.left", "name")
    assert_said(ferry.command("prune", "kept", "--yes", status=2), "kept", "still")
    assert copies(ferry) == {"kept", "left"}
    ferry.command("prune", "left", "--yes")
    assert copies(ferry) == {"kept"}


def test_another_database_does_not_pass_for_one_whose_tables_are_gone(ferry, source, postgres):
    create_numbers(source)
    ferry.once()
    ferry.configure(url=postgres.url())
    assert_said(ferry.command("prune", "--yes", status=2), "URL")
    assert copies(ferry) == {"t"}


@pytest.mark.parametrize("kind", ["table", "view"])
def test_only_the_dropped_member_leaves_a_unified_table(ferry, clickhouse, kind):
    for name in ("jp", "us"):
        create_numbers(ferry.add_source(name, history="1d"), rows=1)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "kind": kind}}
    ferry.once()
    ferry.sources["jp"].run("DROP TABLE t")
    ferry.command("prune", "--yes")
    assert (copies(ferry, "jp"), copies(ferry, "us")) == (set(), {"t"})
    for view in ("current", "history"):
        wait_until(lambda view=view: clickhouse.rows(f"SELECT record_source FROM {unified}_{view}"),
                   [("us",)])
