"""Making, replacing and emptying BigQuery's tables and views, also when a step fails."""

import pytest

from tests.bigquery.client import ALWAYS
from tests.bigquery.helpers import ON_STAND_IN, wait_for_count
from tests.integration.backing import backing_tables, make_dataset
from tests.integration.helpers import create_numbers
from tests.support.destination import TableName
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
DATASETS = "/bigquery/v2/projects/stand-in/datasets"


def test_a_view_that_is_refused_leaves_no_table_behind(ferry, source, stand_in, destination):
    create_numbers(source)
    make_dataset(stand_in, source.name)
    stand_in.inject("rest", "fail", match=f"POST {DATASETS}/{source.name}/tables", skip=1,
                    status=400, reason="invalid")
    ferry.start()
    ferry.wait_until_equal("t")
    assert stand_in.counters()["faults"] == 1
    assert len(backing_tables(destination, source.name)) == 1


@pytest.mark.parametrize("name", ["t", "state"])
def test_an_expiration_that_outlives_a_kill_is_taken_off(ferry, source, stand_in, name):
    create_numbers(source)
    dataset = source.name if name == "t" else ferry.config["destination"]["state_database"]
    make_dataset(stand_in, dataset, defaultTableExpirationMs="86400000")
    stand_in.inject("rest", "fail", match=f"PATCH {DATASETS}/{dataset}/tables/{name}", times=ALWAYS)
    ferry.start()
    wait_for_count(stand_in, "faults")
    ferry.kill()
    assert "expirationTime" in stand_in.rest.table(dataset, name)
    stand_in.clear_faults()
    ferry.once()
    assert "expirationTime" not in stand_in.rest.table(dataset, name)


def test_a_failed_job_is_not_an_empty_result(ferry, source, stand_in):
    create_numbers(source)
    ferry.once()
    stand_in.configure(failing_query="STARTS_WITH")
    process = ferry.start()
    process.wait_for_log("Injected job failure")
    assert "loading" not in process.log


def test_a_failed_job_is_not_a_finished_statement(ferry, source, stand_in):
    create_numbers(source)
    ferry.configure_table("t", max_staleness="15m")
    stand_in.configure(failing_query="ALTER TABLE")
    ferry.start().wait_for_log("Injected job failure")


def test_a_table_that_replaces_another_is_not_stale_at_first(ferry, source, stand_in, destination):
    def staleness():
        return stand_in.rest.table(*destination.table_behind(ferry.table("t"))).get("maxStaleness")

    create_numbers(source)
    ferry.configure_table("t", max_staleness="15m")
    ferry.once()
    source.run("ALTER TABLE t ALTER v TYPE text")
    ferry.once()
    assert staleness() is None

    ferry.configure_table("t", max_staleness="2s")
    source.run("ALTER TABLE t ALTER v TYPE int USING 7")
    ferry.once()
    wait_for(lambda: ferry.once() and staleness(), "max_staleness to be set")
    assert staleness() == "0-0 0 0:0:2"


@pytest.mark.parametrize("evicted", [["us"], ["jp", "us"]], ids=["one", "all"])
def test_evicted_sources_that_return_are_loaded_again(ferry, destination, evicted):
    for name in ("jp", "us"):
        create_numbers(ferry.add_source(name))
    create_numbers(ferry.add_source("other"), "u")
    unified = TableName(f"{ferry.name}_all", "t")
    settings = {"table": "t", "keep_source_tables": False}
    ferry.config["unified"] = {str(unified): settings}
    ferry.once()
    away = {name: ferry.config["sources"].pop(name) for name in evicted}
    settings["evict"] = evicted
    ferry.once()
    assert destination.count(unified) == 3 * (2 - len(evicted))
    assert len(backing_tables(destination, unified.database)) == 2 - len(evicted)
    ferry.config["sources"].update(away)
    del settings["evict"]
    ferry.once()
    ferry.wait_until_unified(unified, {"jp": "TABLE t", "us": "TABLE t"}, timeout=0)
