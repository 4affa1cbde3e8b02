"""Starts the BigQuery stand-in as a process of its own, and steers it."""

import collections
import json
import pathlib
import subprocess
import tempfile
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from .rest_client import RestClient, send
from .standin.members import TESTER, WALFERRY

__all__ = ["ALWAYS", "PROJECT", "TESTER", "WALFERRY", "StandIn"]

PROJECT = "stand-in"

# fail: answer with an error. drop: end the call or connection. store_and_*: do the work first.
# hold: keep an append or a job waiting until the faults are cleared, then do it, however late.
# hold_and_drop: keep it waiting, then lose it. refuse_rows: find fault with its first row.
# forget: acknowledge an append without storing it, which damages the copy.
Action = Literal["fail", "drop", "store_and_fail", "store_and_drop", "hold", "hold_and_drop",
                 "refuse_rows", "forget"]
ALWAYS = -1  # For a fault's `times`.


class Acknowledgement(NamedTuple):
    time: float  # Unix seconds, as the reply left.
    dataset: str
    values: list[Any]  # Of `watched_column`, one a row. A TIMESTAMP is in Unix microseconds.


class Append(NamedTuple):
    call: int
    table: str  # With its dataset.
    rows: int
    deletes: int
    size: int


class Job(NamedTuple):
    sql: str
    member: str
    labels: dict[str, str]
    timeout_ms: int | None
    use_cache: bool
    dry_run: bool
    state: Literal["RUNNING", "DONE"]
    error: str | None  # Its reason.
    cache_hit: bool
    processed: int  # Bytes, with no minimum.
    billed: int
    merged: bool  # It had to merge pending changes, and so read whole tables.
    columns: dict[str, list[str]]  # Those that it needs, by dataset and table.
    rows: int  # Of its result.


class StandIn:
    """A context manager. The settings are those of standin/control.py."""

    def __init__(self, *key_and_certificate: pathlib.Path, **settings: float | str) -> None:
        self._home = tempfile.TemporaryDirectory(prefix="walferry-home-")
        # Debian's gRPC and protobuf modules belong to Debian's interpreter.
        self._process = subprocess.Popen(
            ["/usr/bin/python3", "-m", "standin", *key_and_certificate],
            cwd=pathlib.Path(__file__).parent, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
            start_new_session=True)
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line:
            self.stop()
            raise RuntimeError("the BigQuery stand-in did not start; its error is above")
        addresses = json.loads(line)
        self.pid = self._process.pid
        self.rest_endpoint: str = addresses["rest"]
        self.storage_endpoint: str = addresses["storage"]
        self.configure(**settings)
        self.token = self.token_of(TESTER)
        self.rest = RestClient(self.rest_endpoint, PROJECT, lambda: self.token)

    def __enter__(self) -> "StandIn":
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        if self._process.returncode is None:
            self._process.communicate()
        self._home.cleanup()

    def destination(self) -> dict[str, str]:
        """The keys of walferry's [destination] table."""
        return {"url": f"bigquery://{PROJECT}", "rest_endpoint": self.rest_endpoint,
                "storage_endpoint": self.storage_endpoint,
                "token_endpoint": f"{self.rest_endpoint}/token"}

    def environment(self) -> dict[str, str]:
        """Variables under which a client finds no credentials but the stand-in's."""
        return {"HOME": self._home.name, "CLOUDSDK_CONFIG": "",
                "GOOGLE_APPLICATION_CREDENTIALS": "",
                "GCE_METADATA_HOST": self.rest_endpoint.removeprefix("http://"),
                "no_proxy": "127.0.0.1"}

    def configure(self, **settings: float | str) -> None:
        self._steer("configure", **settings)

    def advance(self, seconds: float) -> None:
        """Moves the stand-in's clock."""
        self._steer("advance", seconds=seconds)

    def inject(self, on: Literal["append", "rest", "token", "job"], action: Action,
               **details: int | str) -> None:
        """The details are the further fields of Fault in standin/control.py."""
        self._steer("inject", on=on, action=action, **details)

    def clear_faults(self) -> None:
        self._steer("clear_faults")

    def revoke_tokens(self) -> None:
        self._steer("revoke_tokens")

    def credentials(self, kind: Literal["service-account", "user", "external-account",
                                        "impersonated"],
                    source: str | None = None, impersonate: bool = False) -> dict[str, Any]:
        """The content of a credentials file that the stand-in accepts.

        An external account's `source` is "file", "json-file" or "url". That of impersonated
        credentials is "user" or "service-account".
        """
        origin: Any = source or "user"
        if kind == "external-account":
            self._write_subject_token(rotate=False)
            as_json: dict[str, Any] = {
                "format": {"type": "json", "subject_token_field_name": "access_token"}}
            origin = {"file": {"file": f"{self._home.name}/subject"},
                      "json-file": {"file": f"{self._home.name}/subject.json", **as_json},
                      "url": {"url": f"{self.rest_endpoint}/subject-token",
                              "headers": {"Metadata": "True"}, **as_json}}[source or "file"]
        return dict(self._steer("credentials", kind=kind, source=origin, impersonate=impersonate))

    def rotate_subject_token(self) -> None:
        self._write_subject_token(rotate=True)

    def _write_subject_token(self, rotate: bool) -> None:
        token = self._steer("subject_token", rotate=rotate)
        pathlib.Path(self._home.name, "subject").write_text(token)
        pathlib.Path(self._home.name, "subject.json").write_text(
            json.dumps({"access_token": token}))

    def token_of(self, member: str) -> str:
        return str(self._steer("token", member=member)["access_token"])

    def as_member(self, member: str) -> RestClient:
        """A member may run jobs, and nothing else until it is given roles."""
        token = self.token_of(member)
        return RestClient(self.rest_endpoint, PROJECT, lambda: token)

    def set_roles(self, member: str, *roles: str) -> None:
        """Replaces those on the project. A single permission stands for a custom role."""
        self._steer("set_roles", member=member, roles=roles)

    def grant(self, member: str, role: str, dataset: str, table: str | None = None) -> None:
        if table is None:
            self._steer("add_entry", dataset=[PROJECT, dataset],
                        entry={"role": role, "userByEmail": member.partition(":")[2]})
        else:
            self._steer("add_binding", table=[PROJECT, dataset, table],
                        binding={"role": role, "members": [member]})

    def authorize(self, shared: str, dataset: str, view: str | None = None) -> None:
        """Lets one view, or every view of a dataset, read the dataset `shared`."""
        reference = {"projectId": PROJECT, "datasetId": dataset}
        self._steer("add_entry", dataset=[PROJECT, shared], entry=(
            {"view": {**reference, "tableId": view}} if view
            else {"dataset": {"dataset": reference, "targetTypes": ["VIEWS"]}}))

    def policy_tag(self, name: str, readers: Sequence[str] = (), masked: Sequence[str] = ()) -> str:
        """Returns its name, for a field's `policyTags`. Those who are `masked` see NULL."""
        return self._column_policy(f"taxonomies/1/policyTags/{name}", readers, masked)

    def data_policy(self, name: str, readers: Sequence[str] = (),
                    masked: Sequence[str] = ()) -> str:
        """The same, for a field's `dataPolicies`."""
        return self._column_policy(f"dataPolicies/{name}", readers, masked)

    def _column_policy(self, name: str, readers: Sequence[str], masked: Sequence[str]) -> str:
        name = f"projects/{PROJECT}/locations/us/{name}"
        self._steer("column_policy", name=name, readers=readers, masked=masked)
        return name

    def counters(self) -> collections.Counter[str]:
        return collections.Counter(self._steer("counters"))

    def acknowledgements(self) -> list[Acknowledgement]:
        """Every acknowledged request so far whose table has `watched_column`."""
        return [Acknowledgement(*entry) for entry in self._steer("log", name="acknowledgements")]

    def appends(self) -> list[Append]:
        """Every request whose rows were stored, in that order."""
        return [Append(*entry) for entry in self._steer("log", name="appends")]

    def requests(self) -> list[tuple[str, str]]:
        """The method and the path of every REST call but those of `rest`."""
        return [(method, path) for method, path in self._steer("log", name="requests")]

    def jobs(self, member: str | None = None) -> list[Job]:
        return [Job(**job) for job in self._steer("jobs") if member in (None, job["member"])]

    def recorded_sql(self) -> list[dict[str, Any]]:
        """What `records_sql` has kept."""
        return list(self._steer("log", name="sql"))

    def _steer(self, command: str, /, **arguments: Any) -> Any:
        return send("POST", f"{self.rest_endpoint}/stand-in/{command}", arguments)
