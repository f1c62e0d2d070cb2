"""A formula's text → its response and terms. formulaic does the parsing."""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from ..._util.errors import InputError
from .encoding import Term
from .variable import Factor


class Formula(NamedTuple):
    response: Factor
    terms: list[Term]
    intercept: bool


def parse_formula(text: str, available: Iterable[str]) -> Formula:
    """`y ~ a + b`; a dot stands for the `available` columns that are not in the response."""
    parsed = _parse(text, available)
    if not (hasattr(parsed, "lhs") and len(parsed.lhs) == 1):
        raise InputError(f"The formula {text!r} needs one response left of a tilde: 'y ~ a + b'.")
    responses, _ = _terms(parsed.lhs, text)
    if [len(term) for term in responses] != [1]:
        raise InputError(f"The response of {text!r} must be one column or expression.")
    terms, intercept = _terms(parsed.rhs, text)
    if responses[0] in terms:
        raise InputError(f"The response of {text!r} is also among its predictors.")
    return Formula(responses[0][0], terms, intercept)


def parse_noise_terms(
    given: str | Sequence[str | int] | None, available: Sequence[str]
) -> list[Term]:
    """`~ a + b`, `a + b`, one column's name, or a list of names and positions."""
    if isinstance(given, str) and given not in available:
        parsed = _parse(given, available)
        if hasattr(parsed, "lhs"):
            raise InputError(
                f"The noise terms {given!r} take no response: write them as '~ a + b'."
            )
        return _terms(parsed, given)[0]
    at: dict[str | int, str] = dict(enumerate(available))
    names = [given] if isinstance(given, str) else given or ()
    return [(Factor(at.get(name, str(name))),) for name in names]


def named_columns(
    formula: str | None, noise_terms: str | Sequence[str | int] | None, columns: Collection[str]
) -> list[str]:
    """The columns that these texts spell out, even those that they only subtract."""
    texts = [formula] if formula else []
    if isinstance(noise_terms, str) and noise_terms not in columns:
        texts.append(noise_terms)
    return [name for text in texts for factor in _written(text) for name in factor.inputs]


def label_columns(
    formula: str | None, noise_terms: str | Sequence[str | int] | None, columns: Collection[str]
) -> set[str]:
    """The columns whose cells must keep their spelling, as `C(name)` needs."""
    texts = [formula] if formula else []
    if isinstance(noise_terms, str) and noise_terms not in columns:
        texts.append(noise_terms)
    return {name for text in texts for factor in _written(text) for name in factor.label_inputs}


def has_dot(formula: str) -> bool:
    """Whether a formula takes in columns that it does not name."""
    from formulaic.parser import DefaultFormulaParser

    with _reading(formula):
        return any(token.token == "." for token in DefaultFormulaParser().get_tokens(formula))


def _written(text: str) -> list[Factor]:
    from formulaic.parser import DefaultFormulaParser

    with _reading(text):
        tokens = [
            (t.token, t.kind and t.kind.value) for t in DefaultFormulaParser().get_tokens(text)
        ]
    return [
        Factor(name, computed=kind == "python")
        for name, kind in tokens
        if kind in ("name", "python")
    ]


def _parse(text: str, available: Iterable[str]) -> Any:
    import formulaic

    context = {"__formulaic_variables_available__": list(available)}
    with _reading(text):
        return formulaic.Formula.from_spec(text, context=context)


@contextmanager
def _reading(text: str) -> Iterator[None]:
    import formulaic

    try:
        yield
    except (formulaic.errors.FormulaicError, SyntaxError, ValueError, KeyError) as error:
        reason = re.sub(r"\x1b\[[\d;]*m", "", str(error)).replace("\n\n", " At: ")
        raise InputError(
            f"Cannot read the formula {text!r}: {reason}. Put `backticks` around a name that has "
            "spaces or signs."
        ) from None


def _terms(side: Any, text: str) -> tuple[list[Term], bool]:
    if not all(hasattr(term, "factors") for term in side):
        raise InputError(f"The formula {text!r} has parts split by '|'; groups are not supported.")
    terms, intercept = [], False
    for term in side:
        methods = [factor.eval_method.value for factor in term.factors]
        if str(term) == "1":
            intercept = True
        elif "literal" in methods:
            raise InputError(
                f"The term {str(term)!r} has a bare number. Write I(2 * x) to scale x."
            )
        else:
            pairs = zip(term.factors, methods, strict=True)
            terms.append(tuple(Factor(f.expr, computed=how == "python") for f, how in pairs))
    return terms, intercept
