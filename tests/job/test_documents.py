"""HOCON: encodings, merging, substitutions and limits."""

import pytest

import checkmill
from checkmill.job.documents import Document
from checkmill.job.loading import load
from checkmill.secrets import masked


def description(project, text, variables=None, before="jobConfig.jobId: test"):
    project.write("first.conf", before)
    project.write("job.conf", text)
    setup = load(["first.conf", "job.conf"], {}, "2026-01-31", variables or {})
    return setup.job.config.get("jobDescription")


def faults(project, text):
    with pytest.raises(checkmill.ConfigError) as raised:
        description(project, text)
    return list(raised.value.faults)


def test_a_bom_and_crlf_are_read(project):
    assert description(project, '\ufeffjobConfig {\r\n  jobDescription: "Ёж \\ud83d\\ude00"\r\n}\r\n') == "Ёж 😀"


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-32"])
def test_what_powershell_and_notepad_save_is_read(project, encoding):
    (project.path / "job.conf").write_bytes("jobConfig {\r\n  jobDescription: Ёж\r\n}".encode(encoding))
    assert Document("job.conf", "jobConfig").resolve({}) == {"jobDescription": "Ёж"}


def test_bare_carriage_returns_end_lines(project):
    assert description(project, "# note\rjobConfig.jobDescription: read\r") == "read"


def test_another_encoding_is_named(project):
    (project.path / "job.conf").write_bytes("\n# café".encode("latin-1"))
    with pytest.raises(checkmill.ConfigError, match=r"job\.conf, line 2: the file is not UTF-8"):
        load("job.conf", {}, None, {})


def test_a_later_file_wins_even_inside_a_substitution(project):
    assert (
        description(project, "who: late", before="who: early, jobConfig {jobId: a, jobDescription: ${who}}") == "late"
    )


def test_a_later_file_can_append_and_unset(project):
    project.write("a.conf", 'jobConfig {jobId: a, jobDescription: old, jobMetadata: ["a=1"]}')
    project.write("b.conf", 'jobConfig {jobDescription: null, jobMetadata += "b=2"}')
    assert load(["a.conf", "b.conf"], {}, None, {}).job.config == {"jobId": "a", "jobMetadata": ["a=1", "b=2"]}


def test_the_order_of_substitutions(project, monkeypatch, caplog):
    for name in ("a", "referenceDate", "c", "d"):
        monkeypatch.setenv(name, "environment")
    text = "a: file, jobConfig.jobDescription: ${a} ${referenceDate} ${c} ${d}${?absent}"
    variables = dict.fromkeys(("a", "referenceDate", "c"), "option")
    assert description(project, text, variables) == "file 2026-01-31T00:00:00.000 option environment"
    assert caplog.messages == ["job.conf: the key 'a' hides the variable of the same name"]


def test_a_key_can_be_the_default_of_a_variable(project, caplog):
    text = "a: default, a: ${?given}, jobConfig.jobDescription: ${a}"
    assert [description(project, text, each) for each in ({}, {"given": "option"})] == ["default", "option"]
    assert caplog.messages == []


def test_a_variable_is_data(project):
    value = '"}\ninclude "x" ${HOME} # \\n'
    assert description(project, "jobConfig.jobDescription: ${v}", {"v": value}) == value


def test_every_variable_without_a_value_is_listed_once(project):
    text = "jobConfig.jobId: ${first}\njobConfig.jobDescription: ${referenceDat}\njobConfig.odd: 1"
    assert [fault.split(";")[0] for fault in faults(project, text)] == [
        "job.conf, line 1: ${first} has no value",
        "job.conf, line 2: ${referenceDat} has no value",
        "job.conf: jobConfig.odd: unknown key 'odd'",
    ]


def test_a_fault_names_the_file_that_holds_it(project):
    with pytest.raises(checkmill.ConfigError, match=r"^first\.conf: jobConfig\.jobId"):
        description(project, "jobConfig.jobDescription: ${?x}", before='jobConfig.jobId: "a b"')


def test_bad_syntax_names_the_included_file_and_line(project):
    project.write("part.conf", "a: 1\nb: [1,,]\n")
    assert "part.conf, line 2" in faults(project, 'include "part.conf"')[0]


def test_a_number_keeps_its_spelling_as_text(project):
    project.write("orders.csv", "id,email\n1,1.50\n2,007\n3,true\n4,1.5\n")
    project.edit("job.conf", "regexMatch", "stringInDomain")
    project.edit("job.conf", 'params.regex: ".+@.+"', "params.domain: [1.50, 007, true]")
    assert checkmill.run("job.conf", {}).metrics["emails"].result == 3


def doubling(first, step):
    lines = [f"v{number + 1}: {step.replace('#', f'${{v{number}}}')}" for number in range(60)]
    return "\n".join([f"v0: {first}", *lines, "jobConfig.jobMetadata: ${v60}"])


@pytest.mark.parametrize(
    ("make", "limit"),
    [
        (lambda: "#" * (16 * 2**20 + 1), "16 MiB"),
        (lambda: doubling("text", "##"), "16 MiB"),
        (lambda: doubling("[1]", "# #"), "16 MiB"),
        (lambda: doubling("[1]", "[#, #]"), "16 MiB"),
        (lambda: doubling("{a: 1}", "{a: #, b: #}"), "16 MiB"),
        (lambda: "jobConfig.jobMetadata: " + "[" * 101 + "]" * 101, "limit of 100"),
        (lambda: "jobConfig.jobMetadata: " + "[" * 5000 + "]" * 5000, "limit of 100"),
        (lambda: "\n".join(f"v{n}: ${{v{n + 1}}}" for n in range(3000, 0, -1)), "limit of 100"),
        (lambda: "a." * 5000 + "a: 1", "limit of 100"),
        (lambda: '{"jobConfig": {"jobMetadata": ' + "[" * 101 + "]" * 101 + "}}", "limit of 100"),
        (lambda: '{"a": ' * 5000 + "1" + "}" * 5000, "limit of 100"),
        (lambda: 'jobConfig {jobId: a, metrics.composed: [{id: m, formula: "' + "-" * 5000 + '1"}]}', "limit of 100"),
    ],
)
def test_limits(project, make, limit):
    (fault,) = faults(project, make())
    assert limit in fault


def test_the_limit_on_metrics_and_checks():
    job = {"jobId": "big", "metrics": {"composed": [{"id": f"m{n}", "formula": "1"} for n in range(50_001)]}}
    with pytest.raises(checkmill.ConfigError, match="limit of 50,000"):
        load(job, {}, None, {})


@pytest.mark.parametrize(
    "text",
    [
        "appConfig.storage {dbType: sqlite, url: a, password: hunter2@x}",
        "appConfig.storage {dbType: sqlite, url: a, password: [hunter2], pasword: hunter2}",
        'appConfig.storage: "postgres://me:hunter2@host/db"',
        'appConfig.defaultSparkOptions: "fs.s3a.secret.key=hunter2"',
        'appConfig.defaultSparkOptions: ["hunter2"]',
    ],
)
def test_a_fault_never_quotes_a_secret(project, text):
    project.write("app.conf", text)
    with pytest.raises(checkmill.ConfigError) as raised:
        load("job.conf", "app.conf", None, {})
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(("key", "warned"), [("checks", True), ("jobconfig", True), ("defaults", False)])
def test_a_section_outside_the_root_gives_a_warning(project, caplog, key, warned):
    description(project, f"{key}.snapshot: {{}}")
    assert (f"'{key}' stands outside jobConfig" in caplog.text) == warned


@pytest.mark.parametrize(
    "entry",
    [
        "webhook=https://hooks.example.com/hunter2",
        "conn=host=h password=hunter2 user=u",
        "db password=hunter2",
        "key.passphrase=hunter2",
        "fs.azure.account.key.shop.dfs.example.com=hunter2",
        "conn=AccountName=shop;AccountKey=hunter2",
        "url=mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhunter2",
        "url=jdbc:oracle:thin:scott/hunter2@h:1521/x",
        "pg=postgres://u:hunter2 @/#@h/db",
    ],
)
def test_secrets_in_metadata_are_masked(entry):
    assert "hunter2" not in str(checkmill.run({"jobId": "a", "jobMetadata": [entry]}, {}).job_state)


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("db://me@example.com:hunter2@host/a", "db://me@example.com:***@host/a"),
        ("db://me:2024/hunter2@host/a", "db://me:***@host/a"),
        ("db://me:2024 hunter2@host/a", "db://me:***@host/a"),
        ("host:1/a;password={a;}}hunter2};ssl=true", "host:1/a;password=***;ssl=true"),
        ("db://me@host:5432/a", "db://me@host:5432/a"),
    ],
)
def test_passwords_of_any_spelling_are_masked_in_a_url(url, shown):
    assert masked({"url": url}) == {"url": shown}
