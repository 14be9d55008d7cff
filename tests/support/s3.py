"""A real S3 server, SeaweedFS, on loopback."""

import json
import os
import shutil
import uuid

import pytest

from tests.support.servers import free_port, require, running, server_folder

BUCKET, ACCESS_KEY, SECRET_KEY = "results", "test-access-key", "p@ss/w:o%rd-of-s3"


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
    weed = require(shutil.which("weed"), "SeaweedFS")
    names = [f"{service}.port{kind}" for service in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = set()
    while len(ports) < len(names):
        ports.add(free_port())
    ports = dict(zip(names, ports, strict=True))
    endpoint = f"http://127.0.0.1:{ports['s3.port']}"
    with server_folder() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        keys = [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}]
        identity = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
        (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        command = [
            *(weed, "server", f"-dir={folder}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"),
            *("-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=64"),
            *("-volume.max=100", "-volume.preStopSeconds=0", "-s3", f"-s3.config={folder}/s3.json"),
            *("-s3.port.iceberg=0", f"-s3.localSocket={folder}/s3.sock", f"-filer.localSocket={folder}/filer.sock"),
            *(f"-{name}={port}" for name, port in ports.items()),
        ]
        client = s3_client(endpoint)

        def takes_a_file():
            if not client.list_buckets().get("Buckets"):
                client.create_bucket(Bucket=BUCKET)
            client.put_object(Bucket=BUCKET, Key="ready", Body=b"ready")

        with running(command, takes_a_file, folder / "log", cwd=folder) as process:
            yield endpoint
            process.kill()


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
