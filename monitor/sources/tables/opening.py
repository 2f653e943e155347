"""Opening files and in-memory tables as chunks. A file's format is told by its content, not its name."""

import base64
import bz2
import gzip
import io
import itertools
import lzma
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from monitor.config.input import InputSettings
from monitor.errors import UsageError
from monitor.sources.parsing import cells
from monitor.sources.rejections import RowErrors
from monitor.sources.tables.columns import TableChunk
from monitor.sources.tables.csv_rows import read_delimited
from monitor.sources.tables.frames import open_frame
from monitor.sources.tables.json_rows import MAX_DOCUMENT, read_json

BLOCK_CHARACTERS = 2**23
"""How much of a text file is read at once."""
_CHUNK_CELLS, _CHUNK_ROWS = 2_000_000, 250_000
_NOT_TABLES = {b"\xd0\xcf\x11\xe0": "a spreadsheet", b"ARRO": "an Arrow file", b"Obj\x01": "an Avro file"}
Chunks = Iterator[tuple[TableChunk, float]]
"""Each chunk of a table, with the share of the table that has been read, from 0 to 1."""


class RowGroups(NamedTuple):
    """Some row groups of a Parquet file, which one Spark task reads."""

    file: Path
    constants: dict[str, str]
    """The columns that the file's folders stand for, such as `site=north`."""
    groups: list[int]
    rows_before: int
    """The rows of the file before the first of these groups, so that messages number rows rightly."""


def open_table(source: Any, name: str, expected: Collection[str], input_settings: InputSettings) -> Chunks:
    """The chunks of a file, a folder of Parquet files, some row groups or a table in memory.

    `name` is the table's name in messages, and `expected` holds the folded names by which a header row is
    recognized. A table that cannot be read raises UsageError, and an empty one gives no chunks.
    """
    if not isinstance(source, Path | RowGroups):
        reader, total = open_frame(source, name)
        yield from _chunks(reader, name, total, _rows_per_chunk(reader.schema))
        return
    try:
        if isinstance(source, RowGroups):
            yield from _open_parquet(source.file, name, source.constants, source.groups, source.rows_before)
        elif source.is_dir():
            yield from _open_folder(source)
        else:
            yield from _open_file(source, name, expected, input_settings)
    except UnicodeError:
        raise UsageError(
            f"{name} is not {input_settings.encoding} text: save it as UTF-8, "
            "or name its encoding, as in --set input.encoding=cp1252 or utf-16"
        ) from None
    except NotImplementedError:
        raise UsageError(f"{name} is packed or encoded by a method that cannot be read; unpack it") from None
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, pa.ArrowException) as error:
        # A library's own message may quote the content.
        cause = getattr(error, "strerror", None) or "it is damaged or cut short"
        raise UsageError(f"cannot read {name}: {cause}") from None


def _rows_per_chunk(schema: pa.Schema) -> int:
    return max(1, min(_CHUNK_ROWS, _CHUNK_CELLS // max(len(schema), 1)))


def _chunks(
    batches: Iterable[pa.RecordBatch], name: str, total: int, size: int, rows_before: int = 0
) -> Chunks:
    """Chunks of about `size` rows, made by cutting large batches and joining small ones."""
    held: list[pa.RecordBatch] = []
    held_rows = 0
    parts = (batch.slice(start, size) for batch in batches for start in range(0, len(batch), size))
    for part in itertools.chain(parts, [None]):
        if part is not None:
            held.append(part)
            held_rows += len(part)
        if held and (part is None or 2 * held_rows > size):
            table = _without_views(pa.Table.from_batches(held))
            chunk = TableChunk(table, _locator(name, rows_before), RowErrors(held_rows))
            held, rows_before, held_rows = [], rows_before + held_rows, 0
            yield chunk, rows_before / total if total else 0.0


def _without_views(table: pa.Table) -> pa.Table:
    """The table with plain text in place of Polars' string views, from which Arrow cannot take rows."""
    columns = table.columns
    for index, column in enumerate(columns):
        if "_view" in str(column.type):
            text = cells.text(column, ())
            columns[index] = text.dictionary_encode() if cells.is_categorical(column) else text
    return pa.table(columns, table.column_names)


def _locator(name: str, rows_before: int) -> Callable[[int], str]:
    return lambda row: f"{name} row {rows_before + row + 1}"


def _open_parquet(
    file: IO[bytes] | Path,
    name: str,
    constants: dict[str, str],
    groups: list[int] | None = None,
    rows_before: int = 0,
) -> Chunks:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(file, buffer_size=2**16, pre_buffer=False) as parquet:
        size = _rows_per_chunk(parquet.schema)
        constants = {key: value for key, value in constants.items() if key not in parquet.schema_arrow.names}
        batches = parquet.iter_batches(size, groups, use_threads=False)
        categorical = _categorical_columns(parquet.metadata.metadata or {})
        for chunk, share in _chunks(batches, name, parquet.metadata.num_rows, size, rows_before):
            table = chunk.table
            for index, key in enumerate(table.column_names):
                if key in categorical:
                    table = table.set_column(index, key, table.column(index).dictionary_encode())
            for key, value in constants.items():
                table = table.append_column(key, pa.repeat(value, len(table)))
            yield TableChunk(table, chunk.locate, chunk.row_errors), share


def _categorical_columns(metadata: dict[bytes, bytes]) -> set[str]:
    """The columns that the writer declared categorical. Arrow restores that only for columns of text."""
    if not (written := metadata.get(b"ARROW:schema")):
        return set()
    schema = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))
    return {field.name for field in schema if pa.types.is_dictionary(field.type)}


def _open_folder(folder: Path) -> Chunks:
    files = list(parquet_files(folder))
    for number, (file, constants) in enumerate(files):
        for chunk, share in _open_parquet(file, str(folder / file.name), constants):
            yield chunk, (number + share) / len(files)


def parquet_files(folder: Path) -> Iterator[tuple[Path, dict[str, str]]]:
    """The Parquet files below a folder, each with the columns that folders such as `site=north` stand for."""
    found = sorted(path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    found = [path for path in found if not any(part.startswith((".", "_")) for part in path.parts)]
    if (folder / "_delta_log").exists():
        raise UsageError(f"{folder} is a Delta table, whose files include deleted rows; export it as Parquet")
    for path in found:
        with (folder / path).open("rb") as file:
            if file.read(4) != b"PAR1":
                raise UsageError(f"{folder} must hold Parquet files only, and {path.name} is not one")
        pairs = (
            unquote(part).removesuffix("__HIVE_DEFAULT_PARTITION__").partition("=")
            for part in path.parts[:-1]
        )
        yield folder / path, {key: value for key, equals, value in pairs if equals}


def _open_file(path: Path, name: str, expected: Collection[str], input_settings: InputSettings) -> Chunks:
    with ExitStack() as stack:
        raw = _seekable(stack.enter_context(path.open("rb")), stack)
        size = raw.seek(0, io.SEEK_END)
        raw.seek(0)
        stream = _decompressed(raw, name, stack)
        magic = stream.peek(4)[:4]
        if magic == b"PAR1":
            yield from _open_parquet(raw if stream is raw else _temporary_copy(stream, stack), name, {})
            return
        if magic in _NOT_TABLES:
            raise UsageError(f"{name} is {_NOT_TABLES[magic]}; save it as CSV, JSON Lines or Parquet")
        # Bytes that do not decode are kept, so that in JSON Lines they cost one event alone.
        text = stack.enter_context(
            io.TextIOWrapper(stream, input_settings.encoding, errors="surrogateescape")
        )
        blocks = _blocks(text, name)
        first = next(blocks, "").removeprefix("\ufeff")
        if not first or first.isspace():
            return
        text_format, blocks = _text_format(first), itertools.chain(iter([first]), blocks)
        del first
        if text_format == "delimited":
            chunks = read_delimited(blocks, name, expected, input_settings.delimiter)
        else:
            chunks = read_json(blocks, name, text_format == "lines", expected, input_settings)
        for chunk in chunks:
            yield chunk, raw.tell() / size


def _text_format(start: str) -> Literal["lines", "array", "delimited"]:
    """The format of a text file, given its start. JSON Lines is recognized even after a few bad lines."""
    if re.match(r"\s*\[\s*[{\]]", start):  # in an array, a comma would stand between two objects
        return "lines" if re.match(r"(?:.*\n){1,5}\{.*\}\n\{", start) else "array"
    return "lines" if re.match(r'\s*\{|(?:.*\n){1,5}\{".*\}\n', start) else "delimited"


def _temporary_copy(stream: IO[bytes], stack: ExitStack) -> Any:
    """A copy that has no name, so that it is gone however the process ends."""
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(stream, copy)
    copy.seek(0)
    return copy


def _seekable(stream: IO[bytes], stack: ExitStack) -> Any:
    return stream if stream.seekable() else _temporary_copy(stream, stack)


def _decompressed(raw: Any, name: str, stack: ExitStack) -> Any:
    magic = raw.peek(10)
    if magic.startswith(b"PK\x03\x04"):
        archive = stack.enter_context(zipfile.ZipFile(raw))
        members = [m for m in archive.infolist() if not m.is_dir() and not m.filename.startswith("__MACOSX/")]
        if len(members) != 1 or members[0].flag_bits & 1:
            raise UsageError(
                f"{name} is a spreadsheet, or a locked or many-file archive; save the table as CSV"
            )
        return stack.enter_context(archive.open(members[0]))
    for pattern, unpack in ((rb"\x1f\x8b", gzip.open), (rb"BZh\d1AY", bz2.open), (rb"\xfd7zXZ", lzma.open)):
        if re.match(pattern, magic):
            return stack.enter_context(unpack(raw))
    for start, codec in ((b"\x28\xb5\x2f\xfd", "zstd"), (b"\x04\x22\x4d\x18", "lz4")):
        if magic.startswith(start):
            return stack.enter_context(io.BufferedReader(pa.CompressedInputStream(raw, codec)))
    return raw


def _blocks(text: IO[str], name: str) -> Iterator[str]:
    """The text in runs of whole lines, each of which ends in a line break."""
    while block := text.read(BLOCK_CHARACTERS):
        rest = text.readline(MAX_DOCUMENT)
        if len(rest) == MAX_DOCUMENT:
            raise UsageError(f"{name} has a line of over {MAX_DOCUMENT >> 20} MB")
        yield block + rest + ("" if rest.endswith("\n") or (not rest and block.endswith("\n")) else "\n")
