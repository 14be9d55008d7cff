"""Logins, rights and key stores. What needs a handshake runs only on a real broker."""

from contextlib import closing
from pathlib import Path

import pytest
import trustme
from confluent_kafka import KafkaException, Producer
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from checkmill.sources.kafka import creation
from checkmill.sources.kafka.connection import client_settings, untranslatable
from checkmill.sources.kafka.creation import create_client
from tests.sources.test_kafka import job, values
from tests.support.kafka import REAL, RealCluster, variable
from tests.support.records import content_of, failure_of, faults_of

pytestmark = [pytest.mark.usefixtures("project"), pytest.mark.xdist_group("kafka-sources")]

NOWHERE = ["127.0.0.1:1"]
FORMS = ["file", "encrypted file", "pkcs12", "lines", "spaces", "nothing", "escapes"]


@pytest.fixture(scope="module")
def real():
    with closing(RealCluster()) as cluster:
        yield cluster


def stores(form, authority, certificate, key):
    """Java's settings for these PEM texts."""
    Path("ca.pem").write_text(authority)
    settings = ["security.protocol=SSL", "ssl.truststore.type=PEM"]
    if between := {"lines": ["\n"], "spaces": [" "], "nothing": [""], "escapes": ["\\n"]}.get(form):
        texts = {"truststore.certificates": authority, "keystore.certificate.chain": certificate, "keystore.key": key}
        inline = [f"ssl.{name}=" + text.replace("\n", *between) for name, text in texts.items()]
        return [*settings, "ssl.keystore.type=PEM", *inline]
    settings += ["ssl.truststore.location=ca.pem", "ssl.keystore.location=store"]
    private = serialization.load_pem_private_key(key.encode(), None)
    locked = serialization.BestAvailableEncryption(b"hush")
    if form == "pkcs12":
        public = x509.load_pem_x509_certificate(certificate.encode())
        Path("store").write_bytes(pkcs12.serialize_key_and_certificates(b"dq", private, public, None, locked))
        return [*settings, "ssl.keystore.type=PKCS12", "ssl.keystore.password=hush"]
    if form == "encrypted file":
        key = private.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, locked).decode()
        settings.append("ssl.key.password=hush")
    Path("store").write_text(key + certificate)
    return [*settings, "ssl.keystore.type=PEM"]


@pytest.mark.parametrize("form", FORMS)
def test_the_client_loads_each_form_of_key_store(form):
    authority = trustme.CA()
    own = authority.issue_cert("dq")
    trusted = trustme.CA().cert_pem.bytes() + authority.cert_pem.bytes()
    texts = trusted, own.cert_chain_pems[0].bytes(), own.private_key_pem.bytes()
    settings = stores(form, *map(bytes.decode, texts))
    assert faults_of(job(NOWHERE, "t", parameters=settings)) == ""
    given = client_settings(settings)
    assert isinstance(create_client(Producer, given, given, pytest.fail), Producer)
    assert given.get("ssl.ca.pem", trusted.decode()).split() == trusted.decode().split()


@pytest.mark.parametrize("form", FORMS)
def test_a_broker_takes_each_form_of_key_store(real, form):
    server, folder = variable(f"{REAL}_TLS"), Path(variable(f"{REAL}_CERTS"))
    name = form.replace(" ", ".")
    real.write(name, ["a"])
    real.login(name, "READ")
    settings = stores(form, *((folder / each).read_text() for each in ("ca.pem", "client.pem", "client.key")))
    assert values([server], name, parameters=settings) == ["a"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["ssl.keystore.location=/etc/client.JKS"], "a Java key store cannot be read; convert it with keytool"),
        (["ssl.keystore.location=client", "ssl.keystore.type=JKS"], "a Java key store cannot be read"),
        (["ssl.protocol=TLSv1.2", "ssl.truststore.password=a"], "ssl.protocol, ssl.truststore.password cannot be"),
        (["ssl.truststore.type=JKS"], "ssl.truststore.type cannot be honoured"),
    ],
)
def test_what_only_java_reads_is_refused_by_validation(settings, message):
    assert message in faults_of(job(NOWHERE, "t", parameters=["security.protocol=SSL", *settings]))


def test_a_java_key_store_of_any_name_is_recognised_when_it_is_opened():
    Path("store").write_bytes(b"\xfe\xed\xfe\xed\0\0\0\2\0\0\0\0")
    settings = ["security.protocol=SSL", "ssl.keystore.location=store", "ssl.keystore.password=a"]
    assert "a Java key store cannot be read" in failure_of(job(NOWHERE, "t", parameters=settings))


@pytest.fixture
def no_kerberos():
    with pytest.raises(KafkaException) as refusal:
        Producer({"builtin.features": "sasl_gssapi", "no.such": ""})
    if "sasl_gssapi" not in str(refusal.value):
        pytest.skip("this build of the Kafka client has Kerberos")


@pytest.mark.usefixtures("no_kerberos")
@pytest.mark.parametrize("setting", ["sasl.mechanism=GSSAPI", "kafka.sasl.kerberos.service.name=kafka"])
def test_validation_says_that_the_client_lacks_kerberos(setting):
    faults = faults_of(job(NOWHERE, "t", parameters=["security.protocol=SASL_PLAINTEXT", setting]))
    assert ("lacks Kerberos (GSSAPI)" in faults, "python-confluent-kafka" in faults) == (True, True)
    assert faults_of(job(NOWHERE, "t", parameters=["security.protocol=SSL", setting])) == ""


@pytest.mark.usefixtures("no_kerberos")
def test_kerberos_is_the_mechanism_unless_a_target_names_another():
    config = {"jobId": "j", "targets": {"summary": {"kafka": {"connection": "k", "topic": "t"}}}}
    config["connections"] = {"kafka": [{"id": "k", "servers": NOWHERE, "parameters": ["security.protocol=SASL_SSL"]}]}
    assert "lacks Kerberos (GSSAPI)" in faults_of(config)
    config["targets"]["summary"]["kafka"]["options"] = ["sasl.mechanism=PLAIN"]
    assert faults_of(config) == ""
    with pytest.raises(ValueError, match="lacks Kerberos"):
        create_client(Producer, {"security.protocol": "SASL_SSL"}, (), pytest.fail)


def test_a_build_with_kerberos_passes_validation(monkeypatch):
    def build(settings):
        return Producer({name: value.replace("sasl_gssapi", "sasl_plain") for name, value in settings.items()})

    monkeypatch.setattr(creation, "Producer", build)
    assert untranslatable(("security.protocol=SASL_SSL", "sasl.mechanism=GSSAPI")) is None


def test_a_source_needs_only_the_right_to_read_its_topic(real):
    real.write("rights", ["a", "b"])

    def with_rights(*rights):
        connection = real.login("rights", *rights)
        return job(connection["servers"], "rights", parameters=connection["parameters"])

    assert "there is no topic 'rights' that this login may see" in failure_of(with_rights())
    assert "this login has no right to READ the topic 'rights'" in failure_of(with_rights("DESCRIBE"))
    assert content_of(with_rights("READ")).values["value"] == ["a", "b"]


def test_a_broker_that_is_not_trusted_is_refused(real):
    connection = real.login("any")
    trustme.CA().cert_pem.write_to_path("other.pem")
    settings = [*connection["parameters"], "ssl.truststore.location=other.pem"]
    assert "certificate verify failed" in failure_of(job(connection["servers"], "any", parameters=settings))
