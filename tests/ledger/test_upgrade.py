"""An upgrade hides the text that release 0.2.0 stored in clear, and leaves its findings as they were."""

import json
import lzma
import shutil

import pytest

from monitor.config import Settings
from monitor.errors import StoreError, UsageError
from monitor.features.stand_ins import SCRUBBED
from monitor.ledger import upgrade
from monitor.ledger.ledger import Ledger
from monitor.ledger.store import rewrite
from monitor.ledger.store.backup import restore
from monitor.ledger.store.session import FILE_NAME, stored_format
from tests.spark.parity import leaves
from tests.support.clear_store import DAYS, FIXTURE, findings, settings
from tests.support.events import heartbeat, score
from tests.support.product import Rig
from tests.support.stores import in_clear, opened, sampled_rows

RECORDED = json.loads(lzma.decompress(FIXTURE.with_suffix(".json.xz").read_bytes()))
PRIVATE = ["secret", "770000012", "LONECLINIC", "NEWCLINIC", "LONEBED", "LASTBED"]


def old_state(folder):
    (state := folder / "state").mkdir()
    (state / FILE_NAME).write_bytes(lzma.decompress(FIXTURE.with_suffix(".duckdb.xz").read_bytes()))
    return state


@pytest.fixture(scope="module")
def upgraded(tmp_path_factory):
    """A backup of 0.2.0, restored and opened, and the state as a kill at each step would have left it."""
    folder, kills = tmp_path_factory.mktemp("upgrade"), []
    backup, state = old_state(folder) / FILE_NAME, folder / "restored"
    assert in_clear(backup.parent, *PRIVATE) == PRIVATE
    restore(backup, Settings(state=state))
    (state / "spill").mkdir()
    (state / "spill" / "left-by-a-kill.tmp").write_text("Secret Name1")

    def killed_before(step):
        def run(*arguments):
            kills.append(shutil.copytree(state, folder / f"killed-{len(kills)}"))
            return step(*arguments)

        return run

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(upgrade, "request_rewrite", killed_before(upgrade.request_rewrite))
        for step in ("replace_with_copy", "rename_durably", "finish_rewrite"):
            patch.setattr(rewrite, step, killed_before(getattr(rewrite, step)))
        rig = Rig(state, now=RECORDED["now"], **settings(folder))
    with rig:
        yield rig, rig.assess(), kills


def test_no_identifier_is_left_in_clear(upgraded):
    rig, assessment, _ = upgraded
    assert in_clear(rig.folder, *PRIVATE, "Hospice", "site=closed") == ["Hospice", "site=closed"]
    assert not [word for word in PRIVATE if word.lower() in assessment.model_dump_json().lower()]


@pytest.mark.parametrize("model", ["default", "filed"])
def test_findings_stay_as_they_were(upgraded, model):
    recorded, found = RECORDED["findings"][model], findings(upgraded[1])[model]
    assert recorded["alerts"] and recorded["drift"]["rolling"]["distributions"]
    assert not found["drift"].pop("seasonal")
    assert all(alert.pop("known_at") for alert in found["alerts"])
    assert dict(leaves(found)) == {
        path: pytest.approx(value, rel=1e-3, abs=2e-6) if isinstance(value, float) else value
        for path, value in leaves(recorded)
    }


def test_kept_results_are_still_outdated_by_a_change_of_settings(upgraded, tmp_path):
    changed = settings(tmp_path) | {"max_features": 2}
    with Rig(shutil.copytree(upgraded[2][-1], tmp_path / "state"), now=RECORDED["now"], **changed) as rig:
        assert findings(rig.assess())["default"]["notes"] == ["drift_outdated"]


def test_the_frozen_reference_loses_its_ids_and_text_and_wide_rows_are_cut(upgraded):
    frozen = [row for row in sampled_rows(upgraded[0].folder, "reference") if "mrn" in row]
    assert len(frozen) > 300
    assert {(row["mrn"], row["patient_name"], row["note"]) for row in frozen} == {
        (SCRUBBED["time"], SCRUBBED["id"], SCRUBBED["text"])
    }
    assert max(map(len, sampled_rows(upgraded[0].folder))) == 512
    wide, recorded = findings(upgraded[1])["wide"]["drift"], RECORDED["findings"]["wide"]["drift"]
    assert wide["features_over_limit"] == recorded["features_over_limit"] == 20_001 - 256


def test_a_rare_segment_loses_its_place_until_enough_ids_have_it(upgraded, tmp_path):
    state = shutil.copytree(upgraded[2][-1], tmp_path / "state")
    with opened(state) as session:
        placed = {name for (name,) in session.rows("SELECT segment FROM segments")}
    assert placed == {"site=north", "site=south", "site=closed", "bed=shared"}
    with Rig(state, now=RECORDED["now"], **settings(tmp_path)) as rig:
        rig.send(
            "predictions", [score(f"x{n}", DAYS, outcome=0, segments={"site": "NEWCLINIC"}) for n in range(9)]
        )
        rig.send("outcomes", [heartbeat(DAYS + 60)])
        segments = {each.name: each for each in rig.assess().models[0].segments}
    assert segments["site=NEWCLINIC"].online.n == 11


@pytest.mark.parametrize("step", range(4))
def test_a_kill_at_any_step_is_made_good_at_the_next_start(upgraded, tmp_path, step):
    state = shutil.copytree(upgraded[2][step], tmp_path / "state")
    Ledger(state, Settings(**settings(tmp_path))).close()
    assert not in_clear(state, *PRIVATE)
    assert [file.name for file in state.rglob("*") if file.is_file()] == [FILE_NAME]
    for table in ("samples", "reference"):
        assert len(sampled_rows(state, table)) == upgraded[0].rows_in(table)


def test_without_room_for_a_copy_the_monitor_runs_and_tries_again(upgraded, tmp_path, monkeypatch, caplog):
    def no_room(*_):
        raise StoreError("No space left on device")

    state = shutil.copytree(upgraded[2][1], tmp_path / "state")
    monkeypatch.setattr(rewrite, "copy_store", no_room)
    with Rig(state, now=RECORDED["now"], **settings(tmp_path)) as rig:
        assert "Deleted text stays" in caplog.text and in_clear(state, "secret")
        monkeypatch.undo()
        rig.expire()
        assert not in_clear(state, *PRIVATE)


def test_a_store_that_is_refused_keeps_its_format(tmp_path):
    with pytest.raises(UsageError, match="filed by days in UTC"):
        Ledger(state := old_state(tmp_path), Settings(timezone="Asia/Tokyo"))
    with opened(state) as session:
        assert stored_format(session) == 1
