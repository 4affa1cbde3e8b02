"""The stand-in must satisfy Google's own clients, and refuse what the service refuses."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.bigquery.client import PROJECT, StandIn
from tests.bigquery.rest_client import RestError, send

GOOGLE_CLIENT = Path(__file__).parent / "google_client"
INVALID_ARGUMENT = 3
ID = {"name": "id", "type": "INT64"}


@pytest.fixture(scope="module")
def service():
    with StandIn() as made:
        made.rest.call("POST", "/datasets", {"datasetReference": {"datasetId": "d"}})
        insert(made, "t", schema={"fields": [ID]})
        yield made


def insert(service, name, **body):
    reference = {"projectId": PROJECT, "datasetId": "d", "tableId": name}
    return service.rest.call("POST", "/datasets/d/tables", {"tableReference": reference, **body})


def test_googles_clients_write_changes_and_read_them_back():
    if not (GOOGLE_CLIENT / "node_modules").exists():
        subprocess.run(["npm", "ci", "--ignore-scripts", "--no-audit", "--loglevel=error"],
                       cwd=GOOGLE_CLIENT, check=True)
    with StandIn(page_rows=1, incomplete_polls=1) as service:
        seen = json.loads(subprocess.check_output(
            ["node", GOOGLE_CLIENT / "drive.js", PROJECT, service.rest_endpoint,
             service.storage_endpoint], env={"PATH": os.environ["PATH"], **service.environment()}))

    assert [(reply["code"], reply["rows"]) for reply in seen["replies"]] == [
        (0, []), (INVALID_ARGUMENT, [1]), (0, []), (0, []), (INVALID_ARGUMENT, [0, 1])]
    assert seen["extra"] == [{"code": INVALID_ARGUMENT, "rows": []}]
    assert seen["refusals"] == ["409 duplicate", "404 notFound", "400 invalidQuery"]
    # Row 1 outranks a later, lower number; row 2 loses a tie; row 3 stays deleted.
    first, second = seen["rows"]
    assert first == {
        "id": 1, "flag": False, "ratio": -1.5, "price": "1.12345679",
        "wide": "1.23456789012345678901234567890123456785e+37", "größe cm": "naïve",
        "raw": {"type": "Buffer", "data": [0, 255]}, "day": {"value": "1969-12-31"},
        "clock": {"value": "23:59:59.000001"}, "local": {"value": "2030-05-06T07:08:09.123000"},
        "instant": {"value": "2030-05-06T07:08:09.123Z"}, "doc": '{"a":[true],"b":1}',
        "list": [3, -4]}
    assert second == {**dict.fromkeys(first), "id": 2, "ratio": 2, "list": []}


@pytest.mark.parametrize("name, body, complaint", [
    ("a.b", {"schema": {"fields": [ID]}}, "Invalid table ID"),
    ("x", {"schema": {"fields": [ID, {**ID, "name": "ID"}]}}, "already exists"),
    ("x", {"schema": {"fields": [{**ID, "name": "_change_type2"}]}}, "Invalid field name"),
    ("x", {"schema": {"fields": [{**ID, "name": "a$"}]}}, "Invalid field name"),
    ("x", {"schema": {"fields": [{**ID, "type": "FLOAT"}]},
           "tableConstraints": {"primaryKey": {"columns": ["id"]}}}, "cannot use the type"),
    ("x", {"schema": {"fields": [{**ID, "type": "INTERVAL"}]}, "clustering": {"fields": ["id"]}},
     "cannot use the type"),
    ("x", {"schema": {"fields": [ID]}, "clustering": {"fields": ["id"] * 5}}, "more than 4"),
    ("x", {"schema": {"fields": [ID]}, "timePartitioning": {"type": "DAY", "field": "id"}},
     "cannot use the type"),
    ("x", {"view": {"query": "SELECT 1 AS n"}}, "legacy SQL"),
    ("x", {"view": {"query": "SELECT id FROM d.t", "useLegacySql": False}}, "qualified"),
])
def test_a_bad_table_is_refused(service, name, body, complaint):
    with pytest.raises(RestError, match=complaint):
        insert(service, name, **body)


@pytest.mark.parametrize("sql, complaint", [
    ("SELECT nothing FROM d.t", "Unrecognized name"),
    ("SELECT id AS select FROM d.t", "Syntax error"),
    ("SELECT 'it''s'", "Syntax error"),
    ("SELECT id FROM d.t WHERE id = 'one'", "No common supertype"),
    ("SELECT id, COUNT(*) FROM d.t", "neither grouped nor aggregated"),
    ("SELECT 1 UNION ALL SELECT 1, 2", "mismatched column count"),
    ("SELECT id FROM d.t JOIN d.t", "small part of GoogleSQL"),
    ("SELECT id FROM d.t AS a CROSS JOIN d.t AS b", "ambiguous"),
    ("SELECT * EXCEPT (n) FROM d.t", "EXCEPT"),
    ("SELECT id FROM d.t WHERE ROW_NUMBER() OVER () = 1", "not allowed here"),
    ("SELECT LEAD(id) OVER (PARTITION BY id) FROM d.t", "ORDER BY"),
    ("SELECT ROW_NUMBER() OVER (PARTITION BY 1.5) FROM d.t", "FLOAT64"),
    ("SELECT RANGE_BUCKET(1, [2, 1])", "sorted"),
    ("SELECT (SELECT 1 UNION ALL SELECT 2)", "more than one"),
    ("SELECT COALESCE(MAX(id), ERROR('no rows')) FROM d.t", "no rows"),
    ("SELECT * FROM d.f(1)", "Not found"),
    ("DELETE FROM d.t", "Syntax error"),
    ("UPDATE d.t SET id = 'one' WHERE TRUE", "No common supertype"),
    ("SELECT [1, NULL]", "null element"),
    ("SELECT [[1]]", "Arrays of arrays"),
    ("SELECT PARSE_JSON('1') = PARSE_JSON('1')", "not defined for JSON"),
    ("SELECT MAX([1])", "No matching signature"),
    ("SELECT PARSE_JSON('0.12345678901234567890')", "cannot be kept exactly"),
    ("SELECT JSON_VALUE(PARSE_JSON('{}'), '$.a b')", "Invalid JSONPath"),
    ("SELECT CAST('1 day' AS INTERVAL)", "Invalid INTERVAL"),
    ("SELECT CAST('10001-0 0 0:0:0' AS INTERVAL)", "out of range"),
    ("SELECT CAST([1] AS STRING)", "Invalid cast"),
    ("SELECT ST_GEOGPOINT(0.0, 91.0)", "Latitude"),
    ("SELECT ST_GEOGFROMTEXT('SRID=4326;POINT(1 2)')", "in WKT"),
    ("SELECT ST_GEOGFROMTEXT('POINT(1 2 3)')", "in WKT"),
    ("SELECT ST_GEOGFROMTEXT('POLYGON((0 0,2 2,2 0,0 2,0 0))')", "edges cross"),
])
def test_a_bad_or_unknown_query_is_refused(service, sql, complaint):
    with pytest.raises(RestError, match=complaint):
        service.rest.query(sql)


def test_null_follows_three_valued_logic(service):
    assert service.rest.query(
        "SELECT NULL = 1 OR TRUE, NULL = 1 AND TRUE, IF(NULL = 1, 'a', '\\x62'), COALESCE(NULL, 2)"
    ) == [(True, None, "b", 2)]


def test_intervals_keep_their_parts_and_compare_by_length(service):
    assert service.rest.query(
        "SELECT CAST('-0-14 3 -0:90:0.5' AS INTERVAL), INTERVAL 1 MONTH = INTERVAL 720 HOUR"
    ) == [("-1-2 3 -1:30:0.500", True)]


def test_a_safe_call_gives_null_for_an_error(service):
    assert service.rest.query(
        "SELECT SAFE.ST_GEOGFROMTEXT('POINT'), SAFE.ST_GEOGFROMTEXT('POINT(0 0)', planar => TRUE)"
    ) == [(None, "POINT(0 0)")]


def test_windows_and_buckets(service):
    assert service.rest.query(
        "SELECT n, LEAD(n) OVER (PARTITION BY MOD(n, 2) ORDER BY n DESC), "
        "RANGE_BUCKET(n, [2, 2, 3]), [7][SAFE_OFFSET(n - 1)] FROM UNNEST([1, 2, 3]) AS n"
    ) == [(1, None, 0, 7), (2, None, 2, None), (3, 1, 3, None)]


def test_an_error_is_not_reached_where_a_join_has_no_rows(service):
    assert service.rest.query("SELECT * FROM d.t CROSS JOIN (SELECT ERROR('unseen') AS e)") == []


def test_a_table_function_is_checked_as_it_is_made(service):
    def make(name, body):
        service.rest.call("POST", "/datasets/d/routines", {
            "routineReference": {"projectId": PROJECT, "datasetId": "d", "routineId": name},
            "routineType": "TABLE_VALUED_FUNCTION", "language": "SQL", "definitionBody": body,
            "arguments": [{"name": "moment", "dataType": {"typeKind": "TIMESTAMP"}}]})

    for name, body, complaint in [("a-b", "SELECT 1", "Invalid routine ID"),
                                  ("g", "SELECT other", "Unrecognized name"),
                                  ("g", "SELECT 1" + " " * 40_000, "too long")]:
        with pytest.raises(RestError, match=complaint):
            make(name, body)
    make("g", "SELECT UNIX_MICROS(moment) AS n")
    assert service.rest.query("SELECT n FROM d.g('1970-01-01 01:00:01+01')") == [(1_000_000,)]


def test_a_patch_only_adds_columns_and_only_five_times_running():
    with StandIn(rate_window=3600) as service:
        service.rest.call("POST", "/datasets", {"datasetReference": {"datasetId": "d"}})
        insert(service, "t", schema={"fields": [ID]})
        for fields in ([{**ID, "type": "STRING"}], [ID, {**ID, "name": "n", "mode": "REQUIRED"}]):
            with pytest.raises(RestError, match="does not match"):
                service.rest.call("PATCH", "/datasets/d/tables/t", {"schema": {"fields": fields}})
        for _ in range(4):
            service.rest.call("PATCH", "/datasets/d/tables/t", {"description": "again"})
        with pytest.raises(RestError, match="rateLimitExceeded"):
            service.rest.call("PATCH", "/datasets/d/tables/t", {"description": "again"})


def test_a_request_without_a_token_is_refused(service):
    with pytest.raises(RestError, match="HTTP 401"):
        send("GET", f"{service.rest_endpoint}/bigquery/v2/projects/{PROJECT}/datasets")
