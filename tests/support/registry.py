"""A Schema Registry that is strict about its documented API."""

import json
import re
from urllib.parse import parse_qs, unquote

from tests.support.web import Web


class Registry(Web):
    def __init__(self):
        super().__init__()
        self.authorization = None
        self._schemas, self._subjects = [], {}
        self.deleted = set()
        """The subjects that are soft-deleted."""

    def register(self, subject, schema, **keys):
        self._schemas.append({"schema": json.dumps(schema), **keys})
        self._subjects.setdefault(subject, []).append(len(self._schemas))

    def entry(self, **keys):
        return {"id": "shape", "kind": "registry", "baseUrls": [f"http://{self.address}"], "retryIntervalMs": 1, **keys}

    def answer(self, method, path, headers, body):
        path, _, query = path.partition("?")
        if headers["Authorization"] != self.authorization:
            return _refusal(401)
        if method != "GET" or "application/vnd.schemaregistry.v1+json" not in headers["Accept"]:
            return _refusal(406)
        if found := re.fullmatch(r"/schemas/ids/([0-9]+)", path):
            return (
                (200, self._schemas[int(found[1]) - 1]) if 0 < int(found[1]) <= len(self._schemas) else _refusal(40403)
            )
        if not (found := re.fullmatch(r"/subjects/([^/?#]+)/versions/([^/]+)", path)):
            return _refusal(404)
        if not (ids := self._subjects.get(subject := unquote(found[1]))):
            return _refusal(40401)
        if subject in self.deleted and parse_qs(query).get("deleted") != ["true"]:
            return _refusal(40401)
        if not re.fullmatch("latest|-1|[1-9][0-9]*", found[2]):
            return _refusal(42202)
        version = len(ids) if found[2] in ("latest", "-1") else int(found[2])
        if version > len(ids):
            return _refusal(40402)
        return 200, {
            "subject": subject,
            "version": version,
            "id": ids[version - 1],
            **self._schemas[ids[version - 1] - 1],
        }


def _refusal(code):
    return int(str(code)[:3]), {"error_code": code, "message": "refused"}
