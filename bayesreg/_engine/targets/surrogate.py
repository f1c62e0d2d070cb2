"""A Gaussian surrogate for the likelihood of a GLM, which is nearly Gaussian if the rows are many.

The surrogate is the regression of the working response of IRLS, with its working weights. It
compresses, so a gradient costs the same for any number of rows. `mcmc.resampling` corrects its
draws to those of the exact posterior. Any gaps between thresholds are its last coefficients.
"""

from dataclasses import replace
from typing import Self

import numpy as np

from ..._core.problem import Problem
from ..._data.rows import Rows
from ..._linalg.qr import triangle
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Values
from ..gaussian.fisher_scoring import with_factor
from ..initialise.initial_fit import initial_fit
from ..initialise.result import InitialFit
from ..mode.working import split, working_problem
from .planning import Plan
from .plans import make_plans

_PILOT = 60  # This many Gaussian draws rule out most surrogates before anything is compiled.
_MOST_SD, _MOST_GAP = 0.5, 1.8  # These limit the log weights' sd, and their distance from the mean.


class Surrogate:
    """The surrogate `problem`, with its `plans` and its importance weights."""

    def __init__(self, exact: Problem, fit: InitialFit) -> None:
        self._exact = exact
        linearised = _with_gaps if exact.likelihood.rough_gaps else _plain
        self._working, self._gaps = linearised(exact, fit)
        self.problem = _gap_priors_as_rows(self._working, exact)
        self.plans = make_plans(self.problem)

    @classmethod
    def of(cls, exact: Problem, plan: Plan, random: np.random.Generator) -> Self | None:
        """Return the surrogate for a problem with this plan, or None if it would be poor."""
        surrogate = cls(exact, plan.initial_fit)
        pilot = surrogate.plans[0].initial_fit.draws(_PILOT, random)
        close = len(surrogate.plans) == 1 and are_even(surrogate.log_weights(pilot))
        return surrogate if close else None

    def in_exact_terms(self, draws: Values) -> Values:
        """Return the surrogate's draws with the gaps apart from the coefficients."""
        coef, gaps = split(draws["coef"], self._gaps)
        return draws | gaps | {"coef": coef}

    def log_weights(self, draws: Values) -> Array:
        """Return the log of the exact likelihood over the surrogate's, up to a constant."""
        exact, rows, working = self._exact, self._exact.training, self._working.training
        coef, changes = np.split(draws["coef"].T.copy(), [len(exact.names)])
        effects = {site: draws[site].T.copy() for site in exact.groups.sites}
        values = exact.joint.fixed | split(draws["coef"], self._gaps)[1]
        precision = working.counts * working.weights / exact.sigma**2

        def of(block: slice) -> Array:
            eta = rows.X[block] @ coef
            eta += draws["intercept"]
            if effects:
                eta += exact.groups.contribution(effects, rows.level[block], rows.varying[block])
            columns = {name: column[block, None] for name, column in rows.columns.items()}
            observed = Rows(None, rows.y[block, None], columns=columns)
            fit = exact.likelihood.kernel(eta + rows.offset[block, None], values, observed)
            eta -= working.y[block, None]
            if len(changes):
                eta += working.X[block][:, len(coef) :] @ changes
            return rows.counts[block] @ fit + precision[block] @ np.square(eta, out=eta) / 2

        total = np.sum(parallel_map(of, slices(len(rows.y), 2**16 // coef.shape[1] + 16)), axis=0)
        # The surrogate's priors are Normal in the logs of the gaps. The model's are flat in gaps.
        columns, first = self._working.columns, len(exact.columns.custom)
        z = (changes.T - columns.custom_mean[first:]) / columns.custom_sd[first:]
        return total + np.sum(z**2 / 2 + changes.T, axis=1)


def _plain(exact: Problem, fit: InitialFit) -> tuple[Problem, Values]:
    assert fit.working is not None
    weights, response = fit.working
    rows = replace(exact.training, y=response, weights=weights, offset=0.0, columns={})
    return _gaussian(replace(exact.reweighted(weights, response), rows=rows)), {}


def _with_gaps(exact: Problem, fit: InitialFit) -> tuple[Problem, Values]:
    """Return the surrogate, and the gaps from which its last coefficients are changes.

    The initial fit moved θ and the gaps in turn, which is slow, so one step moves them together.
    """
    rows, gaps = exact.training, {site: fit.values[site] for site in exact.likelihood.rough_gaps}
    eta = rows.net_response - fit.residual
    rough = _gaussian(working_problem(exact, eta, fit.values))
    better, working = initial_fit(rough), rough.training
    changes = np.append(np.zeros(len(exact.names)), better.coef[len(exact.names) :])
    eta, gaps = working.y - better.residual - working.X @ changes, split(better.coef, gaps)[1]
    return _gaussian(working_problem(exact, eta, fit.values | gaps)), gaps


def _gap_priors_as_rows(working: Problem, exact: Problem) -> Problem:
    """Move the gaps' priors into the statistics, so that the gaps are flat and are integrated out.

    The equations for random effects and smooths are built from the real rows alone.
    """
    if not exact.likelihood.rough_gaps or exact.has_variance_components:
        return working
    extra = working.custom_prior_rows(exact.sigma)[len(exact.columns.custom) :]
    factor = triangle(np.vstack([working.statistics.factor, np.pad(extra, [(0, 0), (1, 0)])]))
    prior = replace(exact.prior, columns=exact.columns.with_flat(len(working.names)))
    flat = replace(working, joint=replace(working.joint, prior=prior))
    return with_factor(flat, factor)


def _gaussian(working: Problem) -> Problem:
    likelihood = working.likelihood.plain(working.joint.fixed)
    return replace(working, joint=replace(working.joint, likelihood=likelihood))


def are_even(log_weights: Array) -> bool:
    """Return whether importance weights vary so little that resampling by them is reliable.

    A few far weights are the sign of a skewed coefficient, whose tail the surrogate would miss.
    """
    gaps = np.abs(log_weights - log_weights.mean())
    return bool(log_weights.std() <= _MOST_SD and gaps.max() <= _MOST_GAP)
