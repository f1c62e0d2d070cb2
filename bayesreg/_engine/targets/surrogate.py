"""A Gaussian surrogate for the likelihood of a GLM, which is nearly Gaussian if the rows are many.

The surrogate is the regression of the working response of IRLS, with its working weights. It
compresses, so a gradient costs the same for any number of rows. `mcmc.resampling` corrects its
draws to those of the exact posterior.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from ..._core.problem import Problem
from ..._data.rows import Rows
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Values
from .planning import Plan
from .plans import make_plans

_PILOT = 60  # This many Gaussian draws rule out most surrogates before anything is compiled.
_MOST_SD, _MOST_GAP = 0.5, 1.8  # These limit the log weights' sd, and their distance from the mean.


class Surrogate:
    """The surrogate `problem`, with its `plans` and its importance weights."""

    def __init__(self, exact: Problem, weights: Array, response: Array) -> None:
        self._exact, rows = exact, exact.training
        working = replace(rows, y=response, weights=weights, offset=0.0, columns={})
        joint = replace(exact.joint, likelihood=exact.likelihood.plain(exact.joint.fixed))
        self.problem = replace(exact.reweighted(weights, response), rows=working, joint=joint)
        self.plans = make_plans(self.problem)
        self._response, self._precision = response, rows.counts * weights / exact.sigma**2

    @classmethod
    def of(cls, exact: Problem, plan: Plan, random: np.random.Generator) -> Self | None:
        """Return the surrogate for a problem with this plan, or None if it would be poor."""
        assert plan.initial_fit.working is not None
        surrogate = cls(exact, *plan.initial_fit.working)
        pilot = surrogate.plans[0].initial_fit.draws(_PILOT, random)
        close = len(surrogate.plans) == 1 and are_even(surrogate.log_weights(pilot))
        return surrogate if close else None

    def log_weights(self, draws: Values) -> Array:
        """Return the log of the exact likelihood over the surrogate's, up to a constant."""
        exact, rows, coef = self._exact, self._exact.training, draws["coef"].T.copy()
        effects = {site: draws[site].T.copy() for site in exact.groups.sites}
        values = exact.joint.fixed

        def of(block: slice) -> Array:
            eta = rows.X[block] @ coef
            eta += draws["intercept"]
            if effects:
                eta += exact.groups.contribution(effects, rows.level[block], rows.varying[block])
            columns = {name: column[block, None] for name, column in rows.columns.items()}
            observed = Rows(None, rows.y[block, None], columns=columns)
            fit = exact.likelihood.kernel(eta + rows.offset[block, None], values, observed)
            eta -= self._response[block, None]
            return rows.counts[block] @ fit + self._precision[block] @ np.square(eta, out=eta) / 2

        return np.sum(parallel_map(of, slices(len(rows.y), 2**16 // coef.shape[1] + 16)), axis=0)


def are_even(log_weights: Array) -> bool:
    """Return whether importance weights vary so little that resampling by them is reliable.

    A few far weights are the sign of a skewed coefficient, whose tail the surrogate would miss.
    """
    gaps = np.abs(log_weights - log_weights.mean())
    return bool(log_weights.std() <= _MOST_SD and gaps.max() <= _MOST_GAP)
