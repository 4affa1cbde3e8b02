"""Runs the tests marked `every_destination` against the stand-in, or against a real project."""

import inspect
import os
import re
from contextlib import contextmanager
from dataclasses import asdict

import pytest

from tests.bigquery.analysis import assert_sound, sent_by_walferry
from tests.bigquery.client import StandIn
from tests.bigquery.destination import RealProject, StandInDestination
from tests.bigquery.standin.control import Settings

REAL_PROJECT = os.environ.get("WALFERRY_TEST_BIGQUERY")
# Shared tests that say little about a destination, or repeat what others say.
ON_DEMAND = re.compile(r"test_(choosing|partitions|transactions|flushing)\.py|seed(?![12]\])\d")


def pytest_collection_modifyitems(config, items):
    """Keeps the usual run short. WALFERRY_TEST_FULL, chosen seeds or a real project run all."""
    if REAL_PROJECT or any(map(os.environ.get, ["WALFERRY_TEST_FULL", "WALFERRY_TEST_SEEDS"])):
        return
    left_out = [item for item in items if ON_DEMAND.search(item.nodeid)
                and item.get_closest_marker("every_destination")
                and item.callspec.params["destination"] == "bigquery"]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_report_header():
    return f"BigQuery: {f'the project {REAL_PROJECT}' if REAL_PROJECT else 'the stand-in'}"


@contextmanager
def _start_stand_in():
    """The service's waits are shorter on it. A full run has ZetaSQL check all that it was sent."""
    checks_sql = any(map(os.environ.get, ["WALFERRY_TEST_FULL", "WALFERRY_TEST_ALL_SQL"]))
    with StandIn(rate_window=0.5, recreate_delay=0.5, records_sql=checks_sql) as made:
        yield made
        if checks_sql:
            assert_sound(sent_by_walferry(made))


@pytest.fixture
def stand_in(cleanup):
    """One for this test alone."""
    return cleanup.enter_context(_start_stand_in())


@pytest.fixture(scope="session")
def shared_stand_in():
    """Starting one costs as much as a small test, so tests that leave it as it is share this."""
    with _start_stand_in() as made:
        yield made


@pytest.fixture(scope="module")
def _stand_in_of_module():
    with StandIn() as made:
        yield made


@pytest.fixture
def idle_stand_in(_stand_in_of_module):
    """For the stand-in's own tests: its clock stands, and it has no rate limits."""
    _stand_in_of_module.configure(**asdict(Settings(clock_speed=0, rate_window=0)))
    return _stand_in_of_module


@pytest.fixture
def stand_in_destination(stand_in):
    return StandInDestination(stand_in)


@pytest.fixture
def bigquery_destination(request):
    """A test that injects a fault has a stand-in of its own: the service cannot be told to fail."""
    if re.search(r"\.(refusing|stalled)\(|stand_in", inspect.getsource(request.function)):
        return request.getfixturevalue("stand_in_destination")
    if REAL_PROJECT and request.path.parent.name != "drills":
        return RealProject(REAL_PROJECT)
    return StandInDestination(request.getfixturevalue("shared_stand_in"))
