"""A table keeps the types that it was made with when ClickHouse gains or loses an ability."""

import pytest

from tests.support.clickhouse import quote
from tests.support.destination import TableName
from tests.support.proxy import HttpProxy

OLD_PROFILE = "compatibility='25.8'"
# The first releases among those tried that have Time64, and all years.
TIME64, ALL_YEARS = "26.3", "26.7"


def each_direction(since):
    lost = pytest.param(False, marks=pytest.mark.clickhouse_at_least(since))
    return pytest.mark.parametrize("made_old", [True, lost], ids=["gained", "lost"])


class AgeingProxy(HttpProxy):
    """While `old`, the server has no Time64, and says that its timestamps end in 2299."""

    old = False

    def _pass_requests(self, client, server):
        proxy = self

        class Rewriter:
            def sendall(self, request):
                if proxy.old:
                    request = request.replace(b"/?", b"/?compatibility=25.8&", 1).replace(
                        b"Micro(253402300799000000,", b"Micro( 10413791999000000,")
                server.sendall(request)

        super()._pass_requests(client, Rewriter())


@pytest.fixture
def server(ferry, clickhouse, cleanup, made_old):
    proxy = cleanup.enter_context(AgeingProxy(clickhouse.http_port))
    proxy.old = made_old
    ferry.config["destination"]["url"] = proxy.url
    return proxy


def create_times(source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, at time NOT NULL, n int)",
               "INSERT INTO t VALUES (1, '12:30:00'), (2, '01:02:03.25'), (3, '24:00:00')")


def time_type(made_old):
    return "String" if made_old else "Time64(6)"


def assert_old_profile_reads(clickhouse, table):
    query = f"SELECT * FROM {quote(table.database, table.table + '_current')} ORDER BY ALL"
    assert clickhouse.rows(f"{query} SETTINGS {OLD_PROFILE}") == clickhouse.rows(query)


@each_direction(TIME64)
@pytest.mark.parametrize("destination", ["clickhouse", "fresh"], indirect=True)
def test_a_table_of_its_own(ferry, source, clickhouse, server, made_old):
    create_times(source)
    ferry.once()
    table = ferry.table("t")
    clickhouse.run(f"ALTER TABLE {quote(*table)} ADD INDEX mine n TYPE minmax")
    server.old = not made_old

    source.run("ALTER TABLE t ALTER at DROP NOT NULL, ADD later time DEFAULT '08:00:00.5'",
               "ALTER TABLE t RENAME at TO since", "INSERT INTO t VALUES (4, NULL)")
    assert "loading" not in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert_old_profile_reads(clickhouse, table)
    types = clickhouse.column_types(table)
    assert types["since"] == f"Nullable({time_type(made_old)})"

    for server.old in (made_old, not made_old):
        source.run("ALTER TABLE t ALTER n TYPE int USING id")
        assert "loading" in ferry.once()
        assert "INDEX mine" in clickhouse.value(f"SHOW CREATE TABLE {quote(*table)}")
    source.run("ALTER TABLE t ALTER n TYPE text")
    assert "replaced by a fresh table" in ferry.once()
    assert clickhouse.column_types(table) == types | {"n": "Nullable(String)"}
    ferry.wait_until_equal("t", timeout=0)
    ferry.command("verify")


@pytest.mark.clickhouse_at_least(TIME64)
@pytest.mark.parametrize("made_old", [False])
def test_a_time_that_was_text_by_choice_takes_the_default_type(ferry, source, clickhouse, server):
    create_times(source)
    ferry.configure_table("t", column_types={"at": "String"})
    ferry.once()
    ferry.configure_table("t", column_types={})
    ferry.once()
    assert clickhouse.column_types(ferry.table("t"))["at"] == "Time64(6)"


@each_direction(TIME64)
@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_unified_table_and_its_new_member(ferry, clickhouse, server, made_old, kind):
    us = ferry.add_source("us")
    create_times(us)
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "kind": kind}}
    ferry.once()
    server.old = not made_old

    us.run("ALTER TABLE t ADD z int")
    assert "loading" not in ferry.once()
    ferry.wait_until_unified(unified, {"us": "TABLE t"}, timeout=0)
    create_times(ferry.add_source("jp"))
    ferry.add_source("eu").run("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    us.run("ALTER TABLE t ALTER n TYPE int USING id")
    ferry.once()
    ferry.wait_until_unified(unified, dict.fromkeys(["us", "jp", "eu"], "TABLE t"), timeout=0)
    assert clickhouse.column_types(unified)["at"] == f"Nullable({time_type(made_old)})"
    assert clickhouse.value(f"SELECT uniqExact(at) FROM {quote(*unified)}") == 3
    assert_old_profile_reads(clickhouse, unified)
    ferry.command("verify")


@each_direction(ALL_YEARS)
@pytest.mark.parametrize("kind", ["table", "view"])
def test_dates_keep_their_type_and_lose_nothing(ferry, clickhouse, server, made_old, kind):
    def add_member(name):
        member = ferry.add_source(name)
        member.run("CREATE TABLE t (k date PRIMARY KEY, day date, n int)",
                   "INSERT INTO t SELECT d, d FROM unnest('{9999-12-31,2299-12-31,0001-01-01,"
                   "infinity}'::date[]) d")
        return member

    us = add_member("us")
    ferry.config["unified"] = {f"{ferry.name}_all.t": {"table": "t", "kind": kind}}
    ferry.once()
    server.old = not made_old
    add_member("jp")
    us.run("ALTER TABLE t ALTER n TYPE bigint USING 1, ADD later date DEFAULT now() + random() * "
           "interval '1 day'")
    ferry.once()
    assert clickhouse.column_types(ferry.table("t"))["day"] == (
        "Nullable(Date32)" if made_old else "Nullable(DateTime64(0, 'UTC'))")
    for name in ferry.sources:
        ferry.wait_until_equal("t", source=name, timeout=0)
    ferry.command("verify")


@each_direction(ALL_YEARS)
def test_timestamps_keep_their_range(ferry, source, clickhouse, server, made_old):
    source.run("CREATE TABLE t (id int PRIMARY KEY, at timestamp)",
               "INSERT INTO t VALUES (1, '9000-01-01')")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.once()
    server.old = not made_old
    source.run("INSERT INTO t VALUES (2, '9000-01-01')")
    ferry.once()
    for table in (ferry.table("t"), unified):
        assert clickhouse.rows(f"SELECT toYear(at) FROM {quote(*table)}") == [
            (2299 if made_old else 9000,)] * 2
    ferry.command("verify")
