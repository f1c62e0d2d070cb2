"""The lasso and the elastic net on very wide data, as scale mixtures of Gaussians.

A Laplace prior is a Gaussian whose variance is exponential (Park and Casella, 2008). Given those
variances θ can be integrated out, so NUTS moves σ and s alone, as it does for ridge. Exact draws of
θ (Bhattacharya et al., 2016) and then of the variances complete a transition.
"""

from collections.abc import Callable

import jax
import numpy as np

from ..._core.prior import NonSmoothPrior
from ..._util import streams
from ..._util.types import Array, Numeric
from ..gaussian.approximation import padded
from ..targets.densities import SCALE
from ..targets.planning import Plan
from .kernel import Chain, Transitions
from .nuts import Chains, joined


class ScaleMixtureChains(Chains):
    """Chains whose `latent` holds the variances of t, where θ = s·unit·t."""

    def __init__(
        self, plan: Plan, chains: int, random: np.random.Generator, tick: Callable[[int], None]
    ) -> None:
        super().__init__(plan, chains, random, tick)
        fit, problem = plan.initial_fit, plan.initial_fit.problem
        assert isinstance(problem.prior, NonSmoothPrior)
        self._joint, self._rates = problem.joint, problem.prior.rates
        self._unit, self._y = problem.columns.unit, problem.reduced.y
        self._X = np.ascontiguousarray(problem.reduced.X * self._unit)
        z = random.standard_normal((chains, len(self._unit)))
        starts = fit.spectral.draws(np.array(fit.estimate.scale), np.array(fit.estimate.sigma), z)
        self.chains = [
            chain._replace(latent=variances(t, *self._rates, random))
            for chain, t in zip(self.chains, starts / self._unit / fit.estimate.scale, strict=True)
        ]
        self._pace = 1

    def _advance(self, chain: Chain, acceptance: float, count: int) -> tuple[Chain, Transitions]:
        records = []
        for _ in range(count):
            chain, record = self._transition(chain, acceptance)
            records.append(record)
        return chain, joined(records)

    def _transition(self, chain: Chain, acceptance: float) -> tuple[Chain, Transitions]:
        sds = np.sqrt(chain.latent)
        A = self._X * sds
        squares, axes = np.linalg.eigh(A @ A.T)
        squares, y = np.maximum(squares, 0.0), self._y @ axes
        spectrum = padded(np.c_[np.sqrt(squares), y], self.plan.target.latent.shape[1]).T

        # The density has changed, so the chain starts anew and its first record is only that start.
        start = Chain.at(chain.position, chain.key, spectrum)._replace(tuning=chain.tuning)
        chain, record = self.kernel(start, self.variance, acceptance, 2)
        record = jax.tree.map(lambda part: part[1:], record)
        scale = record.parameters.pop(SCALE)
        sigma = self._joint.likelihood.sigma(self._joint.fixed | record.parameters)

        random, ratio = streams.of_chain(chain.key), sigma / scale
        w = random.standard_normal(len(sds))
        residual = y / scale - (A @ w) @ axes - ratio * random.standard_normal(len(y))
        t = sds * (w + (axes @ (residual / (squares + ratio**2))) @ A)
        record.parameters["coef"] = (scale * self._unit * t)[None]
        return chain._replace(latent=variances(t, *self._rates, random)), record


def variances(t: Array, l1: Numeric, l2: Numeric, random: np.random.Generator) -> Array:
    """Draw the Gaussian variance of each t, under the prior p(t) ∝ exp(−l1·|t| − l2·t²/2).

    The precision that replaces the l1 term is inverse Gaussian. It is drawn by the method of
    Michael, Schucany and Haas (1976), in a form that keeps its digits where NumPy's `wald` may not.
    """
    size, shift = np.abs(t) / l1, (random.standard_normal(len(t)) / l1) ** 2 / 2
    larger = size + shift + np.sqrt(shift * (shift + 2 * size))
    drawn = np.where(random.random(len(t)) * (larger + size) < larger, larger, size**2 / larger)
    return drawn / (1 + l2 * drawn)
