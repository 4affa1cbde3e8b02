"""For the tests that count how much work a change costs."""

from itertools import count
from typing import NamedTuple

from tests.integration.helpers import create_numbers
from tests.support.system import NotYet, wait_for

_COLUMN_NUMBERS = count()


class Work(NamedTuple):
    loads: int
    rows_loaded: int

    def since(self, earlier):
        return Work(self.loads - earlier.loads, self.rows_loaded - earlier.rows_loaded)


NO_WORK = Work(0, 0)


def create_beacon(source):
    """Makes the table that `wait_for_a_look` needs."""
    create_numbers(source, "beacon", rows=1)


def wait_for_a_look(ferry, source):
    """Waits until walferry has looked at the catalog after all that is committed by now.

    A column that no row comes with can only be found that way.
    """
    source.run(f"ALTER TABLE beacon ADD c{next(_COLUMN_NUMBERS)} int")
    ferry.wait_until_equal("beacon")


def work_on(ferry, table):
    """What the running process has done for a table, once that has no load left to do."""
    def streams():
        copies = [each for each in ferry.status()["tables"] if each["table"] == table]
        if {each["state"] for each in copies} != {"streaming"}:
            raise NotYet(f"its status is {copies}")
        return Work(*(sum(each[counter] for each in copies) for counter in Work._fields))

    return wait_for(streams, f"{table} to stream")


def settled_work_on(ferry, source, table):
    """The same, once the copy is exact and all that is committed by now has had its effect."""
    wait_for_a_look(ferry, source)
    ferry.wait_until_equal(table)
    work = work_on(ferry, table)
    # The copy may have been equal by chance, before a load that has ended since.
    ferry.wait_until_equal(table)
    return work
