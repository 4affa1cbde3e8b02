"""One replication: its source databases, its configuration and its walferry processes."""

import json
import re
import secrets
from collections.abc import Mapping
from operator import itemgetter
from pathlib import Path
from typing import Any
from urllib.request import urlopen

from tests.support.clickhouse import ClickHouse
from tests.support.compare import wait_until_equal
from tests.support.destination import Destination, TableName
from tests.support.history import History
from tests.support.postgres import Database, Postgres
from tests.support.system import LOOPBACK, PATIENCE, NotYet, free_port, wait_for
from tests.support.walferry import Walferry, to_toml


class Ferry:
    """Every name that it makes on a server starts with `name`, so servers can be shared.

    `config` is written out as TOML for each command. Source S goes to the database `<name>_S`.
    """

    def __init__(self, postgres: Postgres, destination: Destination, folder: Path) -> None:
        self.name = f"t{secrets.token_hex(4)}"
        self.postgres = postgres
        self.destination = destination
        self.folder = folder
        self.config_file = folder / "walferry.toml"
        self.env = destination.environment()
        self.config: dict[str, Any] = {
            "name": self.name,
            "listen": f"{LOOPBACK}:{free_port()}",
            "destination": {**destination.settings(), "state_database": f"{self.name}_state"},
            "load": {},
            "stream": {"checkpoint_interval": "200ms", "catalog_interval": "200ms"},
            "sources": {},
        }
        self.sources: dict[str, Database] = {}
        # Every command so far, and the last one that `start` began.
        self.processes: list[Walferry] = []
        self._started: Walferry | None = None

    def add_source(self, name: str, *, server: Postgres | None = None, options: str = "",
                   **settings: Any) -> Database:
        """Makes a database, with `options` for CREATE DATABASE, and [sources.NAME] for it."""
        database = (server or self.postgres).create_database(f"{self.name}_{name}", options)
        self.sources[name] = database
        self.config["sources"][name] = {"url": database.url, "database": database.name, **settings}
        return database

    def _source_name(self, name: str | None) -> str:
        return name or next(iter(self.sources))

    def configure(self, source: str | None = None, **settings: Any) -> None:
        """Sets keys of a source. Here and below, no source means the first."""
        self.config["sources"][self._source_name(source)].update(settings)

    def configure_table(self, pattern: str, source: str | None = None, **settings: Any) -> None:
        rules = self.config["sources"][self._source_name(source)].setdefault("table", {})
        rules.setdefault(pattern, {}).update(settings)

    def table(self, name: str, source: str | None = None) -> TableName:
        """The destination table `name` in the source's database."""
        return TableName(f"{self.name}_{self._source_name(source)}", name)

    def spawn(self, *arguments: str | Path, env: Mapping[str, str] | None = None) -> Walferry:
        """Begins a command with just these arguments."""
        log_file = self.folder / f"walferry-{len(self.processes) + 1}.log"
        process = Walferry(*arguments, log_file=log_file, env={**self.env, **(env or {})})
        self.processes.append(process)
        return process

    def write_config(self) -> Path:
        # Renamed into place, as a process that is just starting may be reading it.
        draft = self.folder / "draft.toml"
        draft.write_text(to_toml(self.config))
        return draft.replace(self.config_file)

    def command(self, *arguments: str, status: int = 0, timeout: float = PATIENCE) -> str:
        """Runs a command with the configuration, checks its exit status and returns its output."""
        process = self.spawn(*arguments, "-c", self.write_config())
        ended = process.wait(timeout)
        assert ended == status, f"exit status {ended}, not {status}:\n{process.log[-4000:]}"
        return process.log

    def once(self, *, status: int = 0, timeout: float = PATIENCE) -> str:
        return self.command("run", "--once", status=status, timeout=timeout)

    def start(self) -> Walferry:
        self._started = self.spawn("run", "-c", self.write_config())
        return self._started

    def follow(self) -> Walferry:
        """Starts, and returns once the load is over: later changes can only arrive by stream.

        The process's `log` leaves that load out, so any load in it is a later one.
        """
        watched = self._can_watch_the_load()
        if not watched:
            self.once()
        process = self.start()
        for name in self.sources:
            if watched:
                self._wait_until_load_is_stored(name)
            self._wait_for_slot("active", "be read", name)
        if watched:
            process.leave_out_of_log(r"\b(loading|loaded \d+ rows|the load waits)\b")
        return process

    def _can_watch_the_load(self) -> bool:
        """It takes a first start, a status, prompt checkpoints, and sources that accept writes."""
        return (not self.processes
                and bool(re.search(r":[1-9]\d*$", self.config.get("listen", "")))
                and self.config.get("stream", {}).get("checkpoint_interval", "").endswith("ms")
                and not any(each.value("SELECT pg_is_in_recovery()")
                            for each in self.sources.values()))

    def _wait_until_load_is_stored(self, source: str) -> None:
        def streams() -> bool:
            status = self.status(source)
            if status["state"] == "running" and all(
                    table["state"] in ("streaming", "skipped") for table in status["tables"]):
                return True
            raise NotYet(f"its status is {status}")

        wait_for(streams, f"the load of {source}")
        # The status runs ahead of the stored state. A checkpoint past a later commit covers that.
        self.sources[source].admin("SELECT pg_logical_emit_message(true, 'loaded', '')")
        self.sync(source)

    @property
    def process(self) -> Walferry:
        assert self._started, "walferry is not started"
        return self._started

    def stop(self) -> None:
        status = self.process.terminate()
        assert status == 0, f"exit status {status} after SIGTERM:\n{self.process.log[-4000:]}"
        self._started = None

    def kill(self) -> None:
        self.process.check_running()
        self.process.kill()
        self._started = None

    def _check_running(self) -> None:
        if self._started:
            self._started.check_running()

    def _wait_for_slot(self, condition: str, what: str, source: str | None,
                       timeout: float = PATIENCE) -> None:
        def holds() -> Any:
            self._check_running()
            return self.sources[self._source_name(source)].value(
                f"SELECT bool_and({condition}) FROM pg_replication_slots "
                "WHERE database = current_database()")

        wait_for(holds, f"the slot to {what}", timeout)

    def sync(self, source: str | None = None, *, timeout: float = PATIENCE) -> None:
        """Waits until the slot has confirmed everything that is committed by now."""
        database = self.sources[self._source_name(source)]
        position = database.value("SELECT pg_current_wal_flush_lsn()::text")
        # Or the slot of a source that has gone idle would stay short of that.
        database.run("SET application_name = 'walferry wait for slot'")
        self._wait_for_slot(f"confirmed_flush_lsn >= '{position}'", f"confirm {position}", source,
                            timeout)
        database.run("RESET application_name")

    def report(self) -> Any:
        """The running process's /api/status. Raises NotYet until it answers."""
        self._check_running()
        try:
            with urlopen(f"http://{self.config['listen']}/api/status", timeout=PATIENCE) as reply:
                return json.load(reply)
        except OSError as error:
            raise NotYet(f"no status: {error!r}") from None

    def status(self, source: str | None = None) -> Any:
        """What the running process says of a source. Raises NotYet until it does."""
        for entry in self.report()["sources"]:
            if entry["name"] == self._source_name(source):
                return entry
        raise NotYet("the source has no status yet")

    def rows(self, table: str, source: str | None = None) -> list[tuple[Any, ...]]:
        """The live rows of a destination table, ordered by the first column."""
        return sorted(self.destination.read(self.table(table, source)).rows, key=itemgetter(0))

    def wait_until_equal(self, table: str, query: str | None = None, *, source: str | None = None,
                         timeout: float = PATIENCE) -> None:
        """Waits until the destination's `table` equals `query`: by default, its namesake."""
        database = self.sources[self._source_name(source)]
        wait_until_equal([(database, query or f"TABLE {table}")], self.destination,
                         self.table(table, source), timeout=timeout, check=self._check_running)

    def wait_until_unified(self, table: TableName, queries: Mapping[str, str], *,
                           timeout: float = PATIENCE) -> None:
        """Waits until `table` holds each source's query, with its name as `record_source`."""
        parts = [(self.sources[name], f"SELECT '{name}' AS record_source, * FROM ({query}) AS q")
                 for name, query in queries.items()]
        wait_until_equal(parts, self.destination, table, timeout=timeout, check=self._check_running)

    def history(self, table: str | TableName, source: str | None = None) -> History:
        name = self.table(table, source) if isinstance(table, str) else table
        if isinstance(self.destination, ClickHouse):
            return History(self.destination, name)
        history: History = self.destination.history(name)
        return history

    def wait_until_snapshot(self, table: str, query: str | None = None, *,
                            source: str | None = None, timeout: float = PATIENCE) -> None:
        """As `wait_until_equal`, for the table's `_snapshot`."""
        database = self.sources[self._source_name(source)]
        self.history(table, source).wait_until_snapshot(
            [(database, query or f"TABLE {table}")], timeout=timeout, check=self._check_running)

    def created_anything(self) -> bool:
        """Whether walferry has left a trace on either side."""
        return bool(self._destination_databases()) or any(
            database.slots() or database.rows("SELECT 1 FROM pg_publication WHERE pubname ~ "
                                              "'^walferry'") for database in self.sources.values())

    def _destination_databases(self) -> list[str]:
        return [name for name in self.destination.databases() if name.startswith(self.name)]

    def close(self) -> None:
        for process in self.processes:
            process.kill()
        for database in self.sources.values():
            if database.server.process:
                database.drop()
            database.disconnect()
        for name in self._destination_databases():
            self.destination.drop_database(name)
