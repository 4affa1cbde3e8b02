"""Runs the blocks of docs/recipes.md as they stand, on a ClickHouse that has their names free."""

import os
import re
import subprocess
from contextlib import closing
from http.client import HTTPConnection
from xml.etree import ElementTree

import pytest

from tests.integration.helpers import writing
from tests.support.clickhouse import users_xml
from tests.support.release import clickhouse_has
from tests.support.system import CACHE, LOOPBACK, PATIENCE, ROOT, wait_for, wait_until
from tests.support.walferry import clean_environment, program

DBT = CACHE / "dbt/bin/dbt"
SALES = ("SELECT country, sum(amount) FROM orders JOIN customers c ON c.id = customer_id "
         "GROUP BY 1 ORDER BY 1")


def blocks(heading):
    page = (ROOT / "docs/recipes.md").read_text()
    [section] = re.findall(rf"(?ms)^#+ {re.escape(heading)}\n(.*?)(?=^## |\Z)", page)
    return re.findall(r"(?ms)^```\w+\n(.*?)^```", section)


def statements(block):
    return [text for text in block.split(";\n") if text]


def shell(ferry, block, **variables):
    """Runs in the folder that has walferry.toml."""
    tools = ferry.folder / "bin"
    tools.mkdir()
    (tools / "walferry").symlink_to(program())
    (tools / "dbt").symlink_to(DBT)
    path = f"{tools}:{os.environ['PATH']}"
    done = subprocess.run(["bash", "-ec", block], cwd=ferry.folder, text=True, timeout=5 * PATIENCE,
                          env=clean_environment({"PATH": path, **variables}),
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


def as_bi(warehouse, sql):
    with closing(HTTPConnection(LOOPBACK, warehouse.http_port, PATIENCE)) as connection:
        connection.request("POST", "/", sql,
                           {"X-ClickHouse-User": "bi", "X-ClickHouse-Key": "secret"})
        return connection.getresponse().read().decode()


def with_bi_user(config):
    """Merges the recipe's file into a configuration, as the server does with users.d."""
    [text] = blocks("A read-only user for BI")
    for section in ElementTree.fromstring(text):
        entries = "".join(ElementTree.tostring(entry, encoding="unicode") for entry in section)
        config = config.replace(f"<{section.tag}>", f"<{section.tag}>{entries}")
    return config


@pytest.fixture
def warehouse(ferry, source, new_clickhouse):
    config = with_bi_user(users_xml({"reader": "secret"}))
    # The views must not depend on how a reader has this setting.
    if clickhouse_has("26.3"):
        config = config.replace("<readonly>", "<apply_row_policy_after_final>0"
                                              "</apply_row_policy_after_final><readonly>")
    server = ferry.destination = new_clickhouse(config, password=True)
    ferry.config["destination"] = server.settings()
    ferry.configure(database="shop", history="7d")
    [tables] = blocks("Recipes")
    source.run(*statements(tables),
               "INSERT INTO customers VALUES (1, 'Ana', 'PT'), (2, 'Bo', 'SE'), (3, 'Cy', 'US')",
               "INSERT INTO orders VALUES (1, 1, 'EU', 10), (2, 2, 'EU', 20), (3, 2, 'EU', 30), "
               "(4, 3, 'US', 40)")
    return server


@pytest.mark.listeners
def test_dbt(ferry, source, warehouse):
    assert DBT.exists(), "dbt is missing: run `scripts/install test`"
    *files, job = blocks("dbt")
    (ferry.folder / "models").mkdir()
    (ferry.folder / "dbt_project.yml").write_text("name: shop\nprofile: shop\n")
    for text in files:
        (ferry.folder / text.split()[1]).write_text(text)
    # So that only `wait` can bring the last changes in time.
    ferry.config["destination"]["sync_interval"] = "1h"
    ferry.follow()
    source.run("UPDATE customers SET country = 'NO' WHERE id = 2",
               "DELETE FROM orders WHERE id = 1", "INSERT INTO orders VALUES (5, 3, 'US', 0.5)")
    output = shell(ferry, job, CLICKHOUSE_HOST=LOOPBACK, CLICKHOUSE_PORT=str(warehouse.http_port),
                   CLICKHOUSE_PASSWORD=warehouse.password, DO_NOT_TRACK="1")
    assert warehouse.rows("SELECT * FROM marts.sales ORDER BY country") == source.rows(SALES)
    assert "PASS freshness of shop.latest_orders" in output


@pytest.mark.listeners
def test_a_read_only_user(ferry, source, warehouse):
    ferry.follow()

    def wait_until_it_sees(ids):
        for view in ("orders_current", "orders_snapshot"):
            wait_until(lambda: as_bi(warehouse, f"SELECT id FROM shop.{view} ORDER BY id").split(),
                       ids.split())

    wait_until_it_sees("1 2 3")
    assert "ACCESS_DENIED" in as_bi(warehouse, "SELECT * FROM shop.customers_current")
    assert "ACCESS_DENIED" in as_bi(warehouse, "TRUNCATE shop.orders")
    assert "READONLY" in as_bi(warehouse, "SELECT 1 SETTINGS readonly = 0")

    warehouse.run("SYSTEM STOP MERGES shop.orders")
    # The policy hides these rows' newest versions, which must not bring back the older ones.
    source.run("DELETE FROM orders WHERE id = 1", "UPDATE orders SET region = 'US' WHERE id = 2")
    wait_until_it_sees("3")

    warehouse.run("SYSTEM START MERGES shop.orders")
    source.run("ALTER TABLE orders ALTER amount TYPE text",
               "INSERT INTO orders VALUES (5, 1, 'EU', 'free'), (6, 3, 'US', 'free')")
    wait_until_it_sees("3 5")
    assert warehouse.value("SELECT count() FROM shop.orders_current") == 5


@pytest.mark.listeners
def test_a_dictionary(ferry, source, warehouse):
    dictionary, query = blocks("A dictionary")
    ferry.follow()
    warehouse.run(*statements(dictionary))
    assert warehouse.rows(query) == source.rows(SALES)

    # walferry replaces the view for the first of these, and the table too for the second.
    for migration in ("ADD note text", "ALTER note TYPE int USING 0"):
        source.run(f"ALTER TABLE customers {migration}",
                   "UPDATE customers SET country = country || '+'",
                   "DELETE FROM orders WHERE customer_id = 1; DELETE FROM customers WHERE id = 1")
        ferry.command("wait")
        warehouse.run("SYSTEM RELOAD DICTIONARY shop.customer")
        assert warehouse.rows(query) == source.rows(SALES)
        assert not warehouse.value("SELECT dictHas(shop.customer, toInt64(1))")


@pytest.mark.listeners
def test_a_migration_that_changes_a_key(ferry, source, warehouse):
    migration, check = blocks("A migration that changes a key")
    ferry.follow()
    with writing(source, "UPDATE orders SET amount = {n} WHERE id = 2"):
        wait_for(lambda: source.value("SELECT amount <> 20 FROM orders WHERE id = 2"), "writes")
        source.run(*statements(migration), "INSERT INTO orders VALUES (1, 3, 'US', 50)")
    assert "5 rows, equal" in shell(ferry, check)
    for view in ("orders_current", "orders_snapshot"):
        assert (warehouse.rows(f"SELECT * FROM shop.{view} ORDER BY region, id")
                == source.rows("SELECT * FROM orders ORDER BY region, id"))
