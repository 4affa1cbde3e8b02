"""Each mistake gets one message with the place, the cause and the fix, and nothing is made."""

import pytest

from tests.integration.helpers import assert_refused, assert_said, create_numbers
from tests.support.postgres import PASSWORD
from tests.support.system import LOOPBACK, free_port


@pytest.fixture(autouse=True)
def table(source):
    create_numbers(source)


@pytest.mark.parametrize("settings, words", [
    ({"tabels": ["t"]}, ["walferry.toml:", "sources.src.tabels", "tables"]),
    ({"url": "postgres://me:${NOT_SET}@127.0.0.1/shop"}, ["sources.src.url", "NOT_SET", "set it"]),
    ({"url": f"mysql://me:{PASSWORD}@127.0.0.1/shop"}, ["sources.src.url", "postgres://"]),
    ({"url": f"postgres://me:{PASSWORD}@127.0.0.1:port/shop"}, ["sources.src.url", "port"]),
    ({"tables": ["t", "ap.*"]}, ["src", "ap.*", "matches no table", "spelling"]),
    ({"tables": ["T"]}, ["src", "matches no table", "case"]),
    ({"publication": "absent"}, ["src", "absent", "publication"]),
    ({"table": {"t": {"exclude_columns": ["w"]}}}, ["public.t", '"w"', "spelling"]),
])
def test_a_mistake_in_a_source(ferry, settings, words):
    ferry.configure(**settings)
    assert_refused(ferry, *words)


@pytest.mark.parametrize("settings, words", [
    ({"sync_interval": "10 parsecs"}, ["walferry.toml:", "destination.sync_interval", "10s"]),
    ({"url": f"clickhouse://me:{PASSWORD}@127.0.0.1"}, ["destination.url", "http://"]),
])
def test_a_mistake_in_the_destination(ferry, settings, words):
    ferry.config["destination"] |= settings
    assert_refused(ferry, *words)


@pytest.mark.listeners
def test_clickhouses_native_port(ferry, clickhouse):
    ferry.config["destination"]["url"] = f"http://{LOOPBACK}:{clickhouse.tcp_port}"
    assert_refused(ferry, str(clickhouse.tcp_port), "native", "HTTP")


def test_a_wrong_password(ferry, source):
    ferry.configure(url=source.server.url(source.name, password="wr0ng-s3cret"))
    assert "s3cret" not in assert_refused(ferry, "src", "password authentication failed", "check")


def test_a_database_that_is_not_there(ferry, source):
    ferry.configure(url=source.server.url("absent"))
    assert_refused(ferry, "src", "absent", "does not exist")


def test_once_fails_when_the_source_does_not_answer(ferry, source):
    ferry.configure(url=source.server.url(source.name, port=free_port()))
    output = ferry.once(status=1)
    assert_said(output, "src", "refused")
    assert PASSWORD not in output
    assert not ferry.created_anything()


def test_wal_level_too_low_on_a_later_source(ferry, new_postgres):
    create_numbers(ferry.add_source("zz", server=new_postgres({"wal_level": "replica"})))
    assert_refused(ferry, "zz", "wal_level", "logical", "restart")


def test_a_catalog_that_cannot_be_read_hides_no_other_problem(ferry, new_postgres):
    other = ferry.add_source("zz", server=new_postgres({"wal_level": "replica"}))
    create_numbers(other)
    other.admin("REVOKE SELECT ON pg_catalog.pg_index FROM PUBLIC")
    assert_said(assert_refused(ferry, "zz", "wal_level"), "zz", "permission denied")


def test_two_tables_with_one_destination_name(ferry, source):
    source.run("CREATE SCHEMA a; CREATE SCHEMA a_b")
    for name in ("a.c", "a_b.c", "a.b_c"):
        create_numbers(source, name)
    assert_refused(ferry, "a_b.c", "a.b_c", "a_b_c", "name")

    ferry.configure_table("a.b_c", name="renamed")
    source.run("DELETE FROM a.b_c WHERE id = 1")
    ferry.once()
    assert [len(ferry.rows(name)) for name in ("a_c", "a_b_c", "renamed")] == [3, 3, 2]


def test_two_sources_with_one_destination_table(ferry, source):
    create_numbers(ferry.add_source("other"))
    ferry.configure("other", database=source.name)
    assert_refused(ferry, "other", f"{source.name}.t")


def test_a_table_with_the_name_of_anothers_view(ferry, source):
    create_numbers(source, "t_current")
    assert_refused(ferry, "t_current")


def test_a_file_with_a_bom_and_crlf_reads_the_same(ferry):
    file = ferry.write_config()
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert ferry.spawn("run", "--once", "-c", file).wait() == 0
    assert len(ferry.rows("t")) == 3


def test_the_most_talkative_log_shows_no_password(ferry):
    ferry.config["log_level"] = "debug"
    assert PASSWORD not in ferry.once()
