"""What a state folder gives away: to someone who reads its bytes, and to someone who also uses its key."""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

from monitor.config import Settings
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.session import FILE_NAME, open_as_it_is


@contextlib.contextmanager
def opened(folder):
    """A session on a copy of the store and its log, as a kill would leave them."""
    with tempfile.TemporaryDirectory() as copy:
        for file in Path(folder).glob(f"{FILE_NAME}*"):
            shutil.copy(file, copy)
        with contextlib.closing(open_as_it_is(Path(copy, FILE_NAME), Settings(), read_only=False)) as session:
            yield session


def sampled_rows(folder, table="samples"):
    """The decrypted rows."""
    with opened(folder) as session:
        features = session.table(f"SELECT features FROM {table}")["features"]
        return list(map(json.loads, Cipher.of(session).decrypt(features)))


def in_clear(folder, *words):
    """Those that are in some file's bytes, or in some row, since compression may hide them from a search."""
    texts = [file.read_bytes().lower() for file in Path(folder).rglob("*") if file.is_file()]
    with opened(folder) as session:
        for (table,) in session.rows("SHOW TABLES"):
            texts.append(str(session.rows(f"FROM {table}")).lower().encode())
    return [word for word in words if any(word.lower().encode() in text for text in texts)]
