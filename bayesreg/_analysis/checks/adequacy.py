"""Does the model describe the data? Each finding names the option that would model it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.family import trials
from ..._data.encoding.encoding import Encoding, term_label, term_text
from ..._data.encoding.factor import Factor
from ..._util.threads import slices
from ..._util.types import Array
from ..fit import Fit
from ..predict.correlated import given_the_rest, whitened
from ..predict.predictor import Cases, some_rows
from ..validation.held_out import HeldOut, held_out
from ..validation.loo import LeftOut, leave_out
from . import calibration

LOO_ROWS = 2500


class Finding(NamedTuple):
    headline: str
    detail: str


class Validation(NamedTuple):
    held: HeldOut  # all rows, or a random sample of them
    suspects: LeftOut  # all rows, or those most likely to be influential
    suspect_rows: Array


class Residuals(NamedTuple):
    positions: Array
    fitted: Array
    standardised: Array


def residuals_of(fit: Fit) -> tuple[Array, Array]:
    """Each row's y at the line's posterior mean, and the residual over the noise's median scale."""
    design, cases = fit.problem.needing_rows("A residual check"), Cases.training(fit.problem, "")
    residual = design.y - (fitted := fit.predictor.mean(cases))
    if family := fit.problem.family:
        eta, m = fitted, trials(cases.rows)
        fitted, variance = (
            m * family.mean(eta),
            family.variance(eta, m, fit.at_medians.joint.hyperparameters),
        )
        return fitted, (design.y - fitted) / np.sqrt(variance + 1e-300)
    if design.row_cov:
        return fitted, whitened(fit.at_medians, residual)
    return fitted, residual / fit.problem.likelihood.scale(
        fit.at_medians.joint.hyperparameters, cases.rows
    )


def unseen_residuals(fit: Fit, validation: Validation | None) -> Residuals | None:
    """Those of left-out rows, where the fit follows its own too closely to be judged by them."""
    if validation is None or not validation.held.reliable:
        return None
    held, y = validation.held, fit.problem.needing_rows("A residual check").y
    own = (y - residuals_of(fit)[0])[held.positions]
    if held.scores.counts @ np.abs(held.scores.residual) < 1.4 * held.scores.counts @ np.abs(own):
        return None
    pit = np.clip(held.scores.pit, 1e-12, 1 - 1e-12)
    standardised = fit.problem.noise.quantile(pit, fit.at_medians.joint.hyperparameters)
    return Residuals(held.positions, y[held.positions] - held.scores.residual, standardised)


def findings(fit: Fit, validation: Validation | None = None) -> list[Finding]:
    """Each test has a false-alarm rate of about 0.5%, and also asks for an effect that matters."""
    found = [Finding("the model does not suit the data", text) for text in fit.diagnostics._misfit]
    found += [Finding("the rows are not independent", text) for text in fit.diagnostics._cautions]
    if fit.problem.rows is None or (n := len(fit.problem.rows.y)) < 20:
        return found
    if fit.problem.family:
        held = validation.held if validation and validation.held.reliable else None
        found += [Finding(*pair) for pair in calibration.findings(fit, held)]
        return found + ([bend] if held and (bend := _bend_in_a_column(fit, held)) else [])
    rows = unseen_residuals(fit, validation) or Residuals(np.arange(n), *residuals_of(fit))
    if rows.standardised.std() <= 1e-9:
        return found
    most = min(10_000, 2 * 10**7 // (len(fit.problem.names) + 1))
    some = Residuals(*(part[some_rows(len(rows.fitted), most)] for part in rows))
    checks = (
        _changing_spread(fit, *some),
        _heavy_tails(fit, rows.standardised),
        _curvature(some.fitted, some.standardised),
        _coverage(validation.held) if validation and validation.held.reliable else None,
    )
    return found + [finding for finding in checks if finding]


def _coverage(held: HeldOut) -> Finding | None:
    covered, n = held.coverage(0.95), len(held.positions)
    if covered >= 0.9 or special.bdtr(round(covered * n), n, 0.95) > 0.005:
        return None
    return Finding(
        "its intervals are too narrow for new rows",
        f"The 95% intervals cover only {covered:.0%} of left-out rows ({held.method}). Learn any "
        "scale that you fixed, or try another prior on the coefficients.",
    )


def _changing_spread(fit: Fit, which: Array, fitted: Array, residual: Array) -> Finding | None:
    """The rank correlation of |residual| with each column and with the fitted value."""
    design, schema = fit.problem.needing_rows("A residual check"), fit.problem.schema
    columns = np.vstack([np.asarray(design.X[which]).T, fitted])
    size = np.abs(residual)
    size_ranks = _ranks(size) * len(size) ** 0.5
    scores = np.abs([_ranks(column) @ size_ranks for column in columns])
    if scores.max() < -special.ndtri(0.0025 / len(scores)):
        return None
    by_column = len(scores) > 1 and scores[:-1].max() >= 0.8 * scores.max()
    j = int(scores[:-1].argmax()) if by_column else -1
    low, high = np.quantile(columns[j], [1 / 3, 2 / 3])
    below, above = columns[j] <= low, columns[j] >= high
    if low == high:  # an indicator
        below = columns[j] == low
        above = ~below
    quiet, noisy = sorted([size[below].mean(), size[above].mean()])
    if noisy < 1.25 * quiet:
        return None
    along = repr(fit.problem.names[j]) if by_column else "the fitted value"
    written = _written(schema.features)
    terms = [written[schema.features.term_of[j]]] if by_column else list(written.values())
    remedy = fit.problem.noise.remedy([*_written(schema.noise).values(), *terms])
    if "row_sigma" in schema.row_arguments:
        remedy = f"weights=1/row_sigma**2 and {remedy}"
    remedy = "another row_cov: check its variances" if design.row_cov else remedy
    return Finding(
        "the spread of the residuals changes",
        f"The residuals are {noisy / max(quiet, 1e-300):.2g} times as wide at one end of {along} "
        "as at the other, so the intervals are too narrow there and too wide elsewhere. Model this "
        f"with {remedy}.",
    )


def _ranks(values: Array) -> Array:
    """Centred and of unit length, with ties sharing their mean; zeros for a constant."""
    _, at, counts = np.unique(values, return_inverse=True, return_counts=True)
    ranks = (np.cumsum(counts) - (counts + len(values)) / 2)[at]
    return ranks / (np.linalg.norm(ranks) or 1.0)


def _scores(values: Array) -> Array:
    return (values - values.mean()) / values.std()


def _written(encoding: Encoding) -> dict[str, str]:
    """Each term as a formula spells it, by its label."""
    spelled = {term_label(term): term_text(term) for term in encoding.terms}
    return spelled or {name: term_text((Factor(name),)) for name in encoding.names}


def _heavy_tails(fit: Fit, residual: Array) -> Finding | None:
    if fit.problem.likelihood.robust:
        return None
    n, scores = len(residual), _scores(residual)
    kurtosis, largest = np.mean(scores**4) - 3, np.abs(scores).max()
    if kurtosis < max(1.0, 4 * np.sqrt(24 / n)) and largest < -special.ndtri(0.001 / n):
        return None
    remedy = fit.problem.noise.remedy([*_written(fit.problem.schema.noise).values()], True)
    if fit.problem.schema.known_noise == "row_cov":
        remedy = f"group terms and row_sigma in place of row_cov, and {remedy}"
    return Finding(
        "the residuals have heavy tails",
        "The residuals have heavier tails than a normal distribution (excess kurtosis "
        f"{kurtosis:.1f}; the largest is {largest:.1f} sds out), so a few rows may steer the fit. "
        f"Check those rows, and model this with {remedy}.",
    )


def _curvature(fitted: Array, residual: Array) -> Finding | None:
    if len(np.unique(fitted)) < 5 or np.ptp(fitted) < 1e-9 * np.abs(fitted).max():
        return None
    x = _scores(fitted)
    bend = x**2 - 1 - x * np.mean(x**3)  # what x² adds to a straight line
    products = bend * (residual - residual.mean() - x * np.mean(x * residual))
    share = np.mean(products) ** 2 / (bend.var() * residual.var())
    if share < 0.03 or abs(products.sum()) < 3 * np.linalg.norm(products):
        return None
    return Finding(
        "the relation is not a straight line",
        f"The residuals bend against the fitted values, which accounts for {share:.0%} of their "
        "variance. Transform the response, or add splines such as bs(x, df=4) or interactions.",
    )


def validate(fit: Fit) -> Validation | None:
    """None without the rows, or with too few rows or draws."""
    if fit.problem.rows is None or len(fit.problem.rows.y) < 2 or fit.predictor.count < 100:
        return None
    n = len(fit.problem.rows.y)
    held = held_out(fit, some_rows(n, LOO_ROWS))
    if n <= LOO_ROWS and np.isfinite(held.scores.in_sample).all():  # folds measure no influence
        return Validation(held, held.scores, held.positions)
    # A row is influential to the extent that its log-likelihood varies between draws.
    few, y = fit.predictor.thinned(100), fit.problem.needing_rows("LOO").y
    varies = np.empty(n)
    for places, rows in given_the_rest(fit.problem, few, np.arange(n)):
        for b in slices(len(places), 5000):
            varies[places[b]] = few.log_likelihood(rows.take(b), y[places[b]])[0].var(axis=1)
    suspects = np.argsort(-varies)[:100]
    return Validation(held, leave_out(fit, suspects, draws=[500]), suspects)


def _bend_in_a_column(fit: Fit, held: HeldOut) -> Finding | None:
    """A score test of each column's squared rank. A flat fit to a U is well calibrated."""
    design, family = fit.problem.needing_rows("A residual check"), fit.problem.family
    assert family
    some = some_rows(len(held.positions), 2 * 10**7 // (len(fit.problem.names) + 1))
    at, residual, copies = (
        held.positions[some],
        held.scores.residual[some],
        held.scores.counts[some],
    )
    m = trials(Cases.training(fit.problem, "").rows.take(at))
    eta = family.link(calibration.inside(family, (design.y[at] - residual) / m))
    variance = copies * family.variance(eta, m, fit.at_medians.joint.hyperparameters)
    scores = np.zeros(len(fit.problem.names))
    for j, column in enumerate(np.asarray(design.X[at]).T):
        if len(np.unique(column)) >= 5:
            line = np.vander(_ranks(column), 2)
            bend, root = line[:, 0] ** 2, np.sqrt(variance)
            bend -= line @ np.linalg.lstsq(line * root[:, None], bend * root, rcond=None)[0]
            spread = max(np.sum(variance * bend**2), np.sum(copies * (bend * residual) ** 2))
            scores[j] = abs(copies @ (bend * residual)) / np.sqrt(spread)
    clear = -special.ndtri(0.001 / max(int(np.count_nonzero(scores)), 1))
    # The bend's sd on the scale of the link is about its score over the root of the information.
    information = np.sum(
        copies * family.slopes(design.y[at], eta, m, fit.at_medians.joint.hyperparameters)[1]
    )
    if scores.max(initial=0) < max(clear, 0.2 * np.sqrt(information)):
        return None
    return Finding(
        "the relation is not a straight line",
        f"The left-out rows' errors bend along {fit.problem.names[scores.argmax()]!r}. Give that "
        "variable a spline, such as bs(x, df=4), or a more flexible one.",
    )
