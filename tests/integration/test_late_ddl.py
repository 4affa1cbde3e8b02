"""A statement that timed out, or whose process was killed, takes effect later."""

from functools import partial

import pytest

from tests.integration.helpers import create_numbers, line_with, scaled
from tests.support.destination import TableName
from tests.support.system import wait_for

# The statement in ClickHouse, and round n of a change in the source that leads to it.
CHANGES = {
    "ADD COLUMN": "ADD new{n} int DEFAULT {n}",
    "RENAME COLUMN": "RENAME c{n} TO new{n}",
    "DROP COLUMN": "DROP c{n}",
    "RENAME TABLE": "RENAME TO t{n}",
    "CREATE VIEW": "RENAME c{n} TO new{n}",
    "EXCHANGE TABLES": "RENAME c{n} TO new{n}",
}
MOST_ROUNDS = 40


@pytest.fixture
def arrive_late(ferry, source, clickhouse_proxy):
    """Plays round n: `statement` arrives just before the next process's request `before`, of which
    the first n pass. Returns whether there was such a request.
    """
    columns = ", ".join(f"c{n} int DEFAULT {n}" for n in range(MOST_ROUNDS))
    source.run(f"CREATE TABLE t (id int PRIMARY KEY, {columns})", "INSERT INTO t VALUES (-1)")
    # Checkpoints, which come at any time, then do not name the database.
    ferry.config["name"] = ferry.name.replace("t", "x")
    ferry.once()

    def table():
        return source.value("SELECT relname FROM pg_stat_user_tables")

    def play(statement, before, n=0):
        late = clickhouse_proxy.hold(statement, times=1)
        source.run(f"ALTER TABLE {table()} {CHANGES[statement].format(n=n)}")
        source.run(f"INSERT INTO {table()} VALUES ({n})")
        ferry.start()
        late.wait()
        ferry.kill()

        def deliver():
            late.release()
            wait_for(lambda: clickhouse_proxy.lost_replies > n, "the late statement to end")

        moment = clickhouse_proxy.precede(before, deliver, skip=n)
        assert "loading into" not in ferry.once()
        moment.release()
        deliver()
        ferry.wait_until_equal(table(), timeout=0)
        return moment.caught == 1

    return play


@pytest.mark.parametrize("statement",
                         ["ADD COLUMN", "RENAME COLUMN", "DROP COLUMN", "RENAME TABLE"])
def test_just_before_its_repetition(arrive_late, statement):
    assert arrive_late(statement, before=statement)


@pytest.mark.parametrize("destination", scaled(["clickhouse"], ["clickhouse", "fresh"]),
                         indirect=True)
@pytest.mark.parametrize("statement", scaled(["RENAME TABLE"], CHANGES))
def test_before_each_request_in_turn(arrive_late, source, statement):
    requests = next(n for n in range(MOST_ROUNDS) if not arrive_late(statement, source.name, n))
    assert requests > 5


def deliver_swap(held, proxy):
    held.release()
    wait_for(lambda: proxy.lost_replies, "the late swap to end")


def test_no_row_is_written_while_a_swap_may_yet_arrive(ferry, source, source_proxy,
                                                       clickhouse_proxy):
    source.run("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL) PARTITION BY LIST (id)",
               "CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1, 2)", "INSERT INTO t VALUES (1, 1)")
    ferry.once()
    ferry.config["destination"]["timeout"] = "2s"
    ferry.start()
    late = clickhouse_proxy.hold("EXCHANGE TABLES", times=1)
    retries = clickhouse_proxy.answer("EXCHANGE TABLES", 503, "")
    # The new table has another order, but its rows would fit the old one.
    source.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)")
    late.wait()

    deliver = partial(deliver_swap, late, clickhouse_proxy)
    # After the swap, this name is that of the old table.
    insert = clickhouse_proxy.precede(f"INSERT INTO `{source.name}`.`_walferry_", deliver)
    # Should the partition's load begin before the next try, a writer has time to get in.
    load = source_proxy.hold("WITH locks AS")
    source.run("INSERT INTO t VALUES (2, 2)", "CREATE TABLE t3 PARTITION OF t FOR VALUES IN (3)")
    wait_for(lambda: retries.caught >= 3 or insert.caught, "the swap to be tried again")
    retries.release()
    load.release()
    ferry.sync()
    deliver()
    ferry.wait_until_equal("t")


def test_a_swap_that_arrives_after_a_later_try_was_refused_takes_no_rows(
        ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.config["destination"]["timeout"] = "2s"
    ferry.follow()
    late = clickhouse_proxy.hold("EXCHANGE TABLES", times=1)
    refusals = clickhouse_proxy.answer("EXCHANGE TABLES", 500, "Code: 497. DB::Exception: Denied")
    # The new table has another order, but its rows would fit the old one.
    source.run("ALTER TABLE t DROP CONSTRAINT t_pkey, ADD PRIMARY KEY (v, id)")
    refusals.wait()

    deliver = partial(deliver_swap, late, clickhouse_proxy)
    insert = clickhouse_proxy.precede(f"INSERT INTO `{source.name}`.`_walferry_", deliver)
    source.run("INSERT INTO t VALUES (4, 4)")
    ferry.sync()
    assert insert.caught
    refusals.release()
    ferry.wait_until_equal("t")
    wait_for(lambda: ferry.destination.tables(source.name) == {"t", "t_current"}, "the cleanup")
    assert ferry.process.log.count("loading into") == 1


@pytest.mark.parametrize("statement, change, next_change", [
    ("DROP COLUMN", "t DROP v", "t ADD v int DEFAULT 7"),
    ("RENAME COLUMN", "t RENAME v TO w", "t RENAME w TO v"),
    ("MODIFY COLUMN", "t ALTER v DROP NOT NULL", "t ALTER v TYPE bigint USING 9000000000"),
    ("RENAME TABLE", "t RENAME TO u", "u RENAME TO t"),
    ("DROP TABLE IF EXISTS `{}`.`t_current`", "t RENAME TO u", "u RENAME TO t"),
], ids=["drop column", "rename column", "modify column", "rename table", "drop view"])
def test_a_statement_that_strikes_a_newer_namesake_is_mended(
        ferry, source, clickhouse_proxy, statement, change, next_change):
    create_numbers(source)
    ferry.once()
    late = clickhouse_proxy.hold(statement.format(source.name), times=1)
    source.run(f"ALTER TABLE {change}")
    ferry.start()
    late.wait()
    ferry.kill()
    ferry.once()
    source.run(f"ALTER TABLE {next_change}")
    ferry.once()
    late.release()
    wait_for(lambda: clickhouse_proxy.lost_replies, "the late statement to end")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_an_eviction_that_arrives_after_the_source_has_returned(
        ferry, clickhouse, clickhouse_proxy):
    for name in ("jp", "us"):
        create_numbers(ferry.add_source(name))
    unified = TableName(f"{ferry.name}_all", "t")
    ferry.config["unified"] = {str(unified): (section := {"table": "t"})}
    ferry.once()
    late = clickhouse_proxy.hold("DELETE WHERE record_source = 'us'", times=1)
    section |= {"sources": ["jp"], "evict": ["us"]}
    ferry.start()
    late.wait()
    ferry.kill()
    del section["sources"], section["evict"]
    ferry.once()
    late.release()
    wait_for(lambda: clickhouse_proxy.lost_replies, "the late request to end")
    wait_for(lambda: not clickhouse.value("SELECT count() FROM system.mutations WHERE NOT is_done "
                                          f"AND database = '{unified.database}'"), "the deletion")
    ferry.once()
    ferry.wait_until_unified(unified, {"jp": "TABLE t", "us": "TABLE t"}, timeout=0)


@pytest.mark.parametrize("restart", [False, True])
def test_an_unanswered_alter_is_finished_before_the_next(ferry, source, clickhouse_proxy, restart):
    create_numbers(source)
    source.run("UPDATE t SET v = id")
    process = ferry.follow()
    unanswered = clickhouse_proxy.drop_reply("RENAME COLUMN")
    refused = clickhouse_proxy.answer("CREATE VIEW", 503, "away")
    source.run("ALTER TABLE t RENAME v TO w", "INSERT INTO t VALUES (4, 4)")
    unanswered.wait()
    process.wait_for_log(line_with("public.t", "trying again"))
    if restart:
        ferry.kill()
    source.run("ALTER TABLE t RENAME w TO x", "INSERT INTO t VALUES (5, 5)")
    if restart:
        process = ferry.start()
    wait_for(lambda: any(table["rows_pulled"] >= 2 for table in ferry.status()["tables"]),
             "both rows to be read")
    refused.release()
    ferry.wait_until_equal("t")
    assert "reloading" not in process.log
