"""Time how long it takes to refuse a job or a file past each limit, and to load large jobs, with 1 GB of memory."""

import bz2
import gzip
import io
import json
import lzma
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import fastavro
import pyarrow as pa
from pyarrow import parquet

from checkmill.job.posted import TooCostlyError, faults_of_job, found_in_child

MOST_SECONDS, MOST_SECONDS_FOR_DATA, MOST_SECONDS_FOR_CELLS, MOST_SECONDS_FOR_POSTED = 10, 10, 10, 35


def doubling(first, form):
    lines = [f"v{n + 1}: {form.replace('#', f'${{v{n}}}')}" for n in range(60)]
    return "\n".join([f"v0: {first}", *lines, "jobConfig.jobMetadata: ${v60}"])


def composed(formulas):
    entries = ",\n".join(f"{{id: m{n}, formula: {json.dumps(formula)}}}" for n, formula in enumerate(formulas))
    return f"jobConfig {{jobId: big, metrics.composed: [{entries}]}}"


def regular(count):
    entries = ",\n".join(f'{{id: "m{n}", source: "t", columns: ["column{n}"]}}' for n in range(count))
    source = "sources.file: [{id: t, kind: parquet, path: t}]"
    return f"jobConfig {{jobId: big, {source}, metrics.regular.nullValues: [{entries}]}}"


CASES = {
    "a file of 17 MiB": ("a: 1\n" * (17 * 2**20 // 5), "16 MiB"),
    "text doubled 60 times": (doubling("text", "##"), "16 MiB"),
    "a list doubled 60 times": (doubling("[1]", "# #"), "16 MiB"),
    "an object doubled 60 times": (doubling("{a: 1}", "{a: #, b: #}"), "16 MiB"),
    "lists nested 101 deep": ("jobConfig.jobMetadata: " + "[" * 101 + "]" * 101, "limit of 100"),
    "a key of a million parts": ("a." * 1_000_000 + "a: 1", "limit of 100"),
    "a formula nested 101 deep": (composed(["(" * 101 + "1" + ")" * 101]), "limit of 100"),
    "a formula nested a million deep": (composed(["(" * 1_000_000 + "1" + ")" * 1_000_000]), "limit of 100"),
    "50,001 metrics": (regular(50_001), "limit of 50,000"),
}
LARGE = {
    "5,000 metrics": regular(5000),
    "a string of 1 MB": regular(1) + "\njobConfig.jobDescription: " + json.dumps("select a from t\n" * 2**16),
}
# The command would spend all that these take, so they are only posted.
POSTED = {
    "lists nested 5 million deep": "jobConfig.jobMetadata: " + "[" * 5_000_000 + "]" * 5_000_000,
    "250,000 metrics": regular(250_000),
    "a variable of a million parts": "jobConfig.jobId: ${" + "a." * 1_000_000 + "a}",
    "15 million spaces": "jobConfig.jobId:" + " " * 15_000_000 + "a",
}


def vast(pack, start, filling, end):
    """2 GB of `filling`, compressed. Each codec reads streams that are joined end to end."""
    return pack(start) + pack(filling * (2**24 // len(filling))) * 128 + pack(end)


def vast_avro():
    def encoded(schema, value):
        fastavro.schemaless_writer(content := io.BytesIO(), schema, value)
        return content.getvalue()

    header, sync = {"avro.schema": b'"string"', "avro.codec": b"zstandard"}, bytes(16)
    block = encoded("long", 1) + encoded("bytes", vast(zstd, encoded("long", 2**31), b"x", b""))
    return b"Obj\x01" + encoded({"type": "map", "values": "bytes"}, header) + sync + block + sync


zstd = partial(pa.compress, codec="zstd", asbytes=True)
NESTED, ROWS = b"[" * 100_000 + b"]" * 100_000, b"a,b\n" + b"1,2\n" * 1000
STRING = b'{"a":1}\n{"a":1}\n{"a":"', b"x", b'"}\n'

# A file's kind, a function that gives its bytes, and what the refusal says.
FILES = {
    "JSON of 100,000 nested arrays": ("json", lambda: NESTED, "limit of 500"),
    "the same inside a record": ("json", lambda: b'{"a":1}\n{"a":' + NESTED + b"}\n", "limit of 500"),
    "a header of 100,000 commas": ("delimited", lambda: b"," * 100_000 + b"\n", "limit of 20,000"),
    "a header of 30 million commas": ("delimited", lambda: b"," * 30_000_000 + b"\n", "limit of 20,000"),
    "a 2 GB JSON string in zstd": ("json", lambda: vast(zstd, *STRING), "16 MB"),
    "a 2 GB JSON string in gzip": ("json", lambda: vast(gzip.compress, *STRING), "16 MB"),
    "a 2 GB JSON string in bzip2": ("json", lambda: vast(bz2.compress, *STRING), "16 MB"),
    "a 2 GB JSON string in xz": ("json", lambda: vast(lzma.compress, *STRING), "16 MB"),
    "a 2 GB indented record in zstd": ("json", lambda: vast(zstd, b'[{"a":[', b"true,\n", b"true]}]"), "16 MB"),
    "a 2 GB CSV cell in zstd": ("delimited", lambda: vast(zstd, ROWS + b"1,", b"x", b"\n"), "32,000,000"),
    "the same on many lines": ("delimited", lambda: vast(zstd, ROWS + b'1,"', b"x" * 63 + b"\n", b'"\n'), "not closed"),
    "a 2 GB Avro block in zstd": ("avro", vast_avro, "limit of 128 MB"),
}


# A metric, the columns that it reads, the exit code, and what the results say.
CELLS = {
    "a regex of 0.1 s on every cell": (
        {"regexMatch": {"columns": ["a"], "params": {"regex": r"(a|aa)+\1"}}},
        lambda: {"a": [f"{'a' * 27}b{n}" for n in range(100_000)]},
        3,
        "5 seconds behind",
    ),
    "edit distance of 100,000 letters": (
        {"levenshteinDistance": {"columns": ["a", "b"], "params": {"threshold": 3}}},
        lambda: {"a": ["a" * 100_000], "b": ["b" * 100_000]},
        3,
        "limit of 100,000,000",
    ),
    "topN values of 10 MB": ({"topN": {"columns": ["a"]}}, lambda: {"a": huge_cells()}, 0, "[cut from 10000001 "),
    "error rows of 10 MB": (
        {"castedNumber": {"columns": ["a"]}},
        lambda: {"a": huge_cells()},
        0,
        "[cut from 10000001 ",
    ),
}


def huge_cells():
    return [f"{'x' * 10_000_000}{n}" for n in range(3)]


def measuring(metrics):
    regular = {name: [{"id": "m", "source": "t", **keys}] for name, keys in metrics.items()}
    sources = {"file": [{"id": "t", "kind": "parquet", "path": "data"}]}
    return json.dumps({"jobConfig": {"jobId": "big", "sources": sources, "metrics": {"regular": regular}}})


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def ends_as_expected(name, arguments, folder, exit_code, limit, most_seconds):
    started = time.monotonic()
    command = [sys.executable, "-m", "checkmill", *arguments]
    process = subprocess.run(command, cwd=folder, capture_output=True, text=True, preexec_fn=cap_memory, check=False)
    seconds, output = time.monotonic() - started, process.stdout + process.stderr
    is_right = process.returncode == exit_code and limit in output
    outcome = "refused" if exit_code else "done"
    print(f"{name:34}{seconds:6.2f} s  {outcome if is_right else f'exit {process.returncode}: {output[-200:]}'}")
    return is_right and seconds <= most_seconds


def is_refused_when_posted(name, text):
    started = time.monotonic()
    try:
        answer = found_in_child(faults_of_job, text.encode(), {})[0]
    except TooCostlyError as error:
        answer = str(error)
    seconds = time.monotonic() - started
    print(f"{name:34}{seconds:6.2f} s  posted: {answer[:100]}")
    return "limit of" in answer and seconds <= MOST_SECONDS_FOR_POSTED


def reading(kind):
    source = {"id": "t", "kind": kind, "path": "data"} | ({"header": True} if kind == "delimited" else {})
    metrics = {"regular": {"nullValues": [{"id": "m", "source": "t", "columns": ["value" if kind == "avro" else "a"]}]}}
    return json.dumps({"jobConfig": {"jobId": "big", "sources": {"file": [source]}, "metrics": metrics}})


def main():
    met = []
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.conf")
        for name, (text, limit) in CASES.items():
            job.write_text(text)
            met.append(ends_as_expected(name, ["validate", "-j", job], folder, 2, limit, MOST_SECONDS))
        for name, text in LARGE.items():
            job.write_text(text)
            met.append(ends_as_expected(name, ["validate", "-j", job], folder, 0, "valid", MOST_SECONDS))
        met += [is_refused_when_posted(name, text) for name, text in POSTED.items()]
        for name, (kind, content, limit) in FILES.items():
            job.write_text(reading(kind))
            Path(folder, "data").write_bytes(content())
            met.append(ends_as_expected(name, ["run", "-j", job], folder, 3, limit, MOST_SECONDS_FOR_DATA))
        for name, (metrics, columns, exit_code, limit) in CELLS.items():
            job.write_text(measuring(metrics))
            parquet.write_table(pa.table(columns()), Path(folder, "data"))
            arguments = ["run", "-j", job, "--json", "-"]
            met.append(ends_as_expected(name, arguments, folder, exit_code, limit, MOST_SECONDS_FOR_CELLS))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
