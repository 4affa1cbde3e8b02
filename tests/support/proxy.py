"""Proxies that stand between walferry and a server on loopback, and misbehave on request."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from io import BytesIO
from typing import BinaryIO, Self
from urllib.parse import unquote_to_bytes

from tests.support.system import LOOPBACK, PATIENCE, wait_for

# The header by which walferry knows an answer for ClickHouse's.
ACCEPTED = {"X-ClickHouse-Query-Id": "1"}


class Trap:
    """Catches the client's messages that hold `needle`: `times` of them, after the first `skip`."""

    def __init__(self, needle: str, skip: int, times: int | None) -> None:
        self.needle = needle.encode()
        self.seen = 0
        self.caught = 0
        self._skip = skip
        self._times = times
        self._lock = threading.Lock()
        self.released = threading.Event()

    def catches(self, message: bytes) -> bool:
        if self.needle not in message:
            return False
        with self._lock:
            self.seen += 1
            if self.released.is_set() or self.seen <= self._skip or self.caught == self._times:
                return False
            self.caught += 1
            return True

    def wait(self, caught: int = 1) -> None:
        wait_for(lambda: self.caught >= caught, f"a request with {self.needle!r}")

    def release(self) -> None:
        """Lets go of what is held, and catches no more. `seen` goes on counting."""
        self.released.set()


def _hang_up(connection: socket.socket) -> None:
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


class TcpProxy:
    def __init__(self, target_port: int) -> None:
        # Both may be changed at any time, and apply to new connections.
        self.target_port = target_port
        self.refusing = False
        # Of replies, on each connection.
        self.bytes_per_second: int | None = None
        # Accepted so far, refused ones included.
        self.connections = 0
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port: int = self._listener.getsockname()[1]
        self._open: set[socket.socket] = set()
        self._silent: set[socket.socket] = set()
        self._flowing = threading.Event()
        self._flowing.set()
        self._closed = threading.Event()
        self._traps: list[Trap] = []
        threading.Thread(target=self._accept, daemon=True).start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def stall(self) -> None:
        """Nothing passes either way, on any connection, until `resume`."""
        self._flowing.clear()

    def resume(self) -> None:
        self.refusing = False
        self._flowing.set()

    def silence(self) -> None:
        """The open connections pass nothing ever again, not even a hang-up. New ones work."""
        self._silent |= self._open

    def cut(self) -> None:
        for connection in list(self._open):
            _hang_up(connection)

    def refuse(self) -> None:
        """Hangs up on every connection, open or new, until `resume`."""
        self.refusing = True
        self.cut()

    def hold(self, needle: str, *, skip: int = 0, times: int | None = None) -> Trap:
        """Keeps messages from the server until they are released, however late that is."""
        return self.add_trap(Trap(needle, skip, times))

    def add_trap(self, trap: Trap) -> Trap:
        """Several proxies may share one."""
        self._traps.append(trap)
        return trap

    def count(self, needle: str) -> Trap:
        """Only counts, in `seen`."""
        return self.hold(needle, times=0)

    def close(self) -> None:
        _hang_up(self._listener)
        self._listener.close()
        self.refuse()
        self._closed.set()
        self._flowing.set()
        for trap in self._traps:
            trap.release()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                self.connections += 1
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            if self.refusing:
                return
            with socket.create_connection((LOOPBACK, self.target_port)) as server:
                for end in (client, server):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._open |= {client, server}
                replies = threading.Thread(target=self._pass_replies, args=(server, client),
                                           daemon=True)
                replies.start()
                with suppress(OSError):
                    self._pass_requests(client, server)
                self._wait_to_pass(server)
                _hang_up(server)
                replies.join()
                self._open -= {client, server}

    def _wait_to_pass(self, to: socket.socket) -> None:
        self._flowing.wait()
        if to in self._silent:
            self._closed.wait()

    def _wait_for_traps(self, message: bytes) -> bool:
        """Returns whether the message was held."""
        holders = [trap for trap in self._traps if trap.catches(message)]
        for trap in holders:
            trap.released.wait()
        return bool(holders)

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        while data := client.recv(1 << 16):
            self._wait_for_traps(data)
            self._wait_to_pass(server)
            server.sendall(data)

    def _pass_replies(self, server: socket.socket, client: socket.socket) -> None:
        with suppress(OSError):
            while data := server.recv(1 << 16):
                self._wait_to_pass(client)
                client.sendall(data)
                if limit := self.bytes_per_second:
                    self._closed.wait(len(data) / limit)
        self._wait_to_pass(client)
        _hang_up(client)


@dataclass(frozen=True)
class Request:
    head: bytes
    body: bytes

    @property
    def text(self) -> bytes:
        return unquote_to_bytes(self.head.replace(b"+", b" ")) + self.body

    @property
    def content(self) -> bytes:
        """The body, without the lengths of its chunks."""
        if b"chunked" not in self.head:
            return self.body
        stream, pieces = BytesIO(self.body), []
        while size := int(stream.readline(), 16):
            pieces.append(stream.read(size + 2)[:-2])
        return b"".join(pieces)


def read_request(stream: BinaryIO, client: socket.socket) -> Request | None:
    """None once the client has hung up."""
    head, fields = b"", {}
    while (line := stream.readline()) != b"\r\n":
        if not line:
            return None
        name, _, value = line.lower().partition(b":")
        fields[name] = value.strip()
        if name == b"expect":
            client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        else:
            head += line
    if fields.get(b"transfer-encoding") != b"chunked":
        size = int(fields.get(b"content-length", 0))
        body = stream.read(size)
        return Request(head, body) if len(body) == size else None
    chunks = []
    while line := stream.readline():
        size = int(line, 16)
        chunks += [line, stream.read(size + 2)]
        if size == 0:
            return Request(head, b"".join(chunks))
    return None


class HttpProxy(TcpProxy):
    """Sees whole requests. A needle is looked for in the decoded address and in the body.

    A held request is carried out on release even if its client has long gone. Its reply is lost.
    """

    def __init__(self, target_port: int) -> None:
        self._faults: list[tuple[Trap, Callable[[Request], bytes]]] = []
        self._preludes: list[tuple[Trap, Callable[[], object]]] = []
        # Requests that the server has answered without the client being told.
        self.lost_replies = 0
        super().__init__(target_port)

    @property
    def url(self) -> str:
        return f"http://{LOOPBACK}:{self.port}"

    def drop_reply(self, needle: str, *, skip: int = 0, times: int | None = 1) -> Trap:
        """The server carries the request out, and the client sees only a hang-up."""
        self._faults.append((trap := Trap(needle, skip, times), self._deliver_unanswered))
        return trap

    def answer(self, needle: str, status: int, body: str, *, headers: dict[str, str] | None = None,
               skip: int = 0, times: int | None = None) -> Trap:
        """Answers in the server's place, until the trap is released."""
        fields = {"Content-Length": len(body.encode()), "Connection": "close", **(headers or {})}
        reply = "\r\n".join([f"HTTP/1.1 {status} Injected",
                             *(f"{name}: {value}" for name, value in fields.items()), "", body])
        self._faults.append((trap := Trap(needle, skip, times), lambda _: reply.encode()))
        return trap

    def pass_for(self, release: str) -> None:
        self.answer("SELECT version()", 200, f"\1\1v{chr(len(release))}{release}", headers=ACCEPTED)

    def precede(self, needle: str, action: Callable[[], object], *, skip: int = 0,
                times: int | None = 1) -> Trap:
        """Runs `action` just before a request reaches the server, which answers as usual."""
        self._preludes.append((trap := Trap(needle, skip, times), action))
        return trap

    def _deliver_unanswered(self, request: Request) -> bytes:
        if not self._closed.is_set():
            with socket.create_connection((LOOPBACK, self.target_port), PATIENCE) as server:
                server.sendall(request.head + b"\r\n" + request.body)
                server.recv(1 << 16)
            self.lost_replies += 1
        return b""

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        with client.makefile("rb") as stream:
            while request := read_request(stream, client):
                text = request.text
                if self._wait_for_traps(text):
                    self._deliver_unanswered(request)
                    return
                self._wait_to_pass(server)
                for trap, action in self._preludes:
                    if trap.catches(text):
                        action()
                for trap, reply_to in self._faults:
                    if trap.catches(text):
                        client.sendall(reply_to(request))
                        return
                server.sendall(request.head + b"\r\n" + request.body)
