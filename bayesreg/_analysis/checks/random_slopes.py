"""A check for a slope that differs between the levels of a random effect."""

import numpy as np
from scipy.special import fdtrc

from ..._core.findings import Finding
from ..._data.encoding.encoding import term_text
from ..._data.encoding.grouping import INTERCEPT
from ..._data.formula.expressions import quoted
from ..._util.types import Array
from .cases import Cases, Explanation

_FALSE_ALARMS = 0.003  # for all slopes together
_MOST_SLOPES = 30


def missing_random_slope(cases: Cases) -> Explanation | None:
    """Apply an F test for slopes that differ between the levels of each grouping."""
    tests = []
    for k, grouping in enumerate(cases.problem.schema.groups):
        level = cases.rows.level[:, k]
        for name, x in list(cases.numbers.items())[:_MOST_SLOPES]:
            if name not in grouping.inputs and INTERCEPT in grouping.effects:
                tests.append((*_slopes(level, x, cases), name, grouping))
    if not tests:
        return None
    chance, leftover, used, name, grouping = min(tests, key=lambda test: test[0])
    if chance * len(tests) >= _FALSE_ALARMS:
        return None
    slopes = [term_text(t) for part in grouping.parts for t in part.slopes._spelled_out()]
    term = f"({' + '.join(['1', *slopes, quoted(name)])} | {term_text(grouping.by)})"
    cause = (
        f"The slope of {name!r} differs between the levels of {grouping.name!r}, so its interval "
        "is too narrow."
    )
    finding = Finding("random slope", cause, f"Write that random effect as {term}.", name)
    return Explanation(finding, leftover, used)


def _slopes(level: Array, x: Array, cases: Cases) -> tuple[float, Array | None, float]:
    """Return the p-value, the residuals about each level's own line, and the parameters fitted."""

    def along(basis: Array, values: Array) -> Array:
        squares = np.bincount(level, basis**2)
        return (
            basis
            * (np.bincount(level, basis * values) / np.where(squares > 0, squares, 1.0))[level]
        )

    ones = cases.weights
    whole = ones * (x - x.mean())
    x, r = whole - along(ones, whole), cases.residual - along(ones, cases.residual)
    squares = np.bincount(level, x**2)
    varies = squares > 1e-10 * (whole @ whole) / len(squares)
    x, levels = x * varies[level], len(np.unique(level))
    slopes, spare = varies.sum() - 1, len(x) - levels - varies.sum()
    if slopes < 2 or spare < 10:
        return 1.0, None, 0.0
    r -= x * (x @ r) / (x @ x)
    leftover = r - (fitted := along(x, r))
    # If the noise is larger where x is extreme, the slopes vary more by chance.
    leverage = x**2 / np.where(varies, squares, 1.0)[level]
    free = np.maximum(1 - leverage - ones**2 / np.bincount(level, ones**2)[level], 0)
    noise = max(leftover @ leftover / spare, leverage @ leftover**2 / (leverage @ free or np.inf))
    ratio = fitted @ fitted / slopes / max(noise, 1e-300)
    return fdtrc(slopes, spare, ratio) if ratio > 1.4 else 1.0, leftover, levels + slopes
