"""Starts the BigQuery stand-in as a process of its own, and steers it."""

import collections
import json
import pathlib
import subprocess
import tempfile
from typing import Any, Literal, NamedTuple

from .rest_client import RestClient, send

PROJECT = "stand-in"

# fail: answer with an error. drop: end the call or connection. store_and_*: do the work first.
# hold: keep an append waiting until the faults are cleared, then store it, however late.
# hold_and_drop: keep it waiting, then lose it. refuse_rows: find fault with its first row.
# forget: acknowledge an append without storing it, which damages the copy.
Action = Literal["fail", "drop", "store_and_fail", "store_and_drop", "hold", "hold_and_drop",
                 "refuse_rows", "forget"]
ALWAYS = -1  # For a fault's `times`.


class Acknowledgement(NamedTuple):
    time: float  # Unix seconds, as the reply left.
    dataset: str
    values: list[Any]  # Of `watched_column`, one a row. A TIMESTAMP is in Unix microseconds.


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
        self.token: str = self._steer("token")["access_token"]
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
        self._steer("configure", settings)

    def inject(self, on: Literal["append", "rest", "token"], action: Action,
               **details: int | str) -> None:
        """The details are the further fields of Fault in standin/control.py."""
        self._steer("inject", {"on": on, "action": action, **details})

    def clear_faults(self) -> None:
        self._steer("clear-faults")

    def revoke_tokens(self) -> None:
        self._steer("revoke-tokens")

    def credentials(self, kind: Literal["service-account", "user"]) -> dict[str, str]:
        """The content of a credentials file that the stand-in accepts."""
        return dict(self._steer(kind))

    def counters(self) -> collections.Counter[str]:
        return collections.Counter(self._steer("counters"))

    def acknowledgements(self) -> list[Acknowledgement]:
        """Every acknowledged request so far whose table has `watched_column`."""
        return [Acknowledgement(*entry) for entry in self._steer("acknowledgements")]

    def _steer(self, command: str, body: Any = None) -> Any:
        return send("POST", f"{self.rest_endpoint}/stand-in/{command}", body or {})
