"""A store of each released format opens, whole, and takes more events.

`python -m tests.ledger.test_formats` writes the fixture of a new format. An old one is never written again.
"""

import json
import lzma
import tempfile
from pathlib import Path

import pytest

from monitor.ledger.store.session import FILE_NAME, FORMAT
from monitor.summaries.follow_up import Entry
from tests.support.events import cohort, heartbeat
from tests.support.product import Rig

FIXTURES = Path(__file__).parent.parent / "fixtures"
SETTINGS = {"horizon": "30d", "stratum": "month"}


def figures(rig):
    """What rests on tallies, on samples that have expired, on pending rows and on the log."""
    model = rig.assess().models[0]
    strata = [[each.n, each.events, each.ece, each.drift.mmd2 if each.drift else 0] for each in model.strata]
    logged = [json.loads(entry[-1])["name"] for entry in rig.ledger.reader.alert_log()]
    return {"strata": strata, "pending": model.pending, "paged": logged.count("RecalibrationNeeded")}


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_released_store_opens(number, tmp_path):
    (tmp_path / FILE_NAME).write_bytes(lzma.decompress((FIXTURES / f"store-{number}.duckdb.xz").read_bytes()))
    recorded = json.loads((FIXTURES / f"store-{number}.json").read_text())
    with Rig(tmp_path, now=recorded["now"], **SETTINGS) as rig:
        found = figures(rig)
        assert found["pending"] == recorded["pending"] > 0 and found["paged"] == recorded["paged"] > 0
        assert found["strata"] == [pytest.approx(row, rel=1e-3) for row in recorded["strata"]]
        followed = rig.ledger.reader.follow_up_totals(rig.ledger.versions(), 0)
        held = rig.ledger._session.value("SELECT sum(rows) FROM ticks WHERE NOT expired")
        assert followed[Entry.ENTERED] >= held >= found["pending"] and followed[Entry.EVENT] > 0
        # Its pending rows are still known by their ids: a duplicate adds nothing, and a label joins.
        rig.send("predictions", recorded["predictions"])
        rig.send("outcomes", [*recorded["outcomes"], heartbeat(400)])
        model = rig.assess().models[0]
        assert (model.pending, sum(stratum.n for stratum in model.strata)) == (0, recorded["rows"])


def test_the_version_of_the_file_is_pinned(tmp_path):
    with Rig(tmp_path, **SETTINGS) as rig:
        assert (
            rig.ledger._session.value("SELECT current_setting('storage_compatibility_version')") == "v2.0.0"
        )


if __name__ == "__main__":
    predictions, outcomes = cohort(210, 12)
    for prediction in predictions[1200:]:
        prediction["probability"] /= 4
    with tempfile.TemporaryDirectory() as folder:
        with Rig(folder, **SETTINGS) as rig:
            rig.send("predictions", predictions)
            rig.send("outcomes", outcomes[:-5])
            for wait in (0, 31 * 86400):
                rig.assess(wait)
                rig.expire()
            held_back = {"predictions": predictions[-5:], "outcomes": outcomes[-5:], "rows": len(predictions)}
            recorded = figures(rig) | held_back | {"now": rig.now}
            rig.ledger.back_up(copy := Path(folder) / "copy.duckdb")
        with (FIXTURES / f"store-{FORMAT}.duckdb.xz").open("xb") as file:
            file.write(lzma.compress(copy.read_bytes()))
    (FIXTURES / f"store-{FORMAT}.json").write_text(json.dumps(recorded) + "\n")
