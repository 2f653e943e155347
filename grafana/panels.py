"""The kinds of panel that the dashboards use. Each takes its queries as {title: PromQL}."""

from string import ascii_uppercase

from grafana_foundation_sdk.builders import (
    common,
    prometheus,
    stat,
    statetimeline,
    table,
    timeseries,
    trend,
    xychart,
)
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    LegendDisplayMode,
    LegendPlacement,
    VisibilityMode,
)
from grafana_foundation_sdk.models.dashboard import (
    DataSourceRef,
    DataTransformerConfig,
    DynamicConfigValue,
    ValueMap,
    ValueMappingResult,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat
from grafana_foundation_sdk.models.xychart import SeriesMapping, XYShowMode

SOURCE = DataSourceRef(type_val="prometheus", uid="${datasource}")
DATE = "time:YYYY-MM-DD"
DASHED = {"custom.lineStyle": {"fill": "dash", "dash": [8, 6]}}

Queries = dict[str, str]


def style(panel, fields: dict[str, dict[str, object]]):
    """Set the properties of fields, by their titles."""
    for name, properties in fields.items():
        panel.override_by_name(name, [DynamicConfigValue(key, value) for key, value in properties.items()])
    return panel


def style_matching(panel, pattern: str, properties: dict[str, object]):
    """Set the properties of the fields whose titles match a regular expression."""
    return panel.override_by_regexp(pattern, [DynamicConfigValue(*each) for each in properties.items()])


def colour(name: str) -> dict[str, object]:
    return {"color": {"mode": "fixed", "fixedColor": name}}


def band(lower: str, upper: str, shade: str) -> dict[str, dict[str, object]]:
    edge = colour(shade) | {
        "custom.lineWidth": 0,
        "custom.showPoints": "never",
        "custom.hideFrom": {"legend": True, "tooltip": False, "viz": False},
    }
    return {lower: edge, upper: edge | {"custom.fillBelowTo": lower, "custom.fillOpacity": 15}}


def _legend():
    return (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(LegendDisplayMode.LIST)
        .placement(LegendPlacement.BOTTOM)
    )


def _panel(builder, title: str, width: int, height: int):
    return builder.title(title).datasource(SOURCE).span(width).height(height).no_value("unknown")


def _targets(queries: Queries):
    for letter, (title, expr) in zip(ascii_uppercase, queries.items(), strict=False):
        yield title, prometheus.Dataquery().datasource(SOURCE).ref_id(letter).expr(expr)


def _columns(
    panel,
    queries: Queries,
    labels: dict[str, str],
    sort: str,
    *,
    descending: bool = False,
    numeric: bool = False,
):
    """One frame, with a column for each label and each query. `sort` is a column's title."""
    values = {}
    for letter, (title, query) in zip(ascii_uppercase, _targets(queries), strict=False):
        panel.with_target(query.instant().format(PromQueryFormat.TABLE))
        values[f"Value #{letter}" if len(queries) > 1 else "Value"] = title
    titles = labels | values
    steps = {
        "merge": {},
        "organize": {
            "excludeByName": {"Time": True} | {name: True for name, title in titles.items() if not title},
            "indexByName": {name: place for place, name in enumerate(titles)},
            "renameByName": titles,
        },
    }
    if numeric:
        steps["convertFieldType"] = {"conversions": [{"targetField": sort, "destinationType": "number"}]}
    steps["sortBy"] = {"sort": [{"field": sort, "desc": descending}]}
    return _transform(panel, steps)


def _transform(panel, steps: dict[str, dict]):
    return panel.transformations(
        [DataTransformerConfig(name, options=options) for name, options in steps.items()]
    )


def figure(title: str, expr: str, unit: str = "none", decimals: int = 0, width: int = 4):
    return (
        _panel(stat.Panel(), title, width, 4)
        .with_target(prometheus.Dataquery().datasource(SOURCE).ref_id("A").expr(expr).instant())
        .reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
        .graph_mode(BigValueGraphMode.NONE)
        .color_mode(BigValueColorMode.NONE)
        .unit(unit)
        .decimals(decimals)
    )


def over_time(title: str, queries: Queries, unit: str = "none", width: int = 12):
    panel = _panel(timeseries.Panel(), title, width, 9).legend(_legend()).unit(unit)
    for legend, query in _targets(queries):
        panel.with_target(query.range().legend_format(legend))
    return panel


def on_and_off(title: str, queries: Queries):
    """A strip for each series, which shows when it was 1."""
    panel = _panel(statetimeline.Panel(), title, 24, 9).show_value(VisibilityMode.NEVER)
    for legend, query in _targets(queries):
        panel.with_target(query.range().legend_format(legend))
    states = {"0": ValueMappingResult("Quiet", "#80808030"), "1": ValueMappingResult("Firing", "red")}
    return panel.legend(_legend()).mappings([ValueMap(options=states)])


def rows(title: str, labels: dict[str, str], queries: Queries, sort: str, width: int = 24, height: int = 9):
    panel = _panel(table.Panel(), title, width, height).show_header(True).no_value("–")
    return _columns(panel, queries, labels, sort, descending=True)


def by_date(title: str, queries: Queries, width: int = 12):
    """Against the date of the predictions, which the label `at` holds, and not the time of the scrape."""
    panel = _panel(trend.Panel(), title, width, 9).legend(_legend()).x_field("Date").span_nulls(True)
    panel = _columns(panel.show_points(VisibilityMode.ALWAYS), queries, {"at": "Date"}, "Date", numeric=True)
    return style(panel, {"Date": {"unit": DATE}})


def by_age(title: str, expr: str, width: int = 12):
    """A line for each value of the label `line`, against the label `age_days`."""
    x = "Days since the prediction"
    panel = _panel(trend.Panel(), title, width, 9).legend(_legend()).x_field(x).span_nulls(True)
    ((_, query),) = _targets({title: expr})
    matrix = {"rowField": "age_days", "columnField": "line", "valueField": "Value", "emptyValue": "null"}
    steps = {
        "groupingToMatrix": matrix,
        "convertFieldType": {"conversions": [{"targetField": "age_days\\line", "destinationType": "number"}]},
        "organize": {"renameByName": {"age_days\\line": x}},
        "sortBy": {"sort": [{"field": x}]},
    }
    panel.with_target(query.instant().format(PromQueryFormat.TABLE)).unit("percentunit")
    return style(_transform(panel, steps), {x: {"unit": "none"}})


def scatter(title: str, by: str, queries: Queries, width: int = 12):
    """The first query against the others."""
    x = next(iter(queries))
    matcher = xychart.MatcherConfig().id("byName").options(x)
    panel = (
        _panel(xychart.Panel(), title, width, 9)
        .legend(_legend())
        .mapping(SeriesMapping.AUTO)
        .series([xychart.XYSeriesConfig().x(xychart.XychartXYSeriesConfigX().matcher(matcher))])
        .show(XYShowMode.POINTS_AND_LINES)
    )
    panel.build().plugin_version = "11.1.0"  # or Grafana would migrate the options as those of an older panel
    return _columns(panel, queries, {by: ""}, x)
