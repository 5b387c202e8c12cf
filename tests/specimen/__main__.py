import argparse
import asyncio
import os
import signal

from . import conformance, scenario, sockets, stdio  # noqa: F401 (the first two register their tools)
from .endpoints import OldSse, Streamable
from .http1 import Http1
from .rpc import LEGACY
from .zap import Zap

SOCKET_TRANSPORTS = {"http": (Http1, Streamable), "sse": (Http1, OldSse), "zap": (Zap, Streamable)}


def parse_options():
    parser = argparse.ArgumentParser(prog="python -m tests.specimen", description="A strict MCP app for tests.")
    parser.add_argument("--era", choices=["modern", "legacy", "both"], required=True)
    parser.add_argument("--revision", choices=LEGACY, default=LEGACY[-1], help="the newest legacy revision to agree to")
    parser.add_argument("--transport", choices=["stdio", *SOCKET_TRANSPORTS], required=True)
    address = parser.add_mutually_exclusive_group()
    address.add_argument("--socket", default=os.environ.get("FLEETDOOR_SOCKET"))
    address.add_argument("--port", type=int, help="on 127.0.0.1; 0 picks a port and prints it")
    parser.add_argument("--tls", nargs=2, metavar=("CERT", "KEY"))
    parser.add_argument("--replies", choices=["json", "sse"], default="json")
    options = parser.parse_args()
    if options.transport == "sse" and options.era != "legacy":
        parser.error("--transport sse needs --era legacy")
    if options.transport != "stdio" and options.port is None and not options.socket:
        parser.error("give --socket or --port, or set FLEETDOOR_SOCKET")
    return options


def main():
    options = parse_options()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if options.transport == "stdio":
        asyncio.run(stdio.serve(options))
    else:
        framing, endpoint = SOCKET_TRANSPORTS[options.transport]
        asyncio.run(sockets.serve(options, framing, endpoint(options)))


if __name__ == "__main__":
    main()
