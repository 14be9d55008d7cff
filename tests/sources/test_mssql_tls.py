"""What the real driver does on the wire, against a server that goes as far as the login."""

import os
from concurrent.futures import ThreadPoolExecutor

import pytest
import trustme

import checkmill
from checkmill.errors import DataError
from tests.storage.place import Place
from tests.support.tables import contents
from tests.support.tds import REFUSAL, sql_server

AUTHORITY = trustme.CA()
CERTIFICATES = {name: AUTHORITY.issue_cert(name) for name in ("localhost", "db.example")}
CHECKING = [("strict", "strict"), ("tls", "true")]
ENCRYPTED = [(True, "localhost")]


@pytest.fixture(autouse=True)
def _files(project, monkeypatch):
    AUTHORITY.cert_pem.write_to_path("our #1.pem")
    trustme.CA().cert_pem.write_to_path("other.pem")
    monkeypatch.setenv("SSL_CERT_FILE", "other.pem")


def refusal(port, parameters):
    url = f"localhost:{port};{parameters}" if port else f"localhost;{parameters}"
    storage = {"dbType": "mssql", "url": url, "username": "dq", "password": "hunter2"}
    with pytest.raises(checkmill.StorageError) as caught:
        Place(storage, None, None).open().verify()
    return str(caught.value)


def logins(mode, parameters, name="localhost"):
    with sql_server(mode, CERTIFICATES[name]) as server:
        message = refusal(server.port, parameters)
    assert (REFUSAL in message) == bool(server.logins)
    return server.logins


@pytest.mark.parametrize(("mode", "encrypt"), CHECKING)
@pytest.mark.parametrize(
    ("name", "parameters", "expected"),
    [
        ("localhost", "serverCertificate=our #1.pem", ENCRYPTED),
        ("localhost", "serverCertificate=other.pem", []),
        ("localhost", "serverCertificate=job.conf", []),
        ("localhost", "trustServerCertificate=false", []),
        ("db.example", "serverCertificate=our #1.pem", []),
        ("db.example", "serverCertificate=our #1.pem;hostNameInCertificate=db.example", ENCRYPTED),
        ("localhost", "serverCertificate=our #1.pem;hostNameInCertificate=db.example", []),
    ],
)
def test_the_login_goes_only_to_a_server_whose_certificate_is_right(mode, encrypt, name, parameters, expected):
    assert logins(mode, f"encrypt={encrypt};{parameters}", name) == expected


@pytest.mark.parametrize(
    ("mode", "parameters", "expected"),
    [
        ("tls", "encrypt=strict;serverCertificate=our #1.pem", []),
        ("clear", "encrypt=strict;serverCertificate=our #1.pem", []),
        ("clear", "encrypt=true;serverCertificate=our #1.pem", []),
        ("clear", "encrypt=true;trustServerCertificate=true", []),
        ("tls", "encrypt=true;trustServerCertificate=true", ENCRYPTED),
        ("clear", "encrypt=false", [(False, "localhost")]),
    ],
)
def test_it_never_settles_for_less_than_was_asked(mode, parameters, expected):
    assert logins(mode, parameters) == expected


@pytest.mark.parametrize(("mode", "encrypt"), CHECKING)
def test_a_source_trusts_the_systems_authorities(mode, encrypt, monkeypatch):
    monkeypatch.setenv("SSL_CERT_FILE", "our #1.pem")
    with sql_server(mode, CERTIFICATES["localhost"]) as server, pytest.raises(DataError, match=REFUSAL):
        entry = {"id": "db", "url": f"localhost:{server.port};encrypt={encrypt}", "username": "dq", "password": "x1"}
        contents({"mssql": [entry]}, {"table": "t"})
    assert server.logins == ENCRYPTED


def test_the_users_own_settings_weaken_nothing_and_stay_theirs(project, monkeypatch):
    monkeypatch.setenv("FREETDSCONF", "own.conf")
    with sql_server("clear", CERTIFICATES["localhost"]) as server:
        sections = ("global", "localhost", f"localhost:{server.port}")
        project.write("own.conf", "".join(f"[{name}]\nhost = localhost\nencryption = off\n" for name in sections))
        refusal(server.port, "encrypt=true")
    assert (server.logins, os.environ["FREETDSCONF"]) == ([], "own.conf")


def test_nor_does_their_section_for_a_named_instance(project, monkeypatch):
    monkeypatch.setenv("FREETDSCONF", "own.conf")
    for mode, expected in (("clear", []), ("tls", [(True, "localhost.")])):
        with sql_server(mode, CERTIFICATES["localhost"]) as server:
            # The server's port stands in for the service that would be asked for it.
            project.write("own.conf", f"[localhost\\two]\nhost = localhost\nport = {server.port}\n")
            monkeypatch.setenv("TDSPORT", str(server.port))
            refusal(None, "instanceName=two;serverCertificate=our #1.pem")
        assert server.logins == expected


@pytest.mark.parametrize("parameters", ["trustServerCertificate=true", "serverCertificate=our #1.pem"])
def test_a_protocol_from_before_tls_is_overruled_or_refused(parameters, project, monkeypatch):
    project.write("own.conf", "[global]\ntds version = 7.0\n")
    monkeypatch.setenv("FREETDSCONF", "own.conf")
    assert (logins("tls", parameters), logins("clear", parameters)) == (ENCRYPTED, [])
    monkeypatch.setenv("TDSVER", "7.3")
    assert logins("tls", parameters) == ENCRYPTED
    monkeypatch.setenv("TDSVER", "7.0")
    with pytest.raises(checkmill.ConfigError, match="TDSVER names a protocol without it"):
        logins("tls", parameters)


def test_connections_that_open_at_once_each_have_their_own_checks():
    files = ["our #1.pem", "other.pem"] * 4
    with sql_server("strict", CERTIFICATES["localhost"]) as server, ThreadPoolExecutor(8) as pool:
        messages = pool.map(lambda file: refusal(server.port, f"encrypt=strict;serverCertificate={file}"), files)
        assert [REFUSAL in each for each in messages] == [True, False] * 4
    assert "FREETDSCONF" not in os.environ


def test_a_failure_says_what_to_look_at():
    with sql_server("strict", CERTIFICATES["localhost"]) as server:
        assert "that its certificate is trusted: serverCertificate" in refusal(server.port, "encrypt=strict")
        assert "or demand encrypt=strict" in refusal(server.port, "encrypt=false")
        assert "absent.pem cannot be read" in refusal(server.port, "serverCertificate=absent.pem")
