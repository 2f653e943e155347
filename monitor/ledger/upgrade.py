"""Hiding the text that a store of format 1 holds in clear, while its findings stay as they were."""

import json
from collections.abc import Iterator, Sequence, Set
from typing import Any

import pyarrow as pa

from monitor.config import Settings
from monitor.features.filters import basis_of
from monitor.features.rows import fold
from monitor.ledger.intake.names import TextName, TextNames
from monitor.ledger.intake.reservoirs import FROZEN, read_samples
from monitor.ledger.intake.scrub import scrub
from monitor.ledger.intake.segments import hide_unplaced
from monitor.ledger.series import SeriesKey, read_series
from monitor.ledger.store.cipher import Cipher
from monitor.ledger.store.rewrite import request_rewrite
from monitor.ledger.store.session import Session

_CHORE = "FROM chores WHERE chore = 'hide text'"


def hide_old_text(session: Session, settings: Settings) -> None:
    """Hide the text in one transaction, and request a rewrite of the file. Any other store is left alone."""
    if not session.rows(_CHORE):
        return
    with session.transaction():
        session.rows("DELETE FROM results WHERE stamp NOTNULL")  # caches, which an upgrade voids
        session.rows(
            """CREATE TEMP TABLE sampled_ids AS
            SELECT series, rank, id FROM clear_samples JOIN predictions USING (series, seq)"""
        )
        for series in read_series(session):
            _hide_samples(session, settings, series)
        _hide_rare_segments(session, settings.min_count)
        session.rows("DROP TABLE sampled_ids; DELETE FROM clear_samples; DELETE FROM clear_reference")
        session.rows(f"DELETE {_CHORE}")
        request_rewrite(session)


def _hide_samples(session: Session, settings: Settings, series: SeriesKey) -> None:
    names, number = TextNames(session, settings), series.series
    # A row whose prediction has expired has lost its id. Where one id has enough sampled rows to get its
    # own text named, only one such row in as many counts as an id.
    busiest = session.value(
        "SELECT max(n) FROM (SELECT count(*) AS n FROM sampled_ids WHERE series = $series GROUP BY id)",
        series=number,
    )
    stride = busiest if busiest and busiest >= settings.min_count else 1
    unnamed: set[TextName] = set()
    old_reference = None
    for table, rows in _clear_rows(session, number, stride):
        texts = rows["features"].to_pylist()
        hidden = names.hidden(rows.drop_columns("features"), texts)
        session.rows(f"INSERT INTO {table} BY NAME FROM hidden", hidden=hidden)
        unnamed.update(names.name_shared())
        if table == "reference":
            old_reference = "\n".join(texts)
    if old_reference is not None:
        new_reference = read_samples(session, number, FROZEN).identity
        session.rows(
            """UPDATE results SET json = replace(json, '"basis":"' || $old, '"basis":"' || $new)
            WHERE series = $series""",
            series=number,
            old=basis_of(series.model, settings, old_reference),
            new=basis_of(series.model, settings, new_reference),
        )
    _withhold(session, settings, series, [name for name in unnamed if not names.has(name)])
    scrub(session, settings, series)


def _clear_rows(session: Session, series: int, stride: int) -> Iterator[tuple[str, pa.Table]]:
    """The frozen reference, then each period's sample, with the table in which they belong."""
    columns = f"series, rank, coalesce(id, if(rank % {stride} = 0, rank, NULL)) AS id, features"
    own = "LEFT JOIN sampled_ids USING (series, rank) WHERE series = $series"
    query = f"SELECT 0 AS seq, until, {columns} FROM clear_reference {own} ORDER BY rank"
    if len(frozen := session.table(query, series=series)):
        yield "reference", frozen
    periods = "SELECT period FROM periods WHERE series = $series AND size > 0 ORDER BY period"
    for (period,) in session.rows(periods, series=series):
        query = f"SELECT seq, period, {columns} FROM clear_samples {own} AND period = $period"
        if len(sample := session.table(query, series=series, period=period)):
            yield "samples", sample


def _withhold(session: Session, settings: Settings, series: SeriesKey, unnamed: Sequence[TextName]) -> None:
    """Take out of drift's results and alerts what format 1 named for its many rows, though few ids had it."""
    labels = {(name.feature, name.label) for name in unnamed if name.code is not None}
    keys = {name.feature for name in unnamed if name.code is None}
    # The features of a reference file are named by the file.
    features = set() if series.reference_file(settings) else keys
    own, withheld = "WHERE series = $series AND name = $name", set[str]()
    for name, text in session.rows(
        "SELECT name, json FROM results WHERE series = $series AND name LIKE 'drift/%'", series=series.series
    ):
        archived = json.loads(text)
        shown = (archived["result"] or {}).get("distributions", []) if name == "drift/rolling" else []
        cut = _without(archived, keys if name == "drift/new" else features, withheld)
        if any((fold(each["name"]), bin["label"]) in labels for each in shown for bin in each["bins"]):
            session.rows(f"DELETE FROM results {own}", series=series.series, name=name)  # to be measured anew
        elif cut != archived:
            session.rows(
                f"UPDATE results SET json = $cut {own}", series=series.series, name=name, cut=json.dumps(cut)
            )
    for feature in withheld:
        session.rows(
            """UPDATE alert_log SET json = json_merge_patch(json, json_object(
                'summary', replace(json_extract_string(json, 'summary'), ' ' || $feature, ' (withheld)')))
            WHERE model = $model AND json_extract_string(json, 'name') = 'FeatureDrift'""",
            model=series.model,
            feature=feature,
        )


def _without(value: Any, features: Set[str], found: set[str]) -> Any:
    """A result, less the items of its lists that tell of these features. Adds those that it `found`."""
    if isinstance(value, dict):
        return {key: _without(inner, features, found) for key, inner in value.items()}
    if not isinstance(value, list):
        return value
    # An item is an object with a name, a name, or a name and its change in brackets.
    names = [each.get("name") if isinstance(each, dict) else str(each).partition(" (")[0] for each in value]
    found.update(features & set(names))
    return [each for each, name in zip(value, names, strict=True) if name not in features]


def _hide_rare_segments(session: Session, min_count: int) -> None:
    # Where the rows are gone, or lie on Spark, each score that was no repeat counts as an id, and format 1's
    # `pairs` are just those. If repeats were never left out, scores count as the model's remaining ones do.
    rare = session.table(
        """WITH held AS NOT MATERIALIZED (FROM predictions JOIN series USING (series)),
        ids AS (
            SELECT model, segment, count(DISTINCT id) AS ids
            FROM (SELECT model, id, unnest(segments) AS segment FROM held) GROUP BY ALL
        ), gone AS (
            SELECT model, segment, sum(pairs) AS scores
            FROM fates JOIN ticks USING (series, tick) JOIN (SELECT series, model FROM series) USING (series)
            WHERE expired OR EXISTS (FROM deliveries) GROUP BY ALL
        ), rates AS (
            SELECT model, count(DISTINCT id) / count(DISTINCT (id, time)) AS ids_per_score FROM held
            WHERE model NOT IN (SELECT model FROM fates JOIN series USING (series) WHERE repeat > 0)
            GROUP BY model
        )
        SELECT model, segment FROM segments LEFT JOIN ids USING (model, segment)
        LEFT JOIN gone USING (model, segment) LEFT JOIN rates USING (model)
        WHERE coalesce(ids, 0) + coalesce(scores, 0) * coalesce(ids_per_score, 1) < $min_count""",
        min_count=min_count,
    )
    if not len(rare):
        return
    session.rows("DELETE FROM segments WHERE (model, segment) IN (FROM rare)", rare=rare)
    for table in ("tallies", "fates"):
        session.rows(
            f"""DELETE FROM {table}
            WHERE (series, segment) IN (SELECT series, segment FROM rare JOIN series USING (model))""",
            rare=rare,
        )
    session.rows(
        """DELETE FROM alert_log USING rare
        WHERE alert_log.model = rare.model AND json_extract_string(json, 'segment') = rare.segment""",
        rare=rare,
    )
    hide_unplaced(session, Cipher.of(session))
    session.rows(
        """INSERT INTO sightings SELECT model, hash, id, min(seq) FROM (
            SELECT model, unnest(segments) AS hash, id, seq FROM predictions JOIN series USING (series)
        ) WHERE hash NOT LIKE '%=%' GROUP BY ALL"""
    )
