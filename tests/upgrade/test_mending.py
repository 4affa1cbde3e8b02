"""What a release stored wrongly is mended unasked, and no other table is loaded again."""

import pytest

from tests.support.system import wait_for
from tests.upgrade import mistakes
from tests.upgrade.replication import ON_RECORDED_VERSIONS, RELEASES, loads_in

pytestmark = ON_RECORDED_VERSIONS

# What each copy but `prices` must equal.
COPIES = {
    "vehicles": "TABLE vehicles",
    "users": "SELECT id, name FROM users",
    "cars": "TABLE cars",
    "trucks": "TABLE trucks",
    "staff": "SELECT id, email FROM staff",
    "rates": "TABLE rates",
}


@pytest.mark.parametrize("kind", mistakes.KINDS)
def test_just_the_wrong_tables_are_mended(left_by, kind):
    ferry = left_by(RELEASES / "0.1.0", mistakes, kind)
    assert ferry.rows("prices")[0] == (1, 10)
    assert ferry.rows("vehicles") == [(1, 2)]
    assert ferry.rows("users")[0] == (1, "user 1", "private-ssn-1")

    def assert_copied(yen):
        ferry.wait_until_equal("prices", f"SELECT * FROM (VALUES {yen}) AS prices (id, amount)")
        for table, query in COPIES.items():
            ferry.wait_until_equal(table, query)

    ferry.start()
    assert_copied(yen="(1, 1000), (2, 5), (3, 250)")
    ferry.wait_until_streaming()
    assert ferry.verify() == len(COPIES) + 1

    ferry.sources["jp"].run(
        "UPDATE prices SET amount = 7 WHERE id = 2", "INSERT INTO cars VALUES (6, 4, 7)",
        "UPDATE vehicles SET wheels = wheels + 1", "DELETE FROM trucks WHERE id = 4",
        "UPDATE users SET name = 'renamed' WHERE id = 1")
    assert_copied(yen="(1, 1000), (2, 7), (3, 250)")
    # A column can go without a load.
    assert set(loads_in(ferry.wait_until_streaming())) - {"users"} == {"prices", "vehicles"}
    wait_for(lambda: "private-" not in ferry.dump(), "the excluded values to leave every table")

    ferry.stop()
    ferry.start()
    assert loads_in(ferry.wait_until_streaming()) == {}
