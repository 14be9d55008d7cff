import hashlib
import json
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

import checkmill
from checkmill.storage.encryption import Cipher

SECRET = "a secret of 32 characters, or 40"
CIPHER = Cipher(SECRET)
# Made with OpenSSL: PBKDF2-HMAC-SHA256 of SECRET, salt "3240Checkita", 65,536 rounds; AES-256-CBC after the IV.
FROM_CHECKITA = "MDEyMzQ1Njc4OWFiY2RlZmqYPJ5q65tupuoFfA0et9Tc3AKWcSouuPn8H1E9S3OY"


@given(st.text())
def test_a_value_survives_and_never_looks_the_same_twice(text):
    first, second = CIPHER.encrypt(text), CIPHER.encrypt(text)
    assert first != second
    assert CIPHER.decrypt(first) == CIPHER.decrypt(second) == text


def test_a_changed_value_or_another_secret_is_refused():
    sealed = CIPHER.encrypt("hunter2")
    changed = sealed[:20] + ("A" if sealed[20] != "A" else "B") + sealed[21:]
    for cipher, value in ((CIPHER, changed), (Cipher(SECRET + "!"), sealed), (CIPHER, "not base64!"), (CIPHER, "")):
        with pytest.raises(checkmill.StorageError, match="cannot be decrypted"):
            cipher.decrypt(value)


@pytest.fixture
def encrypting(project):
    section = f'encryption {{secret: "{SECRET}", keyFields: [PASSWORD, description], encryptErrorData: true}}'
    project.edit("app.conf", "storage {", f"{section}\nstorage {{")
    return project


def test_the_command_decrypts_both_forms(encrypting):
    with encrypting.start("storage", "decrypt", "-a", "app.conf", stdin=subprocess.PIPE) as process:
        assert process.communicate(f"{FROM_CHECKITA}\n{CIPHER.encrypt('ours')}\n") == (
            "пароль from Checkita\nours\n",
            "",
        )


def test_listed_secrets_are_encrypted_and_the_rest_masked(encrypting):
    keys = 'jobDescription: "private-note", jobMetadata: ["dbPassword=hunter=2", "token=hunter3", "team=data"]'
    encrypting.edit("job.conf", "jobId: orders", f"jobId: orders, {keys}")
    records = encrypting.records()
    config = json.loads(encrypting.query("select config from job_state")[0][0])["jobConfig"]
    password, *others = config["jobMetadata"]
    assert CIPHER.decrypt(password.removeprefix("dbPassword=")) == "hunter=2"
    assert CIPHER.decrypt(config["jobDescription"]) == "private-note"
    assert others == ["token=***", "team=data"]
    assert "hunter" not in str(records)
    assert not any(word in str(encrypting.history()) for word in ("hunter", "private-", SECRET))


def test_error_rows_are_hashed_in_clear_and_stored_encrypted(encrypting):
    assert encrypting.records()["metricError"][1]["rowData"] == {"id": "3", "email": "private-text"}
    rows = encrypting.query("select metric_id || status || message, row_data, error_hash from results_metric_error")
    assert len(rows) == 2
    for start, row_data, error_hash in rows:
        assert hashlib.md5((start + CIPHER.decrypt(row_data)).encode()).hexdigest() == error_hash


def test_a_short_secret_is_refused_without_being_shown():
    with pytest.raises(checkmill.ConfigError, match="32 characters") as raised:
        checkmill.run({"jobId": "a"}, {"encryption": {"secret": "hunter2"}})
    assert "hunter2" not in str(raised.value)
