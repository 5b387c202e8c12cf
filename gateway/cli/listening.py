"""The sockets that the door listens on."""

import fcntl
import os
import resource
import socket
from collections.abc import Iterator
from contextlib import chdir, contextmanager, suppress
from pathlib import Path

from gateway.config.address import Address
from gateway.config.schema import ConfigError

ADMIN_SOCKET = "door.sock"
_DEAF_READER_MS = 60_000


def raise_descriptor_limit() -> None:
    """Each client and each app takes descriptors, and macOS starts with 256."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 10240 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))


@contextmanager
def listen_on(address: Address) -> Iterator[socket.socket]:
    try:
        listener = _bind_unix(Path(address.socket)) if address.socket else _bind_tcp(address)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror or error
        raise ConfigError(f"cannot listen on {address}: {cause}") from None
    try:
        yield listener
    finally:
        listener.close()
        if address.socket:
            Path(address.socket).unlink(missing_ok=True)


@contextmanager
def admin_socket(state_dir: Path) -> Iterator[socket.socket | None]:
    """None when another door on this state directory has it."""
    with (state_dir / "door.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            yield None
            return
        with listen_on(Address(socket=str(state_dir / ADMIN_SOCKET))) as listener:
            yield listener


def _bind_tcp(address: Address) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    listener = socket.create_server((address.host, address.port), family=family, backlog=socket.SOMAXCONN)
    if hasattr(socket, "TCP_USER_TIMEOUT"):  # Linux: a client that stops reading cannot hold its reply in memory
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _DEAF_READER_MS)
    return listener


def _bind_unix(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with chdir(path.parent), socket.socket(socket.AF_UNIX) as probe:  # the whole path may be too long for a socket
        if path.is_socket() and probe.connect_ex(path.name) != 0:
            path.unlink()
        mask = os.umask(0o177)
        try:
            listener.bind(path.name)
        finally:
            os.umask(mask)
    listener.listen(socket.SOMAXCONN)
    return listener
