"""Files as people save them, through the command line."""

import bz2
import gzip
import io
import json
import lzma
import math
import unicodedata
import zipfile
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest

from tests.support.product import cli

_rng = np.random.default_rng(0)
ROWS = [
    {
        "time": datetime(2024, 1, 3, 9) + timedelta(days=2 * i),
        "probability": int(_rng.integers(5, 95)) / 100,
        "outcome": int(_rng.integers(2)),
        "cost": None if i % 9 == 0 else int(_rng.integers(100_000, 900_000)) / 100,
        "care_unit": ("north", "süd")[i % 2],
        "smoker": bool(i % 3),
    }
    for i in range(60)
]
FEATURES = ("cost", "care_unit", "smoker")


def text(rows=ROWS, between=",", header=str, blank="", **spell):
    lines = [map(header, rows[0])]
    lines += [[blank if v is None else spell.get(k, str)(v) for k, v in row.items()] for row in rows]
    return "".join(between.join(line) + "\n" for line in lines)


def having(*names, rows=ROWS):
    return [{name: row[name] for name in names} for row in rows]


def json_lines(rows):
    return "".join(json.dumps(row, default=str) + "\n" for row in rows)


def written(write):
    write(sink := io.BytesIO())
    return sink.getvalue()


def zipped(sink):
    with zipfile.ZipFile(sink, "w") as archive:
        archive.writestr("export/table.csv", CLEAN)


def as_r_writes(rows, between):
    """`write.table` quotes text, and gives each row a name, for which the header has no cell."""
    quoted = '"{}"'.format
    header, *lines = text(rows, between, quoted, "NA", time=datetime.isoformat, care_unit=quoted).splitlines()
    return "\n".join([header, *(quoted(i) + between + line for i, line in enumerate(lines, 1))]) + "\n"


def continental(number):
    return f"{number:,.2f}".translate(str.maketrans(",.", ".,"))


CLEAN = text()
HEADER, *LINES = CLEAN.splitlines(keepends=True)
NESTED = [
    {"at": row["time"], "y": row["outcome"], "out": [{"data": [0, row["probability"]]}], "in": features}
    for row, features in zip(ROWS, having(*FEATURES), strict=True)
]
FORMS = {
    "bom and crlf": ["\ufeff" + CLEAN.replace("\n", "\r\n")],
    "decimal commas": [text(between=";", probability=continental, cost=continental)],
    "whole percentages": [
        text(between=";", probability=lambda p: f"{100 * p:.0f}", cost=continental),
        "scale=percent",
    ],
    "tabs": [text(between="\t")],
    "header case": [text(header=lambda name: f" {name.upper().replace('_', ' ')} ")],
    "title and blanks": ["Export\n\n" + HEADER + "\n,,,,,\n".join(LINES)],
    "index": ["," + HEADER + "".join(f"{i},{line}" for i, line in enumerate(LINES))],
    "row names": [HEADER + "".join(f"{i},{line}" for i, line in enumerate(LINES, 1))],
    "write.table": [as_r_writes(ROWS, " ")],
    "write.table with tabs": [as_r_writes(ROWS, "\t")],
    "write.table without quotes": [as_r_writes(ROWS, " ").replace('"', "")],
    "words": [text(blank="NULL", outcome=["No", "YES"].__getitem__, smoker=lambda v: str(v).upper())],
    "numbers": [text(blank="NA", outcome="{:e}".format, probability="{:.0%}".format)],
    "own words": [text(outcome=["alive", "died"].__getitem__), "outcome_values={died=1,alive=0}"],
    "decomposed accents": [unicodedata.normalize("NFD", CLEAN)],
    "day first": [text(time="{:%d/%m/%Y %H:%M}".format)],
    "month names": [text(time="{:%d %b %Y %I:%M %p}".format)],
    "pattern": [text(time="{:%Hh %j/%Y}".format), "time_format=%Hh %j/%Y"],
    "excel": [text(time=lambda t: str((t - datetime(1899, 12, 30)) / timedelta(1))), "time_format=excel"],
    "sas": [
        text(time=lambda t: f"{(t - datetime(1960, 1, 1)).total_seconds():.0f}"),
        "time_format=seconds since 1960",
    ],
    "utf-16": [CLEAN.encode("utf-16"), "encoding=utf-16"],
    "json lines": [json_lines(reversed(ROWS))],
    "paths": [
        json.dumps(NESTED, default=str),
        *("time=at", "outcome=y", "probability=out[0].data[1]", "features_in=in"),
    ],
    "ignored": [text([row | {"Full Name": "x"} for row in ROWS]), "ignore=full_name"],
    "chosen": [text([row | {"other": 1} for row in ROWS]), "features=Cost,care_unit,smoker"],
    "parquet": [written(pl.DataFrame(ROWS).write_parquet)],
    "zip": [written(zipped)],
    **{codec: [pa.compress(CLEAN.encode(), codec, asbytes=True)] for codec in ("zstd", "lz4")},
    **{codec.__name__: [codec.compress(CLEAN.encode())] for codec in (gzip, bz2, lzma)},
}


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    file = tmp_path_factory.mktemp("reference") / "reference.parquet"
    pl.DataFrame(having(*FEATURES)[:40]).write_parquet(file)
    return "--reference", file


@pytest.fixture(scope="module")
def clean(replayed, reference):
    (file := reference[1].with_name("clean.csv")).write_bytes(CLEAN.encode())
    (model,) = replayed(file, *reference)["models"]
    first, rows = model["strata"][0], ROWS[:45]
    assert first["brier"] == pytest.approx(np.mean([(r["probability"] - r["outcome"]) ** 2 for r in rows]))
    assert {feature["name"] for feature in first["drift"]["features"]} == set(FEATURES)
    return model


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_result_of_the_clean_file(replayed, save, reference, clean, form):
    content, *keys = FORMS[form]
    assert replayed(save(content), *reference, *(f"--set=input.{key}" for key in keys))["models"] == [clean]


def test_a_reference_in_another_form(replayed, save, clean):
    theirs = text(having(*FEATURES)[:40], between=";", header=str.title, cost=continental)
    assert replayed(save(CLEAN), "--reference", save(theirs, "reference"))["models"] == [clean]


@pytest.mark.parametrize("between", " ,\t")
def test_a_reference_with_row_names(replayed, save, clean, between):
    theirs = as_r_writes(having(*FEATURES)[:40], between)
    assert replayed(save(CLEAN), "--reference", save(theirs, "reference"))["models"] == [clean]


def test_a_folder_of_parquet(replayed, tmp_path, reference, clean):
    pyarrow.parquet.write_to_dataset(pa.Table.from_pylist(ROWS), tmp_path, partition_cols=["care_unit"])
    (tmp_path / "_SUCCESS").touch()
    assert replayed(tmp_path, *reference)["models"] == [clean]


def test_logits(replayed, save, clean):
    logits = save(text(probability=lambda p: repr(math.log(p / (1 - p)))))
    (model,) = replayed(logits, "--set", "input.scale=logit")["models"]
    assert model["strata"][0]["brier"] == pytest.approx(clean["strata"][0]["brier"])


def test_two_tables(replayed, save, clean):
    rows = [row | {"id": i, "mrn": float(i)} for i, row in enumerate(ROWS)]
    scores = save(text(having("id", "time", "probability", rows=rows)))
    outcomes = save(gzip.compress(json_lines(having("mrn", "time", "outcome", rows=rows)).encode()), "labels")
    flags = "--outcomes", outcomes, "--set", "input.outcome_id=mrn", "--horizon", "7d"
    first = replayed(scores, *flags)["models"][0]["strata"][0]
    assert (first["n"], first["brier"]) == (45, pytest.approx(clean["strata"][0]["brier"]))


def test_a_pipe_in_an_ascii_locale_with_a_bad_row():
    ascii_only = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    flags = "--json", "--segment", "care_unit"
    done = cli("replay", "/dev/stdin", *flags, input=CLEAN + "short,row\n", env=ascii_only, encoding="utf-8")
    counts = json.loads(done.stdout)["events"]
    assert (counts["accepted"], counts["rejected"]) == (60, 1)
    assert "süd" in done.stdout and "line 62" in done.stderr


def test_a_feature_that_the_reference_lacks_is_named_unless_it_is_rare(replayed, save, reference):
    rows = [
        row | {"Lactate": i if i > 40 else None, "private": i, "rare": 1 if i > 50 else None}
        for i, row in enumerate(ROWS)
    ]
    (model,) = replayed(save(json_lines(rows)), *reference, "--set", "input.ignore=private")["models"]
    assert model["drift"]["new"] == ["lactate"]
    assert ["lactate" in note["text"] for note in model["notes"] if note["code"] == "features_new"] == [True]


REFUSALS = {
    "no usable row": "",
    "input.scale": HEADER + "2020-01-05,23,1,2,north,1\n",
    "input.date_order": HEADER + "01-09-2018,0.2,1,2,north,1\n",
    "input.probability=COLUMN\nIts columns are: time, 30d_x,": CLEAN.replace("probability", "30d_x"),
    "the 6 cells of the header": HEADER + "".join(line.replace("\n", ",\n") for line in LINES),
    "the 4 cells of the header": "id,name,time,probability\n1,north, J,2024-01-05,0.2\n2,L, K,2024-01-05,0.2",
    "needs a header": "".join(LINES),
    "--set input.outcome=COLUMN": text(having("time", "probability", "care_unit")),
    "line 2: a quote": CLEAN.replace("north", '"north', 1),
    "input.encoding=cp1252": CLEAN.encode("cp1252"),
    "or utf-16": CLEAN.encode("utf-16"),
    "cut short": gzip.compress(CLEAN.encode())[:-20],
    "2,000 columns": "time," * 2001 + "\n",
    "2,000 different keys": json_lines({f"north{i}": 1} for i in range(2001)),
    "4,000,000 values": "[" + "{}," * 2_000_000 + "{}]",
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_an_unusable_file_names_its_cause_and_none_of_its_data(command, save, cause):
    done = command("replay", save(REFUSALS[cause]))
    assert done.status == 2 and cause in done.err and "north" not in done.err


def test_a_reference_with_no_header_is_not_taken_for_names(command, save):
    done = command("replay", save(CLEAN), "--reference", save("71,Smith\n" * 20, "reference"))
    assert done.status == 2 and "header" in done.err and "Smith" not in done.err


def test_check_shows_names_and_no_person(command, save, reference):
    rows = [
        row | {"id": f"mrn{i}", "patient": f"Smith{i}", "site": "big" if i else "Smith", "weight": 70 + i}
        for i, row in enumerate(having("time", "probability", "cost", "care_unit"))
    ]
    table = save(text(rows) + "Smith,0.5,1,north,mrn,Smith,big,1\n")
    done = command("check", table, "--segment", "site", *reference)
    said = " ".join(done.out.split())
    for part in ("site=big", "patient (id)", "body weight", "no outcomes", "bad_time", "Only in it smoker"):
        assert part in said
    assert not any(value in said + done.err for value in ("Smith", "mrn", "north"))
