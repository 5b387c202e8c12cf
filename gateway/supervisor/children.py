"""Child processes, each in a process group of its own."""

import asyncio
import concurrent.futures.thread  # noqa: F401 (asyncio would import it when a child ends, perhaps with no descriptor left)
import hashlib
import itertools
import os
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import monotonic
from typing import cast

from gateway.runtime.chores import first_of
from gateway.supervisor import reaper
from gateway.supervisor.output import Output

INHERITED = frozenset(
    {"PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "LANG", "LANGUAGE", "LC_ALL", "LC_CTYPE", "TZ", "TMPDIR"}
    | {"XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}
    | {"SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"}
)
_LONGEST_SOCKET_DIRECTORY = 50  # a socket's whole path must fit in 103 bytes on macOS
_EXIT_ON_EOF = 0.5
_EXIT_ON_TERM = 3.0
_LONGEST_TURN = 10.0
_LONG_READ = 0.002


class StartFailed(Exception):
    pass


@dataclass(frozen=True)
class Launch:
    argv: tuple[str, ...]
    env: dict[str, str]
    cwd: Path


class Child(asyncio.SubprocessProtocol):
    def __init__(self, output: Output, stdout: Callable[[bytes], None] | None, mark: str) -> None:
        self._printed, self._errors = output.stream(), output.stream()
        self._stdout = stdout or self._printed.feed
        self._speaks_stdio = stdout is not None
        self._mark = mark
        loop = asyncio.get_running_loop()
        self._dead: asyncio.Future[None] = loop.create_future()
        self._drained: asyncio.Future[None] = loop.create_future()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self.stdin = cast(asyncio.WriteTransport, self._process.get_pipe_transport(0))
        self.pid = self._process.get_pid()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        began = monotonic()
        (self._stdout if fd == 1 else self._errors.feed)(data)
        if (spent := monotonic() - began) > _LONG_READ:  # a flood of output may have half of the door's time at most
            pipe = cast(asyncio.ReadTransport, self._process.get_pipe_transport(fd))
            pipe.pause_reading()
            self._dead.get_loop().call_later(spent, _resume, pipe)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        if fd == 2:
            self._errors.flush()
        elif fd == 1:
            self._printed.flush()
            self._drained.set_result(None)

    def process_exited(self) -> None:
        self._dead.set_result(None)

    @property
    def running(self) -> bool:
        return not self._dead.done()

    @property
    def was_killed(self) -> bool:
        """From outside, as against exiting or crashing."""
        return self._process.get_returncode() in (-signal.SIGTERM, -signal.SIGKILL, -signal.SIGINT, -signal.SIGHUP)

    async def exit(self) -> str:
        """Waits until the process can answer no more, and says why."""
        ends = [self._dead, self._drained] if self._speaks_stdio else [self._dead]
        await first_of(*ends)
        await asyncio.wait(ends, timeout=0.2)  # its last words may still be in the pipe
        if (code := self._process.get_returncode()) is None:
            return "closed its stdout"
        return f"was killed by signal {-code}" if code < 0 else f"exited with status {code}"

    async def stop(self) -> None:
        try:
            self.stdin.close()
            if self._speaks_stdio:
                await asyncio.wait([self._dead], timeout=_EXIT_ON_EOF)
            reaper.send({-self.pid}, signal.SIGTERM)
            await asyncio.wait([self._dead], timeout=_EXIT_ON_TERM)
        finally:
            reaper.send({-self.pid}, signal.SIGKILL)
        reaper.send(await asyncio.to_thread(reaper.marked, self._mark), signal.SIGKILL)
        await asyncio.wait([self._dead, self._drained], timeout=1)
        self._process.close()


def _check_descriptors() -> None:
    """uvloop leaks a child's pipes if it runs out of descriptors halfway."""
    with ExitStack() as opened:
        for _ in range(10):
            opened.enter_context(socket.socket(socket.AF_UNIX))


def _resume(pipe: asyncio.ReadTransport) -> None:
    if not pipe.is_closing():
        pipe.resume_reading()


class Nursery:
    """What all children share: the socket directory, the reaper, and the bound on starts at once."""

    def __init__(self, max_starts: int, directory: str = "") -> None:
        """A worker starts nothing, and is given its parent's `directory`."""
        self._directory = directory
        self._turns = asyncio.Semaphore(max_starts)
        self._mark = secrets.token_hex(8)
        self._numbers = itertools.count(1)
        self._reaper: subprocess.Popen[bytes] | None = None

    @property
    def directory(self) -> str:
        if not self._directory:
            parent = tempfile.gettempdir()
            parent = parent if len(os.fsencode(parent)) < _LONGEST_SOCKET_DIRECTORY else "/tmp"
            self._directory = tempfile.mkdtemp(prefix="fleetdoor-", dir=parent)
            argv = [sys.executable, "-I", "-S", reaper.__file__, self._mark, self._directory]
            self._reaper = subprocess.Popen(
                argv, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, bufsize=0, start_new_session=True, env={}
            )
        return self._directory

    def socket_path(self, identity: bytes) -> str:
        """The same in the parent and in each worker."""
        return f"{self.directory}/{hashlib.sha256(identity).hexdigest()[:12]}.sock"

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """A turn to start. It lapses, so that a few stuck apps cannot keep the rest from starting."""
        await self._turns.acquire()
        lapse = asyncio.get_running_loop().call_later(_LONGEST_TURN, lambda: release())
        held = True

        def release() -> None:
            nonlocal held
            if held:
                held = False
                lapse.cancel()
                self._turns.release()

        try:
            yield
        finally:
            release()

    @asynccontextmanager
    async def child(
        self, launch: Launch, output: Output, stdout: Callable[[bytes], None] | None = None
    ) -> AsyncIterator[Child]:
        """A process that lives as long as the block. Without `stdout`, what it prints there is logged."""
        self._tell_reaper("")
        mark = f"{self._mark}.{next(self._numbers)}."
        env = {name: os.environ[name] for name in INHERITED & os.environ.keys()} | launch.env | {reaper.MARK: mark}
        command, *arguments = launch.argv
        try:
            if not launch.cwd.is_dir():
                raise StartFailed(f"cannot run {command}: its directory {launch.cwd} does not exist")
            program = shutil.which(launch.cwd / command if "/" in command else command, path=env.get("PATH"))
            if program is None:
                word = command.partition(" ")[0]  # what follows may be arguments, and hold a secret
                raise StartFailed(
                    f"cannot run {word}{' ...' * (word != command)}: no such command, or it is not executable"
                )
            _check_descriptors()
            _, child = await asyncio.get_running_loop().subprocess_exec(
                lambda: Child(output, stdout, mark),
                program,
                *arguments,
                env=env,
                cwd=launch.cwd,
                start_new_session=True,
            )
        except (OSError, ValueError) as error:
            raise StartFailed(f"cannot run {command}: {error}") from None
        self._tell_reaper(f"+{child.pid}\n")
        try:
            yield child
        finally:
            await child.stop()
            self._tell_reaper(f"-{child.pid}\n")

    def _tell_reaper(self, order: str) -> None:
        if self.directory and self._reaper is not None and self._reaper.stdin is not None:
            with suppress(BrokenPipeError):
                self._reaper.stdin.write(order.encode())

    async def close(self) -> None:
        if self._reaper is not None:
            await asyncio.to_thread(self._reaper.communicate)
