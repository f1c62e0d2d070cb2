"""Predictions for new rows, with the labels of the input."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from .._core.refusals import MAX_VALUES
from .._data.new_rows import NewRows, read_new_rows
from .._util.errors import InputError, check_count, listed, tail_probabilities
from .._util.types import Array
from .fit import Fit
from .predictive import Rows
from .summary import describe_draws

COLUMNS = ["mean", "sd", "lower", "upper", "obs_sd", "obs_lower", "obs_upper"]


def predict(fit: Fit, X: Any, prob: float, **options: Any) -> pd.DataFrame:
    tails = tail_probabilities(prob)
    labels, blocks = _read(fit, X, **options)
    table = np.full((len(labels), len(COLUMNS)), np.nan)
    for new in blocks:
        rows = _with_noise(fit, new)
        table[new.positions] = fit.predictor.summarize(rows or Rows(new.X), tails, rows is not None)
    return pd.DataFrame(table, index=labels, columns=COLUMNS, copy=False)


def predict_draws(fit: Fit, X: Any, observation: bool, seed: int, **options: Any) -> Any:
    import xarray as xr

    predictor, random = fit.predictor, np.random.default_rng(check_count("seed", seed, 0))
    labels, blocks = _read(fit, X, noise=observation, **options)
    check_matrix_size(predictor.count, len(labels), "Use predict, or take the rows in parts.")
    draws = np.full((predictor.count, len(labels)), np.nan)
    for new in blocks:
        if not observation:
            draws[:, new.positions] = predictor.line(new.X).T
        elif rows := _with_noise(fit, new):
            draws[:, new.positions] = predictor.observations(rows, random).T
        else:
            schema = fit.problem.schema
            needed = (
                schema.noise.inputs if new.Z is None else schema.row_arguments.keys() - {"counts"}
            )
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
    table = describe_draws((fit.draws["coef"] @ difference)[..., None], ["contrast"], prob)
    return table.assign(map=fit.estimate.coef @ difference) if fit.estimate else table


def contrast_draws(fit: Fit, rows_a: Any, rows_b: Any) -> Array:
    return fit.draws["coef"] @ _difference(fit, rows_a, rows_b)


def _difference(fit: Fit, rows_a: Any, rows_b: Any) -> Array:
    return _average_row(fit, rows_a, "rows_a") - _average_row(fit, rows_b, "rows_b")


def check_matrix_size(draws: int, rows: int, remedy: str) -> None:
    if draws * rows > MAX_VALUES:
        raise InputError(
            f"{draws:,} draws for {rows:,} rows pass the limit of {MAX_VALUES:,} values. {remedy}"
        )


def _average_row(fit: Fit, data: Any, name: str) -> Array:
    labels, blocks = read_new_rows(fit.problem.schema, data)
    if not len(labels):
        raise InputError(f"{name} has no rows.")
    return np.sum([rows.X.sum(axis=0) for rows in blocks], axis=0) / len(labels)


def _read(
    fit: Fit, X: Any, noise: bool = True, **options: Any
) -> tuple[pd.Index, Iterator[NewRows]]:
    if options["weights"] is not None and "row_sigma" in fit.problem.schema.row_arguments:
        raise InputError("This fit has known σ_i, so a new row's noise is given by row_sigma.")
    return read_new_rows(fit.problem.schema, X, noise=noise, **options)


def _with_noise(fit: Fit, new: NewRows) -> Rows | None:
    """The rows with what their noise depends on, or None if some of that was not given."""
    if "row_sigma" in new.values:
        return Rows(new.X, new.values["row_sigma"], absolute=True)
    weights = new.values.get("weights")
    if new.Z is None or (weights is None and fit.problem.schema.row_arguments.keys() - {"counts"}):
        return None
    if weights is not None and not weights.all():
        at = new.positions[weights.argmin()]
        raise InputError(f"weights is 0 at position {at}: that observation's noise is infinite.")
    return Rows(new.X, None if weights is None else weights**-0.5, new.Z - fit.problem.noise_centre)
