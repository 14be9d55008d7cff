"""Who may ask the server, and what posted HOCON can reach."""

import builtins
import hmac
import io
import os
import re
import socket
from unittest.mock import Mock

import pytest

from checkmill.job import posted
from checkmill.job.tree import LARGEST
from checkmill.report.server import validation
from tests.support.dashboard import ROUTES, serving
from tests.support.project import JOB, SETTINGS

TOKEN = "0123456789abcdef:token"
JOB_ROUTE, SETTINGS_ROUTE = "/api/validation/job-config", "/api/validation/app-config"


def faults(answer):
    assert (answer.status_code, answer.json()["valid"]) == ((406, False) if answer.json()["faults"] else (200, True))
    return answer.json()["faults"]


@pytest.fixture
def in_this_process(monkeypatch):
    """Where a test can watch it, and pays for no new interpreter."""
    monkeypatch.setattr(validation, "found_in_child", lambda find, *given: find(*given))


def test_every_route_but_the_health_check_needs_the_token(settings, monkeypatch):
    compare = Mock(wraps=hmac.compare_digest)
    monkeypatch.setattr(hmac, "compare_digest", compare)
    with serving(settings, TOKEN) as client:
        assert {route for route in (*ROUTES, "/absent") if client.get(route).status_code != 401} == {"/healthz"}
        assert client.post(JOB_ROUTE, content=JOB).headers["www-authenticate"] == 'Basic realm="Checkmill"'
        for wrong in (
            TOKEN,
            "Bearer",
            f"Bearer {TOKEN[:-1]}",
            f"Bearer {TOKEN}x",
            "Basic !",
            b"Basic \xff",
            b"Bearer \xff",
        ):
            assert client.get("/metrics", headers={"Authorization": wrong}).status_code == 401
        assert client.get("/metrics", auth=(TOKEN, "")).status_code == 401
        assert client.get("/metrics", auth=("anyone", TOKEN)).status_code == 200
        # As from behind a proxy.
        assert (
            client.get("/", headers={"Authorization": f"bearer {TOKEN}", "Host": "dq.example.com"}).status_code == 200
        )
    assert {tuple(map(len, call.args)) for call in compare.call_args_list} == {(32, 32)}


def test_with_no_token_only_loopbacks_names_are_answered(client):
    def status(host):
        return client.get("/healthz", headers={"Host": host}).status_code

    assert {status(host) for host in ("localhost", "LOCALHOST:8081", "127.0.0.1:1", "[::1]:8081")} == {200}
    others = ("example.com", "localhost.example.com", "127.0.0.1.example.com:8081", "localhost:1@example.com", "")
    assert {status(host) for host in others} == {403}
    assert client.post(JOB_ROUTE, content=JOB, headers={"Sec-Fetch-Site": "cross-site"}).status_code == 403


def test_every_answer_has_the_security_headers(client):
    for answer in (client.get("/"), client.get("/absent"), client.get("/", headers={"Host": "example.com"})):
        policy = answer.headers["content-security-policy"]
        assert policy.startswith("default-src 'none'; ") and policy.endswith("frame-ancestors 'none'")
        assert "unsafe" not in policy and answer.headers["x-content-type-options"] == "nosniff"


def test_the_command_listens_on_loopback_unless_it_has_a_token(command, monkeypatch):
    create = Mock(side_effect=OSError(98, "Address already in use"))
    monkeypatch.setattr(socket, "create_server", create)
    for host in ("0.0.0.0", "::", "", "dq.example.com"):
        assert command("serve", "--host", host) == (
            2,
            "",
            f"error: other machines could reach '{host}', so it needs a token; set CHECKMILL_TOKEN\n",
        )
    for token in ("", "short"):
        assert "16 or more" in command("serve", "--token", token)[2]
    assert "does not exist" in command("serve", settings={"storage": {"dbType": "sqlite", "url": "absent.db"}})[2]
    assert not create.called and not os.path.exists("absent.db")  # noqa: PTH110
    assert command("serve") == (
        3,
        "",
        "error: Cannot listen on 127.0.0.1, port 8081: Address already in use; change --host or --port\n",
    )
    monkeypatch.setenv("CHECKMILL_TOKEN", TOKEN)
    command("serve", "--host", "0.0.0.0", "--port", "9")
    assert [call.args for call in create.call_args_list] == [(("127.0.0.1", 8081),), (("0.0.0.0", 9),)]


def test_posted_hocon_is_judged_as_validate_would(client):
    assert faults(client.post(JOB_ROUTE, content=JOB)) == faults(client.post(SETTINGS_ROUTE, content=SETTINGS)) == []
    assert faults(
        client.post(JOB_ROUTE, content=JOB.replace("metric: rows", "metric: row").replace("jobId: orders", ""))
    ) == [
        "the body: jobConfig.jobId: this key is required",
        "the body: jobConfig.checks.snapshot.greaterThan[0].metric: there is no metric 'row'; did you mean 'rows'?",
    ]


@pytest.mark.parametrize(("limit", "most"), [("_CPU_SECONDS", 1), ("_MEBIBYTES", 8)])
def test_a_body_that_costs_too_much_is_refused(client, monkeypatch, limit, most):
    monkeypatch.setattr(posted, limit, most)
    answer = client.post(JOB_ROUTE, content="a: " + "[" * 15_000_000)
    assert answer.status_code == 413
    assert re.fullmatch(
        rf"judging the body takes more than .* {most} .*; use `checkmill validate`", answer.json()["error"]
    )


def test_a_fault_of_a_body_is_named(client, in_this_process):
    for content, fault in (
        ("appConfig.enablers.errorDumpSize: many", "errorDumpSize: expected a whole number"),
        ("appConfig {\n a: ]", "the body, line 2"),
        ("", "there is no appConfig section"),
        (JOB, "it has jobConfig"),
        (b"\n\xff", "line 2: the file is not UTF-8"),
        ('appConfig {"\\ud800": 1}', "not valid Unicode"),
        ("appConfig: " + "[" * 5000, "limit of 100"),
        ("a0: 12345678\n" + "".join(f"a{n + 1}: ${{a{n}}}${{a{n}}}\n" for n in range(40)), "limit of 16 MiB"),
    ):
        assert fault in faults(client.post(SETTINGS_ROUTE, content=content))[0]


def test_extra_vars_count_as_set_wherever_they_stand(client, in_this_process):
    job = JOB.replace("0.9", "${least}").replace("orders.csv", '${root}"/"${referenceDate}"/"${before}')
    job += 'jobConfig.dateVariables: [{name: before, format: yyyy, offset: "-1d"}]'
    assert faults(client.post(f"{JOB_ROUTE}?extra-vars=root", content=job)) == [
        "the body, line 13: ${least} has no value; name it in extra-vars"
    ]
    for query in ("extra-vars=root,least", "extra-vars=root&extra-vars=least=0.5"):
        assert faults(client.post(f"{JOB_ROUTE}?{query}", content=job)) == []
    assert "expected a number" in faults(client.post(f"{JOB_ROUTE}?extra-vars=root,least=x", content=job))[0]
    assert (
        "'row'"
        in faults(
            client.post(f"{JOB_ROUTE}?extra-vars=root,least", content=job.replace("metric: rows", "metric: row"))
        )[0]
    )
    settings = "appConfig.storage {dbType: ${kind}, url: ${url}}"
    assert faults(client.post(f"{SETTINGS_ROUTE}?extra-vars=kind,url", content=settings)) == []
    for route in (JOB_ROUTE, SETTINGS_ROUTE):
        for query in ("extra-vars=a,,b", "extra-vars=a b", "extravars=a"):
            assert client.post(f"{route}?{query}", content=JOB).status_code == 400


@pytest.mark.parametrize("route", [JOB_ROUTE, SETTINGS_ROUTE])
def test_a_body_past_the_limit_is_refused_with_or_without_a_length(client, route):
    content = b"\xff" * LARGEST
    assert "not UTF-8" in faults(client.post(route, content=iter([content])))[0]
    for body in (content + b" ", iter([content, b" "])):
        answer = client.post(route, content=body)
        assert (answer.status_code, answer.json()) == (
            413,
            {"error": "the configuration is larger than the limit of 16 MiB"},
        )
    assert answer.request.headers["transfer-encoding"] == "chunked"


def test_posted_hocon_reaches_no_variable_of_the_server(client, in_this_process, monkeypatch):
    monkeypatch.setenv("PRIVATE_VALUE", "private!")
    monkeypatch.setenv("PRIVATE_LIST_0", "private!")
    for route, key in ((JOB_ROUTE, "jobConfig.jobId"), (SETTINGS_ROUTE, "appConfig.engine.name")):
        for value in (
            "${PRIVATE_VALUE}",
            "${PRIVATE_VALUES}",
            '"!"${?PRIVATE_VALUE}',
            "${PRIVATE_LIST[]}",
            "[{a: ${PRIVATE_VALUE}}]",
        ):
            found = str(faults(client.post(route, content=f"{key}: {value}")))
            assert found != "[]" and "private!" not in found and "did you mean 'PRIV" not in found
    assert "has no value" in faults(client.post(JOB_ROUTE, content="jobConfig.jobId: ${PRIVATE_VALUE}"))[0]


def test_posted_hocon_reaches_no_file(client, in_this_process, tmp_path, monkeypatch):
    private = tmp_path / "private" / "private.conf"
    private.parent.mkdir()
    private.write_text("jobConfig.jobId: ok\nappConfig {}")
    monkeypatch.chdir(tmp_path)
    touched = []
    for module, name in (
        (builtins, "open"),
        (io, "open"),
        *((os, each) for each in ("open", "stat", "lstat", "scandir", "listdir")),
    ):
        real = getattr(module, name)
        monkeypatch.setattr(
            module, name, lambda *given, real=real, **more: touched.append(str(given)) or real(*given, **more)
        )

    includes = [
        f'"{private}"',
        '"private/private"',
        f'required(file("{private}"))',
        'package("private", "private.conf")',
    ]
    for route in (JOB_ROUTE, SETTINGS_ROUTE):
        for include in includes:
            assert faults(client.post(route, content=f"include {include}")) == [
                "the body: an include cannot be followed here; put the included text in its place"
            ]
            assert faults(client.post(route, content=f"include {include}\n]"))
        for include in (f'url("file://{private}")', 'classpath("private/private.conf")'):
            assert faults(client.post(route, content=f"include {include}"))
    job = """jobConfig {
      jobId: paths
      connections.sqlite: [{id: db, url: FILE}]
      connections.h2: [{id: h2, url: FILE}]
      connections.mysql: [{id: my, url: "127.0.0.1/dq?sslMode=verify_ca&serverSslCert="FILE}]
      connections.kafka: [{id: bus, servers: ["127.0.0.1:1"], parameters: ["ssl.ca.location="FILE]}]
      connections.iceberg: [{id: lake, catalogName: c, catalogType: hadoop, warehouse: FILE}]
      schemas: [
        {id: avro, kind: avro, schema: FILE}
        {id: r, kind: registry, baseUrls: ["https://127.0.0.1:1"], schemaId: 1, properties: ["ssl.ca.location="FILE]}
      ]
      sources.file: [{id: a, kind: parquet, path: FILE}, {id: b, kind: avro, path: FILE, schema: avro}]
      sources.table: [{id: t, connection: db, table: t}]
      virtualSources: [{id: v, kind: filter, parentSources: [a], expr: ["1 = 1"], save: {kind: parquet, path: FILE}}]
      targets.results.file: {resultTypes: [checks], save: {kind: parquet, path: FILE}}
      targets.summary.email: {recipients: ["a@example.com"], templateFile: FILE}
    }"""
    settings = """appConfig {
      storage {dbType: mysql, url: "127.0.0.1/dq?sslMode=verify_ca&serverSslCert="FILE}
      engine.tempDirectory: FILE, streaming.checkpointDir: FILE
    }"""
    assert faults(client.post(JOB_ROUTE, content=job.replace("FILE", f'"{private}"'))) == []
    assert faults(client.post(SETTINGS_ROUTE, content=settings.replace("FILE", f'"{private}"'))) == []
    for zone in (private, f"../../..{private}"):
        assert faults(client.post(SETTINGS_ROUTE, content=f'appConfig.dateTimeOptions.timeZone: "{zone}"'))
    assert [each for each in touched if "private" in each] == []
    private.read_text()
    assert "private" in touched[-1]
