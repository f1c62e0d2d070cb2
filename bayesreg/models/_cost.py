"""A warning at the start of a fit that will take minutes, which says what would be quicker.

Each part is in seconds for a default run on one core. The constants are measured, and good to a
factor of about three.
"""

from .._core.prior import NonSmoothPrior
from .._core.problem import Problem
from .._data.statistics.by_series import BySeries
from .._engine.mcmc.run import Foresee, Settings
from .._engine.route import Approximation, Data, Method, Route, choose_route
from .._util.errors import warn
from .._util.threads import cores

_LONG = 120.0  # seconds


def warn_if_long(problem: Problem, settings: Settings) -> Foresee | None:
    """Warn now, or else return a function that warns if the warm-up shows a slower pace."""
    every_row, problem = problem.data._rows, problem.main_part.keeping_constrained()
    route, (rank, shrunk) = choose_route(problem), problem.reduced.X.shape
    length = settings.chains * (settings.draws + problem.prior.warmup) / 4600
    length /= min(cores(), settings.chains)
    prior, noise, groups = (
        length * seconds(problem, route) for seconds in (_of_prior, _of_noise, _of_groups)
    )
    total = prior + noise + groups + 3e-10 * rank**2 * shrunk  # The last is for one factorisation.
    savings = {
        "Ridge without positive" if len(problem.columns.constrained) else "Ridge": prior,
        "fewer rows or columns" if problem.kind.linked else "plain NormalNoise()": noise,
        "fewer random effects": groups,
    }
    remedy = "Ridge(penalty=…).map() gives a point estimate far sooner."
    if quicker := [option for option, saved in savings.items() if saved > total / 4]:
        remedy = f"It would be far quicker with {' and '.join(quicker)}."

    def foresee(seconds: float) -> None:
        if seconds < _LONG:
            return
        time = f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"
        warn(
            f"On {every_row:,} rows and {len(problem.names):,} columns this fit may take "
            f"{time} or so. {remedy}"
        )

    foresee(total)
    return foresee if total < _LONG else None


def _of_prior(problem: Problem, route: Route) -> float:
    rank, shrunk = problem.reduced.X.shape
    if not route.one_scale:  # Every step factorises a matrix.
        return 6e-6 * rank**2 * shrunk
    if route.method is Method.SCALE_MIXTURE:
        return 2e-7 * (rank + 100) * rank * shrunk
    per_entry = 2e-5 if route.in_step else 1e-4
    moves = isinstance(problem.prior, NonSmoothPrior) or len(problem.columns.constrained)
    return per_entry * rank * shrunk if moves else 0.0


def _of_noise(problem: Problem, route: Route) -> float:
    rows, columns = problem.data._rows, len(problem.names)
    if route.method is Method.ROW_SPACE:
        columns += rows - len(problem.columns.shrunk)
    # With this many rows for each parameter, a surrogate usually passes its trial.
    if route.tries_surrogate and rows >= 200 * (columns + problem.groups.count):
        return (1.5e-4 + 4e-7 * columns) * rows
    return 6e-5 * rows * columns if route.data is Data.ROWS else 0.0


def _of_groups(problem: Problem, route: Route) -> float:
    """Estimate what random effects and AR(1) errors add. Every step solves their equations."""
    if not (levels := problem.levels) or route.method is Method.EXACT:
        return 0.0
    if route.method is Method.CROSSED:  # A sweep reads each pair of levels that meet.
        return 5 + 4e-5 * problem.data._rows + 2e-3 * len(problem.names) ** 2
    solved = len(problem.reduced.kept) if route.approximation is Approximation.MIXED else 0
    width = levels.crossed + len(problem.reduced.flat) + solved + 2
    effects = problem.groups.count - levels.crossed
    if isinstance(levels, BySeries):  # Each step whitens every pair of rows that did not compress.
        effects = len(levels.pairs.gap)
    # Levels of one size are taken together, unless weights, slopes or nesting set them apart.
    alike = levels.rows.weights is None and all(len(t.effects) == 1 for t in problem.groups.terms)
    if alike and len(levels.chain) == 1 and problem.likelihood.compresses:
        effects = min(effects, 30 * width)
    return 3e-6 * width**2 * (effects + 3 * width) + 1e-4 * width * effects
