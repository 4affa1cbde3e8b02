"""Lag and merges with `fresh = true`."""

from bench import trickle
from bench.figures import Results, at_most
from bench.rig import Rig
from bench.usage import memory_figure


def run(rig: Rig) -> Results:
    [measured] = trickle.measure(rig, [trickle.Setting("fresh", {"fresh": True})], rig.seconds(60))
    return [*measured.figures(median=at_most(25), p99=at_most(100), merges=at_most(5)),
            memory_figure(measured.peak_bytes), measured.reading()]
