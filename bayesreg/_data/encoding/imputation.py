"""Imputation.

A factor gets a level for missing values, and a number its median and an indicator.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from ..._util.audience import flag
from ..._util.errors import InputError
from ..._util.types import Array
from ..formula.expressions import declared_column
from ..tables.column_types import floats, is_numeric, kind, missing_in
from ..tables.dates import in_days
from .assembly import Term
from .factor import Factor, Fill, dates_of


def imputing(terms: Sequence[Term], frame: pd.DataFrame, counts: Array | None) -> list[Term]:
    """Return the terms with a fill for every column that they read, followed by the indicators."""
    patterns: dict[bytes, str] = {}
    indicators: list[Term] = []
    frame = in_days(frame, dates_of(itertools.chain(*terms)))

    @cache
    def fill(name: str, as_level: bool) -> Fill:
        column, missing = frame[name], missing_in(frame[name])
        if missing.all():
            raise InputError(
                f"Column {name!r} is empty, so there is nothing to impute from. Leave it out"
                f"{flag('--exclude')}."
            )
        twin = patterns.setdefault(np.packbits(missing).tobytes(), name)
        if as_level:
            return Fill(name, "(missing)", int(missing.sum()), twin)
        median = _median(floats(column)[~missing], None if counts is None else counts[~missing])
        imputed = Fill(
            name, median // 1 if kind(column) == "truth" else median, int(missing.sum()), twin
        )
        if imputed.missing:
            indicators.append((Factor(f"missing({name})", fills=(imputed,), indicator=True),))
        return imputed

    @cache
    def filled(factor: Factor) -> Factor:
        words = [name for name in factor.inputs if not is_numeric(frame[name])]
        if declared_column(factor.name) if factor.computed else words:
            return replace(factor, fills=(fill(factor.inputs[0], True),))
        for name in words:
            if missing_in(frame[name]).any():
                raise InputError(
                    f"Column {name!r} has missing values, and {factor.name} computes with it, so "
                    "they cannot be a level. Add that term to the table as a column."
                )
        return replace(factor, fills=tuple(fill(n, False) for n in factor.inputs if n not in words))

    return [tuple(map(filled, term)) for term in terms] + indicators


def _median(values: Array, counts: Array | None) -> float:
    """Return the median, as if each value were repeated by its count."""
    order = np.argsort(values)
    below = np.arange(1.0, len(values) + 1) if counts is None else np.cumsum(counts[order])
    middle = [np.sum(below < below[-1] / 2), np.sum(below <= below[-1] / 2)]
    return float(values[order[middle]].mean())
