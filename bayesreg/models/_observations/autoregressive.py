"""Gaussian errors that follow a first-order autoregression in each series.

Two errors of one series have the correlation ρ^|t − t′|, and σ is their marginal sd. With noise
terms that sd is σ·exp(z_i·γ), and the errors divided by their sds follow the autoregression.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import numpyro
import numpyro.distributions as dist
from numpyro.distributions import constraints

from ..._data.rows import Rows
from ..._data.statistics.by_series import correlations, whitening_matrix
from ..._data.timeline import SERIES, TIME, neighbours
from ..._util.types import Array, Numeric, Values
from .location_scale import NormalErrors


class AutoregressiveNormal(dist.Distribution):
    """A multivariate normal whose errors have the sds `scale`.

    Each has the correlation r with the one before it in `order`.
    """

    support = constraints.real_vector
    pytree_data_fields = ("mean_", "scale", "r", "order")

    def __init__(self, mean: Numeric, scale: Numeric, r: Numeric, order: Numeric) -> None:
        self.mean_, self.scale, self.r, self.order = mean, scale, r, order
        super().__init__(event_shape=np.shape(mean), validate_args=False)

    def log_prob(self, value: Numeric, intermediates: Any = None) -> Numeric:
        errors = jnp.asarray((value - self.mean_) / self.scale)[..., self.order]
        given_the_last = dist.Normal(self.r * jnp.roll(errors, 1, -1), jnp.sqrt(1 - self.r**2))
        return (given_the_last.log_prob(errors) - jnp.log(self.scale)).sum(-1)

    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> Numeric:
        def step(before: Numeric, now: tuple[Numeric, Numeric]) -> tuple[Numeric, Numeric]:
            error = now[0] * before + jnp.sqrt(1 - now[0] ** 2) * now[1]
            return error, error

        noise = jax.random.normal(key, self.event_shape + sample_shape)
        errors = jax.lax.scan(step, 0 * noise[0], (self.r, noise))[1][jnp.argsort(self.order)]
        return self.mean_ + self.scale * jnp.moveaxis(errors, 0, -1)


class AutoregressiveErrors(NormalErrors):
    name, correlation_site = "ar1", "rho"
    formula = "Normal({mean}, {scale}), where errors k steps apart have the correlation rho^k"

    @property
    def keywords(self) -> set[str]:
        return super().keywords - {"row_scale", "counts", "row_axes"} | {SERIES, TIME}

    def declare(
        self, mean: Numeric, noise: Values, y: Numeric, row_axes: Any = None, **arguments: Numeric
    ) -> None:
        series, time = arguments[SERIES], arguments[TIME]
        xp: Any = np if isinstance(time, np.ndarray) else jnp
        order = xp.lexsort((time, series))
        gap = xp.append(0, xp.diff(time[order]) * (xp.diff(series[order]) == 0))
        r = correlations(noise["rho"], 1.0 * gap, jnp)
        rows = Rows.from_arguments(y, **arguments)
        scale = self.scale(noise, rows, jnp)
        numpyro.sample("y", AutoregressiveNormal(mean + rows.offset, scale, r, order), obs=y)

    def whitening(self, values: Values, rows: Rows) -> Any:
        previous, gap = neighbours(dict(rows.columns))
        return whitening_matrix(previous, correlations(values["rho"], gap))

    def sample(self, random: np.random.Generator, eta: Array, values: Values, rows: Rows) -> Array:
        """Draw a path for each series. Its scale may grow along the path, as a forecast's does."""
        errors = random.standard_normal(eta.shape)
        scale = np.broadcast_to(self.scale(values, rows), eta.shape)
        if TIME not in rows.columns:
            return eta + scale * errors
        previous = neighbours(dict(rows.columns))[0]
        time, errors = np.ravel(rows.columns[TIME]), scale * errors
        marginal = np.broadcast_to(self.scale(values, Rows(None, Z=rows.Z)), eta.shape)
        for i in np.lexsort([time, np.ravel(rows.columns[SERIES])]):
            if (before := previous[i]) >= 0:
                r = values["rho"] ** (time[i] - time[before]) * marginal[i] / marginal[before]
                fresh = np.sqrt(np.maximum(1 - (r * scale[before] / scale[i]) ** 2, 0))
                errors[i] = r * errors[before] + fresh * errors[i]
        return eta + errors

    def notes(self, rows: Rows | None) -> list[str]:
        sd = "marginal sd at the mean of the noise terms" if self.terms_site else "marginal sd"
        return [f"The errors are AR(1): sigma is their {sd}, and rho their lag-1 correlation."]
