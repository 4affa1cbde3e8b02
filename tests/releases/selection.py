"""Chooses the tests that say something about the release of ClickHouse that is being tried."""

import re

from tests.support.release import RELEASE, Form, clickhouse_has

# These are about the engine that walferry embeds, or start their servers themselves.
OWN_ENGINE = {"test_embedded.py", "test_bench.py", "test_demo.py", "test_package.py"}
SERVER_FIXTURES = {"clickhouse", "new_clickhouse", "destination", "left_by"}


def pytest_report_header():
    return f"ClickHouse: {RELEASE.name if RELEASE else 'the embedded engine'}"


def _applies(item):
    form = RELEASE.form if RELEASE else Form.LISTENERS
    if item.get_closest_marker("whole_server"):
        return form is Form.WHOLE_SERVER
    if not RELEASE:
        return True
    if not all(clickhouse_has(*mark.args) for mark in item.iter_markers("clickhouse_at_least")):
        return False
    if form is Form.LIBRARY and item.get_closest_marker("listeners"):
        return False
    return (item.path.name not in OWN_ENGINE and not re.search("bigquery|stand_in", item.nodeid)
            and not SERVER_FIXTURES.isdisjoint(item.fixturenames))


def pytest_collection_modifyitems(config, items):
    config.hook.pytest_deselected(items=[item for item in items if not _applies(item)])
    items[:] = filter(_applies, items)
