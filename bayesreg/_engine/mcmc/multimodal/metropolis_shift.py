"""Leaps between the peaks of a coefficient that rests on a few rows (see `mode.rare`).

NUTS crosses between them a few times in a thousand draws, or never. The rest of the posterior
hardly changes from one to the other, so a fixed step in the position leads there.
"""

from collections.abc import Callable

import jax
import numpy as np

from ...._util.types import Array
from ...initialise.initial_fit import InitialFit
from ...initialise.rare_columns import Shift, shifts
from ...targets.plans import Plan
from ..kernel import Chain, Transitions
from ..local_scales.hmc import FixedLengthHMC
from ..nuts import Sampler, joined

_LOWEST = -8.0  # the log density of a peak that matters, from that of the pre-fit
_AT_ONCE = 4  # of more leaps than this, each transition tries a random few


def sampler_for(
    plan: Plan, chains: int, random: np.random.Generator, tick: Callable[[int], None]
) -> Sampler:
    """The one that suits the target, and leaps if there is anywhere to leap to."""
    if plan.target.latent is not None:
        return FixedLengthHMC(plan, chains, random, tick)
    if not (found := _shifts(plan.initial_fit)):
        return Sampler(plan, chains, random, tick)
    sampler = MetropolisShift(plan, chains, random, tick)
    sampler.find_leaps(found)
    return sampler


def beyond_leaps(plans: list[Plan]) -> list[Plan]:
    """Without those that differ from the first only in rows where leaps lead."""
    first = plans[0].initial_fit
    if len(plans) == 1 or not (found := _shifts(first)):
        return plans
    leaping = np.concatenate([shift.rows for shift in found])

    def distance(fit: InitialFit) -> float:
        weights = first.problem.noise.working_weights(first.values, rows, first.residual)
        squares = weights * (fit.residual - first.residual) ** 2 / first.rough.sigma**2
        return np.delete(squares, leaping).sum()

    rows = first.problem.training("")[2]
    return plans[:1] + [plan for plan in plans[1:] if distance(plan.initial_fit) > 9]


def _shifts(fit: InitialFit) -> list[Shift]:
    if not fit.problem.likelihood.robust or fit.problem.groups:
        return []
    found = shifts(fit.problem, fit.values, fit.residual, fit.coef)
    return [shift for shift in found if shift.gain > 2 * _LOWEST]  # the prior may make up half


class MetropolisShift(Sampler):
    """NUTS, with Metropolis moves along the leaps before every transition."""

    _leaps: list[Array]

    def find_leaps(self, found: list[Shift]) -> None:
        """The steps in the position that make those of these shifts that matter."""
        size, first = len(self.variance), self.plan.target.coordinates.size
        height, centre = self._probe(np.zeros(size))
        probes = (self._probe(1e-4 * np.eye(1, size, k)[0])[1] for k in range(first, size))
        inverse = np.linalg.pinv(np.array([(line - centre) / 1e-4 for line in probes]).T, 0)
        self._leaps = []
        for shift in found:
            at = 1 + shift.column
            leap = np.r_[np.zeros(first), shift.bias * inverse[:, 0] + shift.step * inverse[:, at]]
            leap *= shift.step / (self._probe(leap)[1] - centre)[at]  # a smoothed kink bends it
            if self._probe(leap)[0] - height > _LOWEST:
                self._leaps.append(leap)

    def _probe(self, position: Array) -> tuple[float, Array]:
        """The log density; and the bias and the coefficients."""
        chain, block = self._at(position, self.chains[0].key)
        drawn = self.finish(block.parameters, 1, np.random.default_rng(0))
        return -chain.potential, np.append(drawn["intercept"], drawn["coef"])

    def _at(self, position: Array, key: Array) -> tuple[Chain, Transitions]:
        chain, block = self.kernel(Chain.at(position, key), self.variance, 0.0, 1)
        return jax.tree.map(np.asarray, chain), block  # JAX's arrays would turn to float32

    def _advance(self, chain: Chain, acceptance: float, count: int) -> tuple[Chain, Transitions]:
        if not self._leaps:
            return super()._advance(chain, acceptance, count)
        blocks = []
        for _ in range(count):
            chain = jax.tree.map(np.asarray, chain)
            random = np.random.default_rng(chain.key)
            for leap in random.permutation(self._leaps)[: _AT_ONCE * chain.started]:
                # Forward from even multiples of the leap, and back from odd: its own inverse.
                multiple = np.floor(chain.position @ leap / (leap @ leap) + 0.5)
                new, _ = self._at(chain.position + (-1) ** multiple * leap, chain.key)
                # Between equal peaks, a leap that was always taken would only alternate.
                if random.random() < 0.8 * np.exp(min(chain.potential - new.potential, 0.0)):
                    chain = new._replace(key=chain.key, tuning=chain.tuning)
            chain, block = super()._advance(chain, acceptance, 1)
            blocks.append(block)
        return chain, joined(blocks)
