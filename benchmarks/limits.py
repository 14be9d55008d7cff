"""Time how long `checkmill validate` takes to refuse a job past each limit, with its memory capped at 1 GB."""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

MOST_SECONDS = 2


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
    "lists nested 5 million deep": ("jobConfig.jobMetadata: " + "[" * 5_000_000 + "]" * 5_000_000, "limit of 100"),
    "a key of a million parts": ("a." * 1_000_000 + "a: 1", "limit of 100"),
    "a formula nested 101 deep": (composed(["(" * 101 + "1" + ")" * 101]), "limit of 100"),
    "a formula nested a million deep": (composed(["(" * 1_000_000 + "1" + ")" * 1_000_000]), "limit of 100"),
    "50,001 metrics": (regular(50_001), "limit of 50,000"),
    "250,000 metrics": (regular(250_000), "limit of 50,000"),
}


def cap_memory():
    resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))


def main():
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        job = Path(folder, "job.conf")
        for name, (text, limit) in CASES.items():
            job.write_text(text)
            started = time.monotonic()
            command = [sys.executable, "-m", "checkmill", "validate", "-j", job]
            process = subprocess.run(command, capture_output=True, text=True, preexec_fn=cap_memory, check=False)
            seconds = time.monotonic() - started
            is_refused = process.returncode == 2 and limit in process.stderr
            print(f"{name:34}{seconds:6.2f} s  {'refused' if is_refused else process.stderr[:100]}")
            missed |= seconds > MOST_SECONDS or not is_refused
    sys.exit(missed)


if __name__ == "__main__":
    main()
