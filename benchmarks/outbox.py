"""Show that a run costs about the same however many messages wait, and that flushing them is linear."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from benchmarks.storage import on_postgres, opened, postgres
from checkmill.storage.ledger import Ledger
from tests.support.web import Web

FEW, MANY, FLUSHED, REPEATS = 10, 1000, (500, 1000, 4000), 5
BUSY = (429, {"Retry-After": "3600"})  # longer than a run waits, so that no pause hides the work


class Cost(NamedTuple):
    seconds: float
    processor_seconds: float
    megabytes: float


class Project:
    """An hourly job whose check fails, and whose alert goes to a webhook."""

    def __init__(self, folder, storage, web):
        self._folder, self._storage, self._web = folder, storage, web
        job = {
            "jobId": "orders",
            "sources": {"file": [{"id": "t", "kind": "delimited", "path": "orders.csv", "header": True}]},
            "metrics": {"regular": {"nullValues": [{"id": "no_email", "source": "t", "columns": ["email"]}]}},
            "checks": {"snapshot": {"equalTo": [{"id": "emails_present", "metric": "no_email", "threshold": 0}]}},
            "targets": {"checkAlerts": {"webhook": [{"id": "tickets", "url": f"http://{web.address}/"}]}},
        }
        (folder / "orders.csv").write_text("id,email\n1,\n")
        (folder / "job.conf").write_text(json.dumps({"jobConfig": job}))
        (folder / "app.conf").write_text(json.dumps({"appConfig": {"storage": storage}}))
        self._command(BUSY, 1, "run", "-m")
        with opened(storage) as store:
            (self._message,) = store.ledger("orders").messages
            self._body = store.message_body("orders", self._message.id)

    def run(self, waiting, answer):
        self._fill(waiting)
        return self._command(answer, 1, "run")

    def flush(self, waiting):
        self._fill(waiting)
        self._web.received.clear()
        cost = self._command(None, 0, "outbox", "flush")
        assert len({headers["Idempotency-Key"] for _, headers, _ in self._web.received}) == waiting
        assert len(self._web.received) == waiting
        return cost

    def _fill(self, count):
        ledger, now = Ledger(), datetime.now(UTC)
        for hours in range(count, 0, -1):
            message = replace(self._message, id=os.urandom(16).hex(), created=now - timedelta(hours=hours))
            ledger = ledger.with_message(message, self._body)
        with opened(self._storage) as store:
            store.change_ledger("orders", lambda _: ledger)

    def _command(self, answer, code, *arguments):
        self._web.always = answer
        command = [sys.executable, "-m", "checkmill", *arguments, "-a", "app.conf", "-j", "job.conf"]
        started = time.perf_counter()
        with subprocess.Popen(command, cwd=self._folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as child:
            _, status, used = os.wait4(child.pid, 0)
        assert os.waitstatus_to_exitcode(status) == code
        return Cost(time.perf_counter() - started, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def waiting(name, project, answer, repeats):
    # In turns, so that both feel the same load on the machine.
    pairs = [(project.run(FEW, answer), project.run(MANY, answer)) for _ in range(repeats)]
    few, many = map(median, zip(*pairs, strict=True))
    ratio, processor_ratio = many.seconds / few.seconds, many.processor_seconds / few.processor_seconds
    print(
        f"{name}: {few.seconds:.2f} s with {FEW} waiting, {many.seconds:.2f} s with {MANY:,}: {ratio:.2f} times, "
        f"and {processor_ratio:.2f} times the processor time"
    )
    return max(ratio, processor_ratio) <= 1.5


def flushing(name, project):
    start = median(project.flush(1) for _ in range(3)).seconds
    costs = {count: project.flush(count) for count in FLUSHED}
    each = {count: (cost.seconds - start) / count for count, cost in costs.items()}
    for count, cost in costs.items():
        print(
            f"{name}: {count:,} flushed in {cost.seconds:.1f} s and {cost.megabytes:.0f} MB, "
            f"{each[count] * 1000:.1f} ms each after the first"
        )
    return each[max(FLUSHED)] <= 1.5 * each[min(FLUSHED)]


def main():
    met = []
    with tempfile.TemporaryDirectory() as root, postgres() as port, Web().serving() as web:
        stores = {
            "SQLite": {"dbType": "sqlite", "url": f"{root}/results.db"},
            "PostgreSQL": on_postgres(port, "outbox"),
            "Files": {"dbType": "file", "url": f"{root}/results"},
        }
        for name, storage in stores.items():
            project = Project(Path(tempfile.mkdtemp(dir=root)), storage, web)
            met += [waiting(f"{name}, 429", project, BUSY, REPEATS), waiting(f"{name}, 503", project, 503, 3)]
            met.append(flushing(name, project))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
