"""Keyed hashes of users' text, and the encryption of sampled rows. Both are part of the store's format."""

import hashlib
import os
from collections.abc import Sequence

import pyarrow as pa
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from monitor.ledger.store.session import Session

_NONCE_BYTES = 12


def derive_key(secret: str, purpose: str) -> bytes:
    """A key for one purpose, which tells nothing of the secret or of its other keys."""
    return hashlib.sha256(f"{purpose} {secret}".encode()).digest()


def store_secret(session: Session) -> str:
    """The random secret that was made with the store."""
    return str(session.value("SELECT id_key FROM installation"))


class Cipher:
    """Encrypts each text alone with AES-GCM, so that rows can come and go one by one."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._aes = AESGCM(key)

    @classmethod
    def of(cls, session: Session) -> "Cipher":
        """The cipher of the store that this session is on."""
        return cls.of_secret(store_secret(session))

    @classmethod
    def of_secret(cls, secret: str) -> "Cipher":
        """The cipher of a store that has this secret."""
        return cls(derive_key(secret, "text"))

    def hash(self, text: str) -> int:
        """64 bits by which equal texts can be counted without being kept."""
        return int.from_bytes(hashlib.blake2b(text.encode(), digest_size=8, key=self._key).digest())

    def encrypt(self, texts: Sequence[bytes]) -> pa.Array:
        """A binary column. Each item begins with its random nonce."""
        noise = os.urandom(_NONCE_BYTES * len(texts))
        nonces = (noise[start : start + _NONCE_BYTES] for start in range(0, len(noise), _NONCE_BYTES))
        pairs = zip(nonces, texts, strict=True)
        return pa.array([nonce + self._aes.encrypt(nonce, text, None) for nonce, text in pairs], pa.binary())

    def decrypt(self, column: pa.Array | pa.ChunkedArray) -> list[str]:
        """The texts that `encrypt` was given."""
        return [self.decrypt_one(item).decode() for item in column.to_pylist()]

    def decrypt_one(self, item: bytes) -> bytes:
        """The bytes of one item of a column that `encrypt` gave."""
        return self._aes.decrypt(item[:_NONCE_BYTES], item[_NONCE_BYTES:], None)
