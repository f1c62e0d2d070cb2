"""How a table becomes a matrix: the terms, their columns, and the names of those.

Every factor is encoded with one column per level. Terms under a flat prior then give up their
redundant columns, so the data can be compressed before the prior is known.
"""

import ast
import itertools
import math
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..._util.errors import InputError, listed, unknown_name
from ..._util.types import Array
from ..formula.expressions import declared_column, identity, parse, quoted
from ..formula.functions import MAX_COLUMNS as MAX_COLUMNS
from ..formula.functions import Counts, check_width, stated_width
from ..formula.smooths import LINEAR
from ..tables.column_types import floats
from ..tables.frames import all_numeric, number_columns, numeric_column, select
from .assembly import Term as Term
from .assembly import assembled, width
from .factor import Factor


class Smooth(NamedTuple):
    """The positions of one curve's columns. A periodic curve has no straight part."""

    linear: list[int]
    curved: list[int]


class Column(NamedTuple):
    """One feature: the product of one level, or one column, of each factor of a term."""

    term: Term
    cell: tuple[int, ...]

    @property
    def parts(self) -> Iterable[tuple[Factor, int]]:
        """Each factor, with the position of its level or column."""
        return zip(self.term, self.cell, strict=True)


@dataclass(frozen=True)
class Encoding:
    names: tuple[str, ...]
    terms: tuple[Term, ...] = ()  # empty where the names are simply numeric columns of the table
    kept: tuple[int, ...] | None = None  # which of the terms' columns remain, if not all

    @classmethod
    def learn(
        cls,
        terms: Iterable[Term],
        frame: pd.DataFrame,
        check: Callable[[int], None] = lambda columns: None,
        counts: Counts = None,
    ) -> Self:
        """Learn the terms' levels and transforms.

        `check` may first refuse the number of columns.
        """
        terms = list(terms)
        check_width(len(terms), len(frame))
        factors = dict.fromkeys(itertools.chain(*terms))
        bases = {f: size for f in factors if f.computed and (size := stated_width(parse(f.name)))}
        numeric = number_columns(frame)
        learned = {
            factor: factor
            if factor.plain and factor.name in numeric
            else factor.learn(frame, counts)
            for factor in factors
            if factor not in bases
        }
        widths = bases | {factor: len(known.parts) or 1 for factor, known in learned.items()}
        total = sum(math.prod(widths[factor] for factor in term) for term in terms)
        check_width(total, len(frame))
        check(total)
        learned |= {factor: factor.learn(frame, counts) for factor in bases}
        return cls._of(tuple(tuple(learned[factor] for factor in term) for term in terms))

    @classmethod
    def _of(cls, terms: tuple[Term, ...]) -> Self:
        check_width(sum(map(width, terms)))
        names = tuple(cell_name(term, cell) for term in terms for cell in cells(term))
        if len(set(names)) < len(names):
            twice = [name for name, count in Counter(names).items() if count > 1]
            raise InputError(f"Two features would both be named {listed(twice)}. Rename a column.")
        plain = all(len(t) == 1 and t[0].plain for t in terms)
        return cls(names, () if plain else terms)

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(itertools.chain(*self.terms)))

    @cached_property
    def inputs(self) -> tuple[str, ...]:
        """The columns of the table that are read."""
        return term_inputs(self.terms) if self.terms else self.names

    @cached_property
    def columns(self) -> tuple[Column, ...]:
        """What each feature is. A position always means one among these, as among `names`."""
        every = [Column(term, cell) for term in self._spelled_out() for cell in cells(term)]
        return tuple(every if self.kept is None else (every[at] for at in self.kept))

    @cached_property
    def term_of(self) -> tuple[str, ...]:
        """The term that each column belongs to."""
        return tuple(term_label(term) for term, _ in self.columns) if self.terms else self.names

    @cached_property
    def added(self) -> tuple[int, ...]:
        """The positions of the columns that complete a basis, and that R would not have."""
        if not any(factor.completed for factor in self.factors):
            return ()
        return tuple(
            j
            for j, column in enumerate(self.columns)
            if any(factor.completed and not at for factor, at in column.parts)
        )

    @cached_property
    def plain_columns(self) -> dict[str, int]:
        """The position of each column of the table that is also a column of the matrix."""
        if not self.terms:
            return self._positions
        plain = {t[0].name for t in self.terms if len(t) == 1 and t[0].plain}
        return {name: j for j, name in enumerate(self.names) if name in plain}

    @cached_property
    def logged(self) -> set[str]:
        """The columns of the table whose own logarithm enters a term."""
        return {name for factor in self.factors for name in factor.logged}

    @cached_property
    def smooths(self) -> dict[str, Smooth]:
        """Each curve by its name. A smooth that is crossed with a factor has one for each level."""
        found: dict[str, Smooth] = {}
        if not any(factor.is_smooth for factor in self.factors):
            return found
        for j, column in enumerate(self.columns):
            for part in (factor.parts[k] for factor, k in column.parts if factor.is_smooth):
                names = (f.name if f.is_smooth else cell_name((f,), (k,)) for f, k in column.parts)
                smooth = found.setdefault(":".join(names), Smooth([], []))
                (smooth.linear if part == LINEAR else smooth.curved).append(j)
        return found

    @property
    def curved_columns(self) -> Array:
        return np.array([j for smooth in self.smooths.values() for j in smooth.curved], int)

    @property
    def outside_smooths(self) -> Array:
        """The positions of the features that results show. A smooth's basis means nothing alone."""
        bases = [j for smooth in self.smooths.values() for j in (*smooth.linear, *smooth.curved)]
        return np.delete(np.arange(len(self.names)), bases)

    def reading(self, column: str) -> Array:
        """Return the positions of the features that depend on this column of the table."""
        labels = {term_label(term) for term in self.terms if column in term_inputs([term])}
        return np.flatnonzero(
            [label in (labels if self.terms else [column]) for label in self.term_of]
        )

    def restricted(self, kept: Array) -> "Encoding":
        """Return the encoding of the `kept` features, which must be whole terms."""
        names, labels = tuple(self.names[j] for j in kept), {self.term_of[j] for j in kept}
        terms = tuple(term for term in self.terms if term_label(term) in labels)
        if self.kept is None:
            return Encoding(names, terms)
        wanted, whole = {self.columns[j] for j in kept}, Encoding(names, terms).columns
        return Encoding(names, terms, tuple(j for j, c in enumerate(whole) if c in wanted))

    def completed(self) -> Self:
        """Return the encoding with the first column restored to every basis that lacks it."""
        wider = {factor: factor.with_first_column() for factor in self.factors}
        if not any(factor.completed for factor in wider.values()):
            return self
        return self._of(tuple(tuple(wider[factor] for factor in term) for term in self.terms))

    def completed_in(self, labels: Collection[str]) -> Self:
        """Return the encoding that has the `added` columns of these terms only."""
        return self._of(
            tuple(
                term if term_label(term) in labels else tuple(map(Factor.as_written, term))
                for term in self.terms
            )
        )

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: j for j, name in enumerate(self.names)}

    def encode(self, frame: pd.DataFrame) -> Array:
        frame = select(frame, self.inputs)
        if not self.terms:
            if all_numeric(frame):
                return floats(frame)
            return np.column_stack([numeric_column(frame[n], f"Column {n!r}") for n in self.names])
        matrix = assembled(self.terms, frame)
        return matrix if self.kept is None else matrix[:, list(self.kept)]

    def find(self, name: str | int) -> list[int]:
        """Return the columns that a column's name, a term or a position stands for.

        A position does not count the `added` columns, so it means the same under every prior.
        """
        if isinstance(name, int) and 0 <= name < len(self.names) - len(self.added):
            for position in self.added:
                name += position <= name
            return [name]
        if isinstance(name, str) and name in self._positions:
            return [self._positions[name]]
        terms, written = self._spelled_out(), str(name)
        readings: list[Callable[[Term], bool]] = [
            lambda term: term_label(term) == written,
            lambda term: len(term) == 1 and _declares(term[0]) == written,
            lambda term: term_text(term) == identity(written),
            lambda term: _key(term_label(term)) == _key(written),
            lambda term: _key(":".join(_declares(f) or f.name for f in term)) == _key(written),
        ]
        for reads in readings:
            labels = [term_label(term) for term in terms if reads(term)]
            if len(labels) > 1:
                raise InputError(f"{name!r} could mean any of {listed(labels)}. Spell it as one.")
            if labels:
                return [j for j, term in enumerate(self.term_of) if term == labels[0]]
        raise unknown_name("column or term", name, dict.fromkeys(self.term_of))

    def without_redundant(self, flat: Collection[int], intercept: bool) -> Self:
        """Drop the reference levels of the terms whose columns are all in `flat`.

        Each column of a term contributes one pure interaction: the product of its numeric variables
        and of those factors that are not at their reference level. The column is redundant if the
        intercept or an earlier flat term already has that product. A basis that sums to one loses
        its first column in the same way, and variables that are missing in the same rows share one
        indicator.
        """
        if not any(factor.has_constant or factor.indicator for factor in self.factors):
            return self
        flat = set(flat)
        starts = np.cumsum([0, *map(width, self.terms)]).tolist()
        spanned: set[frozenset[Factor | str]] = {frozenset()} if intercept else set()
        names: dict[int, str] = {}
        for start, term in sorted(zip(starts, self.terms, strict=False), key=lambda s: len(s[1])):
            retained = dict(enumerate(cells(term), start))
            if flat.issuperset(retained):
                retained = {
                    j: cell for j, cell in retained.items() if _adds(term, cell) not in spanned
                }
                spanned.update(_adds(term, cell) for cell in retained.values())
            contrasted = [
                factor.categorical and all(cell[i] for cell in retained.values())
                for i, factor in enumerate(term)
            ]
            names |= {j: cell_name(term, cell, contrasted) for j, cell in retained.items()}
        kept = tuple(sorted(names))
        return replace(self, names=tuple(names[j] for j in kept), kept=kept)

    def merged(self, other: Self) -> Self:
        """Get the encoding of both tables together, in which a factor has the levels of either."""
        if self == other:
            return self
        mine, theirs = self._spelled_out(), other._spelled_out()
        if sorted(map(term_label, mine)) != sorted(map(term_label, theirs)):
            differ = set(map(term_label, mine)) ^ set(map(term_label, theirs))
            raise InputError(
                f"Only one of the two chunks has the columns {listed(sorted(differ))}."
            )
        twin = {factor.name: factor for term in theirs for factor in term}
        return self._of(tuple(tuple(f.merged(twin[f.name]) for f in term) for term in mine))

    def _spelled_out(self) -> tuple[Term, ...]:
        return self.terms or tuple((Factor(name),) for name in self.names)


def term_inputs(terms: Iterable[Term]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for term in terms for f in term for name in f.inputs))


def term_label(term: Term) -> str:
    return ":".join(factor.name for factor in term)


def term_text(term: Term) -> str:
    """Return the term as a formula spells it."""

    def spelled(factor: Factor) -> str:
        if not factor.computed:
            return quoted(factor.name)
        is_call = isinstance(parse(factor.name), ast.Call) and not factor.name.startswith("(")
        return identity(factor.name) if is_call else f"{{{identity(factor.name)}}}"

    return ":".join(map(spelled, term))


def _declares(factor: Factor) -> str | None:
    return declared_column(factor.name) if factor.computed else None


def _key(label: str) -> list[str]:
    """Normalise a term's label, so that its spaces, quotes and order do not matter."""
    return sorted(re.sub(r"[`{}\s]", "", label).replace('"', "'").replace("^", "**").split(":"))


def cells(term: Term) -> Iterable[tuple[int, ...]]:
    return itertools.product(*(range(len(factor.parts) or 1) for factor in term))


def _adds(term: Term, cell: tuple[int, ...]) -> frozenset[Factor | str]:
    pure = [(f, at) for f, at in zip(term, cell, strict=True) if at or not f.has_constant]
    return frozenset(f.fills[0].twin if f.marks_missing(at) else f.as_written() for f, at in pure)


def cell_name(term: Term, cell: tuple[int, ...], contrasted: Iterable[bool] = ()) -> str:
    """Name a column. `g[b]` is level b's effect, and `g[T.b]` its difference from the reference."""
    return ":".join(
        f"{factor.name}[{'T.' if contrast else ''}{factor.parts[at]}]"
        if factor.parts
        else factor.name
        for factor, at, contrast in itertools.zip_longest(term, cell, contrasted)
    )
