"""A ClickHouse server of one's own, in a temporary folder."""

import http.client
import os
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from functools import cache
from pathlib import Path
from typing import Any, Self

from tests.support import row_binary
from tests.support.destination import Destination, Rows, TableName
from tests.support.release import RELEASE, Form, Release
from tests.support.system import LOOPBACK, PATIENCE, NotYet, Process, free_port, wait_for
from tests.support.walferry import clean_environment, program

_CONFIG_FILE = "config.xml"


class ClickHouseError(RuntimeError):
    pass


def quote(*names: str) -> str:
    """One identifier, or a dotted path of them."""
    return ".".join("`" + name.replace("\\", "\\\\").replace("`", "\\`") + "`" for name in names)


def literal(text: str) -> str:
    return "'" + text.replace("\\", "\\\\").replace("'", "\\'") + "'"


def with_exact_apart(found: Rows) -> Rows:
    if "_exact" not in found.columns:
        return found
    at = found.columns.index("_exact")
    return Rows(found.columns[:at] + found.columns[at + 1:],
                [row[:at] + row[at + 1:] for row in found.rows], [row[at] for row in found.rows])


def users_xml(passwords: Mapping[str, str]) -> str:
    """For `ClickHouse(config=...)`: these users, beside a `default` that has no password."""
    users = "".join(
        f"<{name}><password><![CDATA[{password}]]></password><profile>default</profile>"
        f"<quota>default</quota><networks><ip>{LOOPBACK}</ip></networks></{name}>"
        for name, password in {"default": "", **passwords}.items())
    return (f"<users_config>{_CONFIG_FILE}</users_config><users>{users}</users>"
            "<profiles><default/></profiles><quotas><default/></quotas>")


def cluster_xml(name: str, tcp_ports: list[int]) -> str:
    """For `ClickHouse(config=...)`: a cluster with one shard on each of these ports."""
    shards = "".join(f"<shard><replica><host>{LOOPBACK}</host><port>{port}</port></replica></shard>"
                     for port in tcp_ports)
    return f"<remote_servers><{name}>{shards}</{name}></remote_servers>"


@cache
def _without_password(engine_host: Path) -> list[str]:
    """WALFERRY_BIN may name a build that never asks for one, to show that a test fails there."""
    options = subprocess.check_output([engine_host, "local-clickhouse", "--help"], text=True)
    return ["--no-password"] if "--no-password" in options else []


class ClickHouse(Destination):
    """Running once made. `close`, or the end of a `with`, leaves nothing behind.

    `config` is the XML inside a configuration's <clickhouse> element. With `password`, it asks for
    the one in `password_file`, as a user's server does.
    """

    def __init__(self, config: str = "", *, tcp_port: int | None = None,
                 env: Mapping[str, str] | None = None, password: bool = False) -> None:
        self.http_port = free_port()
        self.tcp_port = tcp_port or free_port()
        self._env = clean_environment(env)
        self.folder = Path(tempfile.mkdtemp(prefix="walferry-clickhouse-"))
        self.password_file = self.folder / "data/password" if password else None
        self._command = (self._set_up_release(RELEASE, config) if RELEASE
                         else self._set_up_embedded(config))
        try:
            self.start()
        except BaseException:
            self.close()
            raise

    def _write_config(self, config: str) -> None:
        (self.folder / _CONFIG_FILE).write_text(f"<clickhouse>{config}</clickhouse>")

    def _set_up_embedded(self, config: str) -> list[str | Path]:
        engine_host = Path(os.environ.get("WALFERRY_TEST_ENGINE_BIN") or program()).resolve()
        if config:
            self._write_config(config)
        return [engine_host, "local-clickhouse",
                *([] if self.password_file else _without_password(engine_host)),
                "--data", "data", "--http-port", str(self.http_port),
                "--tcp-port", str(self.tcp_port),
                *(["--config-file", _CONFIG_FILE] if config else [])]

    def _set_up_release(self, release: Release, config: str) -> list[str | Path]:
        if "<users>" not in config:
            config += users_xml({})
        if self.password_file:
            self.password_file.parent.mkdir()
            # clickhouse-local logs in to itself, with no password.
            whole = release.form is Form.WHOLE_SERVER
            self.password_file.write_text(secrets.token_hex() if whole else "")
            config = config.replace("<![CDATA[]]>", self.password, 1)
        self._write_config(
            release.server_xml(self.folder / "data", self.http_port, self.tcp_port) + config)
        return release.command()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        self.process = Process(self._command, self.folder / "clickhouse.log", env=self._env)

        def answers() -> bool:
            self.process.check_running()
            try:
                return bool(self.value("SELECT 1"))
            except (ConnectionError, FileNotFoundError):
                return False

        wait_for(answers, "ClickHouse to start")

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        self.kill()
        self.start()

    def close(self) -> None:
        if hasattr(self, "process"):
            self.kill()
        shutil.rmtree(self.folder, ignore_errors=True)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.http_port}"

    @property
    def password(self) -> str:
        return self.password_file.read_text().strip() if self.password_file else ""

    def query(self, sql: str, timeout: float = PATIENCE) -> Rows:
        with closing(http.client.HTTPConnection(LOOPBACK, self.http_port, timeout)) as connection:
            connection.request(
                "POST", "/?default_format=RowBinaryWithNamesAndTypes&wait_end_of_query=1",
                sql.encode(errors="surrogateescape"),
                {"X-ClickHouse-User": "default", "X-ClickHouse-Key": self.password})
            reply = connection.getresponse()
            body = reply.read()
        if reply.status != 200:
            raise ClickHouseError(f"{body.decode(errors='replace').strip()}\nin: {sql[:500]}")
        return Rows(*row_binary.decode(body))

    def run(self, *statements: str) -> None:
        for statement in statements:
            self.query(statement)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return self.query(sql).rows

    def value(self, sql: str) -> Any:
        [(value,)] = self.rows(sql)
        return value

    def column_types(self, table: TableName) -> dict[str, str]:
        return dict((name, type_name) for name, type_name, *_ in
                    self.rows(f"DESCRIBE {quote(*table)}"))

    def _select(self, columns: str, table: TableName, where: str = "") -> Rows:
        view = quote(table.database, f"{table.table}_current")
        try:
            return self.query(f"SELECT {columns} FROM {view} {where}")
        except ClickHouseError as error:
            raise NotYet(str(error)) from None

    def settings(self) -> dict[str, Any]:
        login = f"default:{self.password}@" if self.password_file else ""
        return {"url": self.url.replace("//", f"//{login}")}

    def read(self, table: TableName) -> Rows:
        return with_exact_apart(
            self._select("*", table, "SETTINGS asterisk_include_materialized_columns = 1"))

    def count(self, table: TableName) -> int:
        return int(self._select("count()", table).rows[0][0])

    def has_id(self, table: TableName, value: int) -> bool:
        return bool(self._select("id", table, f"WHERE id = {value}").rows)

    def databases(self) -> set[str]:
        return {name for name, in self.rows("SHOW DATABASES")}

    def tables(self, database: str) -> set[str]:
        return {name for name, in self.rows(
            f"SELECT name FROM system.tables WHERE database = {literal(database)}")}

    def drop_database(self, database: str) -> None:
        self.run(f"DROP DATABASE IF EXISTS {quote(database)} SYNC")

    def create_foreign_table(self, table: TableName) -> None:
        self.run(f"CREATE DATABASE IF NOT EXISTS {quote(table.database)}",
                 f"CREATE TABLE {quote(*table)} (id Int32) ENGINE = MergeTree ORDER BY id",
                 f"INSERT INTO {quote(*table)} SELECT 1")

    @contextmanager
    def refusing(self, table: TableName) -> Iterator[None]:
        self.run(f"ALTER TABLE {quote(*table)} ADD CONSTRAINT refusal CHECK id < 0")
        yield
        self.run(f"ALTER TABLE {quote(*table)} DROP CONSTRAINT refusal")

    @contextmanager
    def stalled(self) -> Iterator[None]:
        self.process.freeze()
        try:
            yield
        finally:
            self.process.thaw()
