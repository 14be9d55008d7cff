"""The start of SQL Server's protocol, up to the login, which it notes and refuses. The client is the real one."""

import socket
import socketserver
import ssl
import struct
import threading
from contextlib import contextmanager, suppress

_ANSWER, _PRELOGIN, _LOGIN = 4, 18, 16
_ENCRYPTION_ON, _NO_ENCRYPTION = 1, 2
REFUSAL = "Login failed, as it always does here"


def _packet(kind, data):
    return struct.pack(">BBHHBB", kind, 1, len(data) + 8, 0, 1, 0) + data


def _message(read):
    """Its type and its content, from all its packets."""
    data, is_last = b"", False
    while not is_last:
        kind, status, length = struct.unpack(">BBH4x", read(8))
        data, is_last = data + read(length - 8), status & 1
    return kind, data


def _prelogin(encryption):
    options = struct.pack(">BHHBHHB", 0, 11, 6, 1, 17, 1, 255)
    return _packet(_ANSWER, options + bytes([16, 0, 0, 0, 0, 0, encryption]))


def _refusal():
    error = struct.pack("<IBBH", 18456, 1, 14, len(REFUSAL)) + REFUSAL.encode("utf-16-le") + bytes(6)
    return _packet(_ANSWER, struct.pack("<BH", 0xAA, len(error)) + error + struct.pack("<BHHQ", 0xFD, 2, 0, 0))


class SqlServer(socketserver.ThreadingTCPServer):
    """`mode` is "strict" for TLS before all else, "tls" for TLS after the prelogin, or "clear" for none."""

    def __init__(self, mode, certificate):
        super().__init__(("127.0.0.1", 0), None)
        self.port, self._mode = self.server_address[1], mode
        self.logins = []
        """Whether each came encrypted, and the server that it names."""
        self._context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        certificate.configure_cert(self._context)
        if mode == "strict":
            self._context.set_alpn_protocols(["tds/8.0"])
        else:
            self._context.maximum_version = ssl.TLSVersion.TLSv1_2

    def finish_request(self, client, address):
        client.settimeout(20)
        with suppress(OSError, struct.error):
            if self._mode == "strict":
                with self._context.wrap_socket(client, server_side=True) as secured:
                    if secured.selected_alpn_protocol() == "tds/8.0":
                        self._serve(secured)
            elif client.recv(1, socket.MSG_PEEK) != b"\x16":  # an older server hangs up on TLS
                self._serve(client)

    def _serve(self, client):
        with client.makefile("rb") as stream:
            read, write = stream.read, client.sendall
            kind, data = _message(read)
            is_encrypted = self._mode == "strict"
            if kind == _PRELOGIN:
                write(_prelogin(_ENCRYPTION_ON if self._mode == "tls" else _NO_ENCRYPTION))
                if self._mode == "tls":
                    (read, write), is_encrypted = self._start_tls(stream, client), True
                kind, data = _message(read)
            start, length = struct.unpack_from("<HH", data, 52) if kind == _LOGIN else (0, 0)
            self.logins.append((is_encrypted, data[start : start + 2 * length].decode("utf-16-le")))
            write(_refusal())

    def _start_tls(self, stream, client):
        """The handshake travels in prelogin packets, and what follows it as plain TLS."""
        incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        tls = self._context.wrap_bio(incoming, outgoing, server_side=True)
        is_done = False
        while not is_done:
            incoming.write(_message(stream.read)[1])
            with suppress(ssl.SSLWantReadError):
                tls.do_handshake()
                is_done = True
            client.sendall(_packet(_PRELOGIN, outgoing.read()))

        def read(size):
            while True:
                try:
                    return tls.read(size)
                except ssl.SSLWantReadError:
                    incoming.write(data) if (data := stream.read1()) else incoming.write_eof()

        def write(data):
            tls.write(data)
            client.sendall(outgoing.read())

        return read, write


@contextmanager
def sql_server(mode, certificate):
    with SqlServer(mode, certificate) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
