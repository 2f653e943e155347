"""Two years of daily traffic on a running daemon, with a fast wall clock: what fires, and when."""

import itertools
import threading
import time

import numpy as np
import pyarrow as pa

from monitor.config import Settings
from monitor.daemon.daemon import Daemon
from monitor.ledger.notes import Draft
from monitor.ledger.records import pick_version
from monitor.sources.tables.read import read_tables
from tests.support.events import START
from tests.support.stories import DAY, Team

DAYS = 730
PAGE, EARLY, EARLIER = "RecalibrationNeeded", "EarlyMiscalibration", "EarlierVersionsMiscalibrated"
MISSING, SUDDEN = "OutcomesMissing", "SuddenInputChange"
WATCHED = {
    PAGE,
    EARLY,
    EARLIER,
    MISSING,
    SUDDEN,
    "DiscriminationLost",
    "OutcomesStalled",
    "AssessmentFailing",
}


def teams():
    made = {name: Team(DAYS, 70, horizon, seed=seed) for seed, (name, horizon) in enumerate(HORIZONS.items())}
    team = made["decay"]  # it breaks once its event curve is known
    team.shift[team.day > 450] = 1
    team = made["vintage"]  # a month of bad loans, before any label has settled
    team.z -= 2
    team.shift[(team.day > 100) & (team.day < 130)] = 2.5
    team = made["site"]  # one site is silent for two months, and then sends its backlog
    silent = (team.site == 0) & (team.happens > 200) & (team.happens < 260)
    team.delay[silent] = 270.5 - team.happens[silent]
    team = made["treatment"]  # a new treatment halves the events of everyone at once
    team.is_sent = (team.happens < 200) | (team.rng.random(len(team.day)) < 0.45)
    team = made["late"]  # reports take three weeks, and a third of the cases are lost to follow-up
    team.delay = team.rng.lognormal(np.log(21), 0.6, len(team.day))
    team.leaves = team.day + team.rng.exponential(75, len(team.day))
    team.leaves[team.leaves > team.day + 30] = np.inf
    team = made["releases"]  # each version is replaced before its labels mature
    team.release_every(80)
    team.shift[(team.day > 160) & (team.day < 400)] = -0.9
    team = made["constant"]  # it gives one score for a week
    is_broken = (team.day > 500) & (team.day < 507)
    team.shift[is_broken], team.z[is_broken] = team.z[is_broken] + 1, -1
    for number, team in enumerate(made.values()):
        team.outcome_id += number * 10**6
    return made


HORIZONS = {
    "decay": 365,
    "vintage": 365,
    "site": 30,
    "treatment": 30,
    "late": 30,
    "releases": 90,
    "constant": 30,
}

# For each change in what fires: its earliest and its latest day, and the alerts from then on.
STORIES = {
    "decay": [(455, 570, EARLY)],
    "vintage": [(130, 230, PAGE), (585, 630, "")],
    "site": [(205, 225, MISSING), (271, 280, "")],
    "treatment": [(205, 225, MISSING), (385, 410, MISSING + "!"), (451, 460, PAGE)],
    "late": [],
    "releases": [(275, 300, EARLIER), (405, 410, "")],
    "constant": [(501, 505, SUDDEN), (507, 515, ""), (538, 550, "DiscriminationLost"), (545, 560, "")],
}


class FastDaemon:
    """The daemon with its own threads, on a clock that the test moves."""

    def __init__(self, folder):
        models = {name: {"horizon": f"{days}d"} for name, days in HORIZONS.items()}
        quick = {"assess_every": "0.05s", "settle_pause": "0s"}
        self.settings = Settings(
            state=folder, absent="negative", models=models, input={"segments": ["site"]}, **quick
        )
        self.now = START.timestamp()
        self.start()

    def start(self):
        self.daemon = Daemon(self.settings, threading.Event(), clock=lambda: self.now)
        self.daemon.start()

    def live(self, start, day, teams):
        """Send the events of some days as they end, and give the assessment that has seen them."""
        predictions = [
            pa.table(own | {"id": team.outcome_id[own["id"]], "model": [name] * len(own["id"])})
            for name, team in teams.items()
            for own in [team.predictions(start, day)]
        ]
        outcomes = [pa.table(own) for team in teams.values() if (own := team.outcomes(start, day))]
        with self.daemon.working():
            self.now = START.timestamp() + day * DAY
            tables = pa.concat_tables(predictions), pa.concat_tables(outcomes)
            assert not self.daemon.append(read_tables(*tables, self.settings, self.now)).rejections
        while not self._is_current():
            assert not self.daemon.dead_threads()
            time.sleep(0.01)
        return self.daemon.assessment()

    def _is_current(self):
        latest = self.daemon.assessment()
        return (
            latest
            and latest.assessed_at.timestamp() == self.now
            and not self.daemon.runtime.assessor.is_behind
        )


def spells(firing):
    """Each stretch of days on which the same alerts fired: its first day, and their names."""
    runs = [
        (next(days)[0], names) for names, days in itertools.groupby(firing.items(), key=lambda each: each[1])
    ]
    return [(day, " ".join(names)) for day, names in runs[1:]]


def test_each_story_raises_its_own_alert_in_time_and_no_other(tmp_path, request):
    running, made, firing = FastDaemon(tmp_path), teams(), {name: {} for name in HORIZONS}
    try:
        for day in range(step := request.config.getoption("step"), DAYS + 1, step):
            assessment = running.live(day - step, day, made)
            for name, days in firing.items():
                alerts = (each for model in assessment.models if model.model == name for each in model.firing)
                names = {
                    each.name + "!" * (each.name == MISSING and each.severity == "critical")
                    for each in alerts
                }
                # Each faulty release may also warn for itself.
                names -= {EARLY} if name == "releases" and 160 < day < 410 else set()
                days[day] = sorted(each for each in names if each.removesuffix("!") in WATCHED)
            with running.daemon.working() as (ledger, _):
                if day == 450:
                    ledger.note(Draft("treatment", None, None, "outcomes_complete", "The new drug works."))
                if day == 405:
                    ledger.retire(pick_version(ledger.versions(), "releases", "v04"))
            if day % 170 == 0:
                running.daemon.close()
                running.start()
    finally:
        running.daemon.close()
    for name, expected in STORIES.items():
        found = spells(firing[name])
        assert [names for _, names in found] == [names for *_, names in expected], (name, found)
        assert all(
            first <= day <= last for (day, _), (first, last, _) in zip(found, expected, strict=True)
        ), (name, found)
    # Only the loss that a backlog undid is left to the log.
    assert {alert.model for alert in assessment.past_alerts if alert.name in WATCHED} <= {"site"}
