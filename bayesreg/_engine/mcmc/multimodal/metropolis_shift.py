"""Metropolis shifts between the modes of a coefficient that depends on a few rows.

`initialise.rare_columns` finds these modes. NUTS crosses between them a few times in a thousand
draws, or never. The rest of the posterior hardly changes, so a fixed step leads from one to
another.
"""

from typing import Self

import numpy as np

from ...._util import streams
from ...._util.types import Array
from ...initialise.rare_columns import Shift, shifts
from ...initialise.result import InitialFit
from ...targets.planning import Plan
from ..kernel import Chain
from ..nuts import Chains

_LOWEST = -8.0  # A mode matters if its log density is within this of the initial fit's.
_AT_ONCE = 4  # Each transition tries at most this many shifts.


def beyond_shifts(plans: list[Plan]) -> list[Plan]:
    """Drop the plans that differ from the first only in ways that Metropolis shifts reach."""
    first = plans[0].initial_fit
    if len(plans) == 1 or not (candidates := _shifts(first)):
        return plans
    shifted = np.concatenate([shift.rows for shift in candidates])

    def distance(fit: InitialFit) -> float:
        weights = first.problem.noise.working_weights(first.values, rows, first.residual)
        squares = weights * (fit.residual - first.residual) ** 2 / first.estimate.sigma**2
        return np.delete(squares, shifted).sum()

    rows = first.problem.training
    return plans[:1] + [plan for plan in plans[1:] if distance(plan.initial_fit) > 9]


def _shifts(fit: InitialFit) -> list[Shift]:
    if not fit.problem.likelihood.robust or fit.problem.groups:
        return []
    candidates = shifts(fit.problem, fit.values, fit.residual, fit.coef)
    # The prior may make up half.
    return [shift for shift in candidates if shift.gain > 2 * _LOWEST]


class MetropolisShift:
    """Metropolis moves along fixed steps in the position, each of which joins two peaks."""

    def __init__(self, chains: Chains, shifts: list[Shift]) -> None:
        self._chains, self._steps = chains, []
        plan = chains.plan
        size, first = len(plan.sds), plan.target.coordinates.size
        height, centre = self._probe(np.zeros(size))
        probes = (self._probe(1e-4 * np.eye(1, size, k)[0])[1] for k in range(first, size))
        inverse = np.linalg.pinv(np.array([(probe - centre) / 1e-4 for probe in probes]).T, 0)
        for shift in shifts:
            at = 1 + shift.column
            step = np.r_[
                np.zeros(first), shift.intercept * inverse[:, 0] + shift.step * inverse[:, at]
            ]
            step *= shift.step / (self._probe(step)[1] - centre)[at]  # A smoothed kink bends it.
            if self._probe(step)[0] - height > _LOWEST:
                self._steps.append(plan.placed(step))

    @classmethod
    def needed_by(cls, chains: Chains) -> list[Self]:
        """Return a list that holds this move if the posterior has other modes that matter."""
        shifts = _shifts(chains.plan.initial_fit)
        return [move] if shifts and (move := cls(chains, shifts))._steps else []

    def step(self, chain: Chain) -> Chain:
        random = streams.of_chain(chain.key)
        for step in random.permutation(self._steps)[: _AT_ONCE * chain.started]:
            # It goes forward from even multiples of the step and back from odd ones, and so is
            # its own inverse.
            multiple = np.floor(chain.position @ step / (step @ step) + 0.5)
            new, _ = self._chains.evaluate(chain.position + (-1) ** multiple * step, chain.key)
            # Between equal peaks, a move that was always taken would only alternate.
            if random.random() < 0.8 * np.exp(min(chain.potential - new.potential, 0.0)):
                chain = new._replace(key=chain.key, tuning=chain.tuning)
        return chain

    def _probe(self, position: Array) -> tuple[float, Array]:
        """Return the log density at these moving coordinates, with b and θ there."""
        position = self._chains.plan.placed(position)
        chain, record = self._chains.evaluate(position, self._chains.chains[0].key)
        draw = self._chains.finish(record.parameters, 1, streams.fixed())
        return -chain.potential, np.append(draw["intercept"], draw["coef"])
