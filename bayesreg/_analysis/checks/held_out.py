"""Checks on left-out rows. They see only symptoms, so they speak when no cause has been found."""

import numpy as np
from scipy import special

from ..._core.findings import Finding, Severity
from ..fit import Fit
from ..validation.held_out import HeldOut, plain_rmse
from .calibration import Forecasts
from .cases import FEWEST_CASES, Cases, Explanation

_WORSE = 1.5  # A flat prior on some columns of noise costs less than this.


def left_out_rows(cases: Cases) -> Explanation | None:
    if cases.held is None or cases.found or cases.fit.diagnostics._texts(Severity.MISFIT):
        return None
    finding = failure(cases.fit, cases.held)
    return finding and Explanation(finding)


def failure(fit: Fit, held: HeldOut) -> Finding | None:
    """Return the first way in which the predictions of these rows did not hold."""
    return _miscalibration(fit, held) or _undercoverage(fit, held) or _overfitting(fit, held)


def _undercoverage(fit: Fit, held: HeldOut) -> Finding | None:
    if fit.problem.kind.discrete:
        return None
    covered, n = held.coverage(0.95), round(min(held.scores.counts.sum(), 1e9))
    if covered >= 0.9 or special.bdtr(round(covered * n), n, 0.95) > 0.002:
        return None
    return Finding(
        "coverage",
        f"The 95% prediction intervals cover only {covered:.0%} of left-out rows ({held.method}).",
        "Learn any scale that you fixed, or try another prior on the coefficients.",
    )


def _overfitting(fit: Fit, held: HeldOut) -> Finding | None:
    """Compare the error with a plain average's. A forecast could not have known that average."""
    if fit.problem.kind.is_categorical or held.forward or held.scores.counts.sum() < FEWEST_CASES:
        return None
    if not held.rmse > _WORSE * (plain := plain_rmse(fit, held)) > 0:
        return None
    return Finding(
        "overfitting",
        f"The error on left-out rows is {held.rmse:.3g}, and that of a plain average only "
        f"{plain:.3g} (root mean square, by {held.method}).",
        "Look at the rows that cross_validate() predicts worst. They may lie far from the others.",
    )


def _miscalibration(fit: Fit, held: HeldOut) -> Finding | None:
    """Compare held-out predictions with outcomes. In sample, any shrunk fit looks too cautious."""
    kind = fit.problem.kind
    if not kind.linked or (kind.discrete and held.scores.counts.sum() < FEWEST_CASES):
        return None
    bins = Forecasts.of(fit, held).bins()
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
    return Finding("calibration", " ".join([cause, *kind.mean_notes()]), advice)
