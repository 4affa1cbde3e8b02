"""`columns` and `hash_columns`: the copy is exact, and no plain value gets out."""

import json

import pytest

from tests.integration.helpers import BIG, assert_refused, assert_said, line_with, reload, writing
from tests.integration.past import keep_history
from tests.integration.privacy import (PLAIN, SECRET, assert_nothing_leaked, digest, holders,
                                       selecting)
from tests.support.destination import TableName

SAMPLES = {
    "text": f"E'{PLAIN}\\t\\\\é\\n'", "varchar(20)": "''", "char(8)": f"'{PLAIN}'", "int": "-7",
    "numeric": "1.50", "float8": "0.1", "bool": "true", "date": "'infinity'",
    "timestamptz": "'2026-03-03 09:00:00.5+09'", "uuid": "gen_random_uuid()", "inet": "'10.0.0.1'",
    "bytea": "'\\x00ff'", "jsonb": f"""'{{"a":"{PLAIN}"}}'""", "text[]": f"'{{{PLAIN},NULL}}'",
    "mood": f"'{PLAIN}ed'", "mood[]": f"'{{{PLAIN}ed}}'"}


@pytest.fixture(autouse=True)
def secret(ferry):
    ferry.config["hash_secret"] = "${HASH_SECRET}"
    ferry.env["HASH_SECRET"] = SECRET


def create_users(source, key="id", more=""):
    source.run(f"CREATE TABLE users (id int, email text, city text, PRIMARY KEY ({key})) {more}")


def add_users(source, first, last, table="users"):
    source.run(f"INSERT INTO {table} SELECT g, '{PLAIN}' || g, 'Oslo' "
               f"FROM generate_series({first}, {last}) g")


def assert_copied(ferry, table, columns, **options):
    ferry.wait_until_equal(table, selecting(table, columns), **options)


def verify(ferry, *arguments, status=0):
    return json.loads(ferry.command("verify", "--json", *arguments, status=status))["tables"]


@pytest.mark.every_destination
def test_every_type_gets_one_hash_in_load_stream_history_and_verify(ferry, source):
    names = [f"c{at}" for at in range(len(SAMPLES))]
    values = ", ".join(SAMPLES.values())
    source.run(f"CREATE TYPE mood AS ENUM ('{PLAIN}ed')",
               "CREATE TABLE t (id int PRIMARY KEY, "
               + ", ".join(map(" ".join, zip(names, SAMPLES))) + ")",
               f"INSERT INTO t VALUES (1, {values})", "INSERT INTO t VALUES (2)")
    # Only columns of plain types, so that it is loaded in the binary format.
    create_users(source)
    add_users(source, 1, 3)
    ferry.configure_table("t", hash_columns=names)
    ferry.configure_table("users", hash_columns=["email"])
    keep_history(ferry)
    process = ferry.follow()
    source.run(f"INSERT INTO t VALUES (3, {values})", "INSERT INTO t VALUES (4)")
    wanted = selecting("t", " #".join(["id", *names]))
    ferry.wait_until_equal("t", wanted)
    ferry.wait_until_snapshot("t", wanted)
    assert ferry.rows("users")[0] == (1, digest(f"{PLAIN}1"), "Oslo")
    ferry.command("verify")
    assert "reloading" not in process.log
    assert_nothing_leaked(ferry)


@pytest.mark.every_destination
@pytest.mark.parametrize("history", [False, True], ids=["plain", "history"])
def test_a_hashed_key_with_large_values_that_updates_leave_out(ferry, source, history):
    source.run("CREATE TABLE t (email text, n int, note text, body text, v int, "
               "PRIMARY KEY (email, n))",
               f"INSERT INTO t SELECT '{PLAIN}' || g, g, '{PLAIN}' || {BIG}, {BIG}, 0 "
               "FROM generate_series(1, 4) g")
    ferry.configure_table("t", hash_columns=["email", "note"], delete="ignore")
    if history:
        keep_history(ferry)
    ferry.once()
    source.run("UPDATE t SET v = 1", f"UPDATE t SET email = '{PLAIN}ed' WHERE n = 2")
    columns = "#email n #note body v"
    kept = source.rows(selecting("t", columns) + " ORDER BY 1")
    # Its large values can then come only from the copy, where one is hashed already.
    source.run("DELETE FROM t WHERE n = 3")
    ferry.once()
    assert ferry.rows("t") == kept
    if history:
        ferry.wait_until_snapshot("t", selecting("t", columns), timeout=0)
    assert verify(ferry)[0]["kept_keys"] == [{"email": digest(f"{PLAIN}3"), "n": "3"}]
    assert_nothing_leaked(ferry)


@pytest.mark.every_destination
def test_hashing_follows_renames_defaults_and_twins(ferry, source):
    create_users(source)
    add_users(source, 1, 2)
    source.run("CREATE TABLE users_gone (id int PRIMARY KEY, phone text)")
    ferry.configure_table("users*", hash_columns=["email", "phone"])
    process = ferry.follow()
    source.run("ALTER TABLE users RENAME email TO mail")
    assert_copied(ferry, "users", "id #mail city")
    source.run(f"ALTER TABLE users ADD phone varchar(9) DEFAULT '{PLAIN}ed'")
    assert_copied(ferry, "users", "id #mail city #phone")
    source.run("ALTER TABLE users RENAME TO members", "ALTER TABLE members ALTER phone TYPE text")
    add_users(source, 3, 3, "members")
    assert_copied(ferry, "members", "id #mail city #phone")
    assert "reloading" not in process.log
    source.run("CREATE TABLE export AS SELECT id, mail FROM members")
    assert_copied(ferry, "export", "id #mail")
    process.wait_for_log(line_with("public.export", "mail", "is hashed", "appeared later"))
    ferry.stop()
    ferry.command("verify")
    assert_nothing_leaked(ferry)


def test_a_later_table_keeps_its_own_id_and_a_twin_does_not(ferry, source):
    create_users(source)
    add_users(source, 1, 2)
    ferry.configure_table("users", hash_columns=["id", "email"])
    ferry.once()
    source.run("CREATE TABLE orders (id int PRIMARY KEY, total int)",
               "CREATE TABLE archive (LIKE users INCLUDING ALL)",
               "CREATE TABLE shops (id int PRIMARY KEY, email text, name text)",
               "INSERT INTO orders VALUES (1, 2)", "INSERT INTO archive TABLE users",
               "INSERT INTO shops VALUES (1, 'open')",
               "CREATE TABLE log (id int PRIMARY KEY, old users)",
               "INSERT INTO log SELECT id, users FROM users")
    ferry.configure_table("shops", hash_columns=[])
    ferry.once()
    for table, columns in {"orders": "id total", "archive": "#id #email city", "log": "id #old",
                           "shops": "id email name"}.items():
        assert_copied(ferry, table, columns, timeout=0)


def test_equal_values_join_across_sources_in_a_unified_table_with_an_overlay(ferry):
    ferry.config["destination"]["fresh"] = True
    table = TableName(f"{ferry.name}_all", "users")
    ferry.config["unified"] = {str(table): {"table": "users"}}
    ferry.config["table"] = {"users": {"hash_columns": ["id", "email"]}}
    sources = [ferry.add_source("jp"), ferry.add_source("us", options="ENCODING 'LATIN1'")]
    for source in sources:
        create_users(source)
        source.run(f"INSERT INTO users VALUES (1, '{PLAIN}é')")
    ferry.follow()
    for source in sources:
        source.run(f"INSERT INTO users VALUES (2, '{PLAIN}ü')")
    query = selecting("users", "#id #email city")
    ferry.wait_until_unified(table, {"jp": query, "us": query})
    assert_nothing_leaked(ferry)


@pytest.mark.every_destination
def test_a_table_with_no_key_has_row_hashes_that_depend_on_the_secret(ferry, source):
    source.run("CREATE TABLE t (id int, email text, city text)",
               "ALTER TABLE t REPLICA IDENTITY FULL")
    add_users(source, 1, 3, "t")
    ferry.configure_table("t", hash_columns=["email"])
    process = ferry.follow()
    add_users(source, 3, 4, "t")
    source.run("DELETE FROM t WHERE id = 1", "UPDATE t SET city = 'Lima' WHERE id IN (2, 4)")
    # A removal finds its loaded row only if both were hashed from the hashed value.
    assert_copied(ferry, "t", "id #email city")
    ferry.command("verify")
    assert "reloading" not in process.log
    assert_nothing_leaked(ferry)


@pytest.mark.every_destination
def test_verify_names_and_repairs_rows_by_their_hashed_keys(ferry, source):
    create_users(source, "email")
    add_users(source, 1, 20)
    ferry.configure(mode="load_only")
    ferry.configure_table("users", hash_columns=["email"])
    ferry.once()
    source.run("UPDATE users SET city = 'Lima' WHERE id = 5", "DELETE FROM users WHERE id = 7")
    add_users(source, 21, 21)
    output = ferry.command("verify", status=1)
    for kind, number in [("missing", 21), ("extra", 7), ("different", 5)]:
        assert_said(output, kind, f"(email)=({digest(f'{PLAIN}{number}')})")
    assert verify(ferry, "--repair")[0]["repaired"] == 3
    assert_copied(ferry, "users", "id #email city")
    assert_nothing_leaked(ferry)


def test_verify_raises_no_alarm_while_rows_with_hashed_keys_come_and_go(ferry, source):
    create_users(source, "email")
    add_users(source, 1, 3000)
    ferry.configure_table("users", hash_columns=["email"])
    ferry.config["load"]["rows_per_range"] = 500
    ferry.follow()
    with writing(source, f"INSERT INTO users VALUES (3000 + {{n}}, '{PLAIN}ed{{n}}'); "
                         "UPDATE users SET city = '{n}' WHERE id = 50 + {n}; "
                         "DELETE FROM users WHERE id = {n}"):
        for _ in range(3):
            assert verify(ferry)[0]["state"] == "equal"


@pytest.mark.every_destination
def test_erase_takes_the_plain_key_and_prints_its_hash(ferry, source):
    create_users(source, "id, email")
    add_users(source, 1, 2)
    ferry.configure_table("users", hash_columns=["id", "email"], delete="ignore")
    keep_history(ferry)
    ferry.once()
    source.run("DELETE FROM users WHERE id = 1", "UPDATE users SET city = 'Lima'")
    ferry.once()
    gone, live = digest(f"{PLAIN}1"), digest(f"{PLAIN}2")
    assert holders(ferry, gone)
    output = ferry.command("erase", "users", "--key", "id=01", "--key", f"email={PLAIN}1")
    assert_said(output, gone, "none is left")
    output = ferry.command("erase", "users", "--key", "id=2", "--key", f"email={PLAIN}2")
    assert_said(output, live, "present one stays")
    assert holders(ferry, gone, "Oslo") == []
    assert_copied(ferry, "users", "#id #email city", timeout=0)
    output = ferry.command("erase", "users", "--key", f"id={PLAIN}", "--key", "email=", status=2)
    assert_said(output, "id", "cannot have that value")
    assert_nothing_leaked(ferry)


@pytest.mark.every_destination
def test_partitions_come_and_go_beside_a_hashed_key(ferry, source):
    create_users(source, "id, email", "PARTITION BY RANGE (id)")
    source.run("CREATE TABLE low PARTITION OF users FOR VALUES FROM (0) TO (10)",
               "CREATE TABLE mid PARTITION OF users FOR VALUES FROM (10) TO (20)",
               "CREATE TABLE rest PARTITION OF users DEFAULT")
    add_users(source, 1, 29)
    ferry.configure_table("low", hash_columns=["email"])
    ferry.once()
    source.run("ALTER TABLE users DETACH PARTITION low",
               "INSERT INTO users SELECT * FROM low WHERE id < 4", "DROP TABLE low")
    # The partition that the section names is gone, so its parent gets one of its own.
    ferry.config["sources"]["src"]["table"] = {"users": {"hash_columns": ["email"]}}
    output = ferry.once()
    assert_copied(ferry, "users", "id #email city", timeout=0)
    source.run("TRUNCATE rest")
    add_users(source, 25, 26)
    output += ferry.once()
    assert_copied(ferry, "users", "id #email city", timeout=0)
    assert "reloading" not in output
    source.run("DROP TABLE rest")
    assert_said(ferry.once(), "reloading", "lost a partition")
    assert_copied(ferry, "users", "id #email city", timeout=0)
    assert_nothing_leaked(ferry)


def test_a_table_that_is_partitioned_by_a_hashed_column(ferry, source):
    create_users(source, "email", "PARTITION BY LIST (email)")
    source.run(f"CREATE TABLE one PARTITION OF users FOR VALUES IN ('{PLAIN}1')",
               "CREATE TABLE rest PARTITION OF users DEFAULT")
    add_users(source, 1, 3)
    ferry.configure_table("users", hash_columns=["email"], delete="ignore")
    assert_refused(ferry, "public.users", "partitioned by email", "apply")
    ferry.configure_table("users", delete="apply")
    ferry.once()
    assert_nothing_leaked(ferry)
    source.run("TRUNCATE one")
    assert_said(ferry.once(), "reloading", "hashed column")
    assert_copied(ferry, "users", "id #email city", timeout=0)


@pytest.mark.parametrize("given, words", [
    (None, ["hash_columns", "hash_secret"]), ("", ["hash_secret", "empty"]),
    ("${NOT_SET}", ["hash_secret", "NOT_SET"]), (73157315, ["hash_secret", "quotes"])])
def test_a_secret_that_is_missing_is_refused(ferry, source, given, words):
    create_users(source)
    ferry.configure_table("users", hash_columns=["email"])
    ferry.config["hash_secret"] = given
    if given is None:
        del ferry.config["hash_secret"]
    assert "73157315" not in assert_refused(ferry, *words)


@pytest.mark.parametrize("key", ["columns", "hash_columns"])
def test_a_name_that_matches_nothing_is_refused(ferry, source, key):
    create_users(source)
    ferry.configure_table("users", **{key: ["id", "emial"]})
    assert_refused(ferry, "emial", "spelling")


@pytest.mark.every_destination
def test_another_secret_reloads_and_so_does_none(ferry, source):
    create_users(source, "email")
    add_users(source, 1, 3)
    ferry.configure_table("users", hash_columns=["email"])
    keep_history(ferry)
    process = ferry.follow()
    ferry.config["hash_secret"] = "another"
    reload(ferry)
    wanted = selecting("users", "id #email city", "another")
    ferry.wait_until_equal("users", wanted)
    ferry.wait_until_snapshot("users", wanted)
    assert_said(process.log, "reloading", "hash_secret has changed")
    ferry.stop()
    ferry.once()
    assert_nothing_leaked(ferry, digest(f"{PLAIN}1"))
    del ferry.config["hash_secret"], ferry.config["sources"]["src"]["table"]
    add_users(source, 4, 4)
    assert_said(ferry.once(), "reloading", "no longer hashed")
    ferry.wait_until_equal("users", timeout=0)


@pytest.mark.every_destination
def test_only_the_listed_columns_are_copied_whatever_their_names_become(ferry, source):
    create_users(source)
    add_users(source, 1, 2)
    ferry.configure_table("users", columns=["id", "city"])
    process = ferry.follow()
    source.run(f"ALTER TABLE users ADD ssn text DEFAULT '{PLAIN}'",
               "ALTER TABLE users RENAME city TO town")
    assert_copied(ferry, "users", "id town")
    assert "reloading" not in process.log
    source.run("ALTER TABLE users RENAME email TO city")
    process.wait_for_log(line_with("city", "left out", "was called email", "include_columns"))
    source.run("ALTER TABLE users DROP city", "ALTER TABLE users ADD city text DEFAULT 'Lima'")
    assert_copied(ferry, "users", "id town city")
    source.run("ALTER TABLE users RENAME TO members",
               "CREATE TABLE members_new (LIKE members INCLUDING ALL)",
               "INSERT INTO members_new TABLE members",
               "CREATE TABLE shops (id int PRIMARY KEY, ssn text, name text)",
               "INSERT INTO shops VALUES (1, 'open')")
    assert_copied(ferry, "members", "id town city")
    assert_copied(ferry, "members_new", "id city")
    ferry.wait_until_equal("shops")
    ferry.stop()
    ferry.command("verify")
    assert_nothing_leaked(ferry)


def test_a_table_that_is_copied_and_dropped_between_two_looks(ferry, source):
    create_users(source)
    add_users(source, 1, 2)
    ferry.configure_table("users", columns=["id", "city"], hash_columns=["id"])
    ferry.once()
    source.run("CREATE TABLE people (LIKE users INCLUDING ALL)", "INSERT INTO people TABLE users",
               "CREATE TABLE export AS SELECT email FROM users", "DROP TABLE users")
    assert_said(ferry.once(), "public.export", "skipped")
    assert_copied(ferry, "people", "#id city", timeout=0)
    assert_nothing_leaked(ferry)


def test_a_list_must_have_the_key_and_may_take_up_a_new_name(ferry, source):
    create_users(source)
    add_users(source, 1, 2)
    ferry.configure_table("users", columns=["city"])
    assert_refused(ferry, "the key", "id", "add it to `columns`")
    ferry.configure_table("users", columns=["id", "city"])
    ferry.once()
    source.run("ALTER TABLE users RENAME city TO town")
    ferry.configure_table("users", columns=["id", "town"])
    assert "reloading" not in ferry.once()
    assert_copied(ferry, "users", "id town", timeout=0)
