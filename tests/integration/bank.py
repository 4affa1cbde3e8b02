"""pgbench's tables, whose four sums are equal after every commit, and a reader that checks that."""

import threading
from itertools import cycle

from tests.support.clickhouse import ClickHouseError
from tests.support.postgres import PASSWORD
from tests.support.system import NotYet, Process, wait_for

SUMS = {"accounts": "abalance", "tellers": "tbalance", "branches": "bbalance", "journal": "delta"}
# pgbench's own transaction, for any number of accounts. The one branch also counts the commits.
_SCRIPT = r"""
\set aid random(1, :accounts)
\set tid random(1, 10)
\set delta random(-5000, 5000)
BEGIN;
UPDATE accounts SET abalance = abalance + :delta WHERE aid = :aid;
UPDATE tellers SET tbalance = tbalance + :delta WHERE tid = :tid;
UPDATE branches SET bbalance = bbalance + :delta, commits = commits + 1;
INSERT INTO journal (tid, delta) VALUES (:tid, :delta);
END;
"""


def create_bank(source, accounts):
    """The journal is a multiset, and the accounts are partitioned."""
    source.run(
        "CREATE TABLE accounts (aid int PRIMARY KEY, abalance int NOT NULL DEFAULT 0) "
        "PARTITION BY RANGE (aid)",
        "CREATE TABLE ordinary PARTITION OF accounts FOR VALUES FROM (1) TO (MAXVALUE)",
        "CREATE TABLE tellers (tid int PRIMARY KEY, tbalance int NOT NULL DEFAULT 0)",
        "CREATE TABLE branches (bid int PRIMARY KEY, bbalance bigint NOT NULL, commits int)",
        "CREATE TABLE journal (tid int, delta bigint NOT NULL)",
        "ALTER TABLE journal REPLICA IDENTITY FULL",
        f"INSERT INTO accounts SELECT generate_series(1, {accounts})",
        "INSERT INTO tellers SELECT generate_series(1, 10)",
        "INSERT INTO branches VALUES (1, 0, 0)", "ANALYZE accounts")


def booked(amount, tables=("tellers", "branches", "journal")):
    """SQL that adds `amount` to the sums of these tables."""
    statements = {
        "accounts": f"UPDATE accounts SET abalance = abalance + {amount} WHERE aid = 1",
        "tellers": f"UPDATE tellers SET tbalance = tbalance + {amount} WHERE tid = 1",
        "branches": f"UPDATE branches SET bbalance = bbalance + {amount}",
        "journal": f"INSERT INTO journal (delta) VALUES ({amount})"}
    return "; ".join(statements[table] for table in tables)


def start_pgbench(source, folder, accounts, per_second, seed):
    (folder / "bank.sql").write_text(_SCRIPT)
    return Process([source.server.bin / "pgbench", "--no-vacuum", "--file=bank.sql", "--client=2",
                    f"--define=accounts={accounts}", f"--rate={per_second}", "--time=86400",
                    f"--random-seed={seed}", source.url],
                   folder / "pgbench.log", env={"PGPASSWORD": PASSWORD, "PATH": "/usr/bin:/bin"})


def _analyzers(clickhouse):
    def has(setting):
        try:
            return clickhouse.value(f"SELECT 1 SETTINGS {setting}")
        except ClickHouseError:
            return False

    return [each for each in ("enable_analyzer = 1", "enable_analyzer = 0") if has(each)]


class Auditor:
    """Reads the four snapshots in one query, again and again, until the end of a `with`.

    No read may fail, find the sums unequal, or be older than the one before.
    """

    def __init__(self, ferry, source):
        self._source, self._clickhouse = source, ferry.destination
        sums = [f"SELECT toInt64(sum({column})) AS {table} FROM {ferry.history(table).snapshot}"
                for table, column in SUMS.items()]
        sums.append("SELECT toInt64(sum(ifNull(commits, 0))) AS n "
                    f"FROM {ferry.history('branches').snapshot}")
        shapes = ["SELECT " + ", ".join(f"({each})" for each in sums),
                  "SELECT * FROM " + " CROSS JOIN ".join(
                      f"({each}) AS q{at}" for at, each in enumerate(sums)),
                  "SELECT x FROM (" + " UNION ALL ".join(
                      f"SELECT {at} AS at, {name} AS x FROM ({each})"
                      for at, (name, each) in enumerate(zip([*SUMS, "n"], sums))) + ") ORDER BY at"]
        self._queries = [f"{shape} SETTINGS {analyzer}" for shape in shapes
                         for analyzer in _analyzers(self._clickhouse)]
        self.reads = 0
        # The branch's count in each state that was seen.
        self.states = [-1]
        self._faults = []
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._audit)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        self._check()

    def _read(self, query):
        *sums, commits = [value for row in self._clickhouse.rows(query) for value in row]
        assert len(set(sums)) == 1, f"a torn read: {dict(zip(SUMS, sums))} from {query}"
        assert commits >= self.states[-1], f"commit {commits} was read after {self.states[-1]}"
        if commits > self.states[-1]:
            self.states.append(commits)
        self.reads += 1

    def _audit(self):
        for query in cycle(self._queries):
            try:
                self._read(query)
            except Exception as error:
                self._faults.append(error)
                return
            if self._done.wait(0.2):
                return

    def _check(self):
        if self._faults:
            raise self._faults[0]

    def wait_for_reads(self):
        """Until it has made each of its queries once more."""
        wanted = self.reads + len(self._queries) + 1
        wait_for(lambda: self._check() or self.reads >= wanted, "the snapshots to be read")

    def wait_until_current(self, **patience):
        """Until it has read a state that has all that is committed by now."""
        wanted = self._source.value("UPDATE branches SET commits = commits + 1 RETURNING commits")

        def current():
            self._check()
            if self.states[-1] < wanted:
                raise NotYet(f"it shows commit {self.states[-1]}, not {wanted}")
            return True

        wait_for(current, "the snapshot to move on", **patience)
