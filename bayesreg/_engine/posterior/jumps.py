"""Sample a posterior with several modes, each in proportion to its mass.

NUTS cannot cross a deep valley, so each mode gets a plan of its own, and the space is divided
into cells, one around each. A chain alternates two Metropolis moves, both exact:

- a NUTS transition under its cell's plan, rejected if it leaves the cell;
- a jump to the like point of another cell, accepted by the ratio of the densities.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np

from ..._util.errors import listed
from ..._util.types import Array, Values
from .convergence import MIN_ESS, mixing
from .kernel import Block, Chain, tuning
from .nuts import Sampler, joined
from .route import Plan

_PILOT = 50  # transitions that measure a mode's centre, width and mass


class _Visit(NamedTuple):
    mode: int  # whose plan the chain is under
    chain: Chain
    block: Block  # of one draw, with the model's own parameters
    inside: bool


class _Cells:
    """A draw belongs to the nearest pre-fit, in its line and in the logs of its scales."""

    def __init__(self, plan: Plan) -> None:
        problem = plan.prefit.problem
        self._statistics, self._sigma = problem.statistics, plan.prefit.rough.sigma
        self._scales = [name for name, prior in problem.joint.learned.items() if not prior.shape()]
        self._intercept = problem.joint.intercept
        self.centres: list[Array] = []

    def place(self, draw: Values) -> Array:
        coef = draw["coef"][0]
        level = self._intercept * draw["intercept"][0] + self._statistics.origin[:-1] @ coef
        line = self._statistics.factor[:, :-1] @ np.append(level, coef) / self._sigma
        return np.concatenate([line, *(np.log(draw[name]) for name in self._scales)])

    def nearest(self, draw: Values) -> int:
        distances = np.sum((self.centres - self.place(draw)) ** 2, axis=1)
        return int(distances.argmin()) if np.isfinite(distances).all() else -1


class _Mode(Sampler):
    """A sampler that stays within one cell."""

    def enter(self, number: int, cells: _Cells) -> None:
        self._number, self._cells = number, cells

    def visit(self, chain: Chain, acceptance: float = 0.0) -> _Visit:
        chain, block = self.kernel(chain, self.variance, acceptance, 1)
        chain = jax.tree.map(np.asarray, chain)
        with np.errstate(all="ignore"):
            finite = all(np.isfinite(part).all() for part in block.parameters.values())
            raw = {
                n: part if finite else np.ones_like(part) for n, part in block.parameters.items()
            }
            draw = self.finish(raw, 1, np.random.default_rng(chain.key))
            inside = finite and (
                not self._cells.centres or self._cells.nearest(draw) == self._number
            )
        statistics = np.append(block.statistics, [[self._number]], axis=1)
        return _Visit(self._number, chain, Block(*block[:2], statistics, draw), inside)

    def at(self, position: Array, key: Array) -> _Visit:
        visit = self.visit(Chain.at(position, key))
        return visit._replace(chain=visit.chain._replace(tuning=tuning(self.step_size)))

    def step(self, now: _Visit, acceptance: float = 0.0) -> _Visit:
        new = self.visit(now.chain, acceptance)
        if new.inside or not now.inside:
            return new
        chain = now.chain._replace(key=new.chain.key, tuning=new.chain.tuning)
        statistics = np.append(now.block.statistics[:, :2], new.block.statistics[:, 2:], axis=1)
        return now._replace(chain=chain, block=now.block._replace(statistics=statistics))

    def _advance(self, chain: Chain, acceptance: float, count: int) -> tuple[Chain, Block]:
        now, blocks = self.at(chain.position, chain.key), []
        now = now._replace(chain=now.chain._replace(tuning=chain.tuning))
        for _ in range(count):
            now = self.step(now, acceptance)
            blocks.append(now.block)
        return now.chain, joined(blocks)


def warmed_up(
    plans: list[Plan],
    chains: int,
    random: np.random.Generator,
    tick: Callable[[int], None],
    length: int,
    acceptance: float,
) -> tuple[list[Plan], "Sampler | Jumper"]:
    """The plans of the modes that matter, and a sampler for them."""
    if len(plans) > 1:
        size, cells = len(plans[0].spread), _Cells(plans[0])
        modes = [_Mode(plan, chains, random, lambda count: None) for plan in plans]
        for number, mode in enumerate(modes):
            mode.enter(number, cells)
        centres = [mode.at(np.zeros(size), mode.chains[0].key) for mode in modes]
        # The density at a pre-fit times its width is a rough mass; a pilot run gives a better one.
        rough = [
            np.log(p.spread).sum() - c.chain.potential for p, c in zip(plans, centres, strict=True)
        ]
        kept = np.flatnonzero(np.array(rough) >= np.nanmax(rough) - 50 - 2 * size)
        if len(kept) > 1:
            cells.centres = [cells.place(centres[k].block.parameters) for k in kept]
            jumper = Jumper([modes[k] for k in kept], cells, random, tick, length, acceptance)
            # A mode is passed over if, allowing for error, it has under a thousandth of the mass.
            if (matters := jumper.shares > np.exp(-6.5 - 0.5 * size**0.5)).sum() > 1:
                return [plans[k] for k in kept], jumper
            kept = kept[matters]
        plans = [plans[kept[0] if len(kept) else 0]]
    sampler = Sampler(plans[0], chains, random, tick)
    sampler.warm_up(length, acceptance)
    return plans, sampler


class Jumper:
    def __init__(
        self,
        modes: list[_Mode],
        cells: _Cells,
        random: np.random.Generator,
        tick: Callable[[int], None],
        length: int,
        acceptance: float,
    ) -> None:
        self._modes, self._random, self._tick = modes, random, tick
        self._means, self._sds, masses = [], [], []
        for number, mode in enumerate(modes):
            mode.enter(number, cells)
            mode.warm_up(length, acceptance)
            pilot = mode.draw(_PILOT)
            self._means.append(pilot.position.mean(axis=(0, 1)))
            self._sds.append(np.maximum(pilot.position.std(axis=(0, 1)), 1e-3 * mode.variance**0.5))
            masses.append(pilot.statistics[..., 0].mean() + np.log(self._sds[-1]).sum())
        self.shares = np.exp(masses - np.logaddexp.reduce(masses))  # as if each were Gaussian
        order = np.argsort(-self.shares)
        order = order[self.shares[order] > 1e-3]
        starts = [modes[order[i % len(order)]] for i in range(len(modes[0].chains))]
        self._visits = [m.at(m.chains[i].position, m.chains[i].key) for i, m in enumerate(starts)]
        self._settled = False

    @staticmethod
    def finish(draws: Values, count: int, random: np.random.Generator) -> Values:
        return draws

    def draw(self, count: int) -> Block:
        """As `Sampler.draw`, with the number of the mode as a last statistic."""
        skip, self._settled, chains = _PILOT * (not self._settled), True, []
        for i, now in enumerate(self._visits):
            blocks = []
            for k in range(skip + count):
                now = self._jump(now) if self._random.random() < 0.7 else now
                now = self._modes[now.mode].step(now)
                blocks.append(now.block)
                self._tick(k >= skip)
            self._visits[i] = now
            chains.append(joined(blocks[skip:]))
        return jax.tree.map(lambda *parts: np.stack(parts), *chains)

    def _jump(self, now: _Visit) -> _Visit:
        to = (now.mode + self._random.integers(1, len(self._modes))) % len(self._modes)
        stretch = self._sds[to] / self._sds[now.mode]
        position = self._means[to] + stretch * (now.chain.position - self._means[now.mode])
        new = self._modes[to].at(position, self._random.integers(2**32, size=2, dtype=np.uint32))
        gain = now.chain.potential - new.chain.potential + np.log(stretch).sum()
        return new if new.inside and np.log(self._random.random()) < gain else now

    def verdict(self, draws: Values, mode: Array) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """A sentence on the modes that were drawn, and one if their shares cannot be trusted."""
        within = mode[..., None] == np.arange(len(self._modes))
        shares, visits = (
            within.mean(axis=(0, 1)),
            np.sum(within[:, 1:] > within[:, :-1], axis=(0, 1)),
        )
        large = np.maximum(shares, self.shares) >= 0.01
        if large.sum() < 2:
            return (), ()
        note = (
            f"The posterior has {large.sum()} modes, which hold "
            f"{' and '.join(f'{share:.0%}' for share in sorted(shares[large], reverse=True))} of "
            "the draws. Means and intervals blend them, and the MAP shows only one."
        )
        if np.all((visits >= 10)[large] & (mixing(within * 1.0).ess >= MIN_ESS)[large]):
            return (note,), ()
        scales = [
            name for name, values in draws.items() if values.ndim == 2 and name != "intercept"
        ]
        return (note,), (
            "The posterior has several modes, and the chains pass between them too seldom to weigh "
            "them. Each explains the data in another way: look for rows far from the rest and for "
            f"columns that nearly repeat each other, or fix one of {listed(scales)}.",
        )
