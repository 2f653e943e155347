"""Columns of ids, times and free text: telling them from the stored rows, and deleting their values.

Times count, since a date of birth identifies a patient, and a long record number can pass for a time. More
rows can change how a column looks, so its values go only once drift has made its final choice of features.
Until then they lie hashed or encrypted, and are never named. See docs/guide/privacy.md.
"""

import json
from collections.abc import Collection, Mapping

import pyarrow as pa

from monitor.config import Settings
from monitor.features.filters import filters_for
from monitor.features.rows import dump, fold, spread
from monitor.features.selection import IgnoreReason, SampleColumns
from monitor.features.stand_ins import SCRUBBED, code_of
from monitor.ledger.intake.reservoirs import FROZEN, read_samples
from monitor.ledger.series import SeriesKey
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.rewrite import request_rewrite
from monitor.ledger.store.session import Session
from monitor.summaries.reservoir import SIZE, Reservoir

WATCHED = "drift/watched"
"""The archived result in which the assessment lists the `names` of the features that it watches."""

_ENOUGH_CASES = 200  # to judge a column that the reference does not decide
_EARLIEST = f"FROM samples WHERE series = $series ORDER BY period, rank LIMIT {SIZE}"
_LATEST = f"FROM samples WHERE series = $series ORDER BY seq DESC LIMIT {SIZE}"


def text_hash(cipher: Cipher, series: int, feature: str, code: int | None) -> int:
    """The hash under which a row lists a feature's name, or one of its categories, while it is unnamed."""
    return cipher.hash(f"{series} {code} {feature}")


def private_columns(
    session: Session, settings: Settings, series: int, model: str, features: Collection[str]
) -> set[str]:
    """Those of the features that look like ids, times or text: in the first rows, or else in the latest."""
    private: set[str] = set()
    undecided = set(features)
    for query in (FROZEN, _EARLIEST, _LATEST):
        if undecided and len(sample := read_samples(session, series, query)):
            columns = _columns(sample, model, settings)
            for name in columns.names():
                if fold(name) in undecided and (reason := columns.judge(name)[1]) != "blank":
                    undecided.remove(fold(name))
                    private |= {fold(name)} if reason else set()
    return private


def scrub(session: Session, settings: Settings, series: SeriesKey) -> None:
    """Take back the names of columns that now look private, and delete values where that is final."""
    _unname(session, settings, series)
    if is_frozen := len(reference := read_samples(session, series.series, FROZEN)):
        reasons = _scrubbed(_columns(reference, series.model, settings), 0)
        _scrub_rows(session, "reference", series.series, reasons)
    watched = session.rows(
        "SELECT json FROM results WHERE series = $series AND name = $name", series=series.series, name=WATCHED
    )
    if watched and (is_frozen or series.reference_file(settings)):
        latest = _columns(read_samples(session, series.series, _LATEST), series.model, settings)
        spared = json.loads(watched[0][0])["names"]
        reasons = {name: why for name, why in _scrubbed(latest, _ENOUGH_CASES).items() if name not in spared}
        _scrub_rows(session, "samples", series.series, reasons)


def _columns(sample: Reservoir, model: str, settings: Settings) -> SampleColumns:
    limit, filters = settings.of(model).max_features, filters_for(model, settings)
    return SampleColumns(sample.features, sample.ids.tolist(), limit, settings.min_count, filters)


def _scrubbed(columns: SampleColumns, min_cases: int) -> dict[str, IgnoreReason]:
    reasons = {name: columns.judge(name)[1] for name in columns.names() if not columns.is_listed(name)}
    return {
        name: reason
        for name, reason in reasons.items()
        if reason and reason in SCRUBBED and columns.filled(name) >= min_cases
    }


def _unname(session: Session, settings: Settings, series: SeriesKey) -> None:
    categories = "FROM names WHERE series = $series AND code NOTNULL"
    features = [
        name for (name,) in session.rows(f"SELECT DISTINCT feature {categories}", series=series.series)
    ]
    if private := private_columns(session, settings, series.series, series.model, features):
        session.rows(f"DELETE {categories} AND feature IN $private", series=series.series, private=[*private])
        session.rows("DELETE FROM results WHERE series = $series AND stamp NOTNULL", series=series.series)
        request_rewrite(session)


def _scrub_rows(session: Session, table: str, series: int, reasons: Mapping[str, IgnoreReason]) -> None:
    if not reasons:
        return
    cipher, rows = Cipher.of(session), f"FROM {table} WHERE series = $series"
    (ranks,) = session.columns(f"SELECT rank {rows} ORDER BY rank", series=series)
    for start in range(0, len(ranks), SIZE):
        some = f"{rows} AND rank BETWEEN {ranks[start]} AND {ranks[start : start + SIZE][-1]}"
        stored = session.table(f"{some} ORDER BY rank", series=series)
        sample = read_samples(session, series, some)
        changed, texts, unnamed = [], [], []
        for place, (row, hashes) in enumerate(
            zip(spread(sample.features), stored["unnamed"].to_pylist(), strict=True)
        ):
            replacements = {
                key: SCRUBBED[reason]
                for key, value in row.items()
                if (reason := reasons.get(fold(key))) and value not in (None, "", *SCRUBBED.values())
            }
            if replacements:
                gone = {text_hash(cipher, series, fold(key), code_of(str(row[key]))) for key in replacements}
                changed.append(place)
                texts.append(dump(row | replacements))
                unnamed.append([each for each in hashes if each not in gone])
        if changed:
            scrubbed = stored.drop_columns(["unnamed", "features"]).take(changed)
            scrubbed = scrubbed.append_column("unnamed", pa.array(unnamed, pa.list_(pa.uint64())))
            scrubbed = scrubbed.append_column("features", cipher.encrypt(texts))
            session.rows(
                f"DELETE {rows} AND rank IN (SELECT rank FROM scrubbed)", series=series, scrubbed=scrubbed
            )
            session.rows(f"INSERT INTO {table} BY NAME FROM scrubbed", scrubbed=scrubbed)
