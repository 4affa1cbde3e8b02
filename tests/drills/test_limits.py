"""walferry meets one of its stated limits. It says which, and loses nothing."""

import resource
import time

from tests.bigquery.helpers import has_confirmed
from tests.drills.probes import loads, log_position, wait_until_flowing, wait_until_ready
from tests.integration.helpers import MIB, line_with, scaled
from tests.support.system import wait_for


def test_the_spool_disk_fills(ferry, source, traffic, folder, figures):
    source.run("CREATE TABLE mass (id int PRIMARY KEY, pad text)")
    source.admin(f"ALTER DATABASE {source.name} SET logical_decoding_work_mem = '64kB'")
    ferry.config["stream"] |= {"spool_memory": "1MiB", "spool_directory": folder}
    process = ferry.follow()
    traffic.start()
    # As on a full disk, a write past this size fails. It takes no privilege, as a mount would.
    roomy = resource.prlimit(process.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (2 * MIB, roomy[1]))
    source.run("INSERT INTO mass SELECT generate_series(1, 4000), repeat('x', 1500)")
    committed = log_position(source)
    process.wait_for_log(line_with("error", "spool", str(folder), "make room"))
    wait_until_ready(ferry, False)
    time.sleep(scaled(1, 20))
    assert not has_confirmed(source, committed)

    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, roomy)
    ended = time.time()
    figures.note("flowing again after", wait_until_flowing(ferry, traffic) - ended, "s")
    ferry.wait_until_equal("mass")
    traffic.assert_copied(ferry)
    assert loads(ferry) == loads(ferry, "mass") == 1


def test_a_row_is_past_the_size_limit(ferry, source, traffic):
    limit = scaled(1, 16) * MIB
    source.run("CREATE TABLE wide (id int PRIMARY KEY, body text)",
               "INSERT INTO wide VALUES (1, 'a'), (2, 'b'), (3, 'c')")
    ferry.config["stream"]["max_row_size"] = f"{limit // MIB}MiB"
    process = ferry.follow()
    traffic.start()

    def exceed_the_limit():
        source.run(f"UPDATE wide SET body = repeat('x', {limit + 1}) WHERE id = 2",
                   "DELETE FROM wide WHERE id = (SELECT max(id) FROM wide WHERE id <> 2)")
        wait_for(lambda: any("max_row_size" in (table["error"] or "")
                             for table in ferry.status()["tables"]), "the table to show its error")
        wait_until_flowing(ferry, traffic)
        ferry.sync()

    exceed_the_limit()
    process.wait_for_log(line_with("error", "public.wide", "max_row_size"))
    source.run("UPDATE wide SET body = 'short' WHERE id = 2")
    ferry.wait_until_equal("wide")

    exceed_the_limit()
    ferry.kill()
    ferry.config["stream"]["max_row_size"] = f"{2 * limit // MIB}MiB"
    ferry.start()
    ferry.wait_until_equal("wide")
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
