"""The difference between the average predictions for two sets of rows."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ..._data.new_rows import read_new_rows
from ..._data.rows import Rows
from ..._data.schema import Schema
from ..._data.tables.frames import as_frame, has_names, numeric_column
from ..._util.errors import InputError, warn
from ..._util.types import Array
from ..fit import Fit
from ..summaries.derived import describe_with_median
from ..summaries.summary import describe_draws
from .prediction import with_unseen_draws
from .transform import Transform, of_linear_predictor


class Contrast(NamedTuple):
    draws: Array  # by chain
    mode: float
    offset: float  # On the linear scale, this part of it is the difference between the offsets.


def contrast(
    fit: Fit, rows_a: Any, rows_b: Any, prob: float, scale: str = "fitted", **options: Any
) -> pd.DataFrame:
    draws, mode, _ = contrast_draws(fit, rows_a, rows_b, scale, **options)
    describe = describe_with_median if scale == "original" else describe_draws
    return describe(draws[..., None], ["contrast"], prob).assign(map=mode)


def contrast_draws(
    fit: Fit, rows_a: Any, rows_b: Any, scale: str = "fitted", weights: Any = None, **options: Any
) -> Contrast:
    schema, transform = fit.problem.schema, of_linear_predictor(fit.problem, scale)
    if schema.unnamed_offset:  # It is taken to be the same in both sets, and so to cancel.
        if not transform.is_identity:
            raise InputError(
                "On this scale a contrast depends on the offset, which came as an array. "
                "Fit with offset= as a column's name, or use predict_draws."
            )
        options["offset"] = 0.0
    if weights is None:
        _warn_of_unequal_rows(schema, rows_a, rows_b)
    pair = weights if isinstance(weights, tuple) and len(weights) == 2 else (weights, weights)
    options["any_group"] = True
    first = read_new_rows(schema, rows_a, weights=pair[0], **options)
    second = read_new_rows(schema, rows_b, weights=pair[1], **options)
    row_a, a = _average(fit, "rows_a", *first, transform)
    row_b, b = _average(fit, "rows_b", *second, transform)
    row, rest, coef = row_a - row_b, a - b, fit.draws["coef"]
    draws = coef @ row[:-1] + row[-1] + rest[:-1].reshape(coef.shape[:2])
    mode = fit.mode.coef @ row[:-1] + row[-1] + rest[-1] if fit.mode else np.nan
    return Contrast(draws, mode, row[-1])


def case_weights(schema: Schema, tables: tuple[Any, Any]) -> tuple[Array, ...] | None:
    """Get each row's number of cases in both tables, if they have the fit's counts and trials."""
    columns = list(_size_arguments(schema).values())
    if not (columns and all(map(has_names, tables))):
        return None
    frames = [as_frame(table) for table in tables]
    if not all(column in frame for frame in frames for column in columns):
        return None
    return tuple(
        np.prod([numeric_column(frame[c], str(c)) for c in columns], axis=0) for frame in frames
    )


def _size_arguments(schema: Schema) -> dict[str, str | None]:
    return {n: column for n, column in schema.row_arguments.items() if n in ("counts", "trials")}


def _warn_of_unequal_rows(schema: Schema, *tables: Any) -> None:
    if not (arguments := _size_arguments(schema)):
        return
    sizes = case_weights(schema, tables)
    if sizes and not any(len(np.unique(size)) > 1 for size in sizes):
        return
    offset = 0.0 if schema.unnamed_offset else None
    if all(len(read_new_rows(schema, t, any_group=True, offset=offset)[0]) < 2 for t in tables):
        return
    name, column = next(iter(arguments.items()))
    warn(
        f"The rows of this contrast count equally, though the fit's rows have {name}. For the "
        "average over cases, give contrast() "
        f"weights={repr(column) if column else '(those of rows_a, those of rows_b)'}; a report "
        f"uses the fit's column of {name} if both tables have it. To count rows equally, give "
        "weights=1."
    )


def _average(
    fit: Fit,
    name: str,
    labels: pd.Index,
    blocks: Iterator[tuple[Array, Rows]],
    transform: Transform,
) -> tuple[Array, Array]:
    """Average the predictions for some rows, and return them in two parts.

    The part that is linear in θ is a row of X with its offset last. The rest has an entry for each
    draw, and a last one for the MAP.
    """
    predictor, mode, total = fit.predictor, fit.mode, 0.0
    row, rest = np.zeros(len(fit.problem.names) + 1), np.zeros(predictor.count + 1)
    for _, new in blocks:
        rows, offset, shares = with_unseen_draws(fit, new), new.offset, new.precisions
        total += shares.sum()
        if mode and new.level is not None:
            at_mode = fit.problem.groups.contribution(mode.effects, new.level, new.varying)
        else:
            at_mode = np.zeros(len(new.X))
        if transform.is_identity:
            rest[-1] += shares @ at_mode
            for block in predictor.blocks(len(new.X)) if new.level is not None else ():
                effects = predictor.of_groups(rows.take(block))
                rest[:-1] += np.sum(shares[block, None] * effects, axis=0)
            total_X = new.X.sum(axis=0) if new.weights is None else shares @ new.X
            row += np.append(total_X, np.sum(shares * offset))
            rest[:-1] += shares @ rows.unseen.X @ rows.unseen.draws if rows.unseen else 0
            continue
        for block in predictor.blocks(len(new.X)):
            means = transform.inverse(predictor.linear_predictor(rows.take(block)))
            rest[:-1] += np.sum(shares[block, None] * means, axis=0)
        if mode:
            eta = mode.intercept + new.X @ mode.coef + offset + at_mode
            rest[-1] += shares @ transform.inverse(eta)
    if not total:
        raise InputError(f"{name} has no rows{' with a weight above zero' * bool(len(labels))}.")
    return row / total, rest / total
