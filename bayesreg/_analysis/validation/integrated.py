"""The linear predictor at a training row given the hyperparameters, with b and θ integrated out.

Under Gaussian noise it is Gaussian if the prior is, or if the prior is a mixture of Gaussians whose
variances can be drawn. Leaving a row out is then exact, however influential the row is.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple

import jax
import numpy as np
import numpyro.distributions as dist
from scipy.linalg import blas, lapack

from ..._core.columns import shrinkage_of
from ..._core.joint import JointModel
from ..._core.problem import Problem
from ..._core.tracing import compiling, tracing
from ..._engine.gaussian.spectral import SpectralApproximation
from ..._util.streams import Stream
from ..._util.threads import parallel_map, slices
from ..._util.types import Array, Values
from ..fit import Fit
from ..predict.predictor import Predictor
from ..summaries.inclusion import selects
from . import integrated_effect

# These numbers of floating-point operations are cheap, and slower than refitting.
_CHEAP, _TOO_SLOW = 5e9, 2e12
_GROUPED_VALUES = 10**7


class Conditional(NamedTuple):
    predictor: Predictor  # with the draws that are used
    # Given the positions of rows, this returns y − E η and Var η by row and draw.
    moments: Callable[[Array], Array]


def conditional(fit: Fit, rows: int, least: int, quick: bool = False) -> Conditional | None:
    """Prepare for these rows and at least `least` draws, if θ can be integrated out."""
    problem, predictor = fit.problem.adjusted(), fit.predictor
    if not problem.likelihood.gaussian or selects(problem) or problem.likelihood.correlation_site:
        return None
    if quick and (problem.groups or problem.reduced.X.size * len(problem.reduced.X) > 2e8):
        return None
    if problem.groups and integrated_effect.possible(fit.problem):
        predictor = predictor.thinned(max(least, _GROUPED_VALUES // rows))
        return Conditional(predictor, partial(integrated_effect.moments, fit.problem, predictor))
    if problem.training.row_cov or problem.columns.positive is not None:
        return None
    with tracing():
        ends = [_scales(problem.joint, _hypers(fit, predictor, at)) for at in (0, -1)]
    # The lasso's variances are drawn given θ, which a treatment's adjustment has been folded into.
    if not ends[0] or ("laplace" in ends[0] and problem is not fit.problem):
        return None
    system, compresses = _System(problem), problem.likelihood.compresses
    sigma, scale = (
        np.broadcast_to(part, predictor.count) for part in problem.joint.scales(predictor.values)
    )
    if compresses and "normal" in ends[0] and not len(problem.columns.custom):
        first, last = (np.asarray(end["normal"]) for end in ends)
        if np.allclose(first / scale[0], last / scale[-1], rtol=1e-12, atol=0):
            return Conditional(predictor, system.along(first / scale[0], scale / sigma, sigma))
    if quick:
        return None

    m, p = problem.reduced.X.shape
    cost = m * m * (rows + (m / 3 if m == p else p)) + 1e5
    cost += 0 if compresses else 10 * (m + 1) * len(system.y) * p + 1e7
    if cost * least > _TOO_SLOW:
        return None
    predictor = predictor.thinned(max(least, int(_CHEAP / cost)))
    sds = _prior_sds(fit, problem, predictor)
    sigma = np.broadcast_to(problem.likelihood.sigma(predictor.values), predictor.count)
    cases = problem.training.marginal()

    def moments(which: Array) -> Array:
        shared = system.project(which)

        def of(draw: int) -> Array:
            if compresses:
                return system.at_sds(shared, sds[draw] / sigma[draw]) * [[1], [sigma[draw] ** 2]]
            values = _hypers(fit, predictor, draw) | problem.joint.fixed
            noise = problem.likelihood.scale(values, cases)
            weighted = _System(problem.reweighted(noise**-2.0))
            return weighted.at_sds(weighted.project(which), sds[draw])

        parts = parallel_map(
            lambda b: [of(s) for s in range(b.start, b.stop)], slices(len(sds), 50), most=8
        )
        return np.moveaxis(np.concatenate(parts), 0, -1)

    return Conditional(predictor, moments)


class _Projected(NamedTuple):
    """Rows with the intercept and the flat columns partialled out."""

    X: Array
    y: Array
    variance: Array  # what those parameters add to the variance of η, over σ²
    within: Array | None  # on wide data, X as a combination of the reduced rows


class _System:
    """The reduced regression, with θ measured from its prior mean. Variances are in units of σ²."""

    def __init__(self, problem: Problem) -> None:
        self.reduced, columns = problem.reduced, problem.columns
        rows = problem.training
        self.X, self.y = rows.X, rows.net_response
        self.prior_mean = np.append(columns.custom_mean, np.zeros(len(columns.shrunk)))
        self.target = self.reduced.y - self.reduced.X @ self.prior_mean

    def project(self, which: Array, wide: bool = True) -> _Projected:
        reduced = self.reduced
        flat, X = reduced.of_rows(self.X[which])
        y = self.y[which] - reduced.centre[-1] - flat @ reduced.flat_y - X @ self.prior_mean
        within = None
        if wide and len(reduced.X) < X.shape[1]:
            norms = np.maximum(np.linalg.norm(reduced.X, axis=0), 1e-300)
            within = np.linalg.lstsq((reduced.X / norms).T, (X / norms).T, rcond=1e-11)[0].T
        return _Projected(X, y, reduced.intercept_sd**2 + np.sum(flat**2, axis=1), within)

    def along(self, unit: Array, ratio: Array, sigma: Array) -> Callable[[Array], Array]:
        """Return the moments for prior sds of ratio·σ·unit, with one SVD for all the draws."""
        spectral = SpectralApproximation.of(self.reduced.X, self.target, 0.0, unit, 0 * unit)
        mean, variance = (part.T for part in spectral.moments(ratio[:, None]))

        def moments(which: Array) -> Array:
            rows = self.project(which, wide=False)
            X = (rows.X * unit) @ spectral.basis.T
            spread = sigma**2 * (rows.variance[:, None] + X**2 @ variance)
            return np.array([rows.y[:, None] - X @ mean, spread])

        return moments

    def at_sds(self, rows: _Projected, sd: Array) -> Array:
        """Return the moments for prior sds of σ·sd, from one factorisation of the smaller side."""
        if rows.within is None:
            gram, pull = self._normal_equations
            solved = _whitened(gram.copy(), np.vstack([rows.X, pull]), sd**-2.0)
            return np.array([rows.y, rows.variance]) + _products(solved)
        scaled, sides = self.reduced.X * sd, np.vstack([rows.within, self.target])
        change = _products(sides) - _products(_whitened(scaled @ scaled.T, sides))
        return np.array([rows.y, rows.variance]) + change

    @cached_property
    def _normal_equations(self) -> tuple[Array, Array]:
        return self.reduced.X.T @ self.reduced.X, self.target @ self.reduced.X


def _whitened(gram: Array, rows: Array, diagonal: Array | float = 1.0) -> Array:
    """Return rows·L⁻ᵀ for LLᵀ = gram + diagonal, or NaN if rounding has lost the diagonal."""
    if not len(gram):
        return rows
    gram[np.diag_indices(len(gram))] += diagonal
    root, failed = lapack.dpotrf(gram.T, lower=True, clean=False, overwrite_a=True)
    return np.full_like(rows, np.nan) if failed else blas.dtrsm(1.0, root, rows.T, lower=True).T


def _products(rows: Array) -> Array:
    """Return minus each row's product with the last row, and its product with itself."""
    return np.array([-rows[:-1] @ rows[-1], np.einsum("ij,ij->i", rows[:-1], rows[:-1])])


def _hypers(fit: Fit, predictor: Predictor, draws: int | slice) -> Values:
    return {name: predictor.values[name][draws] for name in fit.learned}


def _scales(joint: JointModel, hypers: Values) -> Values:
    """Return the shrunk coefficients' prior scales under "normal" or "laplace", if either fits."""
    sites, shape = joint.condition(hypers).prior_sites({}), joint.prior.columns.unit.shape
    distribution = shrinkage_of(sites["coef"]["fn"])
    if not sites.keys() <= {"coef", "intercept"} or sites["coef"]["scale"] is not None:
        return {}
    if not shape[0]:
        return {"normal": np.empty(0)}
    name = {dist.Normal: "normal", dist.Laplace: "laplace"}.get(type(distribution))
    return {name: distribution.scale * np.ones(shape)} if name else {}


@jax.jit
def _all_scales(joint: JointModel, hypers: Values, draws: Array) -> Values:
    return jax.vmap(lambda values, _: _scales(joint, values))(hypers, draws)


def _prior_sds(fit: Fit, problem: Problem, predictor: Predictor) -> Array:
    """Return the prior sds of the `proper` columns for each draw."""
    columns, count = problem.columns, predictor.count
    with compiling():
        by_name = _all_scales(problem.joint, _hypers(fit, predictor, slice(None)), np.arange(count))
        ((distribution, sds),) = ((name, np.asarray(scales)) for name, scales in by_name.items())
    # Given θ, the precision is inverse Gaussian (Park & Casella 2008).
    if distribution == "laplace":
        size = np.maximum(np.abs(predictor.values["coef"][:, columns.shrunk]) / sds, 1e-6)
        sds = sds * Stream.LAPLACE_VARIANCES.of(fit.settings.seed).wald(1 / size, 1.0) ** -0.5
    custom_sd = columns.at(
        {n: predictor.values[n][:, None] for n in columns.smooth_scales}
    ).custom_sd
    return np.hstack([np.broadcast_to(custom_sd, (count, len(columns.custom))), sds])
