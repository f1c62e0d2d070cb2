"""Summaries of any function of the parameters."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from ..._core.level_pairs import LevelPairs
from ..._util.errors import InputError, unknown_name, warn
from ..._util.types import Array, Values
from ..fit import Fit, parameter_labels
from ..predict.predictor import Predictor
from ..validation.psis import tail_index
from . import signs
from .summary import describe_draws

Function = Callable[[Mapping[str, Any]], Any]


class _Draw(Mapping[str, float]):
    """One value of every parameter, drawn or fixed, by its label in a summary."""

    def __init__(self, places: dict[str, tuple[Array, int]], draw: int) -> None:
        self._places, self._draw = places, draw

    def __getitem__(self, label: str) -> float:
        if label not in self._places:
            raise unknown_name("parameter", label, self._places)
        draws, column = self._places[label]
        return draws[self._draw, column]

    def __contains__(self, label: object) -> bool:
        return label in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def derived_draws(fit: Fit, function: Function) -> tuple[list[str], Array]:
    """Return the labels of the quantities, and their draws by chain, draw and quantity."""
    if not callable(function):
        raise InputError(f'Give a function, such as lambda p: p["a"] / p["b"], not {function!r}.')
    labels, draws = _evaluate(fit, function, fit.predictor.values, fit.predictor.count)
    for label, lacking in zip(labels, np.mean(~np.isfinite(draws), axis=0), strict=True):
        if lacking:
            raise InputError(
                f"{label!r} is undefined or infinite in {100 * lacking:.3g}% of the draws. Derive "
                "something that is defined wherever the parameters may lie."
            )
    return labels, draws.reshape(*fit.draws["coef"].shape[:2], -1)


def derive(fit: Fit, function: Function, prob: float) -> pd.DataFrame:
    labels, draws = derived_draws(fit, function)
    table = describe_with_median(draws, labels, prob)
    table = signs.without_assumed(table, assumed_signs(fit, function, labels))
    if fit.mode:
        mode = fit.medians | {"intercept": fit.mode.intercept, "coef": fit.mode.coef}
        mode |= fit.mode.gaps
        with suppress(ArithmeticError, ValueError):  # math.log of a lasso's exact zero
            table["map"] = _evaluate(fit, function, mode, 1)[1][0]
    if (wild := table["mean"].isna()).any():
        warn(
            f"{wild.idxmax()!r} has such heavy tails that it has no mean, as when a denominator "
            "may be zero. Its median and interval are valid, but the tails reach far beyond them."
        )
    return table


def assumed_signs(fit: Fit, function: Function, labels: list[str]) -> Array:
    """Mark the quantities whose sign follows from the constraints on the coefficients."""

    def wherever_defined(parameters: Mapping[str, Any]) -> Mapping[Any, Any]:
        try:
            return _named(function(parameters))
        except (ArithmeticError, ValueError):  # The probes go far beyond the posterior.
            return {}

    def quantities(predictor: Predictor) -> Array:
        results = _results(fit, wherever_defined, predictor.values, predictor.count)
        rows = [{str(key): value for key, value in row.items()} for row in results]
        return np.array([[row.get(label, np.nan) for row in rows] for label in labels], float)

    return signs.assumed(fit.problem, fit.predictor, quantities)


def describe_with_median(draws: Array, labels: list[str], prob: float) -> pd.DataFrame:
    """Return `describe_draws` with the median, and without moments that the tails do not allow."""
    table = describe_draws(draws, labels, prob)
    flat = draws.reshape(-1, len(labels)).T
    table.insert(1, "median", np.median(flat, axis=1))
    no_mean, no_sd = lacking_moments(flat, table["median"].to_numpy())
    table.loc[no_mean, ["mean", "mcse"]] = np.nan
    table.loc[no_sd, ["sd", "mcse"]] = np.nan
    return table


def lacking_moments(draws: Array, median: Array) -> tuple[Array, Array]:
    """Return which rows have tails too heavy for the draws to give a mean, and which an sd.

    The fitted tail index is imprecise, so a single draw must also hold much of the variance.
    """
    sizes = np.abs(draws - median[:, None])
    with np.errstate(all="ignore"):
        dominated = np.sum((sizes / sizes.max(axis=1, keepdims=True)) ** 2, axis=1) < 20
    k = np.where(np.isfinite(sizes).all(axis=1), 0.0, np.inf)
    if draws.shape[1] >= 100 and dominated.any():
        k[dominated] = tail_index(sizes[dominated])
    return k > 0.7, k > 0.5


def _evaluate(fit: Fit, function: Function, values: Values, count: int) -> tuple[list[str], Array]:
    named = list(map(_named, _results(fit, function, values, count)))
    if not named[0] or not all(
        row.keys() == named[0].keys() and all(map(_is_number, row.values())) for row in named
    ):
        raise InputError("The function must return one number, or always the same dict of numbers.")
    return list(map(str, named[0])), np.array([[r[k] for k in named[0]] for r in named], float)


def _named(result: Any) -> Mapping[Any, Any]:
    return result if isinstance(result, Mapping) else {"derived": result}


def _results(fit: Fit, function: Function, values: Values, count: int) -> list[Any]:
    """Call the function on each draw in turn, so that `max` and `if` act on parameters."""
    places: dict[str, tuple[Array, int]] = {}
    internal = {name for name, shown in fit.problem.displays.items() if shown.hidden}
    for name, value in fit.problem.likelihood.reported(values).items():
        if name in fit.run.effects or (name in internal and np.ndim(value)):
            continue
        labels = parameter_labels(fit.problem, {name: value})
        draws = np.reshape(value, (count if np.size(value) != len(labels) else 1, len(labels)))
        draws = np.broadcast_to(draws, (count, len(labels)))
        places |= {label: (draws, column) for column, label in enumerate(labels)}
    pairs, coef = LevelPairs.of(fit.problem), np.atleast_2d(values["coef"])
    differences = coef[:, pairs.first + 1] - coef[:, pairs.first]
    places |= {pairs.names[j + 1]: (differences, k) for k, j in enumerate(pairs.first)}
    with np.errstate(all="ignore"):
        return [function(_Draw(places, draw)) for draw in range(count)]


def _is_number(value: Any) -> bool:
    return not np.ndim(value) and np.asarray(value).dtype.kind in "biuf"
