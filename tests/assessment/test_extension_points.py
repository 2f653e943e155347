"""The manual's example adds a summary table and analyses, and changes nothing in the product."""

import json
import os
import re
import tomllib
from pathlib import Path

import numpy as np
import pytest

from monitor.alert_catalog import alert_catalog
from monitor.assessment.analyses import MODEL_ANALYSES, VERSION_ANALYSES
from monitor.ledger.store.backup import restore
from monitor.ledger.summary_tables import SUMMARY_TABLES
from monitor.outputs.prometheus.exposition import Exporter
from tests.spark.cluster import ENVIRONMENT
from tests.spark.pair import Pair
from tests.support.events import at, heartbeat, label, score
from tests.support.product import Rig, cli

PAGE = (Path(__file__).parents[2] / "docs/development/adding-an-analysis.md").read_text(encoding="utf-8")
ENTRY = tomllib.loads(re.search(r"```toml alert_catalog.toml\n(.*?)```", PAGE, re.DOTALL)[1])
EXAMPLE = "\n".join(
    [
        "from monitor.alert_catalog import AlertKind, alert_catalog",
        f"alert_catalog().update({{name: AlertKind(**keys) for name, keys in {ENTRY!r}.items()}})",
        *re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL),
    ]
)
DELAYS = np.random.default_rng(0).integers(0, 40, 300).tolist()
PREDICTIONS = [score(n, n // 5, version="12"[n >= 200]) for n in range(300)]
OUTCOMES = [*(label(n, n // 5 + delay + 0.5, 1) for n, delay in enumerate(DELAYS)), heartbeat(150)]


def expected(delays=DELAYS):
    first, second = ([each for each in some if each < 30] for some in (delays[:200], delays[200:]))
    return [(np.median(first), None), (np.median(second), len(first) + len(second))]


def found(assessment):
    document = assessment if isinstance(assessment, dict) else json.loads(assessment.model_dump_json())
    return [(each["median_days_to_event"], each.get("events_of_all_versions")) for each in document["models"]]


@pytest.fixture
def extend():
    """Runs the example, and afterwards takes it off the lists again."""
    before = [(each, [*each]) for each in (SUMMARY_TABLES, VERSION_ANALYSES, MODEL_ANALYSES)]
    yield lambda: exec(EXAMPLE, {"__name__": __name__})
    for each, own in before:
        each[:] = own
    alert_catalog.cache_clear()


@pytest.mark.parametrize("kind", [Rig, Pair], ids=["daemon", "live job"])
def test_it_is_stored_and_restated(extend, tmp_path, kind):
    extend()
    with kind(tmp_path, horizon="30d") as rig:
        rig.send("predictions", PREDICTIONS)
        assert {"few_events"} <= {note.code for note in rig.assess().models[0].notes}
        rig.send("outcomes", OUTCOMES)
        rig.assess()
        assert found(rig.assess()) == expected()
        # Late events of the earlier version reach the model's analysis too.
        rig.send("outcomes", [label(n, n // 5 + 0.25, 1) for n in range(120)])
        rig.assess()
        assert found(rig.assess()) == expected([0] * 120 + DELAYS[120:]) != expected()
        (alert,) = (each for each in rig.assess().models[0].alerts if each.name in ENTRY)
        assert (alert.severity, f"{alert.fired_at:%F}") == ("warning", at(3)[:10])


def test_it_is_filled_in_an_older_store_and_outlives_its_rows_in_a_backup(extend, tmp_path):
    with Rig(tmp_path / "state", horizon="30d") as rig:
        rig.send("predictions", PREDICTIONS)
        rig.send("outcomes", OUTCOMES)
        rig.assess()
        extend()
        rig.restart()
        assert found(rig.assess()) == expected()
        rig.assess(31 * 86400)
        rig.expire()
        assert rig.rows_in("predictions") == 0
        rig.ledger.back_up(tmp_path / "backup")
    restore(tmp_path / "backup", rig.settings.model_copy(update={"state": tmp_path / "restored"}))
    with Rig(tmp_path / "restored", now=rig.now, horizon="30d", min_count=5) as restored:
        assert found(restored.assess()) == expected()


def test_its_alert_reaches_the_verdict_and_the_metrics(extend, tmp_path):
    extend()
    with Rig(tmp_path, horizon="30d", min_rows=100) as rig:
        rig.send("predictions", [score(n, n // 50, probability=0.5) for n in range(200)])
        rig.send("outcomes", [*(label(n, n // 50 + 0.5, n % 2) for n in range(200)), heartbeat(50)])
        assessment = rig.assess()
    assert assessment.models[0].verdict.headline == "Events come at once"
    assert b'alert="EventsComeAtOnce"} 1' in Exporter(rig.settings).render(assessment)


def test_it_works_on_spark(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(EXAMPLE)  # so that Spark's workers have it too
    for name, events in (("predictions", PREDICTIONS), ("outcomes", OUTCOMES[:-1])):
        (tmp_path / name).write_text("\n".join(map(json.dumps, events)))
    paths = os.pathsep.join([str(tmp_path), *filter(None, [os.environ.get("PYTHONPATH")])])
    flags = "--horizon=30d", "--outcomes=outcomes", "--outcomes-through=2025-12-31", "--spark=local[2]"
    done = cli(
        "replay", "predictions", "--json", *flags, env=ENVIRONMENT | {"PYTHONPATH": paths}, cwd=tmp_path
    )
    assert done.returncode == 0, done.stderr
    assert found(json.loads(done.stdout)) == expected()
