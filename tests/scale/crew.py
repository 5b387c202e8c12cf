"""A door with workers, and a way to reach the worker that a test chooses."""

import socket
import threading
from contextlib import ExitStack, contextmanager, suppress
from urllib.parse import urlsplit

import psutil

from tests.door import Door, eventually, write_config
from tests.puppet.process import alive

_choosing = threading.Lock()


@contextmanager
def frozen(*processes):
    try:
        for process in processes:
            process.suspend()
            eventually(lambda process=process: _stands_still(process))
        yield
    finally:
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.resume()


def _stands_still(process):
    # A few looks at once, since a signal takes less than one pause of `eventually`.
    return any(process.status() == psutil.STATUS_STOPPED for _ in range(100))


def _in_background(work, *arguments):
    def quietly():
        with suppress(OSError, psutil.Error):
            work(*arguments)

    threading.Thread(target=quietly, daemon=True).start()


def _pump(source, sink):
    try:
        while data := source.recv(1 << 16):
            sink.sendall(data)
    finally:
        sink.shutdown(socket.SHUT_RDWR)


class Crew(Door):
    """`serve --workers 2`. A connection to `urls[n]` is relayed to worker n and no other."""

    def __init__(self, directory, **options):
        super().__init__(directory, "--workers", 2, **options)
        self.workers = self._find_workers()
        self._listeners = [socket.create_server(("127.0.0.1", 0)) for _ in self.workers]
        self.urls = [f"http://127.0.0.1:{each.getsockname()[1]}/v1/mcp" for each in self._listeners]
        for number, listener in enumerate(self._listeners):
            _in_background(self._accept, number, listener)

    def _find_workers(self):
        children = [each for each in psutil.Process(self.process.pid).children() if alive(each)]
        return [each for each in children if "gateway.cli.worker" in each.cmdline()]

    def replace(self, number):
        """Kills a worker, and waits until its successor has been started."""
        known = list(self.workers)
        self.workers[number].kill()
        self.workers[number] = eventually(lambda: [each for each in self._find_workers() if each not in known])[0]

    def only(self, number):
        return frozen(*(each for each in self.workers if each is not self.workers[number] and alive(each)))

    def _accept(self, number, listener):
        while True:
            _in_background(self._relay, number, listener.accept()[0])

    def _relay(self, number, outer):
        with outer, self._connect(number) as inner:
            for end in (outer, inner):
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            _in_background(_pump, outer, inner)
            _pump(inner, outer)

    def _connect(self, number):
        """Workers share one socket, so the other one stands still until this one has answered on the connection."""
        while True:
            with _choosing, self.only(number), ExitStack() as stack, suppress(TimeoutError):
                inner = stack.enter_context(socket.create_connection(("127.0.0.1", urlsplit(self.url).port), 1))
                inner.sendall(b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n")
                heard = b""
                while not heard.endswith(b"}") and (data := inner.recv(4096)):
                    heard += data
                inner.settimeout(None)
                stack.pop_all()
                return inner

    def stop(self):
        for listener in self._listeners:
            with listener, suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
        super().stop()


@contextmanager
def crew_in(directory, apps, env=None, **sections):
    write_config(directory, apps, **sections)
    door = Crew(directory, env=env)
    try:
        yield door
    finally:
        door.stop()
