"""Several ClickHouse servers behind one address."""

import http.client
import itertools
import socket
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from urllib.parse import parse_qsl, urlencode, urlsplit

from tests.support.clickhouse import ClickHouse
from tests.support.proxy import TcpProxy, read_request
from tests.support.system import LOOPBACK, PATIENCE

Settings = Mapping[str, str]


@dataclass(frozen=True)
class Reply:
    status: int = 200
    body: bytes = b""

    @classmethod
    def error(cls, code: int, text: str) -> "Reply":
        return cls(500, f"Code: {code}. DB::Exception: {text}".encode())


def send(server: ClickHouse, settings: Settings, content: bytes) -> Reply:
    with closing(http.client.HTTPConnection(LOOPBACK, server.http_port, PATIENCE)) as connection:
        connection.request("POST", f"/?{urlencode(settings)}", content)
        reply = connection.getresponse()
        return Reply(reply.status, reply.read())


class Balancer(TcpProxy):
    """Gives each request to the next of `servers` that is up; or to `only`, while that is set."""

    def __init__(self, servers: Sequence[ClickHouse]) -> None:
        self.servers = list(servers)
        self.only: ClickHouse | None = None
        # The start of each request so far.
        self.statements: list[str] = []
        self._turns = itertools.count()
        super().__init__(servers[0].http_port)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def up(self) -> list[ClickHouse]:
        return [server for server in self.servers if server.process.running]

    def respond(self, server: ClickHouse, settings: Settings, content: bytes) -> Reply:
        return send(server, settings, content)

    def _serve(self, client: socket.socket) -> None:
        with client, client.makefile("rb") as stream, suppress(OSError, http.client.HTTPException):
            while (request := read_request(stream, client)) and (up := self.up()):
                settings = dict(parse_qsl(urlsplit(request.head.split()[1].decode()).query))
                content = request.content
                self.statements.append(content[:2000].decode(errors="replace"))
                self._wait_for_traps(content)
                server = self.only or up[next(self._turns) % len(up)]
                reply = self.respond(server, settings, content)
                client.sendall(f"HTTP/1.1 {reply.status} Passed\r\nX-ClickHouse-Summary: {{}}\r\n"
                               f"Content-Length: {len(reply.body)}\r\n\r\n".encode() + reply.body)
