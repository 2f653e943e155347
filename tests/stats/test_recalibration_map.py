import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from monitor.errors import UsageError
from monitor.stats.recalibration.map import RecalibrationMap

TESTS = Path(__file__).parents[1]
LOGISTIC, POINTS = (TESTS / "fixtures" / f"map-format-1-{kind}.json" for kind in ("logistic", "points"))


def test_format_1_gives_the_same_risks_in_every_release():
    # The odds are the square root of the score's, times exp(−0.5).
    odds = np.array([(1e-6 / (1 - 1e-6)) ** 0.5, 1 / 3, 1, 2]) * np.exp(-0.5)
    assert RecalibrationMap.load(LOGISTIC).apply([0, 0.1, 0.5, 0.8]) == pytest.approx(odds / (1 + odds))
    assert RecalibrationMap.load(POINTS).apply([0, 1e-318, 0.2, 0.55, 1]) == pytest.approx(
        [0.05, 0.05, 0.15, 0.375, 0.5]
    )


@pytest.mark.parametrize("file", [LOGISTIC, POINTS])
def test_saving_writes_what_was_read(file, tmp_path):
    RecalibrationMap.load(file).save(tmp_path / "map.json")
    assert json.loads((tmp_path / "map.json").read_text()) == json.loads(file.read_text())


@pytest.mark.parametrize("file", [LOGISTIC, POINTS])
def test_both_recipes_of_the_manual_apply_the_map(file, tmp_path, monkeypatch):
    manual = (TESTS.parent / "docs" / "guide" / "recalibration.md").read_text(encoding="utf-8")
    with_package, without = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    shutil.copy(file, tmp_path / "map.json")
    monkeypatch.chdir(tmp_path)
    first, second = {}, {}
    exec(with_package, first)
    exec(without, second)
    scores = np.append(np.linspace(0, 1, 101), 1e-318)
    assert "monitor" not in without
    assert second["risks"] == pytest.approx(first["risks"])
    assert second["recalibrate"](scores) == pytest.approx(first["recalibration"].apply(scores))


@pytest.mark.parametrize("file", [LOGISTIC, POINTS])
def test_apply_keeps_the_shape_and_refuses_what_is_no_probability(file):
    recalibration = RecalibrationMap.load(file)
    assert [recalibration.apply(np.full(shape, 0.2)).shape for shape in [(), (0,), (2, 3)]] == [
        (),
        (0,),
        (2, 3),
    ]
    for score in (-0.1, 23, np.nan):
        with pytest.raises(UsageError, match="from 0 to 1"):
            recalibration.apply([0.5, score])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": 2, "curve": "new"}, "has format 2.*upgrade"),
        ({"format": None}, "no format number"),
        ({"curve": {"kind": "logistic", "intercept": 0, "slope": -1}}, "curve.logistic.slope"),
        ({"curve": {"kind": "points", "scores": [0.1, 0.2], "risks": [0.3, 0.2]}}, "never fall"),
        ({"curve": {"kind": "points", "scores": [0, 1e-318], "risks": [0, 1]}}, "must rise"),
        ({"curve": {"kind": "points", "scores": [0.1], "risks": [1.2]}}, "less than or equal to 1"),
        ({"curve": {"kind": "points", "scores": [0.1], "risks": []}}, "one risk for each score"),
    ],
)
def test_a_wrong_file_is_refused_with_the_reason(change, message, tmp_path):
    (tmp_path / "map.json").write_text(json.dumps(json.loads(POINTS.read_text()) | change))
    with pytest.raises(UsageError, match=message):
        RecalibrationMap.load(tmp_path / "map.json")


def test_a_missing_or_broken_file_is_named(tmp_path):
    (tmp_path / "broken.json").write_text("{")
    for name in ("missing.json", "broken.json"):
        with pytest.raises(UsageError, match=name):
            RecalibrationMap.load(tmp_path / name)
