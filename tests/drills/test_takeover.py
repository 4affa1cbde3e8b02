"""Two processes have one configuration, and the active one is killed or frozen."""

import time

import pytest

from tests.drills.probes import loads, wait_until_flowing
from tests.integration.helpers import COPY, create_numbers, scaled
from tests.support.proxy import TcpProxy
from tests.support.system import LOOPBACK, PATIENCE, wait_for


def stand_by(ferry):
    """Starts a process beside the active one."""
    ferry.config["listen"] = "off"
    process = ferry.start()
    process.wait_for_log("standing by")
    return process


@pytest.mark.every_destination
@pytest.mark.default_settings
@pytest.mark.tight
def test_the_standby_takes_over_from_a_killed_process(ferry, traffic, figures):
    active = ferry.follow()
    traffic.start()
    takeovers = []
    for _ in range(scaled(2, 5)):
        standby = stand_by(ferry)
        traffic.wait_for_more(scaled(15, 70))
        began = time.time()
        active.kill()
        takeovers.append(wait_until_flowing(ferry, traffic) - began)
        active = standby
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
    figures.deadline("slowest takeover", max(takeovers), 5)


@pytest.mark.every_destination
@pytest.mark.parametrize("doing", [
    "UPDATE subject SET v = 1", "TRUNCATE subject", "ALTER TABLE subject ALTER v TYPE bigint"],
    ids=["writing", "truncating", "reloading"])
def test_a_frozen_process_is_replaced_and_does_no_damage_on_waking(
        ferry, source, traffic, wire, figures, doing):
    create_numbers(source, "subject", 50)
    ferry.once()
    timeout = scaled(3, 5)
    ferry.config["stream"]["timeout"] = f"{timeout}s"
    active = ferry.start()
    traffic.start()
    wait_until_flowing(ferry, traffic)
    takeovers = []
    for n in range(scaled(1, 2)):
        standby = stand_by(ferry)
        source.run(doing)
        # It sleeps with a request unanswered, and with rows and decisions in its memory.
        moment = wire.hold_all(skip=2 + 5 * n)
        moment.wait()
        active.freeze()
        began = time.time()
        moment.release()
        takeovers.append(wait_until_flowing(ferry, traffic) - began)
        source.run("TRUNCATE subject; INSERT INTO subject SELECT generate_series(1, 20), 2",
                   f"ALTER TABLE subject ADD w{n} int DEFAULT 3, ALTER v TYPE int",
                   "DELETE FROM subject WHERE id < 5")
        ferry.wait_until_equal("subject")
        traffic.wait_for_more()

        standbys = active.log.count("standing by")
        active.thaw()
        wait_for(lambda: active.log.count("standing by") > standbys, "the old one to stand by")
        ferry.wait_until_equal("subject", timeout=0)
        source.run("UPDATE subject SET v = 4")
        ferry.wait_until_equal("subject")
        assert active.terminate() == 0
        active = standby
    traffic.assert_copied(ferry)
    assert loads(ferry) == 1
    figures.deadline(f"slowest takeover, with a timeout of {timeout} s", max(takeovers),
                     timeout + 5)


def test_progress_that_arrives_after_a_takeover_is_outranked(ferry, source, clickhouse_proxy):
    create_numbers(source)
    ferry.follow()
    # With many writes behind it, so that no mere count of them can rank the two processes.
    for _ in range(10):
        source.run("UPDATE t SET v = v + 1")
        ferry.sync()
    late = clickhouse_proxy.hold("/checkpoint", times=1)
    source.run("INSERT INTO t VALUES (4)")
    late.wait()
    ferry.kill()
    source.run("TRUNCATE t", "INSERT INTO t VALUES (5)")
    ferry.once()
    late.release()
    wait_for(lambda: clickhouse_proxy.lost_replies == 1, "the old checkpoint to land")
    source.run("INSERT INTO t VALUES (6)")
    ferry.once()
    assert ferry.rows("t") == [(5, 0), (6, 0)]
    assert loads(ferry) == 1


def test_a_process_that_wakes_in_the_middle_of_ddl_does_not_finish_it(
        ferry, source, clickhouse, cleanup):
    # Unlike an HttpProxy, this one answers a request that it has held.
    proxy = cleanup.enter_context(TcpProxy(clickhouse.http_port))
    ferry.config["destination"]["url"] = f"http://{LOOPBACK}:{proxy.port}"
    create_numbers(source)
    ferry.config["stream"]["timeout"] = "3s"
    active = ferry.follow()
    active.wait_for_log("streaming from")
    stand_by(ferry)
    last_look = proxy.hold("system.columns", times=1)
    source.run("TRUNCATE t")
    last_look.wait()
    active.freeze()
    last_look.release()
    ferry.process.wait_for_log("streaming from")
    source.run("ALTER TABLE t ADD w int", "INSERT INTO t VALUES (7, 7, 7)")
    ferry.wait_until_equal("t")
    active.thaw()
    active.wait_for_log("standing by")
    ferry.wait_until_equal("t", timeout=0)


@pytest.mark.parametrize("statement", ["CREATE VIEW IF NOT EXISTS", "EXCHANGE TABLES"],
                         ids=["made", "exchanged"])
@pytest.mark.parametrize("kind", ["own", "table", "view"])
def test_a_view_that_arrives_after_a_takeover_changes_nothing(
        ferry, source, clickhouse, cleanup, kind, statement):
    proxy = cleanup.enter_context(TcpProxy(clickhouse.http_port))
    ferry.config["destination"]["url"] = f"http://{LOOPBACK}:{proxy.port}"
    create_numbers(source)
    table = f"{source.name}.t"
    if kind != "own":
        table = f"{ferry.name}_all.t"
        ferry.config["unified"] = {table: {"table": "t", "kind": kind}}
    ferry.config["stream"]["timeout"] = "3s"
    ferry.once()
    active = ferry.start()
    active.wait_for_log("streaming from")
    stand_by(ferry)
    late = proxy.hold(f"{statement} `{table.partition('.')[0]}`", times=1)
    source.run("ALTER TABLE t ADD w int", "UPDATE t SET w = 1")
    late.wait()
    active.freeze()
    ferry.process.wait_for_log("streaming from")
    source.run("ALTER TABLE t ADD x int", "DELETE FROM t", "INSERT INTO t VALUES (7, 7, 7, 7)")
    views = [f"{table}_current", *([table] if kind == "view" else [])]

    def shown():
        return [row[-4:] for view in views for row in clickhouse.rows(f"SELECT * FROM {view}")]

    expected = [(7, 7, 7, 7)] * len(views)
    wait_for(lambda: shown() == expected, "the successor's view")
    late.release()
    active.thaw()
    active.wait_for_log("standing by")
    assert shown() == expected


def test_a_process_that_wakes_leaves_a_unified_table_as_its_successor_made_it(
        ferry, source, clickhouse, cleanup):
    proxy = cleanup.enter_context(TcpProxy(clickhouse.http_port))
    ferry.config["destination"]["url"] = f"http://{LOOPBACK}:{proxy.port}"
    other, unified = ferry.add_source("other"), f"{ferry.name}_all.t"
    create_numbers(source), create_numbers(other)
    ferry.config["unified"] = {unified: {"table": "t"}}
    ferry.config["stream"]["timeout"] = "3s"
    active = ferry.follow()
    stand_by(ferry)

    def wait_for_rows(*expected):
        query = f"SELECT record_source, id FROM {unified}_current ORDER BY ALL"
        wait_for(lambda: tuple(clickhouse.rows(query)) == expected, f"just the rows {expected}")

    members = proxy.hold("_walferry_members", times=1)
    source.run("TRUNCATE t")
    members.wait()
    active.freeze()
    members.release()
    source.run("INSERT INTO t VALUES (6)")
    other.run("DELETE FROM t")
    wait_for_rows(("src", 6))
    source.run("ALTER TABLE t ADD w int", "UPDATE t SET id = 7, w = 8")
    wait_for_rows(("src", 7))
    active.thaw()
    active.wait_for_log("src: another walferry is active")
    # Any member's DDL builds the view afresh from all members' entries.
    other.run("ALTER TABLE t ADD x int", "INSERT INTO t VALUES (9)")
    wait_for_rows(("other", 9), ("src", 7))
    assert clickhouse.value(f"SELECT w FROM {unified}_current WHERE id = 7") == 8


def test_a_process_that_freezes_while_paused_is_replaced(ferry, traffic):
    ferry.once()
    ferry.config["stream"]["timeout"] = "3s"
    active = ferry.start()
    traffic.start()
    wait_until_flowing(ferry, traffic)
    ferry.command("pause")
    active.wait_for_log("paused")
    listen, standby = ferry.config["listen"], stand_by(ferry)
    active.freeze()
    standby.wait_for_log("paused")
    active.kill()
    ferry.stop()
    ferry.config["listen"] = listen
    ferry.start().wait_for_log("paused")
    ferry.command("resume")
    traffic.assert_copied(ferry)


def test_a_load_that_nobody_reads_does_not_keep_its_lock(ferry, source, source_proxy, traffic):
    traffic.start()
    ferry.once()
    source.run("CREATE TABLE wide (id int PRIMARY KEY, pad text)",
               "INSERT INTO wide SELECT generate_series(1, 600), repeat('x', 100000)")
    ferry.config["stream"]["timeout"] = "3s"
    copy = source_proxy.hold(COPY, times=1)
    process = ferry.start()
    copy.wait()
    process.freeze()
    copy.release()
    # No statement_timeout ends a server process that is blocked on a full socket.
    wait_for(lambda: source.value("SELECT count(*) FROM pg_stat_activity WHERE query ~ '^COPY'"),
             "the COPY to begin")
    source.run(f"SET LOCAL lock_timeout = '{PATIENCE}s'; ALTER TABLE wide DROP pad")
    process.thaw()
    ferry.wait_until_equal("wide")
    traffic.assert_copied(ferry)
