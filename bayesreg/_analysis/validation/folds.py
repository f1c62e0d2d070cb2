"""The arguments `folds` and `groups` of a cross-validation, read and checked."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..._core.problem import Problem
from ..._data.alignment import aligned
from ..._data.design import Design
from ..._data.folds import Fold, Subset, deal, forward_in_time
from ..._data.timeline import SERIES
from ..._util import streams
from ..._util.errors import InputError, check_count
from ..._util.types import Array


def folds_of(problem: Problem, folds: Any, groups: Any, seed: int) -> list[Fold]:
    """Make the folds from a number, a scikit-learn splitter, or pairs of positions."""
    rows, seed = problem.training, check_count("seed", seed, 0)
    n, codes = len(rows.y), None if groups is None else _group_codes(rows, groups)
    if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        if problem.schema.timeline and codes is None:
            return forward_in_time(rows, check_count("folds", folds, 2))
        classes = problem.kind.is_categorical and "trials" not in rows.columns
        return deal(
            rows, check_count("folds", folds, 2), seed, codes, strata=rows.y if classes else None
        )
    if not hasattr(folds, "split") and groups is not None:
        raise InputError("Folds that are given as positions take no groups. Leave groups out.")
    try:
        pairs = folds.split(np.zeros((n, 1)), rows.y, codes) if hasattr(folds, "split") else folds
        splits = [(np.asarray(train), np.asarray(test)) for train, test in pairs]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"folds must be a number, a scikit-learn splitter that can split the fit's {n:,} rows, "
            f"or pairs (train, test) of positions: {error}"
        ) from None
    if not splits or not all(_is_split(*fold, n) for fold in splits):
        raise InputError(
            "Each fold needs some rows to fit and some others to hold out, as positions among the "
            f"{n:,} rows that the fit used, which leave out any that it dropped."
        )
    if codes is not None and any(
        np.isin(codes[test], codes[train]).any() for train, test in splits
    ):
        raise InputError("That splitter does not keep groups whole. Use GroupKFold, or a number.")
    return [Fold(Subset(train), Subset(test)) for train, test in splits]


def _is_split(train: Array, test: Array, n: int) -> bool:
    if not all(part.ndim == 1 and len(part) and part.dtype.kind in "iu" for part in (train, test)):
        return False
    both = np.concatenate([train, test])
    return bool(both.min() >= 0 and both.max() < n and not np.isin(test, train).any())


def _group_codes(rows: Design, groups: Any) -> Array:
    if isinstance(groups, str):
        return _codes_of_term(rows, groups)
    frame = aligned(rows, groups, "groups")
    if frame.isna().any(axis=None):
        raise InputError("groups needs a value for each row that the fit used, with none missing.")
    return frame.groupby(list(frame.columns), sort=False, observed=True).ngroup().to_numpy()


def _codes_of_term(rows: Design, name: str) -> Array:
    for k, grouping in enumerate(rows.schema.groups):
        if grouping.is_called(name) and rows.level is not None:
            return rows.level[:, k]
    if (timeline := rows.schema.timeline) and timeline.series and timeline.series.name == name:
        return rows.columns[SERIES]
    features = rows.schema.features
    try:
        columns = features.find(name)
    except InputError:
        raise InputError(
            f"The fit keeps only the columns of its model, and {name!r} is not one. Give the "
            f"values themselves, as in groups=table[{name!r}]."
        ) from None
    mix = np.zeros(len(features.names))
    mix[columns] = streams.fixed().uniform(1, 2, len(columns))
    return pd.factorize(rows.X @ mix)[0]
