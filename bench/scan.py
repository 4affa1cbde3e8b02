"""A reader's query that scans every order."""

import time

from tests.support.clickhouse import ClickHouse


def milliseconds(clickhouse: ClickHouse, orders: str) -> float:
    """`orders` is the text after FROM."""
    started = time.monotonic()
    clickhouse.run(f"SELECT status, count(), sum(amount) FROM {orders} GROUP BY status")
    return (time.monotonic() - started) * 1e3
