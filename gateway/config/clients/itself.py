"""Whether an entry leads to this very door, as it does once a client is connected."""

import os
import re
import shlex
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from urllib.parse import urlsplit

from gateway.config.address import is_loopback, parse_address
from gateway.config.documents import DEFAULT_PATH, Table, placed
from gateway.config.schema import Server

_PACKAGE = re.compile(r"fleetdoor(\[.*\])?([@=<>~].*)?")
_BRIDGE = re.compile(r"(mcp-remote|mcp-proxy|supergateway)([@=].*)?")
_ELSEWHERE = {"ssh", "docker", "podman", "kubectl"}
_ANY_HOST = ("0.0.0.0", "::")


def is_this_door(target: Table, configs: list[Path], server: Server) -> bool:
    """`configs` are the door's own file and the one that holds the entry."""
    if "url" in target:
        return _is_own_url(target["url"], server)
    if "socket" in target:
        return bool(target["socket"] == parse_address(server.listen).socket)
    words = _words(target)
    names = [word.rpartition("/")[2] for word in words]
    if _ELSEWHERE.intersection(names[:1]):
        return False
    if any(map(_BRIDGE.fullmatch, names)):
        return any(_is_own_url(word, server) for word in words)
    for index, subcommand in enumerate(words[1:]):
        ours = _PACKAGE.fullmatch(names[index]) or words[index - 1 : index + 1] == ["-m", "gateway"]
        if ours and subcommand in ("stdio", "serve"):
            moved = [after for before, after in pairwise(words[:index]) if before in ("--directory", "cd")]
            return _serves(words[index + 2 :], placed("".join(moved[-1:]), Path(target["cwd"])), configs)
    return False


def _words(target: Table) -> list[str]:
    words: list[str] = [target["command"], *target["args"]]
    if len(words) == 3 and words[0].endswith("sh") and words[1].endswith("c"):
        with suppress(ValueError):
            return shlex.split(words[2])
    return words


def _serves(arguments: list[str], directory: Path, configs: list[Path]) -> bool:
    if "--demo" in arguments:
        return False
    named = [word for before, word in pairwise(["", *arguments]) if "--" not in (word[:2], before[:2])]
    config = placed(named[0] if named else str(DEFAULT_PATH), directory)
    if not named and not config.exists():
        return True  # it has no other config
    return os.path.realpath(config) in map(os.path.realpath, configs)


def _is_own_url(url: str, server: Server) -> bool:
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return False
    path = parts.path.rstrip("/")
    if not {path, path.rpartition("/")[0]} & {"/mcp", server.base_path}:  # a view counts too
        return False
    address = parse_address(server.listen)
    local = (is_loopback(host) or host in _ANY_HOST) and (address.is_local or address.host in _ANY_HOST)
    if server.public_url and f"{parts.scheme}://{parts.netloc}".split("/") == server.public_url.split("/")[:3]:
        return True
    return port == address.port and (local or host == address.host)
