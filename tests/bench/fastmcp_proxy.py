"""A FastMCP proxy at its fastest. It runs in a virtualenv of its own: `fastmcp_proxy PORT {"app": "url", ...}`.

Clients are connected once and kept open. Each app is mounted as a bare provider under a namespace, so that a call
consults one app's cached tools and no nested server. Replies are JSON, and uvicorn runs on uvloop and httptools.
"""

import contextlib
import json
import sys

import uvicorn
import uvloop
from fastmcp import Client, FastMCP
from fastmcp.server.providers.proxy import ProxyProvider


async def serve(port, urls):
    proxy = FastMCP("proxy", dereference_schemas=False)
    async with contextlib.AsyncExitStack() as clients:
        for name, url in urls.items():
            client = await clients.enter_async_context(Client(url))
            proxy.add_provider(ProxyProvider(lambda client=client: client), namespace=name)
        app = proxy.http_app(path="/mcp", json_response=True, stateless_http=True)
        config = uvicorn.Config(
            app, port=port, http="httptools", access_log=False, log_level="warning", timeout_keep_alive=600
        )
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    uvloop.run(serve(int(sys.argv[1]), json.loads(sys.argv[2])))
