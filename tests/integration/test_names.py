"""Any legal name or value stays data, in every statement that walferry builds."""

import pytest

from tests.integration.helpers import BIG, assert_refused
from tests.support.postgres import literal, quote


@pytest.mark.every_destination
def test_near_twin_column_names_stay_distinct(ferry, source, destination):
    source.run('CREATE SCHEMA "eu-1"',
               'CREATE TABLE "eu-1"."line.items" ("row id" int PRIMARY KEY, "a b" int, a_b int, '
               '"größe" text, "q""`t" text, "select" int)',
               """INSERT INTO "eu-1"."line.items" VALUES (1, 2, 3, 'x', 'y', 4)""")
    ferry.configure(tables=['"eu-1"."line.items"'])
    ferry.once()
    source.run("""INSERT INTO "eu-1"."line.items" VALUES (5, 6, 7, 'z', 'w', 8)""")
    ferry.once()
    table = min(destination.tables(source.name)).removesuffix("_current")
    assert ferry.rows(table) == [(1, 2, 3, "x", "y", 4), (5, 6, 7, "z", "w", 8)]


@pytest.mark.parametrize("name", [
    "a'b\"c`d\\e", "x; DROP TABLE y; --", "{x:UInt8} {} %s $1 ?", "new\nline\t/* ", "a.b", "Ünï 日本",
    "ends with \\", "N" * 60,
], ids=["quotes", "statement", "placeholders", "whitespace", "dot", "unicode", "backslash", "long"])
def test_a_name_through_every_kind_of_statement(ferry, source, name):
    table = f"{quote(name)}.{quote(name)}"
    key, body, added, renamed = (quote(prefix + name) for prefix in ("", "b", "c", "d"))
    value = literal(name)
    source.run(f"CREATE SCHEMA {quote(name)}",
               f"CREATE TABLE {table} ({key} text PRIMARY KEY, n int, {body} text)",
               f"INSERT INTO {table} VALUES ({value}, 0, {BIG}), ('other', 0, {value})",
               f"ALTER DATABASE {source.name} SET standard_conforming_strings = off")
    ferry.follow()
    for statement in [
        f"UPDATE {table} SET n = 1",
        f"ALTER TABLE {table} ADD {added} text DEFAULT {value}",
        f"ALTER TABLE {table} RENAME {added} TO {renamed}",
        f"ALTER TABLE {table} ALTER n TYPE text",
        f"ALTER TABLE {table} DROP {renamed}; TRUNCATE {table}; "
        f"INSERT INTO {table} VALUES ({value})",
    ]:
        source.run(statement)
        ferry.wait_until_equal(f"{name}_{name}", f"TABLE {table}")


def test_an_odd_publication_name(ferry, source):
    name = "Pub, 'a' \"b\" \\"
    source.run("CREATE TABLE t (id int PRIMARY KEY)",
               f"CREATE PUBLICATION {quote(name)} FOR TABLE t")
    ferry.configure(publication=name)
    ferry.follow()
    source.run("INSERT INTO t VALUES (1)")
    ferry.wait_until_equal("t")


def test_a_column_with_the_name_of_one_of_walferrys(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, _version int)", "INSERT INTO t VALUES (1, 2)")
    assert_refused(ferry, "_version", "column_names")
    ferry.configure_table("t", column_names={"_version": "version"})
    ferry.once()
    assert ferry.rows("t") == [(1, 2)]
