"""Averages on a curved scale over predictors that were measured with errors.

The measured values are spread more widely than the true ones, which would bias such an average.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ..._data.x_sigma import X_SIGMA
from ..._util.errors import listed
from ..fit import Fit
from .population import Population, RowsNeededError
from .scales import Scale


def over_true_values(
    fit: Fit, population: Population, scale: Scale, set_columns: Collection[str]
) -> Population:
    """Return the training rows with an offset that removes that bias.

    An error of sd d multiplies the mean of exp(r·θ·x) by exp((r·θ·d)²/2), whatever the true x is.
    The values in another table are taken for true ones, as they are in a prediction.
    """
    truth, rows = fit.problem.likelihood.true_predictors, population.rows
    if truth is None or scale.is_linear or population.columns is not None:
        return population
    features = population.schema.features
    changed = [j for column in set_columns for j in features.reading(column)]
    if not (is_left := ~np.isin(truth.positions, changed)).any():
        return population
    if (exponential := scale.transform.exponential) is None:
        raise RowsNeededError(
            "On this scale, an average over the measured values of "
            f"{listed(features.names[j] for j in truth.positions[is_left])} would be biased by "
            "their errors. Pass scale='fitted', or a table of true values as data=."
        )
    squares = np.mean(np.square(truth.slopes(fit.predictor.values)), axis=1)
    excess = fit.problem.training.columns[X_SIGMA][:, is_left] ** 2 @ squares[is_left]
    return replace(population, rows=replace(rows, offset=rows.offset - exponential[0] * excess / 2))
