"""Do counts vary as much as their family says? They are held against rows drawn from the fit."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._core.problem import Problem
from ..._engine.mcmc.run import Run
from ..._util.types import Array
from ..predict.linked import Linked, trials_of
from ..predict.predictor import Cases, some_rows

CLEAR = 3.5  # standard errors
_DRAWS, _ROWS = 100, 5000


class Excess(NamedTuple):
    """Of a sum over the rows, beside the same for simulated rows."""

    observed: float
    expected: float
    sds: float

    @property
    def ratio(self) -> float:
        return self.observed / self.expected if self.expected else np.inf


def is_testable(problem: Problem) -> bool:
    """A yes/no response has the variance that its mean gives it, whatever else is true."""
    family, rows = problem.family, problem.rows
    if family is None or rows is None:
        return False
    return not family.bounded or (rows.trials is not None and bool(rows.trials.max() > 1))


def spread(problem: Problem, run: Run) -> Excess:
    """Pearson's χ². A little is added to each variance, lest one rare event decide it."""

    def squares(few: Linked, cases: Cases, y: Array) -> Array:
        eta, m = few.linear_predictor(cases), trials_of(cases)
        variance = few.family.variance(eta, m, few.values)
        return (y - m * few.family.mean(eta)) ** 2 / (variance + 0.25)

    return _excess(problem, run, squares)


def zeros(problem: Problem, run: Run) -> Excess:
    """The share of rows that are zero."""
    return _excess(problem, run, lambda few, cases, y: 1.0 * (y == 0))


def _excess(problem: Problem, run: Run, of: Callable[[Linked, Cases, Array], Array]) -> Excess:
    few, y = Linked(problem.joint, run.draws | run.effects).thinned(_DRAWS), problem.training("")[1]
    which = some_rows(len(y), _ROWS)
    cases = Cases.training(problem, "").take(which)
    copies = np.ones(len(which)) if cases.rows.counts is None else cases.rows.counts
    observed = of(few, cases, y[which, None]).mean(axis=1)
    simulated = of(few, cases, few.observations(cases, np.random.default_rng(0)))
    error = np.sqrt(copies @ simulated.var(axis=1)) / copies.sum()
    observed, expected = (np.average(v, weights=copies) for v in (observed, simulated.mean(axis=1)))
    return Excess(observed, expected, (observed - expected) / error if error else 0.0)


def misdispersed(problem: Problem, run: Run) -> str | None:
    """Clear means beyond chance and also large."""
    if not (problem.family and is_testable(problem)) or run.draws["coef"].shape[1] < 20:
        return None
    found, name = spread(problem, run), problem.family.name
    if found.ratio > 1.3 and found.sds > CLEAR:
        return (
            f"The counts are overdispersed: they vary {found.ratio:,.1f} times as much as "
            f"family={name!r} allows, so the intervals are too narrow. {problem.family.remedy}"
        )
    if found.ratio < 0.4 and found.sds < -CLEAR:
        return (
            f"The counts are underdispersed: they vary {found.ratio:.2g} times as much as "
            f"family={name!r} allows, so the intervals are too wide. Use family='gaussian'"
            + ", or 'binomial' with trials if they have a ceiling" * (not problem.family.bounded)
            + "."
        )
    return None
