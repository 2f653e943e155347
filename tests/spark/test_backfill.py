"""`replay --spark` gives what `replay` gives."""

import json
import subprocess
import sys
import time

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.config import Settings
from monitor.errors import UsageError
from monitor.replay import replay
from monitor.sources.tables.read import read_tables
from monitor.spark.backfill.backfill import Backfill
from tests.spark.cluster import ENVIRONMENT, TWO_EXECUTORS
from tests.spark.pair import Lists
from tests.spark.parity import assert_agree, mixed_events
from tests.support.product import cli


def test_two_executors_give_the_single_replay(tmp_path):
    predictions, outcomes = mixed_events()
    for version in "12":
        rows = [
            {key: row[key] for key in ("id", "time", "probability")} | row["features"] | row["segments"]
            for row in predictions
            if row["version"] == version
        ]
        (folder := tmp_path / "scores" / f"version={version}").mkdir(parents=True)
        table = pa.Table.from_pylist(rows)
        table = table.append_column("weight", [1 + table["age"].to_numpy() / 70])
        pq.write_table(table, folder / "part.parquet", row_group_size=100)
    (tmp_path / "outcomes.jsonl").write_text("\n".join(map(json.dumps, outcomes)))
    flags = [
        "replay",
        "scores",
        "--outcomes",
        "outcomes.jsonl",
        "--horizon",
        "30d",
        "--segment",
        "site",
        "--json",
    ]
    single = cli(*flags, cwd=tmp_path)
    spread = cli(*flags, "--spark", TWO_EXECUTORS, env=ENVIRONMENT, cwd=tmp_path)
    assert spread.returncode == 0, spread.stderr
    assert_agree(json.loads(spread.stdout), json.loads(single.stdout))
    (rejection,) = (line for line in single.stderr.splitlines() if line.startswith("Rejected"))
    assert "bad_probability" in rejection and rejection in spread.stderr


def test_identical_rows_without_ids_count_across_tasks(tmp_path):
    rng = np.random.default_rng(0)
    columns = {
        "time": np.datetime64("2024-01-01") + rng.integers(0, 20, 900),
        "probability": rng.choice([0.2, 0.6], 900),
        "outcome": rng.integers(0, 2, 900),
        "age": rng.integers(0, 4, 900),
    }
    pq.write_table(pa.table(columns), file := tmp_path / "scores.parquet", row_group_size=70)
    with (
        replay(read_tables(file, None, Settings(), time.time()), Settings()) as single,
        replay(Backfill(Lists(), file, None), Settings()) as spread,
    ):
        assert spread.assessment.models[0].strata[0].n == 900
        assert_agree(spread.assessment, single.assessment)


@pytest.mark.parametrize(
    ("last", "words"),
    [
        (pa.table({"time": ["2024-01-02"], "probability": [7.0]}), "has no usable row"),
        (b"PAR1 and no more", "cannot read .*b.parquet"),
        (b"time,probability", "must hold Parquet files only"),
    ],
)
def test_unusable_input_is_explained(tmp_path, last, words):
    pq.write_table(pa.table({"time": ["2024-01-01"], "probability": [3.0]}), tmp_path / "a.parquet")
    file = tmp_path / "b.parquet"
    file.write_bytes(last) if isinstance(last, bytes) else pq.write_table(last, file)
    with pytest.raises(UsageError, match=words), replay(Backfill(Lists(), tmp_path, None), Settings()):
        pass


def test_without_the_extra_the_daemon_imports_and_the_flag_says_what_to_install():
    program = """import sys
sys.modules["pyspark"] = sys.modules["py4j"] = None
import monitor.cli.commands.run, monitor.cli
sys.exit(monitor.cli.main(["replay", "scores.parquet", "--spark", "local"]))"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 2 and ".[spark]" in done.stderr
