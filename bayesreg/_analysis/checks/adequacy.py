"""The checks of whether a model describes its data. To add one, list it in `CHECKS`.

Each has a false-alarm rate of about 0.5%, and also asks for an effect that is large enough to
matter. A row with a count is checked as that many cases.
"""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.findings import Finding, Severity
from ..._core.refusals import TIES_REMEDY, excessive_ties
from ..._data.encoding.encoding import Encoding, term_label, term_text
from ..._data.encoding.factor import Factor
from ..._data.folds import case_count
from ..._util.types import Array
from ..fit import Fit
from ..validation.held_out import HeldOut
from . import dispersion
from .calibration import Forecasts, inside
from .residuals import Residuals, residuals_of, unseen_residuals

FEWEST_CASES = 20


class CheckInputs(NamedTuple):
    """What the checks may read."""

    fit: Fit
    held: HeldOut | None  # the held-out scores, if they are reliable
    every: Residuals  # of all cases, or of at least 100,000
    some: Residuals  # of few enough cases to be compared with every column


def findings(fit: Fit, held: HeldOut | None = None) -> list[Finding]:
    """Return the findings that were made when the model was fitted, and those of `CHECKS`."""
    known = [f for f in fit.diagnostics._findings if f.severity is not Severity.SAMPLING]
    if (rows := fit.problem.rows) is None or case_count(rows) < FEWEST_CASES:
        return known
    residuals = unseen_residuals(fit, held) or residuals_of(fit)
    if residuals.standardised.std() <= 1e-9:
        return known
    sizes = max(len(rows.y), 100_000), min(10_000, 2 * 10**7 // (len(fit.problem.names) + 1))
    inputs = CheckInputs(fit, held, *(residuals.of_cases(rows, most) for most in sizes))
    return known + [finding for check in CHECKS if (finding := check(inputs))]


def heteroscedasticity(inputs: CheckInputs) -> Finding | None:
    """Test the rank correlation of the absolute residuals with each column and the fitted value."""
    problem, (which, fitted, residual) = inputs.fit.problem, inputs.some
    if problem.family:
        return None
    columns, size = np.vstack([np.asarray(problem.training.X[which]).T, fitted]), np.abs(residual)
    size_ranks = _ranks(size) * len(size) ** 0.5
    scores = np.abs([_ranks(column) @ size_ranks for column in columns])
    if scores.max() < -special.ndtri(0.0025 / len(scores)):
        return None
    by_column = len(scores) > 1 and scores[:-1].max() >= 0.8 * scores.max()
    j = int(scores[:-1].argmax()) if by_column else -1
    low, high = np.quantile(columns[j], [1 / 3, 2 / 3])
    below, above = columns[j] <= low, columns[j] >= high
    if low == high:  # The column is an indicator.
        below = columns[j] == low
        above = ~below
    quiet, noisy = sorted([size[below].mean(), size[above].mean()])
    if noisy < 1.25 * quiet:
        return None
    along, schema = repr(problem.names[j]) if by_column else "the fitted value", problem.schema
    written = _written(schema.features)
    terms = [written[schema.features.term_of[j]]] if by_column else list(written.values())
    options = problem.noise.remedy([*_written(schema.noise).values(), *terms])
    if "row_sigma" in schema.row_arguments:
        options = f"weights=1/row_sigma**2 and {options}"
    remedy = problem.prior.extending(f"Model this with {options}.")
    return Finding(
        "heteroscedasticity",
        f"The noise is heteroscedastic: the residuals are {noisy / max(quiet, 1e-300):.2g} times "
        f"as wide at one end of {along} as at the other, so the intervals are too narrow there and "
        "too wide elsewhere.",
        "Check the variances in row_cov." if problem.training.row_cov else remedy,
        _column_of(schema.features, j) if by_column else "",
    )


def heavy_tails(inputs: CheckInputs) -> Finding | None:
    problem, scores = inputs.fit.problem, _standard_scores(inputs.every.standardised)
    if problem.family or problem.likelihood.robust:
        return None
    n, kurtosis, largest = len(scores), np.mean(scores**4) - 3, np.abs(scores).max()
    if kurtosis < max(1.0, 4 * np.sqrt(24 / n)) and largest < -special.ndtri(0.001 / n):
        return None
    options = problem.noise.remedy([*_written(problem.schema.noise).values()], robust=True)
    if problem.schema.known_noise == "row_cov":
        options = f"random effects and row_sigma in place of row_cov, and {options}"
    remedy = problem.prior.extending(f"Check those rows, and model this with {options}.")
    if options is None:
        remedy = "Check those rows, and try the response on another scale, such as a power of it."
    elif ties := excessive_ties(problem):
        remedy = f"{ties} {TIES_REMEDY}"
    return Finding(
        "heavy tails",
        "The residuals have heavier tails than a normal distribution (excess kurtosis "
        f"{kurtosis:.1f}; the largest is {largest:.1f} sds from zero), so a few outliers may "
        "dominate the fit.",
        remedy,
    )


def curvature(inputs: CheckInputs) -> Finding | None:
    """Apply score tests for the square of each column's rank, and for that of the fitted value."""
    problem, (which, fitted, residual) = inputs.fit.problem, inputs.some
    rows, family = problem.training.marginal().take(which), problem.family
    eta = family.link(inside(family, fitted / rows.trials)) if family else fitted
    weight = np.sqrt(problem.likelihood.information(eta, inputs.fit.medians, rows))

    def score(x: Array) -> float:
        """Return the z score, or zero if the curve's sd would be below 0.18 of the noise."""
        if len(np.unique(x)) < 5:
            return 0.0
        linear = np.vander(x, 2) * weight[:, None]
        square = x**2 * weight
        square -= linear @ np.linalg.lstsq(linear, square)[0]
        total, variance = abs(square @ residual), square @ square * np.mean(residual**2)
        large = total > 0.18 * np.sqrt(variance * (weight @ weight))
        return large * total / np.sqrt(max(variance, np.sum((square * residual) ** 2)))

    varies = np.ptp(fitted) > 1e-9 * np.abs(fitted).max()
    overall = score(_standard_scores(fitted)) if varies and not family else 0.0
    scores = np.array([score(_ranks(column)) for column in np.asarray(rows.X).T])
    if scores.max(initial=0) > max(-special.ndtri(0.001 / max(len(scores), 1)), 0.8 * overall):
        cause = f"The residuals show curvature in {problem.names[scores.argmax()]!r}."
        remedy = "Give that variable a spline, such as bs(x, df=4), or raise the df of its spline."
        return Finding(
            "curvature", cause, remedy, _column_of(problem.schema.features, int(scores.argmax()))
        )
    if overall > 3:
        remedy = "Transform the response, or add splines such as bs(x, df=4) or interactions."
        return Finding("curvature", "The residuals show curvature in the fitted values.", remedy)
    return None


def coverage(inputs: CheckInputs) -> Finding | None:
    if (held := inputs.held) is None or inputs.fit.problem.family:
        return None
    covered, n = held.coverage(0.95), round(min(held.scores.counts.sum(), 1e9))
    if covered >= 0.9 or special.bdtr(round(covered * n), n, 0.95) > 0.005:
        return None
    return Finding(
        "coverage",
        f"The 95% prediction intervals cover only {covered:.0%} of left-out rows ({held.method}).",
        "Learn any scale that you fixed, or try another prior on the coefficients.",
    )


def miscalibration(inputs: CheckInputs) -> Finding | None:
    """Compare held-out predictions with outcomes. In sample, any shrunk fit looks too cautious."""
    fit, family = inputs.fit, inputs.fit.problem.family
    if not (family and inputs.held) or fit.diagnostics._texts(Severity.MISFIT):
        return None
    bins = Forecasts.of(fit, inputs.held).bins()
    errors = bins.observed - bins.predicted
    # The added term keeps a bin that expects almost no events from deciding the test.
    scores = errors / np.hypot(bins.error, 0.5 / bins.size)
    room = np.minimum(bins.predicted, 1 - bins.predicted) if family.bounded else bins.predicted
    worst = int(np.abs(scores).argmax())
    if special.chdtrc(len(scores), scores @ scores) >= 0.002 or abs(errors / room)[worst] <= 0.15:
        return None
    return Finding(
        "calibration",
        f"Where the fit predicts about {bins.predicted[worst]:.3g}, the left-out rows average "
        f"{bins.observed[worst]:.3g}.",
        "Add splines such as bs(x, df=4) or interactions, and learn any scale that you fixed.",
    )


def excess_zeros(inputs: CheckInputs) -> Finding | None:
    fit = inputs.fit
    if not dispersion.is_testable(fit.problem) or fit.diagnostics._texts(Severity.MISFIT):
        return None
    zeros = dispersion.zeros(fit.problem, fit.run)
    if zeros.sds <= dispersion.CLEAR or zeros.observed <= 1.1 * zeros.expected + 0.01:
        return None
    return Finding(
        "zeros",
        f"{zeros.observed:.0%} of the rows are zero, where the fit expects {zeros.expected:.0%}.",
        "Use a hurdle model: fit 'I(y > 0) ~ …' with family='binomial', and then the positive "
        "counts separately.",
    )


CHECKS = [heteroscedasticity, heavy_tails, miscalibration, excess_zeros, curvature, coverage]


def _column_of(features: Encoding, j: int) -> str:
    """Return the first column of the table that feature j reads."""
    term = [k for k, label in enumerate(features.term_of) if label == features.term_of[j]]
    return features.restricted(np.array(term)).inputs[0]


def _ranks(values: Array) -> Array:
    """Return centred ranks of unit length. Ties share their mean, and a constant gives zeros."""
    _, at, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts + len(values)) / 2)[at]
    return ranks / (np.linalg.norm(ranks) or 1.0)


def _standard_scores(values: Array) -> Array:
    return (values - values.mean()) / values.std()


def _written(encoding: Encoding) -> dict[str, str]:
    """Return each term as a formula spells it, by its label."""
    spelled = {term_label(term): term_text(term) for term in encoding.terms}
    return spelled or {name: term_text((Factor(name),)) for name in encoding.names}
