"""A first start with many tiny tables, far from both servers."""

from bench.figures import Figure, at_most
from bench.rig import Rig
from bench.tiny_tables import ROUND_TRIP, TinyTables


def run(rig: Rig) -> list[Figure]:
    count = rig.scaled(200, least=3)
    tables = TinyTables(rig, count)
    rig.move_away(tables.replication, ROUND_TRIP)

    seconds = tables.seconds_until_streaming(tables.replication.start)
    tables.check()
    return [Figure(f"Load {count:,} distant tables", seconds, "s", at_most(30))]
