"""Propose the scales from a Student-t that is fitted to their posterior, and accept by Metropolis.

No proposal depends on the last, so all are evaluated together. The warm-up fits the Student-t by
importance sampling, and if the weights stay uneven NUTS is used instead.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import softmax

from ...._core.problem import Problem
from ...._util.types import Array
from ...targets.planning import Plan, Planning
from ...targets.structure import structure_of
from ..hamiltonian import collected
from ..run import Run, Sampler, Settings
from .marginal import MarginalOfScales

_DF = 5  # Heavy tails keep the weights bounded.
_ROUNDS, _TRIALS = 4, 500
_LEAST_EFFICIENCY = 0.6
_WELL_KNOWN = 0.1  # With a wider posterior, log σ may fall so far that the normal equations fail.


class Proposed(NamedTuple):
    """Positions, with the log of their posterior density over that of the proposal."""

    positions: Array
    log_weights: Array


class IndependenceSampler(Sampler):
    """Its records are the positions, from which everything else is drawn exactly."""

    def __init__(
        self, plan: Plan, planning: Planning, settings: Settings, random: np.random.Generator
    ) -> None:
        self._plan, self._settings, self._random = plan, settings, random
        self._marginal = MarginalOfScales(planning)
        starts = [planning.starts[name] for name in planning.problem.joint.learned]
        self._centre = np.sqrt([start.value for start in starts])
        self._root = np.diag(self._centre * [0.75 * start.spread for start in starts])

    @classmethod
    def if_efficient(
        cls, problem: Problem, plan: Plan, settings: Settings, random: np.random.Generator
    ) -> Self | None:
        structure = structure_of(problem.joint)
        planning = Planning(problem, structure, plan.initial_fit, problem.joint.fixed, plan.route)
        sigma_site = problem.likelihood.sigma_site
        is_loose = (
            sigma_site in problem.joint.learned and planning.starts[sigma_site].spread > _WELL_KNOWN
        )
        if planning.equations.by_qr or is_loose:
            return None
        sampler = cls(plan, planning, settings, random)
        try:
            return sampler if sampler._warm_up() >= _LEAST_EFFICIENCY else None
        except np.linalg.LinAlgError:  # A few trials had all the weight.
            return None

    def _warm_up(self) -> float:
        """Fit the proposal, start the chains, and return the last trial's ESS for each draw."""
        for remaining in reversed(range(_ROUNDS)):
            trial = self._proposed(_TRIALS)
            if not np.isfinite(trial.log_weights.max()):
                return 0.0
            weights = softmax(trial.log_weights)
            if remaining:
                self._centre = weights @ trial.positions
                apart = trial.positions - self._centre
                self._root = np.linalg.cholesky(apart.T * weights @ apart)
        at = self._random.choice(_TRIALS, self._settings.chains, p=weights)
        self._state = Proposed(*(part[at] for part in trial))
        return 1 / np.sum(weights**2) / _TRIALS

    def _proposed(self, count: int) -> Proposed:
        z = self._random.standard_normal((count, len(self._centre)))
        z /= np.sqrt(self._random.chisquare(_DF, (count, 1)) / _DF)
        positions = self._centre + z @ self._root.T
        log_weights = (_DF + z.shape[1]) / 2 * np.log1p((z**2).sum(axis=1) / _DF)
        is_inside = np.all(positions > 0, axis=1)
        log_weights[is_inside] += self._marginal.log_density(positions[is_inside])
        return Proposed(positions, np.where(is_inside, log_weights, -np.inf))

    def draw(self, count: int) -> Array:
        chains = self._settings.chains
        new = self._proposed(count * chains)
        positions, log_weights = map(np.concatenate, zip(self._state, new, strict=True))
        slack = self._random.exponential(size=(count, chains))
        held, path = np.arange(chains), np.empty((chains, count), int)
        for k, offered in enumerate(np.arange(chains, len(positions)).reshape(count, chains)):
            is_taken = log_weights[offered] + slack[k] > log_weights[held]
            path[:, k] = held = np.where(is_taken, offered, held)
        self._state = Proposed(positions[held], log_weights[held])
        return positions[path]

    def collect(self, records: Array) -> Run:
        draws = self._marginal.draws(np.vstack(list(records)), self._random)
        run = collected(self._plan, draws, {}, _ROUNDS * _TRIALS // len(records), self._settings)
        return run._replace(route=self._plan.route.description_if_independent)
