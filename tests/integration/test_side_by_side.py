"""Tables wait side by side, and what is asked about all of them is asked at once."""

import pytest

from tests.integration.counting import NO_WORK, work_on
from tests.integration.helpers import COPY, INSERT_INTO, create_numbers, writing
from tests.support.clickhouse import quote
from tests.support.ferry import Ferry
from tests.support.system import wait_for


def create_tables(source, names):
    source.run("".join(f"CREATE TABLE {name} (id int PRIMARY KEY, v int); "
                       f"INSERT INTO {name} VALUES (1, 0);" for name in names))


def assert_columns_and_rows_arrive(ferry, source):
    for number in range(2):
        source.run(f"ALTER TABLE free ADD c{number} int",
                   f"INSERT INTO free (id, c{number}) VALUES ({10 + number}, 1)")
        ferry.wait_until_equal("free")


def test_locks_on_tables_that_are_not_published_yet_delay_no_other(ferry, source, source_proxy):
    names = [f"t{number}" for number in range(20)]
    create_numbers(source, "free")
    ferry.follow()
    with source.connect() as migration:
        source_proxy.stall()
        create_tables(source, names)
        with migration.transaction():
            migration.execute(f"LOCK {', '.join(names)}")
            source_proxy.resume()
            assert_columns_and_rows_arrive(ferry, source)
            create_numbers(source, "unlocked")
            ferry.wait_until_equal("unlocked")
            assert source.published() == {"public.free", "public.unlocked"}
    for name in names:
        ferry.wait_until_equal(name)
    assert work_on(ferry, "free").loads == 1


# The table that waits, and what makes it send a statement.
SLOW_CHANGES = {
    "alter": ("slow", "ALTER TABLE slow ADD w int; UPDATE slow SET w = 1"),
    "view": ("slow", "TRUNCATE slow"),
    "insert": ("slow", "UPDATE slow SET v = 1"),
    "swap": ("slow", "ALTER TABLE slow ALTER v TYPE text"),
    "create": ("slow_too", "CREATE TABLE slow_too (id int PRIMARY KEY)"),
}


@pytest.mark.parametrize("table, change", SLOW_CHANGES.values(), ids=SLOW_CHANGES)
def test_a_statement_that_hangs_in_the_destination_delays_no_other_table(
        ferry, source, clickhouse_proxy, table, change):
    create_numbers(source, "free")
    create_numbers(source, "slow")
    ferry.config["destination"]["timeout"] = "1h"
    ferry.follow()
    hanging = clickhouse_proxy.hold(quote(*ferry.table(table)).removesuffix("`"))
    source.run(change)
    hanging.wait()
    assert_columns_and_rows_arrive(ferry, source)
    hanging.release()
    ferry.wait_until_equal(table)
    assert work_on(ferry, "free").loads == 1


@pytest.mark.parametrize("event", ["reconnection", "restart"])
def test_the_statements_of_a_new_session_do_not_grow_with_the_tables(
        ferry, source, source_proxy, clickhouse_proxy, event):
    added = [f"t{number}" for number in range(40)]

    def change_and_wait():
        source.run("UPDATE t SET v = v + 1")
        ferry.wait_until_equal("t")
        wait_for(lambda: {table["state"] for table in ferry.status()["tables"]} == {"streaming"},
                 "every table to stream")

    def count_statements():
        usual = ferry.config["stream"]
        ferry.once()
        # What is sent by the clock would be counted too.
        ferry.config["stream"] = {"checkpoint_interval": "1h", "catalog_interval": "1h"}
        if event == "reconnection":
            ferry.start()
            change_and_wait()
        counters = [source_proxy.count(""), clickhouse_proxy.count("")]
        if event == "reconnection":
            source_proxy.cut()
        else:
            ferry.start()
        change_and_wait()
        assert work_on(ferry, "t") == NO_WORK
        ferry.stop()
        ferry.config["stream"] = usual
        return [counter.seen for counter in counters]

    create_numbers(source)
    with_few = count_statements()
    create_tables(source, added)
    with_many = count_statements()
    assert all(many - few < len(added) * 0.75 for few, many in zip(with_few, with_many)), (
        f"to PostgreSQL and ClickHouse: {with_few} for one table, and then {with_many}")


def test_new_tables_are_made_and_loaded_side_by_side(ferry, source, source_proxy, clickhouse_proxy):
    names = [f"t{number}" for number in range(8)]
    create_tables(source, names)
    steps = [clickhouse_proxy.hold(f"CREATE TABLE IF NOT EXISTS `{source.name}`."),
             source_proxy.hold(COPY)]
    ferry.config["destination"]["timeout"] = "1h"
    ferry.start()
    for step in steps:
        step.wait(4)
        step.release()
    for name in names:
        ferry.wait_until_equal(name)


def pile_up_parts(clickhouse, table):
    """Enough for the slowest pace, a fortieth. Their rows are below the floor, and so unseen."""
    clickhouse.run(f"SYSTEM STOP MERGES {quote(*table)}",
                   f"INSERT INTO {quote(*table)} (id, _version) SELECT 1, 0 FROM numbers(640) "
                   "SETTINGS max_block_size = 1, min_insert_block_size_rows = 0, "
                   "min_insert_block_size_bytes = 0, insert_deduplicate = 0")


def test_a_table_with_many_parts_slows_only_itself(ferry, source, clickhouse, clickhouse_proxy):
    create_tables(source, ["calm", "crowded"])
    ferry.config["destination"]["inserts_per_second"] = 20
    ferry.once()
    pile_up_parts(clickhouse, ferry.table("crowded"))
    ferry.start()
    wait_for(lambda: ferry.report()["destination"]["active_parts"] > 600, "the parts to be seen")
    calm, crowded = (clickhouse_proxy.count(INSERT_INTO.format(ferry.table(name)))
                     for name in ("calm", "crowded"))
    with writing(source, "UPDATE calm SET v = {n}; UPDATE crowded SET v = {n}"):
        wait_for(lambda: calm.seen >= 50 or crowded.seen >= 25, "inserts")
    assert crowded.seen < 25
    ferry.wait_until_equal("calm")
    ferry.wait_until_equal("crowded")


def test_the_parts_of_another_configuration_slow_nothing(ferry, source, postgres, clickhouse,
                                                         clickhouse_proxy, folder, cleanup):
    (folder / "other").mkdir()
    other = Ferry(postgres, clickhouse, folder / "other")
    cleanup.callback(other.close)
    create_tables(other.add_source("src"), ["crowded"])
    other.once()
    pile_up_parts(clickhouse, other.table("crowded"))

    create_numbers(source)
    # After a burst of eight a write waits 2 s; at the slowest pace, longer than the test does.
    ferry.config["destination"]["inserts_per_second"] = 0.5
    looks = clickhouse_proxy.count("system.parts")
    ferry.follow()
    wait_for(lambda: looks.seen, "the parts to be counted")
    for value in range(1, 11):
        source.run(f"UPDATE t SET v = {value}")
        ferry.wait_until_equal("t")
