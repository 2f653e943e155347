"""The exporter, on an assessment written out by hand and on real ones."""

import collections
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path
from types import SimpleNamespace as Part

import pytest
from prometheus_client.parser import text_string_to_metric_families

from monitor.alert_catalog import alert_catalog
from monitor.assessment.base import Alert
from monitor.config import Settings
from monitor.demo.hospital import Hospital, SimulatedModel
from monitor.outputs.prometheus.catalog import FAMILIES, MAX_FEATURES, MAX_STRATA, MAX_VINTAGES
from monitor.outputs.prometheus.exposition import Exporter
from monitor.outputs.runbook import runbook_page
from tests.support.alerting import AWKWARD, ROOT, program, run
from tests.support.product import Rig

GOLDEN = Path(__file__).parents[1] / "fixtures/metrics.txt"
NOW = 1.8e9


def day(year, month=1):
    return datetime(year, month, 1, tzinfo=UTC)


def samples(text):
    return [sample for family in text_string_to_metric_families(text.decode()) for sample in family.samples]


def own(text):
    return text[: text.index(b"# HELP process_")]


# fmt: off
def written_out():
    """Every figure differs, so that the golden scrape shows which went where."""
    page = Alert(name="RecalibrationNeeded", severity="critical", fired_at=day(2026, 6), since=day(2026, 3),
                 summary="The model overpredicts by 40% above 0.3.")
    lost = Alert(name="OutcomesMissing", severity="critical", segment="site=north", fired_at=day(2026, 2),
                 summary="Events are missing.")
    earlier = Alert(name="EarlierVersionsMiscalibrated", severity="critical", fired_at=day(2026, 1),
                    summary="In version 2, the model overpredicts.")
    north = Part(n=600, oe_ratio=0.71, ece=0.072, ece_interval=(0.052, 0.092))
    model = Part(
        model="readmission", version="3", stratum="year", retired_at=None, failure=None, pending=77,
        tolerance=0.05, developed=day(2024), firing=[page, lost, earlier], stopped_at=day(2026, 10),
        reporting_delay=Part(median_seconds=7200, nearly_all_seconds=86400),
        early=Part(events=130, expected=104, expected_in_horizon=260, projected_oe=1.25,
                   projected_oe_interval=(1.05, 1.45), event_curve="learned",
                   newest=Part(events=99, expected=101, expected_in_horizon=240, projected_oe=0.98,
                               projected_oe_interval=(0.79, 1.19)),
                   vintages=[Part(start=day(2026, 8),
                                  points=[Part(age_days=4.5, observed=0.11, expected=0.085)])]),
        verdict=Part(urgency=6, standing="recalibrate", headline="Recalibrate now"),
        clocks=Part(last_prediction=day(2026, 9), outcome=day(2026, 8), settled_through=day(2026, 7)),
        online=Part(n=1000, events=200, ece=0.06, ece_interval=(0.04, 0.08), noise_floor=0.02, brier=0.15,
                    auc=0.78, oe_ratio=0.8, oe_interval=(0.7, 0.9), citl=-0.3, citl_interval=(-0.4, -0.2),
                    slope=0.85, slope_interval=(0.75, 0.95), score_psi=0.013,
                    curve_by_decile=[Part(bin=9, predicted=0.42, observed=0.3, interval=(0.22, 0.39))]),
        expected=Part(event_rate=0.23, auc=0.74, brier=0.16, score_psi=0.017,
                      decisions=[Part(threshold=0.2, sensitivity=0.69, ppv=0.36, net_benefit=0.09)]),
        strata=[Part(start=day(2025), end=day(2026), ece=0.031, ece_interval=(0.021, 0.041),
                     drift=Part(mmd2=0.002)),
                Part(start=day(2026), end=day(2027), ece=None, ece_interval=None, drift=None)],
        cdi=Part(alpha=0.037, alpha_interval=(0.027, 0.047), beta=0.004, paper=Part(alpha=0.033),
                 by_risk_band=[Part(name="low", alpha=None)],
                 by_segment=[Part(name="site=north", alpha=0.044)]),
        forecast=Part(established=True, earliest=day(2026, 2), expected=day(2026, 4), latest=None, forms=[
            Part(curve=Part(t=(1, 1), ece=(0.029, 0.059), lower=(0.019, 0.049), upper=(0.039, 0.069)))]),
        drift=Part(features=12, missing=[Part(name="ward")], ignored={"id": "id", "note": "text"},
                   features_over_limit=3, threshold=Part(mmd2=0.005),
                   rolling=Part(mmd2=0.007, p_value=0.001, distributions=[Part(name="age")],
                                features=[Part(name="age", share=0.66, p_value=1e-9)])),
        input_changes=Part(changed=[Part(feature=None, kind="shift"), Part(feature="dose", kind="blank")]),
        segments=[Part(name="site=north", online=north)], risk_bands=[Part(name="low", online=None)],
        coverage=Part(recent=0.98, fates={"event": 410, "unlabelled": 25}),
        evidence=[Part(alert="RecalibrationNeeded", segment=None, progress=1),
                  Part(alert="SegmentMiscalibrated", segment="site=north", progress=0.25)],
    )
    return Part(
        program="1.2.3", simulated=False, assessed_at=day(2026, 10), models=[model],
        events=Part(counts=[Part(kind="outcomes", fate="rejected", reason="bad_json", total=14)],
                    unjoined=31, recent_unjoined_share=0.12),
        kafka=Part(waiting_for=None, read_through=day(2026, 9),
                   lag=[Part(topic="outcomes", partition=0, records=55)]),
        alerts=[Alert(name="EventsRejected", severity="warning", fired_at=day(2026, 9), summary="Some.")],
    )
# fmt: on


def test_the_golden_scrape():
    exporter = Exporter(
        Settings(public_url="https://cdi.example.org/"), lambda: day(2026, 10).timestamp() + 4
    )
    text = exporter.render(written_out())
    assert own(text).decode() == GOLDEN.read_text()
    assert {sample.name for sample in samples(own(text))} == FAMILIES.keys()
    run(program("promtool"), "check", "metrics", input=text.decode())


def test_the_age_rises_while_the_assessment_stands_still():
    times = iter(day(2026, 10).timestamp() + late for late in (1, 900))
    exporter, assessment = Exporter(Settings(), lambda: next(times)), written_out()
    assert b"\ncdi_assessment_age_seconds 1\n" in exporter.render(assessment)
    assert b"\ncdi_assessment_age_seconds 900\n" in exporter.render(assessment)


def test_the_score_psi_of_the_online_window_stands_in_for_an_unknown_one():
    assessment = written_out()
    assessment.models[0].expected.score_psi = None
    assert b'cdi_score_psi{model="readmission",version="3"} 0.013' in Exporter(Settings()).render(assessment)


@pytest.mark.parametrize("retired_at", [None, day(2026, 9)])
def test_an_alert_about_a_whole_model_has_the_same_series_whichever_versions_hold_it(retired_at):
    def series(*models):
        assessment.models = models
        return [line for line in own(exporter.render(assessment)).splitlines() if b"EarlierVersions" in line]

    assessment, exporter = written_out(), Exporter(Settings())
    (old,) = assessment.models
    before = series(old)
    assert len(before) == 2 and not any(b"version=" in line for line in before)
    new = Part(**vars(old) | {"version": "4"})
    old = Part(**vars(old) | {"retired_at": retired_at})
    assert series(old, new) == series(old, Part(**vars(new) | {"firing": []})) == before


def test_names_stay_text():
    assessment = written_out()
    assessment.models[0].model = name = f"{AWKWARD}\n\\"
    found = samples(Exporter(Settings()).render(assessment))
    assert {sample.labels.get("model") for sample in found} == {None, name}
    (key,) = (sample.labels["key"] for sample in found if "key" in sample.labels)
    assert re.fullmatch(r"[\w %./-]+", key)


def test_links_never_name_the_wildcard_address():
    assert b"0.0.0.0" not in Exporter(Settings(listen="0.0.0.0:9464")).render(written_out())


@pytest.fixture(scope="module")
def steps(tmp_path_factory):
    """A real assessment with only predictions, then with their history, then with the version retired."""
    hospital = Hospital(NOW, models=(SimulatedModel("m", 0.11, 0, 2.5, 7000, -1.4, drifting=("lactate",)),))
    with Rig(tmp_path_factory.mktemp("state"), NOW, horizon="30d", stratum="month") as rig:
        rig.send(
            "predictions",
            [{"model": "m", "version": "1", "id": "patient", "time": NOW - 9, "probability": 0.5}],
        )
        unlabelled = rig.assess()
        rig.ledger.append(hospital.history())
        whole = rig.assess()
        rig.ledger.retire(rig.ledger.versions()[0], True)
        return unlabelled, whole, rig.assess()


def test_unknown_values_and_retired_versions_have_no_series(steps):
    unlabelled, whole, retired = (samples(Exporter(Settings()).render(each)) for each in steps)
    measured = {"cdi_ece", "cdi_mmd_squared", "cdi_decay_rate", "cdi_label_coverage_ratio"}
    assert not measured & {sample.name for sample in unlabelled}
    assert measured <= {sample.name for sample in whole}
    assert not [sample for sample in retired if "model" in sample.labels]
    states = {each.labels["alert"]: each.value for each in unlabelled if each.name == "cdi_alert_firing"}
    assert states == dict.fromkeys(alert_catalog().keys() - {"MonitorDown"}, 0)


def test_a_real_scrape_is_clean_and_holds_no_id_or_feature_value(steps):
    text = Exporter(Settings()).render(steps[1])
    run(program("promtool"), "check", "metrics", input=text.decode())
    found = [(sample.name, *sorted(sample.labels.items())) for sample in samples(text)]
    assert len(set(found)) == len(found)
    assert not re.search(rb"patient|\bm-\d|elective|emergency|NaN", text)
    assert all(alert.severity == alert_catalog()[alert.name].severity for alert in steps[1].models[0].alerts)


def test_kept_text_never_outlives_its_assessment_on_any_thread(steps):
    fresh = [own(Exporter(Settings(), lambda: NOW).render(each)) for each in steps]
    with ThreadPoolExecutor(3) as pool:
        assert list(map(own, pool.map(Exporter(Settings(), lambda: NOW).render, steps * 5))) == fresh * 5


def test_a_version_stays_within_the_documented_number_of_series(steps):
    (model,) = steps[1].models
    assert len(model.strata) > MAX_STRATA
    rolling = model.drift.rolling
    many = [Part(name=f"f{number}", share=0.01, p_value=1) for number in range(5 * MAX_FEATURES)]
    alerts = [
        Alert(name=name, severity="warning", fired_at=day(2026), summary="") for name in alert_catalog()
    ]
    longest = max(model.early.vintages, key=lambda each: len(each.points))
    worst = {
        "drift": model.drift.model_copy(update={"rolling": rolling.model_copy(update={"features": many})}),
        "alerts": [alert for alert in alerts if alert_catalog()[alert.name].scope in ("version", "model")],
        "stopped_at": day(2026),
        "reporting_delay": Part(median_seconds=60, nearly_all_seconds=60),
        "early": model.early.model_copy(
            update={
                "vintages": [
                    longest.model_copy(update={"start": day(2000 + number)})
                    for number in range(2 * MAX_VINTAGES)
                ]
            }
        ),
        "input_changes": Part(changed=[Part(feature=each.name, kind="shift") for each in many]),
    }
    found = samples(
        Exporter(Settings()).render(steps[1].model_copy(update={"models": [model.model_copy(update=worst)]}))
    )
    segments = (sample.labels.get("segment", "") for sample in found if "model" in sample.labels)
    counts = collections.Counter(segment if "=" in segment else None for segment in segments)
    stated = re.search(
        r"at most (\d+) series, and (\d+) more", (ROOT / "docs/reference/metrics.md").read_text()
    )
    assert 0.9 * int(stated[1]) < counts.pop(None) <= int(stated[1])
    assert set(counts.values()) == {int(stated[2]) - 1}  # the last comes when the segment's alert fires


def test_no_alert_about_a_version_leaves_its_verdict_healthy_or_names_a_command_that_it_lacks():
    for name, kind in alert_catalog().items():
        if kind.scope == "version":
            assert (
                kind.blind_step or kind.watch_headline or name in ("RecalibrationNeeded", "RecalibrationDue")
            )
        commands = {"status", "recalibrate", "retire"} if kind.scope == "version" else {"status"}
        assert set(re.findall(r"{(\w*)}", kind.next_step)) <= commands


def test_every_alert_that_the_code_raises_has_an_entry_in_the_runbook():
    source = "".join(file.read_text() for file in (ROOT / "monitor/assessment").rglob("*.py"))
    source = re.sub(r"__all__ = \[.*?\]|TypeVar\(.*?\)", "", source, flags=re.DOTALL)
    assert set(re.findall(r'"((?:[A-Z][a-z]+){2,})"', source)) == alert_catalog().keys() - {"MonitorDown"}
    page = runbook_page()
    assert all(f'<h2 id="{name.lower()}">' in page for name in alert_catalog())
    assert not re.search(r"https?://|<script", page)
