"""From a commit to its row in the `_current` view, and the merges that this freshness costs."""

from bench import trickle
from bench.figures import Results, at_most
from bench.rig import Rig
from bench.usage import memory_figure


def run(rig: Rig) -> Results:
    [measured] = trickle.measure(rig, [trickle.Setting("auto")], rig.seconds(60))
    return [*measured.figures(median=at_most(150), p99=at_most(500), merges=at_most(50)),
            memory_figure(measured.peak_bytes), measured.reading()]
