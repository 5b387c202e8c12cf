"""The puppet's hold on a process that the door started."""

import json
import threading
from contextlib import suppress

import psutil

from tests.puppet.connections import Connection


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Process(Connection):
    """Has the `pid`, `env`, `cwd` and `args` that it was started with. On stdio it is the requests' connection."""

    def __init__(self, sock):
        super().__init__(sock)
        self._writing = threading.Lock()
        self.pid = self.env = self.cwd = self.args = None
        vars(self).update(json.loads(self.reader.readline()))

    def do(self, statement, data=b""):
        """Runs a statement in child.py, where `data` is these bytes."""
        with self._writing:
            self.socket.sendall(json.dumps([statement, len(data)]).encode() + b"\n" + data)

    def write(self, data):
        self.do("write(1, data)", data)

    def stderr(self, data):
        self.do("write(2, data)", data)

    def exit(self, status=1):
        self.do(f"os._exit({status})")

    def be_stubborn(self):
        """From now on it ignores SIGTERM and the end of its stdin, and so do its children."""
        self.do("import signal; signal.signal(signal.SIGTERM, signal.SIG_IGN); exits_on_eof = False")

    def start_grandchild(self, *, own_session=False):
        self.do(f"import subprocess; child = subprocess.Popen(['sleep', '100'], start_new_session={own_session})")

    @property
    def family(self):
        """It and its descendants, as psutil sees them now."""
        process = psutil.Process(self.pid)
        return [process, *process.children(recursive=True)]

    def reply(self, status, pairs, body):
        if body:
            self.write(body + b"\n")

    def hang(self):
        self.closed.wait()
