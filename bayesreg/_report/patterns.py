"""Words for a set of correlated predictors, and for its principal components."""

import numpy as np

from .._analysis.fit import Fit
from .._analysis.summaries.collinearity import CollinearSet, Component
from .._analysis.summaries.importance import column_sds
from .._display.labels import term_name
from .._util.types import Array
from .units import joined, rough

_FEW_COLUMNS = 4


def pattern_name(fit: Fit, collinear: CollinearSet, pattern: Component) -> str:
    """Name a pattern by the change in each of a few columns, or by those that it moves most."""
    if len(collinear.columns) <= _FEW_COLUMNS:
        steps = pattern.loadings * column_sds(fit)[collinear.columns]
        kept = np.abs(pattern.loadings) > 0.01 * np.abs(pattern.loadings).max()
        changes = [
            f"{rough(abs(step), 2)} {'more' if step > 0 else 'less'} {_name(fit, j)}"
            for j, step in zip(collinear.columns[kept], steps[kept], strict=True)
        ]
        return joined(changes)
    strong = np.abs(pattern.loadings) > 0.5 * np.abs(pattern.loadings).max()
    up, down = (
        _column_names(fit, collinear.columns[at], np.abs(pattern.loadings[at]))
        for at in (strong & (pattern.loadings > 0), strong & (pattern.loadings < 0))
    )
    moves = " with ".join([f"higher {up}"] * bool(up) + [f"lower {down}"] * bool(down))
    return f"{moves}, by a typical amount"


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
