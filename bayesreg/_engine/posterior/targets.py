"""The densities that NUTS samples. Each is the model of `model.py` after an exact change.

A position is one flat vector: the learned hyperparameters, then any transported coefficients.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from numpyro.distributions import biject_to
from numpyro.infer.util import log_density

from ..._util.types import Numeric, Values
from ...model import Spec, regression, sample_coefficients, sample_hyperparameters
from ...models.noise import noise_scale
from ..gaussian.spectral import Transported


def _log_joint(model: Callable[..., Any], values: Values, **arguments: Any) -> Numeric:
    return log_density(model, (), arguments, values)[0]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Coordinates:
    """Unconstrained coordinates for the learned hyperparameters, with zero at the pre-fit."""

    centre: Values
    mixing: Values  # for some vectors, a matrix that takes out their correlation
    tied: bool = field(default=False, metadata={"static": True})

    @property
    def size(self) -> int:
        return sum(math.prod(jnp.shape(centre)) for centre in self.centre.values())

    def constrain(self, spec: Spec, solver: Any, position: Numeric) -> tuple[Values, Numeric]:
        """Every hyperparameter's value, and the log Jacobian."""
        free, start = {}, 0
        for name, centre in sorted(self.centre.items()):
            step = position[start : (start := start + jnp.size(centre))].reshape(jnp.shape(centre))
            free[name] = centre + (self.mixing[name] @ step if name in self.mixing else step)
        if self.tied:
            # On wide data σ and s trade off along a sharply bent ridge. Moving in the ratio s/σ,
            # and in σ relative to its best value at that ratio, straightens it; the Jacobian is 1.
            free["sigma"] += 0.5 * jnp.log(solver.total_squares(jnp.exp(free["prior_scale"])))
            free["prior_scale"] += 0.0 if spec.scale_by_sigma else free["sigma"]
        values, log_jacobian = dict(spec.hyperparameters), 0.0
        for name, prior in spec.learned.items():
            transform = biject_to(prior.support)
            values[name] = transform(free[name])
            log_jacobian += transform.log_abs_det_jacobian(free[name], values[name]).sum()
        return values, log_jacobian


class Smoothing(NamedTuple):
    """How strongly to apply `Prior.smooth` to each penalised coefficient.

    Smoothing bends the coordinates, which is harmful where the likelihood is much narrower than
    the prior. So it fades as s/σ grows.
    """

    most: Numeric
    column_norm: Numeric

    def strength(self, ratio: Numeric) -> Numeric:
        return 1 / (1 / self.most + ratio * self.column_norm)


@dataclass(frozen=True)
class Target:
    spec: Spec
    coordinates: Coordinates
    solver: Any  # Spectral or Dense
    smoothing: Smoothing | None

    def log_density(self, position: Numeric) -> Numeric:
        raise NotImplementedError

    def parameters(self, position: Numeric, key: Any) -> Values:
        """The draw to keep for this position."""
        raise NotImplementedError

    def _hyperparameters(self, position: Numeric) -> tuple[Values, Numeric]:
        return self.coordinates.constrain(self.spec, self.solver, position)

    def _transport(self, values: Values, sigma: Numeric, z: Numeric) -> Transported:
        """The penalised coefficients at z."""
        coef, log_det = self.solver.transport(self.spec, values, sigma, z)
        if self.smoothing is None:
            return Transported(coef, log_det)
        scale = self.spec.common_scale(values) * self.spec.unit[-len(coef) :]
        strength = self.smoothing.strength(self.spec.common_scale(values) / sigma)
        t, log_slope = self.spec.prior.smooth(coef / scale, strength)
        return Transported(scale * t, log_det + jnp.sum(log_slope))

    def _learned(self, values: Values) -> Values:
        return {name: values[name] for name in self.spec.learned}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Marginal(Target):
    """A Gaussian prior on compressed data: θ is integrated out, and only hyperparameters remain."""

    dof: Numeric

    def log_density(self, position: Numeric) -> Numeric:
        values, log_jacobian = self._hyperparameters(position)
        sigma = values["sigma"]
        log_prior = _log_joint(sample_hyperparameters, values, spec=self.spec)
        log_evidence = self.solver.log_evidence(self.spec, values, sigma)
        return log_prior + log_evidence - self.dof * jnp.log(sigma) + log_jacobian

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._hyperparameters(position)
        if not self.spec.prior.local:  # one matrix product afterwards draws all the coefficients
            return self._learned(values)
        z = jax.random.normal(key, self.spec.unit.shape)
        coef = self.solver.transport(self.spec, values, values["sigma"], z).coef
        return self._learned(values) | {"coef": coef}


def _prior(spec: Spec) -> None:
    sample_coefficients(spec, sample_hyperparameters(spec))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Transport(Target):
    """Any other prior on compressed data: NUTS moves in z, where θ = m + Az."""

    dof: Numeric

    def _unpack(self, position: Numeric) -> tuple[Values, Numeric]:
        values, log_jacobian = self._hyperparameters(position)
        sigma = values["sigma"]
        moved = self._transport(values, sigma, position[self.coordinates.size :])
        squares = self.solver.squares(moved.coef)
        log_likelihood = -0.5 * squares / sigma**2 - self.dof * jnp.log(sigma)
        return values | {"coef": moved.coef}, log_likelihood + moved.log_det + log_jacobian

    def log_density(self, position: Numeric) -> Numeric:
        values, rest = self._unpack(position)
        return _log_joint(_prior, values, spec=self.spec) + rest

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        return self._learned(values) | {"coef": values["coef"]}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RowByRow(Target):
    """A likelihood that needs every row: the whole model, with the bias transported too.

    The rows are centred, and the flat-prior columns come first.
    """

    rows: Values
    reference: Numeric  # Σ reference_i/scale_i² is 1/σ² for the stand-in Gaussian noise
    flat_mean: Numeric
    flat_slope: Numeric
    flat_root: Numeric
    bias_sd: Numeric

    def _unpack(self, position: Numeric) -> tuple[Values, Numeric]:
        values, log_jacobian = self._hyperparameters(position)
        scale = noise_scale(values, self.rows["row_scale"], self.rows["Z"], jnp)
        sigma = jnp.sum(self.reference / scale**2) ** -0.5
        flat = len(self.flat_mean) + self.spec.intercept
        z_flat, z = jnp.split(position[self.coordinates.size :], [flat])
        moved = self._transport(values, sigma, z)
        flat_coef = self.flat_mean - self.flat_slope @ moved.coef
        flat_coef += sigma * self.flat_root @ z_flat[int(self.spec.intercept) :]
        values["coef"] = jnp.concatenate([flat_coef, moved.coef])
        values["intercept"] = sigma * self.bias_sd * z_flat[0] if self.spec.intercept else 0.0
        return values, moved.log_det + flat * jnp.log(sigma) + log_jacobian

    def log_density(self, position: Numeric) -> Numeric:
        values, log_jacobian = self._unpack(position)
        return _log_joint(regression, values, spec=self.spec, **self.rows) + log_jacobian

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        return self._learned(values) | {name: values[name] for name in ("intercept", "coef")}
