"""A binary response that is written as two labels."""

from typing import Any

import numpy as np
import pandas as pd

from ..._util.audience import flag
from ..._util.errors import InputError, listed
from ..._util.types import Array
from ..encoding.levels import factorize, near_duplicates, ordered
from .column_types import floats, is_numeric, missing_in
from .frames import as_column

Outcomes = tuple[str, ...]  # the other label and then the event's; empty for numbers


def coded(column: pd.Series, name: str, order: Outcomes | None = None) -> tuple[Array, Outcomes]:
    """Code the event as 1. It is the later label in a declared order, or else in the alphabet.

    Any `order`, even an empty one, says that numbers are labels too.
    """
    if is_numeric(column) and order is None:
        return floats(column), ()
    observed = ~missing_in(column)
    codes, labels = factorize(column[observed])
    present = set(np.array(labels, dtype=object)[np.unique(codes)])
    if isinstance(column.dtype, pd.CategoricalDtype):
        order = order or factorize(column.dtype.categories)[1]
    folded = ordered(label.casefold() for label in present)
    outcomes = ordered(present, order or sorted(present, key=lambda s: folded.index(s.casefold())))
    if doubt := near_duplicates(outcomes):
        raise InputError(f"The response {name!r} {doubt}")
    if len(outcomes) > 2:
        raise InputError(
            f"A binary response has two labels, but {name!r} has {len(outcomes):,}: "
            f"{listed(outcomes)}. Correct the others, or choose the event in a formula, as in "
            f"\"I({name} == {outcomes[-1]!r}) ~ …\". If they have an order, use family='ordinal'."
        )
    values = np.full(len(column), np.nan)
    values[observed] = np.isin(labels, outcomes[1:])[codes]
    return values, outcomes if outcomes[1:] else ()


def check_no_outcomes(y: Any, name: str) -> None:
    """Refuse a response with two labels under Gaussian noise, and suggest the binomial family."""
    if isinstance(y, np.ndarray) and y.dtype.kind in "biuf":
        return
    column = as_column(y).iloc[:, :1].squeeze(axis=1)
    if not isinstance(column, pd.Series) or is_numeric(column):
        return
    labels = pd.Series(column[~missing_in(column)].astype(str).unique())
    if len(labels) == 2 and pd.to_numeric(labels, errors="coerce").isna().all():
        raise InputError(
            f"The response {name!r} must hold numbers, but has the two labels {listed(labels)}. "
            f"For a binary response use family='binomial'{flag('--family binomial')}."
        )


def coded_vector(y: Any) -> tuple[Any, Outcomes]:
    """Apply `coded` to a y that was passed as a vector, and keep any row labels."""
    if np.isscalar(y) or (isinstance(y, np.ndarray) and y.dtype.kind in "biuf" and y.ndim == 1):
        return y, ()
    if (frame := as_column(y)).shape[1] != 1:
        raise InputError(
            f"y has {frame.shape[1]} columns. For successes and failures, give the successes as y "
            "and their sum as trials."
        )
    values, outcomes = coded(frame.iloc[:, 0], str(getattr(y, "name", None) or "y"))
    labelled = isinstance(y, pd.Series | pd.DataFrame)
    return pd.Series(values, frame.index) if labelled else values, outcomes
