"""The application in every drill: it writes without pause, and remembers what it committed."""

import hashlib
import threading
import time

import psycopg

from tests.support.clickhouse import quote
from tests.support.compare import SourceRows, difference, read_source
from tests.support.system import PATIENCE, NotYet, wait_for

_INTEGER, _TEXT = 23, 25
# Stored out of line, so an update leaves it out of the stream and walferry reads it by key.
_LARGE = "".join(hashlib.md5(bytes([byte])).hexdigest() for byte in range(200))


def _changes(n):
    """Transaction n, as (inserted, updated, deleted) keys. Row n never changes again."""
    return [n, -n], [-(n - 3)] * (n > 3) + [0] * (n % 7 == 0), [-(n - 10)] * (n > 10 and n % 4 > 0)


def _sql(n):
    inserted, updated, deleted = _changes(n)
    return "; ".join([*(f"INSERT INTO t VALUES ({key}, {n})" for key in inserted),
                      *(f"UPDATE t SET v = {n} WHERE id = {key}" for key in updated),
                      *(f"DELETE FROM t WHERE id = {key}" for key in deleted)])


def _empty_overlays(ferry):
    """What a killed process left there could stand in for rows that were never stored."""
    overlays = ferry.destination.rows("SELECT database, name FROM system.tables WHERE "
                                      f"engine = 'Memory' AND startsWith(database, '{ferry.name}')")
    assert overlays
    ferry.destination.run(*(f"TRUNCATE TABLE {quote(*overlay)}" for overlay in overlays))


class Traffic:
    """Commits numbered transactions to the table `t`, which it makes, and rides out outages."""

    def __init__(self, source):
        source.run("CREATE TABLE t (id int PRIMARY KEY, v int NOT NULL, body text)",
                   f"INSERT INTO t VALUES (0, 0, '{_LARGE}')")
        # These two may be changed at any time.
        self.url = source.url
        self.per_second = 20
        self.committed = []
        self._next = 1
        self._in_doubt = None
        self._stopping = threading.Event()
        self._thread = None
        self._failure = None

    def start(self, until=None):
        """Writes until `stop`, or until that many transactions are committed."""
        self._stopping.clear()
        self._thread = threading.Thread(target=self._write, args=(until,), daemon=True)
        self._thread.start()

    def stop(self):
        self._stopping.set()
        if self._thread:
            self._thread.join(PATIENCE)
        self._check()

    def wait_for_commits(self, total):
        def reached():
            self._check()
            return len(self.committed) >= total

        due = max(total - len(self.committed), 0) / self.per_second
        wait_for(reached, f"{total} commits", PATIENCE + due)

    def wait_for_more(self, count=15):
        """By default, enough of them to update and delete rows of their own."""
        self.wait_for_commits(len(self.committed) + count)

    def forget_lost_commits(self):
        """For a server that has gone back in time, while nothing writes. Returns how many."""
        with psycopg.connect(self.url) as connection:
            [(last,)] = connection.execute("SELECT max(id) FROM t")
        kept = [n for n in self.committed if n <= last]
        lost, self.committed = len(self.committed) - len(kept), kept
        return lost

    def _check(self):
        assert not self._failure, f"the application's write failed: {self._failure}"

    def _write(self, until):
        while not self._ended(until):
            try:
                with psycopg.connect(self.url, autocommit=True) as connection:
                    self._settle_doubt(connection)
                    self._commit_in_step(connection, until)
            except psycopg.Error as error:
                if error.sqlstate and not error.sqlstate.startswith("57P"):
                    self._failure = error
                    return
                if self._stopping.wait(0.05):
                    return

    def _ended(self, until):
        return not self._in_doubt and (self._stopping.is_set() or len(self.committed) == until)

    def _settle_doubt(self, connection):
        """A commit whose answer was lost may have happened or not."""
        if connection.execute("SELECT 1 FROM t WHERE id = %s", [self._in_doubt]).fetchone():
            self.committed.append(self._in_doubt)
        self._in_doubt = None

    def _commit_in_step(self, connection, until):
        due = time.monotonic()
        while not self._ended(until):
            n = self._in_doubt = self._next
            self._next += 1
            connection.execute(_sql(n))
            self.committed.append(n)
            self._in_doubt = None
            due = max(due + 1 / self.per_second, time.monotonic())
            self._stopping.wait(due - time.monotonic())

    def _expected(self):
        values = {0: 0}
        for n in self.committed:
            inserted, updated, deleted = _changes(n)
            values |= dict.fromkeys(inserted + [key for key in updated if key in values], n)
            for key in deleted:
                values.pop(key, None)
        rows = [(str(key), str(v), None if key else _LARGE) for key, v in values.items()]
        return SourceRows(["id", "v", "body"], [_INTEGER, _INTEGER, _TEXT], rows)

    def assert_copied(self, ferry):
        """Stops writing. The copy must come to hold what was committed: no more, less or twice."""
        self.stop()
        assert self.committed, "the application committed nothing"
        expected = self._expected()
        at_source = read_source(ferry.sources["src"], "TABLE t")
        assert set(at_source.rows) == set(expected.rows), "the source differs from the record"

        def equal():
            ferry.process.check_running()
            if problem := difference([expected], ferry.destination.read(ferry.table("t"))):
                raise NotYet(problem)
            return True

        wait_for(equal, "the copy to hold what the application committed")
        if ferry.config["destination"].get("fresh"):
            _empty_overlays(ferry)
            wait_for(equal, "the durable table alone to hold it")
