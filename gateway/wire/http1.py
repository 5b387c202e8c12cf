"""HTTP/1.1 on a pooled connection, parsed by httptools."""

from collections.abc import AsyncIterator

import httptools

from gateway.wire.pool import Connection, Pool
from gateway.wire.transport import BadFraming, Upload

_MAX_HEAD = 256 << 10


class Http1(Connection):
    def __init__(self, pool: Pool) -> None:
        super().__init__(pool)
        self._parser = httptools.HttpResponseParser(self)
        self._headers: dict[bytes, bytes] = {}
        self._head_size = 0
        self._in_body = False
        self._verb = b""
        self._progressed = False

    async def frame_upload(self, verb: bytes, target: bytes, headers: bytes, body: Upload) -> AsyncIterator[bytes]:
        self._verb, chunked = verb, body.size is None
        length = b"Transfer-Encoding: chunked" if body.size is None else b"Content-Length: %d" % body.size
        yield b"%b %b HTTP/1.1\r\n%b%b\r\n\r\n" % (verb, target, headers, length)
        async for chunk in body.chunks:
            if chunk:
                yield b"%x\r\n%b\r\n" % (len(chunk), chunk) if chunked else chunk
        if chunked:
            yield b"0\r\n\r\n"

    def frame(self, verb: bytes, target: bytes, headers: bytes, body: bytes) -> bytes:
        self._verb = verb
        return b"".join(
            (verb, b" ", target, b" HTTP/1.1\r\n", headers, b"Content-Length: %d\r\n\r\n" % len(body), body)
        )

    def parse(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if isinstance(error.__context__, BadFraming):
                raise error.__context__ from None
            raise BadFraming("sent something that is not HTTP") from None
        if self.receiver is not None:  # trailers count too: they follow the last byte of the body
            self._head_size += 0 if self._progressed else len(data)
            self._progressed = False
            if self._head_size > _MAX_HEAD:
                raise BadFraming("sent headers without end")

    @property
    def ends_with_connection(self) -> bool:
        framed = b"content-length" in self._headers or b"transfer-encoding" in self._headers
        return self.receiver is not None and self._in_body and not framed

    def on_message_begin(self) -> None:
        if self.receiver is None:
            raise BadFraming("sent two responses to one request")

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._headers.setdefault(name.lower(), value) != value and not self._in_body:
            self._headers[name.lower()] += b", " + value

    def on_headers_complete(self) -> None:
        if (status := self._parser.get_status_code()) >= 200 and self.receiver is not None:
            self._in_body = True
            self.receiver.on_head(status, self._headers)
            if self._verb == b"HEAD":  # the parser cannot be told that no body follows
                self.finish(reusable=False)

    def on_body(self, chunk: bytes) -> None:
        self._head_size, self._progressed = 0, True
        if self.receiver is not None:
            self.receiver.on_data(chunk)

    def on_message_complete(self) -> None:
        self._headers = {}
        if self._in_body:  # otherwise it was an interim 1xx
            self._in_body, self._head_size, self._progressed = False, 0, False
            self.finish(self._parser.should_keep_alive() and self._verb != b"HEAD")

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        del self._parser  # it refers back to us
