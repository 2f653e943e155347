from monitor.assessment.base import Alert
from monitor.assessment.result import ReportingDelay
from monitor.outputs.terminal.summary import print_status, print_summary
from tests.outputs.test_report import table
from tests.support.product import replay
from tests.support.simulated_cohorts import cohorts


def test_the_summary_keeps_to_the_time_zone_and_pads_no_line(capsys):
    print_summary(replay(table(rows=3000, days=360, decay=2, age=[60]), timezone="Asia/Tokyo"))
    lines = capsys.readouterr().out.splitlines()
    starts = [line.split()[0] for line in lines if line.lstrip().startswith("20")]
    assert starts == ["2020-01-01", "2020-04-01", "2020-07-01", "2020-10-01"]
    assert lines == [line.rstrip() for line in lines]
    assert any("Give it the same file" in line for line in lines)


def test_the_summary_withholds_the_outcomes_of_a_few_rows(capsys):
    print_summary(replay(table(rows=3, days=3, outcome=[1])))
    (rows,) = (line for line in capsys.readouterr().out.splitlines() if line.startswith("Rows"))
    assert rows.split() == ["Rows", "3", "labelled"]


def words(capsys):
    return " ".join(capsys.readouterr().out.split())


def test_the_summary_gives_the_events_so_far_with_or_without_an_event_curve(capsys):
    tables, settings = cohorts(300, 365), {"horizon": "365d", "absent": "negative"}
    print_summary(assessment := replay(*tables, **settings, event_curve="even"))
    early, text = assessment.models[0].early, words(capsys)
    for each in (early, early.newest):
        low, high = each.projected_oe_interval
        assert (
            f"since {each.start:%F} have had {each.events:,.0f} events, against {each.expected:,.1f}" in text
        )
        assert f"projected O/E {each.projected_oe:.2f} (95%: {low:.2f} to {high:.2f})" in text
    assert "The event curve is declared." in text

    print_summary(replay(*tables, **settings))
    text = words(capsys)
    assert f"{early.expected_in_horizon:,.1f} expected in the whole horizon" in text and "O/E" not in text


def test_the_status_shows_the_state_of_the_feeds(capsys):
    assessment = replay(table(rows=3, days=3))
    (model,) = assessment.models
    first, last = model.clocks.first_prediction, model.clocks.last_prediction
    changes = {
        "stopped_at": last,
        "reporting_delay": ReportingDelay(median_seconds=60, nearly_all_seconds=3 * 86400),
        "alerts": [
            Alert.of("OutcomesMissing", severity="critical", fired_at=first, known_at=last, summary="")
        ],
    }
    events = assessment.events.model_copy(update={"unjoined": 40, "recent_unjoined_share": 0.25})
    shown = {"models": [model.model_copy(update=changes)], "events": events, "assessed_at": last}
    print_status(assessment.model_copy(update=shown))
    text = words(capsys)
    assert "default, no longer scoring" in text and "within 1 minute, and 97% within 3 days" in text
    assert "OutcomesMissing (critical), since 2020-01-01 (known on 2020-01-03)" in text
    assert "join no prediction: 40 (25.0% of the newest week's)" in text
