"""Ready-made moves for `Puppet.on`."""

import threading

from tests.puppet.request import JSON


def result(value):
    return lambda request: value


def error(code, message="the puppet says no", **options):
    return lambda request: request.error(code, message, **options)


def status(code, body=b"", headers=None):
    return lambda request: request.reply(code, body, headers)


def body(data):
    """In place of the JSON-RPC reply."""
    return status(200, data, JSON)


def raw(data):
    """In place of the whole HTTP response or ZAP frame."""
    return lambda request: request.connection.write(data)


def hang(request):
    """Says nothing, until the door closes the connection."""
    request.connection.hang()


def die(request):
    """Closes the connection. On stdio the process exits."""
    request.connection.close()


def stall(request):
    """200 and headers, and half a body."""
    request.stream([b'{"jsonrpc":"2.0",'], JSON, end=False)
    hang(request)


def cut(request):
    request.stream([b'{"jsonrpc":"2.0",'], JSON, end=False)
    die(request)


def pages(*contents, cursors=None):
    """Lists these tools page by page. `cursors` lead to the second page and on."""
    cursors = [None, *(cursors or map(str, range(1, len(contents)))), None]

    def move(request):
        index = cursors.index(request.params.get("cursor"))
        following = cursors[index + 1]
        return {"tools": contents[index]} | ({} if following is None else {"nextCursor": following})

    return move


class Hold:
    """Keeps each request, or each start, waiting until `release()`, and then makes the move."""

    def __init__(self, move=lambda _: None):
        self._move = move
        self._reached, self._released = threading.Event(), threading.Event()

    def __call__(self, subject):
        self._reached.set()
        while not self._released.wait(0.1):
            if getattr(subject, "connection", subject).closed.is_set():
                return None
        return self._move(subject)

    def wait_reached(self):
        assert self._reached.wait(30), "nothing came"

    def release(self):
        self._released.set()
