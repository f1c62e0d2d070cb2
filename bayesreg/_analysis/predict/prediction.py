"""Predictions for new rows, with the labels of the input."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from ..._core.observation import Rows
from ..._core.refusals import MAX_VALUES
from ..._data.new_rows import NewRows, read_new_rows
from ..._data.schema import Schema
from ..._util.errors import InputError, check_count, listed, tail_probabilities, warn
from ..._util.progress import Progress
from ..fit import Fit
from .back_transform import summarize_undone
from .new_levels import unseen_draws
from .predictor import Cases, Predictor
from .transform import Transform, of_line

COLUMNS = ["mean", "sd", "lower", "upper", "obs_sd", "obs_lower", "obs_upper"]


def predict(
    fit: Fit, X: Any, prob: float, scale: Any = "fitted", moments: bool = True, **options: Any
) -> pd.DataFrame:
    """The table of `Posterior.predict`. With `moments`, it warns of any that it withholds."""
    tails, predictor = tail_probabilities(prob), fit.predictor
    transform, family = of_line(fit.problem, scale), fit.problem.family
    undone, bare = scale == "original" and not family, scale == "link" and family
    predictor = Predictor(predictor.joint, predictor.draws) if bare else predictor
    labels, blocks = _read(fit, X, **options)
    columns = [COLUMNS[0], *["median"] * undone, *COLUMNS[1:]]
    table = np.full((len(labels), len(columns)), np.nan)
    many, withheld = len(labels) * predictor.count > 2**24, 0
    with Progress("Predicting", len(labels), fit.settings.progress and "auto") as bar:
        for new in blocks:
            rows = None if bare else _with_noise(fit, new)
            work = rows or _bare(fit, new), tails, rows is not None
            table[new.positions] = (
                summarize_undone(predictor, *work, transform)
                if undone
                else predictor.summarize(*work, many)
            )
            needed = [0, 2, 5] if rows else [2]
            withheld += undone and np.isnan(table[new.positions][:, needed]).any(axis=1).sum()
            bar.advance(len(new.X))
    if withheld and moments:
        warn(
            f"For {withheld:,} of {len(labels):,} rows, the mean or an sd of {transform.name!r} is "
            "NaN: on its original scale the tails are so heavy that the moment is infinite, or "
            "rests on a few draws. Report the median and the intervals, which hold."
        )
    return pd.DataFrame(table, index=labels, columns=columns, copy=False)


def predict_draws(
    fit: Fit, X: Any, observation: bool, seed: int, scale: str = "fitted", **options: Any
) -> Any:
    import xarray as xr

    predictor, random = fit.predictor, np.random.default_rng(check_count("seed", seed, 0))
    transform = of_line(fit.problem, scale)
    if observation and fit.problem.family:
        if scale == "link":
            raise InputError("An observation has no value on the link's scale. Leave out scale.")
        transform = Transform(transform.name)
    labels, blocks = _read(fit, X, noise=observation, **options)
    check_matrix_size(predictor.count, len(labels), "Use predict, or take the rows in parts.")
    draws = np.full((predictor.count, len(labels)), np.nan)
    for new in blocks:
        draws[:, new.positions] = transform.inverse(
            predictor.observations(_observed(fit, new), random)
            if observation
            else predictor.linear_predictor(_bare(fit, new))
        ).T
    shape = (*fit.draws["coef"].shape[:2], len(labels))
    coords = {
        "chain": np.arange(shape[0]),
        "draw": np.arange(shape[1]),
        "row": labels.to_flat_index().to_numpy(),
    }
    return xr.DataArray(draws.reshape(shape), coords, list(coords), transform.name)


def observed_cases(fit: Fit, X: Any, **options: Any) -> Cases:
    """A few rows, with their noise."""
    (new,) = _read(fit, X, **options)[1]
    return _observed(fit, new)


def check_matrix_size(draws: int, rows: int, remedy: str) -> None:
    if draws * rows > MAX_VALUES:
        raise InputError(
            f"{draws:,} draws for {rows:,} rows pass the limit of {MAX_VALUES:,} values. {remedy}"
        )


def _read(
    fit: Fit, X: Any, noise: bool = True, **options: Any
) -> tuple[pd.Index, Iterator[NewRows]]:
    family = fit.problem.family
    for name in ("row_sigma", "weights") if family else ():
        if options[name] is not None:
            raise InputError(f"{name} has no meaning under family={fit.problem.likelihood.name!r}.")
    if options.get("trials") is not None and not (family and family.bounded):
        raise InputError("trials has a meaning only under family='binomial'.")
    if options["weights"] is not None and fit.problem.schema.known_noise:
        raise InputError("This fit has known σ_i, so a new row's noise is given by row_sigma.")
    return read_new_rows(fit.problem.schema, X, noise=noise, **options)


def precisions(schema: Schema) -> dict[str, str | None]:
    """The arguments that gave the training rows their noise, each with its column if it had one."""
    if schema.known_noise == "row_cov":  # a new row is independent of the fit's
        return {"row_sigma": None}
    given = schema.row_arguments.items()
    return {n: column for n, column in given if n in ("row_sigma", "weights", "trials")}


def unnamed_offset(schema: Schema) -> bool:
    return schema.row_arguments.get("offset", "") is None


def _known(new: NewRows) -> Rows:
    return Rows(offset=new.offset, level=new.level, varying=new.varying)


def _bare(fit: Fit, new: NewRows) -> Cases:
    cases = Cases(new.X, _known(new))
    if (unseen := new.unseen) is None:
        return cases
    check_matrix_size(fit.predictor.count, len(unseen.names), "Take fewer new levels at a time.")
    return cases._replace(unseen=(unseen.X, unseen_draws(fit, unseen.names, unseen.terms)))


def _with_noise(fit: Fit, new: NewRows) -> Cases | None:
    """The rows with what their noise depends on, or None if some of that was not given."""
    if "row_sigma" in new.values:
        rows = _known(new)._replace(row_scale=new.values["row_sigma"])
        return _bare(fit, new)._replace(rows=rows, absolute=True)
    if "trials" in new.values:
        return _bare(fit, new)._replace(rows=_known(new)._replace(trials=new.values["trials"]))
    weights = new.values.get("weights")
    if new.Z is None or (weights is None and precisions(fit.problem.schema)):
        return None
    if weights is not None and not weights.all():
        at = new.positions[weights.argmin()]
        raise InputError(f"weights is 0 at position {at}: that observation's noise is infinite.")
    row_scale = None if weights is None else weights**-0.5
    rows = _known(new)._replace(row_scale=row_scale, Z=new.Z - fit.problem.noise_centre)
    return _bare(fit, new)._replace(rows=rows)


def _observed(fit: Fit, new: NewRows) -> Cases:
    if (cases := _with_noise(fit, new)) is None:
        schema = fit.problem.schema
        needed = schema.noise.inputs if new.Z is None else precisions(schema)
        raise InputError(f"A new observation needs its {listed(needed)}: pass that too.")
    return cases
