"""A writer that commits on a fixed schedule, whatever becomes of its rows."""

import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from psycopg.pq import ExecStatus

from bench import orders
from tests.support.postgres import Connection, Database

# Time to hand every session its loop before the first commit is due.
_HEAD_START = 0.5
# Seconds by which a writer may overrun its schedule.
_LATEST_END = 2.0


@dataclass(frozen=True)
class Traffic:
    """What each source is given: orders whose `created_at` is taken just before the commit."""

    commits_per_second: int
    seconds: int
    rows_per_commit: int = 1
    after_id: int = 0

    @property
    def commits(self) -> int:
        return self.commits_per_second * self.seconds

    @property
    def rows(self) -> int:
        return self.commits * self.rows_per_commit

    def statement(self) -> str:
        """What is done in the commit number `turn`, from 1."""
        last = f"{self.after_id} + turn * {self.rows_per_commit}"
        return orders.insert(f"{last} - {self.rows_per_commit - 1}", last, "clock_timestamp()")


@dataclass
class Pace:
    """The seconds that the schedule has, and those that the slowest writer took."""

    planned: float
    taken: float = 0

    def check(self) -> None:
        """Figures from a writer that fell behind would be for an easier rate."""
        if self.taken > self.planned + _LATEST_END:
            raise RuntimeError(f"the writer took {self.taken:.1f} s for the rows of "
                               f"{self.planned:g} s: this machine cannot keep its rate")


def _loop(traffic: Traffic, start: float) -> str:
    # It runs inside the server, which costs far less than a client for each database.
    return f"""
        DO $$ BEGIN
            FOR turn IN 1..{traffic.commits} LOOP
                PERFORM pg_sleep_until(
                    to_timestamp({start} + (turn - 1)::float8 / {traffic.commits_per_second}));
                {traffic.statement()};
                COMMIT;
            END LOOP;
            PERFORM set_config('bench.ended', extract(epoch FROM clock_timestamp())::text, false);
        END $$"""


def _wait_for_end(session: Connection) -> float:
    """Returns the time of the last commit."""
    while result := session.pgconn.get_result():
        if result.status != ExecStatus.COMMAND_OK:
            raise RuntimeError(f"the writer failed: {result.error_message.decode()}")
    [(ended,)] = session.execute("SHOW bench.ended").fetchall()
    return float(ended)


@contextmanager
def writing(databases: Sequence[Database], traffic: Traffic) -> Iterator[Pace]:
    """Writes meanwhile, and waits for the last commit. Only then is the pace known.

    The databases commit at the same moments, and so share WAL flushes. Every flush wakes the
    senders of all of them, which separate servers would not suffer.
    """
    pace = Pace(traffic.seconds)
    with ExitStack() as stack:
        sessions = [stack.enter_context(closing(database.connect())) for database in databases]
        start = time.time() + _HEAD_START
        for session in sessions:
            session.pgconn.send_query(_loop(traffic, start).encode())
        time.sleep(max(0, start - time.time()))
        yield pace
        time.sleep(max(0, start + traffic.seconds - time.time()))
        pace.taken = max(map(_wait_for_end, sessions)) - start
