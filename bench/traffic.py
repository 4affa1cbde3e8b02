"""A fixed-rate writer, and a poller that knows nothing of its pace. Both use the system clock."""

import http.client
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

from psycopg.pq import ExecStatus

from bench import orders
from tests.support.clickhouse import ClickHouse, ClickHouseError
from tests.support.postgres import Connection, Database
from tests.support.system import LOOPBACK, PATIENCE

# Time to hand every session its loop before the first commit is due.
_HEAD_START = 0.5
# Seconds by which a writer may overrun its schedule.
_LATEST_END = 2.0


@dataclass(frozen=True)
class Traffic:
    """What each source is given: new orders whose `created_at` is taken just before the commit."""

    commits_per_second: int
    seconds: int
    rows_per_commit: int = 1
    after_id: int = 0

    @property
    def rows(self) -> int:
        return self.commits_per_second * self.seconds * self.rows_per_commit


def _loop(traffic: Traffic, start: float) -> str:
    # It runs inside the server, which costs far less than a client for each database.
    last = f"{traffic.after_id} + turn * {traffic.rows_per_commit}"
    insert = orders.insert(f"{last} - {traffic.rows_per_commit - 1}", last, "clock_timestamp()")
    return f"""
        DO $$ BEGIN
            FOR turn IN 1..{traffic.commits_per_second * traffic.seconds} LOOP
                PERFORM pg_sleep_until(
                    to_timestamp({start} + (turn - 1)::float8 / {traffic.commits_per_second}));
                {insert};
                COMMIT;
            END LOOP;
        END $$"""


def _finish(session: Connection) -> None:
    while result := session.pgconn.get_result():
        if result.status != ExecStatus.COMMAND_OK:
            raise RuntimeError(f"the writer failed: {result.error_message.decode()}")


@contextmanager
def writing(databases: Sequence[Database], traffic: Traffic) -> Iterator[None]:
    """Writes meanwhile, and waits for the last commit.

    The databases commit at the same moments, and so share WAL flushes. Every flush wakes the
    senders of all of them, which separate servers would not suffer.
    """
    with ExitStack() as stack:
        sessions = [stack.enter_context(closing(database.connect())) for database in databases]
        start = time.time() + _HEAD_START
        for session in sessions:
            session.pgconn.send_query(_loop(traffic, start).encode())
        time.sleep(max(0, start - time.time()))
        yield
        time.sleep(max(0, start + traffic.seconds - time.time()))
        for session in sessions:
            _finish(session)


def check_rate(database: Database, traffic: Traffic) -> None:
    """Figures from a writer that fell behind would be for an easier rate."""
    took = database.value("SELECT max(created_at) - min(created_at) FROM orders WHERE id > %s",
                          traffic.after_id).total_seconds()
    if took > traffic.seconds + _LATEST_END:
        raise RuntimeError(f"the writer took {took:.1f} s for the rows of {traffic.seconds} s: "
                           "this machine cannot keep its rate")


def poll_lags(clickhouse: ClickHouse, view: str, traffic: Traffic, *, pause: float,
              check: Callable[[], None], sources: int = 1) -> list[float]:
    """For each written row, the milliseconds until the first answer from `view` that held it.

    `check` raises when there is no point in waiting on.
    """
    lags: list[float] = []
    # Every source's rows up to this id have been seen; `seen` has the sources of later ones.
    complete = traffic.after_id
    seen: dict[int, set[str]] = {}
    source = "record_source" if sources > 1 else "0"
    deadline = time.monotonic() + traffic.seconds + PATIENCE
    with closing(http.client.HTTPConnection(LOOPBACK, clickhouse.http_port, PATIENCE)) as server:
        while complete < traffic.after_id + traffic.rows:
            check()
            if time.monotonic() > deadline:
                raise orders.WrongData(f"order {complete + 1} never arrived in {view}")
            time.sleep(pause)
            lines = _ask(server, f"SELECT id, {source}, toUnixTimestamp64Micro(created_at) "
                                 f"FROM {view} WHERE id > {complete} FORMAT TSV")
            now = time.time()
            for order, origin, micros in map(str.split, lines):
                origins = seen.setdefault(int(order), set())
                if origin not in origins:
                    origins.add(origin)
                    lags.append(now * 1e3 - int(micros) / 1e3)
            while len(seen.get(complete + 1, ())) == sources:
                complete += 1
                del seen[complete]
    return lags


def _ask(server: http.client.HTTPConnection, query: str) -> list[str]:
    server.request("POST", "/", query.encode())
    reply = server.getresponse()
    body = reply.read().decode()
    if reply.status != 200:
        raise ClickHouseError(body)
    return body.splitlines()


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
