"""Puts the servers back as a release left them."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.bigquery.client import StandIn
from tests.bigquery.destination import StandInDestination
from tests.conftest import FERRY, QUICK_POSTGRES
from tests.support.postgres import Postgres
from tests.upgrade import source_folder
from tests.upgrade.replication import SOURCE_ARCHIVE, Replication


@pytest.fixture(scope="session")
def recorded_source():
    """Gives the one server a release's data, and a scenario's locale."""
    with TemporaryDirectory(prefix="walferry-locales-") as folder:
        make_locales = cache(lambda *names: source_folder.make_locales(Path(folder), *names))
        # Vacuum could move the rows whose places the tests count.
        with Postgres({**QUICK_POSTGRES, "autovacuum": "off"}, env=make_locales()) as server:
            def restore(release, scenario):
                make_locales(scenario.LOCALE)
                source_folder.unpack(server, release / SOURCE_ARCHIVE)
                return server

            yield restore


@pytest.fixture
def left_by(request, recorded_source, folder, cleanup):
    """Returns the replication that a release left, not yet started."""
    def restore(release, scenario, kind):
        if kind == "bigquery":
            # Its tables are made all at once.
            destination = StandInDestination(cleanup.enter_context(StandIn(rate_window=0)))
        else:
            destination = request.getfixturevalue("clickhouse_destination")
        server = recorded_source(release, scenario)
        ferry = request.node.stash[FERRY] = Replication(scenario, kind, server, destination, folder)
        cleanup.callback(ferry.close)
        if kind == "fresh":
            ferry.config["destination"]["sync_interval"] = "500ms"
        # The other slots belong to the recordings for other destinations.
        server.admin("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
                     f"WHERE NOT starts_with(slot_name, 'walferry_{ferry.name}_')")
        ferry.restore(release)
        return ferry

    return restore
