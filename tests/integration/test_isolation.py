"""A table or a source that is stuck does not take the others with it."""

import time

import pytest

from tests.integration.helpers import BIG, COPY, INSERT_INTO, create_numbers, line_with
from tests.support.system import wait_for

FLOOD = "INSERT INTO bad SELECT generate_series(10, 300000)"


def test_a_view_that_cannot_be_replaced_stops_no_rows(ferry, source, clickhouse):
    create_numbers(source, "bad")
    create_numbers(source, "good")
    ferry.config["stream"]["buffer"] = "4MiB"
    process = ferry.follow()
    clickhouse.run(f"CREATE OR REPLACE VIEW {source.name}.bad_current AS SELECT 1 AS id")
    source.run("TRUNCATE bad")
    process.wait_for_log(line_with("error", "public.bad"))
    source.run(FLOOD, "UPDATE good SET v = 9")
    ferry.wait_until_equal("good")
    clickhouse.run(f"DROP VIEW {source.name}.bad_current")
    process.wait_for_log(line_with("public.bad", "recovered"))
    ferry.sync()
    assert clickhouse.rows(f"SELECT min(id), count() FROM {source.name}.bad_current") == [
        (10, 299991)]


def test_a_source_that_fills_the_buffer_delays_no_other(ferry, source, clickhouse_proxy):
    other = ferry.add_source("other")
    create_numbers(other, "good")
    create_numbers(source, "bad")
    ferry.config["stream"]["buffer"] = "4MiB"
    process = ferry.follow()
    clickhouse_proxy.answer(INSERT_INTO.format(ferry.table("bad")), 500,
                            "Code: 252. DB::Exception: Too many parts")
    source.run(FLOOD)
    process.wait_for_log(line_with("error", "public.bad"))
    for value in range(1, 4):
        other.run(f"UPDATE good SET v = {value}")
        ferry.wait_until_equal("good", source="other")


def test_an_outage_of_the_whole_destination_reloads_nothing(ferry, source, clickhouse_proxy):
    create_numbers(source, "bad")
    ferry.config["stream"]["buffer"] = "4MiB"
    process = ferry.follow()
    outage = clickhouse_proxy.answer("", 403, "Code: 516. DB::Exception: Authentication failed")
    source.run(FLOOD)
    process.wait_for_log("cannot store progress")
    outage.release()
    ferry.sync()
    assert "reloading" not in process.log


def test_a_source_that_cannot_log_in_does_not_keep_the_others_from_starting(ferry, source):
    other = ferry.add_source("other")
    create_numbers(other)
    create_numbers(source)
    ferry.once()
    ferry.configure("other", url=other.server.url(other.name, password="mistaken"))
    ferry.start().wait_for_log(line_with("other", "password"))
    source.run("UPDATE t SET v = 1")
    ferry.wait_until_equal("t")


def test_an_excluded_column_does_not_count_towards_the_row_limit(ferry, source):
    source.run("CREATE TABLE t (id int PRIMARY KEY, large text)")
    ferry.configure_table("t", exclude_columns=["large"])
    ferry.config["stream"]["max_row_size"] = "1MiB"
    process = ferry.follow()
    source.run(f"INSERT INTO t VALUES (1, repeat({BIG}, 20))")
    ferry.wait_until_equal("t", "SELECT id FROM t")
    assert "reloading" not in process.log


def test_a_table_recovers_when_the_role_may_bypass_row_security(ferry, source):
    role = f"{ferry.name}_reader"
    create_numbers(source)
    source.server.create_role(role)
    source.run("CREATE PUBLICATION given FOR TABLE t", f"GRANT SELECT ON t TO {role}")
    ferry.configure(url=source.server.url(source.name, user=role), publication="given")
    process = ferry.follow()
    source.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY")
    process.wait_for_log("BYPASSRLS")
    source.run("UPDATE t SET v = 1")
    source.admin(f"ALTER ROLE {role} BYPASSRLS")
    ferry.wait_until_equal("t")


def test_a_source_whose_loads_hang_delays_no_others_load(ferry, source, source_proxy):
    other = ferry.add_source("other")
    create_numbers(source, rows=2000)
    ferry.config["load"] |= {"rows_per_range": 250, "threads": 2}
    ferry.config["stream"]["timeout"] = "1h"
    copies = source_proxy.hold(COPY)
    ferry.start()
    copies.wait(2)
    create_numbers(other)
    ferry.wait_until_equal("t", source="other")
    copies.release()
    ferry.wait_until_equal("t")


@pytest.mark.parametrize("another_flows", [False, True])
def test_an_overloaded_table_is_given_up_only_if_another_is_being_stored(
        ferry, source, clickhouse_proxy, another_flows):
    create_numbers(source, "bad")
    create_numbers(source, "good")
    hold = 2
    ferry.config["stream"] |= {"buffer": "4MiB", "max_table_hold": f"{hold}s"}
    process = ferry.follow()
    busy = clickhouse_proxy.answer(INSERT_INTO.format(ferry.table("bad")), 500,
                                   "Code: 252. DB::Exception: Too many parts")
    # Made beforehand, so that it is committed within the hold however slow the server is.
    with source.connect() as flood, flood.transaction():
        flood.execute(FLOOD)
        source.run("UPDATE bad SET v = 1")
        process.wait_for_log(line_with("error", "public.bad"))
        if another_flows:
            source.run("UPDATE good SET v = 1")
    source.run("UPDATE good SET v = 2")
    if another_flows:
        ferry.wait_until_equal("good")
        process.wait_for_log("reloading")
    else:
        time.sleep(hold + 3)
    busy.release()
    ferry.wait_until_equal("good")
    wait_for(lambda: ferry.destination.count(ferry.table("bad")) == 299994, "the held rows")
    assert ("reloading" in process.log) == another_flows
