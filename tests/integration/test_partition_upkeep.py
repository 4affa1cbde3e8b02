"""A change to one partition costs that partition's rows, whatever the size of the others."""

import pytest

from tests.integration.counting import (NO_WORK, create_beacon, settled_work_on, wait_for_a_look,
                                        work_on)
from tests.integration.helpers import INSERT_INTO, LOCK

ROWS = 1000
# How `logs` is partitioned, the bounds of its small partition `leaf`, and those of the others.
LAYOUTS = {
    "range": ("RANGE (id)", "FOR VALUES FROM (1) TO (101)", ["FOR VALUES FROM (101) TO (2000)"]),
    "open range": ("RANGE (id)", "FOR VALUES FROM (MINVALUE) TO (101)", ["DEFAULT"]),
    "range of days": ("RANGE (day)", "FOR VALUES FROM ('2026-01-01') TO ('2026-01-02')",
                      ["FOR VALUES FROM ('2026-01-02') TO (MAXVALUE)"]),
    "range of two columns": ("RANGE (day, id)",
                             "FOR VALUES FROM ('2026-01-01', 0) TO ('2026-01-02', 500)",
                             ["DEFAULT"]),
    "list": ("LIST (shop)", "FOR VALUES IN ('shop 0', 'it''s none')", ["DEFAULT"]),
    "hash": ("HASH (id)", "FOR VALUES WITH (MODULUS 8, REMAINDER 0)",
             [f"FOR VALUES WITH (MODULUS {2 * n}, REMAINDER {n})" for n in (1, 2, 4)]),
    "default": ("RANGE (id)", "DEFAULT", ["FOR VALUES FROM (101) TO (2000)"]),
}


def fill(last=ROWS):
    """Adds those of the rows up to `last` that are not there."""
    return (f"INSERT INTO logs SELECT g, 'shop ' || g % 10, date '2026-01-01' + g % 10 "
            f"FROM generate_series(1, {last}) g ON CONFLICT DO NOTHING")


def create_logs(source, layout):
    method, bounds, others = LAYOUTS[layout]
    source.run("CREATE TABLE logs (id int, shop text, day date, v int, "
               f"PRIMARY KEY (id, shop, day)) PARTITION BY {method}",
               f"CREATE TABLE leaf PARTITION OF logs {bounds}",
               *(f"CREATE TABLE rest_{n} PARTITION OF logs {other}"
                 for n, other in enumerate(others)), fill())


@pytest.fixture(autouse=True)
def beacon(ferry, source):
    create_beacon(source)
    # A partition that is detached is not to be copied as a table of its own.
    ferry.configure(tables=["logs", "beacon"])


def cost_of(ferry, source, *statements):
    before = work_on(ferry, "logs")
    source.run(*statements)
    return settled_work_on(ferry, source, "logs").since(before)


def check_each_kind_of_upkeep(ferry, source, layout, empty=False):
    create_logs(source, layout)
    if empty:
        source.run("TRUNCATE leaf")
    size = source.value("SELECT count(*) FROM leaf")
    assert empty or 0 < size < ROWS / 4
    ferry.follow()
    assert cost_of(ferry, source, "VACUUM FULL leaf").rows_loaded <= size
    assert cost_of(ferry, source, "TRUNCATE leaf").rows_loaded == 0
    if not empty:
        assert cost_of(ferry, source, fill()) == NO_WORK
    assert cost_of(ferry, source, "ALTER TABLE logs DETACH PARTITION leaf") == NO_WORK
    attach = f"ALTER TABLE logs ATTACH PARTITION leaf {LAYOUTS[layout][1]}"
    assert cost_of(ferry, source, attach).rows_loaded == size
    assert cost_of(ferry, source, "DROP TABLE leaf") == NO_WORK


@pytest.mark.parametrize("layout", LAYOUTS)
def test_upkeep_reads_only_that_partition(ferry, source, layout):
    check_each_kind_of_upkeep(ferry, source, layout)


@pytest.mark.parametrize("layout", ["range", "hash"])
def test_upkeep_of_an_empty_partition_reads_nothing(ferry, source, layout):
    check_each_kind_of_upkeep(ferry, source, layout, empty=True)


@pytest.mark.every_destination
@pytest.mark.parametrize("layout", ["range of days", "list", "hash"])
def test_a_partition_that_was_dropped_while_walferry_was_down(ferry, source, layout):
    create_logs(source, layout)
    ferry.once()
    source.run("UPDATE leaf SET v = 1", "DROP TABLE leaf", "UPDATE logs SET v = 2 WHERE id % 7 = 0")
    ferry.start()
    assert settled_work_on(ferry, source, "logs") == NO_WORK


@pytest.mark.parametrize("layout", ["range", "hash"])
def test_the_rows_of_a_dropped_partition_are_deleted_together(ferry, source, clickhouse_proxy,
                                                              layout):
    create_logs(source, layout)
    ferry.follow()
    inserts = clickhouse_proxy.count(INSERT_INTO.format(ferry.table("logs")))
    assert cost_of(ferry, source, "DROP TABLE leaf") == NO_WORK
    assert 0 < inserts.seen <= 3


def test_keys_of_a_dropped_partition_that_come_back_in_another_stay(ferry, source):
    create_logs(source, "open range")
    ferry.follow()
    assert cost_of(ferry, source, f"DROP TABLE leaf; {fill(50)}").rows_loaded <= 100


def test_a_drop_from_one_member_of_a_unified_table_leaves_the_others_rows(ferry, source):
    other = ferry.add_source("other", tables=["logs"])
    create_logs(source, "range")
    create_logs(other, "range")
    unified = ferry.table("all_logs")
    ferry.config["unified"] = {str(unified): {"table": "logs"}}
    ferry.follow()
    assert cost_of(ferry, source, "DROP TABLE leaf") == NO_WORK
    ferry.wait_until_unified(unified, {"src": "TABLE logs", "other": "TABLE logs"})


NEW_PARTITION = "CREATE TABLE late PARTITION OF logs FOR VALUES FROM (2000) TO (3000)"
NEW_ROWS = "INSERT INTO logs SELECT generate_series(2001, 2010), 'shop', '2026-02-01'"


@pytest.mark.parametrize("statement", [
    f"DO $$ BEGIN {NEW_PARTITION}; EXCEPTION WHEN duplicate_table THEN END $$; {NEW_ROWS}",
    f"DO $$ BEGIN {NEW_ROWS}; EXCEPTION WHEN check_violation THEN {NEW_PARTITION}; {NEW_ROWS}; "
    "END $$",
    f"BEGIN; SAVEPOINT a; {NEW_PARTITION}; {NEW_ROWS}; TRUNCATE late; RELEASE a; "
    f"{NEW_ROWS} LIMIT 5; COMMIT",
], ids=["in a block", "in its handler", "emptied in a savepoint"])
def test_a_partition_made_in_a_subtransaction_is_loaded_alone(ferry, source, statement):
    create_logs(source, "range")
    ferry.follow()
    assert cost_of(ferry, source, statement).rows_loaded <= 10


@pytest.mark.every_destination
def test_a_first_load_goes_on_while_partitions_are_dropped(ferry, source, source_proxy):
    days, rows_per_day = 12, 100
    ferry.configure(tables=["public.*"])
    ferry.config["load"]["threads"] = 1
    ferry.follow()
    step = source_proxy.hold(LOCK, skip=3)
    source.run("CREATE TABLE logs (id int PRIMARY KEY) PARTITION BY RANGE (id);" + "".join(
        f"CREATE TABLE day_{day} PARTITION OF logs FOR VALUES FROM ({day * rows_per_day}) "
        f"TO ({(day + 1) * rows_per_day});" for day in range(days))
        + f"INSERT INTO logs SELECT generate_series(0, {days * rows_per_day - 1}); ANALYZE logs")
    # Those at one end have been copied by then, and those at the other have not.
    for day in (0, days - 1, 1):
        step.wait()
        source.run(f"DROP TABLE day_{day}")
        wait_for_a_look(ferry, source)
        held, step = step, source_proxy.hold(LOCK, skip=1)
        held.release()
    step.release()
    work = settled_work_on(ferry, source, "logs")
    assert work.loads == 1 and work.rows_loaded <= days * rows_per_day


def test_rows_from_bounds_that_walferry_never_saw_go_with_their_partition(ferry, source):
    create_logs(source, "range")
    ferry.once()
    source.run("ALTER TABLE logs DETACH PARTITION leaf",
               "ALTER TABLE logs ATTACH PARTITION leaf FOR VALUES FROM (-50) TO (101)",
               "INSERT INTO logs VALUES (-5, 'shop', '2026-01-01')", "DROP TABLE leaf")
    ferry.start()
    assert settled_work_on(ferry, source, "logs") == NO_WORK


def test_a_key_that_comes_back_elsewhere_in_the_sort_order_is_there_once(ferry, source):
    source.run("CREATE TABLE logs (id int PRIMARY KEY, v int NOT NULL) PARTITION BY RANGE (id)",
               "CREATE TABLE leaf PARTITION OF logs FOR VALUES FROM (0) TO (10)",
               "CREATE TABLE rest PARTITION OF logs DEFAULT",
               *(f"ALTER TABLE {name} REPLICA IDENTITY FULL" for name in ("logs", "leaf", "rest")),
               "INSERT INTO logs VALUES (1, 1), (2, 2), (20, 20)")
    ferry.configure_table("logs", order_by=["v", "id"])
    ferry.follow()
    move = "ALTER TABLE logs DETACH PARTITION leaf; INSERT INTO logs SELECT id, 2 FROM leaf"
    assert cost_of(ferry, source, move) == NO_WORK
    assert sorted(ferry.rows("logs")) == [(1, 2), (2, 2), (20, 20)]
