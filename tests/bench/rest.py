"""REST services and prefix routes, beside an MCP app on a Unix socket. As a program, it is the service."""

import asyncio
import json
import sys
import time

import httptools
import uvloop

from tests.bench import BenchError, client, counts, fronts, payloads
from tests.bench.fleet import App, http_apps, served
from tests.bench.groups import group
from tests.bench.load import Calls, Lists, _timed_lists
from tests.bench.report import Row

NAME, PREFIX = "rest", "/v1/rest"
_REPLY = b'HTTP/1.1 200 OK\r\ncontent-type: %b\r\netag: "1"\r\ncontent-length: %d\r\n\r\n%b'


def _document():
    paths = {}
    for tool in payloads.tools(NAME):
        properties = tool["inputSchema"]["properties"]
        parameters = [{"in": "query", "name": name, "schema": schema} for name, schema in properties.items()]
        operation = {"operationId": tool["name"], "description": tool["description"], "parameters": parameters}
        paths[f"/{tool['name']}"] = {"get": operation}
    return json.dumps({"openapi": "3.1.0", "paths": paths}).encode()


class _Service(asyncio.Protocol):
    text = payloads.result_text(100).encode()

    def __init__(self, counters):
        self.counters, self.url, self.body, self.known = counters, b"", b"", False
        self.data_received = httptools.HttpRequestParser(self).feed_data

    def connection_made(self, transport):
        self.transport = transport

    def on_url(self, url):
        self.url += url

    def on_header(self, name, value):
        self.known |= name == b"If-None-Match"

    def on_body(self, chunk):
        self.body += chunk

    def on_message_complete(self):
        url, body, known, self.url, self.body, self.known = self.url, self.body, self.known, b"", b"", False
        self.counters[counts.LISTS if url == b"/openapi.json" else counts.CALLS] += 1
        if known:
            return self.transport.write(b"HTTP/1.1 304 Not Modified\r\n\r\n")
        if url == b"/openapi.json":
            media, body = b"application/json", _document()
        elif body:  # under the prefix: the load script looks for its id and the text
            media, body = b"application/json", b'{"id":%d,"text":"%b"}' % (json.loads(body)["id"], self.text)
        else:
            media, body = b"text/plain", self.text
        return self.transport.write(_REPLY % (media, len(body), body))


async def _serve(counters):
    server = await asyncio.get_running_loop().create_server(lambda: _Service(counters), "127.0.0.1", 0, backlog=2048)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


def _service(rig):
    counts.create(path := rig.path("counts"), 1)
    process = rig.start("service", [sys.executable, "-m", "tests.bench.rest", path], rig.load_core)
    process.wait_until(lambda: process.log.read_text().endswith("\n"))
    entry = {"openapi": f"http://127.0.0.1:{int(process.log.read_text())}/openapi.json", "http_prefix": PREFIX}
    return App(NAME, counts.attach(path)[0], entry)


class _PrefixCalls(Calls):
    def __init__(self, rig, front):
        super().__init__(rig, front)
        self.requests.write_bytes(self.requests.read_bytes().replace(b"POST /mcp ", f"POST {PREFIX}/x ".encode()))


def _lists(rig, front):
    def one(connection):
        start = time.perf_counter()
        _, body = connection.post(*client.modern("tools/list", {}, 1))
        elapsed = time.perf_counter() - start
        if [tool["name"] for tool in json.loads(body)["result"]["tools"]] != payloads.tool_names(NAME):
            raise BenchError(f"the service's operations were not listed: {body[:300]!r}")
        return {"ms": elapsed * 1e3}

    def run():
        with client.Connection(front.port) as connection:
            return _timed_lists(rig, front.apps, lambda: one(connection))

    return run


@group("rest")
def rest_services(rig):
    """A call and a list of an OpenAPI app, and a request under a prefix, beside an MCP app on a Unix socket."""
    mcp, rest = fronts.door(rig, http_apps(rig, 1)), fronts.door(rig, [_service(rig)])
    rest.process.wait_until(lambda: served(rest.apps, counts.LISTS) == [1])  # the door's own first read
    calls = {"mcp": Calls(rig, mcp), "rest": Calls(rig, rest), "prefix": _PrefixCalls(rig, rest)}
    got = rig.interleave(mcp_list=Lists(rig, mcp), rest_list=_lists(rig, rest), **calls)
    call = "an MCP call, Unix socket", got["mcp"]["cpu_us"]
    yield Row("CPU for a call to an OpenAPI app", got["rest"]["cpu_us"], "µs", *call)
    yield Row("CPU for a request under a prefix", got["prefix"]["cpu_us"], "µs", *call)
    yield Row("A list of an OpenAPI app", got["rest_list"]["ms"], "ms", "an MCP app", got["mcp_list"]["ms"])


if __name__ == "__main__":
    uvloop.run(_serve(counts.attach(sys.argv[1])[0]))
