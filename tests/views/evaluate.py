"""Scores `search_tools`, through a real door, on the model-labelled requests in requests/.

    python -m tests.views.evaluate FOLDER [--model NAME] [--misses]

FOLDER has one APP.json for each app, holding the `result` of its `tools/list`. docs/views.md names the apps.
Exit 0 if the right tool is among the first five for 95% of the held-out requests, and 1 if not.
"""

import argparse
import json
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

from tests.door import Client, Door, eventually, write_config
from tests.puppet import Puppet

TARGET = 0.95


def requests(half):
    lines = (Path(__file__).with_name("requests") / f"{half}.tsv").read_text().splitlines()
    return [(set(tools.split(",")), query) for tools, query in (line.split("\t") for line in lines if line[0] != "#")]


def search(client, query):
    """None while the model is not ready."""
    result = client.call("search_tools", {"query": query, "limit": 5})
    return None if "not ready" in result["content"][-1]["text"][:40] else result["structuredContent"]


def score(client, half, *, misses):
    asked, first, among_five = requests(half), 0, 0
    for right, query in asked:
        found = [tool["name"] for tool in search(client, query)["tools"]]
        first += bool(right.intersection(found[:1]))
        among_five += bool(right.intersection(found))
        if misses and right.isdisjoint(found):
            print(f"  missed {query!r}: wanted {' or '.join(sorted(right))}, got {', '.join(found)}")
    print(f"{half}: among the first five {among_five}/{len(asked)} ({among_five / len(asked):.1%}), first {first}")
    return among_five / len(asked)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", help="the view's embedding_model (default: words alone)")
    parser.add_argument("--misses", action="store_true", help="show the misses of the tuning half")
    options = parser.parse_args()
    catalogs = {path.stem: json.loads(path.read_text())["tools"] for path in sorted(options.folder.glob("*.json"))}
    listed = {tool["name"] for tools in catalogs.values() for tool in tools}
    if missing := {name for right, _ in requests("held-out") for name in right} - listed:
        parser.error(f"{options.folder} lacks {len(missing)} of the labelled tools, such as {min(missing)}")
    with ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        apps = {name: stack.enter_context(Puppet(*tools)).config for name, tools in catalogs.items()}
        view = {"mode": "search"} | ({"embedding_model": options.model} if options.model else {})
        write_config(directory, apps, views={"find": view})
        door = Door(directory)
        stack.callback(door.stop)
        client = Client(f"{door.url}/find")
        eventually(lambda: search(client, "ready") or door.logged("embedding model failed"), timeout=300)
        if failed := door.logged("embedding model failed"):
            parser.error(f"the model could not be loaded: {failed[0]['error']}")
        print(f"{len(listed)} tools, by words{f' and {options.model}' if options.model else ' alone'}")
        score(client, "tuning", misses=options.misses)
        return int(score(client, "held-out", misses=False) < TARGET)


if __name__ == "__main__":
    sys.exit(main())
