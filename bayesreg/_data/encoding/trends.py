"""Which terms read a column of dates as a number, as a trend or a smooth of time does."""

import ast
from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cache

import pandas as pd

from ..._util.errors import DoubtfulFactorWarning, InputError
from ..._util.threads import ignoring
from ..formula.expressions import parse
from ..formula.grammar import outside_grammar
from ..tables.column_types import has_values, missing_in
from ..tables.dates import AmbiguousDatesError, DateColumn, read_dates
from .assembly import Term
from .factor import Factor
from .levels import check_factor, factorize, like_dates

_SAMPLE = 100  # This many rows rule out most columns of labels at little cost.


def with_dates(terms: Iterable[Term], frame: pd.DataFrame, named: Collection[str]) -> list[Term]:
    """Return the terms with the dates that each counts in days, among the columns `named`."""

    @cache
    def dated(factor: Factor) -> Factor:
        names = [name for name in factor.inputs if name in named and not has_values(frame[name])]
        found = (_dates_in(frame[name][~missing_in(frame[name])], factor) for name in names)
        return replace(factor, dates=tuple(filter(None, found))) if names else factor

    return [tuple(map(dated, term)) for term in terms] if named else list(terms)


def _needs_numbers(factor: Factor, column: pd.Series) -> bool:
    """Return whether the factor has no use for this column's values as they are."""
    if factor.computed:  # date.dt.month and date > '2020-03-01' work on the dates themselves.
        nodes = ast.walk(parse(factor.name))
        quotes = any(isinstance(n, ast.Constant) and isinstance(n.value, str) for n in nodes)
        return not (quotes or outside_grammar(factor.name) or column.name in factor.label_inputs)
    if column.dtype != "category" and like_dates(factorize(column[:_SAMPLE])[1]):
        return True
    try:  # Labels such as 1990Q1 are a factor if they repeat, as they do in a panel.
        with ignoring(DoubtfulFactorWarning, ""):
            check_factor(column, factor.name)
    except InputError:
        return True
    return False


def _dates_in(column: pd.Series, factor: Factor) -> DateColumn | None:
    """Return how the factor reads the column, or None if it holds no dates that it must count."""
    labels = pd.Series(factorize(column[:_SAMPLE])[1], dtype=object)
    if (
        not labels.str.contains(r"\d").any()
        or pd.to_numeric(labels, errors="coerce").notna().any()
        or not _needs_numbers(factor, column)
    ):
        return None
    try:
        dates = read_dates(column)
    except InputError as error:
        if isinstance(error, AmbiguousDatesError) or _begins_with_dates(column, labels.tolist()):
            raise
        return None
    return DateColumn(str(column.name), dates.are_durations, dates.day_first)


def _begins_with_dates(column: pd.Series, labels: list[str]) -> bool:
    try:
        read_dates(column[:1])
    except InputError:
        return like_dates(labels)
    return True
