"""The stand-in's jobs fail, end and are billed as Google's documentation says."""

import pytest

from tests.bigquery.samples import Sample, refused

MIB = 2**20


@pytest.fixture
def data(idle_stand_in):
    sample = Sample(idle_stand_in)
    sample.table("t", maxStaleness="0-0 0 0:10:0")
    sample.upsert("t", (1, "é"), (2, "abc"))
    return sample


@pytest.mark.parametrize("sql, columns, processed", [
    ("SELECT COUNT(*) FROM {}.v", [], 0),
    ("SELECT id FROM {}.v", ["id"], 16),
    ("SELECT n FROM {}.v", ["v"], 9),
    ("SELECT id FROM {}.v ORDER BY n", ["id", "v"], 25),
    ("SELECT COUNT(*) FROM (SELECT * FROM {}.v WHERE n > 1)", ["v"], 9),
    ("SELECT 1 FROM {}.t WHERE id IN (SELECT n FROM {}.v)", ["id", "v"], 25),
])
def test_a_query_is_billed_for_the_columns_it_needs(data, sql, columns, processed):
    data.view("v", "SELECT id, LENGTH(v) AS n FROM {}.t")
    job = data.job(sql)
    assert (job.columns, job.processed) == ({f"{data.name}.t": columns}, processed)
    assert job.billed == (10 * MIB if processed else 0)


def test_a_merge_is_billed_for_the_whole_table(data):
    data.service.configure(bytes_scale=MIB)
    assert data.job("SELECT id FROM {}.t").billed == 16 * MIB
    data.patch("t", maxStaleness=None)
    assert data.job("SELECT id FROM {}.t").billed == 25 * MIB
    assert data.start("SELECT id FROM {}.t", dryRun=True)["totalBytesProcessed"] == str(25 * MIB)
    with refused("bytesBilledLimitExceeded"):
        data.start("SELECT id FROM {}.t", maximumBytesBilled=str(24 * MIB))


def test_the_cache_serves_only_what_cannot_have_changed(data):
    def is_cached(sql, **options):
        data.start(sql)
        return data.job(sql, **options).cache_hit
    data.view("timed", "SELECT id FROM {}.t WHERE CURRENT_TIMESTAMP() IS NOT NULL")
    assert not is_cached("SELECT id FROM {}.t")
    data.service.advance(2 * 3600)
    assert is_cached("SELECT id FROM {}.t") and data.service.jobs()[-1].billed == 0
    assert not is_cached("SELECT id FROM {}.t", useQueryCache=False)
    assert not is_cached("SELECT id FROM {}.timed")
    data.upsert("t", (3, "new"))
    data.service.advance(2 * 3600)
    assert not data.job("SELECT id FROM {}.t").cache_hit


def test_a_failed_job_stays_failed_under_its_request_id(data):
    data.service.configure(incomplete_polls=1)
    data.service.inject("job", "fail", match="41", status=400, reason="jobBackendError")
    job = data.start("SELECT 41", requestId=data.name)["jobReference"]["jobId"]
    with refused("jobBackendError"):
        data.rest.call("GET", f"/queries/{job}")
    with refused("jobBackendError"):
        data.start("SELECT 41", requestId=data.name)
    status = data.rest.call("GET", f"/jobs/{job}")["status"]
    assert status["errorResult"]["reason"] == "jobBackendError"
    assert data.query("SELECT 41") == [(41,)]


def test_a_job_runs_until_it_is_cancelled_times_out_or_finishes(data):
    data.service.inject("job", "hold", times=3)
    started = [data.start("SELECT 1", timeoutMs=0, labels={"why": "test"}, **options)
               for options in ({}, {"jobTimeoutMs": "60000"}, {})]
    assert not any(reply["jobComplete"] for reply in started)
    data.rest.call("POST", f"/jobs/{started[0]['jobReference']['jobId']}/cancel")
    data.service.advance(61)
    data.service.clear_faults()
    assert [(job.error, job.rows, job.labels) for job in data.service.jobs()[-3:]] == [
        ("stopped", 0, {"why": "test"}), ("timeout", 0, {"why": "test"}),
        (None, 1, {"why": "test"})]
    with refused("invalid characters"):
        data.start("SELECT 1", labels={"why": "Not This"})


def test_a_result_over_the_limit_fits_in_a_sessions_table(data):
    data.service.configure(result_limit=20)
    with refused("HTTP 403.*responseTooLarge"):
        data.query("SELECT * FROM {}.t")
    create = "CREATE TEMP TABLE _SESSION.r CLUSTER BY id AS SELECT * FROM {}.t"
    with refused("needs a script or a session"):
        data.start(create)
    session = data.start(create, createSession=True)["sessionInfo"]["sessionId"]
    within = {"connectionProperties": [{"key": "session_id", "value": session}]}
    assert data.job("SELECT * FROM _SESSION.r WHERE id = 1", **within).rows == 1
    data.start("CALL BQ.ABORT_SESSION()", **within)
    with refused("no longer available"):
        data.start("SELECT * FROM _SESSION.r", **within)
