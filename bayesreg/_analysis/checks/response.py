"""Checks of how the response was recorded: ties at a limit, excess zeros, and a raw exposure."""

from collections.abc import Iterator

import numpy as np

from ..._core.findings import Finding, Severity
from ..._core.remedies import Censoring, Option, Remedy
from ..._util.audience import flag
from ..._util.types import Array
from ..predict.transform import transform_of
from . import dispersion, zeros
from .cases import Cases, Explanation

_MANY_TIES = 0.1  # Such a share of ties bends the residuals in every way.


def many_ties(cases: Cases) -> Explanation | None:
    return _ties_at_a_limit(cases, _MANY_TIES)


def some_ties(cases: Cases) -> Explanation | None:
    return _ties_at_a_limit(cases, 0.03)


def _ties_at_a_limit(cases: Cases, least_share: float) -> Explanation | None:
    """Look for far more cases at the least or the greatest value than at the values next to it."""
    problem = cases.problem
    if problem.likelihood.needs_newton:
        return None
    # The codes for censoring describe the column, whose floor is a ceiling of 1/y.
    transform = transform_of(problem.schema)
    name = transform.name if transform else problem.schema.response
    y = transform.inverse(cases.rows.y) if transform else cases.rows.y
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 6:
        return None
    for side, end, word, limit in ((-1, 0, "smallest", "floor"), (1, -1, "largest", "ceiling")):
        tied, beside = counts[end], (counts[1:6] if side < 0 else counts[-6:-1]).max()
        if tied >= max(least_share * counts.sum(), 3 * beside, beside + 5 * np.sqrt(beside)):
            cause = (
                f"{tied / counts.sum():.0%} of the cases have {name} at exactly {values[end]:.6g}, "
                f"its {word} value. That looks like a {limit}, which biases the slopes "
                "towards zero."
            )
            advice = "Look at whether the true values lie beyond it, or were measured at all."
            if transform is None:
                advice += " To censor them, first add the response to the table as a column."
            remedies = _for_ties(name, values, side, transform.is_identity) if transform else ()
            finding = Finding("ties", cause, advice)
            return cases.explained(finding, remedies, explains_everything=least_share >= _MANY_TIES)
    return None


def _for_ties(name: str, values: Array, side: int, untransformed: bool) -> Iterator[Remedy]:
    value = float(values[0 if side < 0 else -1])
    note = "That is right if the true values lie beyond it."
    if value == 0 and side < 0:
        if untransformed and values[:4].tolist() == [0, 1, 2, 3]:
            prose = "used a negative binomial likelihood"
            yield Remedy((Option("family", "negative_binomial"),), prose, "They look like counts.")
        note += (
            " If zero means none, use family=Hurdle('gamma', terms)"
            f"{flag('--family gamma --hurdle-terms F')}."
        )
    prose = f"treated {name} as censored {'below' if side < 0 else 'above'} at {value:.6g}"
    yield Remedy((Censoring(name, value, side),), prose, note)


def exposure_without_log(cases: Cases) -> Explanation | None:
    finding = dispersion.raw_exposure(cases.problem, cases.fit.run, "raw exposure", cases.trial)
    return finding and Explanation(finding, explains_everything=True)


def excess_zeros(cases: Cases) -> Explanation | None:
    """Look at the zeros of a count. They bend its residuals in every way, so this comes early."""
    many = zeros.excess(cases.problem, cases.fit.run)
    return many and Explanation(
        zeros.finding(cases.problem, many, cases.trial), explains_everything=True
    )


def zeros_among_trials(cases: Cases) -> Explanation | None:
    fit = cases.fit
    testable = fit.problem.kind.has_outcomes and dispersion.is_testable(fit.problem)
    if not testable or cases.found or fit.diagnostics._texts(Severity.MISFIT):
        return None
    share = dispersion.share_of_zeros(fit.problem, fit.run)
    if share.sds <= dispersion.CLEAR or share.observed <= 1.1 * share.expected + 0.01:
        return None
    cause = (
        f"{share.observed:.0%} of the rows are zero, where the fit expects {share.expected:.0%}."
    )
    advice = "Look for a predictor that marks the rows in which there can be no success."
    return Explanation(Finding("zeros", cause, advice))
