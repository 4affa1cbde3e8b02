"""A partitioned table is one table."""

import pytest

from tests.integration.helpers import BIG, assert_refused

LOOSE = """CREATE TABLE loose (body text, gone int, v int, id int PRIMARY KEY);
           ALTER TABLE loose DROP gone; INSERT INTO loose (id, v) VALUES (300, 1), (301, 1)"""
ATTACH = "ALTER TABLE logs ATTACH PARTITION loose FOR VALUES FROM (300) TO (400)"

CHANGES = {
    "rows move": ["UPDATE logs SET id = 151 WHERE id = 1", "UPDATE logs SET id = 1 WHERE id = 101"],
    "created": ["CREATE TABLE logs_2 PARTITION OF logs FOR VALUES FROM (200) TO (300); "
                "INSERT INTO logs VALUES (200, 1)"],
    "created, filled and emptied": ["""
        CREATE TABLE logs_2 PARTITION OF logs FOR VALUES FROM (200) TO (300);
        INSERT INTO logs SELECT generate_series(200, 249); TRUNCATE logs_2;
        INSERT INTO logs VALUES (150, 1), (201, 1)"""],
    "attached": [LOOSE, ATTACH, "UPDATE logs SET v = 2 WHERE id = 300"],
    "detached": ["ALTER TABLE logs DETACH PARTITION logs_0"],
    "detached concurrently": ["ALTER TABLE logs DETACH PARTITION logs_1 CONCURRENTLY"],
    "changed while detached": ["""
        ALTER TABLE logs DETACH PARTITION logs_0; DELETE FROM logs_0 WHERE id = 1;
        ALTER TABLE logs ATTACH PARTITION logs_0 FOR VALUES FROM (0) TO (100)"""],
    "attached, written and dropped": [f"{LOOSE}; {ATTACH}", "INSERT INTO logs VALUES (302, 1)",
                                      "DROP TABLE loose"],
    "one truncated": ["TRUNCATE logs_1_even"],
    "all truncated": ["TRUNCATE logs; INSERT INTO logs VALUES (2, 2)"],
    "dropped": ["DROP TABLE logs_1"],
}


@pytest.fixture
def logs(source):
    source.run(f"""
        CREATE TABLE logs (id int PRIMARY KEY, v int, body text) PARTITION BY RANGE (id);
        CREATE TABLE logs_0 PARTITION OF logs FOR VALUES FROM (0) TO (100);
        CREATE TABLE logs_1 PARTITION OF logs FOR VALUES FROM (100) TO (200) PARTITION BY HASH (id);
        CREATE TABLE logs_1_even PARTITION OF logs_1 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
        CREATE TABLE logs_1_odd PARTITION OF logs_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
        INSERT INTO logs SELECT g, 0, CASE WHEN g % 100 < 3 THEN {BIG} END
        FROM generate_series(1, 110) g""")


def change_and_compare(ferry, source, statements):
    source.run(*statements, "UPDATE logs SET v = v + 1 WHERE id % 2 = 0")
    ferry.wait_until_equal("logs")


@pytest.mark.parametrize("statements", CHANGES.values(), ids=CHANGES)
def test_partitions_change_while_walferry_runs(ferry, source, logs, statements):
    ferry.configure(tables=["logs"])
    ferry.follow()
    change_and_compare(ferry, source, statements)


@pytest.mark.parametrize("statements", CHANGES.values(), ids=CHANGES)
def test_partitions_change_while_walferry_is_down(ferry, source, logs, statements):
    ferry.configure(tables=["logs"])
    ferry.once()
    source.run(*statements)
    ferry.once()
    ferry.wait_until_equal("logs", timeout=0)


@pytest.mark.every_destination
def test_a_pattern_takes_the_parent_and_not_its_partitions(ferry, source, logs, destination):
    ferry.follow()
    change_and_compare(ferry, source, CHANGES["created, filled and emptied"])
    change_and_compare(ferry, source, CHANGES["rows move"] + CHANGES["one truncated"])
    assert {name.removesuffix("_current") for name in destination.tables(source.name)} == {"logs"}


@pytest.mark.every_destination
def test_a_publication_of_all_tables_must_send_rows_as_the_parents(ferry, source, logs):
    source.admin("CREATE PUBLICATION everything FOR ALL TABLES")
    ferry.configure(publication="everything", tables=["logs"])
    assert_refused(ferry, "logs", "publish_via_partition_root")
    source.admin("ALTER PUBLICATION everything SET (publish_via_partition_root = true)")
    ferry.follow()
    change_and_compare(ferry, source, CHANGES["created"])
