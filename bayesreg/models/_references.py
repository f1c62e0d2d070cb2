"""Reference levels that the user did not choose. No model may depend on which level that is."""

import ast

from .._data.encoding.assembly import width
from .._data.encoding.encoding import term_label
from .._data.encoding.factor import Factor
from .._data.encoding.grouping import Grouping
from .._data.formula.expressions import parse, quoted
from .._util.errors import InputError


def has_arbitrary_reference(factor: Factor) -> bool:
    """Return whether it has levels, and is not written as C(g, levels=…)."""
    call = parse(factor.name) if factor.computed else None
    declared = isinstance(call, ast.Call) and any(word.arg == "levels" for word in call.keywords)
    return factor.categorical and not declared


def declaration(factor: Factor) -> str:
    """Return the formula's text that would choose the factor's reference level."""
    return f"C({quoted(factor.inputs[0])}, levels=[…])"


def check_uncorrelated_slopes(grouping: Grouping) -> None:
    """Refuse (1 + g || h), under which the groups differ least at the first level of g."""
    for slopes in (part.slopes for part in grouping.parts if not part.correlated):
        for term in slopes.terms:
            factors = list(filter(has_arbitrary_reference, term))
            if factors and slopes.term_of.count(label := term_label(term)) < width(term):
                raise InputError(
                    f"With ||, the groups of {grouping.name!r} would differ least at the level of "
                    f"{factors[0].name!r} that happens to come first. Give every level an effect, "
                    f"in a separate term (0 + {label} || {grouping.name}), or choose the first "
                    f"level by writing {declaration(factors[0])}."
                )
