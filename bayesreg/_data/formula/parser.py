"""Parsing a formula into its response, terms, offsets and random effects."""

import ast
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from ..._util.errors import InputError, unknown_name
from ..encoding.assembly import Term
from ..encoding.encoding import term_inputs, term_label
from ..encoding.factor import Factor
from ..encoding.grouping import GroupTerm
from .expressions import (
    LETTER,
    NUMBER,
    QUOTED,
    as_python,
    identity,
    parse,
    quoted,
    text,
    unquoted,
    variables,
)
from .grammar import check_tree, checked
from .notation import Expansion, Product, is_dot
from .survival import survival
from .tokens import Token, tokenize

NoiseTerms = str | Sequence[str | int] | None

_OFFSET = re.compile(r"offset\s*(\(.*\))", re.DOTALL)
_SURV = re.compile(r"\s*Surv\s*\(")
_CONSTANT = re.compile(rf"{NUMBER}|True|False|None")


class Event(NamedTuple):
    """The status of Surv(time, status), and the code for censoring of a row without an event."""

    status: Factor
    side: int


class Formula(NamedTuple):
    response: Factor
    terms: list[Term]
    intercept: bool
    offsets: tuple[Factor, ...]
    groups: list[GroupTerm]
    event: Event | None


def parse_formula(
    formula: str, available: Iterable[str], columns: Iterable[str] | None = None
) -> Formula:
    """Parse `y ~ a + b`. A dot means the `available` columns, except the response and groupings.

    If all the table's `columns` are given, a name that is not among them is refused.
    """
    reader = _Reader(formula, available, columns)
    with reader.advising():
        left, right = _sides(formula)
        if not left:
            raise InputError(
                f"The formula {formula!r} needs one response left of a tilde: 'y ~ a + b'."
            )
        response = reader.response(left)
        of_response = response.inputs + (reader.event.status.inputs if reader.event else ())
        terms, intercept, offsets, groups = reader.terms(right, without=of_response)
        if groups and has_dot(formula):
            taken = of_response + term_inputs(group.by for group in groups)
            terms = reader.terms(right, without=taken)[0]
    if (response,) in [*terms, *(term for g in groups for term in (g.by, *g.slopes))]:
        raise InputError(f"The response of {formula!r} is also among its predictors.")
    return Formula(response, terms, intercept, offsets, groups, reader.event)


class _Words(NamedTuple):
    """What the messages about a second set of terms say."""

    name: str
    quantity: str
    for_an_offset: str


_NOISE = _Words("The noise terms", "a σ", "Give a known spread as weights.")
_HURDLE = _Words("The hurdle's terms", "a probability", "Write the log exposure as a term.")


def parse_noise_terms(
    written: NoiseTerms,
    available: Sequence[str],
    columns: Collection[str] | None = None,
    has_hurdle: bool = False,
) -> list[Term]:
    """Parse `~ a + b`, `a + b`, one column's name, or a list of names and positions.

    With `has_hurdle` they are a hurdle's terms, which are written in the same way.
    """
    if not isinstance(written, str) or written in (available if columns is None else columns):
        at: dict[str | int, str] = dict(enumerate(available))
        names = [written] if isinstance(written, str) else written or ()
        return [(Factor(at.get(name, str(name))),) for name in names]
    reader, words = _Reader(written, available, columns), _HURDLE if has_hurdle else _NOISE
    subject = f"{words.name} {written!r}"
    with reader.advising():
        left, right = _sides(written)
        if left:
            raise InputError(f"{subject} take no response: write them as '~ a + b'.")
        terms, intercept, offsets, groups = reader.terms(right)
    if has_hurdle and not intercept:
        raise InputError(f"{subject} always have an intercept, so leave out the 0 or the -1.")
    if groups:
        raise InputError(
            f"{subject} cannot have a random effect. For {words.quantity} for each level, write "
            "the factor alone."
        )
    _check_no_smooth(terms, words.name)
    if offsets:
        raise InputError(f"{subject} take no offset. {words.for_an_offset}")
    return terms


def named_columns(
    formula: str | None, noise_terms: NoiseTerms, columns: Collection[str]
) -> list[str]:
    """Return the columns that these texts name, including those that they only subtract."""
    return [name for factor in _written(formula, noise_terms, columns) for name in factor.inputs]


def label_columns(
    formula: str | None, noise_terms: NoiseTerms, columns: Collection[str]
) -> set[str]:
    """Return the columns whose cells must keep their spelling, as `C(name)` and groupings need."""
    factors = (f for group in group_terms(formula, columns) for f in group.by if not f.computed)
    declared = {name for f in _written(formula, noise_terms, columns) for name in f.label_inputs}
    return declared.union(factor.name for factor in factors)


def group_terms(formula: str | None, columns: Collection[str] = ()) -> list[GroupTerm]:
    if not (formula and any(token[:2] == ("sign", "|") for token in _sides(formula)[1])):
        return []
    return parse_formula(formula, columns).groups


def has_smooth(formula: str | None) -> bool:
    codes = (token.text for token in tokenize(formula or "") if token.kind == "code")
    return any(re.match(r"s\s*\(", code) for code in codes)


def has_survival(formula: object) -> bool:
    return isinstance(formula, str) and bool(_SURV.match(formula))


def has_dot(formula: str) -> bool:
    """Return whether a formula includes columns that it does not name."""
    return any(map(is_dot, tokenize(formula)))


def _written(
    formula: str | None, noise_terms: NoiseTerms, columns: Collection[str]
) -> Iterator[Factor]:
    noise = noise_terms if isinstance(noise_terms, str) and noise_terms not in columns else None
    for written in filter(None, [formula, noise]):
        reader = _Reader(written, columns, None)
        with reader.advising():
            left, right = _sides(written)
            if left:
                reader.response(left)
            for token in right:
                if token.kind in ("name", "code"):
                    reader.variable(token)
        yield from (factor for factor, _ in reader.factors)


def _sides(formula: str) -> tuple[list[Token], list[Token]]:
    tokens = list(tokenize(formula))
    tilde = next((j for j, token in enumerate(tokens) if token[:2] == ("sign", "~")), -1)
    return tokens[: max(tilde, 0)], tokens[tilde + 1 :]


class _Reader:
    """A numbering of the variables in one formula, however often and however each is spelled."""

    def __init__(
        self, formula: str, available: Iterable[str], columns: Iterable[str] | None
    ) -> None:
        self.formula, self.available = formula, list(available)
        self.columns = dict.fromkeys(self.available if columns is None else columns)
        self.strict = columns is not None
        self.numbers: dict[tuple[str, bool], int] = {}
        self.factors: list[tuple[Factor, bool]] = []  # with whether it is an offset
        self.groups: list[GroupTerm] = []  # these have the numbers −1, −2, …
        self.event: Event | None = None

    def response(self, tokens: list[Token]) -> Factor:
        """Read the left side of the tilde, where the operators are arithmetic, as in R."""
        written = self.formula[: tokens[-1].end].strip()
        if len(tokens) == 1 and tokens[0].kind == "name":
            return self.factors[self._number(Factor(tokens[0].text))][0]
        if len(tokens) == 1 and _SURV.match(tokens[0].text):
            return self._survival(tokens[0].text)
        code = (
            f"({t.text})" if t.kind == "code" else self.formula[t.start : t.end] for t in tokens
        )
        tree = checked(" ".join(code), self.columns)
        match tree:
            case ast.BinOp(a, ast.Add(), b) if len(tokens) > 1 and variables(a) and variables(b):
                raise InputError(
                    f"The formula {self.formula!r} needs one response left of a tilde. Fit each "
                    f"in turn, or write I({written}) for their sum."
                )
        if not variables(tree):
            raise InputError(f"The response {written!r} has no column in it.")
        return self.factors[self._number(_factor(tree))][0]

    def _survival(self, written: str) -> Factor:
        call = parse(as_python(written, self.columns))
        if not isinstance(call, ast.Call) or text(call.func) != "Surv":
            raise InputError(f"Write Surv(time, status) alone left of the tilde, not {written!r}.")
        response, status, side = survival(call)
        self.event = Event(self.factors[self._number(_factor(check_tree(status)))][0], side)
        return self.factors[self._number(_factor(check_tree(response)))][0]

    def terms(
        self, tokens: list[Token], without: Collection[str] = ()
    ) -> tuple[list[Term], bool, tuple[Factor, ...], list[GroupTerm]]:
        def dot() -> list[int]:
            return [self._number(Factor(name)) for name in self.available if name not in without]

        def alone(number: int) -> bool:
            return number < 0 or self.factors[number][1]

        products = Expansion(self.formula, tokens, self.variable, dot, self._group, alone).terms()
        terms = _with_by([self._term(p) for p in products if p and not alone(p[0])])
        others = [p[0] for p in products if p and alone(p[0])]
        offsets = self._term(tuple(j for j in others if j >= 0))
        return terms, () in products, offsets, [self.groups[~j] for j in others if j < 0]

    def _term(self, product: Product) -> Term:
        return tuple(self.factors[j][0] for j in product)

    def _group(self, effects: list[Product], by: Product, correlated: bool) -> int:
        slopes = tuple(self._term(product) for product in effects if product)
        _check_no_smooth([*slopes, self._term(by)], "A random effect")
        term = GroupTerm(self._term(by), () in effects, slopes, correlated)
        if term not in self.groups:
            self.groups.append(term)
        return ~self.groups.index(term)

    def variable(self, token: Token) -> int:
        if token.kind == "name":
            return self._number(Factor(token.text))
        offset = _OFFSET.fullmatch(token.text)
        tree = checked(offset[1] if offset else token.text, self.columns)
        if not variables(tree):
            raise InputError(f"The term {token.text!r} has no column in it.")
        return self._number(_factor(tree), offset=bool(offset))

    def _number(self, factor: Factor, offset: bool = False) -> int:
        key = identity(factor.name) if factor.computed else quoted(factor.name), offset
        if key not in self.numbers:
            for name in factor.inputs if self.strict else ():
                if name in ("TRUE", "FALSE") and name not in self.columns:
                    raise InputError(f"There is no column {name!r}. Write {name.title()}.")
                if name not in self.columns:
                    raise unknown_name("column", name, self.columns)
            self.numbers[key] = len(self.factors)
            self.factors.append((factor, offset))
        return self.numbers[key]

    @contextmanager
    def advising(self) -> Iterator[None]:
        """Add to an error the right spelling of a name that was written without backticks."""
        try:
            yield
        except InputError as error:
            bare = re.sub(QUOTED, " ", self.formula)
            awkward = [
                name
                for name in self.columns
                if name in bare
                and (_CONSTANT.fullmatch(name) or not re.fullmatch(rf"{LETTER}*|\W", name))
                and re.search(rf"(?<!{LETTER}){re.escape(name)}(?!{LETTER})", bare)
            ]
            if not awkward:
                raise
            name = max(awkward, key=len)
            raise InputError(f"{error} For the column {name!r}, write {quoted(name)}.") from None


def _factor(tree: ast.expr) -> Factor:
    if isinstance(tree, ast.Name):
        return Factor(unquoted(tree.id))
    return Factor(text(tree), computed=True)


def _with_by(terms: list[Term]) -> list[Term]:
    """Rewrite s(x, by=g) as g + s(x):g. Each curve is centred, so g supplies its level."""
    if not any(factor.is_smooth for term in terms for factor in term):
        return terms
    rewritten: dict[frozenset[Factor], Term] = {}
    for term in terms:
        if sum(factor.is_smooth for factor in term) > 1:
            raise InputError(
                f"{term_label(term)} crosses two smooths. See docs/unsupported.md for smooths of "
                "several variables."
            )
        product: list[Factor] = []
        for factor in term:
            call = parse(factor.name) if factor.is_smooth else None
            if isinstance(call, ast.Call):
                by = [_factor(option.value) for option in call.keywords if option.arg == "by"]
                rest = [option for option in call.keywords if option.arg != "by"]
                if by and not by[0].inputs:
                    raise InputError(f"In {factor.name}, by must be a column, without quotes.")
                if by and (by[0],) not in terms:
                    rewritten = {frozenset(by): (by[0],)} | rewritten
                product += [_factor(ast.Call(call.func, call.args, rest)), *by]
            else:
                product.append(factor)
        rewritten.setdefault(frozenset(product), tuple(dict.fromkeys(product)))
    return sorted(rewritten.values(), key=len)


def _check_no_smooth(terms: Iterable[Term], place: str) -> None:
    for factor in (factor for term in terms for factor in term if factor.is_smooth):
        raise InputError(
            f"{place} cannot hold the smooth {factor.name}. Use a spline such as ns(x, df=3)."
        )
