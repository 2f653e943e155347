"""The tar archive in which `load` sends history to the daemon.

It holds `input.json`, and a table in `predictions/`, in `outcomes/` or in both.
"""

import io
import shutil
import tarfile
import tempfile
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from pydantic import ValidationError

from monitor.config.input import InputSettings
from monitor.errors import UsageError

_SETTINGS_FILE = "input.json"
_KINDS = ("predictions", "outcomes")


class UploadedTables(NamedTuple):
    """Tables, and the settings by which to read them. Each table is a file, a folder or a pipe."""

    input_settings: InputSettings
    predictions: Path | None
    outcomes: Path | None


def pack(history: UploadedTables, sink: IO[bytes]) -> None:
    """Write the tables and their input settings to `sink`, as an uncompressed tar archive."""
    with tarfile.open(fileobj=sink, mode="w", dereference=True) as archive:
        _add_stream(
            archive,
            _SETTINGS_FILE,
            io.BytesIO(history.input_settings.model_dump_json(exclude_unset=True).encode()),
        )
        for kind, path in zip(_KINDS, (history.predictions, history.outcomes), strict=True):
            if path and path.is_dir():
                archive.add(path, f"{kind}/{path.resolve().name}")
            elif path:
                with path.open("rb") as file:
                    _add_stream(archive, f"{kind}/{path.name}", file)


def unpack(source: IO[bytes], folder: Path) -> UploadedTables:
    """Write an archive's files into a folder. Anything but plain files and folders within it is refused."""
    source.seek(0)
    try:
        with tarfile.open(fileobj=source, mode="r:") as archive:
            for member in archive:
                _extract(archive, member, folder)
        input_settings = InputSettings.model_validate_json((folder / _SETTINGS_FILE).read_bytes())
    except (tarfile.TarError, ValidationError, FileNotFoundError, FileExistsError, NotADirectoryError):
        raise UsageError("the body is not an archive that `cdi-monitor load` made") from None
    return UploadedTables(input_settings, *(next((folder / kind).glob("*"), None) for kind in _KINDS))


def _add_stream(archive: tarfile.TarFile, name: str, stream: IO[bytes]) -> None:
    if not stream.seekable():  # an entry begins with its size, which a pipe tells only by ending
        with tempfile.TemporaryFile() as whole:
            shutil.copyfileobj(stream, whole)
            return _add_stream(archive, name, whole)
    entry = tarfile.TarInfo(name)
    entry.size = stream.seek(0, io.SEEK_END)
    stream.seek(0)
    return archive.addfile(entry, stream)


def _extract(archive: tarfile.TarFile, member: tarfile.TarInfo, folder: Path) -> None:
    """tarfile's own safe extraction needs Python 3.11.4, and Debian 12 has 3.11.2."""
    name = PurePosixPath(member.name)
    is_plain = member.isdir() or (member.isfile() and not member.issparse())
    if not is_plain or name.is_absolute() or ".." in name.parts:
        raise UsageError(f"{member.name} is not a plain file or folder within the archive")
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    if content := archive.extractfile(member):
        with path.open("xb") as file:
            shutil.copyfileobj(content, file)
    else:
        path.mkdir(exist_ok=True)
