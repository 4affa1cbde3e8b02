"""Each scenario measures one thing on servers of its own, and raises if the copy is wrong."""

from collections.abc import Callable

from bench.figures import Results
from bench.rig import Rig
from bench.scenarios import (backlog, bigquery_backlog, bigquery_lag, bigquery_load, fresh_query,
                             idle, keyless, lag, lag_busy, lag_fresh, lag_intervals, lag_quiet,
                             lag_rates, large_rows, large_table, load, many_sources, many_tables,
                             new_tables, pgbench_backlog, reconnect, restart, snapshot, transaction,
                             unified_query, updates, verify)

SCENARIOS: dict[str, Callable[[Rig], Results]] = {
    "load": load.run,
    "backlog": backlog.run,
    "pgbench-backlog": pgbench_backlog.run,
    "keyless-backlog": keyless.run_backlog,
    "recopy": keyless.run_recopy,
    "wide-backlog": large_rows.run_wide,
    "large-values": large_rows.run_large_values,
    "lag-intervals": lag_intervals.run,
    "lag": lag.run,
    "lag-fresh": lag_fresh.run,
    "lag-busy": lag_busy.run,
    "lag-busy-fresh": lag_busy.run_fresh,
    "lag-pgbench": lag_busy.run_pgbench,
    "lag-quiet": lag_quiet.run,
    "fresh-query": fresh_query.run,
    "lag-rates": lag_rates.run,
    "updates": updates.run,
    "snapshot-small": snapshot.run_small,
    "snapshot": snapshot.run,
    "snapshot-large": snapshot.run_large,
    "idle": idle.run,
    "transaction": transaction.run,
    "large-table": large_table.run,
    "many-tables": many_tables.run,
    "new-tables": new_tables.run,
    "reconnect": reconnect.run,
    "restart": restart.run,
    "unified-query": unified_query.run,
    "many-sources": many_sources.run,
    "bigquery-lag": bigquery_lag.run,
    "bigquery-load": bigquery_load.run,
    "bigquery-backlog": bigquery_backlog.run,
    "verify": verify.run,
}
