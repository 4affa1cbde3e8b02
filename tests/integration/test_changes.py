"""Every kind of change to rows, against every destination."""

import pytest

from tests.integration.helpers import BIG, assert_said, create_numbers

pytestmark = pytest.mark.every_destination


def create_notes(source):
    source.run("CREATE TABLE notes (id int PRIMARY KEY, hits int, body text)",
               f"INSERT INTO notes VALUES (1, 0, {BIG})")


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_a_large_value_survives_changes_to_other_columns(ferry, source, identity):
    create_notes(source)
    source.run(f"ALTER TABLE notes REPLICA IDENTITY {identity}")
    ferry.follow()
    source.run("UPDATE notes SET hits = 1")
    ferry.wait_until_equal("notes")
    source.run("UPDATE notes SET id = 2")
    ferry.wait_until_equal("notes")
    assert [(key, hits, len(body)) for key, hits, body in ferry.rows("notes")] == [(2, 1, 64000)]


def test_large_values_are_right_when_the_source_has_moved_on(ferry, source):
    create_notes(source)
    source.run(f"INSERT INTO notes SELECT g, 0, g || {BIG} FROM generate_series(2, 5) g")
    ferry.once()
    source.run(
        "UPDATE notes SET hits = 1",
        "DELETE FROM notes WHERE id = 1",
        "UPDATE notes SET body = 'short' WHERE id = 2",
        # Key 3 passes to another row, and then key 4 is changed twice.
        "UPDATE notes SET id = 30 WHERE id = 3", "UPDATE notes SET id = 3 WHERE id = 5",
        "UPDATE notes SET id = 40 WHERE id = 4", "UPDATE notes SET id = 400 WHERE id = 40",
        f"INSERT INTO notes VALUES (6, 0, 'new' || {BIG}); UPDATE notes SET hits = 2")
    ferry.once()
    ferry.wait_until_equal("notes", timeout=0)


def test_a_key_that_is_stored_out_of_line(ferry, source):
    source.run("CREATE TABLE t (id text PRIMARY KEY, v int)",
               "ALTER TABLE t ALTER id SET STORAGE EXTERNAL",
               f"INSERT INTO t SELECT g || left({BIG}, 2400), 0 FROM generate_series(1, 2) g")
    ferry.follow()
    source.run("UPDATE t SET v = 1", "DELETE FROM t WHERE id LIKE '1%'")
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("identity", ["DEFAULT", "FULL"])
def test_two_rows_swap_keys(ferry, source, identity):
    source.run("CREATE TABLE seats (id int PRIMARY KEY, who text)",
               f"ALTER TABLE seats REPLICA IDENTITY {identity}",
               "INSERT INTO seats VALUES (1, 'a'), (2, 'b')")
    ferry.once()
    source.run("""UPDATE seats SET id = 9 WHERE id = 1; UPDATE seats SET id = 1 WHERE id = 2;
                  UPDATE seats SET id = 2 WHERE id = 9""", "UPDATE seats SET id = id")
    ferry.once()
    assert ferry.rows("seats") == [(1, "b"), (2, "a")]


def test_a_key_changes_to_an_equal_one_with_other_text(ferry, source):
    source.run("CREATE EXTENSION citext",
               "CREATE TABLE t (name citext, n numeric, v int, PRIMARY KEY (name, n))",
               "INSERT INTO t VALUES ('a', 1.0, 0), ('b', 2.0, 0)")
    ferry.follow()
    source.run("UPDATE t SET name = 'A' WHERE name = 'a'", "UPDATE t SET n = 2.00 WHERE n = 2")
    ferry.wait_until_equal("t")


def test_the_last_of_many_changes_in_one_transaction_wins(ferry, source):
    create_numbers(source)
    ferry.follow()
    source.run("""UPDATE t SET v = 1; DELETE FROM t WHERE id < 3; INSERT INTO t VALUES (1, 2);
                  INSERT INTO t VALUES (4, 3); DELETE FROM t WHERE id = 4;
                  INSERT INTO t VALUES (3, 0) ON CONFLICT (id) DO UPDATE SET v = 4""")
    ferry.wait_until_equal("t")


def test_null_is_not_zero(ferry, source):
    rows = "(1 + {0}, NULL, NULL, NULL), (2 + {0}, 0, '', '1970-01-01')"
    source.run("CREATE TABLE gaps (id int PRIMARY KEY, n int, s text, d date)",
               f"INSERT INTO gaps VALUES {rows.format(0)}")
    ferry.follow()
    source.run(f"INSERT INTO gaps VALUES {rows.format(2)}")
    ferry.wait_until_equal("gaps")
    assert [row[1:3] for row in ferry.rows("gaps")] == [(None, None), (0, "")] * 2


TRUNCATE_AMID_INSERTS = "INSERT INTO t VALUES (4); TRUNCATE t; INSERT INTO t VALUES (2, 2)"


def test_truncate_removes_just_the_rows_before_it(ferry, source):
    create_numbers(source)
    ferry.follow()
    source.run(TRUNCATE_AMID_INSERTS)
    ferry.wait_until_equal("t")
    assert ferry.rows("t") == [(2, 2)]


def test_truncate_is_right_when_it_is_replayed(ferry, source):
    create_numbers(source)
    ferry.config["stream"]["checkpoint_interval"] = "1h"
    ferry.follow()
    source.run(TRUNCATE_AMID_INSERTS, "INSERT INTO t VALUES (5)")
    ferry.wait_until_equal("t")
    ferry.kill()
    ferry.once()
    assert ferry.rows("t") == [(2, 2), (5, 0)]


def test_truncate_cascades_to_other_tables(ferry, source):
    create_numbers(source)
    source.run("CREATE TABLE lines (id int PRIMARY KEY REFERENCES t)",
               "INSERT INTO lines VALUES (1)")
    ferry.once()
    source.run("TRUNCATE t CASCADE")
    ferry.once()
    assert ferry.rows("t") == ferry.rows("lines") == []


def test_truncate_can_be_ignored(ferry, source):
    create_numbers(source)
    ferry.configure(truncate="ignore")
    ferry.once()
    source.run(TRUNCATE_AMID_INSERTS)
    ferry.once()
    assert ferry.rows("t") == [(1, 0), (2, 2), (3, 0), (4, 0)]


def test_a_generated_column_is_right_or_absent_with_a_notice(ferry, source):
    source.run("CREATE TABLE boxes (id int PRIMARY KEY, w int, "
               "twice int GENERATED ALWAYS AS (w * 2) STORED, tag text)",
               "INSERT INTO boxes (id, w, tag) VALUES (1, 2, 't'), (2, 5, 'u')")
    output = ferry.once()
    source.run("UPDATE boxes SET w = 3 WHERE id = 1")
    ferry.once()
    if source.server.major_version >= 18:
        assert ferry.rows("boxes") == [(1, 3, 6, "t"), (2, 5, 10, "u")]
    else:
        assert ferry.rows("boxes") == [(1, 3, "t"), (2, 5, "u")]
        assert_said(output, "boxes", "generated", "twice")
