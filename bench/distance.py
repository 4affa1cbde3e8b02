"""A server on loopback that seems to be far away."""

import socket
import threading
import time
from contextlib import suppress
from queue import SimpleQueue

from tests.support.proxy import TcpProxy


class DistantProxy(TcpProxy):
    """Adds `round_trip` seconds to each exchange and each new connection, and limits no rate."""

    def __init__(self, target_port: int, round_trip: float) -> None:
        self._round_trip = round_trip
        super().__init__(target_port)

    def _pass_requests(self, client: socket.socket, server: socket.socket) -> None:
        time.sleep(self._round_trip)
        self._pass_late(client, server)

    def _pass_replies(self, server: socket.socket, client: socket.socket) -> None:
        self._pass_late(server, client)

    def _pass_late(self, origin: socket.socket, to: socket.socket) -> None:
        under_way: SimpleQueue[tuple[float, bytes]] = SimpleQueue()

        def deliver() -> None:
            with suppress(OSError):
                while True:
                    due, data = under_way.get()
                    time.sleep(max(0, due - time.monotonic()))
                    if not data:
                        break
                    to.sendall(data)
                to.shutdown(socket.SHUT_RDWR)

        delivery = threading.Thread(target=deliver, daemon=True)
        delivery.start()
        with suppress(OSError):
            while data := origin.recv(1 << 16):
                under_way.put((time.monotonic() + self._round_trip / 2, data))
        under_way.put((0, b""))
        delivery.join()
