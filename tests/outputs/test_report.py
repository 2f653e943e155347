"""The report, as a real browser shows it."""

import contextlib
import re
import shutil
from datetime import UTC, datetime
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest
from playwright.sync_api import sync_playwright
from scipy.special import expit

from monitor.assessment.base import Alert
from monitor.assessment.result import ReportingDelay
from monitor.assessment.verdict import Standing
from monitor.outputs import report
from monitor.outputs.report.pages import MOST_IN_FULL
from tests.support.product import Daemon, Rig, cli, eventually, replay
from tests.support.simulated_cohorts import DAY, END, cohorts

PHONE, DESKTOP = 360, 1100
NAMES = [
    "<img src=x onerror=alert(1)>{{7*7}}",
    r"$\frac{a$ `ls` & 'co' #?/",
    "再入院予測モデル",
    "نموذج الخطر",
    "w" * 120,
]

# For each image: how many of its pixels have the colour of data, and the size of its text on the screen.
MEASURE_PLOTS = """() => [...document.images].map(image => {
    const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
    canvas.drawImage(image, 0, 0, image.width, image.height);
    const pixels = canvas.getImageData(0, 0, image.width, image.height).data;
    let blue = 0;
    for (let at = 0; at < pixels.length; at += 4) blue += pixels[at + 2] - pixels[at] > 100;
    const svg = atob(image.currentSrc.split(",")[1]);
    const scale = image.width / svg.match(/viewBox="0 0 ([\\d.]+)/)[1];
    const sizes = [...svg.matchAll(/([\\d.]+)px/g)].map(found => found[1]);
    return {blue, alt: image.alt, text: scale * Math.min(...sizes)};
})"""
LOWEST_CONTRAST = """() => {
    const light = colour => colour.match(/[\\d.]+/g).slice(0, 3)
        .map(part => ((part / 255 + 0.055) / 1.055) ** 2.4)
        .reduce((sum, part, at) => sum + part * [0.2126, 0.7152, 0.0722][at], 0.05);
    const behind = node => getComputedStyle(node).backgroundColor.startsWith("rgba")
        ? behind(node.parentElement) : getComputedStyle(node).backgroundColor;
    return Math.min(...[...document.querySelectorAll("body *")].filter(node => node.innerText)
        .map(node => light(behind(node)) / light(getComputedStyle(node).color)));
}"""


def table(rows=12_000, days=1095, decay=0.9, mean_logit=-1.2, **columns):
    """A model that comes to underpredict, while its patients age."""
    random, age = np.random.default_rng(0), np.linspace(0, 1, rows, endpoint=False)
    logit = random.normal(mean_logit, 1, rows)
    return {
        "time": np.datetime64("2020-01-01T00:00:00") + (age * days * 86400).astype("m8[s]"),
        "probability": expit(logit),
        "outcome": (random.random(rows) < expit(logit + decay * age)).astype(int),
        "age": random.normal(60 + 15 * age, 10),
    } | {name: np.resize(values, rows) for name, values in columns.items()}


@pytest.fixture(scope="module")
def decayed():
    return replay(table(site=["north", "south"]), input={"segments": ["site"]}, thresholds=[0.2])


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "the report's tests need chromium: run `make programs`"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@contextlib.contextmanager
def watched(browser, origin):
    """A page that must log nothing, open no dialog, and ask for nothing outside `origin`."""
    page, faults = browser.new_page(), []
    page.on("console", lambda message: faults.append(message.text))
    page.on("pageerror", faults.append)
    page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda asked: asked.url.startswith((origin, "data:")) or faults.append(asked.url))
    with contextlib.closing(page):
        yield page
    assert not faults


def check(page, plots):
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (PHONE, DESKTOP):
        page.set_viewport_size({"width": width, "height": 800})
        page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
        page.evaluate("Promise.all([...document.images].map(image => image.decode()))")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        drawn = page.evaluate(MEASURE_PLOTS)
        assert len(drawn) == plots
        assert all(plot["blue"] >= 4 and plot["alt"] and plot["text"] >= 10 for plot in drawn), drawn
    assert not re.search(r"\b(None(?! recently)|nan|inf)\b|</?code>", page.inner_text("body"))


@pytest.fixture
def show(browser, tmp_path):
    """Save a report, open it, and check what must hold of every page."""
    file = tmp_path / "report.html"
    with watched(browser, file.as_uri()) as page:

        def open_report(assessment, plots):
            file.write_text(report.whole_report(assessment), encoding="utf-8")
            page.goto(file.as_uri())
            check(page, plots)
            return page

        yield open_report


def cells(page, label, first):
    row = page.locator(f"[aria-label^='{label}'] tr", has_text=first)
    return [text.strip() for text in row.locator("td").all_inner_texts()]


def test_one_model_gives_its_verdict_first_and_then_every_part(show, decayed):
    page, model = show(decayed, plots=6), decayed.models[0]
    assert page.inner_text(".verdict").strip().startswith("Recalibrate now")
    assert page.inner_text(".verdict code") == "cdi-monitor recalibrate --model=default"
    assert page.locator(".verdict").bounding_box()["y"] < 200
    assert page.locator("article > .figures b").all_inner_texts() == [
        f"{model.online.ece:.3f}",
        f"{model.online.oe_ratio:.2f}",
        f"{model.cdi.alpha:.3f}",
        f"{model.online.auc:.2f}",
    ]
    assert page.locator("figure").count() == page.locator("figcaption").count()
    assert cells(page, "Risk bands", "site: north")[0] == f"{model.segments[0].online.n:,}"
    assert cells(page, "Figures by", "2020 Q1")[1] == f"{model.strata[0].events:,}"
    text = page.inner_text("body")
    for part in ("Every year", "Platt scaling", "Recalibration needed", "12,000 events accepted", "min_rows"):
        assert part in text
    assert "age: up" in text and f"cdi-monitor {decayed.program}" in text and "Simulated" not in text
    assert page.evaluate(LOWEST_CONTRAST) >= 4.5


def test_paper_gets_the_figures_and_settings_that_a_screen_folds_away(show, decayed):
    page = show(decayed, plots=6)
    page.reload()
    folded = [page.get_by_text("2020 Q2"), page.get_by_text("min_rows")]
    assert not any(each.evaluate("node => node.checkVisibility()") for each in folded)
    page.emulate_media(media="print")
    assert all(each.evaluate("node => node.checkVisibility()") for each in folded)
    assert 3 <= len(re.findall(rb"/Type /Page\b", page.pdf(format="A4"))) <= 7


def test_no_data(show, tmp_path):
    with Rig(tmp_path, horizon="30d") as rig:
        assert show(rig.assess(), plots=0).inner_text("h1") == "No predictions yet"
        rig.send("predictions", [{"id": "a", "time": "2026-01-01", "probability": 0.2}])
        assert "Too little data: 0 of 500" in show(rig.assess(), plots=0).inner_text(".verdict")


def test_one_stratum(show):
    page = show(replay(table(rows=212, days=60)), plots=4)
    assert "Too little data: 212 of 500" in page.inner_text(".verdict")


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        (table(rows=600, days=60, outcome=[0]), {}),
        (table(rows=600, days=60, probability=[0.0, 1.0]), {}),
        (table(rows=3000, days=60, mean_logit=-4.6, decay=0), {}),
        (table(rows=3000, days=6), {"stratum": "hour"}),
    ],
    ids=["no events", "certain scores", "a rare outcome", "many small strata"],
)
def test_awkward_data_is_still_drawn(show, columns, settings):
    assessment = replay(columns, **settings)
    drawn = report.whole_report(assessment).count("<img")
    assert drawn >= 3
    show(assessment, drawn)


def show_all(show, assessment):
    return show(assessment, report.whole_report(assessment).count("<img"))


@pytest.mark.parametrize(
    ("tables", "settings", "says"),
    [
        (cohorts(150, 30, 150, shift=0.8, faulty=(35, 0)), {"horizon": "30d"}, "learned from"),
        (cohorts(900, 3652, 10), {"horizon": "10y", "event_curve": "even"}, "the setting event_curve"),
        (cohorts(900, 3652, 10), {"horizon": "10y"}, "only an excess"),
        (cohorts(300, 90, mean_logit=-6), {"horizon": "90d", "event_curve": "even"}, "90 days later"),
    ],
    ids=["30 days", "ten years", "no event curve", "a rare outcome"],
)
def test_the_events_so_far_are_shown_with_their_vintages(show, tables, settings, says):
    assessment = replay(*tables, absent="negative", **settings)
    page, early = show_all(show, assessment), assessment.models[0].early
    assert says in page.inner_text(".early") and page.locator(".early img").count() == 1
    events, expected, *ratios = page.locator(".early .figures b").all_inner_texts()
    assert events == f"{early.events:,.0f}"
    assert float(expected.replace(",", "")) == pytest.approx(
        early.expected or early.expected_in_horizon, abs=0.5
    )
    assert ratios == [f"{each.projected_oe:.2f}" for each in (early, early.newest) if each and each.expected]
    newest = cells(page, "Vintages", str(early.end.year))
    assert f"{early.vintages[-1].events:,.0f}" == newest[bool(early.event_curve)]
    is_first = page.locator("article section").first.get_attribute("class") == "early"
    assert is_first == (settings["horizon"] != "90d"), "it leads if it warns, or if nothing has settled"


def test_the_events_so_far_of_a_few_cases_are_withheld(show):
    assessment = replay(*cohorts(40, 365, 1, mean_logit=3), horizon="365d", absent="negative", min_count=50)
    assert assessment.models[0].early.n
    assert not show(assessment, plots=0).locator(".early").count()


def test_every_fate_and_every_outcome_that_joins_nothing_is_accounted_for(show):
    predictions, _ = cohorts(100, 30, 12)
    outcomes = {
        "id": np.append(predictions["id"][:300], ["a stranger", predictions["id"][-1]]),
        "time": np.append(predictions["time"][:300] + 9 * DAY, [END, END]),
        "outcome": ["censored"] * 150 + ["competing"] * 100 + ["excluded"] * 50 + ["1", "1"],
    }
    page = show_all(show, replay(predictions, outcomes, horizon="30d", absent="negative"))
    counts = [cells(page, "Predictions", fate) for fate in ("Censored", "competing", "Left out")]
    assert counts == [["150"], ["100"], ["50"]]
    for part in ("Kaplan-Meier", "1 outcome has joined no prediction", "50.0% have joined none"):
        assert part in page.inner_text("body")


def test_a_stopped_version_its_delay_and_when_its_alerts_were_known(show, decayed):
    (model,) = decayed.models
    fired, known = datetime(2022, 3, 1, tzinfo=UTC), datetime(2022, 4, 8, tzinfo=UTC)
    changes = {
        "version": "old",
        "stopped_at": known,
        "reporting_delay": ReportingDelay(median_seconds=5 * 3600, nearly_all_seconds=21 * 86400),
        "alerts": [
            Alert.of("RecalibrationNeeded", fired_at=fired, known_at=known, summary="It errs."),
            Alert.of("FeatureDrift", fired_at=fired, summary="They moved."),
        ],
    }
    page = show(decayed.model_copy(update={"models": [model, model.model_copy(update=changes)]}), plots=12)
    assert ["no longer scoring" in each for each in page.locator(".fleet tbody th").all_inner_texts()] == [
        False,
        True,
    ]
    text = page.inner_text("#model-2").replace("\xa0", " ")
    assert (
        "It is no longer scoring." in text and "within 5 hours of happening, and 97% within 21 days" in text
    )
    assert re.findall("Known on (.*)", text) == ["8 Apr 2022"]


def test_two_hundred_models_are_ranked_and_stay_light(show, decayed):
    small = replay(table(rows=600, days=60, decay=0)).models[0]
    models = [
        (decayed.models[0] if number % 100 == 99 else small).model_copy(update={"model": f"m{number}"})
        for number in range(200)
    ]
    alert = Alert(
        name="EventsLost", severity="critical", fired_at=datetime.now(UTC), summary="Some are lost."
    )
    fleet = decayed.model_copy(update={"models": models, "simulated": True, "alerts": [alert]})
    page = show(fleet, plots=2 * 6 + (MOST_IN_FULL - 2) * 5)
    assert page.inner_text("h1") == "2 of 200 models need recalibration now"
    assert page.locator(".fleet a").all_inner_texts()[:3] == ["m99", "m199", "m0"]
    assert page.locator(".trend").count() == 2 and page.locator(".verdict").count() == 200
    assert f"the {MOST_IN_FULL} most urgent models in full" in page.inner_text("main")
    assert "Simulated data" in page.inner_text(".simulated") and "Some are lost." in page.inner_text("aside")
    page.get_by_role("link", name="m198").click()
    assert page.inner_text(":target h3") == "m198"
    assert len(page.content()) < 4e6 and page.locator("*").count() < 40_000


@pytest.mark.parametrize("standing", get_args(Standing))
def test_a_fleet_of_any_standing_has_a_headline(decayed, standing):
    verdict = decayed.models[0].verdict.model_copy(update={"standing": standing})
    models = [decayed.models[0].model_copy(update={"verdict": verdict, "model": name}) for name in "ab"]
    html = report.front_page(decayed.model_copy(update={"models": models})).html
    opening = {"unknown": "Too little data", "retired": "Every model is retired"}.get(
        standing, "2 of 2 models"
    )
    assert re.search(rf"<h1>\s*{opening}", html)


def test_names_stay_text(show):
    columns = table(rows=4000, days=365, model=[NAMES[0]], version=[NAMES[4]], ward=NAMES)
    columns[NAMES[0]] = columns[NAMES[4]] = columns.pop("age")
    columns[NAMES[1]] = np.where(np.arange(4000) < 2000, NAMES[2], NAMES[0])
    assessment = replay(columns, input={"segments": ["ward"]})
    page = show(assessment, plots=6)
    assert set(NAMES) <= set(page.locator("bdi").all_inner_texts())
    assert NAMES[0] in page.inner_text(".verdict code")

    renamed = [assessment.models[0].model_copy(update={"model": name}) for name in (NAMES[1], "a\u202eb")]
    page = show(assessment.model_copy(update={"models": renamed}), plots=12)
    assert page.locator(".fleet a").all_inner_texts() == [NAMES[1], r"a\u202eb"]


def test_small_groups_are_withheld_and_ids_never_shown(show):
    columns = table(rows=1007, days=80, decay=0, id=[f"patient-{number}" for number in range(1007)])
    columns["site"] = np.where(np.arange(1007) < 1000, "large", "tiny")
    columns["time"][1000:] = np.datetime64("2020-04-02T12:00:00")
    columns["probability"][1000:] = 0.98765
    assessment = replay(columns, input={"segments": ["site"]})
    page = show(assessment, report.whole_report(assessment).count("<img"))
    assert cells(page, "Figures by", "2020 Q2")[:2] == ["under 11", "Withheld"]
    assert cells(page, "Risk bands", "site: large") and not cells(page, "Risk bands", "tiny")
    assert not re.search(r"patient-|0\.98[78]|98\.8%", page.inner_text("body"))

    page = show(replay(table(rows=7, days=5, outcome=[1, 0, 0])), plots=0)
    assert "Had the event" not in page.inner_text("body")
    assert cells(page, "Predictions", "withheld") == ["under 11"]


def test_dates_and_settings_are_those_that_hold_for_the_model(show):
    settings = {"timezone": "Asia/Tokyo", "tolerance": 0.03, "models": {"default": {"stratum": "month"}}}
    page = show(replay(table(rows=300, days=20), **settings), plots=5)
    assert page.locator("th.whole").all_inner_texts() == ["Jan 2020 small"]  # December 31 in UTC
    shown = dict(
        zip(*(page.locator(f".settings {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True)
    )
    assert (shown["tolerance"], shown["stratum"], shown["timezone"]) == ("0.03", "month", "Asia/Tokyo")


def test_the_same_assessment_gives_the_same_file(decayed):
    assert report.whole_report(decayed) == report.whole_report(decayed)


def test_the_daemon_serves_the_fleet_and_each_model(browser):
    def send(model):
        daemon.post("predictions", [{"model": model, "id": "1", "time": "2026-01-01", "probability": 0.2}])
        eventually(lambda: model in [each["model"] for each in daemon.assessment()["models"]])

    with Daemon("--horizon", "30d") as daemon, watched(browser, daemon.url) as page:
        send("first")
        assert "default-src 'none'" in page.goto(daemon.url).headers["content-security-policy"]
        assert page.inner_text("h1") == "first"
        send(NAMES[1])
        assert page.reload().ok
        check(page, plots=0)
        page.locator(".fleet a").filter(has_not_text="first").click()
        assert page.inner_text("h1") == NAMES[1]
        for link in page.locator("a").all():
            target = link.get_attribute("href")
            assert not target.startswith(("/", "http")), "a proxy's path prefix would be lost"
            assert daemon.request(f"/{target.removeprefix('./')}")[0] == 200
        assert daemon.request("/model?model=first")[0] == 200
        assert daemon.request("/model?model=first&version=2")[0] == 404


def test_replay_saves_the_report_and_checks_its_path_first(tmp_path):
    data, saved = tmp_path / "data.csv", tmp_path / "report.html"
    saved.write_text("an older report")
    assert cli("replay", data, "--html", saved).returncode == 2
    assert saved.read_text() == "an older report"
    refused = cli("replay", data, "--html", tmp_path / "absent" / "report.html")
    assert refused.returncode == 2 and "cannot write the report" in refused.stderr

    pyarrow.csv.write_csv(pa.table(table(rows=212, days=60)), data)
    assert "would overwrite" in cli("replay", data, "--html", data).stderr
    assert cli("replay", data, "--html", saved).returncode == 0
    assert "Too little data: 212 of 500" in saved.read_text(encoding="utf-8")
