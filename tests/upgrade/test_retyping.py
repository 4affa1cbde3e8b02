"""A release's tables keep their types until `resync --retype`."""

import pytest

from tests.integration.helpers import assert_said
from tests.support.destination import TableName
from tests.support.postgres import OWNER, Database
from tests.support.system import wait_for
from tests.upgrade import shop
from tests.upgrade.replication import ON_RECORDED_VERSIONS, RELEASES

pytestmark = ON_RECORDED_VERSIONS

FIRST_RELEASE = RELEASES / "0.1.0"


def upgraded(left_by, kind):
    ferry = left_by(FIRST_RELEASE, shop, kind)
    ferry.once()
    return ferry


def test_they_keep_their_types_through_new_columns_and_reloads(left_by, clickhouse):
    ferry = upgraded(left_by, "clickhouse")
    devices = ferry.table("devices")
    types = clickhouse.column_types(devices)
    assert_said(ferry.command("check"), "resync --retype", "public.devices", "reading", "uptime")
    ferry.sources["eu"].run("ALTER TABLE devices ADD later numeric, ALTER active TYPE text",
                            "ALTER TYPE status ADD VALUE 'lost' BEFORE 'sent'",
                            "CREATE TABLE newcomer (id int PRIMARY KEY, n numeric)")
    ferry.command("resync", "--all")
    ferry.once()
    assert clickhouse.column_types(devices) == types | dict.fromkeys(
        ["later", "active"], "Nullable(String)")
    assert clickhouse.value(f"SELECT max(code) FROM {devices}_current") == "ab  "
    assert clickhouse.column_types(ferry.table("newcomer"))["n"] == "Nullable(Decimal(76, 20))"
    shop.assert_copied(ferry)


def test_one_table_is_retyped_while_walferry_is_stopped(left_by, clickhouse):
    ferry = upgraded(left_by, "clickhouse")
    ferry.command("resync", "--retype", "devices")
    ferry.once()
    assert clickhouse.rows(f"SELECT sum(reading) > 1e19, max(code), max(has(history, 'sent')) "
                           f"FROM {ferry.table('devices')}_current") == [(1, "ab", 1)]
    advice = ferry.command("check")
    assert "public.orders (status)" in advice and "public.devices (" not in advice
    shop.assert_copied(ferry)
    assert "loading" not in ferry.once()
    assert ferry.verify() == shop.REPLICAS


@pytest.mark.parametrize("kind", ["clickhouse", "fresh"])
def test_all_are_retyped_while_it_runs(left_by, clickhouse, kind):
    ferry = upgraded(left_by, kind)
    ferry.start()
    ferry.wait_until_streaming()
    ferry.command("resync", "--retype")
    unified = TableName(f"{ferry.name}_all", "orders")
    wait_for(lambda: "Enum16" in clickhouse.column_types(unified).get("status", ""), "the enum")
    ferry.wait_until_streaming()
    shop.change_after_the_upgrade(ferry)
    shop.assert_copied(ferry)
    assert ferry.verify() == shop.REPLICAS
    ferry.stop()
    assert "--retype" not in ferry.command("check")
    ferry.command("resync", "--retype")
    assert "loading" not in ferry.once()


def test_a_union_view_keeps_every_member_while_only_some_are_retyped(left_by, clickhouse):
    ferry = upgraded(left_by, "clickhouse")
    for name in ferry.sources:
        ferry.sources[name].run("ALTER TABLE products ADD kilos numeric DEFAULT 2.5")
    ferry.once()
    query = f"SELECT count(), uniq(record_source), max(kilos) FROM {ferry.name}_all.products"
    [(rows, members, heaviest)] = clickhouse.rows(query)
    assert (members, heaviest) == (2, "2.5")
    ferry.command("resync", "--retype", "products", "--from", "eu")
    ferry.once()
    assert clickhouse.rows(query) == [(rows, 2, "2.5")]
    ferry.command("resync", "--retype", "products")
    ferry.once()
    assert clickhouse.rows(query) == [(rows, 2, 2.5)]


def test_a_new_member_takes_the_types_of_what_it_joins(left_by, clickhouse):
    ferry = upgraded(left_by, "clickhouse")
    # The recorded server has no templates.
    jp = ferry.sources["jp"] = Database(ferry.postgres, "jp")
    ferry.postgres.admin(f"CREATE DATABASE jp OWNER {OWNER} TEMPLATE postgres")
    ferry.config["sources"]["jp"] = {"url": jp.url, "database": f"{ferry.name}_jp"}
    jp.run(
        "CREATE TYPE status AS ENUM ('new')",
        "CREATE TABLE orders (id int PRIMARY KEY, status status NOT NULL, n numeric)",
        "CREATE TABLE products (id bigint PRIMARY KEY, kilos numeric)",
        "INSERT INTO orders VALUES (1, 'new', 1.50)", "INSERT INTO products VALUES (1, 2.50)")
    ferry.command("check")
    ferry.once()
    for table, column, text in [("orders", "n", "1.50"), ("products", "kilos", "2.50")]:
        assert clickhouse.rows(f"SELECT {column} FROM {ferry.name}_all.{table}_current "
                               "WHERE record_source = 'jp'") == [(text,)]
    ferry.command("resync", "--retype", "orders", "--from", "jp")
    assert_said(ferry.once(status=1), "status", "resync --retype")
    ferry.command("resync", "--retype")
    ferry.start()
    ferry.wait_until_streaming()
    assert clickhouse.rows(f"SELECT sum(n), (SELECT sum(kilos) FROM {ferry.name}_all.products) "
                           f"FROM {ferry.name}_all.orders_current") == [(1.5, 2.5)]
    assert ferry.verify() == shop.REPLICAS + 3
