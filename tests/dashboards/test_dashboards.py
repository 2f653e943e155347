"""The dashboards' transformations and links: from a daemon, through Prometheus, into Grafana's code."""

import contextlib
import json
import time
from urllib.parse import parse_qs, urlsplit

import pytest

from deploy.rules import DATASOURCE
from monitor.demo.hospital import Hospital, SimulatedModel
from monitor.outputs.prometheus.catalog import MAX_VINTAGES
from tests.dashboards.libraries import grafana
from tests.support.alerting import AWKWARD, ROOT, prometheus, query
from tests.support.product import Daemon, eventually

DECAYING, HEALTHY, NEW = "icu mortality", AWKWARD, "敗血症 100%/a+b"
BOARDS = {file.stem: json.loads(file.read_text()) for file in (ROOT / "grafana/dashboards").iterdir()}
RANKING = "Versions, most urgent first"
VINTAGES = "Vintage curves: the share that has had the event"
BY_STRATUM = "ECE by stratum, with the fitted curve and its forecast"


def fill(daemon):
    """Two simulated models with two years of history, one with a single score, and a feed of junk."""
    models = (
        SimulatedModel("DECAYING", 0.11, 0, 2, 4000, -1.4, drifting=("lactate",), stratum="quarter"),
        SimulatedModel("HEALTHY", 0, 0, 2, 4000, -1.4, stratum="quarter"),
    )
    files = daemon.folder / "predictions.jsonl", daemon.folder / "outcomes.jsonl"
    for file, parts in zip(
        files, zip(*Hospital(time.time(), models=models).history_messages(), strict=True), strict=True
    ):
        lines = b"\n".join(line for part in parts for line in part).decode()
        file.write_text(
            lines.replace('"DECAYING"', json.dumps(DECAYING)).replace('"HEALTHY"', json.dumps(HEALTHY))
        )
    daemon.post("predictions", [{"model": NEW, "id": "a", "time": time.time(), "probability": 0.1}])
    daemon.post("outcomes", [{"outcome": "junk"}] * 500)
    daemon.cli("load", files[0], "--outcomes", files[1], check=True)


class Stack:
    """A daemon, the Prometheus that scrapes it, and what Grafana makes of that."""

    def __init__(self, daemon, address, show):
        self.daemon, self._address, self._show = daemon, address, show
        self.models = {model["model"]: model for model in daemon.assessment()["models"]}
        found = eventually(lambda: query(address, "cdi_version_info"))
        self.keys = {each["metric"]["model"]: each["metric"]["key"] for each in found}
        self._now = time.time()

    def show(self, panel, model):
        answers = {
            target["refId"]: query(self._address, target["expr"].replace("$key", self.keys[model]), self._now)
            for target in panel["targets"]
        }
        return self._show(panel, answers, DATASOURCE)

    def table(self, board, title, model=DECAYING):
        (panel,) = (each for each in BOARDS[board]["panels"] if each["title"] == title)
        (frame,) = self.show(panel, model)["frames"]
        return frame


@pytest.fixture(scope="module")
def stack(tmp_path_factory):
    with contextlib.ExitStack() as running:
        show = running.enter_context(grafana())
        daemon = running.enter_context(Daemon("--horizon=30d"))
        fill(daemon)
        address = running.enter_context(
            prometheus(tmp_path_factory.mktemp("stack") / "prometheus", daemon.address)
        )
        yield Stack(daemon, address, show)


def test_each_panel_comes_to_one_frame_with_the_columns_that_it_names_and_styles(stack):
    panels = [panel for board in BOARDS.values() for panel in board["panels"] if panel.get("transformations")]
    assert {panel["type"] for panel in panels} == {"table", "trend", "xychart"}
    for panel in panels:
        shown = stack.show(panel, DECAYING)
        (frame,) = shown["frames"]
        (titles,) = (
            step["options"]["renameByName"] for step in panel["transformations"] if step["id"] == "organize"
        )
        named = [title for title in titles.values() if title]
        assert list(frame)[: 1 if panel["title"] == VINTAGES else None] == named, panel["title"]
        assert not shown["unmatched"], panel["title"]


def test_the_fleet_has_a_row_for_each_version_with_its_own_figures(stack):
    table = stack.table("fleet", RANKING)
    assert sorted(table["Model"]["values"]) == sorted(stack.models)
    ranked = [stack.models[name] for name in table["Model"]["values"]]
    assert table["Standing"]["texts"] == [model["verdict"]["standing"].capitalize() for model in ranked]
    assert table["Standing"]["values"] == sorted(table["Standing"]["values"], reverse=True)
    assert table["Standing"]["texts"][0] == "Recalibrate"
    assert table["Verdict"]["values"] == [model["verdict"]["headline"] for model in ranked]
    assert table["ECE"]["texts"] == [
        f"{each['online']['ece']:.3f}" if each["online"] else "–" for each in ranked
    ]


@pytest.mark.parametrize("name", [DECAYING, HEALTHY], ids=["decaying", "healthy"])
def test_the_charts_hold_the_chosen_model_in_order(stack, name):
    model = stack.models[name]
    diagram = stack.table("model", "Reliability diagram, by decile of the score", name)
    deciles = model["online"]["curve_by_decile"]
    for title, key in {"Predicted": "predicted", "Calibrated": "predicted", "Observed": "observed"}.items():
        assert diagram[title]["values"] == pytest.approx([each[key] for each in deciles])

    decay = stack.table("model", BY_STRATUM, name)
    dates, errors = decay["Date"]["values"], [each for each in decay["ECE"]["values"] if each is not None]
    assert decay["Date"]["type"] == "number" and dates == sorted(set(dates))
    assert errors == pytest.approx([each["ece"] for each in model["strata"] if each["ece"] is not None])
    assert decay["Date"]["texts"][0] >= model["strata"][0]["start"][:10]
    assert decay["Tolerance"]["values"] == [model["tolerance"]] * len(dates)


def test_each_vintage_has_its_two_curves_in_order_of_age(stack):
    chart, expected = stack.table("model", VINTAGES), {}
    ages = chart.pop("Days since the prediction")
    assert ages["type"] == "number" and ages["values"] == sorted(set(ages["values"]))
    for vintage in stack.models[DECAYING]["early"]["vintages"][-MAX_VINTAGES:]:
        for curve in ("observed", "expected") if vintage["points"] else ():
            points = {point["age_days"]: point[curve] for point in vintage["points"]}
            expected[f"{vintage['start'][:10]} {curve}"] = pytest.approx(
                list(map(points.get, ages["values"]))
            )
    assert len(expected) > 6
    assert {title: column["values"] for title, column in chart.items()} == expected


def test_every_link_opens_the_page_of_its_row(stack):
    fleet = stack.table("fleet", RANKING)
    names = fleet["Model"]["values"]
    verdicts = [stack.table("model", "Verdict", name)["Report"]["links"][0] for name in names]
    for name, link in zip(names * 2, fleet["Report"]["links"] + verdicts, strict=True):
        assert stack.daemon.request(link.removeprefix(stack.daemon.url))[0] == 200, (
            f"{link}\n{stack.daemon.log}"
        )
        assert parse_qs(urlsplit(link).query)["model"] == [name]

    for name, link in zip(names, map(urlsplit, fleet["Dashboard"]["links"]), strict=True):
        assert link.path == f"/d/{BOARDS['model']['uid']}"
        assert parse_qs(link.query) == {"var-key": [stack.keys[name]], "var-datasource": [DATASOURCE]}

    for board in BOARDS:
        alerts = stack.table(board, "Firing alerts")
        assert alerts["Alert"]["values"]
        for alert, link in zip(alerts["Alert"]["values"], alerts["Runbook"]["links"], strict=True):
            page, anchor = link.removeprefix(stack.daemon.url).split("#")
            assert anchor == alert.lower() and f'id="{anchor}"' in stack.daemon.request(page)[1]
