"""Both Spark modes keep the follow-up table as one machine does, and see as early."""

import time

import pyarrow as pa
import pyarrow.parquet as pq

from monitor.config import Settings
from monitor.replay import replay
from monitor.sources.tables.read import read_tables
from monitor.spark.backfill.backfill import Backfill
from tests.spark.pair import Lists, Pair
from tests.spark.parity import assert_agree
from tests.support.censored import Cohort, moments
from tests.support.events import START, at
from tests.support.follow_up import assert_same_tables, rough_events, send, tables_of
from tests.support.product import Rig


def test_the_live_job_keeps_the_same_tables_and_times_the_same_delays(tmp_path):
    rules = {"now": START.timestamp(), "horizon": "20d", "grace": "5d", "max_weight": 3, "min_count": 3}
    rules["retention"] = "365d"  # the job would sweep, and the rig would not
    events = rough_events(0, horizon=20)
    with Rig(tmp_path / "one", **rules) as rig, Pair(tmp_path, **rules) as pair:
        for day in range(0, 100, 20):
            for each in (rig, pair):
                each.now = START.timestamp() + (day + 20) * 86400
                each.assess(wait=0)
                send(each, [event for event in events if at(day) <= event[1]["time"] < at(day + 20)])
                each.assess()
        assert_agree(pair.assess(), rig.assess())
        assert_same_tables(tables_of(pair), tables_of(rig))
        assert all(tables_of(pair).values())
        delays = [each.ledger.versions()[0].reporting_delay for each in (pair, rig)]
        assert delays[0] and delays[0] == delays[1]


def test_a_replay_on_spark_gives_the_same_early_evidence(tmp_path):
    cohort = Cohort.draw(0, 200, 30, horizon=90)
    predictions, outcomes = cohort._replace(p=cohort.p / (1 + 2 * (cohort.day > 130))).tables()
    files = tmp_path / "scores.parquet", tmp_path / "outcomes.parquet"
    pq.write_table(pa.table(predictions), files[0], row_group_size=1000)
    pq.write_table(pa.table(outcomes).filter(outcomes["time"] < moments(200)), files[1], row_group_size=1000)
    settings = Settings(horizon="90d", input={"segments": ["site"]})
    with (
        replay(read_tables(*files, settings, time.time()), settings) as single,
        replay(Backfill(Lists(), *files), settings) as spread,
    ):
        assert "EarlyMiscalibration" in {alert.name for alert in spread.assessment.models[0].alerts}
        assert_agree(spread.assessment, single.assessment)
