"""Runs the tests marked `every_destination` against ClickHouse with `fresh = true`."""

import os
import re

import pytest

# The shared tests in which the overlay has a part to play.
ALWAYS = re.compile(r"test_(changes|schema_changes|random)\.py|drills/")


def pytest_collection_modifyitems(config, items):
    """Keeps the usual run short. WALFERRY_TEST_FULL runs all."""
    if os.environ.get("WALFERRY_TEST_FULL"):
        return
    left_out = [item for item in items if not ALWAYS.search(item.nodeid)
                and item.get_closest_marker("every_destination")
                and item.callspec.params["destination"] == "fresh"]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture
def fresh_destination(clickhouse_destination, monkeypatch):
    """Flushes soon, since many tests wait for the slot."""
    settings = {**clickhouse_destination.settings(), "fresh": True, "sync_interval": "500ms"}
    monkeypatch.setattr(clickhouse_destination, "settings", lambda: settings)
    return clickhouse_destination
