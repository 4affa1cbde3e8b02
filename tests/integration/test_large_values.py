"""An update leaves out the large values that it does not change, and the copy has them anyway."""

import pytest

from tests.integration.helpers import BIG, writing
from tests.support.system import wait_for

pytestmark = pytest.mark.every_destination


def create_notes(source, name="notes", key="int"):
    source.run(f"CREATE TABLE {name} (id {key} PRIMARY KEY, n int, body text, other text)")


def waits_for_a_lock(source):
    return source.value("SELECT count(*) FROM pg_locks JOIN pg_database d ON d.oid = database "
                        "WHERE NOT granted AND datname = current_database()")


SWAPS = {
    "tables": "ALTER TABLE a RENAME TO x; ALTER TABLE b RENAME TO a; ALTER TABLE x RENAME TO b",
    "columns": "ALTER TABLE a RENAME body TO x; ALTER TABLE a RENAME other TO body;"
               "ALTER TABLE a RENAME x TO other",
}


@pytest.mark.parametrize("swap", SWAPS.values(), ids=SWAPS)
def test_names_are_swapped_while_a_value_is_read(ferry, source, source_proxy, swap):
    for name in "ab":
        create_notes(source, name)
        source.run(f"INSERT INTO {name} VALUES (1, 0, '{name}' || {BIG}, 'other')")
    ferry.once()
    # A look at the catalog would see the swap, and a reload would hide the mistake.
    ferry.config["stream"]["catalog_interval"] = "1h"
    process = ferry.follow()
    ferry.sync()
    with source.connect() as migration:
        source_proxy.stall()
        source.run("UPDATE a SET n = 1")
        with migration.transaction():
            migration.execute(swap)
            source_proxy.resume()
            wait_for(lambda: waits_for_a_lock(source), "the read to wait for the migration")
        wait_for(lambda: ferry.rows("a")[0][1] == 1, "the update")
        migration.execute(swap)
    ferry.wait_until_equal("a", timeout=0)
    assert "reloading" not in process.log


@pytest.mark.parametrize("loss", ["TRUNCATE notes", "DROP TABLE notes"])
def test_a_value_that_the_source_has_lost_comes_from_the_copy(ferry, source, loss):
    create_notes(source)
    source.run(f"INSERT INTO notes SELECT g, 0, g || {BIG} FROM generate_series(1, 4) g")
    ferry.configure(truncate="ignore")
    ferry.once()
    source.run("UPDATE notes SET n = 1", "UPDATE notes SET id = 20 WHERE id = 2",
               "UPDATE notes SET id = 30 WHERE id = 3", "UPDATE notes SET id = 3 WHERE id = 4",
               f"INSERT INTO notes VALUES (5, 0, 5 || {BIG})",
               "UPDATE notes SET n = 2 WHERE id = 5",
               "CREATE UNLOGGED TABLE kept AS TABLE notes", loss)
    ferry.once()
    ferry.wait_until_equal("notes", "TABLE kept", timeout=0)


@pytest.mark.parametrize("change", ["n = n + 1", "id = id + 1"])
def test_a_lost_value_is_found_when_an_earlier_update_is_replayed(ferry, source, change):
    create_notes(source)
    source.run(f"INSERT INTO notes VALUES (1, 0, {BIG})")
    ferry.configure(truncate="ignore")
    ferry.once()
    ferry.config["stream"]["checkpoint_interval"] = "1h"
    ferry.follow()
    source.run(f"UPDATE notes SET {change}")
    ferry.wait_until_equal("notes")
    ferry.kill()
    source.run(f"UPDATE notes SET {change}", "CREATE UNLOGGED TABLE kept AS TABLE notes",
               "TRUNCATE notes")
    # So that both updates come in one batch.
    ferry.config["destination"]["sync_interval"] = "1h"
    ferry.once()
    ferry.wait_until_equal("notes", "TABLE kept", timeout=0)


def test_many_rows_in_several_partitions_are_updated(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, n int, body text) PARTITION BY HASH (id)",
               *[f"CREATE TABLE p{n} PARTITION OF t FOR VALUES WITH (MODULUS 3, REMAINDER {n})"
                 for n in range(3)], "ALTER TABLE t ALTER body SET STORAGE EXTERNAL",
               "INSERT INTO t SELECT g, 0, repeat(g::text, 3000) FROM generate_series(1, 150) g")
    ferry.once()
    for rows in (60, 150):
        source.run(f"UPDATE t SET n = n + 1 WHERE id <= {rows}")
        ferry.once()
        ferry.wait_until_equal("t", timeout=0)


def test_a_row_whose_key_keeps_changing_is_always_there(ferry, source):
    create_notes(source)
    source.run(f"INSERT INTO notes VALUES (0, 0, {BIG})")
    ferry.config["destination"]["sync_interval"] = "1ms"
    ferry.follow()
    keys = set()

    def has_seen_many_keys():
        rows = ferry.rows("notes")
        assert rows and all(len(body) == 64000 for _, _, body, _ in rows)
        keys.add(rows[-1][0])
        return len(keys) >= 12

    with writing(source, "UPDATE notes SET id = {n}"):
        wait_for(has_seen_many_keys, "the key to change")
    ferry.wait_until_equal("notes")


KEY_TYPES = {
    "a domain over an enum": "CREATE TYPE mood AS ENUM ('x'); CREATE DOMAIN kind AS mood",
    "two domains": "CREATE DOMAIN word AS char(3); CREATE DOMAIN kind AS word",
    "an extension's type": "CREATE SCHEMA far; CREATE EXTENSION citext SCHEMA far;"
                           "CREATE DOMAIN kind AS far.citext",
}


@pytest.mark.parametrize("definition", KEY_TYPES.values(), ids=KEY_TYPES)
def test_a_value_is_found_by_a_key_of_any_type(ferry, source, definition):
    source.run(definition)
    create_notes(source, key="kind")
    source.run(f"INSERT INTO notes VALUES ('x', 0, {BIG})")
    process = ferry.follow()
    source.run("UPDATE notes SET n = 1")
    ferry.wait_until_equal("notes")
    assert "reloading" not in process.log
    assert [table["retries"] for table in ferry.status()["tables"]] == [0]


@pytest.mark.parametrize("method", ["RANGE", "HASH"])
def test_only_the_rows_own_partition_is_locked(ferry, source, method):
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, n int, body text) PARTITION BY {method} (id)")
    for part in range(8):
        bounds = (f"FROM ({part}) TO ({part + 1})" if method == "RANGE"
                  else f"WITH (MODULUS 8, REMAINDER {part})")
        source.run(f"CREATE TABLE p{part} PARTITION OF t FOR VALUES {bounds}")
    source.run(f"INSERT INTO t VALUES (3, 0, {BIG})")
    own = source.value("SELECT tableoid::regclass::text FROM t")
    ferry.follow()
    with source.connect() as other, other.transaction():
        other.execute("LOCK " + ", ".join(sorted({f"p{part}" for part in range(8)} - {own})))
        source.run(f"UPDATE {own} SET n = 1")
        ferry.wait_until_equal("t", f"TABLE {own}")
