"""One scenario going to one destination, under the names that are in its fixtures."""

import json
from itertools import chain
from pathlib import Path

import pytest

from tests.support.ferry import Ferry
from tests.support.postgres import Database
from tests.support.system import NotYet, wait_for
from tests.upgrade import bigquery_dump, clickhouse_dump

RELEASES = Path(__file__).parent / "releases"
# A data folder opens only in its own PostgreSQL, and tables in no ClickHouse older than theirs.
ON_RECORDED_VERSIONS = [pytest.mark.postgres_at_least(15), pytest.mark.postgres_before(16),
                        pytest.mark.clickhouse_at_least("26.7")]
SOURCE_ARCHIVE = "source.tar.xz"


class Replication(Ferry):
    """`kind` is clickhouse, fresh or bigquery. All kinds read the same databases, by own slots."""

    def __init__(self, scenario, kind, postgres, destination, folder):
        super().__init__(postgres, destination, folder)
        self.kind = kind
        self.name = self.config["name"] = f"{scenario.NAME}_{kind}"
        self.config["destination"]["state_database"] = f"{self.name}_state"
        if kind == "fresh":
            self.config["destination"]["fresh"] = True
        for source in scenario.SOURCES:
            database = self.sources[source] = Database(postgres, f"{scenario.NAME}_{source}")
            self.config["sources"][source] = {"url": database.url,
                                              "database": f"{self.name}_{source}"}
        scenario.configure(self)
        self._format = bigquery_dump if kind == "bigquery" else clickhouse_dump

    def fixture_in(self, release):
        return release / f"{self.name}{self._format.SUFFIX}"

    def dump(self):
        """All that this replication has in its destination, as text."""
        return self._format.dump(self.destination, sorted(
            name for name in self.destination.databases() if name.startswith(self.name)))

    def restore(self, release):
        self._format.restore(self.destination, self.fixture_in(release).read_text("utf-8"))

    def stored_state(self, table, source=None):
        """The state of a source's own copy of a table; empty if there is none."""
        wanted = list(self.table(table, source))
        for key, value in self._format.state(self.destination, f"{self.name}_state"):
            _, is_table, name = key.partition("/table/")
            if is_table and value and json.loads(name) == wanted:
                return json.loads(value)
        return {}

    def wait_until_streaming(self):
        """Returns the status of every table, once no load is left and that is stored."""
        def tables():
            found = [self.status(source)["tables"] for source in self.sources]
            states = {(table["table"], table["state"], table["error"])
                      for table in chain(*found) if table["state"] != "streaming"}
            if states or not all(found):
                raise NotYet(f"not streaming: {states}")
            return list(chain(*found))

        wait_for(tables, "every table to stream")
        # The status is ahead of the stored state, until a later commit has been confirmed.
        for database in self.sources.values():
            database.run("SELECT pg_logical_emit_message(true, 'test', '')")
        for source in self.sources:
            self.sync(source)
        return wait_for(tables, "every table to stream")

    def verify(self):
        """Returns how many tables `walferry verify` compared. All must be equal."""
        output = self.command("verify", "--json")
        report, _ = json.JSONDecoder().raw_decode(output, output.index("{"))
        assert {table["state"] for table in report["tables"]} == {"equal"}, output
        return len(report["tables"])


def loads_in(tables):
    """By source table, the loads begun and the rows loaded, where there were any."""
    return {table["table"]: (table["loads"], table["rows_loaded"])
            for table in tables if table["loads"] or table["rows_loaded"]}
