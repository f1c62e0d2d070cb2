"""Harrell's concordance: how often held-out predictions put two censored or exact rows in order."""

import numpy as np
from scipy.special import ndtr

from ..._data.rows import sample_positions
from ..fit import Fit
from .held_out import HeldOut

_MOST_ROWS = 2000


def concordance(fit: Fit, held: HeldOut) -> float | None:
    """Return the share of such pairs, or None if the fit cannot order rows or no order is known.

    Leaving a row out moves its prediction slightly away from its value, which would put similar
    rows in the wrong order. So a pair counts by the probability of its order, given that blur.
    """
    some = sample_positions(len(held.positions), _MOST_ROWS)
    rows = fit.problem.training.take(held.positions[some])
    side, predicted = fit.problem.likelihood.unbounded(rows), held.scores.predicted[some]
    y, side_below = rows.y[:, None], side[:, None]
    is_below = (y < rows.y) | ((y == rows.y) & (side_below < side))
    pairs = np.outer(rows.counts * (side <= 0), rows.counts * (side >= 0)) * is_below
    if not (pairs.any() and (fit.problem.names or fit.problem.groups)):
        return None
    blur = 2 * np.median(np.abs(predicted - fit.predictor.mean_linear_predictor(rows))) + 1e-300
    return float(np.average(ndtr((predicted - predicted[:, None]) / blur), weights=pairs))
