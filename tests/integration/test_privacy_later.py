"""Excluding or hashing a column that has been copied removes what was stored of it."""

import pytest

from tests.integration.backing import backing_tables
from tests.integration.helpers import BIG, assert_said, reload
from tests.integration.past import keep_history
from tests.integration.privacy import (PLAIN, SECRET, assert_nothing_leaked, digest, holders,
                                       selecting)
from tests.support.clickhouse import ClickHouse, ClickHouseError
from tests.support.destination import TableName
from tests.support.history import now
from tests.support.system import NotYet, wait_until

# For each way: the table's key, its new settings, and the columns that it is then to have.
WAYS = {"hashed": ("id", {"hash_columns": ["email", "score"]}, "id #email #score city"),
        "hashed-key": ("email", {"hash_columns": ["email", "score"]}, "id #email #score city"),
        "unlisted": ("id", {"columns": ["id", "city"]}, "id city")}
# No column of a numeric type holds it, so it is in `_exact`.
SCORE = "7" * 80


@pytest.fixture(autouse=True)
def secret(ferry):
    ferry.config["hash_secret"] = SECRET


def create_users(source, key, text=PLAIN, score=SCORE):
    source.run("CREATE TABLE users (id int, email text NOT NULL, score numeric, city text, "
               f"PRIMARY KEY ({key}))",
               f"INSERT INTO users SELECT g, '{text}' || g, {score}, 'Oslo' "
               "FROM generate_series(1, 4) g")


def assert_all_is_gone(ferry, *more):
    """ClickHouse goes on deleting after walferry has asked it to."""
    wait_until(lambda: holders(ferry, PLAIN, *more), [])
    assert_nothing_leaked(ferry, *more, since=-1)


@pytest.mark.every_destination
@pytest.mark.parametrize("keeps", [False, True], ids=["exact", "keeping"])
@pytest.mark.parametrize("way", WAYS)
def test_own_tables_unified_tables_and_histories(ferry, way, keeps):
    key, settings, columns = WAYS[way]
    jp, us = ferry.add_source("jp"), ferry.add_source("us")
    create_users(jp, key)
    create_users(us, key, "open", 1)
    unified = TableName(f"{ferry.name}_all", "users")
    ferry.config["unified"] = {str(unified): {"table": "users"}}
    ferry.configure_table("users", "us", column_names={"score": "points"})
    ferry.configure_table("users", "jp", delete="ignore" if keeps else "apply")
    keep_history(ferry)
    if isinstance(ferry.destination, ClickHouse):
        ferry.config["destination"]["fresh"] = True
    ferry.once()
    jp.run("UPDATE users SET city = 'Lima'", f"UPDATE users SET email = '{PLAIN}ed' WHERE id = 4",
           "DELETE FROM users WHERE id = 1")
    ferry.once()
    assert len(holders(ferry, PLAIN)) >= 3 and len(holders(ferry, SCORE)) >= 3

    # Nothing but the slot has this row.
    jp.run(f"INSERT INTO users VALUES (5, '{PLAIN}5', NULL, 'Rome')",
           "DELETE FROM users WHERE id = 5")
    ferry.configure_table("users", "jp", **settings)
    ferry.once()
    assert_all_is_gone(ferry, SCORE)

    wanted = jp.rows(selecting("users", columns))
    for number, city in [(1, "Lima"), (5, "Rome")] * keeps:
        # The digits of a number are not stored as they were written, so it cannot be hashed.
        hidden = () if way == "unlisted" else (digest(f"{PLAIN}{number}"), None)
        wanted.append((number, *hidden, city))
    assert ferry.rows("users", "jp") == sorted(wanted)
    found = ferry.destination.read(unified)
    rows = [dict(zip(found.columns, row)) for row in found.rows]
    assert sorted(tuple(row[name.lstrip("#")] for name in columns.split())
                  for row in rows if row["record_source"] == "jp") == sorted(wanted)
    assert sorted(row["email"] for row in rows if row["record_source"] == "us") == [
        "open1", "open2", "open3", "open4"]
    ferry.wait_until_snapshot("users", selecting("users", columns), source="jp", timeout=0)
    ferry.command("verify")


@pytest.mark.every_destination
def test_members_that_keep_rows_all_hash_a_number(ferry):
    number = "73157315731"
    for name in ("jp", "us"):
        ferry.add_source(name).run("CREATE TABLE t (id int PRIMARY KEY, phone bigint)",
                                   f"INSERT INTO t VALUES (1, {number}), (2, {number})")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "keep_source_tables": False}}
    ferry.config["delete"] = "ignore"
    ferry.follow()
    for name, source in ferry.sources.items():
        source.run("DELETE FROM t WHERE id = 1")
        ferry.sync(name)
    ferry.config["table"] = {"t": {"hash_columns": ["phone"]}}
    reload(ferry)
    query = f"SELECT id, '{digest(number)}' AS phone FROM generate_series(1, 2) id"
    ferry.wait_until_unified(unified, {"jp": query, "us": query})
    wait_until(lambda: holders(ferry, number), [], (ClickHouseError, NotYet))


@pytest.mark.every_destination
def test_kept_rows_and_old_versions_get_the_hashes_that_can_be_made(ferry, source):
    source.run("CREATE TYPE mood AS ENUM ('calm')",
               "CREATE TABLE t (id bigint PRIMARY KEY, a text, b uuid, c date, d mood, e inet, "
               "f smallint, g text, h char(9), i numeric)",
               f"INSERT INTO t VALUES (-1, '{PLAIN}', gen_random_uuid(), '0987-06-05', 'calm', "
               f"'::1', 7, NULL, '{PLAIN}', 1.50), (2, '', gen_random_uuid(), 'infinity', "
               "NULL, NULL, NULL, '', NULL, NULL)")
    ferry.configure_table("t", delete="ignore")
    keep_history(ferry)
    ferry.once()
    before = now(source)
    wanted = source.rows(selecting("t", "#id #a #b #c #d #e #f #g NULL NULL") + " ORDER BY 1")
    source.run("DELETE FROM t")
    ferry.once()
    ferry.configure_table("t", hash_columns=["id", *"abcdefghi"])
    ferry.once()
    assert ferry.rows("t") == wanted
    if not isinstance(ferry.destination, ClickHouse):
        wanted = [(None,) * 10] * 2
    assert sorted(ferry.history("t").read_as_of(before).rows, key=str) == sorted(wanted, key=str)
    assert_all_is_gone(ferry)


@pytest.mark.every_destination
def test_a_kept_row_takes_its_large_value_along_as_its_key_is_hashed(ferry, source):
    source.run("CREATE TABLE t (email text PRIMARY KEY, note text, v int)",
               f"INSERT INTO t VALUES ('{PLAIN}', '{PLAIN}' || {BIG}, 0)")
    ferry.configure_table("t", delete="ignore")
    ferry.once()
    source.run("UPDATE t SET v = 1")
    wanted = source.rows(selecting("t", "#email #note v"))
    source.run("DELETE FROM t")
    ferry.configure_table("t", hash_columns=["email", "note"])
    ferry.once()
    assert ferry.rows("t") == wanted
    assert_all_is_gone(ferry)

    ferry.config["hash_secret"] = "another"
    assert_said(ferry.once(status=1), "keeps", "email", "hashed otherwise")
    assert ferry.rows("t") == wanted


def row_hashes(ferry):
    """What a history has made of its rows' values, or its keys, with no secret."""
    destination = ferry.destination
    if isinstance(destination, ClickHouse):
        return set(destination.rows(f"SELECT _walferry_hash FROM {ferry.history('t').stored}"))
    [events] = [name for name in backing_tables(destination, ferry.table("t").database)
                if "history" in name.table and not name.table.endswith("_marks")]
    return set(destination.rest.query(f"SELECT _chain FROM {destination.quote(events)}"))


@pytest.mark.every_destination
@pytest.mark.parametrize("setting", ["hash_columns", "exclude_columns"])
def test_no_guess_can_be_tested_against_the_history_of_a_table_with_no_key(ferry, source, setting):
    source.run("CREATE TABLE t (n int, email text)", "ALTER TABLE t REPLICA IDENTITY FULL",
               f"INSERT INTO t VALUES (1, '{PLAIN}'), (2, '{PLAIN}')")
    keep_history(ferry)
    ferry.once()
    source.run("DELETE FROM t WHERE n = 1")
    after_delete = now(source)
    source.run(f"INSERT INTO t VALUES (3, '{PLAIN}')")
    ferry.once()
    guessable = row_hashes(ferry)
    ferry.configure_table("t", **{setting: ["email"]})
    ferry.once()
    assert len(guessable) == 3 and not guessable & row_hashes(ferry)
    assert [row[0] for row in ferry.history("t").read_as_of(after_delete).rows] == [2]
    assert_all_is_gone(ferry)


def test_a_copy_that_is_no_longer_followed_is_named(ferry, source):
    create_users(source, "id")
    keep_history(ferry)
    ferry.once()
    ferry.config["history"] = "off"
    ferry.configure_table("users", hash_columns=["email"])
    assert_said(ferry.once(), "users_history", "not followed", "email", "drop it")
