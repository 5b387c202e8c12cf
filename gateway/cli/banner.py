"""What `serve` prints once its apps have started: their states, and what to paste into a client."""

import asyncio
import json

from gateway.app import Gateway
from gateway.config.address import Address
from gateway.links.link import Link


async def show(gateway: Gateway, address: Address) -> None:
    while not gateway.settled:
        await asyncio.sleep(0.05)
    path = gateway.config.server.base_path
    host = "127.0.0.1" if address.host in ("0.0.0.0", "::") else address.host
    url = f"unix://{address.socket}#{path}" if address.socket else f"http://{address._replace(host=host)}{path}"
    width = max((len(link.name) for link in gateway.links), default=0)
    states = [f"  {link.name:{width}}  {_state(link)}" for link in gateway.links] or ["  (no apps are configured)"]
    snippet = json.dumps({"mcpServers": {"fleetdoor": {"type": "http", "url": url}}})
    print(
        f"\nfleetdoor serves {url}\n", *states, f"\nPaste into your MCP client:\n\n  {snippet}\n", sep="\n", flush=True
    )


def _state(link: Link) -> str:
    if problem := link.hop.config.problems.get(link.name):
        return f"misconfigured: {problem}"
    if link.keeper is None:
        return "runs on its own; asked on each list"
    detail = link.hop.redact(link.keeper.detail)
    return f"{link.keeper.state}: {detail}" if detail.isprintable() and detail else link.keeper.state
