"""A posterior predictive check of overdispersion and underdispersion under a link."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._core.findings import Finding
from ..._core.problem import Problem
from ..._core.remedies import Argument, Change, Option, Remedy, Response, Terms, row_numbers
from ..._data.encoding.encoding import term_text
from ..._data.formula.editing import offset_text
from ..._data.formula.expressions import quoted
from ..._data.rows import Rows, sample_positions
from ..._engine.mcmc.run import Run
from ..._util import streams
from ..._util.types import Array
from ..predict.predictor import Predictor
from . import zeros
from .table import row_names
from .trial import Trial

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
    """Return whether dispersion can be tested. One trial's class has no variance of its own."""
    kind, rows = problem.kind, problem.rows
    if not kind.linked or rows is None:
        return False
    return not kind.is_categorical or bool(np.max(rows.trials) > 1)


def spread(problem: Problem, run: Run) -> Excess:
    """Compare Pearson's χ².

    A little is added to the variance of a count, so that no rare event decides it.
    """

    def squares(few: Predictor, rows: Rows, y: Array) -> Array:
        eta, columns = few.linear_predictor(rows), rows.against_draws()
        variance = few.model.variance(eta, few.values, columns)
        return (y - few.model.mean(eta, few.values, columns)) ** 2 / (variance + _floor(problem))

    return _excess(problem, run, squares)


def _floor(problem: Problem) -> float:
    return 0.25 if problem.kind.discrete else 1e-300


def share_of_zeros(problem: Problem, run: Run) -> Excess:
    """Compare the share of rows that are zero."""
    return _excess(problem, run, lambda few, rows, y: 1.0 * (y == 0))


def _excess(problem: Problem, run: Run, of: Callable[[Predictor, Rows, Array], Array]) -> Excess:
    few, y = Predictor(problem.joint, run.draws | run.effects).thinned(_DRAWS), problem.training.y
    which = sample_positions(len(y), _ROWS)
    rows = problem.training.marginal().take(which)
    observed = np.average(of(few, rows, y[which, None]).mean(axis=1), weights=rows.counts)
    # A row is simulated about as often as it was counted, so that no few draws decide the mean.
    repeats = np.ceil(rows.counts * min(_ROWS / rows.counts.sum(), 1)).astype(int)
    at = np.repeat(np.arange(len(which)), repeats)
    cases, copies = rows.take(at), (rows.counts / np.maximum(repeats, 1))[at]
    simulated = of(few, cases, few.observations(cases, streams.fixed()))
    variance = simulated.var(axis=1) @ (copies + copies * np.maximum(copies - 1, 0) / few.count)
    error = np.sqrt(variance) / copies.sum()
    expected = float(np.average(simulated.mean(axis=1), weights=copies))
    return Excess(observed, expected, (observed - expected) / error if error else 0.0)


def misdispersion(problem: Problem, run: Run, trial: Trial) -> Finding | None:
    """Report a dispersion that is both statistically clear and large."""
    if not is_testable(problem) or run.draws["coef"].shape[1] < 20:
        return None
    excess, subject = spread(problem, run), f"The {problem.kind.noun}s"
    allowed = f"times as much as family={problem.likelihood.name!r} allows"
    if excess.ratio > 1.3 and excess.sds > CLEAR:
        if cause_of_it := raw_exposure(problem, run, "exposure", trial):
            return cause_of_it
        finding = Finding(
            "overdispersion",
            f"{subject} are overdispersed: they vary {excess.ratio:,.1f} {allowed}, so the "
            "intervals are too narrow.",
            "Look for outliers, and for a predictor or a random effect that is missing.",
        )
        many = zeros.excess(problem, run)  # They would be the cause, or a part of it.
        hurdles = zeros.hurdles(problem, many, trial) if many else ()
        return trial.offer(finding, [*_learned(problem, trial), *hurdles, *_wider(problem, trial)])
    if excess.ratio < 0.4 and excess.sds < -CLEAR:
        ceiling = "If they have a known maximum, use family='binomial' with trials."
        ceiling = ceiling if problem.kind.discrete and problem.kind.has_exposure else ""
        finding = Finding(
            "underdispersion",
            f"{subject} are underdispersed: they vary {excess.ratio:.2g} {allowed}, so the "
            "intervals are too wide.",
            f"Look at a Gaussian fit of each row's rate. {ceiling}".strip(),
        )
        remedies = list(_learned(problem, trial))
        if not problem.schema.has_offset:  # Without the link, an offset would mean something else.
            changes = trial.family("gaussian")
            remedies += [Remedy((change,), "used Gaussian errors", ceiling) for change in changes]
        return trial.offer(finding, remedies)
    return None


def _learned(problem: Problem, trial: Trial) -> Iterator[Remedy]:
    """Yield the remedy of learning whatever the user has fixed of the likelihood."""
    chosen = trial.call.model._chosen() if trial.call.model else {}
    for name in chosen.keys() & problem.likelihood.hyperparameters.keys():
        yield Remedy((Option(name, None),), f"learned the {name} from the data")


def _wider(problem: Problem, trial: Trial) -> Iterator[Remedy]:
    """Yield a likelihood with a heavier tail, or a variance for one that has none to learn."""
    if problem.kind.has_exposure and not problem.kind.discrete:
        name = problem.schema.response
        inner = name if problem.schema.computed_response else quoted(name)
        for family in trial.family("gaussian"):
            changes = Response(f"log({inner})"), family
            yield Remedy(changes, f"fitted the logarithm of {name}", "That has a heavier tail.")
    if not (problem.kind.discrete and problem.likelihood.known):
        return
    if not problem.kind.has_outcomes:
        for family in trial.family("negative_binomial"):
            yield Remedy((family,), "used a negative binomial likelihood")
    elif trial.call.table is not None and not problem.training.has_counts:
        prose = "added a random effect for each row"
        for name in row_names(trial.call, problem.training):
            yield Remedy((Terms((f"(1 | {quoted(name)})",), columns=(name,)),), prose)
        rows = row_numbers(trial.call)
        yield Remedy((rows, Terms((f"(1 | {rows.name})",))), prose)


def raw_exposure(problem: Problem, run: Run, code: str, trial: Trial) -> Finding | None:
    """Report a positive offset whose logarithm fits the response far better than it does itself."""
    schema = problem.schema
    if not (problem.kind.has_exposure and schema.has_offset):
        return None
    rows = problem.training.take(sample_positions(len(problem.training.y), _ROWS))
    if rows.offset.min() <= 0 or not np.ptp(rows.offset) or not rows.y.any():
        return None
    few = Predictor(problem.joint, run.draws | run.effects).thinned(_DRAWS)
    rest = few.mean_linear_predictor(rows) - rows.offset

    def poisson_fit(offset: Array) -> tuple[float, float]:
        """Return the quasi-likelihood with the intercept fitted again, and the dispersion."""
        mean = np.exp(rest + offset - np.max(rest + offset)) + 1e-300
        mean *= (rows.counts @ rows.y) / (rows.counts @ mean)
        squares = np.average((rows.y - mean) ** 2 / (mean + _floor(problem)), weights=rows.counts)
        return rows.counts @ (rows.y * np.log(mean)), squares

    (as_given, _), (with_log, squares) = poisson_fit(rows.offset), poisson_fit(np.log(rows.offset))
    if with_log - as_given < 4 * (max(squares, 1.0) if problem.kind.discrete else squares):
        return None
    names = [f.name for f in schema.offsets] or [schema.row_arguments["offset"] or "exposure"]
    cause = (
        f"The offset {names[0]!r} looks like an exposure: its logarithm fits the "
        f"{problem.kind.noun}s far better than it does. An offset is added to the log of the mean, "
        "so the coefficients are wrong."
    )
    finding = Finding(code, cause, "Give the logarithm of the exposure as the offset.")
    return trial.offer(finding, _logged_offset(problem))


def _logged_offset(problem: Problem) -> Iterator[Remedy]:
    offsets, arguments = problem.schema.offsets, problem.schema.row_arguments
    changes: tuple[Change, ...]
    if len(offsets) == 1 and "offset" not in arguments:
        logged = f"offset(log({term_text(offsets).strip('{}')}))"
        changes = (Terms((logged,), (offset_text(offsets),)),)
    elif not offsets and (column := arguments["offset"]):
        changes = Terms((f"offset(log({quoted(column)}))",)), Argument("offset", None)
    else:
        return
    yield Remedy(changes, "took the logarithm of the exposure as the offset")
