"""What is excluded stays out, whatever happens to the names at the source."""

import pytest

from tests.integration.helpers import (
    COPY, assert_refused, assert_said, create_numbers, line_with)
from tests.support.compare import wait_until_equal
from tests.support.destination import TableName

SECRET = "hush"
FILL_A_TWIN = ("CREATE TABLE users_new (LIKE users INCLUDING ALL)",
               "INSERT INTO users_new SELECT * FROM users")


def create_users(source, table="users"):
    source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, email text, city text)",
               f"INSERT INTO {table} VALUES (1, '{SECRET}', 'Oslo')")


def add_a_user(source, table, number):
    source.run(f"INSERT INTO {table} VALUES ({number}, '{SECRET}', 'Lima')")


def assert_no_email(ferry, table, source_table=None, **options):
    ferry.wait_until_equal(table, f"SELECT id, city FROM {source_table or table}", **options)


def stored_text(destination, table):
    """All that the table behind the view holds."""
    if hasattr(destination, "table_behind"):
        return str(destination.read(destination.table_behind(table)))
    return str(destination.rows(f"SELECT * EXCEPT _version FROM {table}"))


@pytest.fixture
def users(ferry, source):
    """A table whose `email` is excluded, beside one whose `email` is not."""
    create_users(source)
    source.run("CREATE TABLE shops (id int PRIMARY KEY, email text)",
               "INSERT INTO shops VALUES (1, 'open')")
    ferry.configure_table("users", exclude_columns=["email"])
    yield
    assert not [process.log_file for process in ferry.processes if SECRET in process.log]


@pytest.mark.every_destination
def test_the_exclusions_of_all_matching_sections_add_up(ferry, source, users):
    source.run("ALTER TABLE users ADD ssn text DEFAULT 'hush', ADD pin text DEFAULT 'hush'")
    ferry.config["table"] = {"*": {"exclude_columns": ["ssn"]},
                             "users": {"exclude_columns": ["pin"]}}
    ferry.command("check", "--plan")
    ferry.once()
    add_a_user(source, "users", 2)
    ferry.once()
    assert_no_email(ferry, "users", timeout=0)
    ferry.wait_until_equal("shops", timeout=0)
    ferry.command("verify")


def test_a_sources_excluded_tables_add_to_those_of_all_sources(ferry, source):
    for table in ("t", "audit", "scratch"):
        create_numbers(source, table)
    ferry.config["exclude_tables"] = ["audit"]
    ferry.configure(exclude_tables=["scratch"])
    ferry.once()
    assert source.published() == {"public.t"}


@pytest.mark.every_destination
@pytest.mark.parametrize("unified", [False, True], ids=["own", "unified"])
def test_a_copied_column_that_is_excluded_loses_its_stored_values(ferry, source, unified):
    create_users(source)
    create_numbers(source)
    table = ferry.table("users")
    if unified:
        table = TableName(f"{ferry.name}_all", "users")
        ferry.config["unified"] = {str(table): {"table": "users", "keep_source_tables": False}}
    ferry.configure_table("users", exclude_columns=["city"])
    ferry.once()
    assert SECRET in stored_text(ferry.destination, table)
    ferry.configure_table("*", exclude_columns=["email"])
    assert "public.t:" not in ferry.once()
    assert "email" not in ferry.destination.read(table).columns
    assert SECRET not in stored_text(ferry.destination, table)


@pytest.mark.every_destination
def test_an_exclusion_follows_its_table_and_its_column(ferry, source, users):
    process = ferry.follow()
    source.run("ALTER TABLE users RENAME TO members")
    add_a_user(source, "members", 2)
    assert_no_email(ferry, "members")
    process.wait_for_log(line_with("public.members", "email", "left out", "include_columns"))
    ferry.stop()

    source.run("ALTER TABLE members RENAME TO people", "ALTER TABLE people RENAME email TO mail",
               "CREATE SCHEMA crm", "ALTER TABLE people SET SCHEMA crm")
    add_a_user(source, "crm.people", 3)
    ferry.once()
    assert_no_email(ferry, "crm_people", "crm.people", timeout=0)
    ferry.command("verify")

    source.drop_slots()
    ferry.command("resync", "--all")
    ferry.once()
    assert_no_email(ferry, "crm_people", "crm.people", timeout=0)


def test_a_rename_during_the_first_load(ferry, source, source_proxy, users):
    source.run("DROP TABLE shops")
    copies = source_proxy.hold(COPY)
    ferry.start()
    copies.wait()
    ferry.sync()
    ferry.kill()
    source_proxy.cut()
    copies.release()
    source.run("ALTER TABLE users RENAME TO members")
    ferry.once()
    assert_no_email(ferry, "members", timeout=0)


def test_a_swap_of_two_names(ferry, source, users):
    ferry.once()
    source.run("ALTER TABLE users RENAME TO x; ALTER TABLE shops RENAME TO users; "
               "ALTER TABLE x RENAME TO shops")
    ferry.once()
    assert_no_email(ferry, "shops", timeout=0)
    ferry.wait_until_equal("users", "SELECT id FROM users", timeout=0)


@pytest.mark.every_destination
def test_an_online_migration_lets_nothing_out(ferry, source, users):
    process = ferry.follow()
    source.run(*FILL_A_TWIN)
    assert_no_email(ferry, "users_new")
    process.wait_for_log(line_with("public.users_new", "email", "left out", "appeared later"))
    source.run("ALTER TABLE users RENAME TO users_old; ALTER TABLE users_new RENAME TO users")
    add_a_user(source, "users", 2)
    assert_no_email(ferry, "users")
    assert_no_email(ferry, "users_old")
    source.run("DROP TABLE users_old")
    ferry.stop()
    ferry.once()
    ferry.wait_until_equal("shops", timeout=0)


@pytest.mark.parametrize("settings", [{"include_columns": ["email"]}, {"exclude_columns": []}])
def test_a_section_lets_a_later_table_have_the_column(ferry, source, users, settings):
    ferry.once()
    source.run(*FILL_A_TWIN)
    ferry.once()
    assert_no_email(ferry, "users_new", timeout=0)
    ferry.configure_table("users_new", **settings)
    ferry.once()
    ferry.wait_until_equal("users_new", timeout=0)


def test_a_later_table_whose_key_is_excluded_is_refused(ferry, source, users):
    ferry.once()
    source.run("CREATE TABLE logins (email text PRIMARY KEY)",
               "INSERT INTO logins SELECT email FROM users")
    assert_said(ferry.once(status=1), "public.logins", "key", "email", "include_columns")
    assert "public.logins" not in source.published()
    assert "logins" not in ferry.destination.tables(source.name)


@pytest.mark.parametrize("mode", ["load_and_stream", "load_only"])
def test_a_source_that_is_restored_into_another_cluster(ferry, source, users, new_postgres, mode):
    create_numbers(source, "audit")
    ferry.configure(mode=mode, on_gap="reload", exclude_tables=["audit"])
    ferry.once()
    source.run("ALTER TABLE users RENAME TO members", "ALTER TABLE members RENAME email TO mail",
               "ALTER TABLE audit RENAME TO trail")
    ferry.once()

    restored = ferry.sources["src"] = new_postgres().create_database(source.name)
    source.drop()
    restored.run("CREATE TABLE shops (id int PRIMARY KEY, email text)",
                 "CREATE TABLE members (id int PRIMARY KEY, mail text, city text)")
    create_numbers(restored, "trail")
    add_a_user(restored, "members", 2)
    restored.run("INSERT INTO shops VALUES (2, 'open')")
    ferry.configure(url=restored.url)
    ferry.once()
    assert_no_email(ferry, "members", timeout=0)
    ferry.wait_until_equal("shops", timeout=0)
    assert "trail" not in ferry.destination.tables(source.name)


@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_unified_table_whose_member_moves_and_is_copied(ferry, source, kind):
    source.run("CREATE SCHEMA a", "CREATE SCHEMA c")
    create_users(source, "a.users")
    unified = TableName(f"{ferry.name}_all", "users")
    ferry.config["unified"] = {
        str(unified): {"table": "*.users", "kind": kind, "record_source": "{schema}"}}
    ferry.configure_table("a.users", exclude_columns=["email"])
    ferry.once()
    source.run("ALTER SCHEMA a RENAME TO b")
    create_users(source, "c.users")
    ferry.once()
    query = "SELECT unnest('{a,b,c}'::text[]) AS record_source, id, city FROM b.users"
    wait_until_equal([(source, query)], ferry.destination, unified, timeout=0)


@pytest.fixture
def partitions(source):
    source.run("CREATE TABLE p (id int PRIMARY KEY, email text, city text) PARTITION BY LIST (id)",
               "CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1)",
               "CREATE TABLE p2 PARTITION OF p DEFAULT")
    add_a_user(source, "p", 1)


def test_a_partition_keeps_its_parents_exclusion(ferry, source, partitions):
    ferry.configure(tables=["p1"])
    ferry.configure_table("p", exclude_columns=["email"])
    ferry.once()
    assert_no_email(ferry, "p1", timeout=0)
    source.run("ALTER TABLE p DETACH PARTITION p1")
    ferry.once()
    assert_no_email(ferry, "p1", timeout=0)


def test_a_parent_does_not_bring_what_is_excluded_from_its_partition(ferry, source, partitions):
    ferry.configure(exclude_tables=["p1"])
    assert_refused(ferry, "public.p ", "public.p1", "exclude_tables")
    ferry.configure(exclude_tables=[])
    ferry.configure_table("p1", exclude_columns=["email"])
    ferry.once()
    assert_no_email(ferry, "p", timeout=0)


@pytest.mark.parametrize("table", ["users", "staff"])
def test_inheritance_shares_exclusions_as_partitions_do(ferry, source, table):
    create_users(source)
    source.run("CREATE TABLE staff (PRIMARY KEY (id)) INHERITS (users)")
    add_a_user(source, "staff", 2)
    ferry.configure(exclude_tables=["staff"])
    assert_refused(ferry, "public.users ", "public.staff", "exclude_tables")
    ferry.configure(tables=[table], exclude_tables=[])
    ferry.configure_table("users", exclude_columns=["email"])
    ferry.configure_table("staff", exclude_columns=["city"])
    ferry.once()
    ferry.wait_until_equal(table, f"SELECT id FROM {table}", timeout=0)


def test_an_excluded_table_stays_out_under_any_name(ferry, source, partitions):
    create_numbers(source)
    create_numbers(source, "audit", rows=5)
    ferry.configure(exclude_tables=["audit", "p"])
    ferry.once()
    source.run("CREATE SCHEMA old", "ALTER TABLE audit SET SCHEMA old",
               "ALTER TABLE p DETACH PARTITION p1")
    assert_said(ferry.once(), "old.audit", "skipped", "exclude_tables")
    assert source.published() == {"public.t"}

    source.run("DROP TABLE t", "ALTER TABLE old.audit SET SCHEMA public",
               "ALTER TABLE audit RENAME TO t")
    assert_said(ferry.once(status=1), "public.t", "public.audit", "name it")
    assert ferry.destination.tables(source.name) == {"t", "t_current"}
    assert len(ferry.rows("t")) == 3
    ferry.configure(tables=["t"])
    ferry.once()
    assert len(ferry.rows("t")) == 5


@pytest.mark.parametrize("shared", [True, False], ids=["top", "source"])
@pytest.mark.parametrize("settings", [
    {"exclude_columns": ["emial"]}, {"column_types": {"emial": "String"}},
    {"column_names": {"emial": "mail"}}], ids=lambda settings: next(iter(settings)))
def test_a_column_that_matches_nothing_under_a_wildcard(ferry, source, shared, settings):
    create_users(source)
    (ferry.config if shared else ferry.config["sources"]["src"])["table"] = {"*": settings}
    assert_said(ferry.command("check", status=1), "emial", "matches no column")
    assert_refused(ferry, "emial", "matches no column")


def test_a_column_in_another_source_or_an_unselected_table_is_a_match(ferry):
    jp, us = ferry.add_source("jp"), ferry.add_source("us", tables=["t"])
    create_numbers(jp)
    create_numbers(us)
    create_users(us)
    ferry.config["table"] = {"*": {"exclude_columns": ["email"]}}
    assert "email" not in ferry.once()


@pytest.mark.parametrize("pattern", ["*", "users"])
def test_a_new_misspelling_stops_a_source_and_a_dropped_column_does_not(ferry, source, pattern):
    create_users(source)
    ferry.configure_table(pattern, exclude_columns=["email"])
    ferry.once()
    ferry.configure_table(pattern, exclude_columns=["Email"])
    assert_said(ferry.once(status=2), "Email", "spelling")
    ferry.configure_table(pattern, exclude_columns=["email"])
    source.run("ALTER TABLE users DROP email")
    assert "email" not in ferry.once() + ferry.command("check")


def test_an_excluded_table_that_matches_nothing_is_noted(ferry, source):
    create_numbers(source)
    ferry.configure(exclude_tables=["audti_*"])
    assert_said(ferry.command("check"), "audti_*", "matches no table")
    assert_said(ferry.once(), "audti_*", "matches no table")


@pytest.mark.every_destination
def test_a_twin_whose_excluded_column_is_renamed_at_once(ferry, source, users):
    ferry.once()
    source.run(*FILL_A_TWIN, "ALTER TABLE users_new RENAME email TO mail",
               "CREATE TABLE users_roles (id int PRIMARY KEY, role text)")
    assert_said(ferry.once(), "users_new", "mail", "left out")
    assert_no_email(ferry, "users_new", timeout=0)
    assert ferry.destination.read(ferry.table("users_roles")).columns == ["id", "role"]


def test_the_twin_of_an_excluded_table_stays_out(ferry, source):
    create_users(source)
    create_numbers(source)
    ferry.configure(exclude_tables=["users"])
    ferry.once()
    source.run(*FILL_A_TWIN, "CREATE TABLE users_roles (id int PRIMARY KEY, role text)")
    assert_said(ferry.once(), "users_new", "twin", "exclude_tables")
    assert source.published() == {"public.t", "public.users_roles"}


@pytest.mark.every_destination
def test_a_column_of_whole_rows_stays_out(ferry, source, users):
    source.run("CREATE TABLE log (id int PRIMARY KEY, old users, many users[], shop shops)",
               "INSERT INTO log SELECT 1, users, ARRAY[users], shops FROM users, shops")
    assert_said(ferry.once(), "public.log", "old", "rows of public.users")
    ferry.wait_until_equal("log", "SELECT id, shop FROM log", timeout=0)


def test_a_name_that_one_sources_encoding_lacks(ferry, source):
    source.run('CREATE TABLE t (id int PRIMARY KEY, "メール" text)')
    create_numbers(ferry.add_source("latin", options="ENCODING 'LATIN1'"))
    ferry.config["table"] = {"*": {"exclude_columns": ["メール"]}}
    ferry.once()
    ferry.wait_until_equal("t", source="latin", timeout=0)
    assert ferry.destination.read(ferry.table("t")).columns == ["id"]
