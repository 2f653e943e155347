import bz2
import gzip
import io
import json
import lzma
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest

from monitor.config.settings import Settings
from monitor.errors import UsageError
from monitor.sources import formats
from monitor.sources.files import read_reference, read_tables

CLEAN = """time,probability,outcome,bmi,ward
2020-01-05,0.25,1,21.5,north
2020-02-15,0.5,0,,south
2020-03-25,0.125,0,30,east
2020-03-25,0.125,0,30,east
"""
HEADER, *ROWS = CLEAN.splitlines(keepends=True)
TABLE = pyarrow.csv.read_csv(io.BytesIO(CLEAN.encode()))


def parquet():
    pyarrow.parquet.write_table(TABLE, sink := io.BytesIO())
    return sink.getvalue()


FORMS = {
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "header case": CLEAN.replace("time,probability", " Time , PROBABILITY"),
    "title and blanks": "Export\n\n" + HEADER + "\n,,,,\n".join(ROWS),
    "index": "," + HEADER + "".join(f"{i},{row}" for i, row in enumerate(ROWS)),
    "words": CLEAN.replace(",,", ",NA,").replace(",1,", ",Yes,").replace(",0,", ",0.0,"),
    "day first": CLEAN.replace("2020-01-05", "5/1/2020")
    .replace("2020-02-15", "15/2/2020")
    .replace("2020-03-25", "25/3/2020"),
    "reversed": HEADER + "".join(reversed(ROWS)),
    "json lines": "\n".join(json.dumps(row, default=str) for row in TABLE.to_pylist()),
    "nested json": json.dumps(
        [{"features": {k: row.pop(k) for k in ("ward", "bmi")}} | row for row in TABLE.to_pylist()],
        default=str,
    ),
    "parquet": parquet(),
    "zstd": pa.compress(CLEAN.encode(), "zstd", asbytes=True),
    **{codec.__name__: codec.compress(CLEAN.encode()) for codec in (gzip, bz2, lzma)},
}


@pytest.fixture
def save(tmp_path):
    def write(content):
        (tmp_path / "table").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "table"

    return write


def events(source):
    found = {}
    for batch in read_tables(source, None, Settings(), 1.8e9):
        assert not batch.rejections
        rows = batch.predictions.to_pylist()
        for row, features in zip(rows, batch.features(np.arange(len(rows))), strict=True):
            found[row["id"]] = row | json.loads(features)
    return found


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_events_and_reference(save, form):
    assert len(events(TABLE)) == 4
    assert events(save(FORMS[form])) == events(TABLE)
    got, want = (read_reference(source, Settings()) for source in (save(FORMS[form]), TABLE))
    assert got.rank.tolist() == want.rank.tolist()


def test_batching_changes_nothing(save, monkeypatch):
    path = save(CLEAN + '2020-03-26,0.5,1,20,"two\nlines"\n' * 9)
    whole = events(path)
    monkeypatch.setattr(formats, "BLOCK", 50)
    assert len(whole) == 13
    assert events(path) == whole


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no usable row"),
        (HEADER + "2020-01-05,23,1,2,x\n", "input.scale"),
        (HEADER + "01-09-2018,0.2,1,2,x\n", "ambiguous.*input.date_order"),
        (CLEAN.replace("probability", "risk"), "(?s)input.probability.*time, risk"),
        ("".join(ROWS), "needs a header"),
        (CLEAN.replace("north", '"north'), "line 2: a quote"),
        (CLEAN.replace("north", "é").encode("cp1252"), "input.encoding"),
        (gzip.compress(CLEAN.encode())[:-20], "cut short"),
    ],
)
def test_an_unusable_file_names_its_cause(save, content, message):
    with pytest.raises(UsageError, match=message) as refusal:
        list(read_tables(save(content), None, Settings(), 1.8e9))
    assert "north" not in str(refusal.value)


def test_a_pipe_through_the_command_line():
    command = [Path(sys.executable).with_name("cdi-monitor"), "replay", "/dev/stdin", "--json"]
    table = FORMS["decimal commas"].replace("probability", "Risk") + "short;row\n"
    done = subprocess.run(
        [*command, "--set", "input.probability=risk"], input=table.encode(), capture_output=True
    )
    counts = json.loads(done.stdout)["events"]
    assert (counts["accepted"], counts["rejected"]) == (4, 1)
