"""Times the arrival of a writer's commits, on the same clock and knowing nothing of its pace."""

import http.client
import math
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field

from bench.checksum import WrongData
from bench.traffic import Traffic
from tests.support.clickhouse import ClickHouse, ClickHouseError
from tests.support.system import LOOPBACK, PATIENCE


@dataclass(frozen=True)
class Lags:
    """Milliseconds from each commit to the first query that saw it, and to that query's answer."""

    to_query: list[float] = field(default_factory=list)
    to_answer: list[float] = field(default_factory=list)


def poll_lags(clickhouse: ClickHouse, view: str, traffic: Traffic, *, check: Callable[[], None],
              least_pause: float = 0, sources: int = 1, patience: float = PATIENCE) -> Lags:
    """Looks in `view` for the last row of each commit. `check` raises if waiting is pointless.

    Each pause is at least a quarter of the query before it, so polling never takes a whole core.
    """
    lags = Lags()
    step = traffic.rows_per_commit
    # Every source's commits up to this id have been seen; `seen` has the sources of later ones.
    complete = traffic.after_id
    seen: dict[int, set[str]] = {}
    source = "record_source" if sources > 1 else "0"
    last_of_commit = f"AND (id - {traffic.after_id}) % {step} = 0" if step > 1 else ""
    deadline = time.monotonic() + patience
    with closing(http.client.HTTPConnection(LOOPBACK, clickhouse.http_port, PATIENCE)) as server:
        while complete < traffic.after_id + traffic.rows:
            check()
            if time.monotonic() > deadline:
                raise WrongData(f"order {complete + step} never arrived in {view}")
            asked = time.time()
            lines = ask(server, f"SELECT id, {source}, toUnixTimestamp64Micro(created_at) "
                                f"FROM {view} WHERE id > {complete} {last_of_commit}")
            answered = time.time()
            for order, origin, micros in map(str.split, lines):
                origins = seen.setdefault(int(order), set())
                if origin not in origins:
                    origins.add(origin)
                    # A slow query can see a commit that was made after it was sent.
                    lags.to_query.append(max(0, asked * 1e3 - int(micros) / 1e3))
                    lags.to_answer.append(answered * 1e3 - int(micros) / 1e3)
            while len(seen.get(complete + step, ())) == sources:
                complete += step
                del seen[complete]
                deadline = time.monotonic() + patience
            time.sleep(max(least_pause, (answered - asked) / 4))
    return lags


def ask(server: http.client.HTTPConnection, query: str) -> list[str]:
    server.request("POST", "/?max_threads=1&default_format=TSV", query.encode())
    reply = server.getresponse()
    body = reply.read().decode()
    if reply.status != 200:
        raise ClickHouseError(body)
    return body.splitlines()


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank."""
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]
