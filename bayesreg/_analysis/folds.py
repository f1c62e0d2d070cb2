"""Which rows each refit of a cross-validation learns from, and which it is scored on."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from .._core.problem import Problem
from .._data.design import Design
from .._data.tables import as_frame
from .._util.errors import InputError, check_count
from .._util.types import Array


class Fold(NamedTuple):
    train: Array
    test: Array


def folds_of(problem: Problem, folds: Any, groups: Any, seed: int) -> list[Fold]:
    """From a number of folds, a scikit-learn splitter, or its pairs of positions."""
    rows, seed = problem.needing_rows("Cross-validation"), check_count("seed", seed, 0)
    n, codes = len(rows.y), None if groups is None else _group_codes(rows, groups)
    if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        dealt = _dealt(count := check_count("folds", folds, 2), codes, n, seed)
        return [Fold(np.flatnonzero(dealt != k), np.flatnonzero(dealt == k)) for k in range(count)]
    if not hasattr(folds, "split") and groups is not None:
        raise InputError("Folds that are given as positions take no groups. Leave groups out.")
    try:
        pairs = folds.split(np.zeros((n, 1)), rows.y, codes) if hasattr(folds, "split") else folds
        found = [Fold(*map(np.asarray, pair)) for pair in pairs]
    except (TypeError, ValueError) as error:
        raise InputError(
            f"folds must be a number, a scikit-learn splitter that can split the fit's {n:,} rows, "
            f"or pairs (train, test) of positions: {error}"
        ) from None
    if not found or not all(_is_split(fold, n) for fold in found):
        raise InputError(
            "Each fold needs some rows to fit and some others to hold out, as positions among the "
            f"{n:,} rows that the fit used, which leave out any that it dropped."
        )
    if codes is not None and any(np.isin(codes[test], codes[train]).any() for train, test in found):
        raise InputError("That splitter does not keep groups whole. Use GroupKFold, or a number.")
    return found


def _is_split(fold: Fold, n: int) -> bool:
    if not all(part.ndim == 1 and len(part) and part.dtype.kind in "iu" for part in fold):
        return False
    both = np.concatenate(fold)
    return bool(both.min() >= 0 and both.max() < n and not np.isin(fold.test, fold.train).any())


def _dealt(folds: int, codes: Array | None, n: int, seed: int) -> Array:
    """Each row's fold. Groups go in order of size, and otherwise at random, to the emptiest."""
    sizes = np.ones(n) if codes is None else np.bincount(codes)
    if folds > len(sizes):
        what = "rows" if codes is None else "groups"
        raise InputError(f"{len(sizes):,} {what} cannot fill {folds:,} folds. Ask for fewer folds.")
    order = np.random.default_rng(seed).permutation(len(sizes))
    if codes is None:
        return order % folds
    filled, fold_of = np.zeros(folds), np.empty(len(sizes), int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of[codes]


def _group_codes(rows: Design, groups: Any) -> Array:
    if isinstance(groups, str):
        return _codes_of_term(rows, groups)
    frame, labels = as_frame(groups), rows.labels
    total = len(labels) + len(rows.dropped) + rows.unweighted
    labelled = isinstance(groups, pd.Series | pd.DataFrame) and frame.index.is_unique
    in_order = labels.dtype.kind in "iu" and labels.is_monotonic_increasing and labels.is_unique
    if labelled and labels.is_unique and labels.isin(frame.index).all():
        frame = frame.loc[labels]
    elif len(frame) == total > len(labels) and in_order and 0 <= labels[0] <= labels[-1] < total:
        frame = frame.iloc[labels]
    if len(frame) != len(labels) or frame.isna().any(axis=None):
        raise InputError(
            f"groups needs a value, with none missing, for each of the {len(labels):,} rows that "
            "the fit used. Give a column of the fitted table, as a Series with its labels."
        )
    return frame.groupby(list(frame.columns), sort=False, observed=True).ngroup().to_numpy()


def _codes_of_term(rows: Design, name: str) -> Array:
    for k, grouping in enumerate(rows.schema.groups):
        if grouping.is_called(name) and rows.level is not None:
            return rows.level[:, k]
    features = rows.schema.features
    try:
        columns = features.find(name)
    except InputError:
        raise InputError(
            f"The fit keeps only the columns of its model, and {name!r} is not one. Give the "
            f"values themselves, as in groups=table[{name!r}]."
        ) from None
    mix = np.zeros(len(features.names))
    mix[columns] = np.random.default_rng(0).uniform(1, 2, len(columns))
    return pd.factorize(rows.X @ mix)[0]
