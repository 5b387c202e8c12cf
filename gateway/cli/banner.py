"""What `serve` prints once its apps have started: their states, and what to paste into a client."""

import asyncio
import json
import shlex
import sys
from contextlib import suppress

from gateway import CommandError
from gateway.app import Gateway
from gateway.config.address import Address, endpoint_of
from gateway.links.link import Link
from gateway.runtime.log import log, write_out


async def show(gateway: Gateway, address: Address) -> None:
    while not gateway.roster.settled:
        await asyncio.sleep(0.05)
    url = endpoint_of(gateway.config.server, address)
    width = max(map(len, gateway.links), default=0)
    states = [f"  {name:{width}}  {_state(link)}" for name, link in gateway.links.items()]
    entry: dict[str, object] = {"type": "http", "url": url}
    advice = ""
    if gateway.config.auth.mode == "keys":
        key, advice = await _first_key(gateway)
        entry["headers"] = {"Authorization": f"Bearer {key}"}
    fleet = "\n".join(states or ["  (no apps are configured)"])
    snippet = json.dumps({"mcpServers": {"fleetdoor": entry}})
    write_out(1, f"\nfleetdoor serves {url}\n\n{fleet}\n\nPaste into your MCP client:\n\n  {snippet}\n{advice}\n")


async def _first_key(gateway: Gateway) -> tuple[str, str]:
    """A key is shown only on a terminal: anywhere else it would end up in a log."""
    keys, run = gateway.state.keys, gateway.state.database.run
    path = gateway.config.path
    command = "fleetdoor keys create NAME --role admin" + (
        f" --config {shlex.quote(str(path))}" if path.exists() else ""
    )
    with suppress(CommandError):
        if not await run(keys.version):
            if sys.stdout.isatty():
                key = await run(lambda: keys.create("admin", "admin"))
                return key, "\nThat is a new admin key. It is shown this once.\n"
            log.warning("there is no key yet; make one", command=command)
    return "<key>", f"\nMake a key with: {command}\n"


def _state(link: Link) -> str:
    if problem := link.hop.config.problems.get(link.name):
        return f"misconfigured: {problem}"
    if link.keeper is None:
        return "runs on its own; asked on each list"
    detail = link.hop.redact(link.keeper.detail)
    return f"{link.keeper.state}: {detail}" if detail.isprintable() and detail else link.keeper.state
