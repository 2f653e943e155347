"""What the command line cannot show: pieces of a file, and tables in memory."""

import json
from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from monitor.config.settings import Settings
from monitor.errors import UsageError
from monitor.features.rows import parse
from monitor.features.values import canonical
from monitor.sources.parsing import cells, features
from monitor.sources.tables import csv_rows, json_rows, opening
from monitor.sources.tables.read import read_reference, read_tables

CLEAN = """time,probability,outcome,bmi,ward,smoker
2020-01-05,0.25,1,21.5,süd,true
2020-02-15,0.5,0,,north,false
2020-03-25,0.125,0,30,east,true
2020-03-25,0.125,0,30,east,true
"""
BASE = {"time": [datetime(2024, 1, 1, 12), datetime(2024, 1, 2, 12)], "probability": [0.25, 0.5]}
FRAME, POLARS = pd.DataFrame(BASE | {"outcome": [1, 0]}), pl.DataFrame(BASE | {"outcome": [1, 0]})


def events(source):
    """Each row by its id, and how many were rejected."""
    found, rejected = {}, 0
    for batch in read_tables(source, None, Settings(), 1.8e9):
        rejected += sum(rejection.events for rejection in batch.rejections)
        rows = batch.predictions.to_pylist()
        for row, own in zip(rows, parse(batch.features(np.arange(len(rows)))), strict=True):
            filled = {name: canonical(value) for name, value in own.items() if value is not None}
            found[row["id"]] = row | {"features": filled}
    return found, rejected


def test_rows_with_no_id_are_known_alike_in_every_form(save):
    frame = pl.read_csv(CLEAN.encode())
    nested = frame.select("time", "probability", "outcome", features=pl.struct("smoker", "ward", "bmi"))
    shouted = CLEAN.replace("true", "TRUE").replace("bmi", "BMI").replace("ü", "u\u0308")
    forms = [
        frame,
        nested,
        save(nested.write_ndjson(), "json"),
        save(shouted.replace(",30,", ",3e1,"), "csv"),
    ]
    clean = save(CLEAN)
    assert len(events(clean)[0]) == 4
    for form in forms:
        assert events(form) == events(clean)
        assert list(read_reference(form, Settings()).rank) == list(read_reference(clean, Settings()).rank)


SPARSE = [{"time": "2024-01-01", "probability": i / 20, f"key{i}": 1} for i in range(22)]


@pytest.mark.parametrize(
    ("content", "counts"),
    [
        (CLEAN + '2020-03-26,0.5,1,20,"two\nlines",no\n\n\nshort\n' * 9, (13, 9)),
        ("\n".join(map(json.dumps, SPARSE)), (21, 1)),
    ],
    ids=["csv", "json lines"],
)
@pytest.mark.parametrize("limit", ["BLOCK_CHARACTERS", "MAX_CELLS"])
def test_the_size_of_chunks_changes_nothing(save, monkeypatch, content, counts, limit):
    found, rejected = events(save(content))
    assert (len(found), rejected) == counts
    for module in (opening, csv_rows, json_rows):
        monkeypatch.setattr(module, limit, 50, raising=False)
    assert events(save(content)) == (found, rejected)


@pytest.mark.parametrize(
    ("column", "first"),
    [
        (pl.Series(["a", None]), {"x": "a"}),
        (pl.Series(["a", None], dtype=pl.Categorical), {"x": "a"}),
        (pl.Series(["a", "b"], dtype=pl.Enum(["b", "a"])), {"x": "a"}),
        (pl.Series([Decimal("1.50"), None]), {"x": 1.5}),
        (pl.Series([date(2024, 1, 1), None]), {"x": "2024-01-01"}),
        (pl.Series([{"a": "u", "b": [1.5]}, None]), {"x.a": "u", "x.b[0]": 1.5}),
        (pl.Series([["a"], []]), {"x[0]": "a"}),
        (pl.Series([b"\xff", b"a"]), {"x": "ff"}),
        (pl.Series([7, 2], dtype=pl.Int128), {"x": 7}),
        (pl.Series([Decimal(7), "a"], dtype=pl.Object), {"x": 7}),
        (pl.Series([None, None]), {}),
        (pd.Series(["a", None]), {"x": "a"}),
        (pd.Series(["<5", 1.5]), {"x": "<5"}),
        (pd.Series([{"a": 1}, {"a": "b"}]), {"x.a": 1}),
        (pd.Series([None, 1], dtype="Int64"), {}),
        (pd.Series([2.5, 0], dtype="Sparse[float]"), {"x": 2.5}),
        (pd.Series(pd.cut([1, 5], [0, 3, 6])), {"x": "(0, 3]"}),
        (pd.Series(pd.period_range("2024-01", periods=2, freq="M")), {"x": "2024-01"}),
    ],
    ids=lambda value: str(getattr(value, "dtype", "")),
)
def test_a_feature_of_any_type(column, first):
    table = POLARS.with_columns(x=column) if isinstance(column, pl.Series) else FRAME.assign(x=column)
    assert [row["features"] for row in events(table)[0].values()][:1] == [first]


@pytest.mark.parametrize(
    "table",
    [
        FRAME.assign(x=pd.Categorical([110, 111])),
        FRAME.assign(x=pd.Categorical([110.0, 111.0])),
        FRAME.assign(x=pd.Categorical(["110", "111"])),
        FRAME.assign(x=pd.Categorical([110, "111"])),
        POLARS.with_columns(x=pl.Series(["110", "111"], dtype=pl.Categorical)),
        POLARS.with_columns(x=pl.Series(["110", "111"], dtype=pl.Enum(["111", "110"]))),
        pa.table(BASE | {"outcome": [1, 0], "x": pa.array([110, 111]).dictionary_encode()}),
    ],
)
def test_a_declared_category_is_still_one_where_features_become_json(table, tmp_path, monkeypatch):
    sources = [table]
    if isinstance(table, pl.DataFrame):
        table.write_parquet(tmp_path / "table")
        sources.append(tmp_path / "table")
    elif isinstance(table, pd.DataFrame) and table["x"].cat.categories.dtype != object:
        table.to_parquet(tmp_path / "table", row_group_size=1)
        sources.append(tmp_path / "table")
    declared, from_columns = [], features.from_columns

    def noting(columns, *others):
        declared.append(cells.is_categorical(columns["x"]))
        return from_columns(columns, *others)

    monkeypatch.setattr(features, "from_columns", noting)
    plain_ids = events(FRAME.assign(x=[110, 111]))[0].keys()
    assert [events(source)[0].keys() for source in sources] == [plain_ids] * len(sources)
    assert declared == [False] + [True] * len(sources)


def test_fields_of_any_type(tmp_path):
    zoned = (
        pl.col("time").dt.cast_time_unit("ns").dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo")
    )
    views = POLARS.with_columns(pl.all().cast(pl.String))
    views.write_parquet(tmp_path / "views.parquet")
    tables = [
        POLARS.lazy(),
        POLARS.with_columns(zoned, pl.col("probability").cast(pl.Decimal(9, 4)), pl.col("outcome") == 1),
        views.with_columns(pl.all().cast(pl.Categorical)),
        views.to_arrow(compat_level=pl.CompatLevel.newest()),
        tmp_path / "views.parquet",
        FRAME.set_index("time"),
        FRAME.set_axis([7, 3]),
        FRAME.assign(outcome=["yes", 0], time=[BASE["time"][0], "2024-01-02 12:00"]),
    ]
    assert len(events(FRAME)[0]) == 2
    assert [events(table) for table in tables] == [events(FRAME)] * len(tables)


@pytest.mark.parametrize(
    "thing", [BASE, [BASE], np.ones((2, 2)), FRAME["time"], POLARS["time"], b"time"], ids=type
)
def test_what_is_no_table_is_refused(thing):
    with pytest.raises(UsageError, match="must be a path, or an Arrow, pandas or Polars table"):
        events(thing)
