"""Changes that came and went between two looks at the catalog, and left only traces."""

import pytest

from tests.integration.helpers import create_numbers

PARTITION = "CREATE TABLE t2 PARTITION OF t FOR VALUES FROM (10) TO (20)"


@pytest.mark.parametrize("statements", [
    ["ALTER TABLE t ADD c int", "UPDATE t SET c = 7", "ALTER TABLE t DROP c",
     "ALTER TABLE t ADD c int"],
    ["ALTER TABLE t RENAME v TO c", "UPDATE t SET c = 7", "ALTER TABLE t DROP c",
     "ALTER TABLE t ADD c int"],
], ids=["added", "renamed"])
def test_a_new_column_does_not_get_a_dropped_namesakes_values(ferry, source, statements):
    create_numbers(source)
    ferry.once()
    source.run(*statements)
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_a_column_filled_just_before_the_load_begins(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.config["stream"]["catalog_interval"] = "1m"
    creation = clickhouse_proxy.hold("CREATE VIEW IF NOT EXISTS", times=1)
    process = ferry.spawn("run", "--once", "-c", ferry.write_config())
    creation.wait()
    source.run("ALTER TABLE t ADD c int", "UPDATE t SET c = 7")
    creation.release()
    assert process.wait() == 0
    assert ferry.rows("t") == [(1, 0, 7), (2, 0, 7), (3, 0, 7)]


@pytest.mark.parametrize("removal, reloads", [
    (["TRUNCATE t2"], False),
    (["ALTER TABLE t DETACH PARTITION t2", "DELETE FROM t2",
      "ALTER TABLE t ATTACH PARTITION t2 FOR VALUES FROM (10) TO (20)"], False),
    ([], False),
], ids=["truncated", "emptied while detached", "left alone"])
def test_a_new_partition_keeps_only_the_rows_that_it_has(ferry, source, removal, reloads):
    source.run("CREATE TABLE t (id int PRIMARY KEY) PARTITION BY RANGE (id)",
               "CREATE TABLE t1 PARTITION OF t FOR VALUES FROM (0) TO (10)",
               "INSERT INTO t VALUES (1)")
    ferry.once()
    source.run(PARTITION, "INSERT INTO t VALUES (11), (12)", *removal)
    assert ("reloading" in ferry.once()) == reloads
    ferry.wait_until_equal("t", timeout=0)


def test_stream_only_skips_no_change_while_its_tables_are_made(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.configure(mode="stream_only")
    outage = clickhouse_proxy.answer("CREATE VIEW IF NOT EXISTS", 503, "away")
    ferry.start().wait_for_log("not ready")
    source.run("INSERT INTO t VALUES (10, 1)")
    outage.release()
    ferry.wait_until_equal("t", "SELECT * FROM t WHERE id = 10")


@pytest.mark.every_destination
def test_stream_only_does_not_swap_a_full_table_for_an_empty_one(ferry, source):
    create_numbers(source)
    ferry.once()
    source.drop_slots()
    source.run("ALTER TABLE t ADD c int")
    ferry.config["destination"]["state_database"] += "_lost"
    ferry.configure(mode="stream_only")
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)
