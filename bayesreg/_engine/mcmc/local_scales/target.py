"""The target for a Gaussian prior with a scale for each of many columns, such as the horseshoe.

NUTS needs dozens of gradients to move all those local scales, and a Gibbs sweep costs about five.
So sweeps move them, and fixed-length HMC moves only the few other hyperparameters.
"""

from dataclasses import replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution

from ...._core.prior import RoughEstimate
from ...._core.tracing import static
from ...._linalg import whitened
from ...._util.types import Array, Numeric, Values
from ...gaussian.dense import DenseApproximation
from ...targets.densities import Collapsed
from . import gibbs
from .candidates import candidates

_MOST_SWAPS = 8


class GibbsLocalScales(Collapsed):
    """A target whose `joint` treats the local scales λ as fixed, and which holds their prior.

    The HMC steps condition on u and not on λ, where r·λ = softplus(u + log r), and r·λ is roughly a
    column's signal-to-noise ratio. As the common scale moves, the small scales that the data cannot
    detect move with it, and the large ones stay. Either pure parameterisation would pin it down.
    """

    approximation: DenseApproximation
    local_prior: Distribution
    site: str = static()
    sensitivity: Numeric  # r over the common scale
    swaps: Numeric  # how many to try in each sweep

    sweeps = True

    @classmethod
    def of(cls, target: Collapsed, prior: Distribution, site: str, rough: RoughEstimate) -> Self:
        assert isinstance(target.approximation, DenseApproximation)
        columns = target.approximation.X[:, -len(target.unit) :]
        # The initial fit says how well the data determine each coefficient when the others are
        # free.
        _, left = whitened.moments(columns * rough.scale / rough.sigma, target.approximation.y)
        sensitivity = 3 * np.sqrt(np.maximum(1 / left - 1, 1e-12)) / rough.scale
        swaps = round(_MOST_SWAPS * _share_with_a_twin(columns))
        fields = {"local_prior": prior, "site": site, "sensitivity": sensitivity, "swaps": swaps}
        return cls(**vars(target) | fields).at_latent(np.zeros(len(left)))

    def scale(self, values: Values) -> Numeric:
        held = replace(self, joint=self.joint.condition({self.site: values[self.site]}))
        return Collapsed.scale(held, values)

    def _hyperparameters(self, position: Numeric) -> tuple[Values, Numeric]:
        """Get the hyperparameters with the local scales, whose prior is added to the Jacobian."""
        values, log_jacobian = super()._hyperparameters(position)
        reach = self.joint.scales(values)[1] * self.sensitivity
        signal = self.latent + jnp.log(reach)
        local = jax.nn.softplus(signal) / reach
        log_slope = jax.nn.log_sigmoid(signal) - jnp.log(reach)
        log_jacobian += jnp.sum(self.local_prior.log_prob(local) + log_slope)
        return values | {self.site: local}, log_jacobian

    def _learned(self, values: Values) -> Values:
        return super()._learned(values) | {self.site: values[self.site]}

    def sweep(self, position: Numeric, key: Any) -> Numeric:
        values, _ = self._hyperparameters(position)
        sigma, scale = self.joint.scales(values)
        keys, X, count = jax.random.split(key, 3), self.approximation.X, len(self.latent)

        def variances(local: Numeric) -> Numeric:
            return (self.scale(values | {self.site: local}) / sigma) ** 2

        A = X * self.approximation.sds(self.scale(values)) / sigma
        data = gibbs.MarginalData(
            jnp.eye(len(X)) + A @ A.T, X[:, -count:].T, self.approximation.y / sigma
        )
        data, local = gibbs.swap(
            data, values[self.site], variances, self.local_prior, self.swaps, keys[0]
        )
        offered, log_weights, present = candidates(local, self.local_prior, keys[1])
        chosen = gibbs.choose(data, jax.vmap(variances)(offered).T, log_weights.T, present, keys[2])
        signal = scale * self.sensitivity * offered[chosen, jnp.arange(count)]
        return signal + jnp.log(-jnp.expm1(-signal) / (scale * self.sensitivity))


def _share_with_a_twin(columns: Array) -> float:
    unit = columns / (np.linalg.norm(columns, axis=0) + 1e-50)
    correlation = np.abs(unit[:, :: unit.shape[1] // 100 + 1].T @ unit)
    return float(np.mean(np.sum(correlation > 0.9, axis=1) > 1))
