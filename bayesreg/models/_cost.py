"""A warning at the start of a fit that will take minutes, which says what would be quicker."""

from .._core.hyperparameters import is_learned
from .._core.prior import NonSmoothPrior
from .._core.problem import Problem
from .._engine.mcmc.run import Settings
from .._engine.targets.plans import is_very_wide
from .._util.errors import warn
from .._util.threads import cores

_LONG = 120.0  # seconds


def warn_if_long(problem: Problem, settings: Settings) -> None:
    prior, noise, factorising = _seconds(problem)
    length = settings.chains * (settings.draws + problem.prior.warmup) / 4600
    prior, noise = (part * length / min(cores(), settings.chains) for part in (prior, noise))
    groups = _of_groups(problem) * length / min(cores(), settings.chains)
    if (total := prior + noise + groups + factorising) < _LONG:
        return
    quicker = [
        option
        for option, saved in (
            ("Ridge", prior),
            ("fewer rows or columns" if problem.family else "plain NormalNoise()", noise),
            ("fewer random effects", groups),
        )
        if saved > total / 4
    ]
    remedy = "Ridge(penalty=…).map() gives a point estimate far sooner."
    if quicker:
        remedy = f"It would be far quicker with {' and '.join(quicker)}."
    time = f"{total / 60:.0f} minutes" if total < 7200 else f"{total / 3600:,.0f} hours"
    warn(
        f"On {problem.data._rows:,} rows and {len(problem.names):,} columns this fit may take "
        f"{time} or so. {remedy}"
    )


def _of_groups(problem: Problem) -> float:
    """Estimate the seconds that random effects add. Every step factorises a matrix for them."""
    if not (problem.levels and problem.joint.learned):
        return 0.0
    levels = problem.by_level
    width = levels.crossed + min(len(problem.names), 48) + 2
    effects = problem.groups.count - levels.crossed
    if problem.likelihood.correlation_site and effects:  # Each step whitens all the rows.
        effects = problem.data._rows
    # Levels of one size are taken together, unless weights or slopes set them apart.
    alike = levels.rows.weights is None and all(len(t.effects) == 1 for t in problem.groups.terms)
    effects = min(effects, 30 * width) if alike and problem.likelihood.compresses else effects
    return 3e-6 * width**2 * (effects + 3 * width) + 1e-4 * width * effects


def _seconds(problem: Problem) -> tuple[float, float, float]:
    """Estimate the seconds that the prior and the noise add on one core, and that any fit takes.

    The constants are measured, and good to a factor of about three.
    """
    rank, shrunk = problem.reduced.X.shape
    prior = noise = 0.0
    if any(is_learned(value) and value.shape() for value in problem.prior.hyperparameters.values()):
        prior = 6e-6 * rank**2 * shrunk  # a scale for each coefficient
    elif isinstance(problem.prior, NonSmoothPrior):
        by_gibbs = problem.likelihood.compresses and is_very_wide(problem)
        prior = (2e-7 * (rank + 100) if by_gibbs else 1e-4) * rank * shrunk
    rows, columns = problem.data._rows, len(problem.names)
    if problem.family and problem.family.known and rows >= 200 * (columns + problem.groups.count):
        noise = (1.5e-4 + 4e-7 * columns) * rows  # A surrogate needs one pass for each draw.
    elif not (problem.likelihood.compresses or problem.likelihood.correlation_site):
        noise = 6e-5 * rows * columns
    return prior, noise, 3e-10 * rank**2 * shrunk
