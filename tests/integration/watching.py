"""The ways in which an operator watches a running walferry."""

import http.client
import json
import re
import socket
import threading
from contextlib import closing, contextmanager, suppress

from tests.support.system import LOOPBACK, PATIENCE, NotYet, wait_for


def request(address, path, body=None, headers=None):
    """Returns the status and the text. A body makes it a POST of that JSON."""
    with closing(http.client.HTTPConnection(address, timeout=PATIENCE)) as connection:
        try:
            if body is None:
                connection.request("GET", path, headers=headers or {})
            else:
                connection.request("POST", path, json.dumps(body),
                                   {"Content-Type": "application/json", **(headers or {})})
        except ConnectionRefusedError:
            raise NotYet(f"nothing listens on {address}") from None
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def get(ferry, path):
    return request(ferry.config["listen"], path)


def source_status(ferry, name="src"):
    for source in json.loads(get(ferry, "/api/status")[1])["sources"]:
        if source["name"] == name:
            return source
    raise NotYet(f"there is no source {name}")


def table_status(ferry, table="t", name="src"):
    for entry in source_status(ferry, name)["tables"]:
        if entry["table"] == table and not entry["history"]:
            return entry
    raise NotYet(f"there is no table {table}")


@contextmanager
def idle_writer(source, table="t"):
    """Meanwhile, a transaction that may have written to the table stays open.

    It begins just as the statements given to the function that this yields commit, so that no load
    can slip in between.
    """
    with source.connect() as migration, source.connect() as writer:
        def begin_after(*statements):
            migration.execute(f"BEGIN; LOCK TABLE {table}")
            for statement in statements:
                migration.execute(statement)
            thread = threading.Thread(
                target=writer.execute, args=[f"BEGIN; LOCK TABLE {table} IN ROW EXCLUSIVE MODE"])
            thread.start()
            wait_for(lambda: source.rows("SELECT FROM pg_locks WHERE NOT granted AND pid = "
                                         f"{writer.info.backend_pid}"), "the writer to queue")
            migration.execute("COMMIT")
            thread.join()

        yield begin_after


def wait_for_state(ferry, state, name="src"):
    wait_for(lambda: source_status(ferry, name)["state"] == state, f"{name} to be {state}")


def metric(ferry, name):
    """The sum of all samples of one metric."""
    samples = re.findall(rf"^walferry_{name}(?:{{.*}})? (\S+)$", get(ferry, "/metrics")[1], re.M)
    if not samples:
        raise NotYet(f"there is no metric {name}")
    return sum(map(float, samples))


def printed(process):
    """What a command printed, once it has ended well."""
    assert process.wait() == 0, process.log
    return process.log


class Agent:
    """Receives DogStatsD: over UDP, or at `path`."""

    def __init__(self, path=None):
        self._socket = socket.socket(socket.AF_UNIX if path else socket.AF_INET, socket.SOCK_DGRAM)
        self._socket.bind(str(path) if path else (LOOPBACK, 0))
        self.url = f"unix://{path}" if path else f"udp://{LOOPBACK}:{self._socket.getsockname()[1]}"
        self.datagrams = []
        threading.Thread(target=self._receive, daemon=True).start()

    def _receive(self):
        with suppress(OSError):
            while datagram := self._socket.recv(1 << 16):
                self.datagrams.append(datagram)

    def close(self):
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RD)
        self._socket.close()

    @property
    def lines(self):
        return [line for datagram in self.datagrams for line in datagram.decode().splitlines()]

    def values(self, name):
        return [float(line.split("|")[0].split(":")[1])
                for line in self.lines if line.startswith(f"walferry.{name}:")]

    def latest(self, name):
        if not (values := self.values(name)):
            raise NotYet(f"{name} has not been sent")
        return values[-1]
