"""Histories on BigQuery, whose views work out the versions from a table that is only added to."""

import random
from datetime import timedelta
from functools import partial

import pytest

from tests.bigquery.client import ALWAYS
from tests.bigquery.helpers import ON_STAND_IN, wait_for_count
from tests.bigquery.rest_client import RestError
from tests.integration.helpers import BIG, assert_said, create_numbers, scaled, writing
from tests.support import system
from tests.support.destination import TableName
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
# Matches the streams of the events and the marks of the history of t.
EVENTS = "/tables/walferry_t_history_"


class History:
    """What readers get of one table."""

    def __init__(self, ferry, table):
        self.rest, self.table = ferry.destination.rest, table
        self.events = lambda: ferry.destination.table_behind(self.named("versions"))

    def named(self, suffix):
        return TableName(self.table.database, f"{self.table.table}_{suffix}")

    def _sorted(self, columns, relation):
        return sorted(self.rest.query(f"SELECT {columns} FROM {relation}"), key=repr)

    def versions(self, columns="id, v"):
        """Oldest first, each with whether it is present."""
        return self.rest.query(f"SELECT {columns}, _valid_to IS NULL FROM {self.named('history')} "
                               "ORDER BY _valid_from, 1")

    def snapshot(self, columns="id, v"):
        return self._sorted(columns, self.named("snapshot"))

    def as_of(self, moment, columns="id, v"):
        return self._sorted(columns, f"{self.named('as_of')}('{moment}')")

    def stored(self):
        """All that the table behind the views holds, as text."""
        return repr(self.rest.query(f"SELECT * FROM {self.events()}"))


def keep_history(ferry, table="t", retention="forever", **settings):
    ferry.configure_table(table, history=retention, **settings)
    return History(ferry, ferry.table(table))


def now(source):
    return source.value("SELECT clock_timestamp()")


wait_until = partial(system.wait_until, passing=(RestError,))


def test_every_committed_version_is_shown_once(ferry, source, stand_in):
    create_numbers(source, rows=2)
    history = keep_history(ferry)
    before = now(source)
    ferry.once()
    loaded = now(source)
    source.run("UPDATE t SET v = 1 WHERE id = 1")
    updated = now(source)
    source.run("BEGIN; UPDATE t SET v = 2 WHERE id = 1; UPDATE t SET v = 3 WHERE id = 1; "
               "INSERT INTO t VALUES (9); DELETE FROM t WHERE id = 9; COMMIT",
               "UPDATE t SET id = 3 WHERE id = 2")
    moved = now(source)
    source.run("BEGIN; INSERT INTO t VALUES (8); TRUNCATE t; INSERT INTO t VALUES (1, 4); COMMIT")
    stand_in.inject("append", "store_and_fail", match=EVENTS, times=2)
    ferry.once()

    assert stand_in.counters()["faults"] == 2
    assert history.versions() == [(1, 0, False), (2, 0, False), (1, 1, False), (1, 3, False),
                                  (3, 0, False), (1, 4, True)]
    [(start, end, gap)] = history.rest.query(
        f"SELECT _valid_from, _valid_to, _gap FROM {history.named('history')} WHERE v = 1")
    assert loaded < start < updated < end < moved and not gap
    assert history.as_of(start - timedelta(microseconds=1)) == [(1, 0), (2, 0)]
    assert history.as_of(start) == [(1, 1), (2, 0)]
    assert history.as_of(moved) == [(1, 3), (3, 0)]
    assert history.as_of("2100-01-01") == history.snapshot() == ferry.rows("t") == [(1, 4)]
    with pytest.raises(RestError, match="before its first load"):
        history.as_of(before)
    assert stand_in.counters()["mutations"] == 0
    ferry.command("verify")


def test_what_is_made(ferry, source, destination, stand_in):
    stand_in.rest.call("POST", "/datasets", {
        "datasetReference": {"datasetId": source.name}, "defaultTableExpirationMs": "86400000",
        "defaultPartitionExpirationMs": "86400000"})
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, f float8)", "INSERT INTO t VALUES (1)")
    history = keep_history(ferry, order_by=["f", "v"])
    ferry.config["destination"]["max_staleness"] = "15m"
    ferry.once()
    table = stand_in.rest.table(*history.events())
    assert table["timePartitioning"] == {"type": "DAY", "field": "_valid_from"}
    assert table["clustering"]["fields"][0] == "v"
    assert not {"tableConstraints", "maxStaleness", "expirationTime"} & set(table)
    assert destination.tables(source.name) == {"t", "t_history", "t_snapshot", "t_versions"}
    assert list(destination.column_types(history.named("snapshot"))) == ["id", "v", "f"]
    assert list(destination.column_types(history.named("history"))) == [
        "id", "v", "f", "_valid_from", "_valid_to", "_gap"]


def test_rounds_cost_no_statement(ferry, source, stand_in):
    create_numbers(source, rows=1)
    history = keep_history(ferry)
    ferry.follow()
    wait_until(history.snapshot, [(1, 0)])
    before = stand_in.counters()
    asked = 0

    def snapshot():
        nonlocal asked
        asked += 1
        return history.snapshot()

    for v in (1, 2):
        source.run(f"UPDATE t SET v = {v}")
        wait_until(snapshot, [(1, v)])
    spent = stand_in.counters() - before
    assert (spent["queries"], spent["modifications"]) == (asked, 0)


def test_snapshots_agree_through_kills(ferry, source, stand_in):
    for table in "ab":
        create_numbers(source, table, rows=5)
    a, b = (keep_history(ferry, table) for table in "ab")
    totals = (f"SELECT (SELECT SUM(v) FROM {a.named('snapshot')}), "
              f"(SELECT SUM(v) FROM {b.named('snapshot')})")
    ferry.once()
    seen = set()

    def has_moved(times):
        [(taken, given)] = stand_in.rest.query(totals)
        assert taken + given == 0
        seen.add(given)
        return len(seen) > times

    with writing(source, "UPDATE a SET v = v - 1 WHERE id = {n} % 5 + 1; "
                         "UPDATE b SET v = v + 1 WHERE id = {n} % 3 + 1"):
        for round_ in range(1, scaled(3, 10)):
            stand_in.inject("append", "store_and_fail", match="/walferry_b_history_", times=3)
            ferry.start()
            wait_for(lambda: has_moved(2 * round_), "the snapshot to move")
            ferry.kill()
    ferry.once()
    assert b.snapshot() == source.rows("SELECT * FROM b ORDER BY id")


@pytest.mark.parametrize("identity", ["ADD PRIMARY KEY (id)", "REPLICA IDENTITY FULL"])
def test_the_past_is_what_the_source_had(ferry, source, stand_in, identity):
    keyed = "KEY" in identity
    source.run("CREATE TABLE t (id int, v int)", f"ALTER TABLE t {identity}",
               "INSERT INTO t SELECT generate_series(1, 3), 0")
    history = keep_history(ferry)
    ferry.once()
    chance = random.Random(1)

    def change():
        key, v = chance.randrange(4), chance.randrange(2)
        one = f"ctid = (SELECT min(ctid) FROM t WHERE id = {key})"
        insert = f"INSERT INTO t VALUES ({key}, {v})" + (" ON CONFLICT DO NOTHING" * keyed)
        return chance.choices([insert, f"UPDATE t SET v = {v} WHERE {one}",
                               f"DELETE FROM t WHERE {one}", "TRUNCATE t"], [12, 8, 6, 1])[0]

    past = {}
    for _ in range(2):
        for _ in range(scaled(30, 200)):
            source.run("; ".join(change() for _ in range(chance.randint(1, 3))))
            past[now(source)] = sorted(source.rows("TABLE t"))
        stand_in.inject("append", "store_and_fail", match=EVENTS)
        ferry.once()
    assert {moment: history.as_of(moment) for moment in past} == past
    assert history.snapshot() == sorted(source.rows("TABLE t"))


def test_a_removal_ends_the_oldest_equal_row(ferry, source):
    source.run("CREATE TABLE t (id int, v int)", "ALTER TABLE t REPLICA IDENTITY FULL",
               "INSERT INTO t VALUES (1, 0)")
    history = keep_history(ferry)
    ferry.once()
    source.run("INSERT INTO t VALUES (1, 0)",
               "DELETE FROM t WHERE ctid = (SELECT max(ctid) FROM t)")
    ferry.once()
    assert history.versions() == [(1, 0, False), (1, 0, True)]


def test_a_large_value_is_that_of_its_own_time(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, body text)",
               f"INSERT INTO t VALUES (1, 0, {BIG})")
    history = keep_history(ferry)
    ferry.once()
    source.run("UPDATE t SET v = 1", "UPDATE t SET v = 2, body = body || 'x'")
    ferry.once()
    source.run("UPDATE t SET v = 3", "DELETE FROM t")
    ferry.once()
    assert [row[:2] for row in history.versions("v, LENGTH(body)")] == [
        (0, 64_000), (1, 64_000), (2, 64_001), (3, 64_001)]


def test_a_load_that_was_abandoned_shows_nothing(ferry, source, stand_in):
    create_numbers(source, rows=2)
    history = keep_history(ferry)
    stand_in.inject("append", "store_and_fail", match=EVENTS, times=ALWAYS)
    ferry.start()
    wait_for_count(stand_in, "faults")
    wait_until(lambda: history.rest.query(f"SELECT COUNT(*) > 0 FROM {history.events()}"),
               [(True,)])
    assert history.versions() == []
    with pytest.raises(RestError, match="not in the snapshot"):
        history.snapshot()
    with pytest.raises(RestError, match="first load"):
        history.as_of(now(source))
    ferry.kill()
    stand_in.clear_faults()
    source.run("ALTER TABLE t ALTER v TYPE bigint USING v + 5")
    ferry.once()
    assert history.versions() == [(1, 5, True), (2, 5, True)]


def test_an_empty_table_fails_like_any_other(ferry, source):
    create_numbers(source, rows=0)
    history = keep_history(ferry)
    ferry.once()
    assert history.snapshot() == history.as_of(now(source)) == []
    with pytest.raises(RestError, match="before its first load"):
        history.as_of("2001-01-01")
    ferry.configure_table("t", history="off")
    ferry.once()
    with pytest.raises(RestError, match="not in the snapshot"):
        history.snapshot()


def test_turning_it_off_and_on_leaves_a_gap(ferry, source):
    create_numbers(source, rows=1)
    history = keep_history(ferry)
    ferry.once()
    known = now(source)
    source.run("INSERT INTO t VALUES (2)")
    ferry.once()
    ferry.configure_table("t", history="off")
    ferry.once()
    source.run("UPDATE t SET v = 1")
    unknown = now(source)
    ferry.once()
    assert history.as_of(known) == [(1, 0)]
    keep_history(ferry)
    ferry.once()
    assert history.versions("id, v, _gap") == [
        (1, 0, True, False), (2, 0, True, False), (1, 1, False, True), (2, 1, False, True)]
    assert history.as_of(known) == [(1, 0)]
    [(known_again,)] = history.rest.query(
        f"SELECT MAX(_valid_from) FROM {history.named('history')}")
    with pytest.raises(RestError, match="in a gap"):
        history.as_of(known_again - timedelta(microseconds=1))
    with pytest.raises(RestError, match="in a gap"):
        history.as_of(unknown)


def test_columns_are_added_renamed_and_dropped_in_every_version(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, secret text, day date, tags text[])",
               "INSERT INTO t VALUES (1, 0, 'hush', 'infinity', '{hush}')")
    history = keep_history(ferry)
    ferry.once()
    assert "hush" in history.stored() and "infinity" in history.stored()
    source.run("ALTER TABLE t DROP secret, DROP tags, ADD later int DEFAULT 7",
               "ALTER TABLE t RENAME v TO w", "UPDATE t SET w = 1, later = NULL")
    assert "loading" not in ferry.once()
    assert history.versions("w, later") == [(0, 7, False), (1, None, True)]
    assert "hush" not in history.stored() and "infinity" in history.stored()
    ferry.configure_table("t", exclude_columns=["day"])
    ferry.once()
    assert "infinity" not in history.stored()
    assert history.as_of(now(source), "*") == history.snapshot("*") == [(1, 1, None)]


def test_old_versions_outlast_other_types_and_another_key(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v text, k int NOT NULL)",
               "INSERT INTO t VALUES (1, 'one', 10)")
    history = keep_history(ferry)
    ferry.once()
    source.run("UPDATE t SET v = '2', k = 20")
    ferry.once()
    source.run("ALTER TABLE t ALTER v TYPE int USING v::int + 1, DROP CONSTRAINT t_pkey, "
               "ADD PRIMARY KEY (k)")
    ferry.once()
    source.run("UPDATE t SET id = 2")
    ferry.once()
    assert history.versions("id, v, k, JSON_VALUE(_exact, '$.v')") == [
        (1, None, 10, "one", False), (1, 2, 20, None, False), (1, 3, 20, None, False),
        (2, 3, 20, None, True)]
    source.run("DROP TABLE t", "CREATE TABLE t (tags int[], v text, k int PRIMARY KEY)",
               "INSERT INTO t VALUES ('{}', 'four', 20)")
    ferry.once()
    assert history.versions("v, tags IS NULL") == [
        ("one", True, False), ("2", True, False), ("3", True, False), ("3", True, False),
        ("four", False, True)]


def test_a_renamed_table_takes_its_history_along(ferry, source, destination):
    create_numbers(source, rows=1)
    ferry.configure(history="forever")
    ferry.once()
    source.run("ALTER TABLE t RENAME TO u", "UPDATE u SET v = 1")
    ferry.once()
    history = History(ferry, ferry.table("u"))
    assert history.versions() == [(1, 0, False), (1, 1, True)]
    assert history.snapshot() == history.as_of(now(source)) == [(1, 1)]
    assert destination.tables(source.name) == {"u", "u_history", "u_snapshot", "u_versions"}
    with pytest.raises(RestError, match="Not found"):
        History(ferry, ferry.table("t")).as_of(now(source))


def test_the_rows_of_a_dropped_partition_end(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int) PARTITION BY RANGE (id)",
               "CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (10)",
               "CREATE TABLE high PARTITION OF t FOR VALUES FROM (10) TO (20)",
               "INSERT INTO t VALUES (1, 0), (11, 0)")
    history = keep_history(ferry)
    ferry.once()
    source.run("DROP TABLE low", "CREATE TABLE later (LIKE t)", "INSERT INTO later VALUES (21, 0)",
               "ALTER TABLE t ATTACH PARTITION later FOR VALUES FROM (20) TO (30)")
    ferry.once()
    assert history.versions() == [(1, 0, False), (11, 0, True), (21, 0, True)]


@pytest.mark.parametrize("identity", ["ADD PRIMARY KEY (id)", "REPLICA IDENTITY FULL"])
def test_versions_that_ended_long_ago_leave_the_table(ferry, source, identity):
    source.run("CREATE TABLE t (id int, v text)", f"ALTER TABLE t {identity}",
               "INSERT INTO t VALUES (1, 'old')")
    history = keep_history(ferry, retention="1s")
    ferry.once()
    first = now(source)
    source.run("TRUNCATE t", "INSERT INTO t VALUES (1, 'stays'), (2, 'old'), (3, 'old')",
               "UPDATE t SET v = 'new' WHERE id = 2", "DELETE FROM t WHERE id = 3")
    ferry.start()
    with writing(source, "SELECT pg_logical_emit_message(true, 'tick', '{n}')"):
        wait_until(lambda: history.rest.query(f"SELECT id, v FROM {history.events()} ORDER BY id"),
                   [(1, "stays"), (2, "new")])
    assert history.versions() == [(1, "stays", True), (2, "new", True)]
    with pytest.raises(RestError, match="that long ago"):
        history.as_of(first)


def test_views_are_mended_and_other_peoples_are_left_alone(ferry, source, destination, stand_in):
    create_numbers(source, rows=1)
    history = keep_history(ferry)
    destination.create_foreign_table(history.named("snapshot"))
    assert_said(ferry.command("run", "--once", status=2), "t_snapshot", "needs that name")
    stand_in.rest.call("DELETE", f"/datasets/{source.name}/tables/t_snapshot")
    ferry.once()
    for path in ("tables/t_snapshot", "routines/t_as_of"):
        stand_in.rest.call("DELETE", f"/datasets/{source.name}/{path}")
    ferry.start()
    wait_until(lambda: history.snapshot() + history.as_of(now(source)), 2 * [(1, 0)])


def test_a_history_outlasts_the_loss_of_all_progress(ferry, source, stand_in):
    create_numbers(source, rows=1)
    history = keep_history(ferry)
    for v in (1, 2):
        ferry.once()
        source.run(f"UPDATE t SET v = {v}")
    stand_in.rest.call("DELETE", f"/datasets/{ferry.name}_state/tables/state")
    source.drop_slots()
    ferry.once()
    assert history.versions() == [(1, 0, False), (1, 1, False), (1, 2, True)]
    assert history.snapshot() == [(1, 2)]


@pytest.mark.parametrize("kind", ["table", "view"])
def test_a_union_has_its_members_histories(ferry, kind):
    for name, type_name in (("jp", "int"), ("us", "numeric(9,2)")):
        ferry.add_source(name).run(f"CREATE TABLE t (id int PRIMARY KEY, v {type_name})",
                                   "INSERT INTO t VALUES (1, 0)")
    unified = TableName(f"{ferry.name}_all", "t")
    settings = {"table": "t", "kind": kind, "hash_key": "hk", "history": "forever"}
    ferry.config["unified"] = {str(unified): settings}
    history, us = History(ferry, unified), ferry.sources["us"]
    ferry.once()
    loaded = now(us)
    us.run("UPDATE t SET v = 1.5")
    ferry.once()
    columns = "record_source, v, LENGTH(hk)"
    assert history.as_of(loaded, columns) == [("jp", 0, 32), ("us", 0, 32)]
    assert history.snapshot(columns) == [("jp", 0, 32), ("us", 1.5, 32)]
    assert len(history.versions()) == 3
    with pytest.raises(RestError, match="before its first load"):
        history.as_of("2001-01-01")
    for source in ferry.sources.values():
        source.run("ALTER TABLE t ADD w int DEFAULT 7")
    ferry.once()
    if kind == "table":
        # Neither member can join again while the union names the other's old column.
        for source in ferry.sources.values():
            source.run("ALTER TABLE t RENAME w TO x")
        ferry.once()
        assert history.snapshot("x") == [(7,), (7,)]
    settings.update(sources=["us"], evict=["jp"])
    ferry.start()
    wait_until(lambda: history.snapshot(columns) + history.as_of(loaded, columns),
               [("us", 1.5, 32), ("us", 0, 32)])


def test_kept_rows_outlast_a_reload_and_a_new_table(ferry, source, destination):
    create_numbers(source, rows=2)
    ferry.configure_table("t", delete="ignore")
    ferry.config["destination"]["max_staleness"] = "1s"
    ferry.once()
    first = destination.table_behind(ferry.table("t"))
    source.run("DELETE FROM t WHERE id = 1")
    ferry.once()
    source.run("ALTER TABLE t ALTER v TYPE bigint USING v + 1")
    ferry.once()
    assert ferry.rows("t") == [(1, 0), (2, 1)]
    source.run("ALTER TABLE t ALTER v TYPE text")
    ferry.once()
    assert destination.table_behind(ferry.table("t")) != first
    assert ferry.rows("t") == [(1, "0"), (2, "1")]
    source.run("INSERT INTO t VALUES (3, 'oops'); DELETE FROM t WHERE id = 3",
               "ALTER TABLE t ALTER v TYPE int USING v::int")
    ferry.once()
    assert ferry.rows("t") == [(1, 0), (2, 1), (3, None)]
    assert "oops" in str(destination.rest.query(
        f"SELECT TO_JSON_STRING(_exact) FROM {ferry.table('t')} WHERE id = 3"))


@pytest.mark.parametrize("before, after", [("int", "numeric(9,2)"), ("numeric(9,2)", "int")])
def test_kept_rows_of_a_unified_table_take_their_new_type(ferry, destination, before, after):
    for name in ("jp", "us"):
        ferry.add_source(name).run(f"CREATE TABLE t (id int PRIMARY KEY, v {before})",
                                   "INSERT INTO t VALUES (1, 5), (2, 6)")
        ferry.configure_table("t", name, delete="ignore")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "keep_source_tables": False}}
    ferry.once()
    ferry.sources["us"].run("DELETE FROM t WHERE id = 1")
    ferry.once()
    ferry.sources["us"].run(f"ALTER TABLE t ALTER v TYPE {after} USING v + 1")
    ferry.once()
    assert destination.rest.query(f"SELECT v FROM {unified} ORDER BY record_source, id") == [
        (5,), (6,), (5,), (7,)]


def test_kept_rows_of_a_unified_table_keep_what_their_new_type_cannot_hold(ferry, destination):
    for name in ("jp", "us"):
        ferry.add_source(name, delete="ignore").run(
            "CREATE TABLE t (id int PRIMARY KEY, v numeric(9,2))", "INSERT INTO t VALUES (1, 5.25)")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "keep_source_tables": False}}
    ferry.once()
    ferry.sources["us"].run("DELETE FROM t")
    ferry.once()
    ferry.sources["us"].run("ALTER TABLE t RENAME v TO w",
                            "ALTER TABLE t ALTER w TYPE numeric(9,1)")
    ferry.once()
    assert destination.rest.query(f"SELECT v, w FROM {unified} ORDER BY record_source") == [
        (5.25, None), (None, 5.25)]
    assert not [name for name in destination.tables(f"{ferry.name}_state") if "kept" in name]


def test_erase_leaves_only_a_live_rows_present_version(ferry, source, destination):
    source.run("CREATE TABLE t (id date PRIMARY KEY, v text)",
               "INSERT INTO t VALUES ('infinity', 'hush 1'), ('9999-12-31', 'other 1')")
    history = keep_history(ferry, delete="ignore")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t"}}
    ferry.config["destination"]["max_staleness"] = "1s"
    ferry.follow()
    source.run("UPDATE t SET v = replace(v, '1', '2')")
    ferry.command("resync", "t")
    wait_until(lambda: len(history.versions("v")), 6)

    assert_said(ferry.command("erase", "t", "--key", "id=infinity"), "t_history", "2 older")
    assert history.stored().count("hush") == 1
    assert history.snapshot("v") == [("hush 2",), ("other 2",)]
    source.run("DELETE FROM t WHERE id = 'infinity'")
    ferry.command("erase", "t", "--key", "id=infinity")
    assert "hush" not in history.stored() and "infinity" not in history.stored()
    assert history.versions("v") == [("other 1", False), ("other 2", False), ("other 2", True)]
    for view in (ferry.table("t"), unified):
        assert destination.rest.query(f"SELECT v FROM {destination.table_behind(view)}") == [
            ("other 2",)]


def test_erase_brings_back_no_version_from_under_an_earlier_key(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, k int NOT NULL)",
               "INSERT INTO t VALUES (1, 10), (20, 5)")
    history = keep_history(ferry)
    ferry.once()
    source.run("UPDATE t SET k = 20 WHERE id = 1")
    ferry.once()
    source.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (k)")
    ferry.follow()
    source.run("DELETE FROM t WHERE k = 20")
    ferry.command("erase", "t", "--key", "k=20")
    assert history.versions("id, k") == [(20, 5, False), (20, 5, True)]
