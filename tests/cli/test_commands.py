"""The command line, as a user types it."""

import csv
import http.server
import json
import subprocess
import sys
import threading

import numpy as np
import pytest
from sklearn.metrics import brier_score_loss, roc_auc_score

from monitor.stats.recalibration.map import RecalibrationMap
from tests.support.events import at
from tests.support.product import Daemon, cli, eventually, free_address

MODEL = "[red]ward\\4 $(x)"


def write(path, columns):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return path


@pytest.fixture(scope="module")
def data():
    """Two years of a model whose odds halve after the first."""
    rng = np.random.default_rng(0)
    day = np.sort(rng.uniform(0, 731, 30000))
    p = rng.beta(3, 5, len(day)).round(5)
    y = rng.random(len(day)) < np.where(day < 366, p, p / (2 - p))
    return day, p, y


@pytest.fixture(scope="module")
def files(data, tmp_path_factory):
    (day, p, y), folder = data, tmp_path_factory.mktemp("tables")
    ids = np.array([f"case-{row}" for row in range(len(p))])
    scores = {
        "model": [MODEL] * len(p),
        "id": ids,
        "time": list(map(at, day)),
        "probability": p,
        "age": p * 100,
    }
    return {
        "whole": write(folder / "whole.csv", scores | {"outcome": y * 1}),
        "scores": write(folder / "scores.csv", scores),
        "events": write(
            folder / "events.csv", {"id": ids[y], "time": list(map(at, day[y] + 25)), "outcome": y[y] * 1}
        ),
    }


def test_replay_agrees_with_scikit_learn_and_with_itself(data, files):
    first, again = (cli("replay", files["whole"], "--json", "--stratum", "year") for _ in range(2))
    assert first.stdout == again.stdout
    (day, p, y), strata = data, json.loads(first.stdout)["models"][0]["strata"]
    for stratum, rows in zip(strata, (day < 366, day >= 366), strict=True):
        assert stratum["brier"] == pytest.approx(brier_score_loss(y[rows], p[rows]), abs=1e-10)
        assert stratum["auc"] == pytest.approx(roc_auc_score(y[rows], p[rows]), abs=1e-4)
        assert stratum["t"] == pytest.approx((day[rows].mean() - day[0]) / 365.25, abs=1e-6)


def test_the_summary_gives_the_verdict_and_keeps_names_as_text(files):
    text = cli("replay", files["whole"]).stdout
    assert text.startswith(f"{MODEL}: Recalibrate now") and "overpredicts" in text
    assert f"recalibrate '--model={MODEL}'" in text


def test_missing_labels_need_a_horizon(files):
    done = cli("replay", files["scores"], "--outcomes", files["events"])
    assert done.returncode == 2 and "--horizon" in done.stderr
    done = cli("replay", files["scores"], "--outcomes", files["events"], "--horizon", "30d", "--json")
    model = json.loads(done.stdout)["models"][0]
    assert "RecalibrationNeeded" not in [alert["name"] for alert in model["alerts"]]
    assert any("absent" in note["text"] for note in model["notes"])


def test_check_says_what_it_understood(files):
    text = " ".join(cli("check", files["scores"], "--outcomes", files["events"]).stdout.split())
    for part in (
        MODEL,
        "30,000 of 30,000 ids",
        "Numbers age",
        "100.0% have the id",
        "suggest 28d",
        '"negative"',
    ):
        assert part in text


def test_recalibrate_saves_a_map_that_mends_the_scores(files, tmp_path):
    done = cli("recalibrate", files["whole"], cwd=tmp_path)
    (saved,) = tmp_path.iterdir()
    assert saved.name in done.stdout
    assert RecalibrationMap.load(saved).apply([0.2, 0.6]) == pytest.approx([0.2 / 1.8, 0.6 / 1.4], abs=0.02)
    done = cli("recalibrate", files["whole"], "--model", "other")
    assert done.returncode == 2 and "no such model" in done.stderr


def test_load_recalibrate_and_retire_on_a_daemon(files, tmp_path):
    rules = ("--horizon", "30d", "--absent", "negative")
    replayed = json.loads(
        cli("replay", files["scores"], "--outcomes", files["events"], *rules, "--json").stdout
    )
    with Daemon(*rules) as daemon:
        (tmp_path / "broken.csv").write_text("id,when\n1,2\n")
        refused = daemon.cli("load", files["scores"], "--outcomes", tmp_path / "broken.csv")
        assert refused.returncode == 2 and "broken.csv" in refused.stderr
        assert daemon.cli("load", files["scores"], "--outcomes", files["events"]).returncode == 0
        assessment = daemon.assessment()
        assert assessment["events"] == replayed["events"]
        assert assessment["models"][0]["strata"] == replayed["models"][0]["strata"]
        assert "RecalibrationNeeded" in daemon.cli("status").stdout
        assert json.loads(daemon.cli("recalibrate", "--json").stdout)["recommended"] == "intercept"

        assert "cdi_decay_rate{" in daemon.metrics()
        assert daemon.cli("retire", "--model", MODEL).returncode == 0
        eventually(lambda: "cdi_decay_rate{" not in daemon.metrics())
        (model,) = daemon.assessment()["models"]
        assert model["cdi"] and model["alerts"] and all(alert["resolved_at"] for alert in model["alerts"])
        pages = [
            each
            for each in json.loads(daemon.request("/v1/alerts")[1])
            if each["name"] == "RecalibrationNeeded"
        ]
        assert [bool(page["resolved_at"]) for page in pages] == [False, True]
        assert daemon.cli("retire", "--model", MODEL, "--undo").returncode == 0
        eventually(lambda: "cdi_decay_rate{" in daemon.metrics())


def test_the_demo_shows_a_simulated_hospital_and_keeps_going():
    with Daemon(command="demo") as demo:
        eventually(lambda: "Events keep coming" in demo.log, 180)
        assessment = demo.assessment()
        verdicts = {model["model"]: model["verdict"]["standing"] for model in assessment["models"]}
        assert assessment["simulated"] and len(verdicts) == 14
        assert verdicts.pop("simulated-pressure-injury") == "blind" and "blind" not in verdicts.values()
        assert {"recalibrate", "healthy"} <= set(verdicts.values())
        assert "simulated-wound-infection (version 1): EarlyMiscalibration" in demo.log
        eventually(lambda: demo.assessment()["events"]["accepted"] > assessment["events"]["accepted"])
        assert demo.terminate() == 0


def test_status_without_a_daemon_says_so():
    done = cli("status", "--url", free_address())
    assert done.returncode == 1 and "no daemon answers" in done.stderr


def test_help_and_import_load_nothing_heavy():
    code = "import sys, monitor, monitor.cli; monitor.cli.build_parser(); print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"river", "scipy", "duckdb", "pyarrow", "matplotlib", "pandas"}


@pytest.mark.parametrize("command", ["status", "recalibrate"])
def test_a_daemon_of_another_release_is_told_in_one_line(command):
    class Other(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b'{"models": [{"model": "readmission"}]}')

    with http.server.HTTPServer(("127.0.0.1", 0), Other) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        done = cli(command, "--url", f"127.0.0.1:{server.server_port}")
    assert done.returncode == 1 and "another release" in done.stderr and done.stderr.count("\n") == 1
