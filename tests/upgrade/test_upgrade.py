"""The present build takes over from each release, with no reload and no difference."""

import pytest

from tests.bigquery.helpers import billed_columns
from tests.support.system import wait_for
from tests.upgrade import shop
from tests.upgrade.replication import ON_RECORDED_VERSIONS, RELEASES, loads_in

pytestmark = ON_RECORDED_VERSIONS


@pytest.mark.parametrize("kind", shop.KINDS)
@pytest.mark.parametrize("release", sorted(RELEASES.iterdir()), ids=lambda path: path.name)
def test_the_work_goes_on_where_a_release_left_it(left_by, release, kind):
    ferry = left_by(release, shop, kind)
    assert shop.has_ddl_pending(ferry)
    rows_left = shop.rows_left_to_load(ferry)
    assert 0 < rows_left < ferry.sources["eu"].value("SELECT count(*) FROM events")
    just_the_rest_of_the_load = {"events": (0, rows_left)}

    ferry.start()
    shop.assert_copied(ferry)
    assert loads_in(ferry.wait_until_streaming()) == just_the_rest_of_the_load
    assert ferry.verify() == shop.REPLICAS

    shop.change_after_the_upgrade(ferry)
    shop.assert_copied(ferry)
    assert loads_in(ferry.wait_until_streaming()) == just_the_rest_of_the_load

    if kind == "bigquery":
        stand_in = ferry.destination.stand_in
        wait_for(lambda: billed_columns(stand_in, ferry.table("orders", "eu"), "SUM(total)")
                 == [["total"]], "the view to lose its filter")

    # Now the state is the present build's own, over tables that the release made.
    ferry.stop()
    ferry.start()
    assert loads_in(ferry.wait_until_streaming()) == {}
