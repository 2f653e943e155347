"""The runbook: what each alert means and what to do about it, for the manual and for /runbook."""

import functools
import re

from monitor.alert_catalog import alert_catalog

_INTRODUCTION = """\
# Alerts

Each alert has an entry here, which its notification links to. The daemon serves this page at `/runbook`.
Commands that ask the daemon take its address as `--url`, and its token from `CDI_TOKEN`.

Calibration alerts are dated by prediction time. Labels take a horizon and its grace to mature, so the
onset of a new alert can lie months back. The report says when each became known. Alerts about the whole
pipeline stay on for 15 minutes after they end, so that a restart does not make two incidents of one.

| Alert | Severity | Meaning |
|---|---|---|
"""

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>Alerts · cdi-monitor</title>
<style>
body { font: 16px/1.55 system-ui, sans-serif; max-width: 46rem; margin: 2rem auto 60vh; padding: 0 1rem }
h2 { margin-top: 2.5rem; padding-top: 1rem; border-top: 1px solid #8886 }
h2:target { background: #fc03 }
th, td { text-align: left; vertical-align: top; padding: .2rem 1rem .2rem 0 }
table { display: block; overflow-x: auto }
li { margin: .3rem 0 }
code { font-size: .9em; background: #8882; padding: .1em .3em; border-radius: 3px }
</style>
"""


def runbook_markdown() -> str:
    """The text of docs/reference/alerts.md: a table of all the alerts, then each one's instructions."""
    rows, entries = [], []
    for name, entry in alert_catalog().items():
        meaning = f"The {'model' if entry.scope in ('version', 'model') else 'monitor'} {entry.title}"
        severity = entry.severity + ", and may turn critical" * entry.escalates
        rows.append(f"| [{name}](#{name.lower()}) | {severity} | {meaning} |\n")
        entries.append(f"\n## {name}\n\n{entry.text}")
    return "".join([_INTRODUCTION, *rows, *entries])


@functools.cache
def runbook_page() -> str:
    """One HTML page that needs nothing else, with an anchor for each alert."""
    from markdown_it import MarkdownIt

    body = MarkdownIt("js-default").render(runbook_markdown())
    return _PAGE + re.sub(r"<h2>(\w+)", lambda found: f'<h2 id="{found[1].lower()}">{found[1]}', body)
