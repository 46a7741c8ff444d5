"""A network between two programs that can be cut, slowed, reset and listened to."""

import contextlib
import socket
import struct
import threading
import time
from collections.abc import Callable


class Link:
    """Relays connections to a loopback port. While it is cut, they stay open and nothing gets through."""

    def __init__(self, port: int) -> None:
        self.is_whole = threading.Event()
        self.is_whole.set()
        self.bytes_per_second = float("inf")
        self.bytes_received = 0
        # Set it to a list to keep what clients send.
        self.requests: list[bytes] | None = None
        # The first request that holds one of these is delivered, and its connection is reset in place of the reply.
        self.lose_reply_to: list[bytes] = []
        self.lost_replies_to: list[bytes] = []
        # It sees each request first, and may close the connection by raising `OSError`.
        self.on_request: Callable[[bytes], None] = lambda _: None
        self._doomed: set[socket.socket] = set()
        self._clients: set[socket.socket] = set()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def _accept(self, port: int) -> None:
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=(self._listener.accept()[0], port), daemon=True).start()

    def _serve(self, client: socket.socket, port: int) -> None:
        with contextlib.suppress(OSError), client, socket.create_connection(("127.0.0.1", port)) as server:
            self._clients.add(client)
            for end in (client, server):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            threading.Thread(target=self._pass_replies, args=(server, client), daemon=True).start()
            with contextlib.suppress(OSError):
                while data := self._receive(client):
                    self.on_request(data)
                    if marker := next((it for it in self.lose_reply_to if it in data), None):
                        self.lose_reply_to.remove(marker)
                        self.lost_replies_to.append(data)
                        self._doomed.add(client)
                    if self.requests is not None:
                        self.requests.append(data)
                    server.sendall(data)
            server.shutdown(socket.SHUT_RDWR)
        self._clients.discard(client)

    def _pass_replies(self, server: socket.socket, client: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := self._receive(server):
                if client in self._doomed:
                    return self._reset(client)
                self.bytes_received += len(data)
                client.sendall(data)
        with contextlib.suppress(OSError):
            client.shutdown(socket.SHUT_RDWR)

    def _receive(self, source: socket.socket) -> bytes:
        data = source.recv(1 << 16)
        self.is_whole.wait()
        time.sleep(len(data) / self.bytes_per_second)
        return data

    @staticmethod
    def _reset(client: socket.socket) -> None:
        """Wakes the thread that reads the socket. Its `close` then sends a reset, and no orderly end."""
        with contextlib.suppress(OSError):
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.shutdown(socket.SHUT_RD)

    def reset(self) -> int:
        """Resets every connection, and says how many there were."""
        clients = list(self._clients)
        for client in clients:
            self._reset(client)
        return len(clients)

    def close(self) -> None:
        self.is_whole.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
