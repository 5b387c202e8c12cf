"""An app whose tools count their calls, fail on demand and wait at a gate. Its state is files in `$DESK`."""

import os
from pathlib import Path
from typing import Any

import anyio
from mcp.server.mcpserver.exceptions import ToolError

from subsystems.hosting import CurrentCaller, Subsystem

app = Subsystem("desk")
desk = Path(os.environ["DESK"])


def tally(tag):
    with (desk / f"{tag}.calls").open("a") as calls:
        calls.write(".")
        return calls.tell()


@app.tool()
async def desk_note(caller: CurrentCaller, tag: str, value: Any = None, failures: int = 0) -> dict[str, Any]:
    """Returns its value, after failing the first `failures` times."""
    if (count := tally(tag)) <= failures:
        raise ToolError(f"failure {count}")
    return {"value": value, "count": count, "user": caller.user}


@app.tool()
async def desk_wait(tag: str) -> dict[str, Any]:
    """Returns once the file TAG.open exists."""
    count = tally(tag)
    while not (desk / f"{tag}.open").exists():
        await anyio.sleep(0.01)
    return {"count": count}


@app.tool(name="desk.shred")
async def desk_shred(tag: str) -> str:
    return f"shredded {tally(tag)}"


app.serve()
