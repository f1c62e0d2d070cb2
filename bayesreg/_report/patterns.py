"""Words for a set of correlated predictors, and for its principal components."""

import numpy as np

from .._analysis.fit import Fit
from .._analysis.summaries.collinearity import CollinearSet, Component
from .._analysis.summaries.importance import column_sds
from .._display.labels import term_name
from .._util.types import Array
from .units import joined, rough

_FEW_COLUMNS = 4


def pattern_steps(fit: Fit, collinear: CollinearSet, pattern: Component) -> str:
    """Give the change in each column that one sd of a pattern brings, if the columns are few."""
    if len(collinear.columns) > _FEW_COLUMNS:
        return pattern_name(fit, collinear, pattern)
    steps = pattern.loadings * column_sds(fit)[collinear.columns]
    kept = np.abs(pattern.loadings) > 0.01 * np.abs(pattern.loadings).max()
    changes = [
        f"{_name(fit, j)} {'up' if step > 0 else 'down'} by {rough(abs(step), 2)}"
        for j, step in zip(collinear.columns[kept], steps[kept], strict=True)
    ]
    return joined(changes)


def pattern_name(fit: Fit, collinear: CollinearSet, pattern: Component) -> str:
    """Name a pattern by the direction of each of a few columns, or by those that it moves most."""
    least = 0.5 if len(collinear.columns) > _FEW_COLUMNS else 0.01
    strong = np.abs(pattern.loadings) > least * np.abs(pattern.loadings).max()
    up, down = (
        _column_names(fit, collinear.columns[at], np.abs(pattern.loadings[at]))
        for at in (strong & (pattern.loadings > 0), strong & (pattern.loadings < 0))
    )
    if down:
        return f"higher {up} with lower {down}, by a typical amount"
    return f"a typical rise in {up}{' together' if strong.sum() > 1 else ''}"


def collinear_name(fit: Fit, collinear: CollinearSet) -> str:
    return _column_names(fit, collinear.columns, np.abs(collinear.patterns[0].loadings))


def _name(fit: Fit, j: int) -> str:
    return term_name(fit, fit.problem.names[j])


def _column_names(fit: Fit, columns: Array, strength: Array) -> str:
    """Name columns as ranges if they lie in a few runs, and otherwise by the strongest."""
    runs = np.split(columns, np.flatnonzero(np.diff(columns) > 1) + 1)
    if len(columns) <= _FEW_COLUMNS:
        return joined([_name(fit, j) for j in columns])
    if len(runs) > 4:
        names = [fit.problem.names[j] for j in columns[np.argsort(-strength)]]
        return joined([*(term_name(fit, name) for name in names[:3]), *names[3:]], 3)
    return joined([" … ".join(_name(fit, j) for j in np.unique(run[[0, -1]])) for run in runs])
