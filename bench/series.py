"""The names of the series and of their columns, which the scenarios and the plots share."""

from collections.abc import Sequence

from bench.poller import percentile

LAG_BY_SETTING = "lag-by-setting"
LAG_BY_RATE = "lag-by-rate"
OLD_VERSIONS = "old-versions"

MINIMUM, MEDIAN, P95, MAXIMUM = "Minimum, ms", "Median, ms", "p95, ms", "Maximum, ms"
ACTIVE_PARTS, MERGES = "Active parts", "Merges a minute"
CPU = "ClickHouse, % of a core"
WRITTEN = "Written, rows/s"
IN_CURRENT = "In `_current`, %"
RAW_STREAMED, RAW_LOADED = "Raw table, recent rows, %", "Raw table, loaded rows, %"


def spread(lags: Sequence[float]) -> dict[str, float]:
    return {MINIMUM: min(lags), MEDIAN: percentile(lags, 50), P95: percentile(lags, 95),
            MAXIMUM: max(lags)}
