"""The examples of docs/dashboard.md, and the real `serve` command."""

import shlex
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

from checkmill.report.server.guard import SHORTEST_TOKEN
from tests.support.dashboard import serve_command
from tests.support.project import JOB
from tests.test_docs import examples


def test_every_example_works(command):
    Path("job.conf").write_text(JOB)
    lines = [shlex.split(line) for block in examples("docs/dashboard.md", "sh") for line in block.splitlines()]
    lines = [line for line in lines if "flights" not in line]  # test_groups.py runs those
    commands = [[word.replace("application", "app") for word in line[1:]] for line in lines if line[0] == "checkmill"]
    (serve,) = (each for each in commands if each[0] == "serve")
    assert [command(*each)[::2] for each in commands if each is not serve] == [(0, "")] * 5
    assert Path("january.html").exists()

    token = "t" * SHORTEST_TOKEN
    with serve_command(*serve[1:], "--token", token, stderr=subprocess.PIPE) as (client, process):
        assert client.get("/").status_code == 401
        client.auth = ("", token)
        for _, *options, url in (line for line in lines if line[0] == "curl"):
            route = "?".join(urlsplit(url)[2:4])
            answer = client.post(route, content=Path(options[1][1:]).read_bytes()) if options else client.get(route)
            assert answer.status_code == 200, answer.text
        process.terminate()
        assert process.wait(60) == 143
        assert process.stderr.read().startswith("Stopped by SIGTERM")
