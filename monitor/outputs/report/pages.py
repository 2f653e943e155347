"""The daemon's pages and the saved report, all from the same templates."""

import base64
import functools
import hashlib
from typing import Any, NamedTuple
from urllib.parse import urlencode

import jinja2
from markupsafe import Markup

from monitor.assessment.result import Assessment, ModelAssessment
from monitor.outputs.report import formats
from monitor.outputs.terminal import recalibration

MOST_IN_FULL = 20
"""Versions that get their plots and tables in a saved report. The others get a summary."""


class HtmlPage(NamedTuple):
    """A page for the daemon to serve. `found` is false if it says that there is no such model."""

    html: str
    found: bool = True


def whole_report(assessment: Assessment) -> str:
    """One file with every version."""
    return _render("report.html", assessment, served=False)


def front_page(assessment: Assessment) -> HtmlPage:
    """The fleet, with links to each version's page. A single version is shown whole."""
    return HtmlPage(_render("report.html", assessment, served=True))


def model_page(assessment: Assessment, model: str | None, version: str | None) -> HtmlPage:
    """The page of a version. Without `version`, the model's most urgent."""
    for each in assessment.by_urgency():
        if each.model == model and version in (None, each.version):
            return HtmlPage(_render("single.html", assessment, served=True, model=each))
    return HtmlPage(_render("missing.html", assessment, served=True), found=False)


@functools.cache
def content_policy() -> str:
    """The Content-Security-Policy, which allows only the page's own style sheet and embedded images."""
    digest = base64.b64encode(hashlib.sha256(_style().encode()).digest()).decode()
    return (
        f"default-src 'none'; style-src 'sha256-{digest}'; img-src data:; base-uri 'none'; form-action 'none'"
    )


def _render(template: str, assessment: Assessment, **context: Any) -> str:
    dates = formats.Dates(assessment.settings["timezone"])
    return (
        _environment()
        .get_template(template)
        .render(
            context,
            assessment=assessment,
            models=assessment.by_urgency(),
            dates=dates,
            min_count=assessment.settings["min_count"],
            plots=functools.partial(_plots, dates),
            style=Markup(_style()),
            policy=content_policy(),
        )
    )


def _plots(dates: formats.Dates, model: ModelAssessment) -> object:
    from monitor.outputs.report.plots import Plots  # the fleet's page does without Matplotlib

    return Plots(model, dates.zone)


def _address(model: ModelAssessment) -> str:
    """The link to a version's page. It is relative, so that it works behind a proxy's path prefix."""
    return "model?" + urlencode({"model": model.model, "version": model.version})


@functools.cache
def _style() -> str:
    return _environment().get_template("report.css").render()


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=formats.visible,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters |= formats.FILTERS
    environment.globals |= {
        "address": _address,
        "most_in_full": MOST_IN_FULL,
        "method_names": recalibration.METHOD_NAMES,
        "window_bases": recalibration.WINDOW_BASES,
        "formula": recalibration.formula,
    }
    return environment
