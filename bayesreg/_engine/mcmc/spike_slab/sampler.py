"""The sampler for a prior that selects terms: run its chains, judge them, and run on if need be."""

import itertools
import threading

import numpy as np

from ...._core.prior import SelectionPrior
from ...._core.problem import Problem
from ...._util.progress import Progress
from ...._util.threads import parallel_map, slices
from ...._util.types import Array, Values
from ..convergence import MAX_R_HAT, MIN_ESS, Mixing, mixing
from ..run import MOST_THINNING, Run, Settings, thinning_notes
from .add_delete_swap import AddDeleteSwap, Draw, Pace
from .subsets import Subsets

RARE = 0.05
"""A term that is in, or out, less often than this has too few spells for R̂ to mean anything."""

_ROUTE = "moves that add, drop and swap terms, with the coefficients integrated out"
_MOST_MOVES = 10  # for each draw
_HEAVY = 5000  # columns, from which NumPy's loops are long enough for threads to help


def sample_subsets(problem: Problem, settings: Settings, random: np.random.Generator) -> Run:
    reduced, columns = problem.reduced, problem.columns
    subsets = Subsets(reduced, columns.unit, columns.term)
    # Two terms that help only together cannot enter one by one, so some chains start with all.
    roomy = len(columns.unit) <= min(reduced.dof / 2, 100)
    seeds = enumerate(random.spawn(settings.chains))
    chains = [AddDeleteSwap(problem, subsets, own, roomy and k % 2 == 1) for k, own in seeds]
    warmup = problem.prior.warmup if settings.warmup is None else settings.warmup

    with Progress("Sampling", shown=settings.progress) as bar:

        def advance(pace: Pace, count: int, warming: bool = False) -> list[list[Draw]]:
            stop = threading.Event()

            def run(chain: AddDeleteSwap) -> list[Draw]:
                draws: list[Draw] = []
                for part in itertools.takewhile(lambda _: not stop.is_set(), slices(count, 10)):
                    draws += chain.advance(pace, size := len(range(count)[part]), warming)
                    bar.advance(size)
                return draws

            bar.extend(len(chains) * count)
            if len(columns.unit) >= _HEAVY or len(columns.unit) > subsets.count + 100:
                return parallel_map(run, chains, stop=stop)
            return [run(chain) for chain in chains]

        pace = Pace(_MOST_MOVES, [])
        if warmup:
            pace = _tuned(_included(advance(pace, warmup, True), subsets.count))
        kept, thinning = advance(pace, settings.draws), 1
        while True:
            run = _collect(problem, subsets, kept, warmup, random)
            slow = (run.mixing.ess < MIN_ESS).any() or (run.mixing.r_hat > MAX_R_HAT).any()
            if not (settings.automatic and slow and thinning < MOST_THINNING):
                return run._replace(notes=tuple(thinning_notes(thinning)))
            del run
            more = advance(pace, settings.draws * thinning)
            pairs = zip(kept, more, strict=True)
            kept = [(old + new[thinning - 1 :: thinning])[1::2] for old, new in pairs]
            thinning *= 2


def _included(chains: list[list[Draw]], count: int) -> Array:
    """(chain, draw, term)."""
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
    chains: list[list[Draw]],
    warmup: int,
    random: np.random.Generator,
) -> Run:
    joint, prior, columns, reduced = problem.joint, problem.prior, problem.columns, problem.reduced
    assert isinstance(prior, SelectionPrior)
    shape, flat = (len(chains), len(chains[0])), list(itertools.chain(*chains))
    sigma, scale = np.array([draw[-2:] for draw in flat]).T
    coef = np.zeros((len(flat), len(columns.unit)))
    for row, draw in zip(coef, flat, strict=True):
        row[draw.columns] = draw.coef * columns.unit[draw.columns]
    noise = sigma[:, None] * random.standard_normal((len(flat), len(reduced.flat) + 1))
    bias, coef = reduced.complete(coef, noise)
    share, sizes = (
        joint.hyperparameters[prior.share_site],
        np.array([len(draw.terms) for draw in flat]),
    )
    a, b = float(share.concentration1) + sizes, float(share.concentration0) + subsets.count - sizes
    found = {"intercept": bias, "coef": coef, joint.likelihood.sigma_site: sigma}
    found |= {prior.scale_site: scale, prior.share_site: random.beta(a, b)}
    wanted = {"coef", *["intercept"] * joint.intercept, *joint.learned}
    draws: Values = {
        name: np.ascontiguousarray(part).reshape(*shape, *part.shape[1:])
        for name, part in found.items()
        if name in wanted
    }
    included = _included(chains, subsets.count)
    parts = [
        _of_coef(problem, part, included) if name == "coef" else mixing(part[..., None])
        for name, part in draws.items()
    ]
    return Run(draws, {}, Mixing(*map(np.concatenate, zip(*parts, strict=True))), _ROUTE, warmup)


def _of_coef(problem: Problem, coef: Array, included: Array) -> Mixing:
    """The worse of each coefficient's and its term's; NaN for a term that is seldom in."""
    columns, share = problem.columns, included.mean(axis=(0, 1))
    ess, r_hat = np.full((2, columns.count), np.nan)
    judged = np.r_[problem.reduced.flat, columns.shrunk[share[columns.term] >= RARE]]
    ess[judged], r_hat[judged] = mixing(coef[..., judged])
    unsure = np.abs(share - 0.5)[columns.term] <= 0.5 - RARE
    at, own = columns.shrunk[unsure], mixing(1.0 * included[..., columns.term[unsure]])
    ess[at], r_hat[at] = np.fmin(ess[at], own.ess), np.fmax(r_hat[at], own.r_hat)
    return Mixing(ess, r_hat)
