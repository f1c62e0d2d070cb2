"""A check for a relation that bends in a way that the model cannot follow."""

from typing import NamedTuple

import numpy as np

from ..._core.findings import Finding
from ..._data.encoding.factor import Factor
from ..._data.formula.expressions import quoted
from ..._data.formula.smooths import LARGEST_SIZE, learned_smooth, smooth_basis
from ..._util.errors import listed
from ..._util.types import Array
from .cases import Cases, Explanation, orthonormal
from .score_test import score_test

_FALSE_ALARMS = 0.003


class _Bend(NamedTuple):
    chance: float
    size: float  # the sum of squares that it explains, over the variance of the noise
    column: str  # This is empty for the fitted values.


def curvature(cases: Cases) -> Explanation | None:
    """Apply score tests for more flexible terms in each number and in the fitted value."""
    if any(finding.code in ("curvature", "basis") for finding in cases.found):
        return None
    smooths = {f.inputs[0]: f for f in cases.problem.schema.features.factors if f.is_smooth}
    residual, columns = cases.net(cases.residual), dict(cases.numbers)
    bends = []
    for name, x in columns.items():
        if name in smooths:
            richer = _spline(x, 2 * len(smooths[name].parts) + 2)
            bends.append(_Bend(*score_test(cases, residual, richer), name))
        elif len(np.unique(x[:200])) >= 3 or len(np.unique(x)) >= 3:
            ranks, clipped = cases.ranks[name], np.clip(x, *np.quantile(x, [0.01, 0.99]))
            line = (
                np.column_stack([ranks, clipped - clipped.mean()]) if not cases.is_narrow else None
            )
            shapes = (clipped - clipped.mean()) ** 2, ranks**2, ranks**3 - 0.6 * ranks
            chance, size = min(
                score_test(cases, residual, shape[:, None], line) for shape in shapes
            )
            bends.append(_Bend(2.5 * chance, size, name))
    if len(cases.problem.names) > 1 and not cases.problem.family and np.ptp(cases.fitted) > 0:
        # Fitted values that include a group's effect are correlated with the residuals.
        fitted = cases.rows.X @ cases.fit.predictor.values["coef"].mean(axis=0)
        columns[""] = fitted = fitted - fitted.mean() if cases.in_sample else cases.fitted
        if cases.is_narrow or not cases.in_sample:
            square = (
                np.clip(fitted - fitted.mean(), *np.quantile(fitted - fitted.mean(), [0.01, 0.99]))
                ** 2
            )
            bends.append(_Bend(*score_test(cases, residual, square[:, None], fitted[:, None]), ""))

    clear = [bend for bend in bends if bend.chance * len(bends) < _FALSE_ALARMS]
    if not clear:
        return None
    worst = max(clear, key=lambda bend: bend.size * (1.0 if bend.column else 0.7))
    size = 2 * len(smooths[worst.column].parts) + 2 if worst.column in smooths else 10
    curves = orthonormal(cases.weighted(_spline(columns[worst.column], size)))
    leftover = residual - curves @ (residual @ curves)
    also = [
        b.column for b in clear if b.column not in ("", worst.column) and b.column not in smooths
    ]
    also = [
        name
        for name in also
        if score_test(cases, leftover, _spline(columns[name], 4))[0] < _FALSE_ALARMS
    ]
    return Explanation(
        _finding(cases, worst.column, also, smooths.get(worst.column)), leftover, len(curves.T)
    )


def _finding(cases: Cases, column: str, also: list[str], smooth: Factor | None) -> Finding:
    problem = cases.problem
    if smooth:
        k = len(smooth.parts) + 1
        cause = (
            f"The basis of {smooth.name} is too small: with k={k}, the residuals still follow a "
            f"pattern along {column!r}."
        )
        x = cases.numbers[column]
        values = len(np.unique(x % smooth.period if smooth.period else x))
        remedy = f"Raise k, as in k={min(2 * k, values, LARGEST_SIZE)}."
        return Finding("basis", cause, remedy, column)
    if not column:
        positive = problem.training.y.min() > 0 and "(" not in problem.schema.response
        scale = (
            f"Fit log({quoted(problem.schema.response)})" if positive else "Transform the response"
        )
        cause = (
            "The residuals show curvature in the fitted values, so the effects do not simply add."
        )
        return Finding("curvature", cause, f"{scale}, or add interactions such as a:b.")
    names = [column, *also[:3]]
    terms = " + ".join(f"s({quoted(name)})" for name in names)
    remedy = f"Write {terms} in the formula, in place of the present term{'s' * bool(also)}."
    bias = " That can bias the treatment's effect." * bool(problem.treatment)
    cause = f"The residuals show curvature in {listed(names)}.{bias}"
    return Finding("curvature", cause, problem.prior.extending(remedy), column)


def _spline(x: Array, size: int) -> Array:
    """Return a constant and the basis of a smooth, with no more columns than x has values."""
    size = min(size, len(np.unique(x)), LARGEST_SIZE, max(len(x) // 4, 3))
    if size < 3:
        return np.column_stack([np.ones(len(x)), x - x.mean()])
    state = learned_smooth(x, np.ones(len(x)), size, None)
    return np.column_stack(
        [np.ones(len(x)), smooth_basis(x, state["knots"], state["values"], False)]
    )
