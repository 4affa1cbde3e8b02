"""Fixtures for every test that drives the real program. docs/testing.md describes them."""

import os
import tempfile
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from operator import attrgetter
from pathlib import Path
from typing import Any

import pytest

from tests.support.clickhouse import ClickHouse
from tests.support.destination import Destination
from tests.support.ferry import Ferry
from tests.support.postgres import Database, Postgres, default_bin, major_version
from tests.support.proxy import HttpProxy, TcpProxy

# tests/NAME/plugin.py adds a destination, by defining the fixture NAME_destination.
PLUGGED_IN = sorted(path.parent.name for path in Path(__file__).parent.glob("*/plugin.py"))
pytest_plugins = [f"tests.{name}.plugin" for name in PLUGGED_IN] + ["tests.releases.selection"]

# The tests kill processes, never the machine, so nothing needs to reach the disk.
QUICK_POSTGRES = {"fsync": "off", "full_page_writes": "off", "jit": "off",
                  "shared_buffers": "32MB", "wal_init_zero": "off"}
MEMORY_FOLDER, ENOUGH_MEMORY = "/dev/shm", 6 << 30
FERRY = pytest.StashKey[Ferry]()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--after-postgres", type=int, metavar="VERSION",
                     help="run only the drills, and the tests that VERSION is too old for")
    parser.addoption("--before-postgres", type=int, metavar="VERSION",
                     help="leave out the drills that can run on VERSION")


def pytest_configure() -> None:
    """Keeps temporary folders in memory if there is room: the servers make many small files."""
    if {"TMPDIR", "WALFERRY_TEST_FULL"} & set(os.environ) or not os.access(MEMORY_FOLDER, os.W_OK):
        return
    space = os.statvfs(MEMORY_FOLDER)
    if space.f_bavail * space.f_frsize >= ENOUGH_MEMORY and not space.f_flag & os.ST_NOEXEC:
        tempfile.tempdir = os.environ["TMPDIR"] = MEMORY_FOLDER


def pytest_report_header() -> str:
    return f"PostgreSQL: {default_bin()}"


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if metafunc.definition.get_closest_marker("every_destination"):
        metafunc.parametrize("destination", ["clickhouse", *PLUGGED_IN], indirect=True)


def _runs_on(item: pytest.Item, version: int) -> bool:
    return (all(version >= mark.args[0] for mark in item.iter_markers("postgres_at_least"))
            and all(version < mark.args[0] for mark in item.iter_markers("postgres_before")))


def _is_left_to_another_run(item: pytest.Item) -> bool:
    """A run on an old version and a run on a new one share the tests. The new has the drills."""
    is_drill = item.path.parent.name == "drills"
    if older := item.config.getoption("after_postgres"):
        return not is_drill and _runs_on(item, older)
    if newer := item.config.getoption("before_postgres"):
        return is_drill and _runs_on(item, newer)
    return False


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    """Leaves out the tests that are not for this version of PostgreSQL."""
    version = major_version(default_bin())
    left_out = [item for item in items
                if not _runs_on(item, version) or _is_left_to_another_run(item)]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_terminal_summary(terminalreporter: Any) -> None:
    """Says which drills ran on which version, and what they measured."""
    reports = [report for outcome in ("passed", "failed")
               for report in terminalreporter.getreports(outcome) if "/drills/" in report.nodeid]
    if reports:
        terminalreporter.section(f"drills on PostgreSQL {major_version(default_bin())}")
    for report in sorted(reports, key=attrgetter("nodeid")):
        figures = "".join(f"; {name}: {value}" for name, value in report.user_properties)
        terminalreporter.line(f"{report.outcome} {report.nodeid.partition('/drills/')[2]}{figures}")


@pytest.hookimpl(hookwrapper=True)  # type: ignore[misc]
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    report = (yield).get_result()
    if report.failed and report.when != "teardown" and FERRY in item.stash:
        for process in item.stash[FERRY].processes[-4:]:
            report.sections.append((process.log_file.name, process.whole_log[-6000:]))


@pytest.fixture
def cleanup() -> Iterator[ExitStack]:
    """Unwinds after `ferry` has ended its processes."""
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def folder(cleanup: ExitStack) -> Path:
    return Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="walferry-test-")))


@pytest.fixture(scope="session")
def postgres() -> Iterator[Postgres]:
    """Shared. A test may restart it, but takes `new_postgres` for other settings."""
    with Postgres(QUICK_POSTGRES) as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse() -> Iterator[ClickHouse]:
    """Shared. A test that kills it starts it again."""
    with ClickHouse() as server:
        yield server


@pytest.fixture
def new_postgres(cleanup: ExitStack) -> Callable[..., Postgres]:
    """Makes servers for this test alone, from the arguments of `Postgres`."""
    return lambda settings=None, **options: cleanup.enter_context(
        Postgres({**QUICK_POSTGRES, **(settings or {})}, **options))


@pytest.fixture
def new_clickhouse(cleanup: ExitStack) -> Callable[..., ClickHouse]:
    """Makes servers for this test alone, from the arguments of `ClickHouse`."""
    return lambda *config, **options: cleanup.enter_context(ClickHouse(*config, **options))


@pytest.fixture
def clickhouse_destination(clickhouse: ClickHouse) -> Destination:
    if not clickhouse.process.running:
        clickhouse.start()
    return clickhouse


@pytest.fixture
def destination(request: pytest.FixtureRequest) -> Any:
    """ClickHouse, or each destination in turn for a test marked `every_destination`."""
    return request.getfixturevalue(f"{getattr(request, 'param', 'clickhouse')}_destination")


@pytest.fixture
def ferry(request: pytest.FixtureRequest, postgres: Postgres, destination: Destination,
          folder: Path) -> Iterator[Ferry]:
    if not postgres.process:
        postgres.start()
    made = request.node.stash[FERRY] = Ferry(postgres, destination, folder)
    yield made
    made.close()


@pytest.fixture
def source(ferry: Ferry) -> Database:
    """An empty database, as the source `src` of `ferry`."""
    return ferry.add_source("src")


@pytest.fixture
def source_proxy(ferry: Ferry, source: Database) -> Iterator[TcpProxy]:
    """Stands between walferry and `source`."""
    with TcpProxy(source.server.port) as proxy:
        ferry.configure(url=source.server.url(source.name, port=proxy.port))
        yield proxy


@pytest.fixture
def clickhouse_proxy(ferry: Ferry, clickhouse: ClickHouse) -> Iterator[HttpProxy]:
    """Stands between walferry and ClickHouse."""
    with HttpProxy(clickhouse.http_port) as proxy:
        ferry.config["destination"]["url"] = proxy.url
        yield proxy
