"""Many tables of one row each, whose cost is all in the statements about them."""

import time
from collections.abc import Callable
from contextlib import suppress

from bench import checksum, orders
from bench.replication import is_streaming
from bench.rig import Rig
from tests.support.system import NotYet

ROUND_TRIP = 0.020
_LONGEST_WAIT = 900
_PAUSE = 0.05


class TinyTables:
    def __init__(self, rig: Rig, count: int) -> None:
        self.source = rig.database("shop")
        self.names = [f"orders_{number}" for number in range(count)]
        for name in self.names:
            orders.create(self.source, name)
            self.source.run(orders.insert(1, 1, table=name))
        self._clickhouse = rig.clickhouse
        self.replication = rig.replication(self.source)

    def seconds_until_streaming(self, event: Callable[[], object]) -> float:
        """From `event` until the status shows every table as streaming."""
        return self._time(event, self._streams)

    def seconds_until_flowing(self, event: Callable[[], object]) -> float:
        """The same, and until rows that are committed just after `event` can be read.

        They go to three tables only, since more would wait for the budget of small writes.
        """
        probed = {self.names[0], self.names[len(self.names) // 2], self.names[-1]}

        def event_and_rows() -> None:
            event()
            self.source.run(*(orders.insert(2, 2, table=name) for name in probed))

        return self._time(event_and_rows, lambda: all(
            self._clickhouse.has_id(self.replication.table(name), 2) for name in probed
        ) and self._streams())

    def check(self) -> None:
        """Every table takes one more change, and is then exact."""
        self.source.run(*(orders.insert(3, 3, table=name) for name in self.names))
        self.replication.sync(timeout=_LONGEST_WAIT)
        for name in self.names:
            checksum.check(self.source, name, self._clickhouse,
                           orders.view(self.replication.table(name)))

    def _streams(self) -> bool:
        return is_streaming(self.replication.process, self.replication.config["listen"])

    def _time(self, event: Callable[[], object], is_over: Callable[[], bool]) -> float:
        started = time.monotonic()
        event()
        while time.monotonic() < started + _LONGEST_WAIT:
            self.replication.process.check_running()
            with suppress(NotYet):
                if is_over():
                    return time.monotonic() - started
            time.sleep(_PAUSE)
        raise TimeoutError(f"the tables do not stream after {_LONGEST_WAIT} s")
