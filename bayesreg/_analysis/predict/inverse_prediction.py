"""Inverse prediction (calibration), from a new reading of y back to the x that gave it."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from ..._data.encoding.factor import Factor
from ..._data.new_rows import read_new_rows
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._data.tables.frames import as_frame, numeric_column
from ..._data.tables.row_values import paired
from ..._util.errors import InputError, listed, tail_probabilities, unknown_name, warn
from ..._util.types import Array, Numeric
from ..fit import Fit
from .monotone_curve import MonotoneCurve
from .prediction import observed_cases
from .transform import Transform, on_scale, read_transform

RowsAt = Callable[[Array], Rows]  # the rows of one reading, at some values of the unknown column


def inverse_predict(
    fit: Fit, y: Any, column: str | None, at: Any, prob: float, **options: Any
) -> pd.DataFrame:
    """Find the x at which the prediction interval contains the reading.

    Under a flat prior that is Fieller's interval. Under a family the reading is a value of the
    mean, so it has no noise.
    """
    problem, tails = fit.problem, tail_probabilities(prob)
    problem.kind.check_invertible()
    if problem.schema.timeline:
        raise InputError(
            "inverse_predict takes a reading to be independent of the fit's rows, which under "
            "AR1Noise it is not. Use predict on a grid, and see where its interval holds the "
            "reading."
        )
    if problem.kind.linked and not (options["row_sigma"] is None and options["weights"] is None):
        raise InputError(
            "Under a family a reading is a value of the mean, so it takes no row_sigma or weights."
        )
    schema, column = problem.schema, _unknown(problem.schema, column)
    offset = schema.row_arguments.get("offset") if options["offset"] is None else options["offset"]
    line = _straight_in(schema, column, offset if isinstance(offset, str) else None)
    of_noise = {*schema.noise.inputs, *(v for v in options.values() if isinstance(v, str))}
    readings = _readings(y)
    targets = _as_fitted(fit, readings)
    others = _others(at, readings, [name for name in schema.inputs if name != column])
    options = {
        name: option
        if option is None or isinstance(option, str)
        else paired(option, name, y, readings.index)
        for name, option in options.items()
    }
    result, curves = np.empty((len(readings), 3)), dict[Any, MonotoneCurve]()
    for i, target in enumerate(targets):
        own = {name: v[i] if isinstance(v, np.ndarray) else v for name, v in options.items()}
        rows_at = partial(_rows, fit, others.iloc[[i]], column, own)
        if line:
            result[i] = _on_line(fit, rows_at, *line, target, tails, column in of_noise)
            continue
        if (key := repr([*others.iloc[i], *own.values()])) not in curves:
            curves[key] = MonotoneCurve(problem, column, partial(_draws, fit, rows_at), tails)
        result[i] = curves[key].inverse(target)
    _warn_of_limits(fit, column, result, prob, is_line=bool(line))
    if line:
        result = line[1].inverse(result)[:, [0, 1, 2] if line[1].increasing else [0, 2, 1]]
    return pd.DataFrame(
        np.c_[readings, result], readings.index, ["reading", "median", "lower", "upper"]
    )


def _rows(fit: Fit, others: pd.DataFrame, column: str, options: dict[str, Any], x: Array) -> Rows:
    frame = others.iloc[np.zeros(len(x), int)].assign(**{column: x})
    if not fit.problem.kind.linked:
        return observed_cases(fit, frame, **options)
    ((_, rows),) = read_new_rows(fit.problem.schema, frame, offset=options["offset"])[1]
    return rows


def _errors(fit: Fit, rows: Rows) -> Array:
    """Return draws of the noise of a reading."""
    if fit.problem.kind.linked:
        return np.zeros((1, 1))
    return fit.predictor.scale(rows) * fit.predictor.even_noise


def _draws(fit: Fit, rows_at: RowsAt, x: Array) -> tuple[Array, Numeric]:
    rows = rows_at(x)
    return fit.predictor.linear_predictor(rows), _errors(fit, rows)


def _on_line(
    fit: Fit,
    rows_at: RowsAt,
    factor: Factor,
    to_x: Transform,
    target: float,
    tails: tuple[float, float],
    noise_varies: bool,
) -> Array:
    """Return the median and the limits of u, the factor that reads x, in which the mean is linear.

    Each draw of a new observation then equals the reading at one u.
    """
    predictor, x = fit.predictor, to_x.inverse(np.array([0.5, 1.0]))
    rows, u = rows_at(x), factor.numbers(pd.DataFrame({to_x.name: x}))[:, 0]
    slope = predictor.values["coef"] @ (rows.X[1] - rows.X[0]) + np.diff(rows.offset)
    if fit.problem.schema.groups:
        slope += np.diff(predictor.of_groups(rows), axis=0)[0]
    slope, gap = slope / (u[1] - u[0]), target - predictor.linear_predictor(rows)[0]
    if noise_varies:  # The noise is evaluated at the most likely x.
        likely = to_x.inverse(u[0] + np.median(gap / slope))
        try:
            rows = rows_at(np.array([likely]))
        except InputError:
            raise InputError(
                f"A reading points to {to_x.name} = {likely:.3g}, where the noise terms are not "
                "defined. Leave that reading out."
            ) from None
    return u[0] + _crossings(gap - _errors(fit, rows)[0], slope, tails)


def _warn_of_limits(fit: Fit, column: str, result: Array, prob: float, is_line: bool) -> None:
    unbounded = ~np.isfinite(result).all(axis=1)
    if is_line and unbounded.any():
        warn(
            f"The slope in {column!r} is too uncertain to infer that variable from y. Its "
            f"{100 * prob:g}% interval contains zero, so the interval for {column!r} is unbounded. "
            "Add standards over a wider range."
        )
    elif not is_line:
        low, high = fit.problem.ranges[column][:2]
        if count := np.sum(unbounded | (result[:, 0] < low) | (result[:, 0] > high)):
            warn(
                f"For {count:,} of {len(result):,} readings, the curve is flat or the data end "
                f"before {column!r} is settled. The data ran from {low:.4g} to {high:.4g}, and a "
                "value beyond them extrapolates the curve. Add standards over a wider range."
            )


def _crossings(gap: Array, slope: Array, tails: tuple[float, float]) -> Array:
    """Return the u at which half the lines slope·u exceed their gap, and the limits for `tails`."""
    rising = (slope > 0) == (np.median(slope) > 0)
    if np.mean(~rising) >= tails[0] or not slope.all():
        return np.array([np.nan, -np.inf, np.inf])
    order = np.argsort(meets := gap / slope)
    share = np.mean(~rising) + np.cumsum(np.where(rising, 1, -1)[order]) / len(slope)
    last = np.flatnonzero(np.append(0, share[:-1]) <= tails[1])[-1]
    return meets[order][[np.argmax(share >= 0.5), np.argmax(share >= tails[0]), last]]


def _unknown(schema: Schema, column: str | None) -> str:
    """Return the column to find."""
    features = schema.features
    factors = features.factors or [Factor(name) for name in features.names]
    factors = [f for f in factors if not (f.categorical or f.indicator)]
    numbers = list(dict.fromkeys(name for f in factors for name in f.inputs))
    if column is None and len(numbers) != 1:
        raise InputError(
            f"Say which numeric column to find with column=, and give the others with at=. The fit "
            f"has {listed(numbers) or 'none'}."
        )
    column = numbers[0] if column is None else column
    if column not in numbers:
        raise unknown_name("numeric column", column, numbers)
    if column in (date.name for date in schema.dates):
        raise InputError(
            f"inverse_predict finds a number, and {column!r} holds dates. Fit a column of days "
            "since some start in its place."
        )
    return column


def _straight_in(
    schema: Schema, column: str, offset: str | None
) -> tuple[Factor, Transform] | None:
    """Return the one factor that reads the column and its inverse, if the mean is linear in it."""
    own = schema.features.factors
    grouped = [f for grouping in schema.groups for f in grouping.factors if f not in own]
    readers = [f for f in (*own, *schema.offsets, *grouped) if column in f.inputs]
    factor, *more = [f for f in readers if not f.indicator] or [Factor(column)]
    if more or factor.parts or (offset == column and factor.computed):
        return None
    to_x = read_transform(factor.name, factor.state) if factor.computed else Transform(column)
    return to_x and (factor, to_x)


def _readings(y: Any) -> pd.Series:
    frame = as_frame([y] if np.ndim(y) == 0 else y)
    values = numeric_column(frame.iloc[:, 0], "y") if frame.shape[1] == 1 else None
    if values is None or not np.isfinite(values).all():
        raise InputError(
            "y must be one reading or a vector of them, with none missing or infinite."
        )
    return pd.Series(values, frame.index)


def _as_fitted(fit: Fit, readings: pd.Series) -> Array:
    """Return the readings on the scale of the linear predictor."""
    schema, kind = fit.problem.schema, fit.problem.kind
    if kind.linked:
        with np.errstate(all="ignore"):
            if np.isfinite(targets := fit.problem.likelihood.link(readings.to_numpy())).all():
                return targets
        limits = "strictly between 0 and 1, such as 0.5" if kind.is_share else "above 0"
        raise InputError(f"Under a family, y is a value of the {kind.mean_name('y')}, {limits}.")
    transform = on_scale(schema, "original")
    if transform.is_identity:
        return readings.to_numpy()
    response = Factor(schema.response, computed=True, state=schema.response_state)
    return response.numbers(readings.to_frame(transform.name))[:, 0]


def _others(at: Any, readings: pd.Series, needed: list[str]) -> pd.DataFrame:
    """Return the other columns, with a row for each reading."""
    if isinstance(at, pd.Series) or (isinstance(at, dict) and not any(map(np.ndim, at.values()))):
        at = {name: [value] for name, value in at.items()} or None
    frame = pd.DataFrame(index=[0]) if at is None else as_frame(at)
    if lacking := [name for name in needed if name not in frame]:
        raise InputError(f"The mean also depends on {listed(lacking)}. Give those values in at=.")
    if len(frame) not in (1, len(readings)):
        raise InputError(f"at has {len(frame):,} rows. Give one, or one for each reading.")
    return frame.iloc[np.arange(len(readings)) % len(frame)]
