"""The process that the door starts for a puppet. It runs the Python statements that the puppet sends it.

It relays its stdin to the puppet, and ends when the puppet or its stdin does.
"""

import json
import os
import socket
import sys
from _thread import start_new_thread

exits_on_eof = True


def relay_stdin():
    while data := os.read(0, 1 << 16):
        control.sendall(data)
    if exits_on_eof:
        os._exit(0)


def pump(source, sink):
    try:
        while data := source.recv(1 << 16):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_RDWR)
    except OSError:
        source.close()


def relay_socket(path, puppet):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(path)
    listener.listen(128)
    while True:
        outer, inner = listener.accept()[0], socket.socket(socket.AF_UNIX)
        inner.connect(puppet)
        start_new_thread(pump, (outer, inner))
        start_new_thread(pump, (inner, outer))


def write(descriptor, data):
    while data:
        data = data[os.write(descriptor, data) :]


sys.unraisablehook = lambda _: os._exit(0)
control = socket.socket(socket.AF_UNIX)
try:
    control.connect(sys.argv[1])
    facts = {"pid": os.getpid(), "env": dict(os.environ), "cwd": os.path.realpath("."), "args": sys.argv[2:]}
    control.sendall(json.dumps(facts).encode() + b"\n")
    orders = control.makefile("rb")
    while line := orders.readline():
        statement, size = json.loads(line)
        data = memoryview(orders.read(size))
        exec(statement)
except OSError:
    pass
