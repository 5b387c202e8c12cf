"""HTTP/1.1 framing. h11 reads the requests, because it is stricter than the gateway's own parser."""

from http import HTTPStatus

import h11

from .rpc import MAX_MESSAGE
from .sockets import Request, Wire, header_table


class Http1(Wire):
    _unread = b""

    async def read(self):
        # A parser for each request: one that saw the whole connection would pause until the last reply had ended.
        parser = h11.Connection(h11.SERVER)
        if self._unread:
            parser.receive_data(self._unread)
        head = await self._event(parser)
        body = bytearray()
        while isinstance(event := await self._event(parser), h11.Data):
            body += event.data
            if len(body) > MAX_MESSAGE:
                raise ValueError("The body is too large")
        self._unread, _ = parser.trailing_data
        headers = header_table(head.headers)
        last = parser.their_state is h11.MUST_CLOSE
        return Request(head.method.decode(), head.target.decode(), headers, bytes(body), last)

    async def _event(self, parser):
        try:
            while (event := parser.next_event()) is h11.NEED_DATA:
                if not (data := await self.reader.read(2**16)):
                    raise EOFError
                parser.receive_data(data)
        except h11.RemoteProtocolError as error:
            raise ValueError(error) from None
        return event

    def whole(self, status, headers, body):
        self.put(_head(status, headers | {"Content-Length": len(body)}) + body)

    def start(self, status, headers):
        self.put(_head(status, headers | {"Transfer-Encoding": "chunked"}))

    def write(self, chunk):
        self.put(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    def end(self):
        self.write(b"")


def _head(status, headers):
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
    return f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\n{lines}\r\n".encode()
