"""TLS in front of a plain server on loopback."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress


@contextmanager
def behind_tls(context, address):
    """Gives the `host:port` that leads to `address`."""
    host, _, port = address.partition(":")

    def relay(client, *_):
        with (
            suppress(OSError),
            context.wrap_socket(client, server_side=True) as outer,
            socket.create_connection((host, int(port))) as inner,
        ):
            while data := (ready := select.select([outer, inner], [], [])[0][0]).recv(65536):
                (inner if ready is outer else outer).sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
