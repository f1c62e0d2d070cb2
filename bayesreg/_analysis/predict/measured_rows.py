"""New rows whose predictors were measured with errors, so that their true values are drawn."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from ..._core.true_predictors import as_exact
from ..._data.rows import Rows
from ..._data.x_sigma import X_SIGMA
from ..._util import streams
from .forecasts import Parts
from .predictor import Predictor


def at_true_values(predictor: Predictor, parts: Parts, random: np.random.Generator | None) -> Parts:
    """Yield the rows with a draw of what their true predictors add to η, for each posterior draw.

    With `random` the rows are independent. Otherwise all get the same evenly spaced quantiles, so
    that a row's interval does not depend on the other rows.
    """
    truth, values, count = predictor.model.true_predictors, predictor.values, predictor.count

    def drawn(rows: Rows) -> Rows:
        assert truth
        sds, exact = rows.against_draws().columns[X_SIGMA], as_exact(rows)
        if random:
            z = random.standard_normal((len(sds), count))
        else:
            z = ndtri((streams.fixed(1).permutation(count) + 0.5) / count)
        shift = truth.shift(values, rows.X, sds) + np.sqrt(truth.variance(values, sds)) * z
        noise = np.broadcast_to(predictor.scale(exact), shift.shape)
        return replace(exact, conditional=(shift, noise))

    for positions, rows in parts:
        if X_SIGMA not in rows.columns:
            yield positions, rows
            continue
        for block in predictor.blocks(len(positions), 2**20):
            yield positions[block], drawn(rows.take(block))
