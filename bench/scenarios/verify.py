"""`walferry verify` against the load: on a quiet table, and on a damaged copy under pgbench."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median

from bench import orders, parts
from bench.checksum import WrongData
from bench.figures import Baseline, Figure, ratio_at_least
from bench.replication import Replication
from bench.rig import Rig
from bench.usage import Usage, memory_figure
from tests.support.clickhouse import quote
from tests.support.postgres import Database
from tests.support.system import Process

# pgbench keeps off these keys, as a write would mend the damage.
_DAMAGE = [("different", 1), ("extra", -3), ("missing", 2)]
_TRANSACTIONS_PER_SECOND = 200
_ROUNDS = 9
# A load, and the verify after it.
_Round = tuple[Usage, Usage]


@contextmanager
def _pgbench(rig: Rig, source: Database, rows: int) -> Iterator[None]:
    script = rig.folder / "orders.sql"
    script.write_text(f"""
        \\set changed random(10, {rows})
        \\set removed random(10, {rows})
        \\set added random(10, {2 * rows})
        BEGIN;
        UPDATE orders SET amount = amount + 1 WHERE id = :changed;
        DELETE FROM orders WHERE id = :removed;
        {orders.insert(":added", ":added")} ON CONFLICT DO NOTHING;
        COMMIT;""")
    pgbench = Process(
        [rig.postgres.bin / "pgbench", "--no-vacuum", f"--file={script}", "--time=3600",
         f"--rate={_TRANSACTIONS_PER_SECOND}", source.url], rig.folder / "pgbench.log", env={})
    try:
        yield
        pgbench.check_running()
    finally:
        pgbench.kill()


def _damage(rig: Rig, replication: Replication) -> None:
    table = quote(*replication.table("orders"))
    rig.clickhouse.run(
        f"ALTER TABLE {table} UPDATE amount = amount + 1 WHERE id = 1, DELETE WHERE id = 2 "
        "SETTINGS mutations_sync = 1",
        f"INSERT INTO {table} SELECT * REPLACE (-id AS id) FROM "
        f"(SELECT * FROM {table} WHERE id = 3)")


def _verify(replication: Replication, expected: list[tuple[str, int]]) -> Usage:
    usage = replication.measure("verify", "--json", status=1 if expected else 0)
    # The log also holds what went to standard error.
    [report] = [line for line in replication.processes[-1].log.splitlines() if line.startswith("{")]
    [table] = json.loads(report)["tables"]
    found = sorted((entry["kind"], int(entry["key"]["id"])) for entry in table["keys"])
    if found != expected:
        raise WrongData(f"verify should have found {expected}, and found {found}")
    return usage


def _quiet_round(rig: Rig, source: Database) -> _Round:
    replication = rig.replication(source)
    load = replication.catch_up()
    replication.stream()
    parts.wait_for_merges(rig.clickhouse)
    verify = _verify(replication, [])
    replication.close()
    source.drop_slots()
    return load, verify


def _busy_round(rig: Rig, source: Database, rows: int) -> _Round:
    replication = rig.replication(source)
    with _pgbench(rig, source, rows):
        load = replication.catch_up()
        replication.stream()
        _damage(rig, replication)
        parts.wait_for_merges(rig.clickhouse)
        verify = _verify(replication, _DAMAGE)
        replication.measure("verify", "--repair")
        _verify(replication, [])
    replication.sync()
    orders.check(source, rig.clickhouse, orders.view(replication.table("orders")))
    replication.close()
    source.drop_slots()
    return load, verify


def _figure(name: str, baseline: str, rounds: list[_Round]) -> Figure:
    return Figure(name, median(verify.seconds for _, verify in rounds), "s", ratio_at_least(1),
                  Baseline(baseline, median(load.seconds for load, _ in rounds)))


def run(rig: Rig) -> list[Figure]:
    rows = rig.scaled(2_000_000)
    source = rig.source(rows=rows)

    quiet = [_quiet_round(rig, source) for _ in range(_ROUNDS)]
    busy = [_busy_round(rig, source, rows) for _ in range(_ROUNDS)]
    return [
        _figure(f"Verify {rows:,} rows", "the load", quiet),
        _figure("Find 3 faults under pgbench", "the load under pgbench", busy),
        memory_figure(max(verify.peak_bytes for _, verify in quiet + busy)),
    ]
