"""Schema changes need no trigger and no restart."""

from typing import NamedTuple

import pytest

from tests.integration.helpers import (BIG, COPY, INSERT_INTO, create_numbers, line_with,
                                       wait_until_received, writing)

TABLE = f"""
    CREATE TYPE {{t}}_mood AS ENUM ('sad', 'ok');
    CREATE TYPE {{t}}_pair AS (a int, b int);
    CREATE TABLE {{t}} (id int PRIMARY KEY, n int NOT NULL, m int, s varchar(9), d numeric(6, 3),
                        mood {{t}}_mood, pair {{t}}_pair, body text);
    INSERT INTO {{t}} SELECT g, g * 10, g * 100, 's' || g, g / 7.0, 'sad', '(1,2)', g || {BIG}
    FROM generate_series(1, 4) g"""


class Change(NamedTuple):
    """`ddl` is transactions, separated by " | ". `plain` ones must not cause a reload."""

    ddl: str
    plain: bool = False
    key: str = "id"


ALTER = "ALTER TABLE {t}"
CHANGES = {
    "add": Change(f"{ALTER} ADD x text", plain=True),
    "add with default": Change(f"{ALTER} ADD x text NOT NULL DEFAULT 'it''s \\'", plain=True),
    "add with defaults of other types": Change(
        f"{ALTER} ADD a date DEFAULT '2024-02-29', ADD b numeric(5, 2) DEFAULT -1.5, "
        r"ADD c int[] DEFAULT ARRAY[1, NULL], ADD e timestamptz DEFAULT now(), "
        r"ADD f bytea DEFAULT '\x00ff', ADD g bool DEFAULT true", plain=True),
    "add, then change the default": Change(
        f"{ALTER} ADD x text DEFAULT 'basic' | {ALTER} ALTER x SET DEFAULT 'plus' "
        "| INSERT INTO {t} (id, n) VALUES (50, 0) | UPDATE {t} SET x = NULL WHERE id = 4",
        plain=True),
    "add with a volatile default": Change(f"{ALTER} ADD x uuid DEFAULT gen_random_uuid()"),
    "add an identity": Change(f"{ALTER} ADD x int GENERATED ALWAYS AS IDENTITY"),
    "add with default, then vacuum full": Change(
        f"{ALTER} ADD x int DEFAULT 5 | VACUUM FULL {{t}}"),
    "add, fill and require": Change(
        f"{ALTER} ADD x int; UPDATE {{t}} SET x = id; {ALTER} ALTER x SET NOT NULL", plain=True),
    "drop": Change(f"{ALTER} DROP m", plain=True),
    "drop the large one": Change(f"{ALTER} DROP body", plain=True),
    "drop and add again": Change(f"{ALTER} DROP m, ADD m int"),
    "add, write and drop": Change(
        f"{ALTER} ADD x int | UPDATE {{t}} SET x = 1, n = 0 | {ALTER} DROP x"),
    "rename": Change(f"{ALTER} RENAME m TO x", plain=True),
    "rename the large one": Change(f"{ALTER} RENAME body TO x", plain=True),
    "rename the key": Change(f"{ALTER} RENAME id TO x", key="x"),
    "rename twice around a write": Change(
        f"{ALTER} RENAME m TO x | UPDATE {{t}} SET x = 1 WHERE id = 4 | {ALTER} RENAME x TO y"),
    "swap two names": Change(
        f"{ALTER} RENAME m TO x; {ALTER} RENAME n TO m; {ALTER} RENAME x TO n"),
    "swap two names, write and swap back": Change(" | ".join([
        swap := f"{ALTER} RENAME m TO x; {ALTER} RENAME n TO m; {ALTER} RENAME x TO n",
        "UPDATE {t} SET m = 1 WHERE id = 4", swap])),
    "widen": Change(f"{ALTER} ALTER n TYPE bigint | UPDATE {{t}} SET n = 1e15 WHERE id = 4"),
    "widen the key": Change(f"{ALTER} ALTER id TYPE bigint"),
    "widen text": Change(f"{ALTER} ALTER s TYPE text", plain=True),
    "widen a numeric": Change(
        f"{ALTER} ALTER d TYPE numeric(30, 3) | UPDATE {{t}} SET d = 1e20 WHERE id = 4"),
    "round a numeric": Change(f"{ALTER} ALTER d TYPE numeric(6, 1)"),
    "retype": Change(f"{ALTER} ALTER m TYPE text USING 'm' || m"),
    "rewrite as the same type": Change(f"{ALTER} ALTER m TYPE int USING -m"),
    "allow null": Change(
        f"{ALTER} ALTER n DROP NOT NULL | UPDATE {{t}} SET n = NULL WHERE id = 4", plain=True),
    "allow null for a moment": Change(
        f"{ALTER} ALTER n DROP NOT NULL | UPDATE {{t}} SET n = NULL WHERE id = 4 "
        f"| UPDATE {{t}} SET n = 0 WHERE id = 4 | {ALTER} ALTER n SET NOT NULL"),
    "forbid null": Change(f"{ALTER} ALTER m SET NOT NULL", plain=True),
    "another key": Change(f"{ALTER} DROP CONSTRAINT {{t}}_pkey, ADD PRIMARY KEY (n)", key="n"),
    "a wider key": Change(
        f"{ALTER} DROP CONSTRAINT {{t}}_pkey, ADD PRIMARY KEY (id, n) "
        "| INSERT INTO {t} (id, n) VALUES (4, 0)"),
    "full identity": Change(f"{ALTER} REPLICA IDENTITY FULL", plain=True),
    "add an enum label": Change(
        "ALTER TYPE {t}_mood ADD VALUE 'glad' | UPDATE {t} SET mood = 'glad' WHERE id = 4",
        plain=True),
    "rename an enum label": Change("ALTER TYPE {t}_mood RENAME VALUE 'sad' TO 'blue'"),
    "change a composite type": Change("ALTER TYPE {t}_pair ADD ATTRIBUTE c int"),
    "vacuum full": Change("VACUUM FULL {t} | CREATE INDEX ON {t} (n)", plain=True),
    "replace the table": Change(
        "CREATE TABLE {t}_new (id int PRIMARY KEY, n int, z text); "
        "INSERT INTO {t}_new SELECT id, n, 'z' FROM {t} WHERE id > 1; "
        "DROP TABLE {t}; ALTER TABLE {t}_new RENAME TO {t}"),
}
# The rows of `busy` change before and after the DDL. Those of `quiet` do not.
TABLES = ("busy", "quiet")
every_change = pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)


def create_tables(source):
    source.run(*(TABLE.format(t=table) for table in TABLES))


def apply(source, change):
    source.run("UPDATE busy SET m = -1 WHERE id = 1")
    for table in TABLES:
        source.run(*change.ddl.format(t=table).split(" | "))
    key = change.key
    source.run(f"UPDATE busy SET {key} = -{key} WHERE {key} IN (2, 20)",
               f"DELETE FROM busy WHERE {key} IN (3, 30)")


@pytest.mark.every_destination
@every_change
def test_while_walferry_runs(ferry, source, change):
    create_tables(source)
    ferry.follow()
    apply(source, change)
    for table in TABLES:
        ferry.wait_until_equal(table)


@every_change
def test_while_walferry_is_down(ferry, source, source_proxy, change):
    create_tables(source)
    ferry.once()
    copies = source_proxy.count(COPY)
    apply(source, change)
    ferry.once()
    for table in TABLES:
        ferry.wait_until_equal(table, timeout=0)
    assert not (change.plain and copies.seen), "plain DDL would have done"


def test_plain_changes_under_writes_cause_no_reload(ferry, source, source_proxy):
    create_numbers(source)
    ferry.follow()
    copies = source_proxy.count(COPY)
    with writing(source, "INSERT INTO t (id) VALUES (10 + {n})"):
        for ddl in ("ADD a text DEFAULT 'x'", "RENAME a TO b", "ALTER v DROP NOT NULL", "DROP v"):
            # A layout that comes and goes unseen takes a reload. A row in it makes walferry look.
            source.run(f"ALTER TABLE t {ddl}", "UPDATE t SET id = 1 WHERE id = 1")
            ferry.sync()
    ferry.wait_until_equal("t")
    assert copies.seen == 0


@pytest.mark.parametrize("migration, plain", [
    (["ADD a text DEFAULT 'x'", "RENAME a TO b", "ALTER v DROP NOT NULL", "RENAME v TO w"], True),
    (["ADD a int DEFAULT 7", "DROP a"], True),
    (["DROP v", "ADD w int DEFAULT 7"], True),
    (["RENAME v TO w", "RENAME w TO v"], True),
    (["RENAME v TO w", "ADD v int DEFAULT 7"], False)])
def test_a_migration_while_a_write_is_under_way(ferry, source, source_proxy, clickhouse_proxy,
                                                migration, plain):
    create_numbers(source)
    ferry.follow()
    copies = source_proxy.count(COPY)
    write = clickhouse_proxy.hold(INSERT_INTO.format(ferry.table("t")), times=1)
    source.run("UPDATE t SET v = id")
    write.wait()
    for row, ddl in enumerate(migration, start=10):
        source.run(f"ALTER TABLE t {ddl}", f"INSERT INTO t (id) VALUES ({row})")
        wait_until_received(ferry, source)
    write.release()
    ferry.sync()
    ferry.wait_until_equal("t")
    assert (copies.seen == 0) == plain


@pytest.mark.every_destination
def test_several_changes_while_down(ferry, source):
    source.run("CREATE TABLE plans (id int PRIMARY KEY)", "INSERT INTO plans VALUES (1)")
    ferry.once()
    source.run("ALTER TABLE plans ADD tier text NOT NULL DEFAULT 'basic'",
               "ALTER TABLE plans ALTER tier SET DEFAULT 'plus'",
               "ALTER TABLE plans ADD token uuid DEFAULT gen_random_uuid()",
               "INSERT INTO plans (id) VALUES (2)", "ALTER TABLE plans RENAME token TO secret")
    ferry.once()
    ferry.wait_until_equal("plans", timeout=0)
    assert [row[:2] for row in ferry.rows("plans")] == [(1, "basic"), (2, "plus")]


@pytest.mark.parametrize("ddl", ["ALTER v TYPE int USING 7", "ALTER v TYPE text"])
def test_readers_keep_a_complete_table_during_a_reload(ferry, source, source_proxy, ddl):
    create_numbers(source, rows=2000)
    ferry.config["load"] |= {"rows_per_range": 500, "threads": 1}
    ferry.follow()
    halfway = source_proxy.hold(COPY, skip=2)
    source.run(f"ALTER TABLE t {ddl}")
    halfway.wait()
    assert len(ferry.rows("t")) == 2000
    halfway.release()
    ferry.wait_until_equal("t")


@pytest.mark.every_destination
@pytest.mark.parametrize("ddl, table, renamed", [
    ("RENAME TO u", "u", "u"), ("SET SCHEMA app", "app.t", "app_t")])
def test_a_renamed_table_takes_its_copy_along(ferry, source, destination, ddl, table, renamed):
    create_numbers(source)
    source.run("CREATE SCHEMA app")
    ferry.follow()
    source.run("UPDATE t SET v = 1", f"ALTER TABLE t {ddl}", f"DELETE FROM {table} WHERE id = 1")
    ferry.wait_until_equal(renamed, f"TABLE {table}")


@pytest.mark.every_destination
def test_tables_are_renamed_made_and_dropped_while_down(ferry, source):
    create_numbers(source)
    create_numbers(source, "gone")
    ferry.once()
    source.run("UPDATE t SET v = 1", "ALTER TABLE t RENAME TO u", "DELETE FROM u WHERE id = 1",
               "UPDATE gone SET v = 2", "DROP TABLE gone")
    create_numbers(source, "fresh", rows=1)
    ferry.once()
    assert ferry.rows("u") == [(2, 1), (3, 1)]
    assert ferry.rows("gone") == [(1, 2), (2, 2), (3, 2)]
    assert ferry.rows("fresh") == [(1, 0)]


def test_two_tables_swap_names(ferry, source):
    create_numbers(source, "a", rows=2)
    create_numbers(source, "b", rows=4)
    ferry.follow()
    source.run("ALTER TABLE a RENAME TO c; ALTER TABLE b RENAME TO a; ALTER TABLE c RENAME TO b",
               "UPDATE a SET v = 1; UPDATE b SET v = 2")
    ferry.wait_until_equal("a")
    ferry.wait_until_equal("b")


@pytest.mark.every_destination
def test_a_new_table_is_loaded_while_the_rest_flows(ferry, source, source_proxy):
    create_numbers(source)
    ferry.follow()
    load = source_proxy.hold(COPY)
    source.run("CREATE TABLE fresh (id int PRIMARY KEY); INSERT INTO fresh VALUES (1), (2)")
    load.wait()
    source.run("UPDATE t SET v = 1; DELETE FROM fresh WHERE id = 1")
    ferry.wait_until_equal("t")
    load.release()
    ferry.wait_until_equal("fresh")


@pytest.mark.every_destination
def test_a_dropped_table_is_kept_and_reported(ferry, source):
    create_numbers(source)
    create_numbers(source, "gone")
    process = ferry.follow()
    source.run("DROP TABLE gone", "UPDATE t SET v = 1")
    process.wait_for_log(line_with("public.gone", "dropped", "keeps its rows"))
    ferry.wait_until_equal("t")
    ferry.stop()
    ferry.once()
    assert len(ferry.rows("gone")) == 3


def test_a_materialized_view_that_a_rename_breaks_is_reported(ferry, source, clickhouse):
    create_numbers(source)
    ferry.once()
    clickhouse.run(f"CREATE MATERIALIZED VIEW {source.name}.totals ENGINE = Null "
                   f"AS SELECT sum(v) AS total FROM {source.name}.t")
    process = ferry.start()
    source.run("ALTER TABLE t RENAME v TO w", "UPDATE t SET w = 1")
    process.wait_for_log(line_with("totals"))
    clickhouse.run(f"DROP VIEW {source.name}.totals")
    ferry.wait_until_equal("t")
