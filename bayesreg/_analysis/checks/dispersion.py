"""A posterior predictive check of overdispersion and underdispersion in counts."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.findings import Finding
from ..._core.problem import Problem
from ..._data.rows import Rows, sample_positions
from ..._engine.mcmc.run import Run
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
    simulated = of(few, rows, few.observations(rows, np.random.default_rng(0)))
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
        cause = f"The counts are overdispersed: they vary {excess.ratio:,.1f} {allowed}"
        return Finding(
            "overdispersion", f"{cause}, so the intervals are too narrow.", family.remedy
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
