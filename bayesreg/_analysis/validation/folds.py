"""The arguments `folds` and `groups` of a cross-validation, read and checked."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from ..._core.problem import Problem
from ..._data.design import Design
from ..._data.folds import Fold, Subset, deal
from ..._data.tables.frames import as_frame
from ..._data.tables.row_values import check_labels
from ..._util.errors import InputError, check_count
from ..._util.types import Array


def folds_of(problem: Problem, folds: Any, groups: Any, seed: int) -> list[Fold]:
    """Make the folds from a number, a scikit-learn splitter, or pairs of positions."""
    rows, seed = problem.training, check_count("seed", seed, 0)
    n, codes = len(rows.y), None if groups is None else _group_codes(rows, groups)
    if isinstance(folds, str) or not (hasattr(folds, "split") or isinstance(folds, Iterable)):
        return deal(rows, check_count("folds", folds, 2), seed, codes)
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
    frame, labels = as_frame(groups), rows.labels
    total = len(labels) + len(rows.dropped) + rows.unweighted
    labelled = isinstance(groups, pd.Series | pd.DataFrame) and _has_labels(rows)
    if labelled and _shares_labels(rows, frame.index, total):
        frame = frame.loc[labels]
    elif len(frame) == total > len(labels):
        frame = frame[_kept(rows, total)]
    if len(frame) != len(labels) or frame.isna().any(axis=None):
        raise InputError(
            f"groups needs a value, with none missing, for each of the {len(labels):,} rows that "
            "the fit used. Give a column of the fitted table, as a Series with its labels."
        )
    # A loaded fit has labels such as dates as text.
    differ = labelled and not labels.equals(frame.index)
    if differ and list(map(str, labels)) != list(map(str, frame.index)):
        check_labels(labels, frame.index, "groups")
    return frame.groupby(list(frame.columns), sort=False, observed=True).ngroup().to_numpy()


def _has_labels(rows: Design) -> bool:
    """Return whether the rows have real labels. Those of an array are only positions."""
    positions = np.arange(len(rows.y)) if rows.kept is None else np.flatnonzero(rows.kept)
    return rows.schema.named or not rows.labels.equals(pd.Index(positions))


def _shares_labels(rows: Design, index: pd.Index, total: int) -> bool:
    """Return whether the fit's rows are to be looked up in `index`, and not paired by position."""
    labels = rows.labels
    if not (index.is_unique and labels.is_unique and labels.isin(index).all()):
        return False
    if len(index) != total or rows.kept is None:
        return True
    # The labels 0, …, n − 1 hold all that is left of 1, …, n once the last row is dropped.
    both_sorted = index.is_monotonic_increasing and labels.is_monotonic_increasing
    return bool(rows.dropped.isin(index).all()) and not both_sorted


def _kept(rows: Design, total: int) -> Array:
    """Return which rows of the table the fit used."""
    if rows.kept is not None:
        return rows.kept
    # Formats 1 and 2 do not record that, but a default index shows it.
    labels = rows.labels
    known = labels.append(rows.dropped) if len(rows.dropped) else labels
    numbered = known.dtype.kind in "iu" and known.is_unique and labels.is_monotonic_increasing
    if numbered and (known.min(), known.max()) == (0, total - 1):
        return np.isin(np.arange(total), labels)
    raise InputError(
        f"groups has a value for each of the table's {total:,} rows, but this saved fit does not "
        f"record which {len(labels):,} of them it used. Give groups for those rows alone, or as a "
        "Series with the table's labels."
    )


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
