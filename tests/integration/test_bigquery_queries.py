"""walferry's own queries: results of any size, jobs that fail or hang, and what they are billed."""

import json

import pytest

from tests.bigquery.client import ALWAYS, WALFERRY
from tests.bigquery.helpers import ON_STAND_IN, ROWS
from tests.integration.helpers import assert_said, create_numbers
from tests.support.system import wait_for

pytestmark = ON_STAND_IN
DAY = 86400


def jobs_with(stand_in, text):
    return [job for job in stand_in.jobs(WALFERRY) if text in job.sql]


def stored_rows(ferry):
    behind = ferry.destination.table_behind(ferry.table("t"))
    return ferry.destination.count(behind)


def test_verify_reads_a_result_over_the_limit_with_one_scan(ferry, source, stand_in, destination):
    create_numbers(source, rows=1000)
    ferry.configure(mode="load_only")
    ferry.once()
    stand_in.configure(result_limit=8000)
    before = len(stand_in.jobs(WALFERRY))
    [table] = json.loads(ferry.command("verify", "--json"))["tables"]

    assert table["rows"] == 1000
    behind = destination.table_behind(ferry.table("t")).table
    assert sum(behind in job.sql and not job.error for job in stand_in.jobs(WALFERRY)[before:]) == 1
    assert stand_in.counters()["sessions_ended"] == stand_in.counters()["sessions"] == 1


def test_a_sweep_has_more_keys_than_a_result_holds(ferry, source, stand_in):
    create_numbers(source, rows=1000)
    ferry.once()
    stand_in.configure(result_limit=8000)
    source.run("TRUNCATE t", "INSERT INTO t VALUES (1), (2)")
    ferry.once()
    assert stored_rows(ferry) == 2
    assert stand_in.counters()["sessions"]


def test_more_rows_are_kept_than_a_result_holds(ferry, source, stand_in, destination):
    create_numbers(source, rows=1000)
    ferry.configure_table("t", delete="ignore")
    ferry.once()
    stand_in.configure(result_limit=8000)
    source.run("DELETE FROM t WHERE id > 2", "ALTER TABLE t ALTER v TYPE text")
    ferry.once()
    assert destination.count(ferry.table("t")) == 1000
    assert stand_in.counters()["sessions"]


def test_verify_reads_again_only_the_keys_that_differ(ferry, source, stand_in):
    create_numbers(source, rows=200)
    ferry.configure(mode="load_only")
    ferry.once()
    source.run("UPDATE t SET v = 1 WHERE id = 7", "DELETE FROM t WHERE id = 9")
    [table] = json.loads(ferry.command("verify", "--json", status=1))["tables"]

    assert {(entry["kind"], entry["key"]["id"]) for entry in table["keys"]} == {
        ("different", "7"), ("extra", "9")}
    first, *later = [job.rows for job in jobs_with(stand_in, " AS c0")]
    assert first == 200 and later and max(later) <= 2


@pytest.mark.parametrize(("reason", "advice"), [
    ("accessDenied", "roles/bigquery.jobUser"), ("billingNotEnabled", "billing"),
    ("accessNotConfigured", "enable bigquery.googleapis.com"), ("policyViolation", "policies"),
    ("responseTooLarge", "Injected fault")])
def test_a_403_is_told_by_its_reason(ferry, source, stand_in, reason, advice):
    stand_in.inject("rest", "fail", match="/queries", status=403, reason=reason, times=ALWAYS)
    output = ferry.command("check", status=1)
    assert_said(output, "destination", advice)
    assert ("roles/" in output) == (reason == "accessDenied")


@pytest.mark.parametrize(("reason", "status"), [
    ("jobBackendError", 400), ("jobRateLimitExceeded", 400), ("backendError", 503)])
def test_a_job_that_fails_is_run_again(ferry, source, stand_in, reason, status):
    create_numbers(source)
    ferry.once()
    stand_in.configure(incomplete_polls=1)
    stand_in.inject("job", "fail", match=" AS c0", reason=reason, status=status)
    ferry.command("verify")
    assert [job.error for job in jobs_with(stand_in, " AS c0")] == [reason, None]


def test_a_job_outlasts_polls_that_fail_and_a_lost_answer(ferry, source, stand_in):
    create_numbers(source)
    ferry.once()
    before = len(stand_in.jobs(WALFERRY))
    ferry.command("verify")
    needed = len(stand_in.jobs(WALFERRY)) - before

    stand_in.configure(incomplete_polls=1)
    stand_in.inject("rest", "store_and_fail", match="/queries", status=502, reason="")
    stand_in.inject("rest", "fail", match="/queries/", status=503, reason="backendError", times=6)
    ferry.command("verify")
    assert len(stand_in.jobs(WALFERRY)) == before + 2 * needed


def test_jobs_have_a_label_a_time_limit_and_no_cache(ferry, source, stand_in):
    create_numbers(source)
    ferry.once()
    ferry.command("verify")
    jobs = stand_in.jobs(WALFERRY)
    assert all(job.labels.get("walferry") and job.timeout_ms and not job.use_cache for job in jobs)
    assert {"state", "verify"} <= {job.labels["walferry"] for job in jobs}


def test_a_job_is_cancelled_when_walferry_stops(ferry, source, stand_in):
    create_numbers(source)
    ferry.config["destination"]["timeout"] = "2s"
    ferry.follow()
    stand_in.inject("job", "hold", match=" AS c0")
    source.run("TRUNCATE t")
    wait_for(lambda: jobs_with(stand_in, " AS c0"), "the sweep")
    ferry.stop()
    assert {job.error for job in jobs_with(stand_in, " AS c0")} == {"stopped"}


def test_a_wait_through_the_state_table_reads_it_seldom(ferry, source, stand_in):
    create_numbers(source)
    ferry.once()
    del ferry.config["listen"]
    before = len(jobs_with(stand_in, "wait/"))
    ferry.command("wait", "--timeout", "3s", status=1)
    assert 1 <= len(jobs_with(stand_in, "wait/")) - before <= 4


def test_verify_reads_the_checkpoint_seldom_while_it_waits(ferry, source, stand_in):
    create_numbers(source)
    ferry.config["stream"]["timeout"] = "4s"
    ferry.follow()
    stand_in.inject("append", "hold", match=ROWS, times=ALWAYS)
    source.run("UPDATE t SET v = 1")
    assert_said(ferry.command("verify", status=1), "stuck")
    assert 1 <= len(jobs_with(stand_in, "/checkpoint")) <= 6


def test_the_state_table_has_its_changes_applied_once_a_day(ferry, source, stand_in):
    def run_and_look():
        source.run("UPDATE t SET v = v + 1")
        ferry.once()
        table = stand_in.rest.table(ferry.config["destination"]["state_database"], "state")
        return table.get("maxStaleness", "0-0 0 0:0:0")

    create_numbers(source)
    stand_in.configure(stale_reads=True)
    stand_in.advance(-2 * DAY)
    assert run_and_look() == "0-0 0 0:0:1"
    stand_in.advance(2 * DAY)
    assert run_and_look() == "0-0 0 0:0:0"
    assert run_and_look() == "0-0 0 0:0:0"
    ferry.wait_until_equal("t", timeout=0)
