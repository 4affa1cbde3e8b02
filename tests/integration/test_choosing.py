"""Which tables, columns and rows are copied, and how the copy is named and sorted."""

import pytest

from tests.integration.helpers import BIG, assert_refused, create_numbers, line_with


def test_excluded_tables_are_neither_published_nor_copied(ferry, source):
    for table in ("t", "audit_2024"):
        create_numbers(source, table)
    ferry.configure(exclude_tables=["public.audit_*"])
    ferry.once()
    assert source.published() == {"public.t"}
    assert ferry.destination.tables(source.name) == {"t", "t_current"}


@pytest.mark.every_destination
def test_an_excluded_column_never_arrives_even_after_a_rename(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, secret text, v int)",
               "INSERT INTO t VALUES (1, 'x', 1)")
    ferry.configure_table("t", exclude_columns=["secret"])
    ferry.follow()
    source.run("INSERT INTO t VALUES (2, 'y', 2)", "ALTER TABLE t RENAME secret TO hidden",
               "INSERT INTO t VALUES (3, 'z', 3)")
    ferry.wait_until_equal("t", "SELECT id, v FROM t")


@pytest.mark.every_destination
def test_tables_and_columns_take_the_names_given(ferry, source):
    create_numbers(source)
    create_numbers(source, "u")
    ferry.configure(table_name="{schema}_{table}_copy")
    ferry.configure_table("u", name="mine", column_names={"v": "amount"})
    ferry.follow()
    source.run("UPDATE t SET v = 1; UPDATE u SET v = 2")
    ferry.wait_until_equal("public_t_copy", "TABLE t")
    ferry.wait_until_equal("mine", "SELECT id, v AS amount FROM u")


@pytest.fixture
def filtering(ferry, source):
    """Gives walferry a publication with a row filter and a column list, which came with 15."""
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, secret text, body text)",
               f"INSERT INTO t SELECT g, 0, 'x', g || {BIG} FROM generate_series(1, 6) g",
               "CREATE PUBLICATION given FOR TABLE t (id, v, body) WHERE (id % 2 = 0)")
    ferry.configure(publication="given")
    ferry.follow()


@pytest.mark.postgres_at_least(15)
@pytest.mark.every_destination
def test_load_and_stream_honour_row_filters_and_column_lists(ferry, source, filtering):
    visible = "SELECT id, v, body FROM t WHERE id % 2 = 0"
    ferry.wait_until_equal("t", visible)
    # One row enters the filter with its large value unchanged, and one leaves.
    source.run("UPDATE t SET id = 10 WHERE id = 1", "UPDATE t SET id = 11 WHERE id = 2")
    ferry.wait_until_equal("t", visible)
    source.run("UPDATE t SET v = 1", "INSERT INTO t VALUES (20), (21)")
    ferry.wait_until_equal("t", visible)


@pytest.mark.postgres_at_least(15)
def test_a_changed_filter_and_column_list_are_followed(ferry, source, filtering):
    source.run("ALTER PUBLICATION given SET TABLE t (id, secret) WHERE (id > 3)")
    ferry.wait_until_equal("t", "SELECT id, secret FROM t WHERE id > 3")


def test_changes_made_while_a_table_was_out_of_the_publication_are_recovered(ferry, source):
    create_numbers(source)
    source.run("CREATE PUBLICATION given FOR TABLE t")
    ferry.configure(publication="given")
    ferry.once()
    source.run("ALTER PUBLICATION given DROP TABLE t", "DELETE FROM t WHERE id = 1",
               "ALTER PUBLICATION given ADD TABLE t")
    ferry.once()
    assert ferry.rows("t") == [(2, 0), (3, 0)]


def test_a_publication_that_leaves_out_deletes_is_reported(ferry, source):
    create_numbers(source)
    source.run("CREATE PUBLICATION given FOR TABLE t WITH (publish = 'insert, update')")
    ferry.configure(publication="given")
    ferry.start().wait_for_log(line_with("given", "delete"))


def test_row_level_security_that_would_hide_rows_is_an_error(ferry, source):
    create_numbers(source)
    source.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY",
               "CREATE POLICY few ON t USING (id = 1)")
    ferry.configure(tables=["t"])
    assert_refused(ferry, "public.t", "row-level security", "BYPASSRLS")
    # The owner is exempt unless it is forced.
    source.run("ALTER TABLE t NO FORCE ROW LEVEL SECURITY")
    ferry.once()
    assert len(ferry.rows("t")) == 3


@pytest.mark.parametrize("settings, words", [
    ({"order_by": ["v", "id"]}, ["order_by", "REPLICA IDENTITY"]),
    ({"partition_by": "v % 4"}, ["partition_by", "REPLICA IDENTITY"]),
    ({"partition_by": "toDate(_synced_at)"}, ["partition_by", "key columns"]),
    ({"exclude_columns": ["id"]}, ["key", "id"]),
])
def test_a_choice_that_would_break_deletes_is_refused(ferry, source, settings, words):
    create_numbers(source)
    ferry.configure_table("t", **settings)
    assert_refused(ferry, "public.t", *words)


def test_a_sort_order_without_the_key_is_refused(ferry, source):
    create_numbers(source)
    source.run("ALTER TABLE t REPLICA IDENTITY FULL")
    ferry.configure_table("t", order_by=["v"])
    assert_refused(ferry, "public.t", "order_by", "whole key")


@pytest.mark.parametrize("identity", ["FULL", "USING INDEX covering"])
@pytest.mark.parametrize("settings, keys", [
    ({"order_by": ["shop", "id"]}, ("shop, id", "")),
    ({"partition_by": "shop % 4"}, ("id", "shop % 4")),
], ids=["order_by", "partition_by"])
def test_other_columns_may_sort_once_the_identity_covers_them(
        ferry, source, clickhouse, identity, settings, keys):
    source.run("CREATE TABLE tickets (id int PRIMARY KEY, shop int NOT NULL)",
               "CREATE UNIQUE INDEX covering ON tickets (id, shop)",
               f"ALTER TABLE tickets REPLICA IDENTITY {identity}",
               "INSERT INTO tickets VALUES (1, 40), (2, 40)")
    ferry.configure_table("tickets", **settings)
    ferry.once()
    source.run("DELETE FROM tickets WHERE id = 1", "UPDATE tickets SET shop = 41 WHERE id = 2")
    ferry.once()
    assert ferry.rows("tickets") == [(2, 41)]
    clickhouse.run(f"OPTIMIZE TABLE {source.name}.tickets FINAL")
    assert ferry.rows("tickets") == [(2, 41)]
    [found] = clickhouse.rows("SELECT sorting_key, partition_key FROM system.tables "
                              f"WHERE database = '{source.name}' AND name = 'tickets'")
    assert tuple(key.strip("()") for key in found) == keys
