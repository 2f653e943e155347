"""An analysis runs again only when its own inputs or settings have changed."""

import json
import shutil
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet
import pytest

from monitor.assessment.analysis import analysis
from monitor.assessment.base import Findings
from monitor.assessment.history import result_cache
from monitor.assessment.history.declared_settings import UndeclaredSetting
from tests.assessment.test_drift import decaying, part
from tests.support.product import Rig, history_of

CALIBRATION = {"stratum", "fit_runs", "baseline", "online", "groups"}
PAGE_RULE = {"calibration_alerts", "checkpoint", "schedules", "early_episodes", "early"}
ASSESS_ANEW = """
import json, sys
from monitor.assessment.history.result_cache import Cache
from tests.support.product import Rig
Cache.put = lambda self, name, *_: sys.exit(f"{name} was computed again")
with Rig(sys.argv[1], **json.loads(sys.argv[2])) as rig:
    print(rig.assess().models[0].model_dump_json())
"""


@pytest.fixture(scope="module")
def assessed(tmp_path_factory):
    """The folder of a store that has been assessed and saved, its settings, and what was found."""
    folder, (table, _) = tmp_path_factory.mktemp("assessed"), decaying(600)
    pyarrow.parquet.write_table(
        pa.table({name: table[name][:900] for name in ("x0", "x1")}), folder / "reference"
    )
    settings = {"horizon": "7d", "reference": str(folder / "reference")}
    with Rig(folder / "state", **settings) as rig:
        rig.load(part(table | {"outcome_time": table["time"]}, slice(None, None, 3)))
        model = rig.assess().models[0]
        rig.assessor.save(rig.now, caches=True)
    assert model.cdi and model.drift.trajectory and model.schedules.schedules
    return folder / "state", settings, model


def test_a_new_process_computes_nothing(assessed, tmp_path):
    state, settings, model = assessed
    command = [
        sys.executable,
        "-c",
        ASSESS_ANEW,
        shutil.copytree(state, tmp_path / "state"),
        json.dumps(settings),
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == model.model_dump(mode="json")


@pytest.mark.parametrize(
    ("change", "recomputed"),
    [
        ({"lead_time": "10d", "prediction_silence": "9d", "retention": "40d"}, set()),
        ({"false_drifts_per_year": 0.5}, {"drift"}),
        ({"false_pages_per_year": 0.0501}, PAGE_RULE),
        ({"min_coverage": 0.5}, PAGE_RULE | {"due", "recalibration", "expected"}),
        ({"tolerance": 0.049}, PAGE_RULE | {"due", "recalibration", "decay", "drift"}),
        ({"thresholds": [0.2]}, CALIBRATION | {"due", "decay", "drift", "expected"}),
    ],
    ids=lambda each: next(iter(each)) if isinstance(each, dict) else "",
)
def test_a_setting_recomputes_only_the_analyses_that_read_it(
    assessed, tmp_path, computed, change, recomputed
):
    state, settings, _ = assessed
    with Rig(shutil.copytree(state, tmp_path / "state"), **settings | change) as rig:
        model = rig.assess().models[0]
        assert {name.replace("-", "/").partition("/")[0] for name in computed} == recomputed
        rig.ledger.drop_caches(keep_prefix="no key begins so")
        rig.assessor = type(rig.assessor)(rig.ledger, rig.settings, live=True)
        assert rig.assess().models[0] == model


def test_another_release_computes_all_anew_and_deletes_the_old_results(
    assessed, tmp_path, computed, monkeypatch
):
    state, settings, _ = assessed
    with Rig(shutil.copytree(state, tmp_path / "state"), **settings) as rig:
        series = rig.ledger.versions()[0].series
        rig.ledger.save_results([(series, "renamed since", "an older key", "{}")], [])
        monkeypatch.setattr(
            result_cache, "_stamp", lambda key, own=result_cache._stamp: own((key, "changed"))
        )
        rig.assess()
        assert {name for name, is_cache in rig.ledger.reader.results(series) if is_cache} >= set(computed)
        assert {"decay", "drift", "schedules"} <= set(computed)
        assert ("renamed since", True) not in rig.ledger.reader.results(series)


def test_a_setting_that_is_not_declared_cannot_be_read():
    @analysis("careless", inputs=[], settings=["min_count"])
    def careless(history) -> Findings:
        return history.settings.min_count and history.settings.tolerance

    with pytest.raises(UndeclaredSetting, match="careless reads `tolerance`"):
        careless(history_of(decaying(1)[0]))
