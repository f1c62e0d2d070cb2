"""An importance Markov chain (Andral, Douc and Robert, 2024), which makes a surrogate exact.

Lay the draws of a chain for the surrogate end to end, each as long as its importance weight, and
walk along them in steps of a fixed length. The walk is a Markov chain whose stationary distribution
is the exact posterior. Unlike a Metropolis correction it never feeds back into the surrogate's
chain, so one matrix product gives the weights of hundreds of draws.
"""

from typing import NamedTuple, Self

import jax
import numpy as np

from ..._util.progress import Progress
from ..._util.types import Array, Values
from ..route import Method
from ..targets.planning import Plan
from ..targets.surrogate import Surrogate, are_even
from .hamiltonian import PlanSampler, collected
from .run import Run, Sampler, Settings

_BATCH = 400  # Weights are found for about this many draws at a time, over all chains.


class Weighted(NamedTuple):
    """Records of shape (chain, draw, …), with the log of each draw's importance weight."""

    draws: Values
    statistics: Values
    log_weights: Array


class ResampledSampler(Sampler):
    """Draws from the posterior of the `exact` plan, made by a sampler for its surrogate."""

    def __init__(
        self, inner: PlanSampler, surrogate: Surrogate, exact: Plan, random: np.random.Generator
    ) -> None:
        self._inner, self._surrogate, self._exact, self._random = inner, surrogate, exact, random
        self._chains = inner.settings.chains
        self._ahead = self._batch()
        # The step is the mean weight of a first batch, which is then discarded as warm-up.
        pilot = self._ahead.log_weights
        self.is_reliable = are_even(pilot)
        self._log_step = np.logaddexp.reduce(pilot, axis=None) - np.log(pilot.size)
        self._ahead = jax.tree.map(lambda part: part[:, :0], self._ahead)
        self._place = random.random(self._chains)  # each walk's distance along `_ahead`

    @staticmethod
    def reserve(bar: Progress, surrogate: Surrogate, settings: Settings) -> None:
        """Add to the bar the transitions beyond one for each draw that is asked for."""
        asked = settings.chains * settings.draws
        weighted = asked + asked // 20 + 2 * (_BATCH + settings.chains)
        bar.extend(_thinning(surrogate) * weighted - asked)

    def draw(self, count: int) -> Weighted:
        batches = [self._ahead]
        reach = self._lengths(self._ahead).sum(axis=1)
        while (short := np.max(self._place + count - reach)) > 0:
            batches.append(self._batch(int(1.1 * short) + 5))
            reach += self._lengths(batches[-1]).sum(axis=1)
        ahead = jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *batches)
        ends = np.cumsum(self._lengths(ahead), axis=1)
        places = self._place[:, None] + np.arange(count)
        at = np.array([np.searchsorted(*pair, "right") for pair in zip(ends, places, strict=True)])
        # Only the draws that every chain has passed can be forgotten.
        passed = at[:, -1].min()
        self._place += count - (ends[:, passed - 1] if passed else 0.0)
        self._ahead = jax.tree.map(lambda part: part[:, passed:].copy(), ahead)
        return _taken(ahead, at)

    def thinned(self, records: Weighted, factor: int) -> Weighted:
        at = np.arange(factor - 1, records.log_weights.shape[1], factor)
        return _taken(records, np.tile(at, (self._chains, 1)))

    def collect(self, records: Weighted) -> Run:
        count = records.log_weights.size  # A model may have no coefficient, and so an empty array.
        draws = {n: part.reshape(count, *part.shape[2:]) for n, part in records.draws.items()}
        statistics = dict(records.statistics)
        if statistics:
            statistics["lp"] = statistics["lp"] + records.log_weights
        inner, route = self._inner, self._surrogate.plans[0].route
        run = collected(self._exact, draws, statistics, inner.warmup, inner.settings)
        return run._replace(route=route.description_as_surrogate, notes=inner.notes)

    def more_careful(self, run: Run) -> Self | None:
        inner = self._inner.more_careful(run)
        assert inner is None or isinstance(inner, PlanSampler)
        return type(self)(inner, self._surrogate, self._exact, self._random) if inner else None

    def _batch(self, most: int = _BATCH) -> Weighted:
        count = min(most, _BATCH // self._chains + 1)
        inner, thinning = self._inner, _thinning(self._surrogate)
        records = inner.draw(count * thinning)
        flat, statistics = inner.finished(
            inner.thinned(records, thinning) if thinning > 1 else records
        )
        shape = self._chains, count
        exact = self._surrogate.in_exact_terms(flat)
        draws = {name: part.reshape(*shape, *part.shape[1:]) for name, part in exact.items()}
        return Weighted(draws, statistics, self._surrogate.log_weights(flat).reshape(shape))

    def _lengths(self, records: Weighted) -> Array:
        return np.exp(np.minimum(records.log_weights - self._log_step, 30.0))


def _thinning(surrogate: Surrogate) -> int:
    """Return how many transitions of the surrogate's chain to make for each weighted draw.

    NUTS on a single scale gives only one effective draw in four, and costs far less than a weight.
    """
    plan = surrogate.plans[0]
    return 4 if plan.route.method is Method.COLLAPSED and len(plan.sds) == 1 else 1


def _taken(records: Weighted, at: Array) -> Weighted:
    """Take these draws of each chain. One counts as divergent if any since the last one was."""
    chains = np.arange(len(at))[:, None]
    taken = jax.tree.map(lambda part: part[chains, at], records)
    if records.statistics:
        so_far = np.cumsum(records.statistics["diverging"], axis=1)
        taken.statistics["diverging"] = np.diff(so_far[chains, at], prepend=0) > 0
    return taken
