"""Unconstrained coordinates for the learned hyperparameters, with zero at the initial fit."""

import math
from typing import Any, Self

import jax.numpy as jnp
import numpy as np
from numpyro.distributions import HalfNormal, biject_to, transforms

from ..._core.correlations import Correlations, to_free
from ..._core.hyperparameters import Start, bounds, is_vague
from ..._core.joint import JointModel
from ..._core.tracing import Pytree
from ..._util.types import Array, Numeric, Values
from ..gaussian.spectral import SpectralApproximation

_KNEE = 0.4  # The softplus turns from log to linear at this share of the prior's scale.


class Coordinates(Pytree):
    centre: Values
    mixing: Values  # for some vectors, a matrix that takes out their correlation

    @classmethod
    def of(cls, joint: JointModel, starts: dict[str, Start]) -> tuple[Self, Array]:
        """Return the coordinates, and a guess at the posterior sd of each."""
        centre, sds = {}, []
        for name, prior in joint.learned.items():
            start = starts[name]
            value = np.asarray(start.value, float)
            if isinstance(prior, Correlations):
                centre[name] = to_free(value, np)
            else:
                centre[name], start = cls._placed(prior, value, start)
            sds.append(np.full(centre[name].size, start.spread))
        mixing = {name: starts[name].root for name in centre if starts[name].root is not None}
        return cls(centre, mixing), np.concatenate([[], *sds])

    @staticmethod
    def _placed(prior: Any, value: Array, start: Start) -> tuple[Array, Start]:
        return _unconstrained(value, *bounds(prior)), start

    @staticmethod
    def _bijection(prior: Any) -> Any:
        return biject_to(prior.support)

    @property
    def size(self) -> int:
        return sum(math.prod(jnp.shape(centre)) for centre in self.centre.values())

    def constrain(
        self, joint: JointModel, approximation: Any, position: Numeric
    ) -> tuple[Values, Numeric]:
        """Return every hyperparameter's value, and the log Jacobian."""
        free, values = self._free(joint, approximation, position), joint.fixed
        log_jacobian = sum(jnp.log(jnp.diag(root)).sum() for root in self.mixing.values())
        for name, prior in joint.learned.items():
            transform = self._bijection(prior)
            values[name] = transform(free[name])
            log_jacobian += transform.log_abs_det_jacobian(free[name], values[name]).sum()
        return values, log_jacobian

    def _free(self, joint: JointModel, approximation: Any, position: Numeric) -> Values:
        free, start = {}, 0
        for name, centre in sorted(self.centre.items()):
            step = position[start : (start := start + jnp.size(centre))].reshape(jnp.shape(centre))
            free[name] = centre + (self.mixing[name] @ step if name in self.mixing else step)
        return free


class RatioCoordinates(Coordinates):
    """The ratio parameterisation: s/σ, and σ relative to its best value at that ratio.

    On wide data σ and s trade off along a sharply curved ridge, which this straightens. Its
    Jacobian is 1.
    """

    @classmethod
    def at(
        cls, joint: JointModel, approximation: SpectralApproximation, sigma: float, scale: float
    ) -> Self:
        relative = sigma / np.sqrt(approximation.total_squares(scale / sigma))
        centre = {joint.prior.scale_site: scale / sigma, joint.likelihood.sigma_site: relative}
        return cls({name: np.log(value) for name, value in centre.items()}, {})

    def _free(self, joint: JointModel, approximation: Any, position: Numeric) -> Values:
        free = super()._free(joint, approximation, position)
        sigma, scale = joint.likelihood.sigma_site, joint.prior.scale_site
        free[sigma] += 0.5 * jnp.log(approximation.total_squares(jnp.exp(free[scale])))
        free[scale] += 0.0 if joint.prior.in_sigmas else free[sigma]
        return free


class ProductCoordinates(Coordinates):
    """The product parameterisation, for a scale in units of σ. The data determine their product."""

    def _free(self, joint: JointModel, approximation: Any, position: Numeric) -> Values:
        free, sigma = super()._free(joint, approximation, position), joint.likelihood.sigma_site
        if joint.prior.in_sigmas and {sigma, joint.prior.scale_site} <= free.keys():
            free[joint.prior.scale_site] -= free[sigma] - self.centre[sigma]
        return free


class SoftplusCoordinates(Coordinates):
    """The softplus parameterisation, which is logarithmic for small scales and linear for large.

    On the log scale a half-normal prior has a steep wall, at which NUTS diverges.
    """

    @staticmethod
    def _placed(prior: Any, value: Array, start: Start) -> tuple[Array, Start]:
        if not isinstance(prior, HalfNormal):
            return Coordinates._placed(prior, value, start)
        ratio = value / (_KNEE * np.asarray(prior.scale))
        slope = -np.expm1(-ratio)
        spread = min(float(start.spread * ratio / slope), 0.7 / _KNEE)
        return ratio + np.log(slope), start._replace(spread=spread)

    @staticmethod
    def _bijection(prior: Any) -> Any:
        if not isinstance(prior, HalfNormal):
            return Coordinates._bijection(prior)
        stretch = transforms.AffineTransform(0.0, _KNEE * prior.scale)
        return transforms.ComposeTransform([transforms.SoftplusTransform(), stretch])


class InnovationCoordinates(SoftplusCoordinates):
    """For AR(1) errors, the sd of the innovations in place of the marginal σ.

    The data fix that sd even where ρ is near 1 and σ is hardly known. Its Jacobian is 1.
    """

    gap: Numeric  # the usual number of steps between two rows

    @classmethod
    def where_useful(
        cls, joint: JointModel, plain: SoftplusCoordinates, gap: float
    ) -> SoftplusCoordinates:
        vague = is_vague(joint.learned.get(joint.likelihood.sigma_site))
        learned = joint.likelihood.correlation_site in joint.learned
        return cls(plain.centre, plain.mixing, gap) if vague and learned else plain

    def _free(self, joint: JointModel, approximation: Any, position: Numeric) -> Values:
        free = super()._free(joint, approximation, position)
        site = joint.likelihood.correlation_site
        rho = self._bijection(joint.learned[site])(jnp.stack([free[site], self.centre[site]]))
        now, at_centre = jnp.log1p(-((rho**2) ** self.gap)) / 2
        free[joint.likelihood.sigma_site] += at_centre - now
        return free


def _unconstrained(value: Array, lower: float, upper: float) -> Array:
    """Invert NumPyro's `biject_to`, after moving the value inside the bounds if need be.

    `biject_to(…).inv` would compile each of its operations, and slow a process's first fit.
    """
    if lower == -np.inf:
        return value
    if upper == np.inf:
        return np.log(np.maximum(value - lower, 0.01 * lower))
    share = (value - lower) / (upper - lower)
    # A correlation may be very near 1.
    if upper != 1 or not np.all((share > 1e-9) & (share < 1 - 1e-9)):
        share = np.clip(share, 0.01 if lower else 1e-300, 0.99)
    return np.log(share / (1 - share))
