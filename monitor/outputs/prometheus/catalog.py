"""The name, meaning and labels of every metric. The manual's list of metrics is generated from this."""

from typing import NamedTuple

from monitor.assessment.expected import CAVEAT

MAX_STRATA = 24
MAX_FEATURES = 10
MAX_VINTAGES = 6

CONFIRMED = "cdi_alert_confirmed_timestamp_seconds"
ESCALATED = "cdi_alert_escalated"
WORDS = ("summary", "since", "features", "next_step", "report", "runbook")
"""The labels that hold a notification's text. They may change during an incident."""


class Family(NamedTuple):
    """One metric: its help text, and the names of its labels."""

    text: str
    labels: tuple[str, ...] = ()
    """Besides `model` and `version`."""


def _bounds(of: str, *labels: str) -> Family:
    return Family(f"The lower and upper ends of the 95% interval of {of}.", (*labels, "bound"))


def _expected(what: str, *labels: str) -> Family:
    return Family(f"The {what} that the latest scores imply. {CAVEAT}", labels)


SECTIONS = {
    "Verdict and alerts": {
        "cdi_version_info": Family(
            "1 for each version in use. The key names it in characters that need no escaping in a query.",
            ("key", "stratum", "report"),
        ),
        "cdi_urgency": Family(
            "6 recalibrate, 5 cannot be judged, 4 due, 3 watch, 2 too little data, 1 healthy."
        ),
        "cdi_verdict_info": Family("1, with the verdict in words.", ("standing", "headline")),
        "cdi_alert_firing": Family(
            "1 while an alert fires, and 0 while it is quiet. An alert about the pipeline has no model, "
            "and one about a whole model has no version.",
            ("alert", "segment"),
        ),
        CONFIRMED: Family(
            "The time of the assessment, for each alert that fires. Its labels hold the words to send.",
            ("alert", "segment", *WORDS),
        ),
        ESCALATED: Family(
            "For a firing warning that can turn critical: 1 if it has, or else 0.", ("alert", "segment")
        ),
        "cdi_alert_evidence_ratio": Family(
            "Progress from 0 to 1, at which the alert fires.", ("alert", "segment")
        ),
    },
    "Online calibration": {
        "cdi_ece": Family("Expected calibration error over the latest stratum-length of settled ticks."),
        "cdi_ece_bound": _bounds("cdi_ece"),
        "cdi_ece_noise_floor": Family("The mean ECE of a calibrated model with the same rows."),
        "cdi_ece_tolerance": Family("The largest ECE that is acceptable."),
        "cdi_online_rows": Family("Labelled predictions in the online window."),
        "cdi_online_events": Family("Events among them."),
        "cdi_brier_score": Family("The Brier score."),
        "cdi_auc": Family("The area under the ROC curve."),
        "cdi_oe_ratio": Family("Observed over expected events."),
        "cdi_oe_ratio_bound": _bounds("cdi_oe_ratio"),
        "cdi_calibration_intercept": Family("Calibration in the large: the intercept at a slope of 1."),
        "cdi_calibration_intercept_bound": _bounds("cdi_calibration_intercept"),
        "cdi_calibration_slope": Family("The calibration slope."),
        "cdi_calibration_slope_bound": _bounds("cdi_calibration_slope"),
        "cdi_score_psi": Family(
            "The population stability index of the latest scores, labelled or not, against the first."
        ),
        "cdi_reliability_predicted": Family(
            "The mean prediction in each of 10 bins of equal mass.", ("bin",)
        ),
        "cdi_reliability_observed": Family("The event rate in each of those bins.", ("bin",)),
        "cdi_reliability_observed_bound": _bounds("cdi_reliability_observed", "bin"),
    },
    "Early evidence": {
        "cdi_early_events": Family(
            "The events so far, of all pending predictions and of the newest that expect 100 by now.",
            ("predictions",),
        ),
        "cdi_early_expected_events": Family(
            "The events that a calibrated model would have had by now. It needs an event curve.",
            ("predictions",),
        ),
        "cdi_early_horizon_events": Family(
            "The events that are expected in the whole horizon.", ("predictions",)
        ),
        "cdi_projected_oe_ratio": Family("The events so far over those expected by now.", ("predictions",)),
        "cdi_projected_oe_ratio_bound": _bounds("cdi_projected_oe_ratio", "predictions"),
        "cdi_event_curve_info": Family("1, with the event curve: learned, declared or none.", ("source",)),
        "cdi_vintage_event_ratio": Family(
            f"The observed and expected share with the event by each age, in the latest {MAX_VINTAGES} "
            "vintages.",
            ("vintage", "age_days", "curve"),
        ),
    },
    "Performance without labels": {
        "cdi_expected_event_ratio": _expected("share of events"),
        "cdi_expected_auc": _expected("AUC"),
        "cdi_expected_brier_score": _expected("Brier score"),
        "cdi_expected_sensitivity": _expected("sensitivity", "threshold"),
        "cdi_expected_ppv": _expected("positive predictive value", "threshold"),
        "cdi_expected_net_benefit": _expected("net benefit", "threshold"),
    },
    "Decay and forecast": {
        "cdi_decay_rate": Family(
            "The corrected Calibration Decay Index: alpha in ECE = alpha ln(t + 1) + beta."
        ),
        "cdi_decay_rate_bound": _bounds("cdi_decay_rate"),
        "cdi_decay_intercept": Family("beta in that fit."),
        "cdi_paper_decay_rate": Family("The CDI as the paper defines it, which rises when strata shrink."),
        "cdi_decay_established": Family("1 if the error has grown by more than chance explains, or else 0."),
        "cdi_forecast_timestamp_seconds": Family(
            "The earliest, expected and latest dates at which ECE passes the tolerance.", ("estimate",)
        ),
        "cdi_stratum_ece": Family(
            f"ECE in the latest {MAX_STRATA} strata that have one, by their middle in Unix milliseconds.",
            ("at",),
        ),
        "cdi_stratum_ece_bound": _bounds("cdi_stratum_ece", "at"),
        "cdi_stratum_mmd_squared": Family(
            f"MMD squared in the latest {MAX_STRATA} strata that have it.", ("at",)
        ),
        "cdi_fitted_ece": Family(
            "The best decay curve, through the strata and on into the forecast.", ("at",)
        ),
        "cdi_fitted_ece_bound": Family("The lower and upper edges of its 80% band.", ("at", "bound")),
    },
    "Features": {
        "cdi_mmd_squared": Family("MMD squared between the rolling window's features and the reference."),
        "cdi_mmd_p_value": Family("Its permutation p-value."),
        "cdi_mmd_squared_threshold": Family("The MMD squared above which FeatureDrift can fire."),
        "cdi_feature_drift_share": Family(
            f"The share of the drift of each of the {MAX_FEATURES} leading features.", ("feature",)
        ),
        "cdi_feature_p_value": Family("Their p-values, with Bonferroni's correction.", ("feature",)),
        "cdi_input_changed": Family(
            "1 for each input behind SuddenInputChange. The score has no `feature`.", ("feature", "kind")
        ),
        "cdi_features": Family("Features that are watched, missing, ignored or over_limit.", ("state",)),
    },
    "Segments and risk bands": {
        "cdi_segment_rows": Family(
            "Labelled predictions in the online window, by segment (site=north) or risk band (low).",
            ("segment",),
        ),
        "cdi_segment_ece": Family("Their ECE.", ("segment",)),
        "cdi_segment_ece_bound": _bounds("cdi_segment_ece", "segment"),
        "cdi_segment_oe_ratio": Family("Their observed over expected events.", ("segment",)),
        "cdi_segment_decay_rate": Family("Their corrected CDI.", ("segment",)),
    },
    "What the monitor sees of a version": {
        "cdi_pending_predictions": Family("Predictions in ticks that have not settled."),
        "cdi_settled_predictions": Family("What became of the predictions in settled ticks.", ("fate",)),
        "cdi_label_coverage_ratio": Family("The share of recent settled predictions that have a label."),
        "cdi_clock_timestamp_seconds": Family(
            "In event time: developed, the newest prediction and outcome, the end of what has settled, and "
            "stopped, for a version that no longer scores.",
            ("clock",),
        ),
        "cdi_reporting_delay_seconds": Family(
            "The delay within which half of the model's events arrive (median), and 97% (nearly_all).",
            ("share",),
        ),
        "cdi_assessment_failed": Family(
            "1 if the version's latest assessment failed, so its figures are stale."
        ),
    },
    "The daemon": {
        "cdi_monitor_info": Family(
            "1, with the release and the runbook's address.", ("release", "simulated", "runbook")
        ),
        "cdi_events_total": Family("Arrivals since the store was made.", ("kind", "fate", "reason")),
        "cdi_unjoined_outcomes": Family("Distinct outcomes that have joined no prediction so far."),
        "cdi_recent_unjoined_ratio": Family("Their share of the outcomes of the newest seven days."),
        "cdi_versions": Family("Versions that are active or retired.", ("state",)),
        "cdi_assessment_timestamp_seconds": Family("When the assessment was made."),
        "cdi_assessment_age_seconds": Family("Its age at the scrape, which keeps rising if assessing hangs."),
        "cdi_assessment_interval_seconds": Family("The pause between two assessments."),
        "cdi_kafka_waiting": Family(
            "1 while the broker, a topic or a transaction older than 8 minutes is awaited, or else 0."
        ),
        "cdi_kafka_lag_records": Family(
            "Records that are not yet stored, with those that an open transaction hides.",
            ("topic", "partition"),
        ),
        "cdi_kafka_read_through_timestamp_seconds": Family(
            "All that the broker held at this time is stored."
        ),
    },
}

FAMILIES = {name: family for section in SECTIONS.values() for name, family in section.items()}
