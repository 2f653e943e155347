"""What `load` can send, and what the daemon refuses to unpack."""

import gzip
import io
import os
import tarfile

import pyarrow as pa
import pyarrow.parquet
import pytest

from monitor.daemon.http.archive import unpack
from monitor.errors import UsageError
from tests.support.product import cli

SCORES = "id,time,probability\na,2024-01-01,0.2\nb,2024-01-02,0.4\n"
OUTCOMES = "id,time,outcome\na,2024-01-09,1\n"


def load(daemon, *arguments, **options):
    done = cli("load", *arguments, "--url", daemon.settings.listen, timeout=60, **options)
    return done.stdout + done.stderr


def test_pipes_load(served, tmp_path):
    (tmp_path / "scores.csv").write_text(SCORES)
    assert "Loaded 3 events" in load(
        served, tmp_path / "scores.csv", "--outcomes", "/dev/stdin", input=OUTCOMES
    )

    reading, writing = os.pipe()  # as a shell's <(gzip < scores.csv) is
    with os.fdopen(reading), os.fdopen(writing, "wb") as pipe:
        pipe.write(gzip.compress(SCORES.encode()))
        pipe.close()
        assert "Loaded 2 events" in load(served, f"/dev/fd/{reading}", pass_fds=[reading])


def test_a_table_with_nothing_in_it_is_named_and_stops_the_load(served, tmp_path):
    (tmp_path / "scores.csv").write_text(SCORES)
    (tmp_path / "nothing").mkdir()
    for table, name in (("/dev/stdin", "outcomes/stdin"), (tmp_path / "nothing", "outcomes/nothing")):
        said = load(served, tmp_path / "scores.csv", "--outcomes", table, input="")
        assert name in said and "Loaded" not in said


def test_a_rejected_row_is_placed_in_the_table_that_was_sent(served):
    said = load(served, "/dev/stdin", input=f"{SCORES}c,2024-01-03,23\n")
    assert "Loaded 2 events" in said and "Rejected predictions: predictions/stdin line 4: probability" in said


def test_a_folder_of_parquet_loads(served, tmp_path):
    rows = pa.table(
        {"model": ["a", "b"], "time": ["2024-01-01"] * 2, "probability": [0.1] * 2, "outcome": [0, 1]}
    )
    pyarrow.parquet.write_to_dataset(rows, tmp_path / "rows", partition_cols=["model"])
    assert "Loaded 2 events" in load(served, ".", cwd=tmp_path / "rows")
    assert [model.model for model in served.assessment().models] == ["a", "b"]


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("../outside", tarfile.REGTYPE),
        ("{}/outside", tarfile.REGTYPE),
        ("outcomes/link", tarfile.SYMTYPE),
        ("outcomes/link", tarfile.LNKTYPE),
        ("outcomes/pipe", tarfile.FIFOTYPE),
    ],
)
def test_only_plain_files_within_the_archive_are_unpacked(tmp_path, name, kind):
    member, body = tarfile.TarInfo(name.format(tmp_path)), io.BytesIO()
    member.type, member.linkname = kind, "../outside"
    with tarfile.open(fileobj=body, mode="w") as archive:
        archive.addfile(member)
    (tmp_path / "folder").mkdir()
    with pytest.raises(UsageError, match="not a plain file"):
        unpack(body, tmp_path / "folder")
    assert list(tmp_path.rglob("*")) == [tmp_path / "folder"]
