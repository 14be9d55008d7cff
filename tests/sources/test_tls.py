"""A setting about TLS takes effect, or it is an error."""

import os
import ssl
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib import metadata
from pathlib import Path

import pytest
import trustme
from confluent_kafka import Producer

import checkmill
from checkmill.errors import DataError
from checkmill.sources.kafka.connection import client_settings
from checkmill.sources.kafka.creation import create_client
from checkmill.syntax.tls import about_tls
from tests.sources.test_table_types import through_sqlalchemy
from tests.storage.place import Place
from tests.support.databases import on_databases
from tests.support.servers import free_port
from tests.support.tables import contents

ONE = {"query": "select 1 as n"}


def failure(connections, source=ONE, **more):
    with pytest.raises(DataError) as caught:
        contents(connections, source, queries=True, **more)
    return str(caught.value)


def with_parameters(connections, *parameters):
    ((kind, (entry,)),) = connections.items()
    return {kind: [entry | {"parameters": list(parameters)}]}


@pytest.fixture(scope="module")
def authority():
    return trustme.CA()


def test_which_names_are_about_tls():
    about = ["sslfactory", "enabledTLSProtocols", "trustStore", "oracle.net.encryption_client", "security.providers"]
    others = ["classLoader", "trusted_connection", "characterEncoding", "s3.access-key-id", "accessLogin", "sasl.x"]
    assert about_tls([*about, *others]) == about


@pytest.mark.parametrize(
    ("kind", "parameters", "named"),
    [
        ("postgres", "?sslfactory=hunter2", "the parameter sslfactory"),
        ("postgres", "?password=a&hunter2ssl=b", "the parameter after password"),
        ("mssql", ";password=a;trustStore=b", "the parameter trustStore"),
        ("postgres", "?ssl=true&sslmode=prefer", "ssl=true"),
        ("mysql", "?sslMode=REQUIRED&trustCertificateKeyStoreUrl=hunter2", "the parameter trustCertificateKeyStoreUrl"),
        ("mysql", "?ssl=true", "the parameter ssl"),
        ("mysql", "?serverSslCert=hunter2", "serverSslCert"),
        ("mysql", "?sslMode=REQUIRED&verifyServerCertificate=true", "verifyServerCertificate"),
        ("mysql", "?useSSL=false&requireSSL=true", "useSSL or requireSSL"),
        ("mssql", ";encrypt=strict;trustServerCertificate=true", "trustServerCertificate"),
        ("mssql", ";encrypt=false;serverCertificate=hunter2", "serverCertificate"),
        ("mssql", ";trustServerCertificate=true;hostNameInCertificate=hunter2", "hostNameInCertificate"),
        ("oracle", "?wallet_location=hunter2", "wallet_location"),
        ("oracle", "?oracle.net.encryption_client=REQUIRED", "the parameter oracle.net.encryption_client"),
        ("oracle", "?protocol=TCPS", "the parameter protocol"),
        ("clickhouse", "?protocol=https", "the parameter protocol"),
        ("clickhouse", "?sslmode=strict", "sslmode or sslrootcert"),
        ("clickhouse", "?ssl=true&sslcert=hunter2", "the parameter sslcert"),
    ],
)
def test_a_source_and_a_store_refuse_what_they_cannot_honour(kind, parameters, named):
    url = f"127.0.0.1:{free_port()}/dq{parameters}"
    messages = [failure({kind: [{"id": "db", "url": url}]})]
    if kind != "clickhouse":
        with pytest.raises(checkmill.ConfigError) as caught:
            Place({"dbType": kind, "url": url}, None, None).open()
        messages.append(str(caught.value))
    assert [each for each in messages if f"{named} cannot be honoured" not in each or "hunter2" in each] == []


@pytest.mark.parametrize(
    ("kind", "parameters", "release", "remedy"),
    [
        ("mssql", ";encrypt=true;trustServerCertificate=true", "2.4.2", "pymssql enforces it from 2.4.3 on"),
        ("mysql", "?sslMode=REQUIRED", "1.1.2", "PyMySQL enforces it from 1.2 on"),
    ],
)
def test_a_driver_that_would_fall_back_to_clear_text_is_refused(kind, parameters, release, remedy, monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda _: release)
    assert remedy in failure({kind: [{"id": "db", "url": f"127.0.0.1:{free_port()}/dq{parameters}"}]})


@on_databases("mariadb")
def test_mysql_never_goes_on_without_the_tls_that_was_asked_for(database, authority, tmp_path):
    if database.sql("show variables like 'ssl_cert'")[0]["Value"]:
        pytest.skip("this server has TLS")
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for parameter in ("sslMode=REQUIRED", "useSSL=true", "requireSSL=true", "verifyServerCertificate=true"):
        assert "SSL is required" in failure(with_parameters(database.connections, parameter))
    by_url = through_sqlalchemy(database)
    assert "SSL is required" in failure(with_parameters(by_url, f"ssl_ca={tmp_path}/ca.pem"))
    assert "'ssl_mode'" in failure(with_parameters(by_url, "ssl_mode=VERIFY_IDENTITY"))
    assert "sslMode cannot be honoured" in failure(database.connections, ONE | {"options": ["sslMode=REQUIRED"]})


@on_databases("postgres")
def test_postgres_requires_and_verifies_as_it_is_asked_to(database, authority, tmp_path):
    def alter(*changes):
        with database.connect() as connection:
            connection.autocommit = True
            for change in changes:
                connection.execute(f"alter system {change}")
            connection.execute("select pg_reload_conf()")

    for connections in (database.connections, through_sqlalchemy(database)):
        assert "does not support SSL" in failure(with_parameters(connections, "sslmode=require"))

    folder = Path(database.sql("show data_directory")[0]["data_directory"])
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(folder / "both.pem")
    os.chown(folder / "both.pem", folder.stat().st_uid, folder.stat().st_gid)
    (folder / "both.pem").chmod(0o600)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trustme.CA().cert_pem.write_to_path(tmp_path / "other.pem")
    alter("set ssl_cert_file = 'both.pem'", "set ssl_key_file = 'both.pem'", "set ssl = on")
    try:
        while database.sql("show ssl") != [{"ssl": "on"}]:
            pass
        own = {"query": "select ssl from pg_stat_ssl where pid = pg_backend_pid()"}
        verified = with_parameters(database.connections, "ssl=true", f"sslrootcert={tmp_path}/ca.pem")
        assert contents(verified, own, queries=True) == {"ssl": ("boolean", "true")}
        stranger = with_parameters(database.connections, "ssl=true", f"sslrootcert={tmp_path}/other.pem")
        assert "certificate verify failed" in failure(stranger)
    finally:
        alter("reset ssl")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (["security.protocol=SSL", "ssl.enabled.protocols=TLSv1.3"], "ssl.enabled.protocols"),
        (["security.protocol=SSL", "ssl.keystore.type=JKS"], "ssl.keystore.type"),
        (["security.protocl=SSL"], "security.protocl"),
        (["ssl.ca.location=ca.pem"], "ssl.ca.location"),
    ],
)
def test_kafka_refuses_what_it_cannot_honour(settings, named):
    given = client_settings(settings)
    with pytest.raises(ValueError, match=f"^{named} cannot be honoured"):
        create_client(Producer, given, given, pytest.fail)


def test_kafka_takes_javas_names_for_the_formats_that_it_reads():
    given = client_settings(["security.protocol=SSL", "ssl.truststore.type=PEM", "ssl.keystore.type=PEM", "a.b=c"])
    unknown = []
    create_client(Producer, given, given, unknown.append)
    assert unknown == ["a.b"]


def test_an_iceberg_catalog_trusts_the_certificates_that_it_is_given(authority, tmp_path, monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if "config" in self.path else 404)
            self.end_headers()
            self.wfile.write(b'{"defaults": {}, "overrides": {}}')

        def log_message(self, *_):
            pass

    def read(uri, *parameters):
        entry = {"id": "db", "catalogName": "c", "catalogType": "rest", "catalogUri": uri, "parameters": parameters}
        return failure({"iceberg": [entry]}, {"table": "t"}, section="iceberg")

    context, bundle = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH), f"ssl.cabundle={tmp_path}/ca.pem"
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):
        monkeypatch.delenv(name, raising=False)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        place = f"127.0.0.1:{server.server_port}"
        try:
            assert "CERTIFICATE_VERIFY_FAILED" in read(f"https://{place}")
            assert "it has no table default.t" in read(f"https://{place}", bundle)
            assert "ssl.cabundle cannot be honoured" in read(f"http://{place}", bundle)
            assert "use.SSL cannot be honoured" in read(f"https://{place}", "hive.metastore.use.SSL=true")
            monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "other.pem"))
            assert "is set, and wins" in read(f"https://{place}", bundle)
        finally:
            server.shutdown()
