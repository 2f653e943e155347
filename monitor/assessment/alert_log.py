"""The append-only log of alerts. It also remembers when each alert about a feed first fired."""

from collections.abc import Iterable
from datetime import datetime

from monitor.assessment.base import Alert
from monitor.assessment.result import LoggedAlert

Owner = tuple[str | None, str | None]
"""A model and a version. The version is None for the whole model, and both are for the pipeline."""
PIPELINE: Owner = (None, None)

_SHOWN = 100

_Key = tuple[str, str | None, datetime]


def _key(alert: Alert) -> _Key:
    return alert.name, alert.segment, alert.fired_at


class AlertLog:
    """The latest state of every logged incident. `unsaved` holds the entries that the store lacks."""

    def __init__(self, entries: Iterable[tuple[float, str | None, str | None, str]]) -> None:
        self._latest: dict[Owner, dict[_Key, Alert]] = {}
        self._past: dict[Owner, list[LoggedAlert]] = {}
        self._recorded: dict[Owner, tuple[Alert, ...]] = {}
        self.unsaved: list[tuple[str | None, str | None, str]] = []
        for _, model, version, text in entries:
            alert = Alert.model_validate_json(text)
            self._latest.setdefault((model, version), {})[_key(alert)] = alert

    def firing(self, owner: Owner) -> list[Alert]:
        """The owner's incidents that have not resolved."""
        return [alert for alert in self._latest.get(owner, {}).values() if alert.resolved_at is None]

    def with_original_start(self, owner: Owner, alerts: Iterable[Alert]) -> list[Alert]:
        """These alerts, each dated from when it first fired, if the log has it as firing."""
        begun = {
            (alert.name, alert.segment): {"fired_at": alert.fired_at, "known_at": alert.known}
            for alert in self.firing(owner)
        }
        return [alert.model_copy(update=begun.get((alert.name, alert.segment))) for alert in alerts]

    def record(self, owner: Owner, alerts: tuple[Alert, ...], now: datetime) -> None:
        """Log what has fired or resolved. An open incident that is not among `alerts` resolves now."""
        if self._recorded.get(owner) == alerts:
            return
        self._recorded[owner] = alerts
        latest, current = self._latest.setdefault(owner, {}), self._as_logged(owner, alerts)
        ended = {_key(alert): alert.model_copy(update={"resolved_at": now}) for alert in self.firing(owner)}
        for key, alert in (ended | current).items():
            if key not in latest or (latest[key].resolved_at, latest[key].severity) != (
                alert.resolved_at,
                alert.severity,
            ):
                latest[key] = alert
                self.unsaved.append((*owner, alert.model_dump_json()))
        gone = [alert for key, alert in latest.items() if key not in current][-_SHOWN:]
        self._past[owner] = [LoggedAlert(model=owner[0], version=owner[1], **dict(alert)) for alert in gone]

    def _as_logged(self, owner: Owner, alerts: tuple[Alert, ...]) -> dict[_Key, Alert]:
        """A restatement can move the start of an alert that goes on firing. It is still the same incident."""
        keys = set(map(_key, alerts))
        moved = {(old.name, old.segment): old for old in self.firing(owner) if _key(old) not in keys}
        logged = (each if each.resolved_at else moved.get((each.name, each.segment), each) for each in alerts)
        return {_key(alert): alert for alert in logged}

    def past(self) -> tuple[LoggedAlert, ...]:
        """The latest incidents that are no longer among their owner's alerts, in the order in which they
        ended.
        """
        everything = (alert for alerts in self._past.values() for alert in alerts)
        return tuple(sorted(everything, key=lambda alert: alert.resolved_at or alert.fired_at)[-_SHOWN:])
