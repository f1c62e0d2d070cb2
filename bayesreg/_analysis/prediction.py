"""Predictions for new rows, with the labels of the input."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._core.likelihood import Rows
from .._core.refusals import MAX_VALUES
from .._data.design import Schema
from .._data.new_rows import NewRows, read_new_rows
from .._util.errors import InputError, check_count, listed, tail_probabilities
from .._util.progress import Progress
from .._util.types import Array
from .fit import Fit
from .predictive import Cases
from .summary import describe_draws

COLUMNS = ["mean", "sd", "lower", "upper", "obs_sd", "obs_lower", "obs_upper"]


def predict(fit: Fit, X: Any, prob: float, **options: Any) -> pd.DataFrame:
    tails = tail_probabilities(prob)
    labels, blocks = _read(fit, X, **options)
    table = np.full((len(labels), len(COLUMNS)), np.nan)
    many = len(labels) * fit.predictor.count > 2**24
    with Progress("Predicting", len(labels), fit.settings.progress and "auto") as bar:
        for new in blocks:
            rows = _with_noise(fit, new)
            cases = rows or _bare(new)
            table[new.positions] = fit.predictor.summarize(cases, tails, rows is not None, many)
            bar.advance(len(new.X))
    return pd.DataFrame(table, index=labels, columns=COLUMNS, copy=False)


def predict_draws(fit: Fit, X: Any, observation: bool, seed: int, **options: Any) -> Any:
    import xarray as xr

    predictor, random = fit.predictor, np.random.default_rng(check_count("seed", seed, 0))
    labels, blocks = _read(fit, X, noise=observation, **options)
    check_matrix_size(predictor.count, len(labels), "Use predict, or take the rows in parts.")
    draws = np.full((predictor.count, len(labels)), np.nan)
    for new in blocks:
        if not observation:
            draws[:, new.positions] = predictor.line(_bare(new)).T
        elif rows := _with_noise(fit, new):
            draws[:, new.positions] = predictor.observations(rows, random).T
        else:
            schema = fit.problem.schema
            needed = schema.noise.inputs if new.Z is None else precisions(schema)
            raise InputError(
                f"Draws of a new observation need its {listed(needed)}: pass that too."
            )
    shape = (*fit.draws["coef"].shape[:2], len(labels))
    coords = {
        "chain": np.arange(shape[0]),
        "draw": np.arange(shape[1]),
        "row": labels.to_flat_index().to_numpy(),
    }
    return xr.DataArray(draws.reshape(shape), coords, list(coords), fit.problem.schema.response)


def contrast(fit: Fit, rows_a: Any, rows_b: Any, prob: float) -> pd.DataFrame:
    difference = _difference(fit, rows_a, rows_b)
    table = describe_draws(_along(fit.draws["coef"], difference)[..., None], ["contrast"], prob)
    return table.assign(map=_along(fit.mode.coef, difference)) if fit.mode else table


def contrast_draws(fit: Fit, rows_a: Any, rows_b: Any) -> Array:
    return _along(fit.draws["coef"], _difference(fit, rows_a, rows_b))


def _difference(fit: Fit, rows_a: Any, rows_b: Any) -> Array:
    """Of the average rows of X, each with its offset last."""
    return _average_row(fit, rows_a, "rows_a") - _average_row(fit, rows_b, "rows_b")


def _along(coef: Array, row: Array) -> Array:
    return coef @ row[:-1] + row[-1]


def check_matrix_size(draws: int, rows: int, remedy: str) -> None:
    if draws * rows > MAX_VALUES:
        raise InputError(
            f"{draws:,} draws for {rows:,} rows pass the limit of {MAX_VALUES:,} values. {remedy}"
        )


def _average_row(fit: Fit, data: Any, name: str) -> Array:
    schema = fit.problem.schema  # an offset that came as an array is taken to be the same in both
    labels, blocks = read_new_rows(schema, data, offset=0.0 if unnamed_offset(schema) else None)
    if not len(labels):
        raise InputError(f"{name} has no rows.")
    sums = [
        np.append(new.X.sum(axis=0), np.sum(0 if new.offset is None else new.offset))
        for new in blocks
    ]
    return np.sum(sums, axis=0) / len(labels)


def _read(
    fit: Fit, X: Any, noise: bool = True, **options: Any
) -> tuple[pd.Index, Iterator[NewRows]]:
    if options["weights"] is not None and "row_sigma" in fit.problem.schema.row_arguments:
        raise InputError("This fit has known σ_i, so a new row's noise is given by row_sigma.")
    return read_new_rows(fit.problem.schema, X, noise=noise, **options)


def precisions(schema: Schema) -> dict[str, str | None]:
    """The arguments that gave the training rows their noise, each with its column if it had one."""
    return {
        n: column for n, column in schema.row_arguments.items() if n in ("row_sigma", "weights")
    }


def unnamed_offset(schema: Schema) -> bool:
    return schema.row_arguments.get("offset", "") is None


def _bare(new: NewRows) -> Cases:
    return Cases(new.X, Rows(offset=new.offset))


def _with_noise(fit: Fit, new: NewRows) -> Cases | None:
    """The rows with what their noise depends on, or None if some of that was not given."""
    if "row_sigma" in new.values:
        return Cases(new.X, Rows(new.values["row_sigma"], offset=new.offset), absolute=True)
    weights = new.values.get("weights")
    if new.Z is None or (weights is None and precisions(fit.problem.schema)):
        return None
    if weights is not None and not weights.all():
        at = new.positions[weights.argmin()]
        raise InputError(f"weights is 0 at position {at}: that observation's noise is infinite.")
    row_scale = None if weights is None else weights**-0.5
    return Cases(new.X, Rows(row_scale, None, new.Z - fit.problem.noise_centre, new.offset))
