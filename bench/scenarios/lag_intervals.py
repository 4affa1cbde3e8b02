"""Lag and merges at fixed values of `sync_interval`."""

from bench import trickle
from bench.figures import Results
from bench.rig import Rig

_INTERVALS = (60, 30, 10, 1)


def run(rig: Rig) -> Results:
    # Every interval fits a whole number of times, or early rows would outnumber late ones.
    full_window = max(_INTERVALS)
    seconds = rig.seconds(full_window)
    milliseconds = [round(1000 * interval * min(1, seconds / full_window))
                    for interval in _INTERVALS]
    settings = [trickle.Setting(f"{each / 1000:g} s", {"sync_interval": f"{each}ms"}, each / 1000)
                for each in milliseconds]
    return [measured.reading() for measured in trickle.measure(rig, settings, seconds)]
