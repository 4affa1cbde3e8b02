"""With "ignore", a copy keeps the rows that the source throws away, through every reload."""

import pytest

from tests.integration.counting import create_beacon, wait_for_a_look, work_on
from tests.integration.helpers import (BIG, COPY, LOCK, assert_refused, assert_said,
                                       create_numbers, reload)
from tests.integration.past import keep_history
from tests.support.clickhouse import ClickHouseError
from tests.support.destination import TableName
from tests.support.system import wait_until

SETTINGS = ["delete", "truncate", "drop_partition"]
ROUNDS = 9
# For each table: what it ignores, and whether it has a partition for each round.
TABLES = {"deleted": ("delete", False), "truncated": ("truncate", False),
          "dropped": ("drop_partition", True), "emptied": ("truncate", True)}


class Hoarder:
    """A source whose tables lose rows. The schema `kept`, which is not copied, gets those."""

    def __init__(self, ferry, name):
        self.source = ferry.add_source(name, tables=["public.*"], on_gap="reload")
        self._round = 0
        self.source.run("CREATE SCHEMA kept")
        create_beacon(self.source)
        for table, (setting, partitioned) in TABLES.items():
            ferry.configure_table(table, name, **{setting: "ignore"})
            self.source.run(f"CREATE TABLE {table} (id int PRIMARY KEY, v int, span interval)"
                            + " PARTITION BY RANGE (id)" * partitioned,
                            f"CREATE TABLE kept.{table} (LIKE {table})")
            for n in range((ROUNDS + 1) * partitioned):
                self.source.run(f"CREATE TABLE {table}_{n} PARTITION OF {table} "
                                f"FOR VALUES FROM ({n}00) TO ({n + 1}00)")
            self.source.run(f"INSERT INTO {table} SELECT g, 0, '1 month' "
                            f"FROM generate_series(0, {ROUNDS}99, 25) g")

    def throw_away(self):
        """Some rows go in the way that their table ignores, and some in a way that it does not."""
        n = self._round = self._round + 1
        ours = f"id / 100 = {n}"
        for table, statement in {
                "deleted": f"DELETE FROM deleted WHERE {ours}", "truncated": "TRUNCATE truncated",
                "dropped": f"DROP TABLE dropped_{n}", "emptied": f"TRUNCATE emptied_{n}"}.items():
            self.source.run(
                f"INSERT INTO {table} (id, v) VALUES ({n}01, '1'), ({n}02, '2'), ({n}03, '3')",
                f"UPDATE {table} SET v = '{n}' WHERE id IN ({n}00, {n}01)",
                *[f"DELETE FROM {table} WHERE id = {n}02"] * (table != "deleted"),
                f"INSERT INTO kept.{table} SELECT * FROM {table} "
                f"WHERE {'true' if table == 'truncated' else ours}", statement)
        self.source.run(f"INSERT INTO truncated (id, v) VALUES ({n}10, '0')")

    def alter(self, change, of_kept=None):
        self.source.run("; ".join(f"ALTER TABLE {table} {change}; "
                                  f"ALTER TABLE kept.{table} {of_kept or change}"
                                  for table in TABLES))


def wanted(table):
    return f"TABLE {table} UNION ALL TABLE kept.{table}"


class Scene:
    """Two such sources, each with its own copies, and unified tables of both."""

    def __init__(self, ferry, running):
        self.ferry, self.running = ferry, running
        self.hoarders = [Hoarder(ferry, name) for name in ("jp", "us")]
        self.unified = {table: TableName(f"{ferry.name}_all", table)
                        for table in ("deleted", "truncated", "dropped")}
        ferry.config["unified"] = {str(name): {"table": table}
                                   for table, name in self.unified.items()}
        if running:
            ferry.follow()
        else:
            ferry.once()

    def throw_away(self):
        self.hoarders[0].throw_away()

    def alter(self, change, of_kept=None):
        for hoarder in self.hoarders:
            hoarder.alter(change, of_kept)

    def _compare(self, **patience):
        for table in TABLES:
            self.ferry.wait_until_equal(table, wanted(table), **patience)
        for table, name in self.unified.items():
            self.ferry.wait_until_unified(name, dict.fromkeys(self.ferry.sources, wanted(table)),
                                          **patience)

    def check(self):
        """Once every load that is due has ended."""
        if self.running:
            wait_for_a_look(self.ferry, self.hoarders[0].source)
            self._compare()
            for table in TABLES:
                work_on(self.ferry, table)
        else:
            self.ferry.once()
        self._compare(timeout=0)


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_kept_rows_outlast_reloads_and_swaps(ferry, running):
    scene = Scene(ferry, running)
    source = scene.hoarders[0].source
    scene.hoarders[1].throw_away()

    def sort_otherwise():
        for table in TABLES:
            ferry.configure_table(table, partition_by="intDiv(id, 500)")
        if running:
            reload(ferry)

    for name, step in {
        "resync": lambda: ferry.command("resync", "--all"),
        "rewrite": lambda: source.run(f"VACUUM FULL {', '.join(TABLES)}"),
        "wider type": lambda: scene.alter("ALTER v TYPE bigint"),
        "column with values": lambda: scene.alter("ADD w float8 DEFAULT random()", "ADD w float8"),
        "other type": lambda: scene.alter("ALTER v TYPE text"),
        "layout": sort_otherwise,
    }.items():
        print(f"-- {name}")
        scene.throw_away()
        step()
        scene.check()

    scene.throw_away()
    scene.alter("RENAME span TO length")
    ferry.command("resync", "--all")
    scene.check()


def kept_in_unified(ferry, columns, rows):
    """Two sources with these rows, of which each has deleted the first."""
    for name in ("jp", "us"):
        ferry.add_source(name, delete="ignore").run(
            f"CREATE TABLE t (id int PRIMARY KEY, {columns})", f"INSERT INTO t VALUES {rows}")
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): {"table": "t", "keep_source_tables": False,
                                              "partition_by": "record_source"}}
    ferry.once()
    for source in ferry.sources.values():
        source.run("DELETE FROM t WHERE id = 1")
    ferry.once()
    return unified


def stashes(ferry, destination):
    state = ferry.config["destination"]["state_database"]
    return [name for name in destination.tables(state) if "kept" in name]


@pytest.mark.parametrize("change, columns, expected", [
    ("RENAME a TO x; ALTER TABLE t RENAME b TO a; ALTER TABLE t RENAME x TO b", "a, b",
     [("first", "oops"), ("second", "7")]),
    ("ALTER a TYPE int USING a::int", "a, _exact['a']", [(None, "oops"), (7, "")]),
    ("ALTER b TYPE text[] USING ARRAY[b]", "length(b), _exact['b']", [(0, "first"), (1, "")]),
], ids=["names swapped", "narrower type", "array"])
def test_kept_rows_of_a_unified_table_lose_no_value(ferry, destination, clickhouse, change, columns,
                                                    expected):
    unified = kept_in_unified(ferry, "a text, b text", "(1, 'oops', 'first'), (2, '7', 'second')")
    ferry.follow()
    for source in ferry.sources.values():
        source.run(f"ALTER TABLE t {change}")
    query = f"SELECT {columns} FROM {unified}_current ORDER BY record_source, id"
    wait_until(lambda: clickhouse.rows(query), expected * 2, (ClickHouseError,))
    wait_until(lambda: stashes(ferry, destination), [])
    ferry.stop()
    ferry.command("resync", "--all")
    ferry.once()
    assert clickhouse.rows(query) == expected * 2
    ferry.command("verify")


# The stash is made, given a view, filled, read, and dropped in two steps.
@pytest.mark.parametrize("statement", range(6))
def test_a_second_rename_after_a_kill_loses_no_kept_value(ferry, destination, clickhouse,
                                                          clickhouse_proxy, statement):
    unified = kept_in_unified(ferry, "a text", "(1, 'kept'), (2, 'live')")
    source = ferry.sources["jp"]
    source.run("INSERT INTO t VALUES (3, 'brief'); DELETE FROM t WHERE id = 3",
               "ALTER TABLE t RENAME a TO b")
    trap = clickhouse_proxy.hold("`_walferry_kept_", skip=statement, times=1)
    ferry.start()
    trap.wait()
    ferry.kill()
    trap.release()
    source.run("ALTER TABLE t RENAME b TO c")
    ferry.once()
    assert clickhouse.rows(f"SELECT c FROM {unified}_current WHERE record_source = 'jp' "
                           "ORDER BY id") == [("kept",), ("live",), ("brief",)]
    assert stashes(ferry, destination) == []


@pytest.mark.parametrize("change", ["RENAME body TO b", "ALTER v TYPE text"])
def test_a_kept_rows_last_update_finds_its_large_value_in_the_earlier_table(ferry, clickhouse,
                                                                            change):
    unified = kept_in_unified(ferry, "v int, body text", f"(1, 0, ''), (2, 0, {BIG})")
    ferry.config["unified"][str(unified)]["keep_source_tables"] = True
    ferry.once()
    for source in ferry.sources.values():
        source.run("UPDATE t SET v = 1", "DELETE FROM t", f"ALTER TABLE t {change}")
    ferry.once()
    body = "b" if "RENAME" in change else "body"
    for table, copies in [(unified, 2), (ferry.table("t", "jp"), 1)]:
        assert clickhouse.rows(f"SELECT toString(v), length({body}) FROM {table}_current "
                               "WHERE id = 2") == [("1", 64_000)] * copies


def test_a_reload_still_removes_what_the_settings_do_not_keep(ferry):
    scene = Scene(ferry, running=False)
    source = scene.hoarders[0].source
    scene.throw_away()
    scene.check()
    source.run("INSERT INTO truncated VALUES (5, 5), (6, 6)")
    scene.check()

    source.drop_slots()
    source.run("INSERT INTO kept.deleted SELECT * FROM deleted WHERE id = 25",
               "DELETE FROM deleted WHERE id = 25", "DELETE FROM truncated WHERE id = 5",
               "DELETE FROM dropped WHERE id = 25", "DELETE FROM emptied WHERE id = 25",
               "INSERT INTO kept.dropped TABLE dropped_5", "DROP TABLE dropped_5",
               *(f"UPDATE {table} SET v = 77 WHERE id IN (6, 50)" for table in TABLES))
    scene.check()

    # What a table does not ignore takes kept rows along, and a reload brings none back.
    source.run("TRUNCATE deleted, kept.deleted", "INSERT INTO deleted VALUES (1, 1)",
               "DROP TABLE emptied_6", "TRUNCATE dropped_6")
    scene.check()
    ferry.command("resync", "--all")
    scene.check()


@pytest.mark.parametrize("cause", ["VACUUM FULL t; ALTER TABLE t ALTER v TYPE int USING v + 0",
                                   "ALTER TABLE t ALTER v TYPE text"], ids=["in place", "swap"])
def test_a_kill_during_a_reload_loses_no_kept_row(ferry, source, source_proxy, clickhouse_proxy,
                                                  cause):
    create_numbers(source, rows=1000)
    ferry.configure(delete="ignore", tables=["t"])
    ferry.config["load"] |= {"rows_per_range": 200, "threads": 1}
    ferry.follow()
    source.run("DELETE FROM t WHERE id % 10 = 0")
    ferry.sync()
    # Before the load's first row, in its middle, and at its first few writes after that.
    trap = source_proxy.hold(COPY, times=1)
    source.run(*cause.split("; "))
    insert = f"INSERT INTO `{source.name}`"
    for next_trap in [lambda: source_proxy.hold(LOCK, skip=2, times=1),
                      lambda: clickhouse_proxy.hold(insert, skip=1, times=1), lambda: None]:
        trap.wait()
        ferry.kill()
        trap.release()
        assert len(ferry.rows("t")) == 1000
        source.run("DELETE FROM t WHERE id = (SELECT max(id) FROM t)")
        if trap := next_trap():
            ferry.start()
    ferry.once()
    ferry.wait_until_equal(
        "t", "SELECT g AS id, 0 AS v FROM generate_series(1, 1000) g", timeout=0)


def test_a_kept_row_has_its_last_values_until_its_key_comes_back(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int, body text)",
               f"INSERT INTO t SELECT g, 0, g || {BIG} FROM generate_series(1, 3) g")
    ferry.config["delete"] = "ignore"
    keep_history(ferry)
    ferry.configure(tables=["t"])
    ferry.once()
    source.run("UPDATE t SET v = 1", "CREATE TABLE last AS TABLE t", "DELETE FROM t WHERE id < 3",
               "INSERT INTO t VALUES (2, 2, 'back')",
               "INSERT INTO t VALUES (4, 4, 'brief'); DELETE FROM t WHERE id = 4")
    expected = ("SELECT * FROM last WHERE id = 1 UNION ALL TABLE t "
                "UNION ALL VALUES (4, 4, 'brief')")
    for _ in range(2):
        ferry.once()
        ferry.wait_until_equal("t", expected, timeout=0)
        # The history goes by the source alone.
        ferry.wait_until_snapshot("t", timeout=0)
        ferry.command("resync", "t")

    ferry.config["delete"] = "apply"
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("setting", SETTINGS)
def test_a_table_whose_rows_cannot_be_told_apart_is_refused(ferry, source, setting):
    source.run("CREATE TABLE bare (id int)", "CREATE TABLE bag (id int)",
               "ALTER TABLE bag REPLICA IDENTITY FULL", "CREATE TABLE parent (id int PRIMARY KEY)",
               "CREATE TABLE child () INHERITS (parent)")
    ferry.configure(**{setting: "ignore"})
    # The others have no partition to lose.
    for table in ["parent"] if setting == "drop_partition" else ["bare", "bag", "parent"]:
        ferry.configure(tables=[table])
        assert_refused(ferry, f"public.{table}", setting, "key")
    ferry.configure(**{setting: "keep"})
    assert_said(ferry.command("run", status=2), setting, "apply", "ignore")
