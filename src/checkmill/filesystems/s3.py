"""A prefix in an S3 bucket. Keys, region and endpoint come from wherever boto3 finds them."""

import posixpath
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from tenacity import Retrying, retry, retry_if_exception_type, stop_after_attempt

from checkmill.errors import missing_extra
from checkmill.filesystems.folder import FileInfo, FolderError, Keeps, Tagged, UnknownOutcomeError
from checkmill.secrets import masked_text

try:
    import boto3
    from botocore import exceptions
    from botocore.config import Config
    from botocore.session import get_session
except ImportError:
    raise FolderError(missing_extra("S3", "s3")) from None

_ATTEMPTS = 4
_WRITING = {"connect_timeout": 10, "read_timeout": 60}
# A source that does not answer holds up the others, and nothing is lost by giving it up.
_READING = {"connect_timeout": 5, "read_timeout": 10, "max_pool_connections": 32}
_MISSING = ("NoSuchKey", "404")
_CONFLICTS = ("PreconditionFailed", "ConditionalRequestConflict", "NoSuchKey")
_BROKEN_BODY = (exceptions.ResponseStreamingError, exceptions.IncompleteReadError, exceptions.ReadTimeoutError)
_KEY_FAULTS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "InvalidToken", "AuthorizationHeaderMalformed")
_FORBIDDEN = "403"  # the answer to HEAD has no body to say more
_NOT_IMPLEMENTED = 501
_STALE_TAG = f'"{"0" * 32}"'


class _RefusedError(FolderError):
    pass


class S3Folder:
    def __init__(self, bucket: str, prefix: str) -> None:
        self._bucket = bucket
        self._prefix = prefix
        self._honours_conditions = False

    def read(self, name: str) -> bytes | None:
        found = self.read_tagged(name)
        return found.data if found else None

    def exists(self, name: str) -> bool:
        return self._tag(name) is not None

    def put(self, name: str, data: bytes | Path) -> None:
        with self._trying("write", name) as where:
            if isinstance(data, bytes):
                self._client.put_object(**where, Body=data)
                return
            with data.open("rb") as file:
                self._client.upload_fileobj(file, **where)

    def write(self, name: str, data: bytes) -> None:
        self._require_conditions(name)
        self.put(name, data)

    @retry(
        retry=retry_if_exception_type((_RefusedError, UnknownOutcomeError)), stop=stop_after_attempt(100), reraise=True
    )
    def move(self, source: str, target: str) -> bool:
        # The tag is taken before the source is seen, so the write fails if anyone came in between.
        tag, data = self._tag(target), self.read(source)
        if data is None:
            return False
        if not self.swap(target, data, tag):
            raise _RefusedError(f"Cannot write {self._url(target)}: the server keeps refusing a conditional write")
        self.delete(source)
        return True

    def rename(self, source: str, target: str) -> bool:
        if not self.exists(source):
            return False
        with self._trying("read", source) as origin, self._trying("write", target) as where:
            self._client.copy(origin, **where)
        self.delete(source)
        return True

    def delete(self, name: str) -> None:
        with self._trying("delete", name) as where:
            self._client.delete_object(**where)

    def remove_if_empty(self) -> None:
        """A prefix goes with its last object."""

    def files(self, folder: str = "") -> list[str]:
        return sorted(name for name, _ in self._list(self._client, folder) if name and not name.endswith("/"))

    def folders(self, folder: str = "") -> list[str]:
        return sorted(name[:-1] for name, _ in self._list(self._client, folder, "", "CommonPrefixes", Delimiter="/"))

    def info(self, name: str) -> FileInfo | None:
        with self._trying("read", name) as where:
            try:
                head = _head(self._reader, where) if where["Key"] else None
            except exceptions.ClientError as error:
                # A policy may allow what lies in a folder, and not the folder's own name.
                inside = {"Bucket": self._bucket, "Prefix": where["Key"] + "/", "MaxKeys": 1}
                if _code(error) != _FORBIDDEN or not self._reader.list_objects_v2(**inside).get("Contents"):
                    raise
                head = None
        return FileInfo(name, head["ContentLength"], head["LastModified"].timestamp(), head["ETag"]) if head else None

    def walk(self, keeps: Keeps, prefix: str = "") -> list[FileInfo]:
        return [
            FileInfo(name, item["Size"], item["LastModified"].timestamp(), item["ETag"])
            for name, item in self._list(self._reader, "", prefix)
            if name and not name.endswith("/") and keeps(name, False)
        ]

    def read_range(self, file: FileInfo, start: int, end: int) -> bytes:
        with self._trying("read", file.name) as where:
            found = _get(self._reader, where | {"Range": f"bytes={start}-{end - 1}"})
        return found.data if found.tag == file.tag else b""

    def read_tagged(self, name: str) -> Tagged | None:
        with self._trying("read", name) as where:
            try:
                return _get(self._client, where)
            except exceptions.ClientError as error:
                if _code(error) in _MISSING:
                    return None
                raise

    def swap(self, name: str, data: bytes, tag: str | None) -> bool:
        self._require_conditions(name)
        return self._put_if(name, data, tag)

    def _require_conditions(self, beside: str) -> None:
        """Some servers take every write whatever its condition. The probe's name is new, so runs do not meet on it."""
        if self._honours_conditions:
            return
        probe = posixpath.join(posixpath.dirname(beside), f".{uuid.uuid4().hex}.probe")

        def takes(data: bytes, tag: str | None) -> bool:
            try:
                return self._put_if(probe, data, tag)
            except UnknownOutcomeError:  # no one else writes here, so it was refused
                return False

        try:
            if not takes(b"first", None) or takes(b"second", None):
                raise _unfit("If-None-Match")
            if takes(b"third", _STALE_TAG) or not takes(b"fourth", self._tag(probe)):
                raise _unfit("If-Match")
        finally:
            with suppress(FolderError):
                self.delete(probe)
        self._honours_conditions = True

    def _put_if(self, name: str, data: bytes, tag: str | None) -> bool:
        with self._trying("write", name) as where:
            try:
                self._client.put_object(**where, Body=data, **({"IfMatch": tag} if tag else {"IfNoneMatch": "*"}))
                return True
            except exceptions.ClientError as error:
                if error.response["ResponseMetadata"].get("HTTPStatusCode") == _NOT_IMPLEMENTED:
                    raise _unfit("If-Match" if tag else "If-None-Match") from None
                if _code(error) not in _CONFLICTS:
                    raise
                if not error.response["ResponseMetadata"].get("RetryAttempts"):
                    return False
        # The retry may have been refused because the first attempt was applied.
        if self.read(name) == data:
            return True
        raise UnknownOutcomeError(f"Cannot tell whether {self._url(name)} was written: the server's answer was lost")

    @cached_property
    def _client(self) -> Any:
        return _connect(_WRITING)

    @cached_property
    def _reader(self) -> Any:
        return _connect(_READING)

    def _tag(self, name: str) -> str | None:
        with self._trying("read", name) as where:
            head = _head(self._client, where)
        return str(head["ETag"]) if head else None

    def _list(self, client: Any, folder: str, start: str = "", section: str = "Contents", **more: str) -> Iterator[Any]:
        """The name and the details of each entry."""
        with self._trying("list", folder) as where:
            root = where["Key"] and where["Key"] + "/"
            pages = client.get_paginator("list_objects_v2").paginate(Bucket=self._bucket, Prefix=root + start, **more)
            for item in filter(None, pages.search(section)):
                yield (item.get("Key") or item["Prefix"]).removeprefix(root), item

    def _key(self, name: str) -> str:
        return f"{self._prefix.strip('/')}/{name}".strip("/")

    def _url(self, name: str) -> str:
        return masked_text(f"s3://{self._bucket}/{self._key(name)}")

    @contextmanager
    def _trying(self, verb: str, name: str) -> Iterator[dict[str, str]]:
        try:
            yield {"Bucket": self._bucket, "Key": self._key(name)}
        except (exceptions.BotoCoreError, exceptions.ClientError, ValueError) as error:
            raise FolderError(f"Cannot {verb} {self._url(name)}: {_cause(error)}") from None


def _unfit(header: str) -> FolderError:
    return FolderError(
        f"The S3 server does not honour {header} on a write, so runs at the same time would lose each other's results. "
        "Upgrade the server, or move the storage's folder to a disk or to another server"
    )


def _connect(limits: dict[str, int]) -> Any:
    retries = {"mode": "standard", "total_max_attempts": _ATTEMPTS}
    core = get_session()
    session = boto3.Session(botocore_session=core)
    core.register_component("data_loader", _service_descriptions())
    return session.client("s3", config=Config(**limits, retries=retries))


@cache
def _service_descriptions() -> Any:
    """Parsing them is most of the cost of a client. Sessions are not shared, since credentials may change."""
    return get_session().get_component("data_loader")


def _head(client: Any, where: dict[str, str]) -> Any:
    try:
        return client.head_object(**where)
    except exceptions.ClientError as error:
        if _code(error) in _MISSING:
            return None
        raise


def _get(client: Any, request: dict[str, str]) -> Tagged:
    """boto3 retries a request, but not the reading of its body."""
    for again in Retrying(
        retry=retry_if_exception_type(_BROKEN_BODY), stop=stop_after_attempt(_ATTEMPTS), reraise=True
    ):
        answer = client.get_object(**request)
        with again:
            data = answer["Body"].read()
    return Tagged(data, answer["ETag"])


def _code(error: Any) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def _cause(error: Any) -> str:
    advice = "check AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and AWS_DEFAULT_REGION"
    if isinstance(error, exceptions.NoCredentialsError):
        return f"no credentials were found; {advice}"
    if "header value" in str(error):  # the library would quote the header, with the key or token in it
        return f"a credential has a character that HTTP forbids; {advice}"
    if not isinstance(error, exceptions.ClientError):
        return masked_text(str(error))
    if _code(error) == _FORBIDDEN:
        return f"access is denied (403); {advice}, and the bucket's policy"
    if _code(error) in _KEY_FAULTS:
        return f"{_code(error)}; {advice}"
    return f"{_code(error)}: {error.response.get('Error', {}).get('Message')}"
