"""The server's end of a connection, in HTTP/1.1 or in ZAP."""

import socket
import threading
from contextlib import suppress

from tests.puppet import zap


class Connection:
    def __init__(self, sock):
        self.socket = sock
        self.reader = sock.makefile("rb")
        self.closed = threading.Event()

    def write(self, data):
        self.socket.sendall(data)

    def close(self):
        with suppress(OSError):
            socket.socket.shutdown(self.socket, socket.SHUT_RDWR)  # beneath TLS, if there is any
        self.closed.set()

    def hang(self):
        with suppress(OSError):
            self.reader.read()
        self.close()


class Http(Connection):
    def read(self):
        """The next (verb, target, header pairs, body), or None."""
        if not (line := self.reader.readline()):
            return None
        verb, target, _ = line.split()
        pairs = []
        while header := self.reader.readline().rstrip(b"\r\n"):
            name, _, value = header.partition(b":")
            pairs.append((name, value.strip()))
        length = sum(int(value) for name, value in pairs if name.lower() == b"content-length")
        return verb, target, pairs, self.reader.read(length)

    def reply(self, status, pairs, body):
        self.write(self._head(status, [*pairs, (b"Content-Length", b"%d" % len(body))]) + body)

    def head(self, status, pairs):
        self.write(self._head(status, [*pairs, (b"Transfer-Encoding", b"chunked")]))

    def chunk(self, data):
        self.write(b"%x\r\n%b\r\n" % (len(data), data))

    def end(self):
        self.chunk(b"")

    def _head(self, status, pairs):
        return b"HTTP/1.1 %d Puppet\r\n%b\r\n" % (status, b"".join(b"%b: %b\r\n" % pair for pair in pairs))


class Zap(Connection):
    def read(self):
        prefix = self.reader.read(4)
        return zap.read_request(self.reader.read(int.from_bytes(prefix))) if prefix else None

    def reply(self, status, pairs, body):
        self.write(zap.response(status, pairs, body))

    def head(self, status, pairs):
        self.write(zap.response(status, [*pairs, (b"Transfer-Encoding", b"chunked")], kind=zap.HEAD))

    def chunk(self, data):
        self.write(zap.frame(zap.DATA, [data]))

    def end(self):
        self.write(zap.frame(zap.END, [b""]))
