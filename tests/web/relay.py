"""A TCP relay on loopback, which stands for the network between a server and its Cassandra node."""

import socket
import threading
from contextlib import suppress

from mutstore.admin.node.local import free_port


class Relay:
    """It starts cut. While `flowing` is clear, connections stay open and nothing passes."""

    def __init__(self, target):
        host, port = target.split(":")
        self._target, self._sockets = (host, int(port)), []
        self.port, self.flowing = free_port(), threading.Event()

    def restore(self):
        listener = socket.create_server(("127.0.0.1", self.port))
        self._sockets.append(listener)
        self.flowing.set()
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def cut(self):
        while self._sockets:
            with self._sockets.pop(0) as each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self.flowing.set()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                pair = [listener.accept()[0], socket.create_connection(self._target)]
                self._sockets += pair
                for ends in (pair, pair[::-1]):
                    threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self.flowing.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)
