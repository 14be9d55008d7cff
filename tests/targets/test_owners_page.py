"""The examples of docs/owners.md, with its servers' addresses replaced by the tests' own."""

import json
import shlex

import jsonschema
import pytest
from ruamel.yaml import YAML

import checkmill
from checkmill.job.rules.schema import json_schema
from tests.support.web import TOKEN
from tests.test_docs import examples

PAGE = "docs/owners.md"
(RULES,), (SETTINGS, JOB) = examples(PAGE, "yaml"), examples(PAGE, "hocon")


def test_the_first_example_tells_the_owner(project, mail, mattermost, web, monkeypatch):
    monkeypatch.setenv("PAGER_URL", f"http://{web.address}/hunter2")
    monkeypatch.setenv("MATTERMOST_TOKEN", TOKEN)
    settings = SETTINGS.replace('"smtp.example.com", port: 587', f'"127.0.0.1", port: {mail.port}')
    project.write("app.conf", settings.replace("https://chat.example.com", f"http://{mattermost.address}"))
    project.write("shop.yml", RULES)
    project.write("orders.csv", "email,amount\n" + ",1\n" * 12 + "a,1\n" * 88)
    validate, run = (project.call(*shlex.split(line)[1:]) for line in examples(PAGE, "sh")[0].splitlines())
    assert (validate.returncode, "warning" in validate.stderr, run.returncode) == (0, False, 1)
    assert "hunter2" not in run.stdout + run.stderr
    (received,) = mail.mails
    assert (received.recipients, len(web.received), mattermost.posts) == (["ops@example.com"], 1, [])
    assert examples(PAGE, "text")[0] in received.text.replace("\r", "")


def test_the_job_file_tells_the_owner(job, project, mail):
    del job.config["checks"]
    project.write("orders.csv", "id,email\n1,\n")
    project.write("job.conf", json.dumps({"jobConfig": job.config}))
    project.write("more.conf", f"jobConfig {{\n{JOB}}}")
    checkmill.run(["job.conf", "more.conf"], job.settings, migrate=True)
    assert [(each.recipients, "metricErrors.tsv" in each.files) for each in mail.mails] == [(["ops@example.com"], True)]


def test_an_editor_takes_the_example_and_marks_a_slip():
    schema, read = json_schema(), YAML(typ="safe").load
    jsonschema.validate(read(RULES), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(read(RULES.replace("    warn:", "    warning:")), schema)
