"""Inverse prediction (calibration), from a new reading of y back to the x that gave it."""

from typing import Any

import numpy as np
import pandas as pd

from ..._data.encoding.factor import Factor
from ..._data.schema import Schema
from ..._data.tables.frames import as_frame, numeric_column
from ..._data.tables.row_values import paired
from ..._util.errors import InputError, listed, tail_probabilities, unknown_name, warn
from ..._util.types import Array
from ..fit import Fit
from .prediction import observed_cases
from .transform import Transform, on_scale, read_transform


def inverse_predict(
    fit: Fit, y: Any, column: str | None, at: Any, prob: float, **options: Any
) -> pd.DataFrame:
    """Find the x at which the prediction interval contains the reading.

    Under a flat prior that is Fieller's interval. The mean is linear in u, the factor that reads x,
    so each draw of a new observation equals the reading at one u.
    """
    if fit.problem.family:
        raise InputError(
            "inverse_predict is for a continuous response. For the x at which the linear predictor "
            "has some "
            'value, use derive, as in lambda p: -p["(intercept)"] / p["x"] for even odds.'
        )
    if fit.problem.schema.timeline:
        raise InputError(
            "inverse_predict takes a reading to be independent of the fit's rows, which under "
            "AR1Noise it is not. Use predict on a grid, and see where its interval holds the "
            "reading."
        )
    schema, predictor, tails = fit.problem.schema, fit.predictor, tail_probabilities(prob)
    offset = schema.row_arguments.get("offset") if options["offset"] is None else options["offset"]
    column, factor, to_x = _unknown(schema, column, offset if isinstance(offset, str) else None)
    of_noise = {*schema.noise.inputs, *(v for v in options.values() if isinstance(v, str))}
    readings = _readings(y)
    target = _as_fitted(schema, readings)
    others = _others(at, readings, [name for name in schema.inputs if name != column])
    options = {
        name: option
        if option is None or isinstance(option, str)
        else paired(option, name, y, readings.index)
        for name, option in options.items()
    }
    result = np.empty((len(readings), 3))
    for i in range(len(readings)):
        of_reading = {name: v[i] if isinstance(v, np.ndarray) else v for name, v in options.items()}
        two = others.iloc[[i, i]].assign(**{column: to_x.inverse(np.array([0.5, 1.0]))})
        rows, u = observed_cases(fit, two, **of_reading), factor.numbers(two)[:, 0]
        slope = predictor.values["coef"] @ (rows.X[1] - rows.X[0]) / (u[1] - u[0])
        if schema.groups:
            slope += np.diff(predictor.of_groups(rows), axis=0)[0] / (u[1] - u[0])
        slope += np.diff(rows.offset) / (u[1] - u[0])
        gap = target[i] - predictor.linear_predictor(rows)[0]
        if column in of_noise:  # The noise is evaluated at the most likely x.
            likely = to_x.inverse(u[0] + np.median(gap / slope))
            try:
                rows = observed_cases(fit, two.assign(**{column: likely}), **of_reading)
            except InputError:
                raise InputError(
                    f"The reading {readings.iloc[i]:g} points to {column} = {likely:.3g}, where "
                    "the noise terms are not defined. Leave that reading out."
                ) from None
        error = predictor.scale(rows)[0] * predictor.even_noise
        result[i] = u[0] + _crossings(gap - error, slope, tails)
    unbounded = np.isinf(result[:, 1])
    if unbounded.any():
        warn(
            f"The slope in {column!r} is too uncertain to infer that variable from y. Its "
            f"{100 * prob:g}% interval contains zero, so the interval for {column!r} is unbounded. "
            "Add standards over a wider range."
        )
    median, *limits = to_x.inverse(result).T
    lower, upper = limits if to_x.increasing else limits[::-1]
    table = {"reading": readings, "median": median, "lower": lower, "upper": upper}
    return pd.DataFrame(table, index=readings.index)


def _crossings(gap: Array, slope: Array, tails: tuple[float, float]) -> Array:
    """Return the u at which half the lines slope·u exceed their gap, and the limits for `tails`."""
    rising = (slope > 0) == (np.median(slope) > 0)
    if np.mean(~rising) >= tails[0] or not slope.all():
        return np.array([np.nan, -np.inf, np.inf])
    order = np.argsort(meets := gap / slope)
    share = np.mean(~rising) + np.cumsum(np.where(rising, 1, -1)[order]) / len(slope)
    last = np.flatnonzero(np.append(0, share[:-1]) <= tails[1])[-1]
    return meets[order][[np.argmax(share >= 0.5), np.argmax(share >= tails[0]), last]]


def _unknown(
    schema: Schema, column: str | None, offset: str | None
) -> tuple[str, Factor, Transform]:
    """Return the column to find, the one factor that reads it, and that factor's inverse."""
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
    grouped = [
        f for grouping in schema.groups for f in grouping.factors if f not in features.factors
    ]
    readers = [f for f in (*features.factors, *schema.offsets, *grouped) if column in f.inputs]
    readers = readers or [Factor(column)]
    factor, *more = [f for f in readers if not f.indicator]
    if offset == column and factor.computed:
        readers += (more := [Factor(f"offset({column})")])
    to_x = read_transform(factor.name, factor.state) if factor.computed else Transform(column)
    if more or factor.parts or to_x is None:
        raise InputError(
            f"inverse_predict needs a mean that is linear in {column!r}, or in one transform of "
            f"it such as its log, and this fit has {listed(f.name for f in readers)}. Use predict "
            "on a grid, and see where obs_lower and obs_upper cross the reading."
        )
    return column, factor, to_x


def _readings(y: Any) -> pd.Series:
    frame = as_frame([y] if np.ndim(y) == 0 else y)
    values = numeric_column(frame.iloc[:, 0], "y") if frame.shape[1] == 1 else None
    if values is None or not np.isfinite(values).all():
        raise InputError(
            "y must be one reading or a vector of them, with none missing or infinite."
        )
    return pd.Series(values, frame.index)


def _as_fitted(schema: Schema, readings: pd.Series) -> Array:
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
