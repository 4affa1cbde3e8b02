"""`adopt` takes over a pipe's tables while their readers go on."""

import threading
from contextlib import contextmanager

import pytest

from tests.integration.helpers import BIG, assert_said, create_numbers, scaled, writing
from tests.integration.pipe import (AT_SOURCE, COLUMNS, DELETED, IN_COPY, NAMES, SOURCE_VALUES,
                                    STORED_VALUES, SYNCED, VERSION, Pipe)
from tests.support.clickhouse import ClickHouseError
from tests.support.system import wait_for, wait_until

LIVE = f"FINAL WHERE {DELETED} = 0"
BUSY = 2000


@contextmanager
def answering_alike(clickhouse, *queries):
    """Each query must give throughout what it gives at first."""
    first = [clickhouse.rows(query) for query in queries]
    done, rounds, others = threading.Event(), [], []

    def read():
        while not done.wait(0.02):
            try:
                rounds.append([clickhouse.rows(query) for query in queries])
            except Exception as error:
                others.append(error)

    thread = threading.Thread(target=read)
    thread.start()
    try:
        yield
        seen = len(rounds)
        wait_for(lambda: len(rounds) > seen + 1 or others, "the reader to read again")
    finally:
        done.set()
        thread.join()
    assert not others, others[0]
    assert [answers for answers in rounds if answers != first][:1] == []


def fill_with_every_type_and_fault(ferry, source, clickhouse):
    """Rows 1 to 9 are right, 10 to 19 have the pipe's faults, and those from 100 on are busy."""
    source.admin("CREATE EXTENSION hstore")
    source.run(
        "CREATE TYPE mood AS ENUM ('sad', 'glad')",
        f"CREATE TABLE t (id int PRIMARY KEY, {AT_SOURCE}, body text, quantity int, n bigint)",
        f"INSERT INTO t (id, {NAMES}) VALUES (1, {SOURCE_VALUES})",
        "INSERT INTO t (id, host) VALUES (2, NULL), (3, '10.0.0.2'), (4, '::1'), (12, NULL)",
        f"INSERT INTO t (id, body, quantity, n) VALUES (10, {BIG}, NULL, NULL), "
        "(14, NULL, 7, NULL), (15, NULL, NULL, 5000000000)",
        f"INSERT INTO t (id, n) SELECT g, 0 FROM generate_series(100, {99 + BUSY}) g")
    pipe = Pipe(ferry, source, clickhouse)
    pipe.create(f"id Int32, {IN_COPY}, body String, qty Int32, n Int32")
    clickhouse.run(f"ALTER TABLE {pipe.table} ADD COLUMN quantity Int32, "
                   "ADD INDEX by_n n TYPE minmax")
    pipe.stream(f"id, {NAMES}", f"1, {STORED_VALUES}")
    null_days = "'1900-01-01', '1900-01-01'"
    pipe.load("id, host, qty, day, last_day", "VALUES " + ", ".join(
        f"({row}, {null_days})" for row in [
            "2, '', 0", "3, '10.0.0.2/32', 0", "4, '::1/128', 0", "5, '', 0",
            # Its large value is blank. 11 became 12. 13 was truncated. 14's column was renamed.
            "10, '', 0", "11, '', 0", "12, '', 0", "13, '', 0", "14, '', 7"]))
    pipe.load("id, day, last_day", f"SELECT number + 100, {null_days} FROM numbers({BUSY})")
    pipe.stream(f"id, {DELETED}", "5, 1")
    return pipe


def test_a_filled_table_is_adopted_under_writes_and_reads(ferry, source, clickhouse):
    pipe = fill_with_every_type_and_fault(ferry, source, clickhouse)
    table, fed, arrivals = pipe.table, ferry.table("fed"), ferry.table("arrivals")
    clickhouse.run(
        f"CREATE TABLE {fed} (id Int32, n Int64, {DELETED} UInt8, {VERSION} UInt64) "
        f"ENGINE = ReplacingMergeTree({VERSION}) ORDER BY id",
        f"INSERT INTO {fed} SELECT id, n, {DELETED}, {VERSION} FROM {table}",
        f"CREATE MATERIALIZED VIEW {fed}_view TO {fed} AS "
        f"SELECT id, n, {DELETED}, {VERSION} FROM {table}",
        f"CREATE MATERIALIZED VIEW {arrivals} ENGINE = MergeTree ORDER BY id AS "
        f"SELECT id FROM {table}")
    types = clickhouse.column_types(table)
    pipe.resume()

    assert_said(ferry.command("run", status=2), "walferry adopt")
    plan = ferry.command("adopt", "--plan")
    assert_said(plan, '"n"', "Int32", "Int64")
    assert_said(plan, pipe.slot)
    assert source.slots() == [pipe.slot]
    assert clickhouse.column_types(table) == types

    busy = f"UPDATE t SET n = n + 1 WHERE id = 100 + {{n}} * 7 % {BUSY}"
    with answering_alike(clickhouse, f"SELECT * FROM {table} FINAL WHERE id < 10 ORDER BY id",
                         f"SELECT count(), sum(id) FROM {table} {LIVE} AND id >= 100"):
        with writing(source, busy):
            adopt = ferry.spawn("adopt", "-c", ferry.write_config())
            adopt.wait_for_log("pause the pipe")
            source.run("INSERT INTO t (id) VALUES (20)")
            pipe.stream("id, day, last_day", "20, '1900-01-01', '1900-01-01'")
            pipe.pause()
            assert adopt.wait() == 0, adopt.log
            run = ferry.start()
            source.run("UPDATE t SET n = 1 WHERE id = 12", "DELETE FROM t WHERE id = 20")
        ferry.command("wait")
    assert "loading" not in run.log
    assert pipe.slot in source.slots()

    assert clickhouse.rows(
        f"SELECT id, length(body), quantity, n FROM {table} {LIVE} AND id BETWEEN 10 AND 99 "
        "ORDER BY id") == [(10, 64_000, 0, 0), (12, 0, 0, 1), (14, 0, 7, 0), (15, 0, 0, 5 * 10**9)]
    for copy in (table, fed):
        assert clickhouse.rows(f"SELECT id, n FROM {copy} {LIVE} ORDER BY id") == source.rows(
            "SELECT id, coalesce(n, 0) FROM t ORDER BY id")
    assert clickhouse.value(f"SELECT count() FROM {arrivals} WHERE id < 10") == 0
    assert clickhouse.query(f"SELECT * FROM {table} LIMIT 0").columns == list(types)
    assert clickhouse.column_types(table).items() >= (types | {"n": "Int64"}).items()
    assert "by_n" in clickhouse.value(f"SHOW CREATE TABLE {table}")
    ferry.command("verify")

    # What walferry writes itself, by stream and by load, has the pipe's forms too.
    forms = f"SELECT {NAMES} FROM {table} {LIVE} AND id IN ({{}}) ORDER BY id"
    pipes = clickhouse.rows(forms.format("1, 2"))
    source.run(f"INSERT INTO t (id, {NAMES}) VALUES (31, {SOURCE_VALUES})",
               "INSERT INTO t (id) VALUES (32)")
    ferry.command("wait")
    assert clickhouse.rows(forms.format("31, 32")) == pipes
    ferry.command("resync", "t")
    ferry.command("wait")
    assert clickhouse.value(f"SELECT min({VERSION}) FROM {table} {LIVE}") > 10**18
    assert clickhouse.rows(forms.format("1, 2")) == pipes
    assert len(pipes[0]) == len(COLUMNS)
    clickhouse.run(f"DROP VIEW {fed}_view", f"DROP VIEW {arrivals}")
    source.run("TRUNCATE t")
    ferry.command("wait")
    assert clickhouse.value(f"SELECT count() FROM {table} {LIVE}") == 0


@pytest.fixture
def pipe(ferry, source, clickhouse):
    create_numbers(source)
    return Pipe(ferry, source, clickhouse)


def rows_of(clickhouse, table, columns="id, v", live=LIVE):
    return clickhouse.rows(f"SELECT {columns} FROM {table} {live} ORDER BY id")


def test_an_older_table_with_its_own_names_and_order_stays_so_through_changes(ferry, source, pipe,
                                                                              clickhouse):
    source.run("CREATE UNIQUE INDEX i ON t (id, v)", "ALTER TABLE t REPLICA IDENTITY USING INDEX i",
               "ALTER TABLE t ADD note int, ADD at timestamp", "UPDATE t SET note = 1")
    pipe.create("id Int32, v Int32, remark Int32, at DateTime64(6)",
                own=f"seen DateTime64(9) DEFAULT now64(), gone Int8, {VERSION} Int64",
                engine=f"ReplacingMergeTree({VERSION})",
                layout="PARTITION BY id % 2 ORDER BY (v, id)")
    pipe.load("id, remark", "VALUES (1, 1), (2, 1)")
    for advice, settings in [("order_by", {"order_by": ["v", "id"]}),
                             ("partition_by", {"partition_by": "id % 2"}),
                             ("column_names", {"column_names": {"note": "remark"}})]:
        assert_said(ferry.command("adopt", status=2), advice)
        ferry.configure_table("t", **settings)
    assert_said(ferry.command("adopt"), "1 missing")
    types = clickhouse.column_types(pipe.table)

    def check(expected):
        ferry.once()
        assert rows_of(clickhouse, pipe.table, "id, remark", "FINAL WHERE gone = 0") == expected
        assert clickhouse.column_types(pipe.table).items() >= types.items()
        assert "_version" not in clickhouse.query(f"SELECT * FROM {pipe.table}").columns
        return clickhouse.value(f"SELECT min({VERSION}) FROM {pipe.table} FINAL WHERE id = 2")

    source.run("DELETE FROM t WHERE id = 1", "ALTER TABLE t ADD extra text",
               "UPDATE t SET note = 2 WHERE id = 2")
    streamed = check([(2, 2), (3, 1)])
    source.run("ALTER TABLE t ALTER note TYPE text")
    types["remark"] = "String"
    swapped = check([(2, "2"), (3, "1")])
    ferry.command("resync", "--retype")
    ferry.command("remove", "--yes")
    assert 10**18 < streamed < swapped < check([(2, "2"), (3, "1")])


def test_a_chosen_type_stays_until_the_sources_outgrows_it(ferry, source, pipe, clickhouse):
    source.run("ALTER TABLE t ADD chosen numeric, ADD bounded numeric(4,2)")
    pipe.create("id Int32, chosen Decimal(9, 1), bounded Decimal(4, 2), old String")
    clickhouse.run(f"ALTER TABLE {pipe.table} ADD COLUMN v Int32")
    names = list(clickhouse.column_types(pipe.table))
    assert_said(ferry.command("adopt"), '"chosen"', "stays")
    with pytest.raises(ClickHouseError, match="walferry_has_taken_over"):
        pipe.stream("id", "1")
    source.run("ALTER TABLE t ALTER bounded TYPE numeric", "UPDATE t SET bounded = 1000.125",
               "ALTER TABLE t ALTER v TYPE text")
    ferry.once()
    assert clickhouse.column_types(pipe.table)["chosen"] == "Decimal(9, 1)"
    assert clickhouse.query(f"SELECT * FROM {pipe.table}").columns == names
    source.run("ALTER TABLE t ALTER chosen TYPE numeric(20,3)", "UPDATE t SET chosen = 0.125")
    ferry.once()
    assert rows_of(clickhouse, pipe.table, "chosen, bounded") == [(0.125, 1000.125)] * 3


def test_a_kept_row_has_the_pipes_version_after_a_swap(ferry, source, pipe, clickhouse):
    pipe.create("id Int32, v Int32")
    pipe.stream("id", "9")
    version = f"SELECT {VERSION} FROM {pipe.table} {LIVE} AND id = 9"
    before = clickhouse.value(version)
    ferry.configure(delete="ignore")
    ferry.command("adopt")
    source.run("ALTER TABLE t ALTER v TYPE text")
    ferry.once()
    assert clickhouse.column_types(pipe.table)["v"] == "String"
    assert clickhouse.value(version) == before


def test_more_rows_are_mended_than_verify_would_repair(ferry, source, pipe, clickhouse):
    rows = scaled(110_000, 1_000_000)
    source.run("TRUNCATE t", f"INSERT INTO t SELECT g, 1 FROM generate_series(1, {rows}) g")
    pipe.create("id Int32, v Int32")
    pipe.load("id", f"SELECT number + 1 FROM numbers({rows})")
    assert_said(ferry.command("adopt"), f"{rows:,} different")
    assert clickhouse.value(f"SELECT sum(v) FROM {pipe.table} {LIVE}") == rows


@pytest.mark.parametrize("command", [["adopt"], ["run", "--once"]], ids=["adopt", "run"])
@pytest.mark.parametrize("moment", ["EXCHANGE TABLES", "FORMAT Native"])
def test_an_adoption_that_is_killed_loses_nothing(ferry, pipe, clickhouse, clickhouse_proxy, moment,
                                                  command):
    pipe.create("id Int32, v Int32")
    pipe.load("id, v", "VALUES (1, 0), (2, 5), (9, 0)")
    trap = clickhouse_proxy.hold(moment, times=1)
    adopt = ferry.spawn("adopt", "-c", ferry.write_config())
    trap.wait()
    adopt.kill()
    assert rows_of(clickhouse, pipe.table) == [(1, 0), (2, 5), (9, 0)]
    if moment == "EXCHANGE TABLES" and command != ["adopt"]:
        assert_said(ferry.command(*command, status=2), "walferry adopt")
        command = ["adopt"]
    ferry.command(*command)
    assert rows_of(clickhouse, pipe.table) == [(1, 0), (2, 0), (3, 0)]
    # The statement that was held comes late.
    trap.release()
    ferry.once()
    assert rows_of(clickhouse, pipe.table) == [(1, 0), (2, 0), (3, 0)]
    assert "_version" in clickhouse.column_types(pipe.table)


def test_the_way_back_gives_the_pipe_its_table(ferry, source, pipe, clickhouse):
    pipe.create("id Int32, v Int32")
    pipe.load("id", "VALUES (1), (2), (3)")
    fed = ferry.table("fed")
    clickhouse.run(f"CREATE MATERIALIZED VIEW {fed} ENGINE = ReplacingMergeTree({VERSION}) "
                   f"ORDER BY id AS SELECT id, v, {DELETED}, {VERSION} FROM {pipe.table}")
    ferry.command("adopt")
    source.run("UPDATE t SET v = 1 WHERE id = 1")
    ferry.once()

    ferry.command("remove", "--yes")
    clickhouse.run(f"EXCHANGE TABLES {pipe.table} AND {pipe.table}_before_walferry",
                   f"DROP TABLE {pipe.table}_before_walferry", f"DROP VIEW {pipe.table}_current")
    assert source.slots() == [pipe.slot]
    pipe.stream("id, v", "1, 2")
    assert rows_of(clickhouse, pipe.table) == [(1, 2), (2, 0), (3, 0)]
    assert rows_of(clickhouse, fed) == [(1, 2)]


def test_the_pipes_slot_is_dropped_only_when_that_is_asked_for(ferry, source, pipe, clickhouse):
    pipe.create("id Int32, v Int32")
    pipe.resume()
    assert_said(ferry.command("adopt", "--timeout", "1s", status=1), pipe.slot, "pause")
    assert SYNCED in clickhouse.column_types(pipe.table)
    assert "_version" not in clickhouse.column_types(pipe.table)
    pipe.pause()
    assert_said(ferry.command("adopt"), pipe.slot, "WAL")
    assert_said(ferry.command("adopt", "--drop-pipe-slot", status=2), "--pipe-slot")
    assert pipe.slot in source.slots()
    ferry.command("adopt", "--pipe-slot", pipe.slot, "--drop-pipe-slot")
    wait_until(source.slots, [f"walferry_{ferry.name}_src"])


@pytest.mark.parametrize("made, settings, words", [
    ({"engine": "MergeTree"}, {}, ["engine", "name"]),
    ({"columns": "id Int32, v Int32, _peerdb_source_schema String"}, {}, ["unified"]),
    ({"columns": "id Int32, v FixedString(1)"}, {}, ["FixedString", "Int32"]),
    ({"columns": "id Int32"}, {}, ['"v"', "exclude_columns"]),
    ({}, {"exclude_columns": ["v"]}, ["excluded", "first"]),
    ({"columns": "id Int32, w Int32"}, {"exclude_columns": ["v"], "column_names": {"v": "w"}},
     ["excluded", "first"]),
    ({}, {"hash_columns": ["v"]}, ["hashed", "first"]),
    ({}, {"name": "other"}, ["a pipe has", "name ="]),
], ids=["engine", "schemas", "type", "column", "excluded", "renamed", "hashed", "name"])
def test_a_table_that_cannot_be_adopted_is_left_as_it_is(ferry, source, pipe, clickhouse, made,
                                                         settings, words):
    pipe.create(**{"columns": "id Int32, v Int32", **made})
    ferry.config["hash_secret"] = "0123456789abcdef0123456789abcdef"
    ferry.configure_table("t", **settings)
    assert_said(ferry.command("adopt", status=2), *words)
    assert clickhouse.tables(pipe.table.database) == {"t"}
    assert source.slots() == [pipe.slot]
