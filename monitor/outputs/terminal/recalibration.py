"""A recalibration, in words for the terminal. The report uses the same names and formula."""

from monitor.assessment.recalibration.recommend import Candidate, Recalibration, WindowBasis
from monitor.stats.recalibration.map import FitWindow, LogisticCurve, RecalibrationMap
from monitor.stats.recalibration.model_choice import MapChoice

METHOD_NAMES: dict[MapChoice, str] = {
    "none": "no change",
    "intercept": "intercept update",
    "temperature": "temperature scaling",
    "platt": "Platt scaling",
    "smooth": "smooth monotone fit",
    "isotonic": "isotonic regression",
    "venn_abers": "Venn-Abers",
}
WINDOW_BASES: dict[WindowBasis, str] = {
    "two_years": "the latest two years",
    "history": "all the settled history",
    "onset": "since the fault that paged began",
    "change": "since ADWIN's last change in the residuals",
}


def describe(recalibration: Recalibration) -> str:
    """Plain text: the advice, then what it rests on."""
    version = f", version {recalibration.version!r}" if recalibration.version else ""
    lines = [f"Model {recalibration.model!r}{version}", *_advice(recalibration)]
    if recalibration.caution:
        lines += ["", recalibration.caution]
    if recalibration.window and recalibration.basis:
        lines += ["", f"Window:   {_window(recalibration.window)} ({WINDOW_BASES[recalibration.basis]})"]
    if recalibration.held_out:
        lines += [f"Held out: {_window(recalibration.held_out)}", "", f"{'':22}{'ECE':>6}  Log loss"]
        lines += [_row(candidate, recalibration.recommended) for candidate in recalibration.candidates]
    return "\n".join(lines)


def formula(chosen: RecalibrationMap) -> str:
    """The map in one line: its equation if it is logistic, or else how many points it has."""
    curve = chosen.curve
    if isinstance(curve, LogisticCurve):
        return f"logit(risk) = {curve.intercept:.4f} + {curve.slope:.4f} * logit(score)"
    return f"a curve through {len(curve.scores)} points"


def _advice(recalibration: Recalibration) -> list[str]:
    if chosen := recalibration.map:
        return [
            f"Recommended: {METHOD_NAMES[chosen.method]}",
            f"  {formula(chosen)}",
            f"  Held-out ECE: {chosen.ece_before:.4f} before, {chosen.ece_after:.4f} after",
        ]
    if recalibration.recommended:
        return ["Recommended: no change. No map does clearly better on later data."]
    return [f"No recommendation: {recalibration.reason}."]


def _window(window: FitWindow) -> str:
    return f"{window.start:%F %R} to {window.end:%F %R} UTC, {window.n:,} rows, {window.events:,} events"


def _row(candidate: Candidate, recommended: MapChoice | None) -> str:
    name = f"  {METHOD_NAMES[candidate.method]:20}"
    if candidate.reason:
        return f"{name}not fitted: {candidate.reason}"
    verdict = "recommended" if candidate.method == recommended else "" if candidate.as_good else "worse"
    return f"{name}{candidate.ece:.4f}  {candidate.log_loss:8.5f}  {verdict}".rstrip()
