"""An assessment as Prometheus metrics."""

from collections.abc import Iterator

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4 as CONTENT_TYPE
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric

from monitor.assessment.result import Assessment
from monitor.config import Settings

__all__ = ["CONTENT_TYPE", "Exporter"]


class Exporter:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings

    def render(self, assessment: Assessment) -> bytes:
        return generate_latest(_Collector(assessment))


class _Collector:
    def __init__(self, assessment: Assessment) -> None:
        self._assessment = assessment

    def collect(self) -> Iterator[Metric]:
        rate = GaugeMetricFamily("cdi_decay_rate", "The corrected CDI.", labels=["model", "version"])
        for model in self._assessment.models:
            if model.cdi and not model.retired_at:
                rate.add_metric([model.model, model.version], model.cdi.alpha)
        yield rate
