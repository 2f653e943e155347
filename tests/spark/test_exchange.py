"""The job and the daemon keep the single daemon's rules, whatever fails between them."""

import itertools
import shutil
import time

import pyarrow.parquet
import pytest

from monitor.errors import StoreError, UsageError
from monitor.spark.protocol import JobRequest, JobStatus
from tests.spark.pair import Pair
from tests.spark.parity import assert_agree, mixed_events
from tests.support.events import cohort, counted, fates, heartbeat, label, score
from tests.support.product import Rig
from tests.support.stores import in_clear

DAY = 86400
RULES = {"horizon": "30d", "min_count": 1}


@pytest.fixture
def pair(tmp_path):
    with Pair(tmp_path, **RULES) as made:
        yield made


@pytest.mark.parametrize(
    "settings",
    [
        {"absent": "negative", "sample": 0.7, "models": {"default": {"pool_versions": True}}},
        {"limits": {"models": 2, "versions": 1, "segments": 1}, "timezone": "Asia/Tokyo"},
    ],
)
def test_the_pair_gives_the_single_daemons_assessment(tmp_path, settings):
    predictions, outcomes = mixed_events(60, 4)
    predictions.sort(key=lambda each: each["version"])
    corrections = [each | {"outcome": 1 - each["outcome"]} for each in outcomes[:30]]
    others = [score("x", 1, model="second", weight=2), score("x", 1, model="third")]
    steps = [
        ("outcomes", [*outcomes[100:], *outcomes[:30], *corrections]),
        ("predictions", predictions[20:]),
        ("predictions", [*predictions[:20], *others]),
        ("outcomes", outcomes[30:100]),
    ]
    with Rig(tmp_path / "one", **RULES, **settings) as rig, Pair(tmp_path, **RULES, **settings) as pair:
        for number, step in enumerate(steps):
            rig.send(*step)
            pair.send(*step)
            if number % 2:
                # The second batch came during the follow-up's pause for the first, and waits its own.
                pair.assess(), rig.assess()
                assert_agree(pair.assess(), rig.assess())


def test_a_tick_waits_for_the_reading_and_the_pause_and_a_stalled_feed_settles_nothing(pair):
    pair.send("predictions", [score("a", 0), score("b", 0), score("c", 100)])
    pair.send("outcomes", [label("a", 1, 1)])
    assert pair.assess(wait=DAY).models[0].pending == 3
    pair.now += 1
    pair.send("outcomes", [heartbeat(50)])
    assert pair.assess(wait=10, read=False).models[0].pending == 3
    assert pair.assess(wait=10).models[0].pending == 3
    assert pair.assess(wait=600, read=False).models[0].pending == 3
    assert fates(pair.assess(wait=0).models[0]) == {"event": 1, "unlabelled": 1}


@pytest.mark.parametrize("heard", [False, True])
def test_a_crash_at_any_call_loses_and_doubles_nothing(pair, heard):
    def crash_at(countdown, call):
        if next(countdown):
            return call()
        if heard:
            call()
        raise InterruptedError

    for step in range(4):  # a batch makes four calls
        countdown = itertools.count(-step)
        pair.around_call = lambda call, countdown=countdown: crash_at(countdown, call)
        batch = [score(f"{step}-{n}", step, outcome=n % 2) for n in range(6)]
        with pytest.raises(InterruptedError):
            pair.send("predictions", batch)
        pair.restart()
        pair.send("predictions", batch)
    pair.around_call = lambda call: call()
    pair.send("outcomes", [heartbeat(50)])
    assessment = pair.assess()
    assert fates(assessment.models[0]) == {"event": 12, "non_event": 12}
    assert assessment.events.accepted == 25


def test_rows_expire_and_their_tick_takes_no_more(pair):
    predictions, outcomes = cohort(40, 3)
    pair.send("predictions", predictions)
    pair.send("outcomes", [*outcomes, label("nobody", 3, 1)])
    before = pair.assess().models[0]
    pair.assess(wait=2 * DAY)
    assert pair.rows("predictions") == 120

    def lose_the_count(call):
        call()
        pair.around_call = lambda call: (_ for _ in ()).throw(InterruptedError)
        return call()

    pair.around_call = lose_the_count
    with pytest.raises(InterruptedError):
        pair.assess(wait=31 * DAY)
    pair.around_call = lambda call: call()
    pair.restart()
    pair.assess(wait=2 * DAY)
    assert pair.rows("predictions") == before.pending < 30
    pair.send("predictions", predictions[:5])
    after = pair.assess(wait=2 * DAY)
    assert (counted(after, "unmatched"), counted(after, "rejected", "too_late")) == (1, 5)
    assert after.models[0].strata == before.strata


@pytest.mark.parametrize(("days_ago", "all_kept"), [(0, True), (100, True), (150, False)])
def test_outcomes_that_are_owed_are_kept_after_sample_is_lowered(tmp_path, days_ago, all_kept):
    predictions, outcomes = cohort(10, 20)
    with Pair(tmp_path, now=time.time() - days_ago * DAY, retention="90d", **RULES) as pair:
        pair.send("predictions", predictions)
        pair.settings = pair.settings.model_copy(update={"sample": 0.1})
        pair.restart()
        pair.send("outcomes", outcomes)
        assert pair.rows("outcomes") == 200 if all_kept else pair.rows("outcomes") < 40


def test_text_that_only_the_tasks_together_share_is_named_and_no_delivery_is_in_clear(tmp_path):
    def visit(n):
        ward = "Hospice" if n >= 620 and n % 5 else "Oncology"
        features = {"ward": "Burns" if n % 100 == 0 else ward, "holder": f"Secret{n}", "mrn": 48_100_000 + n}
        site = "LONECLINIC" if n == 7 else "east" if n % 100 == 0 else "north"
        return score(n, n / 20, outcome=0, features=features, segments={"site": site})

    events, rules = [visit(n) for n in range(1200)], {"horizon": "30d", "stratum": "month"}
    with Rig(tmp_path / "one", **rules) as rig, Pair(tmp_path / "two", **rules) as pair:
        calls, receive = [], pair._receive
        pair._receive = lambda body: calls.append(JobRequest.model_validate_json(body)) or receive(body)
        for step in (
            ("outcomes", [heartbeat(100)]),
            ("predictions", events[:700]),
            ("predictions", events[700:]),
        ):
            rig.send(*step)
            pair.send(*step)
            found, expected = pair.assess(), rig.assess()
        assert_agree(found, expected)
        assert [each.name for each in found.models[0].segments] == ["site=east", "site=north"]
        assert "Hospice" in found.model_dump_json()
        assert in_clear(pair.folder / "state", "Secret", "LONECLINIC", "48100012", "Burns") == ["Burns"]
        rows = pair.ledger._session.rows(f"FROM '{pair.folder}/job/rows/*/*/predictions.parquet'")
    summaries = [call.commit.summary for call in calls if call.commit]
    sent = str([rows, *((each.samples.to_pylist(), each.sightings.to_pylist()) for each in summaries)])
    assert len(sent) > 100_000 and not any(word in sent for word in ("Secret", "LONECLINIC", "48100012"))


def test_a_sweep_hides_the_rare_segments_that_older_rows_hold_in_clear(pair):
    pair.send("predictions", [score("a", 0, segments={"site": "north"})])
    session, files = pair.ledger._session, pair.folder / "job/rows/*/*/predictions.parquet"
    for file in pair.folder.glob("job/rows/*/*/predictions.parquet"):
        rows = session.table(f"SELECT * REPLACE (['bed=LONEBED', 'site=north'] AS segments) FROM '{file}'")
        pyarrow.parquet.write_table(rows, file)
    pair.assess(wait=2 * DAY)
    ((hidden, named),) = session.columns(f"SELECT segments FROM '{files}'")[0]
    assert "LONEBED" not in hidden and named == "site=north"


def test_storage_holds_few_files_and_no_id_or_feature(pair):
    for step in range(9):
        pair.send("predictions", [score(f"patient-{step}", step, features={"ward": "oncology"})])
    files = list((pair.folder / "job" / "rows").rglob("*.parquet"))
    assert len(files) <= 16 and pair.rows("predictions") == 9
    assert not any(word in file.read_bytes() for file in files for word in (b"patient", b"oncology"))
    assert (pair.folder / "job" / "job.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("lost", "error", "words"),
    [
        ("state", UsageError, "has stored 0 batches and the job has sent 2"),
        ("job", UsageError, "another job"),
        ("job/checkpoint", UsageError, "has stored 2 batches and the job has sent 0"),
        ("job/rows/1", StoreError, "lacks batch 0"),
    ],
)
def test_a_lost_half_is_refused(pair, lost, error, words):
    pair.send("predictions", [score("a", 0)])
    pair.send("predictions", [score("b", 0)])
    shutil.rmtree(pair.folder / lost)
    pair.restart()
    with pytest.raises(error, match=words):
        pair.send("predictions", [score("c", 0)])


def test_a_store_is_filled_in_one_way(pair):
    pair.send("predictions", [score("a", 0)])
    with pytest.raises(UsageError, match="from Spark alone"):
        pair.ledger.append([])
    pair.ledger.close()
    with pytest.raises(UsageError, match="filled by Spark"):
        Rig(pair.folder / "state", **RULES)


def test_a_quiet_job_raises_an_alert(pair):
    def alerts(wait):
        pair.now += wait
        return [
            (each.name, each.summary) for each in pair.assessor.assess(pair.now, pair.exchange.status).alerts
        ]

    pair.exchange.record_heartbeat(JobStatus(waiting_for=None, lag=[], read_through=pair.now))
    assert alerts(50) == []
    ((name, summary),) = alerts(20)
    assert name == "ConsumerLagging" and "Spark job" in summary
    pair.exchange.record_heartbeat(JobStatus(waiting_for=None, lag=[], read_through=pair.now))
    assert alerts(1) == []
