"""Kill a real process at a chosen file operation, and cut connections to a test server."""

import gc
import os
import signal
import socket
import socketserver
import threading
import traceback
import warnings
from contextlib import contextmanager, suppress
from itertools import count
from urllib.parse import urlsplit

from checkmill.filesystems.local import LocalFolder
from checkmill.filesystems.s3 import S3Folder

_WRITES = [
    *((LocalFolder, name) for name in ("write", "move", "delete", "swap")),
    *((S3Folder, name) for name in ("write", "delete", "swap")),
    (os, "replace"),
]


def fork(action):
    """The child's id. Forking spares each of many children the imports."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()
    if child:
        return child
    # H2's JVM has no threads here, yet JPype would ask it to collect along with Python, and wait for ever.
    gc.callbacks.clear()
    try:
        action()
        os._exit(0)
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def exit_code(child):
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def was_killed(action, step):
    """Run `action` in a process that gets SIGKILL just before its write of this number, if it makes so many."""

    def doomed():
        steps = count()

        def counted(write):
            def wrapper(*arguments, **options):
                if next(steps) == step:
                    os.kill(os.getpid(), signal.SIGKILL)
                return write(*arguments, **options)

            return wrapper

        for owner, name in _WRITES:
            setattr(owner, name, counted(getattr(owner, name)))
        action()

    code = exit_code(fork(doomed))
    assert code in (0, -signal.SIGKILL)
    return code != 0


class Relay(socketserver.ThreadingTCPServer):
    """Passes traffic on to a server on loopback."""

    daemon_threads = True

    def __init__(self, endpoint):
        super().__init__(("127.0.0.1", 0), None)
        self.endpoint = f"http://127.0.0.1:{self.server_address[1]}"
        self._port = urlsplit(endpoint).port
        self._clients = []
        self._loss = None

    def drop_connections(self):
        for client in self._clients:
            with suppress(OSError):
                client.shutdown(socket.SHUT_RDWR)

    def lose_answer_to_put(self, name, meanwhile):
        self._loss = (name.encode(), meanwhile)

    def finish_request(self, client, address):
        self._clients.append(client)
        lost = []

        def pass_requests():
            with suppress(OSError):
                while data := client.recv(65536):
                    if self._loss and data.startswith(b"PUT ") and self._loss[0] in data.partition(b"\r\n")[0]:
                        lost.append(self._loss[1])
                        self._loss = None
                    server.sendall(data)
                server.shutdown(socket.SHUT_RDWR)

        with socket.create_connection(("127.0.0.1", self._port)) as server, suppress(OSError):
            threading.Thread(target=pass_requests, daemon=True).start()
            while data := server.recv(65536):
                if lost and b"HTTP/1.1 200" in data:
                    lost[0]()
                    return
                client.sendall(data)


@contextmanager
def relay_to(endpoint):
    with Relay(endpoint) as relay:
        threading.Thread(target=relay.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield relay
        finally:
            relay.shutdown()
            relay.drop_connections()
