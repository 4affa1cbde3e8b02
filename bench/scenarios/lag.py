"""From a commit to its row in the `_current` view, and the work that this freshness costs."""

from bench import trickle
from bench.figures import Results, at_most
from bench.rig import Rig


def run(rig: Rig) -> Results:
    [measured] = trickle.measure(rig, [trickle.DEFAULTS], rig.seconds(60))
    return [*measured.figures("at 20 rows/s", trickle.baseline(rig), median=at_most(150),
                              p99=at_most(500), merges=at_most(50)), measured.reading()]
