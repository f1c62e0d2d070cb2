"""Imputation: a factor gets a level for its gaps, and a number its median and an indicator."""

from collections.abc import Iterable
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from ..._util.errors import InputError
from ..._util.types import Array
from ..formula.expressions import declared_column
from ..tables.column_types import floats, gaps_in, is_numeric, kind
from .assembly import Term
from .factor import Factor, Fill


def imputing(terms: Iterable[Term], frame: pd.DataFrame, counts: Array | None) -> list[Term]:
    """These terms with a fill for every column that they read, and then the indicators."""
    patterns: dict[bytes, str] = {}
    indicators: list[Term] = []

    @cache
    def fill(name: str, as_level: bool) -> Fill:
        column, gaps = frame[name], gaps_in(frame[name])
        if gaps.all():
            raise InputError(
                f"Column {name!r} is empty, so there is nothing to impute from. Leave it out "
                "(--exclude on the command line)."
            )
        twin = patterns.setdefault(np.packbits(gaps).tobytes(), name)
        if as_level:
            return Fill(name, "(missing)", int(gaps.sum()), twin)
        median = _median(floats(column)[~gaps], None if counts is None else counts[~gaps])
        found = Fill(
            name, median // 1 if kind(column) == "truth" else median, int(gaps.sum()), twin
        )
        if found.gaps:
            indicators.append((Factor(f"missing({name})", fills=(found,), indicator=True),))
        return found

    @cache
    def filled(factor: Factor) -> Factor:
        words = [name for name in factor.inputs if not is_numeric(frame[name])]
        if declared_column(factor.name) if factor.computed else words:
            return replace(factor, fills=(fill(factor.inputs[0], True),))
        for name in words:
            if gaps_in(frame[name]).any():
                raise InputError(
                    f"Column {name!r} has missing values, and {factor.name} computes with it, so "
                    "they cannot be a level. Add that term to the table as a column."
                )
        return replace(factor, fills=tuple(fill(n, False) for n in factor.inputs if n not in words))

    return [tuple(map(filled, term)) for term in terms] + indicators


def _median(values: Array, counts: Array | None) -> float:
    """As if each value were written out as many times as its count."""
    order = np.argsort(values)
    below = np.arange(1.0, len(values) + 1) if counts is None else np.cumsum(counts[order])
    middle = [np.sum(below < below[-1] / 2), np.sum(below <= below[-1] / 2)]
    return float(values[order[middle]].mean())
