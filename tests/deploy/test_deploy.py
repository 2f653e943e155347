"""What can be checked of deploy/ and grafana/ with no container engine, cluster or Grafana server."""

import base64
import json
import os
import re
import subprocess
import tomllib

import pytest
import yaml

from deploy.generate import files
from monitor.config import load_settings
from monitor.config.base import parse_duration
from monitor.outputs.prometheus.catalog import FAMILIES
from tests.support.alerting import DEPLOY, ROOT, program, read_yaml, run
from tests.support.product import COMMAND

CHART = DEPLOY / "helm/cdi-monitor"
SECRETS = {"CDI_TOKEN": "t" * 16, "GRAFANA_PASSWORD": "p", "GRAFANA_WEBHOOK_URL": "http://example.org"}


def test_generated_files_are_current():
    stale = [path for path, text in files().items() if (ROOT / path).read_text(encoding="utf-8") != text]
    assert not stale, "run `python -m deploy.generate`"


def test_docs_name_only_metrics_that_exist():
    for page in ("reference/metrics", "reference/alerts", "guide/deploy"):
        named = set(re.findall(r"\bcdi_\w+", (ROOT / f"docs/{page}.md").read_text(encoding="utf-8")))
        assert named - {"cdi_token"} <= FAMILIES.keys()


def test_prometheus_and_alertmanager_accept_their_files():
    run(program("promtool"), "check", "config", "--syntax-only", DEPLOY / "prometheus/prometheus.yml")
    run(program("promtool"), "check", "rules", "--lint-fatal", DEPLOY / "prometheus/rules.yml")
    run(program("amtool"), "check-config", DEPLOY / "alertmanager/alertmanager.yml")


def test_grafanas_files_refer_to_each_other():
    provisioning = ROOT / "grafana/provisioning"
    (source,) = read_yaml(provisioning / "datasources/prometheus.yml")["datasources"]
    (contact,) = read_yaml(provisioning / "alerting/contact-point.yml")["contactPoints"]
    for rule in read_yaml(provisioning / "alerting/rules.yml")["groups"][0]["rules"]:
        assert {step["datasourceUid"] for step in rule["data"]} == {source["uid"], "__expr__"}
        assert rule["notification_settings"]["receiver"] == contact["name"]
        assert len(rule["uid"]) <= 40


def test_grafana_keeps_an_alert_whose_series_has_gone_as_long_as_prometheus_does():
    (group,) = read_yaml(ROOT / "grafana/provisioning/alerting/rules.yml")["groups"]
    evaluations = {rule["title"]: rule["missing_series_evals_to_resolve"] for rule in group["rules"]}
    rules = read_yaml(DEPLOY / "prometheus/rules.yml")["groups"][0]["rules"]
    kept = {rule["alert"]: rule["keep_firing_for"] for rule in rules if "keep_firing_for" in rule}
    assert "ConsumerLagging" in kept
    for name, duration in kept.items():
        assert evaluations[name] * parse_duration(group["interval"]) == parse_duration(duration)


def test_a_panel_styles_only_fields_that_it_has():
    for file in (ROOT / "grafana/dashboards").iterdir():
        for panel in json.loads(file.read_text())["panels"]:
            fields = {target.get("legendFormat") for target in panel["targets"]}
            for step in panel.get("transformations", ()):
                fields |= set(step["options"].get("renameByName", {}).values())
                assert {each["field"] for each in step["options"].get("sort", ())} <= fields
            matchers = (each["matcher"] for each in panel["fieldConfig"]["overrides"])
            assert {each["options"] for each in matchers if each["id"] == "byName"} <= fields


def compose(*overlays, secrets=SECRETS):
    chosen = [f"--file={DEPLOY}/compose{overlay}.yaml" for overlay in ("", *overlays)]
    command = [program("docker-compose", optional=True), f"--env-file={os.devnull}", *chosen, "config"]
    return subprocess.run(command, capture_output=True, text=True, env=secrets)


def test_the_stack_publishes_to_loopback_only_and_mounts_what_exists():
    done = compose(".demo", ".grafana-alerts")
    assert done.returncode == 0, done.stderr
    services = yaml.safe_load(done.stdout)["services"]
    assert services.keys() == {"kafka", "feed", "monitor", "prometheus", "alertmanager", "grafana"}
    assert {port["host_ip"] for each in services.values() for port in each.get("ports", ())} == {"127.0.0.1"}
    mounts = {mount["target"]: mount for each in services.values() for mount in each.get("volumes", ())}
    assert all((ROOT / mount["source"]).exists() for mount in mounts.values() if mount["type"] == "bind")

    assert services["grafana"]["environment"]["GF_PLUGINS_PREINSTALL_AUTO_UPDATE"] == "false"

    variables = services["monitor"]["environment"]
    settings = load_settings(ROOT / mounts[variables["CDI_CONFIG"]]["source"], environment=variables)
    assert settings.kafka.brokers in services["feed"]["command"]
    assert settings.of("simulated-sepsis").horizon
    (job,) = read_yaml(DEPLOY / "prometheus/prometheus.yml")["scrape_configs"]
    assert job["authorization"]["credentials_file"] == services["prometheus"]["secrets"][0]["target"]


@pytest.mark.parametrize("missing", ["CDI_TOKEN", "GRAFANA_PASSWORD"])
def test_the_stack_has_no_password_of_its_own(missing):
    done = compose(secrets={key: value for key, value in SECRETS.items() if key != missing})
    assert done.returncode != 0
    assert missing in done.stderr


def test_the_example_settings_are_valid_once_uncommented(tmp_path):
    lines = (DEPLOY / "settings.toml").read_text().splitlines()[1:]
    (tmp_path / "settings.toml").write_text("\n".join(line.removeprefix("# ") for line in lines))
    assert load_settings(tmp_path / "settings.toml", environment={}).of("readmission").tolerance == 0.03


def helm(*values):
    given = ["--set=image.repository=image", f"--set-file=settings={DEPLOY}/settings.demo.toml", *values]
    run(program("helm", optional=True), "lint", "--strict", CHART, *given)
    rendered = run(program("helm"), "template", "ward", CHART, "--namespace=ml", *given)
    return {each["kind"]: each for each in yaml.safe_load_all(rendered) if each}


def test_the_chart_runs_one_unprivileged_daemon_with_a_volume_probes_and_a_token_of_its_own():
    chart = helm()
    assert chart.keys() == {"ConfigMap", "Secret", "Service", "StatefulSet"}
    assert chart["ConfigMap"]["data"]["settings.toml"] == (DEPLOY / "settings.demo.toml").read_text()
    assert chart["Secret"]["data"] != helm()["Secret"]["data"]
    workload = chart["StatefulSet"]["spec"]
    pod = workload["template"]["spec"]
    (container,) = pod["containers"]
    assert chart["Service"]["spec"]["selector"] == workload["template"]["metadata"]["labels"]
    assert pod["enableServiceLinks"] is False
    assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"

    image = (DEPLOY / "Dockerfile").read_text()
    mounts = {mount["name"]: mount["mountPath"] for mount in container["volumeMounts"]}
    assert f"WORKDIR {mounts[workload['volumeClaimTemplates'][0]['metadata']['name']]}\n" in image
    assert f"USER {pod['securityContext']['runAsUser']}:" in image
    release = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container["image"] == f"image:{release}"

    token = base64.b64decode(chart["Secret"]["data"]["token"]).decode()
    settings = load_settings(
        environment={each["name"]: each.get("value", token) for each in container["env"]}
    )
    assert (settings.secret(), settings.public_url) == (token, "http://ward-cdi-monitor.ml.svc:9464")


def test_the_chart_can_bring_its_scrape_and_its_rules():
    chart = helm(
        "--set=serviceMonitor.enabled=true,prometheusRule.enabled=true,serviceMonitor.labels.release=kube",
        "--set=existingSecret=mine,env[0].name=CDI_TIMEZONE,env[0].value=UTC",
    )
    assert "Secret" not in chart
    assert chart["PrometheusRule"]["spec"] == read_yaml(DEPLOY / "prometheus/rules.yml")
    assert chart["ServiceMonitor"]["metadata"]["labels"]["release"] == "kube"
    (endpoint,) = chart["ServiceMonitor"]["spec"]["endpoints"]
    assert endpoint["authorization"]["credentials"] == {"name": "mine", "key": "token"}
    labels = {each["targetLabel"]: each["replacement"] for each in endpoint["relabelings"]}
    assert labels == {"job": "cdi-monitor", "instance": "ml/ward-cdi-monitor"}


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/cdi-monitor.service").read_text()
    (tmp_path / "cdi-monitor.service").write_text(unit.replace("/opt/cdi-monitor/bin/cdi-monitor", COMMAND))
    verify = [program("systemd-analyze", optional=True), "verify", "--recursive-errors=no"]
    done = subprocess.run([*verify, tmp_path / "cdi-monitor.service"], capture_output=True, text=True)
    assert done.returncode == 0
    assert "cdi-monitor.service" not in done.stderr  # an unknown key is only a warning
    assert load_settings(environment=dict(re.findall(r"Environment=(\w+)=(.+)", unit))).token_file
