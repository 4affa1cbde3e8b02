"""Past max_retained_wal the slot is given up, and the tables are loaded again later."""

from tests.integration.helpers import create_numbers, line_with, writing
from tests.support.system import wait_for


def test_the_slot_is_given_up_while_the_destination_is_down(ferry, new_postgres, new_clickhouse):
    # Servers of its own: every database's writes count as retained WAL.
    source = ferry.add_source("src", server=new_postgres(), max_retained_wal="16MiB", tables=["t"])
    destination = ferry.destination = new_clickhouse()
    ferry.config["destination"]["url"] = destination.url
    create_numbers(source)
    process = ferry.follow()
    destination.kill()
    with writing(source, "UPDATE t SET v = {n} WHERE id = 2"):
        source.run("DELETE FROM t WHERE id = 1",
                   "CREATE TABLE noise AS SELECT repeat('x', 500) FROM generate_series(1, 60000)")
        process.wait_for_log(line_with("src", "gave up", "max_retained_wal"))
        assert not source.slots()
        source.run("INSERT INTO t VALUES (4)")
        destination.start()
        wait_for(source.slots, "a new slot")
    ferry.wait_until_equal("t")
    ferry.stop()
