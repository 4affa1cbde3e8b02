"""Fixtures for the drills. docs/testing.md describes them."""

import pytest

from tests.drills.traffic import Traffic
from tests.drills.wire import Wire
from tests.integration.helpers import scaled
from tests.support.postgres import Database

# By version of PostgreSQL, so that a drill's small backlogs are read in windows too. 17 streams.
SMALL_WINDOWS = {14: "256KiB", 15: "1MiB", 16: "4MiB", 18: "256KiB"}


class Figures:
    """What a drill measured. pytest lists it at the end of the run."""

    def __init__(self, properties):
        self._properties = properties

    def note(self, name, value, unit=""):
        text = f"{value:.2f}" if isinstance(value, float) else str(value)
        self._properties.append((name, f"{text} {unit}".strip()))

    def deadline(self, name, seconds, limit):
        """Only the long form enforces it: the short one must pass on a busy machine."""
        self.note(name, seconds, "s")
        assert seconds <= scaled(float("inf"), limit), f"{name}: {seconds:.2f} s, not {limit} s"


@pytest.fixture
def figures(request):
    return Figures(request.node.user_properties)


@pytest.fixture(autouse=True)
def pace(request, ferry):
    """Few inserts keep many drills at once light, and leave more rows unstored at any moment."""
    if request.node.get_closest_marker("default_settings"):
        ferry.config["stream"] = {}
    else:
        ferry.config["destination"]["inserts_per_second"] = 4
        ferry.config["stream"] = dict.fromkeys(["checkpoint_interval", "catalog_interval"],
                                               scaled("200ms", "500ms"))
    if window := SMALL_WINDOWS.get(ferry.postgres.major_version):
        ferry.config["stream"]["catch_up_window"] = window


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    yield
    if windows := sum(each.log.count(" in bulk\n") for each in item.funcargs["ferry"].processes):
        item.user_properties.append(("windows", str(windows)))


@pytest.fixture
def new_traffic(ferry):
    """Makes the application for a source. It is not writing yet."""
    made = []
    yield lambda source: made.append(Traffic(source)) or made[-1]
    for traffic in made:
        traffic.stop()


@pytest.fixture
def traffic(new_traffic, source):
    return new_traffic(source)


@pytest.fixture
def wire(ferry, cleanup):
    return Wire(ferry.config["destination"], cleanup)


@pytest.fixture
def move_source(ferry):
    """Tells `ferry` that its source now lives on another server, and returns it there."""
    def move(server):
        ferry.sources["src"].disconnect()
        ferry.sources["src"] = Database(server, ferry.sources["src"].name)
        return ferry.sources["src"]

    return move
