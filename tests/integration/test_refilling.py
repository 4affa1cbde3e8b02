"""Readers of a table that is emptied and filled in one transaction never find it empty or short."""

import pytest

from tests.integration.counting import NO_WORK, create_beacon, wait_for_a_look, work_on
from tests.integration.helpers import INSERT_INTO, create_numbers
from tests.support.system import wait_for

ROWS = 3000


def refill(source, round_number):
    """Half of the keys are those of the round before."""
    first = round_number * ROWS // 2 + 1
    source.run(f"TRUNCATE t; INSERT INTO t SELECT generate_series({first}, {first + ROWS - 1}), "
               f"{round_number}")


@pytest.fixture(autouse=True)
def tables(ferry, source):
    create_beacon(source)
    create_numbers(source, rows=ROWS)
    ferry.config["destination"]["batch_rows"] = ROWS // 10


@pytest.mark.every_destination
def test_the_old_rows_stay_while_the_new_ones_are_refused(ferry, source, destination):
    ferry.follow()
    with destination.refusing(ferry.table("t")):
        refill(source, 1)
        wait_for_a_look(ferry, source)
        assert destination.count(ferry.table("t")) >= ROWS
        ferry.kill()
        ferry.start()
        wait_for_a_look(ferry, source)
        assert destination.count(ferry.table("t")) >= ROWS
    ferry.wait_until_equal("t")
    assert work_on(ferry, "t") == NO_WORK


def test_the_old_rows_stay_while_only_some_new_ones_are_stored(ferry, source, clickhouse_proxy):
    ferry.follow()
    later_batches = clickhouse_proxy.hold(INSERT_INTO.format(ferry.table("t")), skip=1)
    refill(source, 1)
    later_batches.wait()
    wait_for_a_look(ferry, source)
    assert ferry.destination.count(ferry.table("t")) >= ROWS
    later_batches.release()
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("fresh", [False, True], ids=["plain", "fresh"])
def test_no_read_is_short(ferry, source, clickhouse, fresh):
    if fresh:
        ferry.config["destination"] |= {"fresh": True, "sync_interval": "500ms"}
    ferry.follow()
    before = work_on(ferry, "t")

    def has_only(round_number):
        for _ in range(20):
            [(rows, oldest)] = clickhouse.rows(
                f"SELECT count(), min(v) FROM {source.name}.t_current")
            assert rows >= ROWS
        return oldest == round_number

    for round_number in (1, 3):
        refill(source, round_number)
        refill(source, round_number + 1)
        wait_for(lambda: has_only(round_number + 1), "the old rows to go")
    ferry.wait_until_equal("t")
    assert work_on(ferry, "t") == before
