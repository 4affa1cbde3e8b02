"""ClickHouse with `fresh = true`, as one more destination for the shared tests."""
