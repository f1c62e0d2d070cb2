"""A response whose values are the levels of an ordered scale."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..._util.audience import flag
from ..._util.errors import InputError, listed, warn
from ..._util.types import Array
from ..encoding.levels import UnseenLevelError, factorize, level_codes, ordered
from ..formula.expressions import quoted
from .column_types import floats, has_values, is_numeric, label, missing_in
from .frames import row_name

Levels = tuple[str | int, ...]  # from the lowest to the highest; whole numbers stay numbers

_MOST_LEVELS = 50


def positions(column: pd.Series, name: str, declared: Any = None) -> tuple[Array, Levels]:
    """Return each row's position on the scale, counting from 0, and the levels.

    The order is the one `declared`, or that of an ordered categorical, or that of whole numbers.
    """
    if declared is None and _is_ordered(column):
        declared = column.dtype.categories
    observed, values = ~missing_in(column), np.full(len(column), np.nan)
    if declared is None:
        levels = _whole_numbers(column[observed], name)
    else:
        levels = tuple(map(_level, declared))
    if len(levels) > _MOST_LEVELS:
        raise InputError(
            f"{name!r} has {len(levels):,} levels, and an ordered response may have "
            f"{_MOST_LEVELS}. Merge neighbouring levels, or fit it as a number with another family."
        )
    labels, by_value = tuple(map(str, levels)), is_numeric(pd.Series(levels))
    try:
        values[observed] = level_codes(column[observed], name, labels, by_value)
    except UnseenLevelError:
        others = ordered(set(factorize(column[observed])[1]).difference(labels))
        raise InputError(
            f"{name!r} has {listed(others)}, which is not among its levels, {listed(levels)}. Add "
            "it to levels, or make it a missing value if it has no place in their order."
        ) from None
    return values, levels


def check_not_ordered(column: pd.Series, name: str, declared: Any = None) -> None:
    """Refuse an ordered response under a family that is not for one."""
    if (_is_ordered(column) or declared is not None) and column.nunique() > 2:
        raise InputError(
            f"The response {name!r} has ordered levels, and this family is not for those. Use "
            f"family='ordinal'{flag('--family ordinal')}."
        )


def _is_ordered(column: pd.Series) -> bool:
    return isinstance(column.dtype, pd.CategoricalDtype) and bool(column.dtype.ordered)


def _level(value: Any) -> str | int:
    text = label(value)
    return int(text) if not isinstance(value, str) and text.lstrip("-").isdecimal() else text


def _whole_numbers(column: pd.Series, name: str) -> Levels:
    """Return the values that occur, and refuse those that have no order of their own."""
    if not has_values(column) and not is_numeric(column):
        labels = ordered(factorize(column)[1])
        raise InputError(
            f"The response {name!r} is text, and the alphabet is not an order. Make it an ordered "
            f"categorical, or write C({quoted(name)}, levels=[…]) left of the tilde. List its "
            f"levels, which are {listed(labels)}, from the lowest to the highest."
        )
    numbers = floats(column)
    if (wrong := ~np.isfinite(numbers) | (numbers != np.round(numbers))).any():
        at = int(wrong.argmax())
        raise InputError(
            f"{name!r} is {numbers[at]:.10g} in {row_name(column.index, at)}, and an ordered "
            "response is whole numbers or levels. If these are the points of a scale, list them "
            f"as in C({quoted(name)}, levels=[1, 1.5, 2]). Otherwise use another family."
        )
    levels = tuple(map(int, np.unique(numbers)))
    if 2 < len(levels) <= _MOST_LEVELS:
        _warn_of_skipped(levels, name)
    return levels


def _warn_of_skipped(levels: Sequence[int], name: str) -> None:
    step = int(np.gcd.reduce(np.diff(levels).astype(object)))
    below, above = np.array(levels[:-1]), np.array(levels[1:])
    if len(skips := np.flatnonzero(above - below > step)):
        warn(
            f"No row has {name!r} between {below[skips[0]]} and {above[skips[0]]}, so the fit "
            f"gives such a level no probability. Its levels are {listed(levels, 12)}. If one is a "
            "code for no answer, make it a missing value. If they are right, list them as in "
            f"C({quoted(name)}, levels=[…])."
        )
