"""An assessment as Prometheus metrics."""

import functools
import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from monitor.assessment.base import Alert
from monitor.assessment.result import Assessment, ModelAssessment
from monitor.config import Settings
from monitor.outputs.prometheus import samples
from monitor.outputs.prometheus.alert_labels import AlertLabels, drifted, of_scope, states
from monitor.outputs.prometheus.catalog import CONFIRMED, FAMILIES
from monitor.outputs.prometheus.samples import MetricSamples, Sample

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
"""The format that `_write` writes, whichever the library takes to be the latest."""

_Lines = dict[str, bytes]
"""Sample lines by metric, since the format wants each metric's lines together."""
_Part = tuple[Callable[..., MetricSamples], *tuple[Any, ...]]
"""A function that gives samples, and all that they depend on."""

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})


class _Written(NamedTuple):
    model: ModelAssessment
    parts: list[_Part]
    lines: list[_Lines]


class Exporter:
    """Keeps the text of each part of each version, and writes again only the parts that changed."""

    def __init__(self, settings: Settings, clock: Callable[[], float] = time.time) -> None:
        self._interval = settings.assess_every.total_seconds()
        self._clock = clock
        self._alert_labels = AlertLabels(settings)
        self._headers = {name: generate_latest(_Header(name)) for name in FAMILIES}
        self._process = CollectorRegistry()
        ProcessCollector(registry=self._process)
        self._lock = threading.Lock()
        self._written: dict[tuple[str, str], _Written] = {}

    def render(self, assessment: Assessment) -> bytes:
        """The body of a scrape. Retired versions are left out. Any thread may call it."""
        with self._lock:
            active = (model for model in assessment.models if not model.retired_at)
            self._written = written = {(model.model, model.version): self._rewrite(model) for model in active}
        chunks: dict[str, list[bytes]] = {name: [] for name in FAMILIES}
        versions = (lines for version in written.values() for lines in version.lines)
        for lines in (
            _write("", self._monitor_samples(assessment)),
            *self._whole_models(assessment),
            *versions,
        ):
            for name, text in lines.items():
                chunks[name].append(text)
        # These samples are cached with a value of 1, since their real one changes with every assessment.
        assessed_s = samples.seconds(assessment.assessed_at) or 0
        chunks[CONFIRMED] = [text.replace(b" 1\n", b" %.13g\n" % assessed_s) for text in chunks[CONFIRMED]]
        body = [text for name, texts in chunks.items() if texts for text in (self._headers[name], *texts)]
        return b"".join([*body, generate_latest(self._process)])

    def _rewrite(self, model: ModelAssessment) -> _Written:
        previous = self._written.get((model.model, model.version))
        if previous and previous.model is model:
            return previous
        owner, parts = _labels(("model", "version"), (model.model, model.version)), self._parts(model)
        lines = [
            previous.lines[place]
            if previous and previous.parts[place] == part
            else _write(owner, part[0](*part[1:]))
            for place, part in enumerate(parts)
        ]
        return _Written(model, parts, lines)

    def _whole_models(self, assessment: Assessment) -> Iterator[_Lines]:
        """Alerts about a whole model have no `version`, so that a release does not repeat them."""
        firing: dict[str, list[Alert]] = {each.model: [] for each in assessment.models if not each.retired_at}
        for each in assessment.models:
            # A version that has just been retired holds the alert until its successor is assessed.
            if each.model in firing:
                firing[each.model] += of_scope("model", each.firing)
        for model, alerts in firing.items():
            found = (*states("model", alerts), *self._alert_labels.samples(alerts, model))
            yield _write(_labels(("model",), (model,)), found)

    def _parts(self, model: ModelAssessment) -> list[_Part]:
        firing, (errors, drifts) = of_scope("version", model.firing), samples.latest_strata(model.strata)
        return [
            (self._alert_labels.identity, model.model, model.version, model.stratum),
            (samples.standing, model),
            (states, "version", firing, model.evidence),
            (self._alert_labels.samples, firing, model.model, model.version, drifted(model.drift)),
            (samples.online, model.online),
            (samples.early, model.early),
            (samples.expected, model.expected, model.online),
            (samples.dated, "cdi_stratum_ece", errors[:-1]),
            (samples.dated, "cdi_stratum_ece", errors[-1:]),  # apart, since it changes with every tick
            (samples.dated, "cdi_stratum_mmd_squared", drifts[:-1]),
            (samples.dated, "cdi_stratum_mmd_squared", drifts[-1:]),
            (samples.decay, model.cdi, model.forecast, model.developed),
            (samples.features, model.drift),
            (samples.changed_inputs, model.input_changes),
            (samples.groups, (*model.risk_bands, *model.segments)),
            (samples.labels, model.coverage, model.evidence),
        ]

    def _monitor_samples(self, assessment: Assessment) -> MetricSamples:
        simulated = str(assessment.simulated).lower()
        yield "cdi_monitor_info", 1, assessment.program, simulated, self._alert_labels.runbook_url
        yield "cdi_assessment_interval_seconds", self._interval
        yield from samples.pipeline(assessment, self._clock())
        yield from states("pipeline", assessment.alerts)
        yield from self._alert_labels.samples(assessment.alerts)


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
