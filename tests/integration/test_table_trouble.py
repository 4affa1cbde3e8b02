"""One table's trouble shows, stays its own, and ends by itself once the cause is gone."""

import pytest

from tests.integration.helpers import COPY, assert_said, create_numbers, line_with


@pytest.fixture(autouse=True)
def tables(source):
    create_numbers(source, "good")
    create_numbers(source, "bad")


def assert_good_flows(ferry, source):
    source.run("UPDATE good SET v = v + 1; UPDATE bad SET v = v + 1; DELETE FROM bad WHERE id = 1")
    ferry.wait_until_equal("good")


def errors_shown(ferry):
    return {table["table"]: bool(table["error"]) for table in ferry.status()["tables"]}


@pytest.mark.every_destination
def test_a_table_that_cannot_be_read(ferry, source, source_proxy):
    role = f"{ferry.name}_reader"
    source.server.create_role(role)
    source.run("CREATE PUBLICATION given FOR TABLE good, bad", f"GRANT SELECT ON good TO {role}")
    ferry.configure(url=source.server.url(source.name, user=role, port=source_proxy.port),
                    publication="given")
    assert_said(ferry.once(status=1), "public.bad", "permission denied")
    assert len(ferry.rows("good")) == 3

    copies_of_good = source_proxy.count("FROM ONLY public.good")
    ferry.start().wait_for_log(line_with("public.bad", "permission denied"))
    assert_good_flows(ferry, source)
    source.run(f"GRANT SELECT ON bad TO {role}")
    ferry.wait_until_equal("bad")
    assert copies_of_good.seen == 0


@pytest.mark.every_destination
def test_a_table_whose_rows_the_destination_rejects(ferry, source, destination):
    ferry.config["stream"]["max_table_hold"] = "1s"
    process = ferry.follow()
    with destination.refusing(ferry.table("bad")):
        source.run("INSERT INTO bad VALUES (10, 500), (11, 5)")
        process.wait_for_log(line_with("error", "public.bad"))
        assert_good_flows(ferry, source)
        assert errors_shown(ferry) == {"good": False, "bad": True}
        # The troubled table does not make the source keep its log.
        ferry.sync()
    ferry.wait_until_equal("bad")


def test_status_agrees_with_the_log_while_the_session_is_held_up(ferry, source, source_proxy,
                                                                 destination):
    process = ferry.follow()
    assert_good_flows(ferry, source)
    ferry.sync()
    lock_check = source_proxy.hold("SELECT FROM pg_locks")
    lock_check.wait()
    with destination.refusing(ferry.table("bad")):
        source.run("INSERT INTO bad VALUES (10, 500)")
        process.wait_for_log(line_with("error", "public.bad"))
        assert errors_shown(ferry) == {"good": False, "bad": True}
    process.wait_for_log("writing again")
    assert errors_shown(ferry) == {"good": False, "bad": False}
    lock_check.release()
    ferry.wait_until_equal("bad")


def test_a_refusal_still_shows_during_a_pause(ferry, source, destination):
    process = ferry.follow()
    with destination.refusing(ferry.table("bad")):
        source.run("INSERT INTO bad VALUES (10, 500)")
        process.wait_for_log(line_with("error", "public.bad"))
        ferry.command("pause")
        process.wait_for_log("paused;")
        assert errors_shown(ferry) == {"good": False, "bad": True}


def test_missed_changes_are_remembered_across_a_kill(ferry, source, destination):
    ferry.config["stream"]["max_table_hold"] = "1s"
    ferry.follow()
    with destination.refusing(ferry.table("bad")):
        assert_good_flows(ferry, source)
        ferry.sync()
        ferry.kill()
    ferry.once()
    ferry.wait_until_equal("bad", timeout=0)


def test_a_destination_table_that_somebody_dropped(ferry, source, clickhouse):
    ferry.configure(on_gap="reload")
    ferry.follow()
    clickhouse.run(f"DROP TABLE {source.name}.bad SYNC")
    assert_good_flows(ferry, source)
    ferry.wait_until_equal("bad")


def test_a_new_table_that_collides_with_an_old_one(ferry, source, source_proxy):
    source.run("CREATE SCHEMA a")
    create_numbers(source, "a_b")
    process = ferry.follow()
    copies = source_proxy.count(COPY)
    create_numbers(source, "a.b", rows=9)
    process.wait_for_log(line_with("a.b", "public.a_b"))
    source.run("UPDATE a_b SET v = 1")
    ferry.wait_until_equal("a_b")
    assert copies.seen == 0
    source.run("ALTER TABLE a.b RENAME TO c")
    ferry.wait_until_equal("a_c", "TABLE a.c")
