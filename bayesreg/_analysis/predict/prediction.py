"""Predictions for new rows, with the labels of the input."""

import itertools
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..._core.refusals import MAX_VALUES
from ..._data.row_columns import ROW_COLUMNS, row_arguments
from ..._data.rows import Rows
from ..._data.tables.frames import crossed
from ..._util.errors import InputError, check_count, listed, tail_probabilities, warn
from ..._util.progress import Progress
from ..._util.streams import Stream
from ..._util.types import Array
from ..fit import Fit
from . import levels
from .back_transform import summarize_undone
from .forecasts import read_rows
from .measured_rows import at_true_values
from .new_levels import unseen_draws
from .predictor import Summary
from .transform import of_linear_predictor


def predict(
    fit: Fit, X: Any, prob: float, scale: Any = "fitted", moments: bool = True, **options: Any
) -> pd.DataFrame:
    """Return the table of `Posterior.predict`. With `moments`, warn of any that are withheld."""
    tails, predictor = tail_probabilities(prob), fit.predictor.on(scale)
    transform, linked = of_linear_predictor(fit.problem, scale), fit.problem.kind.linked
    undone, bare = scale == "original" and not linked, scale == "link" and linked
    if "extrapolation" not in options:
        options["extrapolation"] = fit.problem.extrapolation()
    labels, blocks = _read(fit, X, **options)
    columns = ["mean", "median", *Summary._fields[1:]] if undone else [*Summary._fields]
    if count := levels.levels_on(fit.problem, scale):
        columns = [*levels.COLUMNS]
    table = np.full((len(labels), max(count, 1) * len(columns)), np.nan)
    many, withheld = len(labels) * predictor.count > 2**24, 0
    with Progress("Predicting", len(labels), fit.settings.progress and "auto") as bar:
        for positions, rows in blocks:
            observation = not (bare or _lacking(fit, rows))
            if count:
                part = levels.summarize(predictor, rows, count, tails).reshape(len(positions), -1)
            elif undone:
                part = summarize_undone(predictor, rows, tails, observation, transform)
                withheld += np.isnan(part[:, [0, 2, 5] if observation else [2]]).any(axis=1).sum()
            else:
                part = np.column_stack(predictor.summarize(rows, tails, observation, many, bare))
            table[positions] = part
            bar.advance(len(positions))
    if withheld and moments:
        warn(
            f"For {withheld:,} of {len(labels):,} rows, the mean or an sd of {transform.name!r} is "
            "NaN: on its original scale the tails are so heavy that the moment is infinite, or "
            "depends on a few draws. Report the median and the intervals, which remain valid."
        )
    index = crossed(labels, fit.problem.schema.level_index) if count else labels
    return pd.DataFrame(table.reshape(-1, len(columns)), index, columns, copy=False)


def predict_draws(
    fit: Fit, X: Any, observation: bool, seed: int, scale: str = "fitted", **options: Any
) -> Any:
    import xarray as xr

    predictor, random = fit.predictor.on(scale), Stream.NEW_ROWS.of(check_count("seed", seed, 0))
    transform, linked = of_linear_predictor(fit.problem, scale), fit.problem.kind.linked
    if observation and linked and scale == "link":
        raise InputError("An observation has no value on the link scale. Leave out scale.")
    options["extrapolation"] = fit.problem.extrapolation()
    labels, blocks = _read(fit, X, noise=observation, paths=observation, random=random, **options)
    schema, count = fit.problem.schema, 0 if observation else levels.levels_on(fit.problem, scale)
    size = len(labels) * max(count, 1)
    check_matrix_size(predictor.count, size, "Use predict, or take the rows in parts.")
    shape: tuple[int, ...] = (len(labels), count) if count else (len(labels),)
    draws = np.full((predictor.count, *shape), np.nan)
    for positions, rows in blocks:
        if observation:
            part = predictor.observations(_with_noise(fit, rows), random)
        elif count:
            part = levels.probabilities(predictor, rows, count)
        elif linked and scale != "link":
            part = predictor.trial_means(rows)
        else:
            part = predictor.linear_predictor(rows)
        draws[:, positions] = np.moveaxis(part if linked else transform.inverse(part), -1, 0)
    draws = levels.as_levels(draws, schema.levels) if observation else draws
    shape = (*fit.draws["coef"].shape[:2], *shape)
    coords = {
        "chain": np.arange(shape[0]),
        "draw": np.arange(shape[1]),
        "row": labels.to_flat_index().to_numpy(),
    }
    coords |= {"level": schema.level_index.to_numpy()} if count else {}
    return xr.DataArray(draws.reshape(shape), coords, list(coords), transform.name)


def observed_cases(fit: Fit, X: Any, **options: Any) -> Rows:
    """Read a few rows, with everything that their noise depends on."""
    ((_, rows),) = _read(fit, X, **options)[1]
    return _with_noise(fit, rows)


def check_matrix_size(draws: int, rows: int, remedy: str) -> None:
    if draws * rows > MAX_VALUES:
        raise InputError(
            f"{draws:,} draws for {rows:,} rows exceed the limit of {MAX_VALUES:,} values. {remedy}"
        )


def _read(
    fit: Fit,
    X: Any,
    noise: bool = True,
    group_effects: bool = True,
    random: np.random.Generator | None = None,
    **options: Any,
) -> tuple[pd.Index, Iterator[tuple[Array, Rows]]]:
    problem = fit.problem
    for name in row_arguments(options):
        if ROW_COLUMNS[name].needs and name not in problem.likelihood.columns:
            raise InputError(f"{name} has a meaning only under {ROW_COLUMNS[name].needs}.")
        if problem.kind.linked and name in ("row_sigma", "weights"):
            raise InputError(f"{name} has no meaning under family={problem.likelihood.name!r}.")
    if options["weights"] is not None and problem.schema.known_noise:
        raise InputError("This fit has known σ_i, so a new row's noise is given by row_sigma.")
    labels, blocks = read_rows(problem, fit.predictor, X, group_effects, noise, **options)

    def prepared(positions: Array, rows: Rows) -> tuple[Array, Rows]:
        if rows.weights is not None and not rows.weights.all() and noise:
            at = positions[rows.weights.argmin()]
            raise InputError(
                f"weights is 0 at position {at}: that observation's noise is infinite."
            )
        return positions, with_unseen_draws(fit, rows)

    return labels, at_true_values(fit.predictor, itertools.starmap(prepared, blocks), random)


def with_unseen_draws(fit: Fit, rows: Rows) -> Rows:
    """Add to the rows the draws of the coefficient of any level that the fit has not seen."""
    if (unseen := rows.unseen) is None:
        return rows
    check_matrix_size(fit.predictor.count, len(unseen.names), "Take fewer new levels at a time.")
    return replace(
        rows, unseen=unseen._replace(draws=unseen_draws(fit, unseen.names, unseen.terms))
    )


def _lacking(fit: Fit, rows: Rows) -> Collection[str]:
    """Return the columns or arguments that these rows would need for their noise to be known."""
    schema = fit.problem.schema
    if rows.absolute or rows.columns:
        return ()
    if rows.Z is None:
        return schema.noise.inputs
    return schema.noise_arguments if rows.weights is None else ()


def _with_noise(fit: Fit, rows: Rows) -> Rows:
    if lacking := _lacking(fit, rows):
        raise InputError(f"A new observation needs its {listed(lacking)}. Pass that too.")
    return rows
