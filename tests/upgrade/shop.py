"""A shop with two databases, whose walferry is killed in the midst of its work.

Fixtures of earlier releases were recorded from this, so what it makes and expects must not change.
Something new goes into a new scenario.
"""

from contextlib import ExitStack

from tests.bigquery.client import ALWAYS
from tests.integration.helpers import LOCK
from tests.support.destination import TableName
from tests.support.proxy import HttpProxy, TcpProxy
from tests.support.system import wait_for

NAME = "shop"
SOURCES = ["eu", "us"]
KINDS = ["clickhouse", "fresh", "bigquery"]
LOCALE = "de_DE"
RANGES_DONE = 3

_IN_BOTH = """
    CREATE TYPE status AS ENUM ('new', 'paid', 'sent');
    CREATE TABLE orders (id int PRIMARY KEY, status status NOT NULL, total numeric(12, 2),
                         pick_up time, placed timestamptz NOT NULL);
    INSERT INTO orders SELECT n, 'new', n * 9.99, '08:30'::time + n * interval '1 min',
                              '2024-03-01 12:00+00'::timestamptz + n * interval '1 h'
                       FROM generate_series(1, 6) n;
    CREATE TABLE products (id bigint PRIMARY KEY, title text NOT NULL, price money);
    INSERT INTO products SELECT n, 'product ' || n, n * 1000.25 FROM generate_series(1, 4) n"""
_IN_US = """
    CREATE TABLE stores (id int PRIMARY KEY, city text);
    INSERT INTO stores VALUES (1, 'Austin'), (2, 'Boston')"""
_IN_EU = r"""
    CREATE TABLE customers (id int PRIMARY KEY, name text NOT NULL, card text, phone text);
    INSERT INTO customers SELECT n, 'customer ' || n, 'card-' || n, 'phone-' || n
                          FROM generate_series(1, 4) n;
    CREATE TABLE vendors (code text, region smallint, phone text, PRIMARY KEY (region, code));
    INSERT INTO vendors VALUES ('a', 1, '+49 30 1'), ('b', 1, NULL), ('a', 2, '+33 1 2');
    CREATE TABLE carts (id int PRIMARY KEY, items int);
    INSERT INTO carts SELECT n, n FROM generate_series(1, 4) n;
    CREATE TABLE reviews (id int PRIMARY KEY, stars int);
    INSERT INTO reviews VALUES (1, 5), (2, 3);

    CREATE TABLE manuals (id int PRIMARY KEY, edition int, body text);
    ALTER TABLE manuals ALTER body SET STORAGE EXTERNAL;
    INSERT INTO manuals SELECT n, 1, repeat(md5(n::text), 80) FROM generate_series(1, 3) n;

    CREATE TABLE payments (id int, day date, cents bigint, PRIMARY KEY (id, day))
        PARTITION BY RANGE (day);
    CREATE TABLE payments_23 PARTITION OF payments FOR VALUES FROM ('2023-01-01') TO ('2024-01-01');
    CREATE TABLE payments_24 PARTITION OF payments FOR VALUES FROM ('2024-01-01') TO ('2025-01-01');
    INSERT INTO payments SELECT n, '2023-12-29'::date + n, n * 100 FROM generate_series(1, 6) n;

    CREATE DOMAIN percent AS smallint CHECK (VALUE BETWEEN 0 AND 100);
    CREATE TABLE devices (
        id uuid PRIMARY KEY, active boolean, charge percent, weight real, drift double precision,
        reading numeric, precise numeric(50, 20), label varchar(20), code char(4), secret bytea,
        made date, seen timestamp, wakes timetz, uptime interval, settings jsonb, report json,
        tags text[], history status[], address inet, warranty daterange, place point, flags bit(3));
    INSERT INTO devices VALUES
        (md5('1')::uuid, true, 80, 0.1, -1.5e-300, 12345678901234567890.0123456789, 1.5,
         E'größe ''日本''\n\\', 'ab', '\x00ff80', '1969-07-20', '2024-02-29 23:59:59.999999',
         '06:00+02', '1 mon 2 days 03:00', '{"a": [1, null]}', '{"b":  1.0}', '{x,"y z",NULL}',
         '{new,sent}', '192.0.2.1/24', '[2024-01-01,2026-01-01)', '(1.5,2)', '101');
    INSERT INTO devices (id, drift) VALUES (md5('2')::uuid, 'NaN')"""

# What each copy must equal, by source and table.
_OWN_TABLES = {
    **{(source, "orders"): "TABLE orders" for source in SOURCES},
    **{(source, "products"): "SELECT id, title, price::numeric FROM products"
       for source in SOURCES},
    ("us", "stores"): "TABLE stores",
    ("eu", "customers"): "SELECT id, name, country FROM customers",
    **{("eu", table): f"TABLE {table}" for table in
       ["suppliers", "carts", "reviews", "manuals", "payments", "devices", "events"]},
}
# Each of those, and the unified table's member in each source.
REPLICAS = len(_OWN_TABLES) + len(SOURCES)


def configure(ferry):
    ferry.config["load"] |= {"rows_per_range": 50, "threads": 1}
    ferry.configure_table("customers", "eu", exclude_columns=["card", "phone"])
    ferry.config["unified"] = {
        f"{ferry.name}_all.orders": {"table": "orders"},
        f"{ferry.name}_all.products": {"table": "products", "kind": "view"}}


def assert_copied(ferry):
    for (source, table), query in _OWN_TABLES.items():
        ferry.wait_until_equal(table, query, source=source)
    for table in ("orders", "products"):
        ferry.wait_until_unified(TableName(f"{ferry.name}_all", table),
                                 {source: _OWN_TABLES[source, table] for source in SOURCES})


def rows_left_to_load(ferry):
    """Those of `events` that lie past the ranges which its state calls done."""
    load = ferry.stored_state("events")["load"]
    [extent] = load["extents"]
    assert load["done"] == {"all_below": RANGES_DONE, "others": []}
    return ferry.sources["eu"].value("SELECT count(*) FROM events WHERE ctid >= %s::tid",
                                     f"({RANGES_DONE * extent['pages_per_range']},0)")


def has_ddl_pending(ferry):
    return all("altering_from" in ferry.stored_state(table, source)
               for source, table in [("eu", "reviews"), ("us", "stores")])


def record(ferries):
    eu, us = ferries[0].sources.values()
    eu.admin(f"ALTER DATABASE {eu.name} SET lc_monetary = '{LOCALE}.UTF-8'")
    eu.run(_IN_BOTH, _IN_EU)
    us.run(_IN_BOTH, _IN_US, "UPDATE orders SET total = total + 100")
    for ferry in ferries:
        ferry.once()
    with ExitStack() as proxies:
        holders = [_start_behind_proxies(ferry, proxies) for ferry in ferries]
        _live_a_while(ferries, eu, us)
        _begin_a_load(ferries, eu)
        for hold_ddl in holders:
            hold_ddl()
        _begin_ddl(ferries, eu, us)
        for ferry in ferries:
            ferry.kill()
    _change_while_stopped(eu, us)


def _start_behind_proxies(ferry, proxies):
    """The next load stops after RANGES_DONE ranges. Returns a function that stops DDL too."""
    eu = ferry.sources["eu"]
    source_proxy = proxies.enter_context(TcpProxy(eu.server.port))
    source_proxy.hold(LOCK, skip=RANGES_DONE)
    ferry.configure("eu", url=eu.server.url(eu.name, port=source_proxy.port))
    if ferry.kind == "bigquery":
        ferry.start()
        return lambda: ferry.destination.stand_in.inject("rest", "fail", match="PATCH",
                                                         times=ALWAYS)
    proxy = proxies.enter_context(HttpProxy(ferry.destination.http_port))
    ferry.config["destination"]["url"] = proxy.url
    ferry.start()
    # One change has not begun. The other has reached its table, and not yet its view.
    return lambda: (proxy.hold("ADD COLUMN"), proxy.hold("CREATE VIEW"))


def _sync(ferries):
    for source in SOURCES:
        ferries[0].sync(source)


def _live_a_while(ferries, eu, us):
    """Leaves several versions of rows, delete markers, a raised floor and altered tables."""
    for source in (eu, us):
        source.run("UPDATE orders SET status = 'paid' WHERE id <= 3",
                   "DELETE FROM orders WHERE id = 6")
    eu.run("TRUNCATE carts", "INSERT INTO carts VALUES (2, 20), (5, 50)",
           "UPDATE manuals SET edition = 2 WHERE id = 1",
           "ALTER TABLE customers RENAME card TO card_number",
           "ALTER TABLE vendors RENAME TO suppliers")
    _sync(ferries)
    eu.run("ALTER TABLE customers ADD country text NOT NULL DEFAULT 'DE'",
           "UPDATE customers SET country = 'FR' WHERE id = 2")
    _sync(ferries)


def _begin_a_load(ferries, eu):
    eu.run("""CREATE TABLE events (id int PRIMARY KEY, kind text) WITH (fillfactor = 10);
              INSERT INTO events SELECT n, 'kind ' || n % 7 FROM generate_series(1, 240) n;
              ANALYZE events""")
    for ferry in ferries:
        wait_for(lambda: ferry.stored_state("events").get("load", {}).get("done", {})
                 .get("all_below") == RANGES_DONE, "the first ranges to be stored")
    eu.run("UPDATE events SET kind = 'beside the load' WHERE id IN (1, 240)")
    _sync(ferries)


def _begin_ddl(ferries, eu, us):
    eu.run("ALTER TABLE reviews ADD verified boolean DEFAULT true")
    us.run("ALTER TABLE stores RENAME city TO town")
    for ferry in ferries:
        wait_for(lambda: has_ddl_pending(ferry), "the DDL to be recorded")
        if ferry.kind != "bigquery":
            wait_for(lambda: "town" in ferry.destination.column_types(ferry.table("stores", "us")),
                     "the column to be renamed")
    # This is past the checkpoint. With `fresh`, it is only in the overlay for five seconds.
    eu.run("UPDATE orders SET status = 'sent' WHERE id = 1; DELETE FROM orders WHERE id = 5")
    for ferry in ferries:
        ferry.wait_until_equal("orders")


def _change_while_stopped(eu, us):
    for source in (eu, us):
        source.run("INSERT INTO orders VALUES (7, 'new', 70, '23:59:59.5', '2024-04-01 00:00+00')",
                   "UPDATE orders SET id = 8 WHERE id = 4",
                   "UPDATE products SET price = 0.99 WHERE id = 1")
    us.run("INSERT INTO stores VALUES (3, 'Chicago')")
    eu.run("UPDATE manuals SET edition = 3 WHERE id = 2",
           "UPDATE manuals SET id = 4 WHERE id = 3",
           "UPDATE customers SET name = 'renamed', card_number = 'card-new' WHERE id = 1",
           "INSERT INTO reviews VALUES (3, 1, false)",
           "UPDATE payments SET day = '2024-06-01' WHERE id = 1",
           "UPDATE devices SET active = false",
           "DELETE FROM events WHERE id IN (2, 239)",
           "BEGIN; INSERT INTO carts VALUES (6, 60); SAVEPOINT s; DELETE FROM carts; "
           "ROLLBACK TO s; COMMIT",
           "INSERT INTO suppliers VALUES ('c', 3, '+39 06 3')",
           "ALTER TABLE suppliers ADD rating int DEFAULT 3",
           "UPDATE suppliers SET rating = 5 WHERE region = 2")


def change_after_the_upgrade(ferry):
    eu, us = ferry.sources.values()
    for source in (eu, us):
        source.run("ALTER TABLE orders ADD note text",
                   "UPDATE orders SET note = 'late', pick_up = '17:00' WHERE id = 2",
                   "DELETE FROM orders WHERE id = 3",
                   "INSERT INTO products VALUES (5, 'new', 1234567.89)")
    us.run("UPDATE stores SET town = 'Dallas' WHERE id = 1")
    eu.run("UPDATE manuals SET edition = edition + 1",
           "INSERT INTO customers VALUES (5, 'newcomer', 'card-5', 'phone-5', 'IT')",
           "UPDATE reviews SET stars = 4",
           "DELETE FROM payments WHERE id = 2",
           "UPDATE devices SET charge = 5",
           "UPDATE events SET kind = 'after the load' WHERE id IN (3, 238)",
           "TRUNCATE carts", "INSERT INTO carts VALUES (7, 70)",
           "DELETE FROM suppliers WHERE code = 'b'")
