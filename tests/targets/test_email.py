import pytest
import trustme

from tests.support.mail import PASSWORD

pytestmark = pytest.mark.filterwarnings("ignore:Requiring AUTH while not requiring TLS")

SECURITY = {"none": {}, "starttls": {"tlsEnabled": True}, "implicit": {"sslOnConnect": True}}


@pytest.fixture
def authority(project, monkeypatch):
    trusted = trustme.CA()
    trusted.cert_pem.write_to_path(project.path / "ca.pem")
    monkeypatch.setenv("SSL_CERT_FILE", str(project.path / "ca.pem"))
    return trusted


@pytest.mark.parametrize("password", [PASSWORD, "пароль"])
@pytest.mark.parametrize("security", SECURITY)
def test_mail_with_a_login(job, mail_server, authority, security, password):
    job.settings |= mail_server.settings(username="dq", password=password, **SECURITY[security])
    job.alert("email", recipients=["a@example.com", "b@example.com"])
    with mail_server.serving(security, security != "none" and authority.issue_cert("127.0.0.1"), password):
        assert [each.error for each in job.run().deliveries] == [None, None]
    (mail,) = mail_server.mails
    assert mail.recipients == ["a@example.com", "b@example.com"]
    assert (mail["From"].addresses[0].display_name, mail["To"]) == ("Кач, DQ", "a@example.com, b@example.com")
    assert mail["Subject"] == "[Checkmill] my_orders: emails_present failed on 2026-01-01"
    assert mail.text.replace("\r", "").startswith(
        "my_orders: emails_present failed\n\nReference date 2026-01-01\n\n"
        "Failed: emails_present\nno_email is 1; expected exactly 0.\n"
        "no_email has 1 row in error. Expected email not to be null.\nNew: failing since 2026-01-01.\n"
    )
    assert [row["checkId"] for row in job.tsv(mail.files["failedChecks.tsv"])] == ["emails_present"]


@pytest.mark.parametrize(
    ("security", "fault", "message"),
    [
        ("starttls", "password", "refused the login"),
        ("starttls", "authority", "certificate that is not trusted"),
        ("implicit", "name", "certificate that is not trusted"),
        ("starttls", "no TLS", "STARTTLS extension not supported"),
    ],
)
def test_a_bad_certificate_or_password_leaves_the_mail_waiting(job, mail_server, authority, security, fault, message):
    job.settings |= mail_server.settings(username="dq", password=PASSWORD, **SECURITY[security])
    job.alert("email", recipients=["a@example.com"])
    issuer = trustme.CA() if fault == "authority" else authority
    certificate = fault != "no TLS" and issuer.issue_cert("other.example.com" if fault == "name" else "127.0.0.1")
    with mail_server.serving(security, certificate, "another" if fault == "password" else PASSWORD):
        process = job.command("run", "-m", "-v", "debug")
    assert (process.returncode, message in process.stderr, mail_server.mails) == (4, True, [])
    assert "waiting: a@example.com" in job.command("outbox", "list").stdout
    assert "hunter2" not in str(job.project.history())


@pytest.mark.parametrize(
    ("own_name", "greeting"),
    [
        ("worker-1.example.com", "worker-1.example.com"),
        *((name, "[127.0.0.1]") for name in ("3f9c2a1b7d4e", "my_box.local", "кач.example", "10.0.0.7")),
    ],
)
def test_the_greeting_is_a_whole_name_or_an_address(job, mail, monkeypatch, own_name, greeting):
    monkeypatch.setattr("socket.gethostname", lambda: own_name)
    job.alert("email", recipients=["a@example.com"])
    assert [each.error for each in job.run().deliveries] == [None]
    assert [each.greeting for each in mail.mails] == [greeting]


def test_each_recipient_has_its_own_fate(job, mail, impatient):
    job.alert("email", recipients=["gone@example.com", "busy@example.com", "fine@example.com"])
    mail.refusals = {"gone@example.com": "550 no such user", "busy@example.com": "451 try later"}
    assert [(bool(each.error), each.is_waiting) for each in job.run().deliveries] == [
        (True, False),
        (True, True),
        (False, False),
    ]
    mail.refusals = {}
    assert job.command("outbox", "flush").returncode == 4
    assert "dead: gone@example.com: the mail server" in job.command("outbox", "list").stdout
    assert job.command("outbox", "retry").stdout == "Revived 1 message.\n"
    assert job.command("outbox", "flush").returncode == 0
    assert [each.recipients for each in mail.mails] == [
        ["fine@example.com"],
        ["busy@example.com"],
        ["gone@example.com"],
    ]
    assert len({each["Message-ID"] for each in mail.mails}) == 1


def test_templates(job, mail, project):
    project.write(
        "body.html",
        "<p>{{ jobStatus }} {{listFailedChecks}}</p>{{#failedChecks}}<i>{{id}}: {{isCritical}}</i>{{/failedChecks}}",
    )
    subject = "{{ jobId }}: {{ numFailedChecks }} & {{ jobDescription }}"
    job.config["jobDescription"] = "a\r\nBcc: spy@example.com =?utf-8?q?=0D=0ABcc:_spy@example.com?="
    job.alert("email", recipients=["a@example.com"], templateFile="body.html", subjectTemplate=subject)
    job.target("summary", "email", recipients=["a@example.com"], template="{{numMetrics}}", templateFile="absent")
    job.run()
    alert, summary = mail.mails
    assert alert.html.strip() == "<p>Failure [&quot;emails_present&quot;]</p><i>emails_present: false</i>"
    assert alert["Subject"].strip().startswith("my_orders: 1 & a Bcc: spy@example.com")
    assert (alert["Bcc"], alert.recipients) == (None, ["a@example.com"])
    assert (summary.text.strip(), summary.files) == ("1", {})


@pytest.mark.parametrize(
    ("security", "keys", "is_sent"),
    [("starttls", {}, True), ("none", {}, False), ("none", {"tlsEnabled": False}, True)],
)
def test_a_password_goes_to_another_machine_in_clear_only_if_asked(
    job, mail_server, authority, monkeypatch, security, keys, is_sent
):
    monkeypatch.setattr("checkmill.targets.clients.smtp._is_local", lambda smtp: False)
    job.settings |= mail_server.settings(username="dq", password=PASSWORD, **keys)
    job.alert("email", recipients=["a@example.com"])
    with mail_server.serving(security, security != "none" and authority.issue_cert("127.0.0.1"), PASSWORD):
        (delivery,) = job.run().deliveries
    assert (len(mail_server.mails), "set email.tlsEnabled: false" in (delivery.error or "")) == (is_sent, not is_sent)
