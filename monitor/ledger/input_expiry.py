"""Deleting old samples of inputs, once each version's stored detector has taken them."""

import json
from collections.abc import Sequence

from monitor.config import Settings
from monitor.features.codes import column_code
from monitor.ledger.inputs.detectors import Detectors
from monitor.ledger.inputs.pieces import opened, store_pieces
from monitor.ledger.intake.scrub import WATCHED
from monitor.ledger.records import Version
from monitor.ledger.store.session import Session
from monitor.stats.input_changes.detector import Detector


def expire_inputs(session: Session, settings: Settings, assessed: Sequence[Version], seq: int) -> None:
    """Delete the days that each model had passed by the row `seq`, which arrived `retention` ago.

    A model that has sent nothing since loses its last day too. One waits while any of its versions has not
    been assessed, since that decides which features are watched.
    """
    detectors = Detectors(session, settings)
    models = session.rows(
        """SELECT model, min(first), max(last) FILTER (seq <= $seq) AS passed, max(seq) <= $seq,
            list(DISTINCT series)
        FROM input_samples JOIN series USING (series) GROUP BY model HAVING passed NOTNULL""",
        seq=seq,
    )
    for model, first, passed, is_silent, sampled in models:
        versions = [each for each in assessed if each.model == model]
        start, end = detectors.days.span(passed)
        until = end if is_silent else start
        if first < until and {each.series for each in versions} >= set(sampled):
            _store_detectors(session, detectors, versions, sampled, until)
            old = f"FROM input_samples WHERE series IN ({', '.join(map(str, sampled))}) AND first < {until}"
            straddling = opened(session.table(f"{old} AND last >= {until}"), detectors.cipher)
            rest = [
                each._replace(sample=each.sample.only(each.sample.rows["slot"] >= until))
                for each in straddling
            ]
            session.rows(f"DELETE {old}")
            store_pieces(session, detectors.cipher, rest)


def _store_detectors(
    session: Session, detectors: Detectors, versions: Sequence[Version], sampled: list[int], until: int
) -> None:
    """Advance a model's detectors in order of their starts, so that each can begin from its predecessor."""
    begun = sorted((each for each in versions if detectors.start(each) < until), key=lambda each: each.first)
    current: dict[Version, Detector] = {}
    moved = []
    for version in begun:
        detector, start = detectors.stored(version), detectors.start(version)
        if detector is None and (earlier := detectors.predecessor(version, begun)):
            detectors.advance(current[earlier], earlier, _watched(session, earlier), start)
            detector = current[earlier].for_successor(start)
        if detector is None or (version.series in sampled and detector.through < until):
            moved.append(version)
        current[version] = detector or Detector(start)
    for version in moved:
        detector = detectors.advance(current[version], version, _watched(session, version), until)
        session.rows(f"DELETE FROM input_detectors WHERE series = {version.series}")
        session.insert("input_detectors", [(version.series, until, detectors.encrypt(detector))])


def _watched(session: Session, version: Version) -> list[int]:
    query = f"SELECT json FROM results WHERE series = {version.series} AND name = '{WATCHED}'"
    return [column_code(name) for (text,) in session.rows(query) for name in json.loads(text)["names"]]
