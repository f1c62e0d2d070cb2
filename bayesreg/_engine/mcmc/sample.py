"""From a `Problem` to its draws: choose a sampler, run it, and run on if it has not converged."""

import math
import time

import numpy as np

from ..._core.findings import Severity
from ..._core.problem import Problem
from ..._core.refusals import check_learnable
from ..._util.progress import Progress
from ..._util.streams import Stream
from ..._util.types import Array
from ..route import Method, choose_route
from ..targets.structure import structure_of
from .choice import choose_sampler
from .convergence import MAX_R_HAT, MIN_ESS
from .in_parts import together
from .nuts import joined
from .row_space import RowSpace
from .run import MOST_THINNING, Foresee, Run, Settings
from .within_support import check_support


def sample(problem: Problem, settings: Settings, foresee: Foresee | None = None) -> Run:
    """Draw from the posterior. After the warm-up, `foresee` is told the seconds that remain."""
    check_learnable(problem)
    random = Stream.SAMPLER.of(settings.seed)
    # A function that was edited may tie the two parts together.
    if (second := problem.likelihood.second_part(problem)) and structure_of(problem.joint).linear:
        main = _by_its_route(problem.main_part, settings, random, foresee)
        return together(main, _by_its_route(second.problem, settings, random, None), second)
    return _by_its_route(problem, settings, random, foresee)


def _by_its_route(
    problem: Problem, settings: Settings, random: np.random.Generator, foresee: Foresee | None
) -> Run:
    if choose_route(problem).method is not Method.ROW_SPACE:
        return _converged(problem, settings, random, foresee)
    space = RowSpace(problem)
    return space.widened(_converged(space.narrow, settings, random, foresee), random)


def sample_for_rows(problem: Problem, settings: Settings, X: Array) -> tuple[Run, Array]:
    """Draw only what a ridge that `has_row_space` needs to predict X, and give X in those terms."""
    check_learnable(problem)
    random, space = Stream.SAMPLER.of(settings.seed), RowSpace(problem)
    return space.for_rows(_converged(space.narrow, settings, random, None), X, random)


def _converged(
    problem: Problem, settings: Settings, random: np.random.Generator, foresee: Foresee | None
) -> Run:
    with Progress("Sampling", shown=settings.progress) as bar:
        sampler = choose_sampler(problem, settings, random, bar)
        if foresee:
            foresee(sampler.seconds_per_draw * settings.draws)
        began = time.perf_counter()
        records, thinning = sampler.draw(settings.draws), 1
        seconds, run = time.perf_counter() - began, sampler.collect(records)
        while settings.automatic and not run.exact:
            bar.describe("Sampling again with smaller steps")
            if careful := sampler.more_careful(run):
                sampler, records, thinning = careful, careful.draw(settings.draws), 1
            elif _mixes_badly(run) and sampler.can_converge(thinning):
                minutes = math.ceil((MOST_THINNING - thinning) * seconds / 60)
                bar.describe(f"The chains mix slowly, so sampling on for up to {minutes} min")
                bar.extend(settings.chains * thinning * settings.draws)
                # The new draws come in pieces, so that the unthinned run is never held.
                sizes = filter(None, map(len, np.array_split(range(settings.draws), thinning)))
                more = [sampler.thinned(sampler.draw(size * thinning), thinning) for size in sizes]
                records = sampler.thinned(joined([records, *more], axis=1), 2)
                thinning = 2 * thinning
            else:
                break
            del run
            run = sampler.collect(records)
    check_support(problem.joint, run.draws)
    note = f"To mix well, the chains ran {thinning} times as long and kept one draw in {thinning}."
    return run._replace(notes=(*run.notes, note)) if thinning > 1 else run


def _mixes_badly(run: Run) -> bool:
    slow = (run.mixing.ess < MIN_ESS).any() or (run.mixing.r_hat > MAX_R_HAT).any()
    return bool(slow or any(finding.severity is Severity.SAMPLING for finding in run.findings))
