"""A check of whether a count's zeros need a hurdle, and the terms that one would take."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core.findings import Finding
from ..._core.problem import Problem
from ..._core.remedies import Remedy
from ..._data.design import Design
from ..._data.encoding.assembly import Term
from ..._data.encoding.encoding import term_label, term_text
from ..._data.formula.expressions import quoted
from ..._data.rows import sample_positions
from ..._engine.mcmc.run import Run
from ..._util.errors import InputError
from ..._util.types import Array
from ..predict.predictor import Predictor
from .trial import Trial

_ROWS, _FEWEST = 5000, 10
_CLEAR = 3.5**2  # a likelihood-ratio statistic with one degree of freedom
_LEAST_LOG_ALPHA = -12.0
_FAR = 1e3  # A shift of the log odds by minus this leaves no zeros.
_MOST_COLUMNS = 40  # in a hurdle that is offered


class Zeros(NamedTuple):
    """The share of rows that are zero, and the share that the other counts imply."""

    observed: float
    implied: float
    overdispersed: bool  # whether the counts above zero vary more than a Poisson's


def excess(problem: Problem, run: Run) -> Zeros | None:
    """Return the zeros of a count if there are clearly more than any dispersion would give.

    A negative binomial is fitted along the fit's own linear predictor, and then again with a shift
    in the log odds of a zero (Mullahy 1986). So overdispersion neither passes for excess zeros nor
    hides them.
    """
    if not (problem.kind.discrete and problem.kind.has_exposure):
        return None
    rows = problem.training.take(sample_positions(len(problem.training.y), _ROWS))
    zero, total = rows.y == 0, rows.counts.sum()
    if min(rows.counts @ zero, rows.counts @ (rows.y > 1)) < _FEWEST:
        return None
    eta = Predictor(problem.joint, run.draws | run.effects).mean_linear_predictor(rows)
    model = _ZeroAltered(rows, eta - rows.offset)
    plain, start = model.fitted(np.array([0.0, 1.0, -1.0, 0.0]), held=(3,))
    altered, best = model.fitted(start)
    observed, implied = (
        rows.counts @ zero / total,
        rows.counts @ np.exp(model.log_zero(best)) / total,
    )
    if 2 * total * (altered - plain) <= _CLEAR or observed <= 1.1 * implied + 0.01:
        return None
    return Zeros(observed, implied, _are_overdispersed(rows.take(~zero), eta[~zero]))


def _are_overdispersed(rows: Design, eta: Array) -> bool:
    """Test the counts above zero. The zeros have bent η, so it is first fitted to them alone."""
    narrow = rows.X.shape[1] <= min(len(eta) / 5, _MOST_COLUMNS)
    X = np.column_stack([eta - rows.offset, *([np.asarray(rows.X)] if narrow else [])])
    X, root = X - np.average(X, 0, rows.counts), np.sqrt(rows.counts * rows.y)[:, None]
    columns = np.column_stack([X, np.ones(len(eta)), rows.offset])
    coef = np.linalg.lstsq(root * columns, root[:, 0] * np.log(rows.y))[0]
    level = np.log(np.average(rows.y * np.exp(-rows.offset), weights=rows.counts))
    model = _ZeroAltered(rows, level + X @ coef[:-2])
    poisson, start = model.fitted(np.array([0.0, 1.0, _LEAST_LOG_ALPHA, -_FAR]), held=(2, 3))
    mixed, _ = model.fitted(np.r_[start[:2], -2.0, -_FAR], held=(3,))
    return bool(2 * rows.counts.sum() * (mixed - poisson) > 3.84)


class _ZeroAltered:
    """Its parameters are an intercept, a slope in η, log α, and the shift in a zero's log odds."""

    def __init__(self, rows: Design, eta: Array) -> None:
        self._rows, centre = rows, np.average(eta, weights=rows.counts)
        self._level, self._eta = centre + rows.offset, eta - centre

    def _log_odds(self, parameters: Array) -> Array:
        """Return log(α·μ)."""
        intercept, slope, log_alpha, _ = parameters
        return self._level + intercept + slope * self._eta + log_alpha

    def log_zero(self, parameters: Array) -> Array:
        """Return the log probability of a zero, without the shift."""
        return -np.logaddexp(0, self._log_odds(parameters)) * np.exp(-parameters[2]) - 1e-300

    def _cost(self, parameters: Array) -> float:
        y, size, shift = self._rows.y, np.exp(-parameters[2]), parameters[3]
        log_zero = self.log_zero(parameters)
        above = y * special.log_expit(self._log_odds(parameters)) - special.betaln(
            size, y + (y == 0)
        )
        density = log_zero + np.where(y == 0, shift, above)
        total = np.logaddexp(log_zero + shift, np.log(-np.expm1(log_zero)))
        return -np.average(density - total, weights=self._rows.counts)

    def fitted(self, start: Array, held: tuple[int, ...] = ()) -> tuple[float, Array]:
        """Return the largest mean log likelihood and its parameters, of which some are `held`."""
        from scipy.optimize import minimize

        bounds = [(-20.0, 20.0), (-5.0, 5.0), (_LEAST_LOG_ALPHA, 5.0), (-_FAR, _FAR)]
        for k in held:
            bounds[k] = start[k], start[k]
        best = minimize(self._cost, start, method="L-BFGS-B", bounds=bounds, options={"eps": 1e-6})
        return -best.fun, best.x


def hurdles(problem: Problem, zeros: Zeros, trial: Trial) -> Iterator[Remedy]:
    """Yield the hurdle models for these zeros, with the formula's terms and any exposure."""
    if (model := trial.call.model) is None:
        return
    schema, rows = problem.schema, problem.training
    terms = [hurdle_text(term) for term in _leading_terms(rows)]
    if np.ptp(rows.offset):
        terms += [term_text((factor,)) for factor in schema.offsets]
        terms += [quoted(column) for column in [schema.row_arguments.get("offset")] if column]
    written = " + ".join(dict.fromkeys(terms)) or "1"
    is_poisson = problem.likelihood.known and not zeros.overdispersed
    for family in ("poisson", "negative_binomial")[not is_poisson :]:
        with suppress(InputError):
            yield Remedy(
                (model._with_hurdle(written, family),),
                "used a hurdle model",
                "That fits whether a count is above zero apart from how large it then is.",
            )


def hurdle_text(term: Term) -> str:
    """Write a term of the formula for a hurdle, which takes a spline in place of a smooth."""
    return ":".join(
        f"ns({quoted(f.inputs[0])}, df=3)" if f.is_smooth else term_text((f,)) for f in term
    )


def formula_terms(rows: Design) -> list[tuple[Term, Array]]:
    """Return the formula's terms, each with the positions of its columns."""
    features = rows.schema.features
    term_of = np.array(features.term_of)
    terms = (term for term in features._spelled_out() if not any(f.indicator for f in term))
    return [(term, np.flatnonzero(term_of == term_label(term))) for term in terms]


def _leading_terms(every: Design) -> list[Term]:
    """Return the formula's terms, or of very many those that go with the zeros most."""
    rows = every.take(sample_positions(len(every.y), _ROWS))
    share = np.average(rows.y > 0, weights=rows.counts)
    room = np.clip(rows.counts.sum() * min(share, 1 - share) / 5, 10, _MOST_COLUMNS)
    terms = formula_terms(every)
    if sum(len(at) for _, at in terms) <= room:
        return [term for term, _ in terms]
    residual = rows.counts * ((rows.y > 0) - share)

    def strength(at: Array) -> float:
        X = np.asarray(rows.X[:, at])
        return float(np.max(np.abs(residual @ X) / (X.std(axis=0) + 1e-300), initial=0.0))

    chosen: list[int] = []
    for k in np.argsort([-strength(at) for _, at in terms], kind="stable"):
        if (width := len(terms[k][1])) <= room:
            chosen, room = [*chosen, k], room - width
    return [terms[k][0] for k in sorted(chosen)]


def finding(problem: Problem, zeros: Zeros, trial: Trial) -> Finding:
    cause = (
        f"{zeros.observed:.0%} of the rows are zero, where the counts above zero imply "
        f"{zeros.implied:.0%}. One regression for both can bias the rate ratios."
    )
    advice = "Use family=Hurdle(family, terms), whose terms predict whether a count is above zero."
    return trial.offer(Finding("zeros", cause, advice), hurdles(problem, zeros, trial))
