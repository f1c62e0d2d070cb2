"""The residuals and the held-out predictions on which the checks of a model rest."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._data.design import Design
from ..._data.rows import Rows, sample_positions
from ..._util.threads import slices
from ..._util.types import Array
from ..fit import Fit
from ..predict.correlated import errors_of
from ..validation.held_out import HeldOut, held_out
from ..validation.loo import LeftOut, leave_out

LOO_ROWS = 2500


class Validation(NamedTuple):
    held: HeldOut  # all rows, or a random sample of them
    suspects: LeftOut  # all rows, or those most likely to be influential
    suspect_rows: Array


class Residuals(NamedTuple):
    positions: Array
    fitted: Array
    standardised: Array

    def of_cases(self, rows: Design, most: int) -> "Residuals":
        """Repeat each row by its count, and keep a fixed random sample of at most `most`."""
        cases = Rows(self.positions, counts=rows.counts[self.positions]).sample_of_cases(most)
        return Residuals(*(part[cases] for part in self))


def residuals_of(fit: Fit) -> Residuals:
    """Return the training rows' residuals, at the posterior mean of η and the median noise."""
    design = fit.problem.training
    model = fit.problem.likelihood
    values = fit.medians
    eta = fit.predictor.mean_linear_predictor(design)
    standardised = model.residuals(eta, values, design)
    return Residuals(np.arange(len(eta)), model.mean(eta, values, design), standardised)


def unseen_residuals(fit: Fit, held: HeldOut | None) -> Residuals | None:
    """Return the held-out residuals under a link, or if the fit follows its own rows closely."""
    if held is None:
        return None
    rows = fit.problem.training.marginal().take(held.positions)
    scores = held.scores
    model = fit.problem.likelihood
    eta, values = fit.predictor.mean_linear_predictor(rows), fit.medians
    if model.kind.linked:
        eta = model.eta_at(model.kind.inside(scores.predicted / rows.trials), values, rows)
        return Residuals(held.positions, scores.predicted, model.residuals(eta, values, rows))
    in_sample = model.completed(eta, values, rows) - eta
    if scores.counts @ np.abs(scores.residual) < 1.4 * scores.counts @ np.abs(in_sample):
        return None
    standardised = fit.problem.noise.standard_quantile(
        np.clip(scores.pit, 1e-12, 1 - 1e-12), values
    )
    return Residuals(held.positions, scores.predicted, standardised)


def quantile_residuals(fit: Fit, which: Array) -> Array:
    """Return Dunn and Smyth's (1996) residuals, which are standard normal if the model is right."""
    rows = fit.problem.training.take(which)
    eta, values = fit.predictor.mean_linear_predictor(rows), fit.medians
    return special.ndtri(np.clip(fit.problem.likelihood.pit(eta, values, rows), 1e-12, 1 - 1e-12))


def validate(fit: Fit) -> Validation | None:
    """Score the fit on held-out rows. Return None without rows, or with too few rows or draws."""
    if fit.problem.rows is None or len(fit.problem.rows.y) < 2 or fit.predictor.count < 100:
        return None
    n = len(fit.problem.rows.y)
    held = held_out(fit, sample_positions(n, LOO_ROWS))
    if n <= LOO_ROWS and np.isfinite(held.scores.in_sample).all():  # Folds measure no influence.
        return Validation(held, held.scores, held.positions)
    # A row is influential to the extent that its log likelihood varies between draws.
    few, variance = fit.predictor.thinned(100), np.empty(n)
    for places, rows in errors_of(fit.problem, few).given_the_rest(np.arange(n)):
        for block in slices(len(places), 5000):
            variance[places[block]] = few.log_likelihood(rows.take(block)).var(axis=1)
    suspects = np.argsort(-variance)[:100]
    return Validation(held, leave_out(fit, suspects, draws=[500]), suspects)


def reliable(validation: Validation | None) -> HeldOut | None:
    """Return the held-out scores, if there are any and they can be trusted."""
    return validation.held if validation and validation.held.reliable else None
