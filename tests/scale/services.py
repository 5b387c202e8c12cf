"""Valkey, PostgreSQL and nginx, each on a port and in a directory of its own."""

import grp
import itertools
import os
import pwd
import secrets
import signal
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil

from tests.door import eventually
from tests.outside.tools import program
from tests.puppet.process import alive
from tests.scale.crew import frozen

# One process in the foreground, which writes only in its own directory.
_NGINX = """
{account}
daemon off;
master_process off;
pid nginx.pid;
events {{ {events} }}
http {{
    client_body_temp_path body;
    proxy_temp_path proxy;
    fastcgi_temp_path fastcgi;
    uwsgi_temp_path uwsgi;
    scgi_temp_path scgi;
    {http}
}}
"""
_BALANCER = """
    log_format upstreams $upstream_addr;
    access_log served.log upstreams;
    upstream doors { SERVERS }
    server {
        listen 127.0.0.1:PORT;
        location / {
            proxy_pass http://doors;
            proxy_http_version 1.1;
            proxy_set_header Host $http_host;
            proxy_buffering off;
        }
    }
"""


class Service:
    """It runs within `with`. Killed, it can be started again with what it had stored."""

    last_signal = signal.SIGTERM
    account = None

    def __enter__(self):
        self._folder = tempfile.TemporaryDirectory(prefix="fleetdoor-service-")
        self.directory = Path(self._folder.name)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.prepare()
        self.start()
        return self

    def __exit__(self, *_):
        self.process.send_signal(self.last_signal)
        self.process.wait(30)
        self._folder.cleanup()

    def prepare(self):
        pass

    def _launch(self, command):
        who = self.account and {"user": self.account.pw_uid, "group": self.account.pw_gid, "extra_groups": []}
        with (self.directory / "log").open("ab") as log:
            pipes = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen([*map(str, command)], cwd=self.directory, **pipes, **(who or {}))

    def start(self):
        self.process = self._launch(self.command())
        eventually(lambda: self.process.poll() is not None or self.answers(), timeout=60)
        assert self.process.poll() is None, (self.directory / "log").read_text()

    def answers(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0

    def frozen(self):
        return frozen(*self.family)

    @property
    def family(self):
        first = psutil.Process(self.process.pid)
        return [first, *filter(alive, first.children(recursive=True))]

    def kill(self):
        family = self.family
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self.process.wait()
        eventually(lambda: not any(map(alive, family)))


class Valkey(Service):
    def command(self):
        return [program("valkey-server", "valkey-server"), "--bind", "127.0.0.1", "--port", self.port, "--save", ""]

    @property
    def url(self):
        return f"redis://127.0.0.1:{self.port}"


class Postgres(Service):
    last_signal = signal.SIGQUIT
    account = pwd.getpwnam("nobody") if os.geteuid() == 0 else None  # it refuses to run as root
    _numbers = itertools.count()

    def prepare(self):
        self._initdb = program("initdb", "postgresql").resolve()
        if self.account:
            os.chown(self.directory, self.account.pw_uid, self.account.pw_gid)
        initdb = [self._initdb, "-D", "data", "-U", "door", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        assert self._launch(initdb).wait() == 0, (self.directory / "log").read_text()

    def command(self):
        # Without fsync a commit still outlives the server's processes, and those are all that the tests end.
        return [self._initdb.with_name("postgres"), "-D", "data", "-h", "127.0.0.1", "-p", self.port, "-k", "", "-F"]

    def url(self, database="postgres"):
        return f"postgresql://door@127.0.0.1:{self.port}/{database}"

    def answers(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return query(self.url(), "SELECT 1")

    def new_database(self):
        name = f"door{next(self._numbers)}"
        query(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


def nginx_command(nginx, directory, http, events=""):
    config = directory / "nginx.conf"
    # As root it looks up the account that it was built for, and conda-forge's names a group that Debian lacks.
    account = f"user root {grp.getgrgid(0).gr_name};" if os.geteuid() == 0 else ""
    config.write_text(_NGINX.format(account=account, events=events, http=http))
    return [nginx, "-p", directory, "-c", config, "-e", "stderr"]


class Nginx(Service):
    """Takes its upstreams in turn, with no stickiness."""

    def __init__(self, addresses):
        self._servers = " ".join(f"server {address};" for address in addresses)

    def command(self):
        http = _BALANCER.replace("SERVERS", self._servers).replace("PORT", str(self.port))
        return nginx_command(program("nginx", "nginx"), self.directory, http)

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}/v1/mcp"

    @property
    def served_by(self):
        return set((self.directory / "served.log").read_text().splitlines())


def query(url, sql, *parameters):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else []


def new_cluster(valkey, postgres):
    """A `[cluster]` table that shares nothing with any other."""
    return {"redis": valkey.url, "database": postgres.new_database(), "secret": secrets.token_hex(32)}
