"""ClickHouse's own engine, chDB, behind as much of its HTTP interface as a client that reads needs.

It runs as a script, so that its 500 MB of code stay out of the tests' process: `clickhouse.py PORT FOLDER`.
"""

import re
import sys
from base64 import b64decode
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

PASSWORD = "pä:ss"
CUT = "/* cut */"
"""With this in a query, its answer ends between two batches, as it may through a proxy."""
_READONLY = {"dq": 0, "reader": 1}
_OF_HTTP = ("database", "query_id", "wait_end_of_query", "client_protocol_version")
_TAG = "abcdefghijklmnop"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        from chdb.session import Session

        given = dict(parse_qsl(urlsplit(self.path).query))
        query = self.rfile.read(int(self.headers["Content-Length"])).decode()
        login = b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        user, _, password = login.partition(":")
        if user not in _READONLY or password != PASSWORD:
            return self.answer(403, f"Code: 516. DB::Exception: {login}: Authentication failed".encode())
        # chDB gives each query an id of its own, so the client's is kept in a setting.
        query = query.replace("KILL QUERY WHERE query_id", "KILL QUERY WHERE Settings['log_comment']")
        with closing(Session(sys.argv[2])) as session:
            try:
                session.query(f"USE {given.get('database', 'default')}")
                session.query(f"SET log_comment = '{given.get('query_id')}', readonly = {_READONLY[user]}")
                for name in given.keys() - _OF_HTTP:
                    session.query(f"SET {name} = '{given[name]}'")
                content = session.query(query, "TabSeparated").bytes()
                is_cut = query.startswith("SELECT") and CUT in query
                return self.answer(200, content[:-8] if is_cut else content)
            except RuntimeError as error:
                message = f"{error} (version 26)\n"
            with suppress(RuntimeError):  # a failure among the rows comes when the answer has begun
                if found := re.fullmatch(r"(SELECT .*)FORMAT ArrowStream", query, re.DOTALL):
                    start = session.query(f"{found[1]} LIMIT 0", "ArrowStream").bytes()[:-8]
                    end = f"\r\n__exception__\r\n{_TAG}\r\n{message}{len(message)} {_TAG}\r\n__exception__\r\n"
                    return self.answer(200, start + end.encode(), is_whole=False)
            return self.answer(500, message.encode())

    def answer(self, status, content, is_whole=True):
        self.send_response(status)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for start in range(0, len(content), 2**16):
            piece = content[start : start + 2**16]
            self.wfile.write(b"%x\r\n%b\r\n" % (len(piece), piece))
        self.wfile.write(b"0\r\n\r\n" * is_whole)
        self.close_connection = not is_whole


if __name__ == "__main__":
    from chdb.session import Session

    with closing(Session(sys.argv[2])):  # the engine stops with its last session
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
