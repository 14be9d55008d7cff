"""Encrypt stored secrets and error rows. `docs/storage.md` gives both formats."""

import base64
import hashlib
import os
from functools import cached_property
from typing import TYPE_CHECKING

from checkmill.errors import StorageError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

_PREFIX = "enc:v1:"
_NONCE_BYTES = 12
_BLOCK_BYTES = 16


class Cipher:
    def __init__(self, secret: str) -> None:
        self._secret = secret

    def encrypt(self, text: str) -> str:
        nonce = os.urandom(_NONCE_BYTES)
        return _PREFIX + base64.b64encode(nonce + self._gcm.encrypt(nonce, text.encode(), None)).decode()

    def decrypt(self, stored: str) -> str:
        """Reads Checkita's form too."""
        from cryptography.exceptions import InvalidTag

        try:
            sealed = base64.b64decode(stored.removeprefix(_PREFIX), validate=True)
            if stored.startswith(_PREFIX):
                return self._gcm.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None).decode()
            return self._decrypt_checkita(sealed).decode()
        except (ValueError, InvalidTag):
            raise StorageError("A value cannot be decrypted: it is damaged, or encryption.secret is another") from None

    @cached_property
    def _gcm(self) -> "AESGCM":
        from cryptography.hazmat.primitives.ciphers.aead import AESGCM

        return AESGCM(self._key("Checkmill v1"))

    @cached_property
    def _checkita_key(self) -> bytes:
        return self._key("".join(filter(str.isdecimal, self._secret)) + "Checkita")

    def _key(self, salt: str) -> bytes:
        return hashlib.pbkdf2_hmac("sha256", self._secret.encode(), salt.encode(), 65_536)

    def _decrypt_checkita(self, sealed: bytes) -> bytes:
        from cryptography.hazmat.primitives import ciphers, padding

        mode = ciphers.modes.CBC(sealed[:_BLOCK_BYTES])
        decryptor = ciphers.Cipher(ciphers.algorithms.AES(self._checkita_key), mode).decryptor()
        unpadder = padding.PKCS7(_BLOCK_BYTES * 8).unpadder()
        return unpadder.update(decryptor.update(sealed[_BLOCK_BYTES:]) + decryptor.finalize()) + unpadder.finalize()
