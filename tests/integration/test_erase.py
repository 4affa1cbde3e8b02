"""`erase` takes a row's traces off the disk, and never a row that the source has."""

import uuid
from contextlib import ExitStack

import pytest

from tests.integration.grants import SYSTEM_GRANTS, TABLE_GRANTS, log_in_with
from tests.integration.helpers import COPY, assert_said, writing
from tests.support.clickhouse import ClickHouse, cluster_xml, quote
from tests.support.destination import TableName
from tests.support.release import clickhouse_has
from tests.support.system import free_port, wait_for

# Values are then in the files as they are, so that a search finds them. Replaced parts last as long
# as on a real server, where the local one removes them at its next look.
PLAIN = ("<merge_tree><default_compression_codec>NONE</default_compression_codec>"
         "<old_parts_lifetime>480</old_parts_lifetime></merge_tree>" if clickhouse_has("25.8")
         else "<compression><case><method>none</method></case></compression>")


@pytest.fixture(scope="module")
def shards():
    ports = [free_port(), free_port()]
    with ExitStack() as stack:
        yield [stack.enter_context(ClickHouse(PLAIN + cluster_xml("pair", ports), tcp_port=port))
               for port in ports]


@pytest.fixture(scope="module")
def clickhouse(shards):
    return shards[0]


@pytest.fixture(autouse=True)
def prompt_snapshots(ferry):
    ferry.config["stream"]["snapshot_share"] = 1


def secret():
    return f"secret-{uuid.uuid4().hex}"


def on_disk(text, *servers):
    found = []
    for path in (path for server in servers for path in server.folder.rglob("*")):
        try:
            if path.is_file() and text.encode() in path.read_bytes():
                found.append(path)
        except FileNotFoundError:
            continue
    return found


def people(source, name, table="people"):
    """Row 17 has that name."""
    source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, name text NOT NULL)",
               f"INSERT INTO {table} SELECT g, 'other' FROM generate_series(10, 20) g",
               f"UPDATE {table} SET name = '{name}' WHERE id = 17")


def erase(ferry, *key, table="people", status=0, options=()):
    keys = [word for part in key or ["id=17"] for word in ("--key", part)]
    return ferry.command("erase", table, *keys, *options, status=status)


def stored(ferry, table, where="id = 17", column="name"):
    return sorted(value for value, in ferry.destination.rows(
        f"SELECT {column} FROM {quote(*table)} WHERE {where} SETTINGS apply_deleted_mask = 0"))


def lifetimes(ferry):
    return dict(ferry.destination.rows(
        "SELECT name, extract(engine_full, 'old_parts_lifetime = ([0-9]+)') FROM system.tables "
        f"WHERE database = '{ferry.table('people').database}' AND engine LIKE '%MergeTree'"))


@pytest.mark.every_destination
def test_a_deleted_row_goes_and_a_live_one_stays(ferry, source):
    people(source, "first")
    ferry.configure(delete="ignore")
    ferry.follow()
    source.run("UPDATE people SET name = 'second' WHERE id IN (16, 17)")
    source.run("DELETE FROM people WHERE id = 17")
    assert_said(erase(ferry), "public.people", "(id)=(17)", "none is left")
    assert_said(erase(ferry, "id=16"), "(id)=(16)", "present one stays")
    ferry.wait_until_equal("people")
    assert_said(erase(ferry), "no trace of (id)=(17)")
    ferry.kill()
    ferry.once()
    ferry.wait_until_equal("people")


@pytest.mark.parametrize("fresh", [False, True], ids=["plain", "fresh"])
def test_no_file_keeps_an_erased_value(ferry, source, clickhouse, fresh):
    first, second, third = secret(), secret(), secret()
    people(source, first)
    ferry.config["destination"] |= {"fresh": fresh, "sync_interval": "200ms"}
    ferry.configure(history="forever")
    process = ferry.follow()
    table = ferry.table("people")
    clickhouse.run(f"ALTER TABLE {quote(*table)} MODIFY SETTING old_parts_lifetime = 777")
    before = lifetimes(ferry)
    for name in (second, third):
        source.run(f"UPDATE people SET name = '{name}' WHERE id = 17")
        ferry.sync()
    assert on_disk(first, clickhouse) and on_disk(second, clickhouse)

    assert_said(erase(ferry), "people_history", "2 older versions")
    assert not on_disk(first, clickhouse) and not on_disk(second, clickhouse)
    for name in ("people", "people_current", "people_history", "people_snapshot"):
        assert stored(ferry, ferry.table(name)) == [third]

    source.run("DELETE FROM people WHERE id = 17")
    erase(ferry)
    assert not on_disk(third, clickhouse)
    for name in clickhouse.tables(source.name):
        if not name.endswith("_as_of"):
            assert stored(ferry, ferry.table(name)) == []
    assert len(stored(ferry, ferry.table("people_snapshot"), "1")) == 10
    assert lifetimes(ferry) == before
    assert "secret" not in process.whole_log

    source.run("INSERT INTO people VALUES (17, 'again')")
    ferry.wait_until_equal("people")
    wait_for(lambda: stored(ferry, ferry.table("people_snapshot")) == ["again"], "the snapshot")


@pytest.mark.parametrize("how", ["merged", "masked",
                                 pytest.param("swapped", marks=pytest.mark.listeners)])
def test_what_no_query_sees_leaves_the_disk_too(ferry, source, clickhouse, how):
    name = secret()
    people(source, name)
    ferry.once()
    table = quote(*ferry.table("people"))
    source.run("DELETE FROM people WHERE id = 17")
    if how == "swapped":
        source.run("ALTER TABLE people ALTER id TYPE text")
    ferry.once()
    if how == "merged":
        clickhouse.run(f"OPTIMIZE TABLE {table} FINAL")
    if how == "masked":
        clickhouse.run(f"ALTER TABLE {table} MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool"
                       " = 1", f"DELETE FROM {table} WHERE id = 17")
    assert clickhouse.value(f"SELECT count() FROM {table} WHERE name = '{name}'") == 0
    assert on_disk(name, clickhouse)
    erase(ferry)
    assert not on_disk(name, clickhouse) and set(lifetimes(ferry).values()) == {""}
    ferry.wait_until_equal("people")


@pytest.mark.parametrize("delete", ["apply", "ignore"])
def test_no_statement_takes_a_row_together_with_one_that_it_hides(ferry, source, clickhouse,
                                                                  clickhouse_proxy, delete):
    people(source, "first")
    ferry.configure(delete=delete)
    ferry.once()
    table = ferry.table("people")
    clickhouse.run(f"ALTER TABLE {quote(*table)} "
                   "MODIFY SETTING max_bytes_to_merge_at_max_space_in_pool = 1")
    for statement in ["UPDATE people SET name = 'second'", "DELETE FROM people WHERE id = 17"]:
        source.run(statement)
        ferry.once()
    before_each = []
    clickhouse_proxy.precede("DELETE WHERE", lambda: before_each.append(stored(ferry, table)),
                             times=None)
    erase(ferry)
    marker = [""] if delete == "apply" else []
    assert before_each == [marker + ["first", "second"], marker or ["second"]]
    assert stored(ferry, table) == []


def test_a_row_that_moved_in_the_sort_order_keeps_its_present_place(ferry, source):
    people(source, "b")
    source.run("ALTER TABLE people REPLICA IDENTITY FULL")
    ferry.configure_table("people", order_by=["name", "id"])
    ferry.follow()
    for name in "cab":
        source.run(f"UPDATE people SET name = '{name}' WHERE id = 17")
        ferry.sync()
    erase(ferry)
    assert stored(ferry, ferry.table("people")) == ["b"]
    ferry.wait_until_equal("people")


def test_a_row_that_keeps_changing_is_never_lost(ferry, source):
    people(source, "first")
    ferry.configure(history="forever")
    ferry.follow()
    with writing(source, "UPDATE people SET name = 'n{n}' WHERE id IN (16, 17)"):
        for _ in range(2):
            assert_said(erase(ferry), "present one stays")
            assert len(stored(ferry, ferry.table("people_current"))) == 1
            assert len(stored(ferry, ferry.table("people_snapshot"))) == 1
    ferry.wait_until_equal("people")
    assert "first" not in stored(ferry, ferry.table("people_history"))
    assert "other" in stored(ferry, ferry.table("people_history"), "id = 16")


def test_a_row_that_is_inserted_again_meanwhile_stays(ferry, source, clickhouse_proxy):
    people(source, "first")
    ferry.configure(history="forever", delete="ignore")
    ferry.follow()
    source.run("DELETE FROM people WHERE id = 17")

    def insert():
        source.run("INSERT INTO people VALUES (17, 'again')")
        ferry.sync()

    trap = clickhouse_proxy.precede("uniqExact(_version", insert)
    erase(ferry)
    assert trap.seen
    ferry.wait_until_equal("people")
    wait_for(lambda: stored(ferry, ferry.table("people_history")) == ["again"], "the history")


def test_it_waits_for_a_transaction_that_may_bring_the_row(ferry, source, source_proxy):
    people(source, "first")
    ferry.follow()
    source.run("DELETE FROM people WHERE id = 17")
    with source.connect() as connection:
        connection.execute("BEGIN; INSERT INTO people VALUES (17, 'again')")
        asked = source_proxy.count("pg_locks")
        process = ferry.spawn("erase", "people", "--key", "id=17", "-c", ferry.write_config())
        wait_for(lambda: asked.seen > 20, "erase to wait")
        connection.execute("COMMIT")
    assert process.wait() == 0, process.log
    assert_said(process.log, "present one stays")
    assert stored(ferry, ferry.table("people")) == ["again"]


def test_nothing_is_erased_before_the_stream_has_caught_up(ferry, source):
    people(source, "first")
    people(source, "first", "others")
    ferry.once()
    source.run("UPDATE people SET name = 'second' WHERE id = 17",
               "DELETE FROM people WHERE id = 17")
    assert_said(erase(ferry, status=1), "not stored yet", "walferry run")
    assert stored(ferry, ferry.table("people")) == ["first"]
    ferry.once()
    # Another table's changes are no reason to wait.
    source.run("DELETE FROM others")
    erase(ferry)
    ferry.once()
    assert stored(ferry, ferry.table("people")) == []


def test_it_waits_for_a_load_that_has_read_the_row(ferry, source, clickhouse_proxy):
    people(source, "first")
    ferry.follow()
    held = clickhouse_proxy.hold("INSERT INTO `{0.database}`.`people`".format(ferry.table("x")),
                                 times=1)
    ferry.command("resync", "people")
    held.wait()
    source.run("DELETE FROM people WHERE id = 17")
    process = ferry.spawn("erase", "people", "--key", "id=17", "-c", ferry.write_config())
    process.wait_for_log("waiting for .*its load has not finished")
    held.release()
    assert process.wait() == 0, process.log
    assert stored(ferry, ferry.table("people")) == []
    ferry.wait_until_equal("people")


def test_a_gap_or_another_server_stops_it(ferry, source, new_postgres):
    people(source, "first")
    ferry.once()
    other = new_postgres().create_database(source.name, "")
    other.run("CREATE TABLE people (id int PRIMARY KEY, name text NOT NULL)")
    ferry.configure(url=other.url)
    erase(ferry, status=1)
    ferry.configure(url=source.url)
    source.admin("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots "
                 "WHERE database = current_database()")
    source.run("DELETE FROM people WHERE id = 17")
    assert_said(erase(ferry, status=1), "resync")
    assert stored(ferry, ferry.table("people")) == ["first"]


SPELLINGS = [
    ("int", "17", " 017", "18"),
    ("uuid", "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11", "A0EEBC999C0B4EF8BB6D6BB9BD380A11",
     "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a12"),
    ("date", "2024-03-04", "March 4, 2024", "2024-03-05"),
    ("date", "infinity", "Infinity", "9999-12-31"),
    ("timestamptz", "2024-03-04 00:00:00+00", "2024-03-04T09:00+09", "2024-03-04 09:00:00+00"),
    ("numeric(6, 2)", "1.50", "1.5", "1.51"),
    ("float8", "NaN", "nan", "0"),
    ("char(6)", "ab    ", "ab", "abc"),
    ("text", "o'b\\=c\"é", "o'b\\=c\"é", "o"),
    ("bytea", "\\x00ff", "\\000\\377", "\\x00"),
    ("int[]", "{1,2}", "{ 1, 02 }", "{1}"),
    ("mood", "sad", "sad", "glad"),
]


def test_a_key_is_found_in_any_spelling(ferry, source):
    source.run("CREATE TYPE mood AS ENUM ('glad', 'sad')")
    with source.connect() as connection:
        for at, (kind, value, _, neighbour) in enumerate(SPELLINGS):
            connection.execute(f"CREATE TABLE t{at} (k {kind} PRIMARY KEY, name text)")
            connection.execute(f"INSERT INTO t{at} VALUES (%s, 'gone'), (%s, 'other')",
                               [value, neighbour])
    ferry.follow()
    source.run(*(f"DELETE FROM t{at} WHERE name = 'gone'" for at in range(len(SPELLINGS))))
    processes = [ferry.spawn("erase", f"t{at}", "--key", f"k={typed}", "-c", ferry.config_file)
                 for at, (_, _, typed, _) in enumerate(SPELLINGS)]
    for at, (process, (_, value, _, _)) in enumerate(zip(processes, SPELLINGS)):
        assert process.wait() == 0 and f"(k)=({value}); none is left" in process.log, process.log
        assert stored(ferry, ferry.table(f"t{at}"), "1") == ["other"]


def test_a_key_of_text_is_in_no_statement_and_no_file(ferry, source, clickhouse, clickhouse_proxy):
    email = secret()
    source.run('CREATE TABLE people (org int, "e=mail" text, name text)',
               'ALTER TABLE people ADD PRIMARY KEY (org, "e=mail")',
               f"INSERT INTO people VALUES (1, '{email}', 'gone'), (1, 'x', 'a'), (2, 'x', 'b')")
    ferry.configure_table("people", column_names={"e=mail": "email"})
    ferry.once()
    source.run("DELETE FROM people WHERE name IN ('gone', 'a')")
    ferry.once()
    assert on_disk(email, clickhouse)
    sent = clickhouse_proxy.count(email)
    erase(ferry, f'"e=mail"={email}', "org=1")
    erase(ferry, "org=1", '"e=mail"=x')
    assert not sent.seen and not on_disk(email, clickhouse)
    assert stored(ferry, ferry.table("people"), "1") == ["b"]


def test_what_names_no_row_is_refused(ferry, source):
    source.run("CREATE DOMAIN code AS varchar(3)", "CREATE TABLE log (v int)",
               "CREATE TABLE t (id int, c code, n numeric(3, 1), PRIMARY KEY (id, c, n))",
               "INSERT INTO t VALUES (1, 'abc', 1.5)")
    ferry.once()
    source.run("DELETE FROM t")
    ferry.once()
    for table, key, words in [
        ("typo", ["id=1"], ["typo", "matches no table"]),
        ("*", ["id=1"], ["public.log", "public.t", "name one table"]),
        ("log", ["v=1"], ["public.log", "no key", "resync"]),
        ("t", ["id=1"], ["(id, c, n)", "--key c=VALUE"]),
        ("t", ["id=1", "c=abc", "n=1.5", "x=1"], ["its key is (id, c, n)"]),
        ("t", ["id=1", "id=2"], ["id", "twice"]),
        ("t", ["17"], ["--key id=17"]),
        ("t", ["id=one", "c=abc", "n=1.5"], ['"id"', "invalid input syntax"]),
        ("t", ["id=1", "c=abcd", "n=1.5"], ['"c"', "does not fit"]),
        ("t", ["id=1", "c=abc", "n=1.49"], ['"n"', "does not fit"]),
    ]:
        assert_said(erase(ferry, *key, table=table, status=2), *words)
    assert_said(ferry.command("erase", "t", status=2), "--key", "required")
    assert stored(ferry, ferry.table("t"), "1", "id") != []


def test_a_unified_table_loses_only_that_members_row(ferry, clickhouse):
    name = secret()
    people(jp := ferry.add_source("jp"), name)
    people(us := ferry.add_source("us"), "namesake")
    unified = TableName(f"{ferry.name}_all", "people")
    ferry.config["unified"] = {str(unified): {"table": "people", "history": "forever"}}
    ferry.configure("us", delete="ignore")
    ferry.follow()
    for source in (jp, us):
        source.run("DELETE FROM people WHERE id = 17")
    for table in ("people", str(unified)):
        assert_said(erase(ferry, table=table, status=2), "jp", "us", "--from")
    assert on_disk(name, clickhouse)
    erase(ferry, table=str(unified), options=["--from", "jp"])
    assert not on_disk(name, clickhouse)
    assert stored(ferry, unified) == ["namesake"]
    assert stored(ferry, TableName(unified.database, "people_history")) == ["namesake"]


def test_copies_that_are_no_longer_kept_are_erased_too(ferry, source, clickhouse):
    first, second = secret(), secret()
    people(source, first)
    source.run(f"UPDATE people SET name = '{second}' WHERE id = 16")
    ferry.configure(history="forever")
    ferry.once()
    ferry.configure(history="off")
    ferry.once()
    source.run("DELETE FROM people WHERE id = 17")
    ferry.once()
    erase(ferry)
    assert not on_disk(first, clickhouse)
    erase(ferry, "id=16")
    assert stored(ferry, ferry.table("people_history"), "id = 16") == [second]

    source.run("DROP TABLE people")
    ferry.once()
    erase(ferry, "id=16")
    assert not on_disk(second, clickhouse)
    assert len(ferry.rows("people")) == 9


@pytest.mark.parametrize("recorded", [True, False])
def test_a_copy_that_was_retired_during_a_swap_has_two_tables(ferry, source, clickhouse,
                                                              source_proxy, recorded):
    name = secret()
    people(source, name)
    people(source, "other", "others")
    ferry.follow()
    held = source_proxy.hold(COPY)
    source.run("ALTER TABLE people ALTER id TYPE text")
    held.wait()
    source.run("UPDATE people SET name = name || '!' WHERE id = '17'")
    [staging] = [each for each in clickhouse.tables(source.name) if each.startswith("_walferry")]
    wait_for(lambda: stored(ferry, ferry.table(staging), "id = '17'"), "the staging table's row")
    ferry.sync()
    ferry.kill()
    held.release()
    source.run("DROP TABLE people")
    ferry.once()
    if not recorded:
        stray = quote(source.name, f"{staging[:-16]}{'0' * 16}")
        clickhouse.run(f"CREATE TABLE {stray} AS {quote(source.name, staging)} COMMENT ''",
                       f"INSERT INTO {stray} SELECT * FROM {quote(source.name, staging)}")
    erase(ferry)
    assert not on_disk(name, clickhouse)


def test_each_child_keeps_its_own_live_row(ferry, source):
    people(source, "parent")
    source.run("CREATE TABLE child (PRIMARY KEY (id)) INHERITS (people)",
               "INSERT INTO child VALUES (17, 'first')")
    ferry.follow()
    source.run("UPDATE child SET name = 'second'")
    erase(ferry)
    assert stored(ferry, ferry.table("people")) == ["parent", "second"]
    source.run("DELETE FROM people WHERE id = 17")
    erase(ferry)
    assert stored(ferry, ferry.table("people")) == []


def test_a_copy_that_was_only_loaded(ferry, source):
    people(source, "first")
    ferry.configure(mode="load_only")
    ferry.once()
    erase(ferry)
    assert stored(ferry, ferry.table("people")) == ["first"]
    source.run("DELETE FROM people WHERE id = 17")
    erase(ferry)
    ferry.wait_until_equal("people")


@pytest.mark.listeners
def test_every_shard_of_a_cluster(ferry, source, shards):
    ferry.config["destination"] |= {"cluster": "pair",
                                    "cluster_urls": [shard.url for shard in shards]}
    name = secret()
    people(source, name)
    source.run(f"UPDATE people SET name = '{name}' WHERE id < 14")
    ferry.follow()
    assert all(on_disk(name, shard) for shard in shards)
    source.run("UPDATE people SET name = 'new' WHERE id = 17", "DELETE FROM people WHERE id < 14")
    for key in (10, 11, 12, 13, 17):
        erase(ferry, f"id={key}")
    assert not on_disk(name, *shards)
    ferry.wait_until_equal("people")


@pytest.mark.parametrize("further", [False, True], ids=["usual", "further"])
@pytest.mark.listeners
def test_with_the_privileges_that_the_manual_lists(ferry, source, new_clickhouse, further):
    grants = [*SYSTEM_GRANTS, *(f"{TABLE_GRANTS} ON {database}.*"
                                for database in (source.name, f"{ferry.name}_state"))]
    if further:
        grants += ["SELECT ON system.dropped_tables", "SYSTEM CLEANUP, UNDROP TABLE ON *.*"]
    often = "".join(f"<{name}>1</{name}>" for name in (
        "cleanup_delay_period", "max_cleanup_delay_period", "cleanup_delay_period_random_add"))
    settings = PLAIN.replace("</merge_tree>", f"{often}</merge_tree>") + (
        "<access_control_improvements><select_from_system_db_requires_grant>true"
        "</select_from_system_db_requires_grant></access_control_improvements>")
    clickhouse = log_in_with(ferry, lambda users: new_clickhouse(users + settings), grants)
    name = secret()
    people(source, name)
    ferry.once()
    source.run("DELETE FROM people WHERE id = 17")
    if further:
        source.run("ALTER TABLE people ALTER id TYPE text")
    ferry.once()
    assert on_disk(name, clickhouse)
    output = erase(ferry)
    assert not on_disk(name, clickhouse)
    if further:
        assert len(output.splitlines()) == 1, output
    else:
        assert_said(output, "warning", "GRANT SELECT ON system.dropped_tables")


def test_a_deletion_that_cannot_run_is_an_error(ferry, source, clickhouse):
    people(source, "first")
    ferry.once()
    source.run("DELETE FROM people WHERE id = 17")
    ferry.once()
    table = ferry.table("people")
    clickhouse.run(f"ALTER TABLE {quote(*table)} UPDATE name = toString(throwIf(id > 0)) WHERE 1 "
                   "SETTINGS mutations_sync = 0")
    assert_said(erase(ferry, status=1), "not erased", "system.mutations")
    clickhouse.run(f"KILL MUTATION WHERE database = '{table.database}'")
    erase(ferry)
    assert stored(ferry, table) == []
