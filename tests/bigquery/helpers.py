"""What the tests that concern BigQuery alone share."""

import pytest

from tests.bigquery.client import TESTER
from tests.support.system import wait_for

ON_STAND_IN = pytest.mark.parametrize("destination", ["stand_in"], indirect=True)
# Matches the stream of every table but the one that holds walferry's progress.
ROWS = "/tables/walferry_"


def wait_for_count(stand_in, counter, at_least=1):
    wait_for(lambda: stand_in.counters()[counter] >= at_least, f"{at_least} {counter}")


def billed_columns(stand_in, view, selected):
    """For each table that the query reads."""
    stand_in.rest.query(f"SELECT {selected} FROM {view}")
    return list(stand_in.jobs(TESTER)[-1].columns.values())


def has_confirmed(source, position):
    return source.value("SELECT confirmed_flush_lsn >= %s::pg_lsn FROM pg_replication_slots "
                        "WHERE database = current_database()", position)
