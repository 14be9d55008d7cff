"""HTTP servers on loopback: a webhook, and a Mattermost that is strict about its documented API."""

import email
import email.policy
import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

TOKEN = "mattermost-hunter2"


class Web:
    """`faults` are the answers to the next requests: a status, a status with headers, "hang" or "drip"."""

    def __init__(self):
        self.faults = []
        self.always = None
        self.attempts = []
        self.received = []
        self.hanging = threading.Event()
        self.closing = threading.Event()

    def answer(self, method, path, headers, body):
        self.received.append((path, headers, json.loads(body)))
        return 200, {}

    @contextmanager
    def serving(self):
        web = self

        class Handler(BaseHTTPRequestHandler):
            def handle_any(self):
                body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
                web.attempts.append(self.headers)
                fault = web.faults.pop(0) if web.faults else web.always
                while fault == "drip" and not web.closing.wait(0.05):
                    self.wfile.write(b"HTTP/1.1 102 Processing\r\n\r\n")
                if fault in ("hang", "drip"):
                    web.hanging.set()
                    web.closing.wait(120)
                    return
                if fault:
                    (status, headers), content = fault if isinstance(fault, tuple) else (fault, {}), b"limit exceeded"
                else:
                    status, answer = web.answer(self.command, self.path, self.headers, body)
                    headers, content = {"Content-Type": "application/json"}, json.dumps(answer).encode()
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(content)}.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(content)

            do_GET = do_POST = handle_any

            def log_message(self, *_):
                pass

        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            self.address = f"127.0.0.1:{server.server_port}"
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
            yield self
            self.closing.set()
            server.shutdown()


def _refusal(status, name):
    return status, {"id": f"api.{name}.app_error", "message": name.replace("_", " ")}


class Mattermost(Web):
    def __init__(self):
        super().__init__()
        self.users = {"someuser", "ann"}
        self.teams = {"data": {"somechannel", "town"}, "sales": {"town"}}
        self.longest_post, self.largest_upload, self.takes_files = 16_383, 50_000_000, True
        self.posts = []
        self._channels, self._files, self._pending = set(), {}, set()

    @property
    def settings(self):
        return {"mattermost": {"host": f"http://{self.address}", "token": TOKEN}}

    def answer(self, method, path, headers, body):
        if headers["Authorization"] != f"Bearer {TOKEN}":
            return _refusal(401, "session_expired")
        call = f"{method} {path.removeprefix('/api/v4')}" if path.startswith("/api/v4/") else ""
        if call == "GET /users/me":
            return 200, {"id": "bot"}
        if call == "GET /users/me/teams":
            return 200, [{"id": f"id-{name}", "name": name} for name in self.teams]
        if (user := re.fullmatch(r"GET /users/username/(.+)", call)) and user[1] in self.users:
            return 200, {"id": f"id-{user[1]}"}
        if (found := re.fullmatch(r"GET /teams/id-(.+)/channels/name/(.+)", call)) and found[2] in self.teams[found[1]]:
            return self._channel(f"#{found[1]}/{found[2]}")
        if call == "POST /channels/direct":
            me, other = json.loads(body)
            return self._channel(f"@{other.removeprefix('id-')}") if me == "bot" else _refusal(403, "permissions")
        if call == "POST /files":
            return self._upload(headers, body)
        return self._post(json.loads(body)) if call == "POST /posts" else _refusal(404, "not_found")

    def _channel(self, channel_id):
        self._channels.add(channel_id)
        return 200, {"id": channel_id}

    def _upload(self, headers, body):
        if not self.takes_files or len(body) > self.largest_upload:
            return _refusal(413, "file_too_large") if self.takes_files else _refusal(403, "attachments_disabled")
        form = email.message_from_bytes(
            f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body, policy=email.policy.HTTP
        )
        first, *files = form.iter_parts()
        if first.get_param("name", header="Content-Disposition") != "channel_id":
            return _refusal(400, "channel_id_must_come_first")
        uploads = {f"file{len(self._files) + n}": (first.get_content(), part) for n, part in enumerate(files)}
        self._files |= uploads
        return 201, {"file_infos": [{"id": file_id} for file_id in uploads]}

    def _post(self, post):
        channel, files = post["channel_id"], [self._files[file_id] for file_id in post["file_ids"]]
        if channel not in self._channels or len(files) > 5 or any(owner != channel for owner, _ in files):
            return _refusal(400, "invalid_param")
        if len(post["message"]) > self.longest_post:
            return _refusal(400, "message_length")
        if post["pending_post_id"] not in self._pending:
            self._pending.add(post["pending_post_id"])
            contents = {part.get_filename(): part.get_payload(decode=True) for _, part in files}
            self.posts.append({"to": channel, "text": post["message"], "files": contents})
        return 201, {"id": "post"}
