"""How soon many tables flow again after the connections to two distant servers have dropped."""

from bench.figures import Figure, at_most
from bench.rig import Rig
from bench.tiny_tables import ROUND_TRIP, TinyTables


def run(rig: Rig) -> list[Figure]:
    count = rig.scaled(300, least=3)
    tables = TinyTables(rig, count)
    tables.replication.catch_up()
    proxies = rig.move_away(tables.replication, ROUND_TRIP)
    tables.seconds_until_streaming(tables.replication.start)

    def cut() -> None:
        for proxy in proxies:
            proxy.cut()

    seconds = tables.seconds_until_flowing(cut)
    tables.check()
    return [Figure(f"{count:,} distant tables flow again", seconds, "s", at_most(3))]
