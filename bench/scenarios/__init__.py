"""Each scenario measures one thing on servers of its own, and raises if the copy is wrong."""

from collections.abc import Callable

from bench.figures import Figure
from bench.rig import Rig
from bench.scenarios import (backlog, bigquery_backlog, bigquery_lag, idle, lag, load, many_sources,
                             transaction, unified_query, verify)

SCENARIOS: dict[str, Callable[[Rig], list[Figure]]] = {
    "load": load.run,
    "backlog": backlog.run,
    "lag": lag.run,
    "transaction": transaction.run,
    "idle": idle.run,
    "unified-query": unified_query.run,
    "many-sources": many_sources.run,
    "bigquery-lag": bigquery_lag.run,
    "bigquery-backlog": bigquery_backlog.run,
    "verify": verify.run,
}
