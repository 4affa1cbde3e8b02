"""Real servers, a walferry process and fault injection, for the tests, the demo and the benchmark.

Run from the project's root, as in `from tests.support.postgres import Postgres`. Nothing here
needs pytest.
"""
