"""The copy of a table with inheritance children is what SELECT * gives."""

import pytest

from tests.integration.helpers import BIG, assert_refused, assert_said
from tests.support.destination import TableName
from tests.support.system import wait_for

every_destination = pytest.mark.every_destination


def create_family(source, key="PRIMARY KEY (id)"):
    """Each table has the key 1, and `old` has its columns in another order."""
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, body text)",
               f"CREATE TABLE child ({key}) INHERITS (t)",
               f"CREATE TABLE grandchild ({key}) INHERITS (child)",
               f"CREATE TABLE old (body text, v int, id int NOT NULL{key and ', ' + key})",
               "ALTER TABLE old INHERIT t")
    for number, table in enumerate(["t", "child", "grandchild", "old"]):
        source.run(f"INSERT INTO {table} (id, v, body) VALUES (1, {number}, '{table}' || {BIG}), "
                   f"({number + 2}, 0, '')")


def copies(ferry):
    return {table["table"] for table in ferry.status()["tables"]}


@every_destination
def test_children_with_keys_are_streamed_into_the_parents_copy(ferry, source):
    create_family(source)
    process = ferry.follow()
    ferry.wait_until_equal("t", timeout=0)
    assert ferry.destination.read(ferry.table("t")).columns == ["id", "v", "body"]
    assert copies(ferry) == {"t"}
    for statement in ["UPDATE t SET v = v + 10", "DELETE FROM ONLY child WHERE id = 1",
                      "UPDATE old SET id = id + 100", "ALTER TABLE t ADD later int DEFAULT 7",
                      "UPDATE t SET later = id WHERE id < 4", "ALTER TABLE t RENAME v TO w",
                      "CREATE TABLE young (PRIMARY KEY (id)) INHERITS (t);"
                      "INSERT INTO young VALUES (1, 1, 'young')", "UPDATE t SET w = w + 1"]:
        source.run(statement)
        ferry.wait_until_equal("t")
    assert "reloading" not in process.log
    assert_said(ferry.command("verify"), "public.t", "8 rows, equal")


@every_destination
def test_children_without_keys_are_followed_and_never_published(ferry, source):
    create_family(source, key="")
    source.run("INSERT INTO child VALUES (9, 9, 'twice'), (9, 9, 'twice')")
    process = ferry.follow()
    assert_said(process.log, "public.t", "checksum", "ADD PRIMARY KEY")
    assert source.published() == {"public.t"}
    ferry.wait_until_equal("t", timeout=0)
    source.run("UPDATE t SET v = v + 1", "DELETE FROM child WHERE ctid = (SELECT max(ctid) "
               "FROM ONLY child) AND id = 9")
    ferry.wait_until_equal("t")
    ferry.stop()

    source.run("INSERT INTO grandchild VALUES (9, 10, 'twice')")
    assert "reloading" in ferry.once()
    ferry.wait_until_equal("t", timeout=0)
    assert "reloading" not in ferry.once()
    assert_said(ferry.command("verify"), "public.t", "10 rows, equal")


@pytest.mark.parametrize("statement", [
    "TRUNCATE ONLY child", "TRUNCATE t", "DROP TABLE grandchild", "ALTER TABLE old NO INHERIT t",
    "DROP TABLE old, child CASCADE",
    "ALTER TABLE old NO INHERIT t; DELETE FROM old WHERE id = 1; ALTER TABLE old INHERIT t",
    "ALTER TABLE old DROP CONSTRAINT old_pkey; INSERT INTO old VALUES ('again', 1, 1)",
    "ALTER TABLE old ADD own int DEFAULT 5; ALTER TABLE t ADD own int",
    "CREATE UNLOGGED TABLE light (PRIMARY KEY (id)) INHERITS (t); INSERT INTO light VALUES (1)"])
def test_children_change(ferry, source, statement):
    create_family(source)
    ferry.follow()
    source.run(statement, "INSERT INTO t VALUES (50)")
    ferry.wait_until_equal("t")
    wait_for(lambda: source.value("SELECT count(*) = 0 FROM pg_publication_rel "
                                  "WHERE prrelid NOT IN (SELECT indrelid FROM pg_index)"),
             "a table without a key to be unpublished")
    source.run("UPDATE t SET v = 77")
    ferry.wait_until_equal("t")


@every_destination
def test_a_table_gets_its_first_child(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY)", "INSERT INTO t VALUES (1)")
    ferry.follow()
    source.run("CREATE TABLE child () INHERITS (t); INSERT INTO child VALUES (1), (2)")
    ferry.wait_until_equal("t")


def test_a_child_with_more_columns_also_has_a_copy_of_its_own(ferry, source):
    source.run("CREATE TABLE vehicles (id int NOT NULL, wheels int)",
               "CREATE TABLE cars (seats int, PRIMARY KEY (id)) INHERITS (vehicles)",
               "INSERT INTO cars VALUES (1, 4, 5)")
    ferry.follow()
    source.run("INSERT INTO cars VALUES (2, 3, 2)", "UPDATE vehicles SET wheels = wheels + 1")
    ferry.wait_until_equal("vehicles")
    ferry.wait_until_equal("cars")


def test_chunks_in_another_schema_are_one_table(ferry, source):
    """As TimescaleDB lays out a hypertable. The role may read the parent only."""
    role = f"{ferry.name}_reader"
    source.server.create_role(role)
    source.run("CREATE TABLE metrics (at date, sensor int, PRIMARY KEY (at, sensor))",
               "CREATE SCHEMA _timescaledb_internal", "CREATE PUBLICATION given FOR TABLE metrics",
               f"GRANT SELECT ON metrics TO {role}")

    def add_chunk(day):
        chunk = f"_timescaledb_internal._hyper_1_{day}_chunk"
        source.run(f"CREATE TABLE {chunk} (PRIMARY KEY (at, sensor)) INHERITS (metrics);"
                   f"INSERT INTO {chunk} SELECT '2026-01-0{day}', generate_series(1, 5)")
        return chunk

    source.run(f"ALTER PUBLICATION given ADD TABLE {add_chunk(1)}")
    ferry.configure(url=source.server.url(source.name, user=role), publication="given")
    process = ferry.follow()
    add_chunk(2)
    ferry.wait_until_equal("metrics")
    assert_said(process.log, "_hyper_1_2_chunk", "not published")
    source.run("DELETE FROM metrics WHERE sensor = 1")
    ferry.wait_until_equal("metrics")
    assert copies(ferry) == {"metrics"}


@every_destination
def test_verify_sees_a_childs_rows(ferry, source):
    create_family(source, key="")
    ferry.configure(mode="load_only")
    ferry.once()
    assert_said(ferry.command("verify"), "8 rows, equal")
    source.run("INSERT INTO grandchild VALUES (70)", "DELETE FROM old WHERE id = 1")
    output = ferry.command("verify", status=1)
    assert_said(output, "missing", "70")
    assert_said(output, "different", "1")


def test_what_is_excluded_from_a_child_stays_out_of_the_parents_copy(ferry, source):
    create_family(source)
    ferry.configure_table("grandchild", exclude_columns=["body"])
    ferry.once()
    ferry.wait_until_equal("t", "SELECT id, v FROM t", timeout=0)


@every_destination
@pytest.mark.parametrize("kind", ["table", "view"])
def test_parents_are_unified(ferry, kind):
    for name in ("jp", "us"):
        create_family(ferry.add_source(name))
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "kind": kind}}
    ferry.follow()
    ferry.sources["jp"].run("UPDATE t SET v = 5 WHERE id = 1", "DELETE FROM old")
    ferry.wait_until_unified(unified, {name: "TABLE t" for name in ferry.sources})


def test_the_overlay_keeps_childrens_rows_apart(ferry, source):
    create_family(source)
    ferry.config["destination"] |= {"fresh": True, "sync_interval": "1h"}
    ferry.once()
    ferry.start()
    source.run("UPDATE old SET body = 'short' WHERE id = 1", "DELETE FROM ONLY child")
    ferry.wait_until_equal("t")


def test_a_child_without_a_key_is_followed_in_stream_only_mode(ferry, source):
    create_family(source, key="")
    ferry.configure(mode="stream_only")
    ferry.follow()
    source.run("INSERT INTO child VALUES (70)")
    ferry.wait_until_equal("t")


def test_truncate_cannot_be_ignored_where_it_would_cause_a_reload(ferry, source):
    create_family(source, key="")
    ferry.configure(truncate="ignore")
    assert_refused(ferry, "public.t", "truncate", "ADD PRIMARY KEY")


def test_many_children_are_read_one_at_a_time(ferry, source):
    role = f"{ferry.name}_reader"
    source.server.create_role(role)
    source.run("CREATE TABLE t (id int PRIMARY KEY)", f"GRANT SELECT ON t TO {role}", ";".join(
        f"CREATE TABLE c{n} (PRIMARY KEY (id)) INHERITS (t); INSERT INTO c{n} VALUES ({n})"
        for n in range(65)))
    ferry.configure(url=source.server.url(source.name, user=role), mode="load_only", tables=["t"])
    assert_refused(ferry, "public.t", "grant it SELECT", "c0")
    source.run(f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}")
    ferry.once()
    source.run("INSERT INTO c9 VALUES (700)")
    assert_said(ferry.command("verify", status=1), "65 rows", "1 missing, 0 extra, 0 different")
