"""An assessment as Prometheus metrics."""

import functools
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4 as CONTENT_TYPE
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitor.assessment.result import Assessment, ModelAssessment
from monitor.config import Settings
from monitor.outputs import series
from monitor.outputs.metrics import FAMILIES
from monitor.outputs.notices import Notices, states
from monitor.outputs.series import Sample, Samples

__all__ = ["CONTENT_TYPE", "Exporter"]

_Lines = dict[str, bytes]
"""Sample lines by metric, since the format wants each metric's lines together."""
_Part = tuple[Callable[..., Samples], *tuple[Any, ...]]
"""A function that gives samples, and all that they depend on."""

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class Exporter:
    """Keeps the text of each part of each version, and writes again only the parts that changed."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._interval = settings.assess_every.total_seconds()
        self._clock = clock
        self._notices = Notices(settings)
        self._headers = {name: generate_latest(_Header(name)) for name in FAMILIES}
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)
        self._lock = threading.Lock()
        self._written: dict[tuple[str, str, int], tuple[_Part, _Lines]] = {}

    def render(self, assessment: Assessment) -> bytes:
        at, written = series.seconds(assessment.assessed_at), {}
        with self._lock:
            for model in assessment.models:
                owner = _labels(("model", "version"), (model.model, model.version))
                for place, part in enumerate(() if model.retired_at else self._parts(model, at)):
                    key = model.model, model.version, place
                    known = self._written.get(key)
                    lines = known[1] if known and known[0] == part else _write(owner, part[0](*part[1:]))
                    written[key] = part, lines
            self._written = written
        chunks = {name: [header] for name, header in self._headers.items()}
        for lines in (_write("", self._own(assessment, at)), *(lines for _, lines in written.values())):
            for name, text in lines.items():
                chunks[name].append(text)
        body = [text for texts in chunks.values() if len(texts) > 1 for text in texts]
        return b"".join([*body, generate_latest(self._process)])

    def _parts(self, model: ModelAssessment, at: float | None) -> list[_Part]:
        firing, (errors, drifts) = model.firing, series.latest_strata(model.strata)
        return [
            (self._notices.identity, model.model, model.version, model.stratum),
            (series.standing, model),
            (states, "version", firing, model.evidence),
            (self._notices.words, firing, at, model),
            (series.online, model.online),
            (series.dated, "cdi_stratum_ece", errors[:-1]),
            (series.dated, "cdi_stratum_ece", errors[-1:]),  # apart, since it changes with every tick
            (series.dated, "cdi_stratum_mmd_squared", drifts[:-1]),
            (series.dated, "cdi_stratum_mmd_squared", drifts[-1:]),
            (series.decay, model.cdi, model.forecast, model.developed),
            (series.features, model.drift),
            (series.groups, (*model.risk_bands, *model.segments)),
            (series.labels, model.coverage, model.evidence),
        ]

    def _own(self, assessment: Assessment, at: float | None) -> Samples:
        simulated = str(assessment.simulated).lower()
        yield "cdi_monitor_info", 1, assessment.program, simulated, self._notices.runbook_url
        yield "cdi_assessment_interval_seconds", self._interval
        yield from series.pipeline(assessment, self._clock())
        yield from states("pipeline", assessment.alerts)
        yield from self._notices.words(assessment.alerts, at)


class _Header(NamedTuple):
    name: str

    def collect(self) -> list[Metric]:
        kind = CounterMetricFamily if self.name.endswith("_total") else GaugeMetricFamily
        return [kind(self.name, FAMILIES[self.name].text)]


@functools.lru_cache(maxsize=8192)
def _labels(names: tuple[str, ...], values: tuple[str, ...]) -> str:
    """To Prometheus, an empty label is an absent one."""
    pairs = zip(names, values, strict=True)
    return "".join(f',{name}="{value.translate(_ESCAPES)}"' for name, value in pairs if value)


def _write(owner: str, samples: Iterable[Sample]) -> _Lines:
    """The library's writer escapes every label of every sample anew, which is too slow for a large fleet."""
    lines = defaultdict(list)
    for sample in samples:
        name, value = sample[:2]
        if value is not None and math.isfinite(value):
            labels = (owner + _labels(FAMILIES[name].labels, sample[2:]))[1:]
            lines[name].append(f"{name}{{{labels}}} {value:.13g}\n" if labels else f"{name} {value:.13g}\n")
    return {name: "".join(texts).encode() for name, texts in lines.items()}
