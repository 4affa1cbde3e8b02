"""Any legal name or value stays data, in every statement that walferry builds."""

import pytest

from tests.integration.helpers import BIG, assert_refused, assert_said, create_numbers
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


def become_a_namesake(ferry, source):
    """Turns the name N_a with the source b into N with a_b, which has the same slot name."""
    ferry.config["name"] = ferry.name
    ferry.config["listen"] = "off"
    ferry.config["sources"] = {"a_b": {**ferry.config["sources"]["b"], "url": source.url,
                                       "database": f"{ferry.name}_other", "on_gap": "reload"}}


def assert_every_command_refuses(ferry):
    for command, status in [("run", 2), ("check", 1), ("remove --yes --force", 1)]:
        assert_said(ferry.command(*command.split(), status=status),
                    f"walferry_{ferry.name}_a_b", "another name")
    resync = ferry.spawn("resync", "--all", "-c", ferry.write_config())
    assert resync.wait() != 0
    assert_said(resync.log, "another name")


@pytest.fixture
def first(ferry):
    source = ferry.add_source("b")
    create_numbers(source)
    ferry.config["name"] += "_a"
    return source


@pytest.mark.every_destination
def test_two_setups_with_one_slot_name_and_one_destination(ferry, first):
    ferry.configure(mode="load_only")
    ferry.once()
    other = ferry.add_source("other")
    create_numbers(other, rows=5)
    original = dict(ferry.config)
    become_a_namesake(ferry, other)
    assert_every_command_refuses(ferry)
    ferry.config = original
    ferry.command("verify", "--from", "b")


def test_two_setups_with_one_slot_name_and_one_source(ferry, first):
    ferry.once()
    original = dict(ferry.config)
    become_a_namesake(ferry, first)
    ferry.config["destination"] = {**original["destination"], "state_database": f"{ferry.name}_2"}
    assert_every_command_refuses(ferry)
    ferry.config = original
    assert "loading" not in ferry.once()


def test_a_namesake_does_not_stand_by_for_one_that_has_no_publication_of_its_own(ferry, first):
    first.run("CREATE PUBLICATION given FOR TABLE t")
    ferry.configure(publication="given")
    ferry.follow()
    become_a_namesake(ferry, first)
    ferry.config["destination"]["state_database"] += "_2"
    assert_every_command_refuses(ferry)
    first.run("INSERT INTO t VALUES (4)")
    ferry.wait_until_equal("t")
