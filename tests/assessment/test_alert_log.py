"""The log tells of what fired and resolved, and not of each restatement."""

import json

from tests.support.events import cohort, heartbeat
from tests.support.product import Rig

PAGE = "RecalibrationNeeded"


def test_a_page_whose_start_is_restated_does_not_resolve_and_fire_again(tmp_path):
    predictions, outcomes = cohort(120, 40)
    for prediction in predictions:
        prediction["probability"] /= 4

    def paged():
        assessment = rig.assess()
        (page,) = (alert for alert in assessment.models[0].alerts if alert.name == PAGE)
        assert PAGE not in [alert.name for alert in assessment.past_alerts]
        return page

    def logged():
        entries = (json.loads(entry[-1]) for entry in rig.ledger.reader.alert_log())
        return [entry for entry in entries if entry["name"] == PAGE]

    with Rig(tmp_path, horizon="30d") as rig:
        rig.send("outcomes", [*outcomes, heartbeat(200)])
        rig.send("predictions", predictions[1200:])
        first, before = paged(), logged()
        rig.send("predictions", predictions[:1200])
        assert paged().fired_at < first.fired_at
        rig.restart()
        assert not paged().resolved_at and logged() == before and len(before) == 1

        rig.ledger.retire(rig.ledger.versions()[0])
        rig.assess()
        assert all({entry["fired_at"]: entry["resolved_at"] for entry in logged()}.values())
