"""A posterior predictive check of overdispersion and underdispersion in counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.findings import Finding
from ..._core.problem import Problem
from ..._data.formula.expressions import quoted
from ..._data.rows import Rows, sample_positions
from ..._engine.mcmc.run import Run
from ..._util import streams
from ..._util.types import Array
from ..predict.predictor import Predictor

CLEAR = 3.5  # standard errors
_DRAWS, _ROWS = 100, 5000


class Excess(NamedTuple):
    """A mean over the observed rows, the same for simulated rows, and their difference in sds."""

    observed: float
    expected: float
    sds: float

    @property
    def ratio(self) -> float:
        return self.observed / self.expected if self.expected else np.inf


def is_testable(problem: Problem) -> bool:
    """Return whether dispersion can be tested.

    A binary response's variance is fixed by its mean.
    """
    family, rows = problem.family, problem.rows
    if family is None or rows is None:
        return False
    return not family.bounded or bool(np.max(rows.trials) > 1)


def spread(problem: Problem, run: Run) -> Excess:
    """Compare Pearson's χ².

    A little is added to each variance, so that no rare event decides it.
    """

    def squares(few: Predictor, rows: Rows, y: Array) -> Array:
        eta, columns = few.linear_predictor(rows), rows.against_draws()
        variance = few.model.variance(eta, few.values, columns)
        return (y - few.model.mean(eta, columns)) ** 2 / (variance + 0.25)

    return _excess(problem, run, squares)


def zeros(problem: Problem, run: Run) -> Excess:
    """Compare the share of rows that are zero."""
    return _excess(problem, run, lambda few, rows, y: 1.0 * (y == 0))


def _excess(problem: Problem, run: Run, of: Callable[[Predictor, Rows, Array], Array]) -> Excess:
    few, y = Predictor(problem.joint, run.draws | run.effects).thinned(_DRAWS), problem.training.y
    which = sample_positions(len(y), _ROWS)
    rows = problem.training.marginal().take(which)
    copies = rows.counts
    observed = of(few, rows, y[which, None]).mean(axis=1)
    simulated = of(few, rows, few.observations(rows, streams.fixed()))
    error = np.sqrt(copies @ simulated.var(axis=1)) / copies.sum()
    observed, expected = (np.average(v, weights=copies) for v in (observed, simulated.mean(axis=1)))
    return Excess(observed, expected, (observed - expected) / error if error else 0.0)


def misdispersion(problem: Problem, run: Run) -> Finding | None:
    """Report a dispersion that is both statistically clear and large."""
    family = problem.family
    if not (family and is_testable(problem)) or run.draws["coef"].shape[1] < 20:
        return None
    excess, allowed = spread(problem, run), f"times as much as family={family.name!r} allows"
    if excess.ratio > 1.3 and excess.sds > CLEAR:
        if cause_of_it := raw_exposure(problem, run, "exposure"):
            return cause_of_it
        cause = f"The counts are overdispersed: they vary {excess.ratio:,.1f} {allowed}"
        return Finding(
            "overdispersion", f"{cause}, so the intervals are too narrow.", family.remedy()
        )
    if excess.ratio < 0.4 and excess.sds < -CLEAR:
        cause = f"The counts are underdispersed: they vary {excess.ratio:.2g} {allowed}"
        ceiling = ", or 'binomial' with trials if they have a maximum" * (not family.bounded)
        return Finding(
            "underdispersion",
            f"{cause}, so the intervals are too wide.",
            f"Use family='gaussian'{ceiling}.",
        )
    return None


def raw_exposure(problem: Problem, run: Run, code: str) -> Finding | None:
    """Report a positive offset whose logarithm fits the counts far better than it does itself."""
    family, schema = problem.family, problem.schema
    if family is None or family.bounded or not schema.has_offset:
        return None
    rows = problem.training.take(sample_positions(len(problem.training.y), _ROWS))
    if rows.offset.min() <= 0 or not np.ptp(rows.offset) or not rows.y.any():
        return None
    few = Predictor(problem.joint, run.draws | run.effects).thinned(_DRAWS)
    rest = few.mean_linear_predictor(rows) - rows.offset

    def poisson_fit(offset: Array) -> tuple[float, float]:
        """Return the log likelihood with the intercept fitted again, and the dispersion."""
        mean = np.exp(rest + offset - np.max(rest + offset)) + 1e-300
        mean *= (rows.counts @ rows.y) / (rows.counts @ mean)
        squares = np.average((rows.y - mean) ** 2 / (mean + 0.25), weights=rows.counts)
        return rows.counts @ (rows.y * np.log(mean)), squares

    (as_given, _), (with_log, squares) = poisson_fit(rows.offset), poisson_fit(np.log(rows.offset))
    if with_log - as_given < 4 * max(squares, 1.0):
        return None
    names = [f.name for f in schema.offsets] or [schema.row_arguments["offset"] or "exposure"]
    term = names[0] if schema.offsets and schema.offsets[0].computed else quoted(names[0])
    cause = (
        f"The offset {names[0]!r} looks like an exposure: its logarithm fits the counts far better "
        "than it does. An offset is added to the log of the mean, so the coefficients are wrong."
    )
    return Finding(
        code, cause, f"Write offset(log({term})) in the formula, in place of that offset."
    )
