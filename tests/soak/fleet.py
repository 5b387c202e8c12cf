"""The twenty apps, the config that names them, and the processes of those that the door does not start."""

import socket
import subprocess
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil
import trustme

from tests.door import ROOT, write_config

SESSION_LIFE = 3
TIMEOUTS = {"list_timeout": 1.5, "call_timeout": 3, "question_timeout": 3, "session_keep_alive_secs": SESSION_LIFE}


class Kind(NamedTuple):
    place: str  # the door starts `command` and `run`; the soak starts `socket`, `http` and `https`
    transport: str
    era: str
    asks: bool = True  # whether the door lets it ask questions
    options: str = ""
    settings: tuple = ()


APPS = {
    "stdio-modern": Kind("command", "stdio", "modern"),
    "stdio-both": Kind("command", "stdio", "both"),
    "stdio-legacy": Kind("command", "stdio", "legacy", asks=False),
    "stdio-oldest": Kind("command", "stdio", "legacy", asks=False, options="--revision 2024-11-05"),
    "stdio-interactive": Kind("command", "stdio", "legacy", settings=(("interactive", True),)),
    "run-modern": Kind("run", "http", "modern"),
    "run-lazy": Kind("run", "http", "modern", options="--replies sse", settings=(("lazy", True),)),
    "run-legacy": Kind("run", "http", "legacy", options="--replies sse"),
    "run-zap-modern": Kind("run", "zap", "modern"),
    "run-zap-legacy": Kind("run", "zap", "legacy", asks=False),
    "run-sse": Kind("run", "sse", "legacy", asks=False),
    "socket-modern": Kind("socket", "http", "modern"),
    "socket-legacy": Kind("socket", "http", "legacy", options="--revision 2025-06-18"),
    "socket-zap-modern": Kind("socket", "zap", "modern", options="--replies sse"),
    "socket-zap-legacy": Kind("socket", "zap", "legacy", asks=False),
    "http-modern": Kind("http", "http", "modern"),
    "http-legacy": Kind("http", "http", "legacy", options="--replies sse"),
    "http-sse": Kind("http", "sse", "legacy", asks=False),
    "https-modern": Kind("https", "http", "modern"),
    "https-legacy": Kind("https", "http", "legacy", options="--replies sse"),
}
VISITOR = "visitor"  # one more, which reloads add and remove
EXTERNAL = [name for name, kind in APPS.items() if kind.place not in ("command", "run")]
_KINDS = APPS | {VISITOR: Kind("run", "http", "modern")}


class Fleet:
    def __init__(self, directory):
        self.directory = directory
        self.records = directory / "records"
        self.records.mkdir()
        self.editions = dict.fromkeys(APPS, 0)  # a new edition of an app's table makes a reload replace it
        self._external = {}
        self._ports = {name: _reserve_port() for name in EXTERNAL if APPS[name].place != "socket"}
        authority = trustme.CA()
        authority.cert_pem.write_to_path(directory / "authority.pem")
        authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(directory / "app.pem")
        self.trust = {"SSL_CERT_FILE": str(directory / "authority.pem")}

    def __enter__(self):
        for name in EXTERNAL:
            self.start(name)
        return self

    def __exit__(self, *_):
        for process in self._external.values():
            process.kill()
            process.wait()
        for port in self._ports.values():
            port.close()

    def start(self, name):
        """Starts an external app afresh, at the address that it had."""
        if name in self._external:
            self._external[name].kill()
            self._external[name].wait()
        place, pem = APPS[name].place, self.directory / "app.pem"
        address = ["--socket", self._socket(name)] if place == "socket" else ["--port", self._port(name)]
        argv = [*self._argv(name), *address, *(["--tls", pem, pem] if place == "https" else [])]
        with (self.directory / "apps.log").open("ab") as log:
            self._external[name] = subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def processes(self, name):
        """The app's processes now, whoever started them."""
        found = []
        for process in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if str(self.records / name) in process.cmdline():
                    found.append(process)
        return found

    def write_config(self):
        apps = {name: self._table(name, edition) for name, edition in self.editions.items()}
        guards = {"auth": {"mode": "keys"}, "audit": {"enabled": True}, "pii": {"tokenize_responses": True}}
        return write_config(self.directory, apps, TIMEOUTS, limits={"rate_limit_rpm": 60_000}, **guards)

    def _argv(self, name):
        kind = _KINDS[name]
        options = ["--era", kind.era, "--transport", kind.transport, *kind.options.split()]
        return [sys.executable, "-m", "tests.soak.app", name, str(self.records / name), *options]

    def _socket(self, name):
        return self.directory / f"{name}.sock"

    def _port(self, name):
        return str(self._ports[name].getsockname()[1])

    def _table(self, name, edition):
        kind, argv = _KINDS[name], self._argv(name)
        table = {"prefix": f"{name}_", "synopsis": f"Edition {edition}", **dict(kind.settings)}
        table |= {"zap": {"wire": "zap"}, "sse": {"type": "sse"}}.get(kind.transport, {})
        match kind.place:
            case "command":
                return table | {"command": argv[0], "args": argv[1:], "cwd": ROOT}
            case "run":
                return table | {"run": argv, "cwd": ROOT}
            case "socket":
                return table | {"socket": self._socket(name)}
        path = "sse" if kind.transport == "sse" else "mcp"
        return table | {"url": f"{kind.place}://127.0.0.1:{self._port(name)}/{path}"}


def _reserve_port():
    """Bound but not listening: the app can bind it too, and no other program is given it while the app is down."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", 0))
    return holder
