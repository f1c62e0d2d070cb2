"""The option `positive`: which coefficients it keeps at or above zero.

If every level of a factor had a coefficient, the intercept could make them all positive, and the
constraint would say nothing. So a constrained factor is coded by its differences from its first
level, whether or not it is penalised.
"""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from .._core.penalty import Penalty
from .._core.prior import Prior
from .._data.encoding.encoding import Encoding, term_label
from .._engine.mode.penalties.non_negative import NonNegative
from .._util.errors import InputError, listed
from .._util.types import Array
from ._options import names

Positive = bool | Sequence[str | int]


class Truncatable(Prior):
    """A prior with a MAP, whose coefficients may be kept at or above zero."""

    def non_negative(self, penalty: Penalty, positive: Array) -> Penalty:
        return NonNegative(penalty, positive)


def checked_positive(argument: Any) -> Positive:
    if isinstance(argument, bool | np.bool_) or argument is None:
        return bool(argument)
    try:
        return names("positive", argument) or False
    except InputError:
        raise InputError(
            "positive must be True, False, or a list of columns or terms by name or position, "
            f"not {argument!r}."
        ) from None


def terms_named(names: Iterable[str | int], features: Encoding) -> set[str]:
    """Return the terms of these names, which may be contrasts. A wrong name is passed over."""
    found = set()
    for name in names:
        with suppress(InputError, IndexError):
            found.add(features.term_of[find_column(name, features)[0]])
    return found


def constrained_terms(model: Any, features: Encoding, flat: Array) -> set[str]:
    """Return the terms that have a constrained coefficient. `flat` marks the unpenalised ones."""
    positive, unpenalized = model._shrinkage().positive, model._shrinkage().unpenalized
    if positive is not True:
        return terms_named(positive or (), features)
    if unpenalized is None:
        return set(features.term_of)
    return set(np.array(features.term_of)[~flat]) - terms_named(model.priors or {}, features)


def contrasted_columns(terms: set[str], features: Encoding) -> Array:
    """Mark the columns of those among these terms that have a factor."""
    with_levels = [term_label(t) for t in features.terms if any(f.categorical for f in t)]
    return np.isin(features.term_of, list(terms.intersection(with_levels)))


def positive_columns(
    positive: Positive, whole: Encoding, features: Encoding, default: Array
) -> Array | None:
    """Mark the constrained `features`, or return None if there are none.

    True stands for the `default` ones. A position counts the columns of the `whole` encoding.
    """
    if positive is False:
        return None
    plain = np.isin(np.arange(len(default)), features.outside_smooths)
    if positive is True:  # An indicator of missing values is no column of the user's.
        mask = default & plain & [not any(f.indicator for f in c.term) for c in features.columns]
        return mask if mask.any() else None
    mask = np.zeros(len(default), bool)
    for name in positive:
        mask[
            find_column(
                whole.names[whole.find(name)[0]] if isinstance(name, int) else name, features
            )
        ] = True
    if smooths := {features.term_of[j]: None for j in np.flatnonzero(mask & ~plain)}:
        raise InputError(
            f"The coefficients of the smooth {listed(smooths)} mean nothing one by one, so their "
            "signs would not make it rise or stay above zero. Leave it out of positive."
        )
    return mask if mask.any() else None


def find_column(name: str | int, features: Encoding) -> list[int]:
    """Find a column or a term. A level may be spelled as g[b] or as g[T.b]."""
    if isinstance(name, str) and name not in features.names:
        level = name.replace("[T.", "[")
        for j, column in enumerate(features.names):
            if column.replace("[T.", "[") == level:
                return [j]
        if name.strip("()").lower() == "intercept" and name not in features.term_of:
            raise InputError(
                "The intercept is always free. To constrain it, pass intercept=False, and name a "
                "column of ones in positive."
            )
    return features.find(name)
