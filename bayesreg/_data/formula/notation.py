"""Wilkinson's notation, right of the tilde. Each rule binds more tightly than the one above it.

    sum          [+|-] product {(+|-) product}
    product      nesting {(*|/) nesting}
    nesting      interaction {%in% interaction}
    interaction  power {: power}
    power        atom [(**|^) whole number]
    atom         name | code | . | 0 | 1 | (sum) | (sum bar sum)
    bar          one or two of |

Where R gives a result that nobody means, as for x^2 or x:1, the text is refused.
"""

import itertools
from collections.abc import Callable, Iterable, Sequence

from ..._util.errors import InputError
from .functions import MAX_COLUMNS, MAX_TALL_COLUMNS
from .tokens import Token, unreadable

Product = tuple[int, ...]  # variables by their numbers; the empty product is the intercept
Terms = dict[frozenset[int], Product]  # in order of appearance, with a:b and b:a as one

_INTERCEPT: Terms = {frozenset(): ()}
# These limits apply during the expansion, and allow for terms that are subtracted later.
_MOST_TERMS, _MOST_CROSSED = 2 * MAX_COLUMNS, 3 * MAX_TALL_COLUMNS
_MOST_PAIRS = 2_000_000


class Expansion:
    """A recursive-descent parser that expands the right side of a formula into its terms.

    It works with variables by number. `variable` numbers a name or an expression, and `dot` gives
    the numbers that a dot stands for. `group` numbers a random-effect term, from the products left
    of its bar, one product right of it, and whether the bar is single. `alone` says whether a
    variable must be a term of its own, as offsets and random effects must.
    """

    def __init__(
        self,
        text: str,
        tokens: Sequence[Token],
        variable: Callable[[Token], int],
        dot: Callable[[], Iterable[int]],
        group: Callable[[list[Product], Product, bool], int],
        alone: Callable[[int], bool],
    ) -> None:
        self.text, self.tokens, self.at = text, tokens, 0
        self.variable, self.dot, self.group, self.alone = variable, dot, group, alone

    def terms(self) -> list[Product]:
        """Return the intercept if there is one, then the main effects, the pairs, and so on."""
        try:
            terms = _INTERCEPT if self.next.kind == "end" else self._sum(outermost=True)
        except RecursionError:
            raise unreadable(self.text, "its parentheses are nested too deeply.") from None
        if self.next.kind != "end":
            raise self._unexpected()
        return sorted(terms.values(), key=len)

    @property
    def next(self) -> Token:
        return self.tokens[self.at]

    def _take(self, *signs: str) -> str | None:
        if self.next.kind != "sign" or self.next.text not in signs:
            return None
        self.at += 1
        return self.tokens[self.at - 1].text

    def _since(self, start: int) -> str:
        return self.text[self.tokens[start].start : self.tokens[self.at - 1].end]

    def _has_dot(self, start: int) -> bool:
        return any(map(is_dot, self.tokens[start : self.at]))

    def _sum(self, outermost: bool = False) -> Terms:
        terms, first = dict(_INTERCEPT) if outermost else {}, self.at
        while (signs := "".join(iter(lambda: self._take("+", "-") or "", ""))) or self.at == first:
            start, remove = self.at, signs.count("-") % 2 == 1
            operand = self._product()
            if self._since(start) == "0":
                remove = not remove
            elif "-" in signs and len(signs) > 1 and operand != _INTERCEPT:
                raise self._refusal(start, f"follows {signs!r}. Write one sign before it.")
            if remove and not outermost and frozenset() in operand:
                raise self._refusal(start, "removes the intercept: write it outside parentheses.")
            if not remove:
                terms |= {key: term for key, term in operand.items() if key not in terms}
                _check_count(len(terms))
            elif any(map(self.alone, itertools.chain(*operand))):
                raise self._refusal(
                    start, "is subtracted. Leave it out; for an offset, write offset(-x)."
                )
            else:
                for key in operand:
                    terms.pop(key, None)
        return terms

    def _product(self) -> Terms:
        start, left = self.at, self._nesting()
        while sign := self._take("*", "/"):
            right = self._nesting()
            if sign == "*":
                left = _union(left, right, self._cross(start, left, right))
            else:
                left = _union(left, self._cross(start, _together(left), right))
        return left

    def _nesting(self) -> Terms:
        start, left = self.at, self._interaction()
        while self._take("%in%"):
            left = self._cross(start, _together(self._interaction()), left)
        return left

    def _interaction(self) -> Terms:
        start, left = self.at, self._power()
        while self._take(":"):
            left = self._cross(start, left, self._power())
        return left

    def _power(self) -> Terms:
        start, base = self.at, self._atom()
        written, dotted = self._since(start), self._has_dot(start)
        if not self._take("**", "^"):
            return base
        exponent = self.next
        if exponent.kind == "end":
            raise self._unexpected()
        self.at += 1
        whole = exponent.kind == "number" and exponent.text.isdigit() and len(exponent.text) < 9
        order = int(exponent.text) if whole else 0
        if not order or (len(base) == 1 and order > 1 and not dotted):
            power = "…" if exponent.kind == "sign" else self._since(self.at - 1)
            raise self._refusal(
                start,
                "is not a power: outside I(), ** and ^ form interactions, as in (a + b)**2. Write "
                f"I({written}**{power}).",
            )
        self._check_operand(start, base)
        terms = base
        for _ in range(min(order, len(base)) - 1):
            terms = _crossed(terms, base)
        return terms

    def _atom(self) -> Terms:
        token = self.next
        if self._take("("):
            terms = self._group() if self._opens_group() else self._sum()
            if not self._take(")"):
                raise self._unexpected()
            return terms
        if self._take("."):
            return {frozenset([j]): (j,) for j in self.dot()}
        if token.kind in ("sign", "end"):
            raise self._unexpected()
        self.at += 1
        if token.kind != "number":
            return {frozenset([j := self.variable(token)]): (j,)}
        if token.text not in ("0", "1"):
            raise self._refusal(self.at - 1, f"is a bare number. Write I({token.text} * x).")
        return _INTERCEPT

    def _opens_group(self) -> bool:
        """Return whether the parenthesis just read contains a bar, as (1 + x | g) does."""
        depth = 0
        for token in itertools.islice(self.tokens, self.at, None):
            sign = token.text if token.kind == "sign" else ""
            depth += (sign == "(") - (sign == ")")
            if depth < 0 or (sign == "|" and not depth):
                return not depth
        return False

    def _group(self) -> Terms:
        start, varying = self.at, self._sum(outermost=True)
        if not self._take("|"):
            raise self._unexpected()
        single, by = not self._take("|"), self._sum()
        if self._has_dot(start) or any(map(self.alone, itertools.chain(*varying, *by))):
            raise self._refusal(start, "has a dot, an offset or another random effect in it.")
        if not varying or not by or frozenset() in by:
            raise self._refusal(start, "needs an effect and a factor, as in (1 | g).")
        effects = sorted(varying.values(), key=len)
        numbers = [self.group(effects, factors, single) for factors in by.values()]
        return {frozenset([j]): (j,) for j in numbers}

    def _cross(self, start: int, left: Terms, right: Terms) -> Terms:
        self._check_operand(start, left)
        self._check_operand(start, right)
        if left == right and self.at == start + 3 and not self._has_dot(start):
            once = self.text[self.tokens[start].start : self.tokens[start].end]
            raise self._refusal(start, f"is just {once}. For its square, write I({once}**2).")
        return _crossed(left, right)

    def _check_operand(self, start: int, terms: Terms) -> None:
        if frozenset() in terms:
            raise self._refusal(
                start, "has a 0 or 1 in a product. Write arithmetic inside I(), as in I(1 / x)."
            )
        if not terms:
            raise self._refusal(start, "has a side with no terms. Remove it.")
        if any(map(self.alone, itertools.chain(*terms))):
            raise self._refusal(
                start,
                "has an offset or a random effect in an interaction. Write offset(x * z), or (x | "
                "g).",
            )

    def _refusal(self, start: int, reason: str) -> InputError:
        return unreadable(self.text, f"{self._since(start)!r} {reason}")

    def _unexpected(self) -> InputError:
        token = self.next
        if token.kind == "end":
            return unreadable(self.text, "it ends where a term or a ')' should follow.")
        if token.kind == "sign" and token.text == "|":
            return unreadable(
                self.text, "a '|' is out of place. Write a random effect as + (1 | g)."
            )
        return unreadable(
            self.text,
            f"{self.text[token.start : token.end]!r} at position {token.start + 1} is out of "
            "place. Join terms with +, write arithmetic and comparisons inside I(), and put "
            "`backticks` around a name that has spaces or signs.",
        )


def is_dot(token: Token) -> bool:
    return token.kind == "sign" and token.text == "."


def _union(*sets: Terms) -> Terms:
    union: Terms = {}
    for key, term in itertools.chain.from_iterable(terms.items() for terms in sets):
        union.setdefault(key, term)
    _check_count(len(union))
    return union


def _together(terms: Terms) -> Terms:
    """Return one term with every variable of these.

    Invalid operands pass, and are refused later.
    """
    product = tuple(dict.fromkeys(itertools.chain(*terms.values())))
    return {frozenset(product): product} if terms and frozenset() not in terms else terms


def _crossed(left: Terms, right: Terms) -> Terms:
    if len(left) * len(right) > _MOST_PAIRS:
        raise _too_many()
    crossed: Terms = {}
    for mine, first in left.items():
        for theirs, second in right.items():
            if (key := mine | theirs) not in crossed:
                crossed[key] = first + tuple(j for j in second if j not in mine)
        _check_count(len(crossed), _MOST_CROSSED)
    return crossed


def _check_count(terms: int, most: int = _MOST_TERMS) -> None:
    if terms > most:
        raise _too_many()


def _too_many() -> InputError:
    return InputError(
        f"The formula expands to too many terms: the limit is {MAX_COLUMNS:,}, and "
        f"{_MOST_CROSSED:,} from one crossing. Cross fewer columns, or to a lower order."
    )
