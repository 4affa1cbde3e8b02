"""With max_staleness a query can miss rows, so nothing that walferry does may rest on one."""

import json

import pytest

from tests.bigquery.helpers import ON_STAND_IN
from tests.integration.helpers import assert_said, create_numbers
from tests.support.destination import TableName
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
NONE = "0-0 0 0:0:0"


@pytest.fixture(autouse=True)
def stale_reads(stand_in):
    stand_in.configure(stale_reads=True)


def behind(ferry):
    return ferry.destination.table_behind(ferry.table("t"))


def staleness(ferry):
    return ferry.destination.rest.table(*behind(ferry)).get("maxStaleness", NONE)


def set_by_hand(ferry, table):
    ferry.destination.rest.query(f"ALTER TABLE {ferry.destination.quote(table)} "
                                 "SET OPTIONS (max_staleness = INTERVAL 15 MINUTE)")


@pytest.mark.parametrize("by_hand", [False, True])
def test_a_sweep_leaves_no_row_that_was_yet_to_be_applied(ferry, source, stand_in, by_hand):
    create_numbers(source)
    if not by_hand:
        ferry.configure_table("t", max_staleness="15m")
    ferry.once()
    if by_hand:
        set_by_hand(ferry, behind(ferry))
    source.run("TRUNCATE t", "INSERT INTO t VALUES (9)")
    ferry.once()
    stand_in.advance(3600)
    assert ferry.destination.count(behind(ferry)) == 1
    ferry.wait_until_equal("t", timeout=0)


def test_an_eviction_leaves_no_row_that_was_yet_to_be_applied(ferry, stand_in, destination):
    for name in ("jp", "us"):
        create_numbers(ferry.add_source(name))
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["destination"]["max_staleness"] = "15m"
    ferry.config["unified"] = {str(unified): {"table": "public.t"}}
    ferry.once()
    ferry.config["unified"][str(unified)].update(sources=["jp"], evict=["us"])
    ferry.once()
    stand_in.advance(3600)
    assert destination.count(destination.table_behind(unified)) == 3


def test_staleness_that_is_set_by_hand_is_noticed_and_put_back(ferry, source):
    create_numbers(source)
    ferry.once()
    set_by_hand(ferry, behind(ferry))
    [table] = json.loads(ferry.command("verify", "--json", status=1))["tables"]
    assert table["state"] == "unverified"
    assert_said(ferry.once(), "max_staleness", "put back")
    assert staleness(ferry) == NONE
    ferry.command("verify")


def test_progress_is_never_read_stale(ferry, source):
    create_numbers(source)
    ferry.once()
    set_by_hand(ferry, TableName(ferry.config["destination"]["state_database"], "state"))
    assert "loading" not in ferry.once()
    ferry.command("verify")


def test_a_quiet_table_that_has_replaced_another_gets_its_staleness(ferry, source):
    create_numbers(source)
    ferry.configure_table("t", max_staleness="3s")
    ferry.follow()
    old = behind(ferry)
    source.run("ALTER TABLE t ALTER v TYPE text")
    wait_for(lambda: behind(ferry) != old, "the new table")
    wait_for(lambda: staleness(ferry) == "0-0 0 0:0:3", "max_staleness to be set")
