"""Lag and merges with `fresh = true`."""

from bench import trickle
from bench.figures import Figure, Results, at_most, times_at_most
from bench.rig import Rig


def run(rig: Rig) -> Results:
    [measured] = trickle.measure(rig, [trickle.FRESH], rig.seconds(60))
    return [Figure("Median lag at 20 rows/s", measured.median, "ms", at_most(25)),
            *measured.figures("at 20 rows/s", trickle.baseline(rig), median=times_at_most(1.5),
                              p99=at_most(100), merges=at_most(5)), measured.reading()]
