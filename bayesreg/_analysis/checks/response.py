"""Checks of how the response was recorded: ties at a limit, excess zeros, and a raw exposure."""

import numpy as np

from ..._core.findings import Finding, Severity
from ..._data.formula.expressions import quoted
from ..predict.transform import transform_of
from . import dispersion
from .cases import Cases, Explanation


def ties_at_a_limit(cases: Cases) -> Explanation | None:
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
    for side, end, word in ((-1, 0, "smallest"), (1, -1, "largest")):
        tied, beside = counts[end], (counts[1:6] if side < 0 else counts[-6:-1]).max()
        if tied >= max(0.03 * counts.sum(), 3 * beside, beside + 5 * np.sqrt(beside)):
            cause = (
                f"{tied / counts.sum():.0%} of the cases have {name} at exactly {values[end]:.6g}, "
                f"its {word} value. That looks like a {'floor' if side < 0 else 'ceiling'}, which "
                "biases the slopes towards zero."
            )
            remedy = (
                f"If the true values lie beyond it, give censored= a column that is {side} in "
                "those rows, and 0 in the others."
            )
            if transform is None:
                remedy += " First add the response to the table as a column."
            if not problem.likelihood.compresses or problem.training.row_cov:
                remedy += " That needs NormalNoise and independent rows."
            if values[0] == 0 and side < 0:
                whole = not np.any(values % 1)
                remedy += (
                    " If they are counts, use family='negative_binomial'."
                    if whole
                    else " If zero means none, fit whether it is zero with family='binomial', and "
                    "the other values apart."
                )
            finding = Finding("ties", cause, problem.prior.extending(remedy))
            return Explanation(finding, explains_everything=tied >= 0.1 * counts.sum())
    return None


def exposure_without_log(cases: Cases) -> Explanation | None:
    finding = dispersion.raw_exposure(cases.problem, cases.fit.run, "raw exposure")
    return finding and Explanation(finding, explains_everything=True)


def excess_zeros(cases: Cases) -> Explanation | None:
    fit = cases.fit
    if not dispersion.is_testable(fit.problem) or fit.diagnostics._texts(Severity.MISFIT):
        return None
    zeros = dispersion.zeros(fit.problem, fit.run)
    if (
        cases.found
        or zeros.sds <= dispersion.CLEAR
        or zeros.observed <= 1.1 * zeros.expected + 0.01
    ):
        return None
    response = fit.problem.schema.response
    cause = (
        f"{zeros.observed:.0%} of the rows are zero, where the fit expects {zeros.expected:.0%}."
    )
    remedy = (
        f"Use a hurdle model: fit 'I({quoted(response)} > 0) ~ …' with family='binomial', and then "
        "the positive counts separately."
    )
    return Explanation(Finding("zeros", cause, remedy))
