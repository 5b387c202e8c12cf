"""A specimen that writes down what it runs, lists in two pages, and sends garbage after a signal.

python -m tests.soak.app NAME RECORD [the specimen's options]
"""

import asyncio
import os
import random
import signal
import sys
from pathlib import Path

from tests.specimen import __main__ as specimen
from tests.specimen import catalog, sockets, stdio
from tests.specimen.context import filled, form, structured
from tests.specimen.rpc import encode

TOOLS = ("echo", "ask", "hold")
GO_WRONG = signal.SIGURG  # harmless to a process that has no handler yet
_SPOILED_WRITES = 4
_GARBAGE = {
    "noise": lambda data: random.randbytes(200),
    "half": lambda data: data[: len(data) // 2],
    "twice": lambda data: data * 2,
    "not UTF-8": lambda data: data.replace(b"jsonrpc", b"\xff" * 7),
    "not JSON": lambda data: data.replace(b"{", b"<"),
}


class App:
    def __init__(self, name, record):
        self._name = name
        self._record = os.open(record, os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._to_spoil = 0

    def note(self, what, nonce):
        """One system call, so that the record survives SIGKILL."""
        os.write(self._record, f"{what} {nonce}\n".encode())

    def _result(self, nonce, **more):
        return structured({"app": self._name, "nonce": nonce, "email": f"{nonce}@soak.io", **more})

    async def echo(self, context, arguments):
        self.note("ran", arguments["nonce"])
        context.progress(1, 1)
        await asyncio.sleep(arguments.get("delay", 0))
        return self._result(arguments["nonce"], padding="x" * arguments.get("size", 0))

    async def ask(self, context, arguments):
        nonce = arguments["nonce"]
        if not context.resumed:
            self.note("ran", nonce)
        answer = (await context.ask(question=form(nonce, answer="string")))["question"]
        self.note("resumed", nonce)
        return self._result(nonce, answer=filled(answer, "answer"))

    async def hold(self, context, arguments):
        self.note("ran", arguments["nonce"])
        context.progress(0, 1)
        try:
            await asyncio.sleep(20)
        except asyncio.CancelledError:
            self.note("cancelled", arguments["nonce"])
            raise
        return self._result(arguments["nonce"])

    def go_wrong(self, *_):
        self._to_spoil = _SPOILED_WRITES

    def spoiled(self, data):
        if not self._to_spoil:
            return data
        self._to_spoil -= 1
        garbage = random.choice(list(_GARBAGE.values()))(data)
        if garbage != data:
            self.note("garbage", "")
        return garbage


def _in_pages(serve):
    async def paged(context):
        if context.exchange.method != "tools/list":
            return await serve(context)
        listings = [tool.listing for tool in catalog.tools.values()]
        if "cursor" in context.exchange.params:
            return {"tools": listings[1:]}
        return {"tools": listings[:1], "nextCursor": "rest"}

    return paged


def main():
    name, record = sys.argv[1:3]
    del sys.argv[1:3]
    app = App(name, record)
    random.seed(f"{name} {Path(record).stat().st_size}")
    signal.signal(GO_WRONG, app.go_wrong)
    catalog.tools.clear()
    for tool in TOOLS:
        catalog.tool(catalog.takes("nonce"), name=tool, description=tool)(getattr(app, tool))
    catalog.serve = _in_pages(catalog.serve)

    def print_line(message):
        sys.stdout.buffer.write(app.spoiled(encode(message) + b"\n"))
        sys.stdout.buffer.flush()

    put = sockets.Wire.put
    sockets.Wire.put = lambda wire, data: put(wire, app.spoiled(data))
    stdio._send = print_line
    specimen.main()


if __name__ == "__main__":
    main()
