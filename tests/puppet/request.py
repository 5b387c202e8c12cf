"""One request that a puppet got, and the ways to answer it."""

import json

JSON, EVENTS = {"Content-Type": "application/json"}, {"Content-Type": "text/event-stream"}


def encoded(value):
    return value if isinstance(value, bytes) else json.dumps(value).encode()


def _pairs(headers):
    return [(name.encode(), value.encode()) for name, value in (headers or {}).items()]


class Request:
    def __init__(self, connection, verb, target, pairs, body, *, sse=False):
        self.connection = connection
        self.verb, self.target, self.body = verb.decode(), target.decode(), body
        self.header_pairs = [(name.decode().lower(), value.decode("latin-1")) for name, value in pairs]
        self.headers = dict(self.header_pairs)
        self.message = json.loads(body or b"{}")
        self.id = self.message.get("id")
        self.method = self.message.get("method", "reply" if body else self.verb)
        self.params = self.message.get("params", {})
        self.meta = self.params.get("_meta", {})
        self._sse = sse

    def __repr__(self):
        return f"<{self.verb} {self.target} {self.body[:200]}>"

    def envelope(self, result):
        return b'{"jsonrpc":"2.0","id":%b,"result":%b}' % (encoded(self.id), encoded(result))

    def result(self, result, headers=None):
        if self._sse:
            self.stream([b"event: message\r\ndata: %b\r\n\r\n" % self.envelope(result)], EVENTS | (headers or {}))
        else:
            self.reply(200, self.envelope(result), JSON | (headers or {}))

    def error(self, code, message="the puppet says no", *, status=200, headers=None, data=None, **envelope):
        error = {"code": code, "message": message} | ({} if data is None else {"data": data})
        body = encoded({"jsonrpc": "2.0", "id": self.id, "error": error} | envelope)
        self.reply(status, body, JSON | (headers or {}))

    def reply(self, status, body=b"", headers=None):
        """On stdio, only the body counts, as a line."""
        self.connection.reply(status, _pairs(headers), body)

    def stream(self, chunks, headers=EVENTS, *, end=True):
        self.connection.head(200, _pairs(headers))
        for chunk in chunks:
            self.connection.chunk(chunk)
        if end:
            self.connection.end()
