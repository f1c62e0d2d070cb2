"""A check for a slope that differs between the levels of a random effect."""

from collections.abc import Iterator

import numpy as np
from scipy.special import fdtrc

from ..._core.findings import Finding
from ..._core.remedies import Remedy, Terms
from ..._data.encoding.encoding import term_text
from ..._data.encoding.grouping import INTERCEPT, Grouping, Varying
from ..._data.formula.editing import group_text
from ..._util.types import Array
from .cases import Cases, Explanation, Rival
from .working_model import by_level

_FALSE_ALARMS = 0.003  # for all slopes together
_MOST_SLOPES, _MOST_RIVALS = 30, 2


def missing_random_slopes(cases: Cases) -> Iterator[Rival]:
    """Apply an F test for slopes that differ between the levels of each grouping."""
    tests = []
    for k, grouping in enumerate(cases.problem.schema.groups):
        level = cases.rows.level[:, k]
        for name, (_, x) in list(cases.as_modelled.items())[:_MOST_SLOPES]:
            if name not in grouping.inputs and INTERCEPT in grouping.effects:
                tests.append((*_slopes(level, x, cases), name, level, grouping))
    clear = [test for test in tests if test[0] * len(tests) < _FALSE_ALARMS]
    for _, leftover, name, level, grouping in sorted(clear, key=lambda t: t[0])[:_MOST_RIVALS]:
        text, x = cases.as_modelled[name]
        cause = (
            f"The slope of {name!r} differs between the levels of {grouping.name!r}, so its "
            "interval is too narrow."
        )
        advice = "Look at the slope within each level."
        explanation = Explanation(Finding("random slope", cause, advice, name), leftover)
        # Far from zero, the groups' intercepts would be far wider than their prior allows.
        remedies = [_with_slope(grouping, slope, name) for slope in (text, f"center({text})")]
        yield Rival(explanation, remedies, by_level(level, x - x.mean()))


def written_parts(grouping: Grouping) -> tuple[str, ...]:
    """Return the random-effect terms of a grouping as a formula spells them."""
    return tuple(_written(grouping, part) for part in grouping.parts)


def _written(grouping: Grouping, part: Varying, *more: str) -> str:
    slopes = [t for t in part.slopes._spelled_out() if not any(f.indicator for f in t)]
    return group_text(
        grouping.by, [*map(term_text, slopes), *more], part.intercept, part.correlated
    )


def _with_slope(grouping: Grouping, slope: str, column: str) -> Remedy:
    part = next(part for part in grouping.parts if part.intercept)
    change = Terms((_written(grouping, part, slope),), (_written(grouping, part),))
    return Remedy((change,), f"let the slope of {column} vary by {grouping.name}")


def _slopes(level: Array, x: Array, cases: Cases) -> tuple[float, Array | None]:
    """Return the p-value, and the residuals about each level's own line."""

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
        return 1.0, None
    r -= x * (x @ r) / (x @ x)
    leftover = r - (fitted := along(x, r))
    # If the noise is larger where x is extreme, the slopes vary more by chance.
    leverage = x**2 / np.where(varies, squares, 1.0)[level]
    free = np.maximum(1 - leverage - ones**2 / np.bincount(level, ones**2)[level], 0)
    noise = max(leftover @ leftover / spare, leverage @ leftover**2 / (leverage @ free or np.inf))
    ratio = fitted @ fitted / slopes / max(noise, 1e-300)
    return fdtrc(slopes, spare, ratio) if ratio > 1.4 else 1.0, leftover
