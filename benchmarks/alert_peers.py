"""The rules that the page rule is measured against."""

import itertools
from collections.abc import Callable

import numpy as np
from river import drift

from benchmarks.alert_streams import World
from monitor.stats.sequential.bets import BIN_OF_CELL, RULE_BINS
from monitor.stats.sequential.binned_ticks import BinnedTicks
from monitor.util.arrays import Floats

Peer = Callable[[BinnedTicks, float], float]
"""From a stream and a strictness to the number of ticks before the first page, or infinity."""

_CHUNK_TICKS = 10
_REFERENCE_CHUNKS = 10


def _first(fired: np.ndarray, step: int = 1) -> float:
    return (int(fired.argmax()) + 1) * step if fired.any() else np.inf


def _chunk_ece(labels: BinnedTicks) -> Floats:
    starts = np.arange(0, len(labels.start), _CHUNK_TICKS)
    residuals = np.add.reduceat(labels.wy - labels.wp, starts) @ np.eye(RULE_BINS)[BIN_OF_CELL]
    return np.abs(residuals).sum(axis=1) / np.add.reduceat(labels.w.sum(axis=1), starts)


def fixed_threshold(labels: BinnedTicks, threshold: float) -> float:
    return _first(_chunk_ece(labels) > threshold, _CHUNK_TICKS)


def chunk_bands(labels: BinnedTicks, sds: float) -> float:
    ece = _chunk_ece(labels)
    reference = ece[:_REFERENCE_CHUNKS]
    outside = np.abs(ece - reference.mean()) > sds * reference.std(ddof=1)
    outside[:_REFERENCE_CHUNKS] = False
    return _first(outside, _CHUNK_TICKS)


def _detect(detector: drift.ADWIN | drift.PageHinkley, labels: BinnedTicks) -> float:
    """On each tick's residual in standard errors, since both detectors depend on the scale."""
    residuals = (labels.wy - labels.wp).sum(axis=1) / np.sqrt((labels.wp - labels.wpp).sum(axis=1))
    for tick, residual in enumerate(residuals.tolist(), 1):
        detector.update(residual)
        if detector.drift_detected:
            return tick
    return np.inf


def adwin(labels: BinnedTicks, strictness: float) -> float:
    return _detect(drift.ADWIN(delta=float(np.exp(-strictness)), clock=1), labels)


def page_hinkley(labels: BinnedTicks, threshold: float) -> float:
    return _detect(drift.PageHinkley(delta=0.5, threshold=threshold), labels)


def at_tolerance(fault: World) -> World:
    """The fault, shrunk until it is just within both tolerances."""
    worlds = (fault.toward_calibrated(share) for share in np.linspace(1, 0, 501))
    return next(world for world in worlds if world.ece <= 0.05 and 1 / 1.5 <= world.oe_ratio <= 1.5)


def limit_scores(labels: BinnedTicks, fault: World, edge: World) -> Floats:
    """The CUSUM of the likelihood ratio between a known fault and its `edge` of tolerance."""
    risk, allowed = fault.cells[2], edge.cells[2]
    steps = labels.wy @ np.log(risk / allowed) + (labels.w - labels.wy) @ np.log((1 - risk) / (1 - allowed))
    return np.array([*itertools.accumulate(steps.tolist(), lambda total, step: max(total, 0) + step)])


def limit(labels: BinnedTicks, fault: World, edge: World, threshold: float) -> float:
    return _first(limit_scores(labels, fault, edge) > threshold)
