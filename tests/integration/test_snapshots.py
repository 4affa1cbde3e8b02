"""One query over a source's `_snapshot` views gets a state that the source had, whatever happens.

WALFERRY_TEST_SEEDS is as for the random test.
"""

import random

import pytest

from tests.integration.bank import SUMS, Auditor, booked, create_bank, start_pgbench
from tests.integration.helpers import create_numbers, scaled, seeds, writing
from tests.integration.past import keep_history
from tests.support.clickhouse import ClickHouseError
from tests.support.history import now
from tests.support.release import clickhouse_has
from tests.support.system import LOOPBACK, free_port, wait_for

ACCOUNTS = scaled(2000, 100_000)
SHARED_PARTS = "enable_shared_storage_snapshot_in_query"
# Each list keeps its order. Most of these move money with no row in the log to say so.
MIGRATIONS = [
    ["ALTER TABLE tellers ADD note text DEFAULT 'none'",
     "ALTER TABLE tellers RENAME note TO remark", "ALTER TABLE tellers DROP remark"],
    ["ALTER TABLE tellers ALTER tbalance TYPE bigint USING tbalance + 1; "
     + booked(10, ["accounts", "branches", "journal"])],
    ["TRUNCATE journal; INSERT INTO journal (delta) SELECT bbalance FROM branches"],
    ["CREATE TABLE special (LIKE accounts INCLUDING ALL); INSERT INTO special VALUES (-1, 777); "
     f"ALTER TABLE accounts ATTACH PARTITION special FOR VALUES FROM (-9) TO (0); {booked(777)}",
     f"DROP TABLE special; {booked(-777)}"],
]


class Troubles:
    def __init__(self, ferry, proxy, pick):
        self._ferry, self._proxy, self._pick = ferry, proxy, pick
        self._late = []

    def _hold_a_request(self):
        """It lands when the successor has got further, at `release`."""
        self._late.append(self._proxy.hold("", skip=self._pick.randrange(30), times=1))
        self._late[-1].wait()

    def kill(self):
        self._hold_a_request()
        self._ferry.kill()
        self._ferry.start()

    def take_over(self):
        active = self._ferry.process
        self._ferry.config["listen"] = f"{LOOPBACK}:{free_port()}"
        self._ferry.start().wait_for_log("standing by")
        self._hold_a_request()
        active.kill()

    def resync(self):
        self._ferry.command("resync", self._pick.choice(list(SUMS)))

    def release(self):
        while self._late:
            self._late.pop().release()


def shuffled_together(pick, lists):
    turns = [iter(each) for each in lists]
    order = [turn for turn, each in zip(turns, lists) for _ in each]
    pick.shuffle(order)
    return [next(turn) for turn in order]


@pytest.mark.parametrize("seed", seeds("1", "1-20"), ids="seed{}".format)
def test_no_read_is_torn(ferry, source, clickhouse_proxy, cleanup, seed):
    pick = random.Random(seed)
    create_bank(source, ACCOUNTS)
    keep_history(ferry)
    ferry.config["destination"]["inserts_per_second"] = 4
    pgbench = start_pgbench(source, ferry.folder, ACCOUNTS, scaled(30, 300), seed)
    cleanup.callback(pgbench.kill)
    troubles = Troubles(ferry, clickhouse_proxy, pick)
    events = shuffled_together(pick, [*MIGRATIONS, [troubles.take_over], [troubles.resync] * 2,
                                      [troubles.kill] * scaled(1, 10)])
    ferry.follow()
    with Auditor(ferry, source) as auditor:
        for turn, event in enumerate(events, 1):
            print(f"-- {event}")
            ferry.process.wait_for_log("streaming from")
            if callable(event):
                event()
            else:
                # pgbench takes this table first, so none of its transactions is half done.
                source.run(f"LOCK accounts; {event}")
            if event not in (troubles.kill, troubles.take_over) and pick.random() < 0.3:
                print("-- and a kill")
                troubles.kill()
            # Between these, one trouble runs into the next.
            if turn % 2 == 0:
                auditor.wait_until_current()
                troubles.release()
        troubles.release()
        pgbench.check_running()
        pgbench.kill()
        wait_for(lambda: not source.rows("SELECT FROM pg_stat_activity WHERE application_name = "
                                         "'pgbench' AND datname = current_database()"),
                 "pgbench's sessions to end")
        auditor.wait_until_current()
        auditor.wait_for_reads()
    assert len(auditor.states) > len(events) / 2
    for table in SUMS:
        ferry.wait_until_snapshot(table, timeout=0)


@pytest.mark.clickhouse_at_least("25.8")
def test_a_read_is_whole_when_seals_come_while_it_is_planned(ferry, source, clickhouse):
    for table in "ab":
        create_numbers(source, table)
    keep_history(ferry)
    ferry.follow()
    for table in "ab":
        ferry.wait_until_snapshot(table)
    sums = ", ".join(f"(SELECT sum(v) FROM {ferry.history(table).snapshot})" for table in "ab")
    states = set()

    def has_seen_changes():
        # The server pauses each time that it takes a table's parts.
        [(a, b)] = clickhouse.rows(
            f"SELECT {sums} SETTINGS merge_tree_storage_snapshot_sleep_ms = 300")
        states.add((a, b))
        return len(states) > 3

    with writing(source, "UPDATE a SET v = v + 1; UPDATE b SET v = v + 1"):
        wait_for(has_seen_changes, "four states")
    assert all(a == b for a, b in states), states


@pytest.mark.clickhouse_at_least("26.3")
@pytest.mark.parametrize("analyzer", [0, 1])
def test_a_view_whose_settings_are_ignored_fails_rather_than_tears(ferry, source, clickhouse,
                                                                   analyzer):
    create_numbers(source)
    keep_history(ferry)
    ferry.follow()
    ferry.wait_until_snapshot("t")
    history, moment = ferry.history("t"), now(source)
    ferry.sync()
    ferry.stop()
    if not clickhouse_has("26.8"):
        # Later releases leave the settings out by themselves, for a reader who may set none.
        for [statement] in clickhouse.rows(
                f"SELECT create_table_query FROM system.tables WHERE database = '{source.name}' "
                "AND name IN ('t_snapshot', 't_history', 't_as_of')"):
            clickhouse.run(statement.replace("CREATE", "CREATE OR REPLACE", 1)
                           .replace(f"{SHARED_PARTS} = 0, ", ""))
    for view in (history.snapshot, history.view, history.as_of(moment)):
        query = f"SELECT count() FROM {view} SETTINGS enable_analyzer = {analyzer}"
        advice = "readonly" if analyzer == 0 else "cannot be read exactly by this user"
        with pytest.raises(ClickHouseError) as refusal:
            clickhouse.value(f"{query}, readonly = 1")
        assert advice in str(refusal.value).partition(": while ")[0]
        assert clickhouse.value(f"{query}, {SHARED_PARTS} = 0, readonly = 1") == 3
