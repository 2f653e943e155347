"""The fleet, one model, and the pipeline."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import (
    Dashboard,
    DashboardLinkType,
    VariableRefresh,
    VariableSort,
)

from deploy.rules import JOB
from grafana.panels import (
    DASHED,
    DATE,
    SOURCE,
    band,
    by_age,
    by_date,
    colour,
    figure,
    on_and_off,
    over_time,
    rows,
    scatter,
    style,
    style_matching,
)
from monitor.alert_catalog import alert_catalog
from monitor.assessment.expected import CAVEAT
from monitor.outputs.prometheus.catalog import CONFIRMED

_VERSION = "job, instance, model, version"
_NAMES = {"model": "Model", "version": "Version"}
_WORDS = {
    "alert": "Alert",
    "summary": "What is wrong",
    "since": "Since",
    "next_step": "Next",
    "runbook": "Runbook",
}
_THREE = {"decimals": 3}
_STANDINGS = {
    6: ("Recalibrate", "red"),
    5: ("Blind", "purple"),
    4: ("Due", "orange"),
    3: ("Watch", "yellow"),
    2: ("Unknown", "gray"),
    1: ("Healthy", "green"),
}
_URGENCY = {
    "custom.cellOptions": {"type": "color-background"},
    "custom.width": 110,
    "mappings": [
        {
            "type": "value",
            "options": {
                str(level): {"text": text, "color": shade} for level, (text, shade) in _STANDINGS.items()
            },
        }
    ],
}


def _link(url: str = "${__value.raw:raw}") -> dict[str, object]:
    """By default the cell holds a whole address, which Grafana would encode again without `:raw`."""
    shown = {"type": "regex", "options": {"pattern": ".+", "result": {"text": "Open"}}}
    return {"links": [{"title": "Open", "url": url}], "mappings": [shown], "custom.width": 100}


def _board(name: str, title: str, panels: list, *variables) -> Dashboard:
    board = (
        dashboard.Dashboard(f"cdi-monitor: {title}")
        .uid(f"cdi-{name}")
        .tags([JOB])
        .readonly()
        .timezone("utc")
        .refresh("1m")
        .time("now-6h" if name == "pipeline" else "now-7d", "now")
        .link(dashboard.DashboardLink("Dashboards").type(DashboardLinkType.DASHBOARDS).tags([JOB]))
        .variables(
            [dashboard.DatasourceVariable("datasource").label("Source").type("prometheus"), *variables]
        )
    )
    for number, panel in enumerate(panels, 1):
        board.with_panel(panel.id(number))
    built = board.build()
    built.links[0].placement = None  # the SDK's default hides them in a menu
    return built


def _alerts(series: str, labels: dict[str, str]):
    query = f"max by ({', '.join(labels)}) ({series})"
    panel = rows("Firing alerts", labels, {"": query}, "Since", height=7).no_value("None")
    return style(
        panel,
        {"Runbook": _link(), "Next": {"custom.inspect": True}, "What is wrong": {"custom.inspect": True}},
    )


def _verdicts(urgency: str = "cdi_urgency") -> str:
    return (
        f"{urgency} * on ({_VERSION}) group_left (headline) cdi_verdict_info"
        f" * on ({_VERSION}) group_left (key, report) cdi_version_info"
    )


def _fleet() -> Dashboard:
    def each(series: str) -> str:
        return f"max by (model, version) ({series})"

    ranking = rows(
        "Versions, most urgent first",
        _NAMES | {"headline": "Verdict", "key": "Dashboard", "report": "Report"},
        {
            "Standing": f"max by (model, version, headline, key, report) ({_verdicts()})",
            "ECE": each("cdi_ece"),
            "Tolerance": each("cdi_ece_tolerance"),
            "O/E": each("cdi_oe_ratio"),
            "Projected O/E": each('cdi_projected_oe_ratio{predictions="pending"}'),
            "CDI": each("cdi_decay_rate"),
            "Passes tolerance": each('1000 * cdi_forecast_timestamp_seconds{estimate="expected"}'),
            "Label coverage": each("cdi_label_coverage_ratio"),
        },
        "Standing",
        height=14,
    )
    columns = dict.fromkeys(("ECE", "Tolerance", "O/E", "Projected O/E", "CDI"), _THREE) | {
        "Standing": _URGENCY,
        "Passes tolerance": {"unit": DATE},
        "Label coverage": {"unit": "percentunit"},
        "Dashboard": _link("/d/cdi-model?var-key=${__value.raw:percentencode}&${datasource:queryparam}"),
        "Report": _link(),
    }
    counts = [figure(text, f"sum(cdi_urgency == bool {level})") for level, (text, _) in _STANDINGS.items()]
    return _board("fleet", "fleet", [*counts, style(ranking, columns), _alerts(CONFIRMED, _NAMES | _WORDS)])


def _chosen(series: str) -> str:
    """The variable holds a key with no special characters, so no model's name is ever part of a query."""
    return f'({series} and on ({_VERSION}) cdi_version_info{{key="$key"}})'


def _chosen_alerts(metric: str) -> str:
    """The chosen version's alerts, and those about its whole model, which have no version."""
    names = "|".join(name for name, kind in alert_catalog().items() if kind.scope == "model")
    of_model = f'{metric}{{alert=~"{names}"}} and on (job, instance, model) cdi_version_info{{key="$key"}}'
    return f"{_chosen(metric)} or ({of_model})"


def _one(series: str, by: str = "") -> str:
    return f"max by ({by}) {_chosen(series)}"


def _with_bounds(title: str, metric: str, by: str = "") -> dict[str, str]:
    bounds = {f"{title}, {end}": _one(f'{metric}_bound{{bound="{end}"}}', by) for end in ("lower", "upper")}
    return {title: _one(metric, by)} | bounds


def _shaded(title: str, shade: str) -> dict[str, dict[str, object]]:
    return {title: colour(shade)} | band(f"{title}, lower", f"{title}, upper", shade)


def _early_panels() -> list:
    def of(which: str, metric: str, more: str = "") -> str:
        return _one(f'{metric}{{predictions="{which}"{more}}}')

    projected, shades = {}, {}
    for title, which, shade in (("All pending", "pending", "blue"), ("Newest", "newest", "orange")):
        projected[title] = of(which, "cdi_projected_oe_ratio")
        for end in ("lower", "upper"):
            projected[f"{title}, {end}"] = of(which, "cdi_projected_oe_ratio_bound", f',bound="{end}"')
        shades |= _shaded(title, shade)
    events = {
        "So far": of("pending", "cdi_early_events"),
        "Expected by now": of("pending", "cdi_early_expected_events"),
        "Expected in the whole horizon": of("pending", "cdi_early_horizon_events"),
    }
    vintages = _one("cdi_vintage_event_ratio", "vintage, age_days, curve")
    curves = by_age(
        "Vintage curves: the share that has had the event",
        f'label_join({vintages}, "line", " ", "vintage", "curve")',
        24,
    )
    return [
        style_matching(curves, "/ expected$/", colour("gray") | DASHED | {"custom.showPoints": "never"}),
        style(over_time("Projected O/E of pending predictions", projected), shades),
        style(
            over_time("Events of pending predictions", events).min(0),
            {"So far": colour("blue"), "Expected by now": colour("gray") | DASHED},
        ),
    ]


def _model() -> Dashboard:
    limit = colour("red") | DASHED | {"custom.showPoints": "never"}
    verdict = rows(
        "Verdict",
        {"headline": "Verdict", "report": "Report"},
        {"Standing": f"max by (headline, report) ({_verdicts(_chosen('cdi_urgency'))})"},
        "Standing",
        width=8,
        height=4,
    )
    online = _with_bounds("ECE", "cdi_ece") | {
        "Noise floor": _one("cdi_ece_noise_floor"),
        "Tolerance": _one("cdi_ece_tolerance"),
    }
    predicted = _one("cdi_reliability_predicted", "bin")
    reliability = {
        "Predicted": predicted,
        **_with_bounds("Observed", "cdi_reliability_observed", "bin"),
        "Calibrated": predicted,
    }
    edge = colour("light-blue") | {"custom.show": "lines", "custom.lineWidth": 1} | DASHED
    dates = f"({_one('cdi_stratum_ece', 'at')} or {_one('cdi_fitted_ece', 'at')})"
    decay = _with_bounds("ECE", "cdi_stratum_ece", "at") | _with_bounds("Fitted", "cdi_fitted_ece", "at")
    decay["Tolerance"] = f"0 * {dates} + on () group_left () {_one('cdi_ece_tolerance')}"
    features = {
        "Share of drift": _one("cdi_feature_drift_share", "feature"),
        "p-value": _one("cdi_feature_p_value", "feature"),
    }
    segments = {
        "Rows": _one("cdi_segment_rows", "segment"),
        **_with_bounds("ECE", "cdi_segment_ece", "segment"),
        "O/E": _one("cdi_segment_oe_ratio", "segment"),
        "CDI": _one("cdi_segment_decay_rate", "segment"),
    }
    drift = {"MMD²": _one("cdi_mmd_squared"), "Threshold": _one("cdi_mmd_squared_threshold")}
    changed = (
        f'label_replace({_one("cdi_input_changed", "feature, kind")}, "feature", "score", "feature", "")'
    )
    evidence = {"{{alert}}": _one("cdi_alert_evidence_ratio", "alert")}
    expected = {
        "Expected AUC": _one("cdi_expected_auc"),
        "Measured AUC, older predictions": _one("cdi_auc"),
        "Expected Brier": _one("cdi_expected_brier_score"),
        "Score PSI": _one("cdi_score_psi"),
    }
    panels = [
        style(verdict, {"Standing": _URGENCY, "Report": _link()}),
        figure("ECE", _one("cdi_ece"), decimals=3),
        figure("CDI", _one("cdi_decay_rate"), decimals=3),
        figure(
            "Passes tolerance", _one('1000 * cdi_forecast_timestamp_seconds{estimate="expected"}'), DATE
        ).no_value("no date"),
        figure("Settled through", _one('1000 * cdi_clock_timestamp_seconds{clock="settled"}'), DATE),
        _alerts(_chosen_alerts(CONFIRMED), _WORDS),
        style(
            by_date("ECE by stratum, with the fitted curve and its forecast", decay, 14),
            _shaded("ECE", "blue")
            | _shaded("Fitted", "orange")
            | {"Fitted": colour("orange") | {"custom.showPoints": "never"}, "Tolerance": limit},
        ),
        style(
            scatter("Reliability diagram, by decile of the score", "bin", reliability, 10),
            {
                "Observed": colour("blue"),
                "Observed, lower": edge,
                "Observed, upper": edge,
                "Calibrated": edge | colour("gray"),
            },
        ),
        style(
            over_time("Online ECE, as it stood at each scrape", online).min(0),
            _shaded("ECE", "blue") | {"Noise floor": colour("gray"), "Tolerance": limit},
        ),
        over_time("Evidence toward each alert", evidence, "percentunit").min(0).max(1),
        *_early_panels(),
        on_and_off("Inputs that changed suddenly", {"{{feature}}: {{kind}}": changed}),
        by_date("MMD² by stratum", {"MMD²": _one("cdi_stratum_mmd_squared", "at")}, 8),
        style(over_time("Rolling MMD²", drift, width=8), {"Threshold": limit}),
        style(
            rows("Leading features", {"feature": "Feature"}, features, "Share of drift", 8),
            {
                "Share of drift": {
                    "unit": "percentunit",
                    "min": 0,
                    "max": 1,
                    "custom.cellOptions": {"type": "gauge"},
                }
            },
        ),
        style(
            rows("Segments and risk bands", {"segment": "Group"}, segments, "ECE"),
            {title: _THREE for title in segments if title != "Rows"},
        ),
        over_time(f"Performance expected of the latest scores. {CAVEAT}", expected, width=24),
        on_and_off(
            "Alerts over time", {"{{alert}}": f"max by (alert) ({_chosen_alerts('cdi_alert_firing')})"}
        ),
    ]
    key = (
        dashboard.QueryVariable("key")
        .label("Model")
        .datasource(SOURCE)
        .query("label_values(cdi_version_info, key)")
        .refresh(VariableRefresh.ON_DASHBOARD_LOAD)
        .sort(VariableSort.ALPHABETICAL_ASC)
    )
    return _board("model", "model", panels, key)


def _pipeline() -> Dashboard:
    def rate(fates: str, by: str) -> str:
        return f"sum by ({by}) (rate(cdi_events_total{{{fates}}}[$__rate_interval]))"

    def clock(name: str) -> str:
        return f'max by (model, version) (1000 * cdi_clock_timestamp_seconds{{clock="{name}"}})'

    clocks = {
        "Newest prediction": clock("prediction"),
        "Newest outcome": clock("outcome"),
        "Settled through": clock("settled"),
        "No longer scoring since": clock("stopped"),
    }
    feeds = {
        "Pending": "max by (model, version) (cdi_pending_predictions)",
        "Label coverage": "max by (model, version) (cdi_label_coverage_ratio)",
        "Failed": "max by (model, version) (cdi_assessment_failed)",
    }
    own = f'{{job="{JOB}"}}'
    panels = [
        figure("Daemons not answering", f"sum(1 - up{own})"),
        figure("Age of the assessment", "max(cdi_assessment_age_seconds)", "s"),
        figure("Versions watched", 'sum(cdi_versions{state="active"})'),
        figure("Unread in Kafka", "sum(cdi_kafka_lag_records)", "short"),
        figure("Rejected in all", 'sum(cdi_events_total{fate="rejected"})', "short"),
        figure("Lost in all", 'sum(cdi_events_total{fate="lost"})', "short"),
        _alerts(f'{CONFIRMED}{{model=""}}', {"instance": "Daemon"} | _WORDS),
        over_time("Events accepted", {"{{kind}}": rate('fate="accepted"', "kind")}, "cps", 8),
        over_time(
            "Events with another fate",
            {"{{kind}} {{fate}}": rate('fate!="accepted"', "kind, fate")},
            "cps",
            8,
        ),
        rows(
            "Rejections since the store was made",
            {"kind": "Kind", "reason": "Reason"},
            {"Events": 'sum by (kind, reason) (cdi_events_total{fate="rejected"}) > 0'},
            "Events",
            8,
        ).no_value("None"),
        over_time("Unread in Kafka", {"{{topic}}": "sum by (topic) (cdi_kafka_lag_records)"}, "short", 6),
        over_time("Age of the assessment", {"{{instance}}": "cdi_assessment_age_seconds"}, "s", 6),
        over_time("Memory", {"{{instance}}": f"process_resident_memory_bytes{own}"}, "bytes", 6),
        over_time(
            "CPU",
            {"{{instance}}": f"rate(process_cpu_seconds_total{own}[$__rate_interval])"},
            "percentunit",
            6,
        ),
        over_time("Outcomes that join no prediction", {"{{instance}}": "cdi_unjoined_outcomes"}, "short", 8),
        over_time(
            "Their share of the newest week", {"{{instance}}": "cdi_recent_unjoined_ratio"}, "percentunit", 8
        ).min(0),
        over_time(
            "Reporting delay",
            {"{{model}}, {{share}}": "max by (model, share) (cdi_reporting_delay_seconds)"},
            "s",
            8,
        ).min(0),
        style(
            rows("Feeds and clocks, in event time", _NAMES, feeds | clocks, "Pending", height=12),
            {title: {"unit": "dateTimeAsIso"} for title in clocks}
            | {"Label coverage": {"unit": "percentunit"}, "Failed": {"unit": "bool_yes_no"}},
        ),
    ]
    return _board("pipeline", "pipeline", panels)


def dashboards() -> dict[str, Dashboard]:
    return {"fleet": _fleet(), "model": _model(), "pipeline": _pipeline()}
