"""Writes the rules, the dashboards and the pages that are made from code: `python -m deploy.generate`."""

import json
from pathlib import Path

import yaml
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.rules import grafana_rules, prometheus_rules
from grafana.boards import dashboards
from monitor.config.base import format_duration
from monitor.demo.hospital import MODELS
from monitor.outputs.prometheus.catalog import SECTIONS
from monitor.outputs.runbook import runbook_markdown

ROOT = Path(__file__).parents[1]
NOTICE = "Made by `python -m deploy.generate`; edit its sources instead."
_MARK = f"<!-- From here on: {NOTICE} -->\n"


class _Dumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _yaml(document: object) -> str:
    return f"# {NOTICE}\n" + yaml.dump(document, Dumper=_Dumper, sort_keys=False, width=10_000)


def _metrics_page() -> str:
    lines = [(ROOT / "docs/reference/metrics.md").read_text(encoding="utf-8").partition(_MARK)[0] + _MARK]
    for title, families in SECTIONS.items():
        lines.append(f"\n## {title}\n\n| Metric | Own labels | Meaning |\n|---|---|---|\n")
        lines += [
            f"| `{name}` | {', '.join(each.labels)} | {each.text} |\n" for name, each in families.items()
        ]
    return "".join(lines)


def _alerts_page() -> str:
    """The runbook, with links into the manual that the daemon's own copy cannot have."""
    title, _, entries = runbook_markdown().partition("\n\n")
    links = (
        "If this is your first page, start with [When you are paged](../guide/on-call.md). The\n"
        "[glossary](../glossary.md) explains the terms, and [Alert rules](../methods/alert-rules.md) says\n"
        "exactly when each alert fires."
    )
    return f"<!-- {NOTICE} -->\n{title}\n\n{links}\n\n{entries}"


def _demo_settings() -> str:
    tables = (
        f'\n[models.{model.name}]\nhorizon = "{format_duration(model.horizon)}"\n'
        f'stratum = "{model.stratum}"\n'
        for model in MODELS
    )
    return f"# {NOTICE}\n# The models of the simulated hospital.\n" + "".join(tables)


def files() -> dict[str, str]:
    rules = _yaml(prometheus_rules())
    return {
        "deploy/prometheus/rules.yml": rules,
        "deploy/helm/cdi-monitor/files/rules.yml": rules,  # a chart can read only its own files
        "deploy/settings.demo.toml": _demo_settings(),
        "grafana/provisioning/alerting/rules.yml": _yaml(grafana_rules()),
        **{
            f"grafana/dashboards/{name}.json": json.dumps(board, cls=JSONEncoder, indent=1) + "\n"
            for name, board in dashboards().items()
        },
        "docs/reference/alerts.md": _alerts_page(),
        "docs/reference/metrics.md": _metrics_page(),
    }


if __name__ == "__main__":
    for path, text in files().items():
        (ROOT / path).write_text(text, encoding="utf-8")
