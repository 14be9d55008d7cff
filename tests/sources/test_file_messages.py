"""A file that cannot be read is refused for its real cause."""

import base64

import pyarrow as pa
import pytest
from pyarrow import parquet
from pyarrow.parquet import encryption

from checkmill.errors import DataError
from tests.support.files import reading, write

read = pytest.fixture(scope="module")(reading)
pytestmark = pytest.mark.usefixtures("project")


class KeysInTheClear(encryption.KmsClient):
    def wrap_key(self, key, master):
        return base64.b64encode(key)


@pytest.mark.parametrize("plaintext_footer", [False, True])
def test_encrypted_parquet_is_called_so(read, plaintext_footer):
    keys = encryption.EncryptionConfiguration("f", column_keys={"k": ["a"]}, plaintext_footer=plaintext_footer)
    factory = encryption.CryptoFactory(lambda _: KeysInTheClear())
    properties = factory.file_encryption_properties(encryption.KmsConnectionConfig(), keys)
    parquet.write_table(pa.table({"a": [1, 2]}), "in.parquet", encryption_properties=properties)
    with pytest.raises(DataError, match=r"^in.parquet is encrypted, and Checkmill takes no keys; give it a decrypted"):
        read("parquet", "in.parquet")


@pytest.mark.parametrize(("kind", "content"), [("delimited", b"a\nx\x81\n"), ("json", b'{"a":"x\x81"}')])
def test_the_advice_on_an_encoding_is_not_the_one_that_is_set(read, kind, content):
    write({"in": content})
    with pytest.raises(DataError, match=r"is not valid UTF-8; .* as in encoding=windows-1252"):
        read(kind, "in")
    with pytest.raises(DataError, match=r"is not valid windows-1252; .* as in encoding=ISO-8859-1"):
        read(kind, "in", "encoding=windows-1252")
    assert read(kind, "in", "encoding=ISO-8859-1")[1:] == [("x\x81",)]


def test_the_empty_fields_of_a_title_are_counted(read):
    write({"in.csv": ",Share,,\nname,men,women,all\nOslo,1,2,3\n"})
    with pytest.raises(DataError, match=r"line 2 has 4 fields where line 1 has 4 \(3 of them empty\), and either"):
        read("delimited", "in.csv")


def test_a_long_json_number_keeps_its_digits_as_a_decimal(read):
    write({"in.json": '{"a":12345678901234567.89}'})
    assert str(read("json", "in.json", schema=["a decimal(20,2)"])[1][0]) == "12345678901234567.89"
