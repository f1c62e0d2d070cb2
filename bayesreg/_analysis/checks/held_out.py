"""Checks on left-out rows. They see only symptoms, so they speak when no cause has been found."""

import numpy as np
from scipy import special

from ..._core.findings import Finding, Severity
from ..validation.held_out import HeldOut
from .calibration import Forecasts
from .cases import Cases, Explanation


def coverage(cases: Cases) -> Explanation | None:
    if cases.held is None or cases.problem.kind.discrete or not _unexplained(cases):
        return None
    finding = undercoverage(cases.held)
    return finding and Explanation(finding)


def undercoverage(held: HeldOut) -> Finding | None:
    covered, n = held.coverage(0.95), round(min(held.scores.counts.sum(), 1e9))
    if covered >= 0.9 or special.bdtr(round(covered * n), n, 0.95) > 0.002:
        return None
    return Finding(
        "coverage",
        f"The 95% prediction intervals cover only {covered:.0%} of left-out rows ({held.method}).",
        "Learn any scale that you fixed, or try another prior on the coefficients.",
    )


def miscalibration(cases: Cases) -> Explanation | None:
    """Compare held-out predictions with outcomes. In sample, any shrunk fit looks too cautious."""
    kind = cases.problem.kind
    if not (kind.linked and cases.held and _unexplained(cases)):
        return None
    bins = Forecasts.of(cases.fit, cases.held).bins()
    errors = bins.observed - bins.predicted
    # The added term keeps a bin that expects almost no events from deciding the test.
    scores = errors / np.hypot(bins.error, 0.5 / bins.size if kind.discrete else 0.0)
    room = np.minimum(bins.predicted, 1 - bins.predicted) if kind.is_share else bins.predicted
    worst = int(np.abs(scores).argmax())
    if special.chdtrc(len(scores), scores @ scores) >= 0.002 or abs(errors / room)[worst] <= 0.15:
        return None
    cause = (
        f"Where the fit predicts about {bins.predicted[worst]:.3g}, the left-out rows average "
        f"{bins.observed[worst]:.3g}."
    )
    advice = "Look for a missing curve or interaction, and learn any scale that you fixed."
    return Explanation(Finding("calibration", " ".join([cause, *kind.mean_notes()]), advice))


def _unexplained(cases: Cases) -> bool:
    return not (cases.found or cases.fit.diagnostics._texts(Severity.MISFIT))
