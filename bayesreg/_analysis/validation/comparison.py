"""Fits to the same rows, ranked by how well they predict rows that they have not seen."""

from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np
import pandas as pd

from ..._data.design import Design
from ..._util.errors import InputError, listed, warn
from ..._util.types import Array
from ..fit import Fit
from ..predict.transform import Transform, read_transform, transform_of
from .held_out import LOO, HeldOut, needs_folds, repaired
from .loo import leave_out, unreliable, warn_of_interpolation

# These are tried for a response that the user transformed outside the formula.
_USUAL = ("y", "log(y)", "log10(y)", "log2(y)", "np.log1p(y)", "sqrt(y)", "1 / y")
_COLUMNS = ["rank", "elpd", "se", "p_loo", "elpd_diff", "diff_se", "unreliable_rows", "method"]


def compare(fits: Mapping[Any, Fit]) -> pd.DataFrame:
    designs = {name: fit.problem.training for name, fit in fits.items()}
    transformed = not any(fit.problem.kind.discrete for fit in fits.values())
    jacobians = _jacobians(designs, transformed)
    dense = {name: fit.problem.likelihood.has_density(designs[name]) for name, fit in fits.items()}
    if odd := [name for name in fits if not np.array_equal(dense[name], dense[next(iter(fits))])]:
        raise InputError(
            f"{listed(odd)} and {next(iter(fits))!r} differ in which rows get a probability and "
            "which a density, so their scores cannot be compared. Compare the rmse of their "
            "cross_validate() instead."
        )
    serial = [name for name, fit in fits.items() if fit.problem.schema.timeline]
    if serial:
        warn_of_interpolation(fits[serial[0]])
    left = {name: leave_out(fit) for name, fit in fits.items()}
    bad = {name: unreliable(fits[name], scores) for name, scores in left.items()}
    held = {name: HeldOut(LOO, np.arange(len(bad[name])), left[name]) for name in fits}
    # Folds train on fewer rows, so if one fit needs them, all take the same ones.
    by_folds = any(map(needs_folds, bad.values()))
    if by_folds and 0 < len(serial) < len(fits):
        raise InputError(
            "LOO is unreliable here, and AR(1) errors need other folds than independent ones do. "
            "Give cross_validate() of each fit the same splitter, such as TimeSeriesSplit."
        )
    held |= {n: repaired(fits[n], held[n], by_folds) for n in fits if by_folds or bad[n].any()}
    for name, result in held.items():
        if bad[name].any() or not result.reliable:
            warn(f"For {name!r}, {result.note}{'' if result.reliable else ' Nothing is ranked.'}")

    shared = reduce(np.intersect1d, (result.positions for result in held.values()))
    scores = {n: r.scores.take(np.isin(r.positions, shared)) for n, r in held.items()}
    elpd = {name: scores[name].elpd + (jacobians[name] * dense[name])[shared] for name in fits}
    ranked = sorted(fits, key=lambda name: -scores[name].total(elpd[name])[0])
    table = pd.DataFrame(
        [
            (
                rank,
                *scores[name].total(elpd[name]),
                scores[name].total(left[name].in_sample[shared] - scores[name].elpd)[0],
                *scores[name].total(elpd[name] - elpd[ranked[0]]),
                int(bad[name].sum()),
                held[name].method,
            )
            for rank, name in enumerate(ranked)
        ],
        index=ranked,
        columns=_COLUMNS,
    )
    if all(result.reliable for result in held.values()):
        return table
    unranked = table.iloc[[ranked.index(name) for name in fits]]
    return unranked.assign(rank=np.nan, se=np.nan, diff_se=np.nan)


def _jacobians(designs: dict[Any, Design], transformed: bool) -> dict[Any, Array]:
    """Return what to add to each fit's log densities to make them densities of the same y."""
    first = next(iter(designs.values()))
    counts = [r.counts for r in designs.values()]
    same_rows = all(np.array_equal(counts[0], other) for other in counts)
    values = [rows.y for rows in designs.values()]
    if any(rows.schema.levels for rows in designs.values()):  # Levels have only their order.
        values = [np.unique(y, return_inverse=True)[1] for y in values]
    if same_rows and all(np.array_equal(values[0], y) for y in values):
        return {name: np.zeros(len(first.y)) for name in designs}
    # Each fit's own column may be the y of which all the responses are transforms.
    for source in designs.values() if same_rows and transformed else ():
        y = _undone(source).inverse(source.y)
        transforms = {name: _leading_to(rows, y) for name, rows in designs.items()}
        if all(transforms.values()):
            return {n: _log_slopes(n, designs[n], t) for n, t in transforms.items() if t}
    sizes = [f"{name!r} ({len(rows.y):,} rows)" for name, rows in designs.items()]
    raise InputError(
        f"{' and '.join(sizes)} were fitted to different rows or responses, so their scores cannot "
        "be compared. Fit all to the same rows, in the same order, and write any monotone "
        "transform of the response in the formula, as in 'log(y) ~ x'."
    )


def _undone(rows: Design) -> Transform:
    return transform_of(rows.schema, positive=True) or Transform(rows.schema.response)


def _leading_to(rows: Design, y: Array) -> Transform | None:
    """Return the transform of y that gives this response, if there is one."""
    undone = _undone(rows)
    for before in filter(None, map(read_transform, _USUAL)):
        whole = Transform(undone.name, undone.steps + before.steps)
        with np.errstate(invalid="ignore"):
            if np.all(np.abs(whole.inverse(rows.y) - y) <= 1e-9 * np.ptp(y) + 1e-12 * np.abs(y)):
                return whole
    return None


def _log_slopes(name: Any, rows: Design, transform: Transform) -> Array:
    slopes = transform.log_slope(rows.y)
    if (wrong := ~np.isfinite(slopes)).any():
        raise InputError(
            f"The response of {name!r} is flat or infinitely steep in y at the rows "
            f"{listed(rows.labels[wrong].tolist(), 5)}, so it gives y no density there. Shift it, "
            "as in sqrt(y + 0.5)."
        )
    return slopes
