"""What the drills ask of a running walferry and of its source."""

import time
from urllib.error import HTTPError
from urllib.request import urlopen

from tests.support.system import PATIENCE, NotYet, wait_for

_OWN_SLOT = "FROM pg_replication_slots WHERE database = current_database()"


def is_ready(listen):
    """What /readyz says; False if nothing listens."""
    try:
        with urlopen(f"http://{listen}/readyz", timeout=PATIENCE):
            return True
    except HTTPError as error:
        assert error.code == 503
    except OSError:
        pass
    return False


def wait_until_ready(ferry, ready=True):
    wait_for(lambda: ferry.status() and is_ready(ferry.config["listen"]) == ready,
             f"/readyz to say {'yes' if ready else 'no'}")


def loads(ferry, table="t"):
    """How many loads of the table all processes have begun. A reload would hide a loss."""
    return sum(each.whole_log.count(f"public.{table}: loading into") for each in ferry.processes)


def log_position(source):
    return source.value("SELECT pg_current_wal_flush_lsn()::text")


def slot_value(source, expression):
    return source.value(f"SELECT {expression} {_OWN_SLOT}")


def wait_until_flowing(ferry, traffic):
    """Waits for the next numbered row to be readable in the copy, and returns the time then."""
    count = len(traffic.committed)
    deadline = time.monotonic() + PATIENCE
    # At a fixed pace: the growing pauses of wait_for would blur what is measured.
    while not _has_arrived(ferry, traffic.committed[count:count + 1]):
        assert time.monotonic() < deadline, f"no new row arrived within {PATIENCE:g} s"
        time.sleep(0.05)
    return time.time()


def _has_arrived(ferry, numbers):
    try:
        return bool(numbers) and ferry.destination.has_id(ferry.table("t"), numbers[0])
    except NotYet:
        return False


def create_flood_table(source):
    """With lz4 where the server has it, which spares the processors."""
    method = source.value("SELECT enumvals[cardinality(enumvals)] FROM pg_settings "
                          "WHERE name = 'default_toast_compression'")
    source.run(f"CREATE TABLE flood (id int PRIMARY KEY, pad text COMPRESSION {method})")
