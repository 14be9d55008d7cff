"""A real S3 server on loopback: SeaweedFS, or the MinIO program that `CHECKMILL_TEST_MINIO` names."""

import json
import os
import shutil
import threading
import uuid
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

import pytest

from tests.support.servers import free_port, require, running, server_folder

BUCKET, ACCESS_KEY, SECRET_KEY = "results", "test-access-key", "p@ss/w:o%rd-of-s3"
_PASSED = ("If-Match", "If-None-Match", "Range")
_CODES = {412: "PreconditionFailed", 501: "NotImplemented"}


def s3_client(endpoint):
    import boto3
    from botocore.config import Config

    session = boto3.Session(ACCESS_KEY, SECRET_KEY, region_name="us-east-1")
    return session.client(
        "s3", endpoint_url=endpoint, config=Config(retries={"total_max_attempts": 1}, read_timeout=20)
    )


@pytest.fixture(scope="session")
def s3_server():
    """The endpoint. Mark its tests `xdist_group("s3")`, so that only one worker starts it."""
    with serving_s3(os.environ.get("CHECKMILL_TEST_MINIO")) as endpoint:
        yield endpoint


@contextmanager
def serving_s3(minio):
    port = free_port()
    endpoint = f"http://127.0.0.1:{port}"
    with server_folder() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        command, variables = _minio(minio, folder, port) if minio else (_seaweedfs(folder, port), {})
        client = s3_client(endpoint)

        def takes_a_file():
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")

        with running(command, takes_a_file, folder / "log", cwd=folder, env=os.environ | variables) as process:
            yield endpoint
            process.kill()


def _minio(program, folder, port):
    variables = dict.fromkeys(("MINIO_UPDATE", "MINIO_BROWSER", "MINIO_CALLHOME_ENABLE"), "off")
    variables |= {"MINIO_ROOT_USER": ACCESS_KEY, "MINIO_ROOT_PASSWORD": SECRET_KEY, "HOME": str(folder)}
    return [program, "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "data"], variables


def _seaweedfs(folder, port):
    weed = require(shutil.which("weed"), "SeaweedFS")
    names = [f"{service}.port{kind}" for service in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = [port]
    while len(ports) < len(names):
        ports += {free_port()} - {*ports}
    keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
    identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    return [
        *(weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
        *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"),
        *("-volume.max=100", "-volume.preStopSeconds=0", "-s3", f"-s3.config={folder}/s3.json"),
        *("-s3.port.iceberg=0", f"-s3.localSocket={folder}/s3.sock", f"-filer.localSocket={folder}/filer.sock"),
        *(f"-{name}={port}" for name, port in zip(names, ports, strict=True)),
    ]


class _Forwarding(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def forward(self):
        from botocore.auth import S3SigV4Auth
        from botocore.awsrequest import AWSRequest
        from botocore.credentials import Credentials

        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        proxy.requests.append(f"{self.command} {self.path}")
        if proxy.status and proxy.header in self.headers:
            return self.answer(proxy.status, [], f"<Error><Code>{_CODES[proxy.status]}</Code></Error>".encode())
        # The signature covers the header, so the request is signed again without it.
        kept = {name: self.headers[name] for name in _PASSED if name in self.headers and name != proxy.header}
        request = AWSRequest(self.command, proxy.upstream + self.path, kept, body)
        S3SigV4Auth(Credentials(ACCESS_KEY, SECRET_KEY), "s3", "us-east-1").add_auth(request)
        with closing(HTTPConnection(urlsplit(proxy.upstream).netloc)) as upstream:
            upstream.request(self.command, self.path, body, dict(request.headers))
            answer = upstream.getresponse()
            return self.answer(answer.status, answer.getheaders(), answer.read())

    do_GET = do_HEAD = do_PUT = do_DELETE = forward

    def answer(self, status, headers, body):
        self.send_response_only(status)
        own = {name.title(): value for name, value in headers if name.lower() != "transfer-encoding"}
        for name, value in ({"Content-Length": len(body)} | own).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


@contextmanager
def mishandling(upstream, header, status=None):
    """A proxy that ignores this header, as MinIO of 2023 does `If-None-Match`, or else answers it with `status`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forwarding) as proxy:
        proxy.upstream, proxy.header, proxy.status, proxy.requests = upstream, header, status, []
        proxy.endpoint = f"http://127.0.0.1:{proxy.server_port}"
        threading.Thread(target=proxy.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield proxy
        finally:
            proxy.shutdown()


@pytest.fixture
def s3_url(s3_server, monkeypatch):
    """A new, empty `s3://bucket/prefix`. The AWS variables lead to the test server and nowhere else."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    variables = {
        "AWS_ENDPOINT_URL": s3_server,
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    return f"s3://{BUCKET}/{uuid.uuid4().hex}"
