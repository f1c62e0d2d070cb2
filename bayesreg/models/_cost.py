"""Say at the start that a fit will take minutes, and what would be quicker."""

from .._core.hyper import is_learned
from .._core.prior import Kinked
from .._core.problem import Problem
from .._engine.posterior.sample import Settings
from .._util.errors import warn
from .._util.threads import cores

_LONG = 120.0  # seconds


def warn_if_long(problem: Problem, settings: Settings) -> None:
    prior, noise, factorising = _seconds(problem)
    length = settings.chains * (settings.draws + problem.prior.warmup) / 4600
    prior, noise = (part * length / min(cores(), settings.chains) for part in (prior, noise))
    if (total := prior + noise + factorising) < _LONG:
        return
    quicker = [
        option
        for option, saved in (("Ridge", prior), ("plain NormalNoise()", noise))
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


def _seconds(problem: Problem) -> tuple[float, float, float]:
    """What the prior and the noise each add to a default run on one core, and what any fit takes.

    The constants are measured, and good to a factor of about three.
    """
    rank, shrunk = problem.reduced.X.shape
    prior = noise = 0.0
    if any(is_learned(given) and given.shape() for given in problem.prior.given.values()):
        prior = 6e-6 * rank**2 * shrunk  # a scale for each coefficient
    elif isinstance(problem.prior, Kinked):
        prior = 1.5e-4 * rank * shrunk
    if not problem.likelihood.compresses:
        noise = 6e-5 * problem.data._rows * len(problem.names)
    return prior, noise, 3e-10 * rank**2 * shrunk
