"""Records what a released walferry stores, as a new folder of fixtures for the upgrade tests.

    /usr/bin/python3 -m tests.upgrade.record /usr/bin/walferry 0.2.0 shop
"""

import argparse
import importlib
import os
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bigquery.client import StandIn
from tests.bigquery.destination import StandInDestination
from tests.support.clickhouse import ClickHouse
from tests.support.postgres import Postgres
from tests.upgrade import source_folder
from tests.upgrade.replication import RELEASES, SOURCE_ARCHIVE, Replication

# All of these keep the archive small. A recycled log file is full of old records.
_SETTINGS = {"wal_recycle": "off", "min_wal_size": "32MB", "full_page_writes": "off",
             "autovacuum": "off"}


def record(scenarios, release, stack):
    def new_folder():
        return Path(stack.enter_context(TemporaryDirectory(prefix="walferry-record-")))

    locales = source_folder.make_locales(new_folder(), *{each.LOCALE for each in scenarios})
    server = stack.enter_context(Postgres(_SETTINGS, env=locales))
    if server.major_version != 15:
        raise SystemExit("the tests open the fixtures with PostgreSQL 15, so record them with it")
    for scenario in scenarios:
        for source in scenario.SOURCES:
            server.create_database(f"{scenario.NAME}_{source}")
    source_folder.forget_the_past(server)

    clickhouse, dumps = stack.enter_context(ClickHouse()), {}
    for scenario in scenarios:
        bigquery = StandInDestination(stack.enter_context(StandIn(rate_window=0.5)))
        ferries = [Replication(scenario, kind, server,
                               bigquery if kind == "bigquery" else clickhouse, new_folder())
                   for kind in scenario.KINDS]
        scenario.record(ferries)
        dumps |= {ferry.fixture_in(release): ferry.dump() for ferry in ferries}

    release.mkdir(parents=True)
    source_folder.pack(server, release / SOURCE_ARCHIVE)
    for file, text in dumps.items():
        file.write_text(text, "utf-8")


def main():
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path, help="the released walferry")
    parser.add_argument("version", help="the name of its folder in tests/upgrade/releases")
    parser.add_argument("scenarios", nargs="+", help="modules of tests/upgrade, such as shop")
    arguments = parser.parse_args()
    release = RELEASES / arguments.version
    if release.exists():
        parser.error(f"{release} exists; remove it to record it again")
    os.environ["WALFERRY_BIN"] = str(arguments.program)
    with ExitStack() as stack:
        record([importlib.import_module(f"tests.upgrade.{name}") for name in arguments.scenarios],
               release, stack)


if __name__ == "__main__":
    main()
