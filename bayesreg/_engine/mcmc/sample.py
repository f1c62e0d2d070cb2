"""From a `Problem` to draws: plan, run, look at the diagnostics, and try harder if need be."""

from collections.abc import Iterable

import jax
import numpy as np

from ..._core.prior import Prior, SelectionPrior
from ..._core.problem import Problem
from ..._core.refusals import NoNoiseError, check_learnable
from ..._util.errors import InputError
from ..._util.progress import Progress
from ..._util.types import Array, Values
from ..targets.plans import Finish, Plan, make_plans
from .convergence import MAX_R_HAT, MIN_ESS, ROUGH_R_HAT, Mixing, mixing
from .kernel import MAX_DEPTH, STATISTICS, Transitions
from .multimodal.mode_jumping import ModeJumping, warmed_up
from .nuts import Sampler, joined
from .run import MOST_THINNING, thinning_notes
from .run import Run as Run
from .run import Settings as Settings
from .spike_slab.sampler import sample_subsets


def side_by_side(draws: Values) -> Array:
    """(chain, draw, parameter)."""
    parts = (part if part.ndim == 3 else part[..., None] for part in draws.values())
    return np.concatenate(list(parts), axis=2)


def sample(problem: Problem, settings: Settings) -> Run:
    check_learnable(problem)
    # Not `default_rng(seed)`: data simulated from that would be the very noise of the draws.
    random = np.random.default_rng([settings.seed, 1])
    if isinstance(problem.prior, SelectionPrior):
        return sample_subsets(problem, settings, random)
    plans = make_plans(problem)
    if not len(plans[0].spread):
        return _collect(plans[0], plans[0].finish, None, 0, settings, random)
    automatic = settings.automatic
    # It is local scales that make NUTS hard to tune, so it needs no care where sweeps move those.
    needs = problem.prior if plans[0].target.latent is None else Prior
    warmup = needs.warmup if settings.warmup is None else settings.warmup
    acceptance, thinning, notes = needs.acceptance, 1, []

    with Progress("Sampling", shown=settings.progress) as bar:
        sampler: Sampler | ModeJumping | None = None
        while True:
            if sampler is None:
                bar.extend(settings.chains * (warmup + 1 + settings.draws))
                plans, sampler = warmed_up(
                    plans, settings.chains, random, bar.advance, warmup, acceptance
                )
                block, thinning = sampler.draw(settings.draws), 1
            run = _collect(plans[0], sampler.finish, block, warmup, settings, random)
            if isinstance(sampler, ModeJumping):
                verdict = sampler.verdict(problem.joint.fixable, run.statistics["mode"])
                run = run._replace(notes=verdict.notes, doubts=run.doubts + verdict.doubts)
                if verdict.ess * MOST_THINNING < MIN_ESS * thinning:  # no longer run would do
                    break
            slow = (run.mixing.ess < MIN_ESS).any() or (run.mixing.r_hat > MAX_R_HAT).any()
            if automatic and run.statistics["diverging"].any() and acceptance < 0.99:
                acceptance = 0.95 if acceptance < 0.9 else 0.98 if acceptance < 0.98 else 0.995
                notes = [
                    "After divergences, sampling began again with a target acceptance of "
                    f"{acceptance}."
                ]
                if len(plans) == 1:
                    plans = make_plans(problem, medians(problem, run.draws), plans[0].initial_fit)
                sampler, warmup = None, 2 * needs.warmup
            elif automatic and (slow or run.doubts) and thinning < MOST_THINNING:
                bar.extend(settings.chains * thinning * settings.draws)
                more = _draw_thinned(sampler, settings.draws, thinning)
                block, thinning = _thin(joined([block, more], axis=1), 2), 2 * thinning
            else:
                break
    return run._replace(notes=(*run.notes, *notes, *thinning_notes(thinning)))


def medians(problem: Problem, draws: Values) -> Values:
    """Of the hyperparameters that were drawn."""
    return {
        n: np.median(draws[n], axis=(0, 1)) for n in draws if n in problem.joint.hyperparameters
    }


def _draw_thinned(sampler: Sampler | ModeJumping, draws: int, thinning: int) -> Transitions:
    """`draws` draws at this thinning, in pieces so that the unthinned run is never held."""
    sizes = [len(part) for part in np.array_split(range(draws), thinning) if len(part)]
    return joined([_thin(sampler.draw(size * thinning), thinning) for size in sizes], axis=1)


def _thin(block: Transitions, factor: int) -> Transitions:
    """Every `factor`-th draw. It is marked as divergent if any draw that it stands for was."""
    kept = jax.tree.map(lambda part: part[:, factor - 1 :: factor].copy(), block)
    column = STATISTICS.index("diverging")
    diverging = block.statistics[..., column].reshape(len(block.statistics), -1, factor)
    kept.statistics[..., column] = diverging.max(axis=2)
    return kept


def _collect(
    plan: Plan,
    finish: Finish,
    block: Transitions | None,
    warmup: int,
    settings: Settings,
    random: np.random.Generator,
) -> Run:
    shape = settings.chains, settings.draws
    count = settings.chains * settings.draws
    raw = {} if block is None else block.parameters
    raw = {name: value.reshape(count, *value.shape[2:]) for name, value in raw.items()}
    draws, joint = finish(raw, count, random), plan.initial_fit.problem.joint
    first = ["intercept"] * joint.intercept + ["coef"]
    first += [n for n in (joint.likelihood.sigma_site, joint.prior.scale_site) if n in draws]
    first += [n for n in joint.groups.scales if n in draws]

    def by_chain(names: Iterable[str]) -> Values:
        # In C order, as a loaded fit has them: the order decides the last bit of a mean.
        return {
            n: np.ascontiguousarray(draws[n]).reshape(*shape, *draws[n].shape[1:]) for n in names
        }

    effects, draws = by_chain(joint.groups.sites), by_chain([*first, *joint.learned])
    statistics = {}
    if block is not None:
        columns = np.moveaxis(block.statistics, -1, 0)
        statistics = dict(zip((*STATISTICS, "mode"), columns, strict=False))
        steps = statistics["n_steps"].astype(int)
        statistics |= {
            "n_steps": steps,
            "diverging": statistics["diverging"] > 0,
            "tree_depth": np.log2(steps).astype(int) + 1,
            "reached_max_treedepth": steps >= 2**MAX_DEPTH - 1,
        }
    finite = all(np.isfinite(part.sum()) for part in draws.values())
    if not finite or np.any(np.abs(statistics.get("lp", 0)) >= 1e300):
        raise InputError(
            "The posterior density overflows: a fixed scale or its prior is many orders of "
            "magnitude from what the data need. Check their units."
        )
    problem = plan.initial_fit.problem
    if joint.likelihood.robust and (sigma := draws.get(joint.likelihood.sigma_site)) is not None:
        spread = (
            np.sqrt(problem.statistics.total_weight / problem.statistics.count)
            * problem.statistics.spread(joint.intercept)[-1]
        )
        if np.median(sigma) < 1e-15 * spread:
            raise NoNoiseError(
                f"The columns fit most values of {problem.schema.response!r} exactly, so under "
                "Student-t noise σ falls to zero, and there is no posterior. Use NormalNoise."
            )
    parts = [mixing(np.atleast_3d(part)) for part in draws.values()]
    together = Mixing(*map(np.concatenate, zip(*parts, strict=True)))
    # Effects that were drawn given the rest mix as well as the rest does.
    doubts = (
        _unmixed(effects, settings.rough) if effects and not joint.likelihood.compresses else ()
    )
    return Run(draws, statistics, together, plan.route, warmup, (), doubts, effects)


def _unmixed(effects: Values, rough: bool) -> tuple[str, ...]:
    least, most = (0, ROUGH_R_HAT) if rough else (MIN_ESS, MAX_R_HAT)
    for site, draws in effects.items():
        ess, r_hat = mixing(draws)
        if (slow := (ess < least) | (r_hat > most)).any():
            return (
                f"The effects ({site}) of {slow.sum():,} level(s) have not mixed (least ESS "
                f"{np.nanmin(ess):.0f}, largest R̂ {np.nanmax(r_hat):.3f}). Raise draws, and look "
                "for small groups whose rows disagree.",
            )
    return ()
