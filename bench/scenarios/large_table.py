"""Loading ten times the rows must take no more than ten times as long, in bounded memory."""

from dataclasses import replace

from bench import checksum, orders, pgbench
from bench.figures import Baseline, Figure, ratio_at_least
from bench.rig import Rig
from bench.usage import Usage, memory_figure

_GROWTH = 10


def _load_and_verify(rig: Rig, branches: int) -> tuple[Usage, Usage]:
    source = rig.database(f"bank{branches}")
    pgbench.create(source, branches)
    replication = rig.replication(source)
    replication.configure(tables=[f"public.{pgbench.ACCOUNTS}"])
    usage = replication.catch_up()
    checksum.check(source, pgbench.ACCOUNTS, rig.clickhouse,
                   orders.view(replication.table(pgbench.ACCOUNTS)))
    verify = replication.measure("verify")
    # Neither its merges nor its slot's WAL may burden the next load.
    replication.close()
    source.drop_slots()
    return usage, verify


def run(rig: Rig) -> list[Figure]:
    branches = rig.scaled(20, least=1)
    rows = branches * pgbench.ACCOUNTS_PER_BRANCH
    small, _ = _load_and_verify(rig, branches)
    large, verify = _load_and_verify(rig, _GROWTH * branches)
    return [
        Figure(f"Load {_GROWTH * rows:,} rows", large.seconds, "s", ratio_at_least(1),
               Baseline(f"{_GROWTH} × the time of {rows:,}", _GROWTH * small.seconds)),
        memory_figure(max(small.peak_bytes, large.peak_bytes)),
        replace(memory_figure(verify.peak_bytes), name="Peak memory of verify"),
    ]
