"""DiscriminationLost through the real ledger."""

from datetime import timedelta

import numpy as np
import pytest

from monitor.assessment.alerts.discrimination import DISCRIMINATION
from monitor.stats.sequential.auc_rule import AucRule
from tests.assessment.test_calibration_alerts import Cohort, day_of, named
from tests.support.product import Rig, replay


def flattened(cohort, first, last=np.inf):
    """Its table, with the mean score for all from one day to another. Calibration stays sound."""
    table = cohort.table()
    is_flat = (cohort.day >= first) & (cohort.day < last)
    return table | {"probability": np.where(is_flat, table["probability"].mean(), table["probability"])}


def rows_of(table, kept):
    return {name: column[kept] for name, column in table.items()}


def test_constant_scores_are_not_healthy_though_they_are_calibrated():
    (model,) = replay(flattened(Cohort(90), 60)).models
    (alert,) = (each for each in model.alerts if each.name != "SuddenInputChange")
    assert (alert.name, alert.severity, alert.resolved_at) == (DISCRIMINATION, "warning", None)
    assert day_of(alert.since) == 60 and day_of(alert.fired_at) in (61, 62, 63, 64)
    assert alert.known_at == alert.fired_at and "AUC is 0.50, and was 0.7" in alert.summary
    assert model.verdict.headline == "Ranks poorly"


def test_it_is_known_when_its_labels_have_matured():
    cohort = Cohort(90)
    predictions = flattened(cohort, 30)
    del predictions["outcome"]
    (alert,) = named(replay(predictions, cohort.outcomes(5), horizon="8d").models[0], DISCRIMINATION)
    assert alert.known_at - alert.fired_at == timedelta(days=10)


@pytest.mark.parametrize(("min_coverage", "alerts"), [(0.95, 0), (0, 1)])
def test_ticks_that_lack_labels_give_no_evidence(min_coverage, alerts):
    cohort = Cohort(90)
    # Losing the labels that agree with their scores leaves no ranking in the rest.
    is_kept = (cohort.day < 40) | ((cohort.z > -1.2) != cohort.y()) | (cohort.site == 0)
    outcomes = cohort.outcomes(5, is_kept)
    (model,) = replay(cohort.predictions(), outcomes, horizon="8d", min_coverage=min_coverage).models
    assert len(named(model, DISCRIMINATION)) == alerts


def test_a_daemon_gives_the_dates_of_a_replay_and_reads_only_new_ticks(tmp_path, monkeypatch):
    cohort = Cohort(100)
    table, read, update = flattened(cohort, 40, 70), [], AucRule.update
    (expected,) = named(replay(table).models[0], DISCRIMINATION)
    assert 70 < day_of(expected.resolved_at) < 85
    monkeypatch.setattr(AucRule, "update", lambda *given: read.extend(given[1].start) or update(*given))
    with Rig(tmp_path, labels_final=True) as rig:
        for first in range(0, 100, 20):
            rig.load(rows_of(table, cohort.day // 20 == first // 20))
            (model,) = rig.assess().models
            rig.restart()
    assert named(model, DISCRIMINATION) == [expected]
    assert len(read) == len(set(read)) > 90


def test_it_resolves_when_the_version_retires(tmp_path):
    with Rig(tmp_path, labels_final=True) as rig:
        rig.load(flattened(Cohort(50), 30))
        assert [alert.name for alert in rig.assess().models[0].firing] == [DISCRIMINATION]
        rig.ledger.retire(rig.ledger.versions()[0])
        (model,) = rig.assess().models
    assert [alert.resolved_at for alert in named(model, DISCRIMINATION)] == [model.retired_at]
