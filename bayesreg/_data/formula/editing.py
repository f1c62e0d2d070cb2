"""Changing one part of a formula, and keeping the rest as the user wrote it."""

from collections.abc import Collection, Iterable, Iterator, Sequence

from ..encoding.assembly import Term
from ..encoding.encoding import term_text
from .parser import has_dot, parse_formula
from .tokens import tokenize


def group_text(
    by: Term, slopes: Iterable[str] = (), intercept: bool = True, correlated: bool = True
) -> str:
    """Return a random-effect term as a formula spells it."""
    effects = " + ".join(["1" if intercept else "0", *slopes])
    return f"({effects} {'|' if correlated else '||'} {term_text(by)})"


def offset_text(offset: Term) -> str:
    return f"offset({term_text(offset)})"


def terms_in(formula: str, free: Iterable[str], columns: Collection[str]) -> list[str]:
    """Spell out the terms, the offsets and the random effects. A dot means the `free` columns."""
    _, terms, _, offsets, groups, _ = parse_formula(formula, free, columns)
    return [
        *map(term_text, terms),
        *(offset_text((offset,)) for offset in offsets),
        *(group_text(g.by, map(term_text, g.slopes), g.intercept, g.correlated) for g in groups),
    ]


def with_response(formula: str, response: str) -> str:
    return f"{response} {formula[_tilde(formula) :]}"


def with_terms(
    formula: str, old: Sequence[str], new: Sequence[str], columns: Collection[str]
) -> str:
    """Put the `new` terms in the place of the `old`, or else at the end.

    A product such as a*b is spelled out if it holds an old term. From a dot, that is subtracted.
    """
    left, parts, unseen, waiting = formula[: _tilde(formula) + 1], [], list(old), list(new)
    for sign, summand in _summands(formula):
        spelled_out = sign == "+" and not has_dot(summand)
        terms = terms_in(f"{left} {summand}", (), columns) if spelled_out else []
        if set(terms).isdisjoint(old):
            parts.append(f"{sign} {summand}")
            continue
        parts += [f"+ {term}" for term in (*(t for t in terms if t not in old), *waiting)]
        unseen, waiting = [term for term in unseen if term not in terms], []
    parts += [*(f"- {term}" for term in unseen), *(f"+ {term}" for term in waiting)]
    return f"{left} {' '.join(parts).removeprefix('+ ')}"


def _tilde(formula: str) -> int:
    return next(token.start for token in tokenize(formula) if token[:2] == ("sign", "~"))


def _summands(formula: str) -> Iterator[tuple[str, str]]:
    """Yield each part of the outermost sum right of the tilde, after its sign."""
    right = formula[_tilde(formula) + 1 :]
    sign, start, depth = "+", 0, 0
    for token in tokenize(right):
        symbol = token.text if token.kind == "sign" else ""
        depth += (symbol == "(") - (symbol == ")")
        if token.kind == "end" or (symbol in ("+", "-") and not depth):
            if summand := right[start : token.start].strip():
                yield sign, summand
                sign = "+"
            sign, start = "+" if (sign == "-") == (symbol == "-") else "-", token.end
