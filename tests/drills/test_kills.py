"""kill -9 at seeded moments of everything that walferry does.

A moment is a message to the destination: walferry dies having sent it and before any answer, and
the message is then delivered. A first round with no kill counts the messages to choose from.
"""

import random

import pytest

from tests.drills.probes import loads, wait_until_flowing
from tests.integration.helpers import COPY, create_numbers, scaled
from tests.support.system import wait_for

KILLS = scaled(2, 6)
ROWS = 2000
HUGE = scaled(5000, 10_000)


# Each of these is round n of a phase. The kill comes at its `yield`, of the table to compare.
def load(source, n):
    source.run(f"CREATE TABLE new{n} (id int PRIMARY KEY, v int); "
               f"INSERT INTO new{n} SELECT generate_series(1, {ROWS}), {n}; ANALYZE new{n}")
    source.run(f"DELETE FROM new{n} WHERE id % 100 = 0")
    yield f"new{n}"
    source.run(f"UPDATE new{n} SET id = -id WHERE id % 100 = 1")


def stream(source, n):
    source.run(*(f"UPDATE subject SET v = {n} WHERE id % 100 = {step}; "
                 f"DELETE FROM subject WHERE id = {100 * n + step}" for step in range(20)))
    yield "subject"


def _huge(n):
    return (f"DELETE FROM subject WHERE id > {ROWS}; INSERT INTO subject "
            f"SELECT generate_series({n * HUGE + HUGE}, {n * HUGE + 2 * HUGE}), {n}")


def huge_transaction(source, n):
    source.run(_huge(n))
    yield "subject"


def open_transaction(source, n):
    with source.connect() as session:
        session.execute(f"BEGIN; {_huge(n)}; SAVEPOINT s; UPDATE subject SET v = -1")
        yield "subject"
        session.execute("ROLLBACK TO s; COMMIT")


def ddl(source, n):
    change = [f"ADD a{n} int DEFAULT {n}", f"RENAME a{n - 1} TO b{n}", f"DROP b{n - 1}"][n % 3]
    source.run(f"UPDATE subject SET v = {n} WHERE id % 100 = {n}; ALTER TABLE subject {change}; "
               f"INSERT INTO subject (id) VALUES ({-n})")
    yield "subject"


def truncate(source, n):
    source.run(f"INSERT INTO subject VALUES ({-n})",
               f"TRUNCATE subject; INSERT INTO subject SELECT generate_series({n}, 50), {n}")
    yield "subject"


def swap(source, n):
    source.run(f"ALTER TABLE subject ALTER v TYPE {['text', 'bigint'][n % 2]} USING id + {n}")
    source.run(f"DELETE FROM subject WHERE id = {n + 1}")
    yield "subject"
    source.run(f"INSERT INTO subject VALUES ({-n}, '7')")


def differs(ferry, table):
    try:
        ferry.wait_until_equal(table, timeout=0)
    except AssertionError:
        return True
    return False


def objects_per_table(ferry, source):
    return len(ferry.destination.tables(source.name)) / len(source.published())


@pytest.mark.every_destination
@pytest.mark.parametrize(
    "phase", [load, stream, huge_transaction, open_transaction, ddl, truncate, swap])
def test_kills_at_seeded_moments(ferry, source, traffic, wire, figures, phase):
    create_numbers(source, "subject", ROWS)
    source.admin(f"ALTER DATABASE {source.name} SET logical_decoding_work_mem = '64kB'")
    ferry.config["load"]["rows_per_range"] = ROWS // 8
    ferry.config["stream"] |= {"spool_memory": "1MiB", "checkpoint_interval": "200ms"}
    ferry.config["destination"]["batch_rows"] = HUGE // 5
    ferry.follow()
    objects_before = objects_per_table(ferry, source)
    traffic.start()

    messages = wire.count_all()
    [table] = phase(source, 0)
    ferry.wait_until_equal(table)
    moments = random.Random(f"{phase.__name__} on PostgreSQL {source.server.major_version}")
    choices, unfinished = messages.seen, 0
    # One kill in each equal share of the phase. On a busy machine the count is too high, and all
    # may come after the phase's changes. Then one more comes at the first message.
    skips = [int(choices * (n - moments.random()) / KILLS) for n in range(1, KILLS + 1)]
    kills = 0
    for n, skip in enumerate([*skips, 0], 1):
        if n > KILLS and unfinished:
            break
        # Rounds stay apart: DDL on top of DDL that is not yet recorded as done costs a reload.
        source.admin("CHECKPOINT")  # A window must begin near the slot's restart point.
        wait_until_flowing(ferry, traffic)
        ferry.sync()
        moment = wire.hold_all(skip=skip)
        for table in phase(source, n):
            moment.wait()
            ferry.kill()
            kills += 1
            unfinished += phase is open_transaction or differs(ferry, table)
            moment.release()
            ferry.start()
        ferry.wait_until_equal(table)

    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
    assert phase is swap or loads(ferry, "subject") == 1
    wait_for(lambda: objects_per_table(ferry, source) == objects_before, "no table to be left over")
    assert unfinished >= 1, "every kill came too late to show anything"
    figures.note("kills", kills)
    figures.note("with the phase's changes not yet in the copy", unfinished)


@pytest.mark.parametrize("after_a_gap", [False, True])
@pytest.mark.parametrize("step", ["CREATE PUBLICATION", "CREATE_REPLICATION_SLOT", "ADD TABLE"])
def test_a_kill_while_the_source_is_being_set_up(ferry, source, source_proxy, traffic, step,
                                                 after_a_gap):
    traffic.start()
    if after_a_gap:
        ferry.once()
        [slot] = source.slots()
        source.drop_slots()
        source.run(f"DROP PUBLICATION {slot}")
        ferry.command("resync", "--all")
    moment = source_proxy.hold(step, times=1)
    ferry.start()
    moment.wait()
    ferry.kill()
    moment.release()
    ferry.start()
    wait_until_flowing(ferry, traffic)
    traffic.assert_copied(ferry)
    assert len(source.slots()) == 1


@pytest.mark.every_destination
def test_finished_ranges_are_not_copied_again(ferry, source, source_proxy, traffic, figures):
    threads, ranges_between_kills = 2, 5
    traffic.start()
    ferry.once()
    create_numbers(source, "subject", rows := 226 * (ranges_between_kills * KILLS + threads + 2))
    # A range is a page, which holds 226 of these rows.
    ferry.config["load"] |= {"rows_per_range": 250, "threads": threads}
    moments = random.Random(source.server.major_version)

    def rows_loaded():
        return sum(table["rows_loaded"] for table in ferry.status()["tables"])

    loaded = 0
    for _ in range(KILLS):
        next_ranges = source_proxy.hold(COPY, skip=moments.randint(1, ranges_between_kills))
        ferry.start()
        next_ranges.wait(threads)
        # The second checkpoint from now is sure to have begun after the last range ended.
        for _ in range(2):
            traffic.wait_for_more(1)
            ferry.sync()
        loaded += rows_loaded()
        ferry.kill()
        next_ranges.release()
    ferry.start()
    ferry.wait_until_equal("subject")
    wait_for(lambda: loaded + rows_loaded() >= rows, "the last range to be counted")
    assert loaded + rows_loaded() == rows
    traffic.assert_copied(ferry)
    figures.note("kills", KILLS)
