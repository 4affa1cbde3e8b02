"""How soon a new process streams thousands of tables that an earlier one has loaded."""

from bench.figures import Figure, at_most
from bench.rig import Rig
from bench.tiny_tables import TinyTables


def run(rig: Rig) -> list[Figure]:
    count = rig.scaled(2000, least=3)
    tables = TinyTables(rig, count)
    tables.replication.catch_up()

    seconds = tables.seconds_until_flowing(tables.replication.start)
    tables.check()
    return [Figure(f"Restart with {count:,} tables", seconds, "s", at_most(3))]
