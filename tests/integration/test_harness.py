"""The harness must notice what is wrong, or no other test means anything."""

from datetime import date, datetime
from decimal import Decimal
from http.client import RemoteDisconnected
from urllib.request import urlopen
from uuid import UUID

import psycopg
import pytest

from tests.support.clickhouse import quote
from tests.support.compare import difference, read_source
from tests.support.destination import Rows
from tests.support.system import wait_for


@pytest.mark.parametrize("expression, right, wrong", [
    ("NULL::int", None, 0),
    ("''::text", "", None),
    ("true", True, False),
    ("'-0'::float8", -0.0, 0.0),
    ("'NaN'::float8", float("nan"), 0.0),
    ("0.1::float4", 0.10000000149011612, 0.1000001),
    ("1.50::numeric(5, 2)", Decimal("1.5"), Decimal("1.51")),
    ("1.50::numeric", "1.50", "1.5"),
    ("'-1234.5'::money", Decimal("-1234.5"), Decimal("1234.5")),
    (r"'\x00ff'::bytea", b"\0\xff", r"\x00ff"),
    ("'infinity'::date", "infinity", date(2299, 12, 31)),
    ("'2001-02-03 04:05:06.000007+01'::timestamptz",
     datetime(2001, 2, 3, 3, 5, 6, 7), datetime(2001, 2, 3, 3, 5, 6)),
    ("""ARRAY['a,"', NULL, 'NULL']""", ['a,"', None, "NULL"], ['a,"', None, None]),
])
def test_comparison_tells_near_values_apart(source, expression, right, wrong):
    wanted = [read_source(source, f"SELECT 1 AS id, {expression} AS v")]
    assert difference(wanted, Rows(["v", "id"], [(right, 1)])) == ""
    assert "id=1: v should be" in difference(wanted, Rows(["id", "v"], [(1, wrong)]))


def test_comparison_notices_missing_and_doubled_rows_and_columns(source):
    wanted = [read_source(source, "SELECT generate_series(1, 2) AS id")]
    assert "missing: id=2" in difference(wanted, Rows(["id"], [(1,)]))
    assert "extra: id=2" in difference(wanted, Rows(["id"], [(1,), (2,), (2,)]))
    assert "columns" in difference(wanted, Rows(["id", "v"], [(1, 0), (2, 0)]))


def test_clickhouse_values_are_read_exactly(clickhouse):
    key = "00112233-4455-6677-8899-aabbccddeeff"
    assert clickhouse.rows(
        f"SELECT toUUID('{key}'), toDecimal256('-{'9' * 70}.5', 1), toDate32('1900-01-01'), "
        "toDateTime64('1969-12-31 23:59:59.5', 6, 'UTC'), [NULL, 'é'], toUInt128(-1)") == [
        (UUID(key), Decimal(f"-{'9' * 70}.5"), date(1900, 1, 1),
         datetime(1969, 12, 31, 23, 59, 59, 500000), [None, "é"], 2**128 - 1)]


def test_http_proxy_loses_replies_and_delivers_late(ferry, source, clickhouse, clickhouse_proxy):
    table = ferry.table("t")
    clickhouse.create_foreign_table(table)
    insert = f"INSERT INTO {quote(*table)} SELECT 2".encode()
    count = f"SELECT count() FROM {quote(*table)}"

    clickhouse_proxy.drop_reply("INSERT")
    with pytest.raises(RemoteDisconnected):
        urlopen(clickhouse_proxy.url, insert)
    assert clickhouse.value(count) == 2

    held = clickhouse_proxy.hold("INSERT")
    with pytest.raises(TimeoutError):
        urlopen(clickhouse_proxy.url, insert, timeout=0.1)
    held.wait()
    assert clickhouse.value(count) == 2
    held.release()
    wait_for(lambda: clickhouse.value(count) == 3, "the late insert")


def test_tcp_proxy_refuses_and_resumes(ferry, source_proxy):
    url = ferry.config["sources"]["src"]["url"]
    source_proxy.refuse()
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(url)
    source_proxy.resume()
    with psycopg.connect(url) as connection:
        assert connection.execute("SHOW is_superuser").fetchone() == ("off",)
