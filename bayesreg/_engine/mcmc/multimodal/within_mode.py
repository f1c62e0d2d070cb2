"""NUTS within one mode, for a posterior whose space is divided into a cell around each mode."""

from typing import NamedTuple

import jax
import numpy as np

from ...._util import streams
from ...._util.types import Array, Values
from ...targets.planning import Plan
from ..kernel import Chain, Transitions, tuning
from ..nuts import Chains, joined


class Cells:
    """A draw belongs to the nearest centre, in its linear predictor and the logs of its scales."""

    def __init__(self, plan: Plan) -> None:
        problem = plan.initial_fit.problem
        self._statistics, self._sigma = problem.statistics, plan.initial_fit.estimate.sigma
        self._scales = [name for name, prior in problem.joint.learned.items() if not prior.shape()]
        self._intercept = problem.joint.intercept
        self.centres: dict[Chains, Array] = {}

    def places(self, draws: Values) -> Array:
        level = self._intercept * draws["intercept"] + draws["coef"] @ self._statistics.origin[:-1]
        eta = np.column_stack([level, draws["coef"]]) @ self._statistics.factor[:, :-1].T
        return np.column_stack([eta / self._sigma, *(np.log(draws[n]) for n in self._scales)])

    def hold(self, sampler: Chains, draws: Values) -> Array:
        """Return which of these draws are in this sampler's cell."""
        places = self.places(draws)
        distance = {s: np.sum((places - centre) ** 2, axis=1) for s, centre in self.centres.items()}
        inside = distance[sampler] <= np.min(list(distance.values()), axis=0) if distance else True
        return np.asarray(inside & np.isfinite(places).all(axis=1))


class Visit(NamedTuple):
    chain: Chain
    block: Transitions  # its present draw, with the model's own parameters
    inside: bool


class WithinModeNUTS(Chains):
    """NUTS within one cell. It is reversible, so rejecting each step that leaves is exact."""

    cells: Cells

    def at(self, position: Array, key: Array) -> Visit:
        chain, block, inside = self._try(Chain.at(position, key), 0.0, 1)
        return Visit(chain._replace(tuning=tuning(self.step_size)), block, bool(inside[0]))

    def walk(self, now: Visit, count: int, acceptance: float = 0.0) -> tuple[Visit, Transitions]:
        """Take several transitions at a time, and discard those after one that leaves the cell."""
        blocks = []
        while count:
            chain, block, inside = self._try(now.chain, acceptance, min(count, 10))
            entered = np.logical_or.accumulate(np.append(now.inside, inside))
            left = np.flatnonzero(entered[1:] & ~inside)
            taken = int(left[0]) if len(left) else len(inside)
            last = _part(block, taken - 1, taken) if taken else now.block
            blocks.append(_part(block, 0, taken))
            if len(left):  # The chain stays where it was, and records the attempt's statistics.
                statistics = np.c_[last.statistics[:, :2], block.statistics[[taken], 2:]]
                blocks.append(last._replace(statistics=statistics))
                position = last.position[0]
                gradient = last.gradient[0]
                potential = -statistics[0, 0]
                chain = chain._replace(position=position, gradient=gradient, potential=potential)
            now, count = Visit(chain, last, bool(entered[taken])), count - taken - bool(len(left))
        return now, joined(blocks)

    def _try(self, chain: Chain, acceptance: float, count: int) -> tuple[Chain, Transitions, Array]:
        chain, block = self.kernel(chain, self.variance, acceptance, count)
        chain = jax.tree.map(np.asarray, chain)  # arithmetic on JAX's arrays would be in float32
        finite = all(np.isfinite(part).all() for part in block.parameters.values())
        raw = block.parameters if finite else jax.tree.map(np.ones_like, block.parameters)
        with np.errstate(all="ignore"):
            draws = self.finish(raw, count, streams.of_chain(chain.key))
            return chain, block._replace(parameters=draws), finite & self.cells.hold(self, draws)

    def _advance(self, chain: Chain, acceptance: float, count: int) -> tuple[Chain, Transitions]:
        now = self.at(chain.position, chain.key)
        now = now._replace(chain=now.chain._replace(tuning=chain.tuning))
        now, block = self.walk(now, count, acceptance)
        return now.chain, block


def _part(block: Transitions, start: int, stop: int) -> Transitions:
    return jax.tree.map(lambda part: part[start:stop], block)
