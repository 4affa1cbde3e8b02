"""Reads BigQuery, or its stand-in, through the REST API and with none of walferry's code."""

import base64
import datetime
import decimal
import json
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Mapping
from typing import Any

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_PARSERS: dict[str, Callable[[str], Any]] = {
    "BOOLEAN": lambda text: text == "true",
    "INTEGER": int,
    "FLOAT": float,
    "NUMERIC": decimal.Decimal,
    "BIGNUMERIC": decimal.Decimal,
    "STRING": str,
    "JSON": str,
    "INTERVAL": str,
    "GEOGRAPHY": str,
    "BYTES": base64.b64decode,
    "DATE": datetime.date.fromisoformat,
    "TIME": datetime.time.fromisoformat,
    "DATETIME": datetime.datetime.fromisoformat,
    "TIMESTAMP": lambda text: _EPOCH + datetime.timedelta(microseconds=int(text)),
}


class RestError(Exception):
    def __init__(self, status: int, body: str) -> None:
        super().__init__(f"HTTP {status}: {body}")
        self.status = status


def send(method: str, url: str, body: Any = None, headers: dict[str, str] | None = None) -> Any:
    content = None if body is None else json.dumps(body).encode()
    request = urllib.request.Request(
        url, content, {"Content-Type": "application/json", **(headers or {})}, method=method)
    try:
        with urllib.request.urlopen(request, timeout=120) as reply:
            return json.loads(reply.read() or "null")
    except urllib.error.HTTPError as error:
        raise RestError(error.code, error.read().decode()) from None


def _value(parse: Callable[[str], Any], cell: Any) -> Any:
    if isinstance(cell, list):
        return [_value(parse, item["v"]) for item in cell]
    return None if cell is None else parse(cell)


class RestClient:
    def __init__(self, endpoint: str, project: str, token: Callable[[], str]) -> None:
        self.project = project
        self._base = f"{endpoint}/bigquery/v2/projects/{project}"
        self._token = token

    def call(self, method: str, path: str, body: Any = None) -> Any:
        return send(method, self._base + path, body, {"Authorization": f"Bearer {self._token()}"})

    def table(self, dataset: str, name: str) -> Any:
        return self.call("GET", f"/datasets/{dataset}/tables/{urllib.parse.quote(name)}")

    def tables(self, dataset: str, kind: str) -> list[str]:
        """The names of the dataset's objects of one kind: TABLE or VIEW."""
        path = f"/datasets/{dataset}/tables?maxResults=1000"
        page = self.call("GET", path)
        listed = page.get("tables", [])
        while token := page.get("nextPageToken"):
            page = self.call("GET", f"{path}&{urllib.parse.urlencode({'pageToken': token})}")
            listed += page.get("tables", [])
        return [entry["tableReference"]["tableId"] for entry in listed if entry["type"] == kind]

    def query(self, sql: str) -> list[tuple[Any, ...]]:
        """The rows, as Python values."""
        return self.named_query(sql)[1]

    def named_query(self, sql: str, parsers: Mapping[str, Callable[[str], Any]] | None = None
                    ) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The names of the columns, and the rows. `parsers` go by a column's type."""
        known = {**_PARSERS, **(parsers or {})}
        page = self.call("POST", "/queries", {
            "query": sql, "useLegacySql": False, "formatOptions": {"useInt64Timestamp": True}})
        job = page["jobReference"]
        rows: list[tuple[Any, ...]] = []
        while True:
            for row in page.get("rows", []):
                rows.append(tuple(_value(known[field["type"]], cell["v"])
                                  for field, cell in zip(page["schema"]["fields"], row["f"])))
            if page["jobComplete"] and "pageToken" not in page:
                return [field["name"] for field in page.get("schema", {}).get("fields", [])], rows
            parameters = {"location": job["location"], "formatOptions.useInt64Timestamp": "true"}
            if "pageToken" in page:
                parameters["pageToken"] = page["pageToken"]
            page = self.call("GET", f"/queries/{job['jobId']}?{urllib.parse.urlencode(parameters)}")
