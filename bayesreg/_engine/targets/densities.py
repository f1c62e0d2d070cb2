"""The densities that NUTS samples. Each is the model's own function after an exact change.

A position is one flat vector: the learned hyperparameters, then any reparameterised coefficients.
"""

from abc import ABC, abstractmethod
from dataclasses import field, replace
from typing import Any, ClassVar, Self

import jax
import jax.numpy as jnp
import numpy as np

from ..._core.columns import shrinkage_of
from ..._core.joint import JointModel
from ..._core.tracing import Pytree
from ..._data.rows import Rows
from ..._util.types import Array, Numeric, Values
from ..gaussian.approximation import GaussianApproximation
from ..gaussian.elimination.one_grouping import Roots
from ..gaussian.equations import MixedModelEquations
from ..gaussian.spectral import SpectralApproximation
from .coordinates import Coordinates

SCALE = "(scale)"  # A collapsed target records the approximation's scale under this name.


class Target(Pytree, ABC):
    """A density on unconstrained coordinates, with the map from them to the model's parameters."""

    joint: JointModel
    coordinates: Coordinates
    approximation: GaussianApproximation
    unit: Numeric  # the unit of the shrunk coefficients' sds, or None if the prior is not Gaussian

    latent: Numeric = field(default=None, kw_only=True)  # Gibbs steps move this, and NUTS does not.

    sweeps: ClassVar[bool] = False  # Those steps are made by `sweep`, inside the compiled kernel.

    @abstractmethod
    def log_density(self, position: Numeric) -> Numeric: ...

    @abstractmethod
    def parameters(self, position: Numeric, key: Any) -> Values:
        """Return the draw to keep for this position."""

    @property
    def fusable(self) -> bool:
        """Whether XLA can emit it as one function, which excludes factorisations and scatters."""
        return not self.approximation.factorises

    @property
    def largest(self) -> int:
        """The size of its largest array."""
        return max(map(np.size, jax.tree.leaves(self)))

    @property
    def is_small(self) -> bool:
        """Whether XLA can fuse it, and would otherwise spend more time scheduling than running."""
        return self.fusable and self.largest <= 64**2

    def rounded(self) -> "Target":
        """Return the density that leapfrog steps follow, which may be a quicker, rounded one."""
        return self

    def at_latent(self, latent: Numeric) -> Self:
        return replace(self, latent=latent)

    def sweep(self, position: Numeric, key: Any) -> Numeric:
        raise NotImplementedError

    def scale(self, values: Values) -> Numeric:
        """Return the approximation's scale, read from the function if its prior is Gaussian."""
        if self.unit is None:
            return self.joint.scales(values)[1]
        sds = shrinkage_of(self.joint.prior_sites(values)["coef"]["fn"]).scale / self.unit
        return sds if self.approximation.by_column else sds[0]

    def _hyperparameters(self, position: Numeric) -> tuple[Values, Numeric]:
        return self.coordinates.constrain(self.joint, self.approximation, position)

    def _learned(self, values: Values) -> Values:
        return {name: values[name] for name in self.joint.learned}


class Collapsed(Target):
    """A Gaussian prior on compressed data. θ is integrated out, and only hyperparameters remain."""

    dof: Numeric

    def log_density(self, position: Numeric) -> Numeric:
        values, log_jacobian = self._hyperparameters(position)
        sites, sigma = self.joint.prior_sites(values), self.joint.likelihood.sigma(values)
        log_prior = sum(sites[n]["fn"].log_prob(values[n]).sum() for n in self.joint.learned)
        log_marginal = self._gaussian(values).log_marginal_likelihood(self.scale(values), sigma)
        return log_prior + log_marginal - self.dof * jnp.log(sigma) + log_jacobian

    def _gaussian(self, values: Values) -> GaussianApproximation:
        return self.approximation.at(self.joint, values)

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._hyperparameters(position)
        # One matrix product will draw all the coefficients afterwards.
        if isinstance(self.approximation, SpectralApproximation):
            return self._learned(values) | {SCALE: jnp.asarray(self.scale(values))}
        z = jax.random.normal(key, (self.joint.prior.columns.count,))
        moved = self._gaussian(values).transform(
            self.scale(values), self.joint.likelihood.sigma(values), z
        )
        return self._learned(values) | {"coef": moved.coef}


class ScaleMixture(Collapsed):
    """A scale mixture of Gaussians, given its variances. See `mcmc.scale_mixture`.

    `latent` holds the singular values and the rotated response under those variances.
    """

    approximation: SpectralApproximation

    def _gaussian(self, values: Values) -> GaussianApproximation:
        return replace(self.approximation, singular=self.latent[0], y=self.latent[1])


class KinkCorrection(Pytree):
    """How strongly to apply `NonSmoothPrior.smooth` to each shrunk coefficient.

    That bends the coordinates, which is harmful where the likelihood is much narrower than
    the prior. So it fades as s/σ grows.
    """

    most: Numeric
    column_norm: Numeric

    @classmethod
    def of(cls, variance: Array, column_norm: Array) -> Self:
        """Build it from each coefficient's posterior variance, in units of its prior's scale."""
        return cls(0.2 * np.sqrt(np.clip(variance, 1e-12, 1)), column_norm)

    def strength(self, ratio: Numeric) -> Numeric:
        return 1 / (1 / self.most + ratio * self.column_norm)


class Softplus(Pytree):
    """The map θ = w·softplus(t/w), which keeps the `positive` coefficients above zero.

    Its width w is near a coefficient's sd given the others. So it is linear wherever the bound is
    far away, and it keeps the Gaussian approximation's correlations, which exp(t) would bend.
    """

    positive: Numeric
    of_data: Numeric  # the precision given the others is of_data/σ² + of_prior/s²
    of_prior: Numeric

    def __call__(self, t: Numeric, scale: Numeric, sigma: Numeric) -> tuple[Numeric, Numeric]:
        """Return θ, and the log Jacobian."""
        width = 0.7 * jax.lax.rsqrt(self.of_data / sigma**2 + self.of_prior / scale**2)
        bent = jax.nn.softplus(ratio := t / width)
        return jnp.where(self.positive, width * bent, t), jnp.sum(self.positive * (ratio - bent))


class FlatApproximation(Pytree):
    """The Gaussian approximation for the intercept and flat columns, if they must be sampled."""

    reference: Numeric  # Σ reference_i/scale_i² is 1/σ² for the approximating noise
    mean: Numeric
    slope: Numeric
    root: Numeric
    intercept_sd: Numeric
    log_det: Numeric  # the log determinant of `root` and `intercept_sd`
    count: Numeric  # of the parameters, without any padding


class Reparameterised(Target):
    """The function's log joint density at θ = m + Az, plus log|A|. This serves any other model.

    The data is centred. It is either compressed, or else the rows with the flat columns first.
    """

    kink: KinkCorrection | None
    data: Values  # the keywords of the model's function
    flats: FlatApproximation | None
    softplus: Softplus | None = field(default=None, kw_only=True)

    @property
    def fusable(self) -> bool:
        return super().fusable and self.data.keys().isdisjoint(["level", "row_axes"])

    def _unpack(self, position: Numeric) -> tuple[Values, Numeric]:
        values, log_jacobian = self._hyperparameters(position)
        joint, flats, columns = self.joint, self.flats, self.joint.prior.columns
        sigma, scale = joint.likelihood.sigma(values), self.scale(values)
        if flats is not None:
            rows = Rows.from_arguments(None, self.data.get("row_scale"), Z=self.data.get("Z"))
            noise = joint.likelihood.scale(values, rows, jnp)
            sigma = jnp.sum(flats.reference / noise**2) ** -0.5
        ends = self.coordinates.size, len(position) - len(columns.custom) - len(columns.shrunk)
        _, before, z = jnp.split(position, ends)
        coef, log_det = self.approximation.at(joint, values).transform(scale, sigma, z)
        if self.kink is not None:
            custom, size = len(columns.custom), scale * columns.unit
            strength = self.kink.strength(scale / sigma)
            t, log_slope = joint.prior.smooth(coef[custom:] / size, strength)  # type: ignore[attr-defined]
            coef, log_det = jnp.concatenate([coef[:custom], size * t]), log_det + log_slope.sum()
        if self.softplus is not None:
            coef, log_slope = self.softplus(coef, scale, sigma)
            log_det += log_slope
        values["intercept"] = jnp.zeros(())
        if flats is not None:
            z_flat, more, log_slope = self._before(values, sigma, coef, before)
            values, log_det = values | more, log_det + log_slope
            noise = flats.root @ z_flat[int(joint.intercept) :]
            coef = jnp.concatenate([flats.mean - flats.slope @ coef + sigma * noise, coef])
            values["intercept"] += (
                sigma * flats.intercept_sd * z_flat[0] if joint.intercept else 0.0
            )
            log_det += flats.count * jnp.log(sigma) + flats.log_det
        return values | {"coef": coef}, log_det + log_jacobian

    def _before(
        self, values: Values, sigma: Numeric, coef: Numeric, z: Numeric
    ) -> tuple[Numeric, Values, Numeric]:
        """Map the first coordinates to those of `flats`, other sites, and the log Jacobian."""
        return z, {}, 0.0

    def log_density(self, position: Numeric) -> Numeric:
        values, log_jacobian = self._unpack(position)
        return self.joint.log_density(values, self.data) + log_jacobian

    def parameters(self, position: Numeric, key: Any) -> Values:
        values, _ = self._unpack(position)
        intercept = {} if self.flats is None else {"intercept": values["intercept"]}
        return self._learned(values) | intercept | {"coef": values["coef"]}


class WithEffects(Reparameterised):
    """A target with reparameterised coefficients, and the equations of the effects given those."""

    equations: MixedModelEquations
    mean: Numeric  # from which `equations` measures θ

    @property
    def fusable(self) -> bool:
        unknowns = self.equations.crossed + self.equations.flats
        return super().fusable and self.equations.fusable_at(unknowns + 1)

    def _given(self, values: Values, coef: Numeric) -> tuple[MixedModelEquations, Roots]:
        """Return the equations at these coefficients, and each grouping's Λ."""
        equations = self.equations.condition(coef - self.mean).at(values, jnp)
        return equations, self.joint.groups.roots(values, jnp)
