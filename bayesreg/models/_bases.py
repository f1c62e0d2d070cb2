"""Which spline bases keep the first column that R leaves out.

R's `bs` and `ns` are zero at the lower bound, so that they are independent of the intercept. If
they are shrunk, the curve is then pulled to its mean at that end alone. The data therefore arrive
with the missing column added, and a term keeps it under the default prior.
"""

import itertools
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from .._data.design import Design
from .._data.encoding.assembly import Term
from .._data.encoding.encoding import Encoding, term_label
from .._data.statistics.compressed import Compressed
from .._util.errors import InputError
from .._util.types import Array
from ._positive import constrained_terms
from ._resolve import per_feature
from ._treatment import unpenalized_terms


def settle_bases(
    model: Any, data: Compressed, rows: Design | None
) -> tuple[Compressed, Design | None]:
    """Return the data without the added columns that this model does not use."""
    whole = data._schema.features
    if not whole.added:
        return data, rows
    labels = _completed_terms(model, whole, model.intercept and data._schema.intercept)
    schema = replace(data._schema, features=whole.completed_in(labels))
    columns = np.flatnonzero(np.isin(whole.names, schema.features.names))
    data = replace(data, _schema=schema, _statistics=data._statistics.columns(columns))
    return data, rows and replace(rows, schema=schema, X=rows.X[:, columns])


def _completed_terms(model: Any, whole: Encoding, intercept: bool) -> set[str]:
    shrinkage = model._shrinkage()
    if shrinkage.unpenalized is None:
        return set()
    labels = {term_label(term) for term in whole.terms if _may_complete(term, whole, intercept)}
    labels -= {whole.term_of[j] for name in shrinkage.unpenalized for j in whole.find(name)}
    for name in model.priors or {}:
        labels -= set(_terms_named(name, whole))
    # With the added column, the intercept could make every coefficient of a basis positive.
    labels -= constrained_terms(model, whole, np.zeros(len(whole.names), bool))
    if model.treatment is not None:
        labels -= set(map(term_label, unpenalized_terms(model.treatment, whole)))
    if not shrinkage.strengths:
        return labels
    # A given penalty or scale is for R's columns, unless it has values for the added ones.
    none, covered = 0.0 if shrinkage.textbook else np.inf, set[str]()
    for option, strength in shrinkage.strengths.items():
        if isinstance(strength, dict):
            covered.update(whole.term_of[j] for j in whole.added if whole.names[j] in strength)
        elif isinstance(strength, tuple):
            covered.update(_covered_by(option, strength, whole, labels, none, intercept))
    return labels & covered


def _may_complete(term: Term, whole: Encoding, intercept: bool) -> bool:
    """Test if the added columns change only the prior and not the curves that can be fitted."""
    bases = [factor for factor in term if factor.completed]
    terms = [set(other) for other in whole.terms] + ([set()] if intercept else [])
    margins = (
        set(term).difference(removed)
        for size in range(1, len(bases) + 1)
        for removed in itertools.combinations(bases, size)
    )
    spanned = all(
        any(margin <= other and all(f.categorical for f in other - margin) for other in terms)
        for margin in margins
    )
    return bool(bases) and spanned and not any(factor.sums_to_one for factor in bases)


def _terms_named(name: str, whole: Encoding) -> Iterator[str]:
    """Yield the term of a name in `priors`, which may be a contrast.

    `resolve` refuses a wrong name.
    """
    for spelling in dict.fromkeys([name, name.replace("[T.", "[")]):
        with suppress(InputError):
            yield whole.term_of[whole.find(spelling)[0]]


class _Reading(NamedTuple):
    """What a sequence of penalties or scales says of the terms, when matched to some columns."""

    penalized: set[str]
    flat: set[str]

    @property
    def splits_a_term(self) -> bool:
        return not self.penalized.isdisjoint(self.flat)


def _covered_by(
    option: str,
    strength: tuple[float, ...],
    whole: Encoding,
    labels: set[str],
    none: float,
    intercept: bool,
) -> set[str]:
    """Return the terms whose added columns a sequence includes, as a result's `penalty` does.

    If its length fits both with those columns and without, it must leave whole terms unpenalised
    in just one of the two readings.
    """

    def read(features: Encoding) -> _Reading | None:
        try:
            flat: Array = per_feature(option, strength, features, none, intercept) == none
        except InputError:
            return None
        term_of = np.array(features.term_of)
        return _Reading(set(term_of[~flat]), set(term_of[flat]))

    written, completed = read(whole.completed_in(())), read(whole.completed_in(labels))
    if completed is None or labels.isdisjoint(completed.penalized):
        return set()
    if written and written.splits_a_term == completed.splits_a_term:
        raise InputError(
            f"The {len(strength)} values of {option} could count either the first column of each "
            "spline or the first level of each unpenalised factor. Give a dict by column or term, "
            "such as dict(zip(estimate.names, estimate.penalty))."
        )
    return set() if written and completed.splits_a_term else completed.penalized
