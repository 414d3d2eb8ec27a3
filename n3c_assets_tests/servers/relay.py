"""A TCP relay on loopback, for putting faults between a client and a server."""

import socket
import threading
from contextlib import suppress


class Relay:
    """Use with `with`. It carries bytes to `target_port` unless it is cut."""

    def __init__(self, target_port):
        self._target = ("127.0.0.1", target_port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = []
        self.port = self._listener.getsockname()[1]
        self.is_cut = False
        self.refused = 0
        # Functions of the bytes going each way. One that returns None drops the connection.
        self.on_request = self.on_reply = lambda data: data

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        _close(self._listener)

    def cut(self):
        self.is_cut = True
        while self._sockets:
            _close(self._sockets.pop())

    def mend(self):
        self.is_cut = False

    def _accept(self):
        with suppress(OSError):
            while True:
                client, _ = self._listener.accept()
                if self.is_cut:
                    self.refused += 1
                    _close(client)
                    continue
                server = socket.create_connection(self._target)
                self._sockets += [client, server]
                for way in ((client, server, "on_request"), (server, client, "on_reply")):
                    way[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=way, daemon=True).start()

    def _carry(self, source, target, hook):
        with suppress(OSError):
            while (data := source.recv(1 << 18)) and (data := getattr(self, hook)(data)):
                target.sendall(data)
        _close(source)
        _close(target)


def _close(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()
