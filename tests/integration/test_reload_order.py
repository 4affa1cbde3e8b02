"""While a table is reloaded, readers never see a change and miss an earlier one."""

import pytest

from tests.integration.helpers import create_numbers, writing
from tests.support.system import wait_for

pytestmark = pytest.mark.every_destination

CAUSES = {
    "resync": None,
    "a rewrite": "ALTER TABLE t ALTER v TYPE int USING v + 0",
    "an enum label": "ALTER TYPE mood RENAME VALUE 'sad' TO 'low'",
}


def keys(ferry):
    return [row[0] for row in ferry.rows("t")]


@pytest.mark.parametrize("cause", CAUSES.values(), ids=CAUSES)
def test_earlier_changes_show_while_the_load_waits(ferry, source, cause):
    create_numbers(source)
    source.run("CREATE TYPE mood AS ENUM ('sad')", "ALTER TABLE t ADD mood mood")
    ferry.once()
    source.run("INSERT INTO t VALUES (4, 0, 'sad')")
    if cause:
        source.run(cause)
    else:
        ferry.command("resync", "t")

    with source.connect() as idle, idle.transaction():
        idle.execute("UPDATE t SET v = 1 WHERE id = 1")
        for key in (5, 7):
            source.run(f"INSERT INTO t VALUES ({key})")
            ferry.start()
            wait_for(lambda: ferry.status()["state"] == "running", "the stream")
            source.run(f"INSERT INTO t VALUES ({key + 1})")
            wait_for(lambda: key + 1 in keys(ferry), "the later row")
            assert keys(ferry) == list(range(1, key + 2))
            ferry.kill()
    ferry.once()
    ferry.wait_until_equal("t", timeout=0)


def test_no_row_is_missing_during_resyncs_under_writes(ferry, source):
    create_numbers(source, rows=0)
    ferry.follow()

    def has_reloaded(times):
        seen = keys(ferry)
        assert seen == list(range(1, len(seen) + 1))
        [table] = ferry.status()["tables"]
        return table["loads"] > times and table["state"] == "streaming"

    with writing(source, "INSERT INTO t VALUES ({n})"):
        for times in range(1, 4):
            ferry.command("resync", "t")
            wait_for(lambda: has_reloaded(times), "the reload")
    ferry.wait_until_equal("t")
