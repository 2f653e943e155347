"""The job encrypts the text in a batch's summary, under a key that only the ledger can open."""

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hpke import AEAD, KDF, KEM, Suite

from monitor.ledger.store.cipher import Cipher, derive_key, store_secret
from monitor.ledger.store.session import Session

_SUITE = Suite(KEM.X25519, KDF.HKDF_SHA256, AEAD.AES_256_GCM)


def public_key(session: Session) -> str:
    """The ledger's public key, in hexadecimal. Anyone may see it."""
    return _private_key(session).public_key().public_bytes_raw().hex()


def job_cipher(id_key: str) -> Cipher:
    """What a job's tasks encrypt with."""
    return Cipher(derive_key(id_key, "deliveries"))


def sealed_key(id_key: str, ledger_key: str) -> str:
    """The key of `job_cipher`, such that only the ledger with this public key can open it."""
    recipient = X25519PublicKey.from_public_bytes(bytes.fromhex(ledger_key))
    return _SUITE.encrypt(derive_key(id_key, "deliveries"), recipient).hex()


def opened_cipher(session: Session, sealed: str) -> Cipher:
    """The job's `job_cipher`, on the ledger's side."""
    return Cipher(_SUITE.decrypt(bytes.fromhex(sealed), _private_key(session)))


def _private_key(session: Session) -> X25519PrivateKey:
    return X25519PrivateKey.from_private_bytes(derive_key(store_secret(session), "receiving"))
