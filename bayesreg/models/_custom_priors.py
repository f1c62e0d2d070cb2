"""The option `priors`: which columns each Normal applies to, however a factor's levels are spelled.

Unpenalised factors drop their first level, which is the first by its spelling. A prior on the
remaining differences would hold that level nearer to the others than they are to each other. So a
term that takes one Normal as a whole keeps all its levels, unless the user named the reference.
"""

from typing import Any

import numpy as np

from .._data.encoding.encoding import Encoding, term_label
from .._data.encoding.factor import Factor
from .._util.errors import InputError, listed
from .._util.types import Array
from ._references import declaration, has_arbitrary_reference


def custom_normals(priors: dict[str, Any], features: Encoding) -> tuple[Array, Array]:
    """Return the prior mean and sd of each column, which are NaN if it has no custom prior."""
    mean, sd = np.full((2, len(features.names)), np.nan)
    by_columns = {}
    for name, prior in priors.items():
        if name.strip("()").lower() == "intercept" and name not in features.term_of:
            raise InputError(
                "The intercept is always flat. To give it a prior, pass intercept=False, and name "
                "a column of ones in priors."
            )
        columns = features.find(name)
        if tuple(columns) in by_columns:
            raise InputError(f"priors names {name!r} twice, in two spellings. Keep one.")
        if prior.batch_shape not in ((), (len(columns),)):
            raise InputError(
                f"The prior for {name!r} has {prior.batch_shape[0]} entries for "
                f"{listed(features.names[j] for j in columns)}. Give one, or one for each."
            )
        by_columns[tuple(columns)] = prior
    # A column's prior overrides its term's.
    for which in sorted(by_columns, key=len, reverse=True):
        mean[list(which)], sd[list(which)] = by_columns[which].loc, by_columns[which].scale
    return mean, sd


def with_all_levels(
    priors: dict[str, Any], features: Encoding, flat: Array, contrasted: Array, intercept: bool
) -> Array:
    """Mark the `flat` columns whose terms must keep all their levels, to treat those alike.

    The `contrasted` columns belong to a treatment, which always has a reference level.
    """
    term_of = np.array(features.term_of)
    if not (priors and flat.any() and any(map(has_arbitrary_reference, features.factors))):
        return np.zeros(len(flat), bool)

    def coded(flat: Array) -> Encoding:
        return features.without_redundant(np.flatnonzero(flat).tolist(), intercept)

    usual, terms = coded(flat), {term_label(term): term for term in features.terms}
    whole, by_column = _named_terms(priors, usual)
    kept = set()
    for label, prior in whole.items():
        term, own = terms[label], term_of == label
        factors = list(filter(has_arbitrary_reference, term))
        if factors and usual.term_of.count(label) < own.sum():
            if np.any(prior.loc):
                raise _needs_a_reference(label, "has a mean other than 0", factors[0], usual)
            # With two levels, either reference gives the same difference but for its sign.
            if any(len(factor.parts) > 2 for factor in factors):
                kept.add(label)
        # Another term may have dropped a level in favour of this one, as x:g does for x.
        without = coded(flat & ~own)
        for other in terms.keys() - {label} - by_column:
            further = [f for f in terms[other] if has_arbitrary_reference(f) and f not in term]
            if further and without.term_of.count(other) > usual.term_of.count(other):
                if other not in whole:
                    raise _at_the_reference(label, other, further[0])
                kept |= {label, other}
    for label in sorted(kept.intersection(term_of[contrasted])):
        for factor in filter(has_arbitrary_reference, terms[label]):
            raise _needs_a_reference(label, "concerns a treatment", factor, usual)
    return np.isin(term_of, list(kept))


def _named_terms(priors: dict[str, Any], features: Encoding) -> tuple[dict[str, Any], set[str]]:
    """Return the priors that are one Normal for a whole term, and the terms that have any other."""
    whole, by_column = {}, set()
    for name, prior in priors.items():
        try:
            label = features.term_of[features.find(name)[0]]
        except (InputError, IndexError):  # `custom_normals` refuses it, unless it names a level.
            continue
        if prior.batch_shape or (name in features.names and name != label):
            by_column.add(label)
        else:
            whole[label] = prior
    return {label: whole[label] for label in whole if label not in by_column}, by_column


def _needs_a_reference(label: str, reason: str, factor: Factor, features: Encoding) -> InputError:
    contrasts = (features.names[j] for j in features.find(label))
    return InputError(
        f"The prior for {label!r} {reason}, so it depends on which level of {factor.name!r} is the "
        f"reference. Give it for the differences {listed(contrasts)} by name, or choose the "
        f"reference by writing {declaration(factor)} in the formula."
    )


def _at_the_reference(label: str, other: str, factor: Factor) -> InputError:
    return InputError(
        f"While {other!r} has a flat prior, the prior for {label!r} would hold only at the level "
        f"of {factor.name!r} that happens to come first. Give {other!r} a prior too, or choose "
        f"that level by writing {declaration(factor)} in the formula."
    )
