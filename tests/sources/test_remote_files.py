"""Files on a real S3 server, behind a proxy that counts what it sends, and on a stand-in for HDFS."""

import gzip
import random
import socket
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

import duckdb
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import checkmill
from checkmill.errors import DataError
from checkmill.filesystems import open_folder
from checkmill.sources.avro.entry import AvroSchema
from checkmill.sources.files.paths import find_files
from checkmill.sources.files.remote import RemoteCopy, RemoteReader
from checkmill.syntax.sql import select, sql
from tests.support.files import content, reading, write
from tests.support.hdfs import HdfsStandIn
from tests.support.s3 import BUCKET, SECRET_KEY, s3_client

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.xdist_group("s3")]
read = pytest.fixture(scope="module")(reading)

_RANDOM = random.Random(1)
WIDE = {
    "nested": [{"x": n, "y": [n]} for n in range(6000)],
    "heavy": [_RANDOM.randbytes(150).hex() for _ in range(6000)],
    "n": range(6000),
    "bulky": [_RANDOM.randbytes(150).hex() for _ in range(6000)],
}


class Counting(BaseHTTPRequestHandler):
    protocol_version, wbufsize, disable_nagle_algorithm = "HTTP/1.1", -1, True

    def do_GET(self):
        upstream = HTTPConnection("127.0.0.1", self.server.upstream)
        upstream.request(self.command, self.path, headers=dict(self.headers))
        answer = upstream.getresponse()
        body = answer.read()
        upstream.close()
        if self.command == "GET" and "list-type" not in self.path:
            self.server.sent.append((unquote(self.path).split("/", 3)[3], len(body)))
        self.send_response_only(answer.status)
        for name, value in answer.getheaders():
            if name.lower() != "transfer-encoding":
                self.send_header(name, value)
        if not answer.getheader("Content-Length"):
            self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_HEAD = do_GET


@pytest.fixture
def put(s3_url, s3_server):
    client = s3_client(s3_server)

    def put(files):
        for name, data in files.items():
            client.put_object(Bucket=BUCKET, Key=f"{urlsplit(s3_url).path[1:]}/{name}", Body=data)

    return put


@pytest.fixture
def sent(s3_url, s3_server, monkeypatch):
    """The name and the number of bytes for each request for a file's content."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Counting) as proxy:
        proxy.upstream, proxy.sent = urlsplit(s3_server).port, []
        threading.Thread(target=proxy.serve_forever, args=(0.02,), daemon=True).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{proxy.server_port}")
        yield proxy.sent
        proxy.shutdown()


def total_of_n(kind, path, condition):
    source = {"id": "d", "kind": kind, "path": path} | ({"header": True} if kind == "delimited" else {})
    metrics = {"sumNumber": [{"id": "m", "source": "d", "columns": ["n"], "filter": condition}]}
    result = checkmill.run({"jobId": "j", "sources": {"file": [source]}, "metrics": {"regular": metrics}}, {})
    assert result.problems == ()
    return result.metrics["m"].result


@pytest.mark.parametrize(
    ("kind", "options"),
    [("parquet", {"row_group_size": 2000, "write_page_index": True}), ("orc", {"stripe_size": 1_500_000})],
)
def test_only_the_used_columns_of_the_used_partitions_are_sent(s3_url, put, sent, read, kind, options):
    data = content(kind, WIDE, **options)
    put({f"day=2026-01-0{n}/part": data for n in (1, 2, 3)} | {"_SUCCESS": b"", "_tmp/part": data})
    assert total_of_n(kind, s3_url, "day = '2026-01-02' and n >= 5000") == sum(range(5000, 6000))
    assert {name for name, _ in sent} == {"day=2026-01-02/part"}
    assert sum(size for _, size in sent) < len(data) / 15
    assert len(sent) <= 8
    sent.clear()
    assert len(read(kind, s3_url, only=["day"])) == 18_001
    assert len(sent) == 3  # the footers
    assert read(kind, f"{s3_url}/day=2026-01-01/part", only=["nested", "bulky"])[-1] == (
        WIDE["nested"][-1],
        WIDE["bulky"][-1],
    )


def test_a_later_read_and_a_bloom_filter_find_no_gaps(s3_url, put, read):
    rows = "select md5((i % 3000)::text) as s, i % 3000 * 2 as n, md5(i::text) as rest from range(20000) t(i)"
    duckdb.connect().execute(f"copy ({rows}) to 'in.parquet' (dictionary_size_limit 4000)")
    put({"in": Path("in.parquet").read_bytes()})
    relation = read.engine.open_source(*read.entry("parquet", f"{s3_url}/in"))
    for name, condition, count in (("n", "n = 14", 7), ("s", "s = md5('7')", 7), ("rest", "rest = md5('7')", 1)):
        read.engine.load(relation, {name})
        assert read.engine.executor.fetch(select([sql("count(*)")], relation.rows, sql(condition))) == [(count,)]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_text_is_sent_once_and_only_its_start_for_its_columns(s3_url, put, sent, read, pack):
    data = pack(content("delimited", {name: WIDE[name] for name in ("n", "heavy")}))
    put({f"k={n}/part": data for n in (1, 2, 3)})
    assert total_of_n("delimited", s3_url.replace("s3:", "s3a:"), "k < 3") == 2 * sum(range(6000))
    assert sum(size for _, size in sent) == 2 * len(data)
    assert {name for name, _ in sent} == {"k=1/part", "k=2/part"}
    sent.clear()
    read.engine.open_source(*read.entry("delimited", f"{s3_url}/k=1/part"))
    assert sum(size for _, size in sent) < (len(data) / 5 if pack is bytes else 600_000)  # xopen asks for 512 KB


@pytest.mark.parametrize("system", ["s3", "hdfs_stand_in"])
def test_remote_paths_mean_what_local_ones_do(request, read, system, tmp_path, monkeypatch):
    monkeypatch.setattr("checkmill.filesystems.hdfs.connect", HdfsStandIn)
    url = request.getfixturevalue("s3_url") if system == "s3" else f"hdfs://stand-in{tmp_path}/remote"
    folder = open_folder(url)
    for name, value in {"d/k=a%3Ab c/0": 1, "d/k=ж/0": 2, "d/_x/0": 3, "d/k=ж/.0": 4, "d2/0": 5}.items():
        folder.put(name, content("parquet", {"n": [value]}))
    assert read("parquet", f"{url}/d")[1:] == read("parquet", f"{url}/d/")[1:] == [(1, "a:b c"), (2, "ж")]
    assert read("parquet", f"{url}/d/k=?/*")[1:] == [(2, "ж")]
    assert read("parquet", f"{url}/d2/0")[1:] == [(5,)]
    for path, says in (("d3", "there is no file"), ("d/*.orc", "no file matches")):
        with pytest.raises(DataError, match=f"{says} {url}/d"):
            read("parquet", f"{url}/{path}")
    folder.put("d2/1", content("parquet", WIDE)[:100_000])
    with pytest.raises(DataError, match=f"^{url}/d2/1 is not a whole Parquet file: [^/]*$"):
        read("parquet", f"{url}/d2")


@pytest.mark.parametrize("start", ["hdfs://stand-in", "hdfs:", "file://", ""])
def test_an_avro_schema_is_found_wherever_a_source_would_be(tmp_path, monkeypatch, start):
    monkeypatch.setattr("checkmill.filesystems.hdfs.connect", HdfsStandIn)
    (tmp_path / "n.avsc").write_text('{"type": "record", "name": "r", "fields": [{"name": "n", "type": "long"}]}')
    schema = AvroSchema(id="s", kind="avro", schema=f"{start}{tmp_path}/n.avsc")
    assert [each.name for each in schema.columns] == ["n"]


def test_a_file_that_is_replaced_meanwhile_is_refused(s3_url, put, read):
    put({"in": b"a\n" + b"1\n" * 50_000})
    relation = read.engine.open_source(*read.entry("delimited", f"{s3_url}/in"))
    put({"in": b"a\n" + b"2\n" * 50_000})
    with pytest.raises(DataError, match="/in changed while it was being read"):
        read.engine.load(relation, {"a"})


def test_wrong_keys_and_buckets_are_named(s3_url, read, monkeypatch):
    with pytest.raises(DataError, match="s3://absent/d: NoSuchBucket"):
        read("parquet", "s3://absent/d")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", SECRET_KEY + "x")
    with pytest.raises(DataError, match="check AWS_ACCESS_KEY_ID") as raised:
        read("parquet", s3_url)
    assert SECRET_KEY not in str(raised.value)


@pytest.mark.parametrize(("listens", "says"), [(False, "Could not connect"), (True, "Read timeout")])
def test_a_server_that_does_not_answer_is_given_up(s3_url, monkeypatch, listens, says):
    monkeypatch.setattr("checkmill.filesystems.s3._READING", {"connect_timeout": 0.2, "read_timeout": 0.2})
    monkeypatch.setattr("checkmill.filesystems.s3._ATTEMPTS", 2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{silent.getsockname()[1]}")
        sources = [
            {"id": name, "kind": "delimited", "path": path, "header": True}
            for name, path in (("far", s3_url), ("near", "orders.csv"))
        ]
        metrics = {"rowCount": [{"id": name, "source": name} for name in ("far", "near")]}
        result = checkmill.run({"jobId": "j", "sources": {"file": sources}, "metrics": {"regular": metrics}}, {})
    (problem,) = result.problems
    assert (s3_url in problem, says in problem, result.metrics["near"].result) == (True, True, 3)


@settings(max_examples=40)
@given(st.lists(st.lists(st.tuples(st.integers(-9, 300_000), st.integers(0, 300_000)), max_size=3), max_size=4))
def test_a_copy_holds_what_was_asked_for_and_fetches_no_byte_twice(read, fetches):
    data = random.Random(2).randbytes(250_000)
    write({"in": data})
    (found,), requests = find_files(read.entry("parquet", "in")[0]), []
    read_range = found.folder.read_range
    found.folder.read_range = lambda file, *edges: requests.append(edges) or read_range(file, *edges)
    copy = RemoteCopy(found, Path("copy"))
    for ranges in fetches:
        copy.fetch(ranges)
        assert all(copy.path.read_bytes()[max(start, 0) : end] == data[max(start, 0) : end] for start, end in ranges)
    assert all(end <= start for (_, end), (start, _) in pairwise(sorted(requests)))


def test_a_part_whose_request_failed_is_asked_for_again(read):
    write({"in": b"x" * 100})
    (found,) = find_files(read.entry("parquet", "in")[0])
    copy = RemoteCopy(found, Path("copy"))
    Path("in").rename("away")
    with pytest.raises(DataError, match="No such file"):
        copy.fetch([(0, 100)])
    Path("away").rename("in")
    with RemoteReader(copy) as file:
        assert file.read() == b"x" * 100


def test_long_rows_take_few_requests(s3_url, put, sent, read):
    put({"in": b"a\n" + (b"x" * 10_000 + b"\n") * 200})
    assert len(read("delimited", f"{s3_url}/in")) == 201
    assert len(sent) < 12


def test_a_footer_may_be_longer_than_the_first_request(s3_url, put, read):
    put({"in": content("parquet", {"a": range(1000), "n": range(1000)}, row_group_size=2)})
    assert read("parquet", f"{s3_url}/in", only=["n"])[1:] == [(n,) for n in range(1000)]


@pytest.mark.parametrize(
    ("kind", "data"), [("json", b'{"n": 1}\n' * 9000), ("fixed", b"1\n" * 9000)], ids=["json", "fixed"]
)
def test_other_kinds_fetch_no_other_partition(s3_url, put, sent, read, kind, data):
    put({"k=1/0": gzip.compress(data), "k=2/0": data, "k=3/0": data})
    rows = read(kind, s3_url, schema=["n long 1"] if kind == "fixed" else None, filters=["k < 3"])[1:]
    assert (rows, {name for name, _ in sent}) == ([(1, 1)] * 9000 + [(1, 2)] * 9000, {"k=1/0", "k=2/0"})
