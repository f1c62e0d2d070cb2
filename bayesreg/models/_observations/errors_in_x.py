"""Gaussian noise, where some predictors were measured with known Gaussian errors."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import wraps
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist

from ..._core.correlations import pairs
from ..._core.hyperparameters import HyperparameterDisplay, is_learned
from ..._core.observation import factor
from ..._core.true_predictors import (
    CORRELATION,
    MEAN,
    SD,
    Measurements,
    TruePredictors,
    Vector,
    dot,
)
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._data.x_sigma import X_SIGMA
from ..._util.types import Array, Numeric, Values
from .location_scale import NormalErrors


class ErrorsInX(NormalErrors):
    """The true predictors are integrated out, which leaves p(measured x)·p(y | measured x).

    Both factors are Gaussian. The variance of the second depends on θ, so `values` must hold that
    as "coef". Rows without `x_sigma` have exact predictors, and so have plain Gaussian noise.
    """

    true_predictors: TruePredictors | None = None

    name, columns = "errors in x", (X_SIGMA,)
    gaussian = False

    @property
    def needs_newton(self) -> bool:
        return False

    @property
    def keywords(self) -> set[str]:
        return super().keywords - {"row_axes"} | {"predictors"}

    def around(self, function: Callable[..., None]) -> Callable[..., None]:
        @wraps(function)
        def passing_on_predictors(X: Numeric, y: Numeric = None, **arguments: Any) -> None:
            with numpyro.handlers.trace() as sites:
                function(X, y, **arguments, predictors=lambda: (X, sites["coef"]["value"]))

        return passing_on_predictors

    def declare(
        self, mean: Numeric, noise: Values, y: Numeric, row_axes: Any = None, **arguments: Any
    ) -> None:
        X, coef = arguments.pop("predictors")()
        values, truth, sds = noise | {"coef": coef}, self.true_predictors, arguments.get(X_SIGMA)
        if truth and sds is not None:
            given = Measurements(values, sds, jnp)
            residuals = jnp.stack(given.residuals(truth.departures(values, X)))
            density = dist.Normal(0.0, jnp.sqrt(jnp.stack(given.variances))).log_prob(residuals)
            factor("x", arguments.get("counts", 1.0) * density)
            mean = mean + truth.shift(values, X, sds, jnp)
        super().declare(mean, values, y, **arguments)

    def shift(self, values: Values, rows: Rows) -> Numeric:
        if not (self.true_predictors and X_SIGMA in rows.columns):
            return 0.0
        return self.true_predictors.shift(values, rows.X, rows.columns[X_SIGMA])

    def scale(self, values: Values, rows: Rows, xp: Any = np) -> Numeric:
        scale = super().scale(values, rows, xp)
        if rows.conditional or not (self.true_predictors and X_SIGMA in rows.columns):
            return scale
        return xp.sqrt(scale**2 + self.true_predictors.variance(values, rows.columns[X_SIGMA], xp))

    def for_sampling(self) -> "ErrorsInX":
        return _Kernel(self.hyperparameters, self.true_predictors)

    def guess(self, sigma: float, rows: Rows) -> Values:
        population = self.true_predictors.estimates(rows) if self.true_predictors else {}
        learned = {n: v for n, v in population.items() if is_learned(self.hyperparameters[n])}
        return super().guess(sigma, rows) | learned

    def on_columns(self, origin: Array, order: Array | slice = slice(None)) -> Self:
        assert self.true_predictors
        return replace(self, true_predictors=self.true_predictors.on_columns(origin, order))

    def condition(self, values: Values) -> Self:
        return replace(super().condition(values), true_predictors=self.true_predictors)

    def notes(self, rows: Rows | None) -> list[str]:
        return ["The coefficients are those of the true predictors, without their errors."]

    def displays(self, schema: Schema) -> dict[str, HyperparameterDisplay]:
        assert self.true_predictors
        names, count = list(schema.x_sigma), len(self.true_predictors.basis) + 1
        given = count > 1  # whether there are exact predictors
        shown = {
            MEAN: HyperparameterDisplay(
                "Normal(0, 10 sds of its column), about the mean of that column"
                + (", for a constant and the orthonormalised other predictors" if given else ""),
                "true_mean_term",
                [f"{name}, {k}" for name in names for k in range(count)],
                subject="the coefficients of the true predictors' means",
                prior_in_words="vague Gaussian priors",
            ),
            SD: HyperparameterDisplay(
                "LogNormal, with a log sd of 1 about its estimate from the measurements",
                "true_predictor",
                names,
                "true sd",
                subject=f"the {'residual ' if given else ''}standard deviation of a true predictor",
                prior_in_words="a log-normal prior, with scale 1 about its estimate",
            ),
            CORRELATION: HyperparameterDisplay(
                "uniform on correlation matrices",
                "true_pair",
                [f"{names[j]}, {names[i]}" for i, j in pairs(len(names))],
                "true corr",
                subject="the correlation matrix of the true predictors",
                prior_in_words="a uniform prior",
            ),
        }
        return super().displays(schema) | shown

    def statement(self, mean: str, schema: Schema) -> str:
        return (
            f"{super().statement(mean, schema)}, at the true {' and '.join(schema.x_sigma)}, where "
            "measured ~ Normal(true, x_sigma) and true ~ Normal(true_mean, true_sd)"
        )


class _Kernel(ErrorsInX):
    """The same density up to a constant, with no square root and far fewer logarithms."""

    def declare(
        self, mean: Numeric, noise: Values, y: Numeric, row_axes: Any = None, **arguments: Any
    ) -> None:
        (X, coef), truth = arguments["predictors"](), self.true_predictors
        assert truth
        given, slopes = Measurements(noise, arguments[X_SIGMA], jnp), truth.slopes({"coef": coef})
        departures, counts = truth.departures(noise, X), arguments["counts"]
        variance = (noise["sigma"] * arguments.get("row_scale", 1.0)) ** 2
        variance += noise.get("scatter", 0.0) ** 2 + given.covariance(slopes, slopes)
        residual = y - mean - arguments.get("offset", 0.0) - given.shift(slopes, departures)

        residuals = [residual, *given.residuals(departures)]
        variances, precisions = [variance, *given.variances], [1 / variance, *given.precisions]
        # The logarithms get their gradient from the precisions, which are known already.
        held = jax.lax.stop_gradient
        squares = dot([r**2 for r in residuals], precisions)
        squares += dot([v - held(v) for v in variances], held(precisions))
        factor("y", -(jnp.sum(counts * squares) + _log_determinant(held(variances), counts)) / 2)


def _log_determinant(variances: Vector, counts: Numeric) -> Numeric:
    """Return the sum of their logs. If `counts` only marks the rows, four share one logarithm."""
    firsts = [variance[0] for variance in variances]  # Ratios to these cannot overflow.
    ratios = math.prod(v * (1 / first) for v, first in zip(variances, firsts, strict=True))
    if counts.dtype == bool:
        logs = jnp.log(math.prod(jnp.where(counts, ratios, 1.0).reshape(4, -1)))
    else:
        logs = counts * jnp.log(ratios)
    return logs.sum() + counts.sum() * sum(map(jnp.log, firsts))
