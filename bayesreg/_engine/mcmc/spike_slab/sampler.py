"""The sampler for a prior that selects terms, and its convergence diagnostics."""

import itertools
import threading

import numpy as np

from ...._core.prior import SelectionPrior
from ...._core.problem import Problem
from ...._util.progress import Progress
from ...._util.threads import parallel_map, slices
from ...._util.types import Array
from ...route import choose_route
from ..convergence import Mixing, mixing
from ..run import Run, Sampler, Settings, by_chain
from .add_delete_swap import AddDeleteSwap, Draw, Pace
from .subsets import Subsets

RARE = 0.05
"""A term that is included, or excluded, less often than this switches too seldom for R̂ to mean
anything.
"""

_MOST_MOVES = 10  # for each draw
_HEAVY = 5000  # From this many columns, NumPy's loops are long enough for threads to help.


class SpikeSlabSampler(Sampler):
    """Its records are an array of `Draw` objects, since the number of terms varies."""

    def __init__(
        self, problem: Problem, settings: Settings, random: np.random.Generator, bar: Progress
    ) -> None:
        self._problem, self._random, self._bar, columns = problem, random, bar, problem.columns
        self._subsets = subsets = Subsets(problem.reduced, columns.unit, columns.term)
        # Two terms that help only together cannot enter one by one, so some chains start with all.
        roomy = len(columns.unit) <= min(problem.reduced.dof / 2, 100)
        seeds = enumerate(random.spawn(settings.chains))
        self._chains = [
            AddDeleteSwap(problem, subsets, seed, roomy and k % 2 == 1) for k, seed in seeds
        ]
        self._warmup = problem.prior.warmup if settings.warmup is None else settings.warmup
        self._pace = Pace(_MOST_MOVES, [])
        bar.extend(settings.chains * (self._warmup + settings.draws))
        if self._warmup:
            self._pace = _tuned(_included(self.draw(self._warmup, warming=True), subsets.count))

    def draw(self, count: int, warming: bool = False) -> Array:
        stop, width = threading.Event(), len(self._problem.columns.unit)

        def run(chain: AddDeleteSwap) -> Array:
            draws: list[Draw] = []
            for part in itertools.takewhile(lambda _: not stop.is_set(), slices(count, 10)):
                draws += chain.advance(self._pace, size := part.stop - part.start, warming)
                self._bar.advance(size)
            return np.fromiter(draws, object)

        if width >= _HEAVY or width > self._subsets.count + 100:
            return np.stack(parallel_map(run, self._chains, stop=stop))
        return np.stack([run(chain) for chain in self._chains])

    def collect(self, records: Array) -> Run:
        return _collect(self._problem, self._subsets, records, self._warmup, self._random)


def _included(chains: Array, count: int) -> Array:
    """Return the inclusion indicators, as an array of shape (chain, draw, term)."""
    included = np.zeros((len(chains), len(chains[0]), count), bool)
    for c, chain in enumerate(chains):
        for d, draw in enumerate(chain):
            included[c, d, list(draw.terms)] = True
    return included


def _tuned(included: Array) -> Pace:
    share = included[:, included.shape[1] // 4 :].mean(axis=(0, 1))
    settled = share > 0.995
    moves = min(round(share[~settled].sum()) + 3, _MOST_MOVES)
    return Pace(moves, np.flatnonzero(settled).tolist())


def _collect(
    problem: Problem,
    subsets: Subsets,
    chains: Array,
    warmup: int,
    random: np.random.Generator,
) -> Run:
    joint, prior, columns, reduced = problem.joint, problem.prior, problem.columns, problem.reduced
    assert isinstance(prior, SelectionPrior)
    flat = chains.ravel()
    sigma, scale = np.array([draw[-2:] for draw in flat]).T
    coef = np.zeros((len(flat), len(columns.unit)))
    for row, draw in zip(coef, flat, strict=True):
        row[draw.columns] = draw.coef * columns.unit[draw.columns]
    noise = sigma[:, None] * random.standard_normal((len(flat), len(reduced.flat) + 1))
    intercept, coef = reduced.complete(coef, noise)
    share = joint.hyperparameters[prior.share_site]
    sizes = np.array([len(draw.terms) for draw in flat])
    a, b = float(share.concentration1) + sizes, float(share.concentration0) + subsets.count - sizes
    values = {"intercept": intercept, "coef": coef, joint.likelihood.sigma_site: sigma}
    values |= {prior.scale_site: scale, prior.share_site: random.beta(a, b)}
    wanted = {"coef", *joint.learned} | ({"intercept"} if joint.intercept else set())
    draws = by_chain(values, [name for name in values if name in wanted], len(chains))
    included = _included(chains, subsets.count)
    parts = [
        _of_coef(problem, part, included) if name == "coef" else mixing(part[..., None])
        for name, part in draws.items()
    ]
    route = choose_route(problem).description
    return Run(draws, {}, Mixing(*map(np.concatenate, zip(*parts, strict=True))), route, warmup)


def _of_coef(problem: Problem, coef: Array, included: Array) -> Mixing:
    """Get the worse diagnostics of each coefficient and its indicator, or NaN for a rare term."""
    columns, share = problem.columns, included.mean(axis=(0, 1))
    ess, r_hat = np.full((2, columns.count), np.nan)
    judged = np.r_[problem.reduced.flat, columns.shrunk[share[columns.term] >= RARE]]
    ess[judged], r_hat[judged] = mixing(coef[..., judged])
    unsure = np.abs(share - 0.5)[columns.term] <= 0.5 - RARE
    at, indicators = columns.shrunk[unsure], mixing(1.0 * included[..., columns.term[unsure]])
    ess[at], r_hat[at] = np.fmin(ess[at], indicators.ess), np.fmax(r_hat[at], indicators.r_hat)
    return Mixing(ess, r_hat)
