"""Random-effect terms such as (1 + x | g): the levels of g, and the columns that vary by level."""

import itertools
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..._util.errors import InputError, listed
from ..._util.types import Array
from ..formula.expressions import declared_column
from .assembly import Term
from .encoding import Encoding, term_inputs
from .factor import Factor

INTERCEPT = "1"
MOST_EFFECTS = 12  # The most effects that one level may have.


class GroupTerm(NamedTuple):
    """One random-effect term as it was written in the formula."""

    by: Term
    intercept: bool
    slopes: tuple[Term, ...]
    correlated: bool


class Varying(NamedTuple):
    """The effects to the left of the bar in one random-effect term."""

    intercept: bool
    slopes: Encoding
    correlated: bool

    @property
    def names(self) -> tuple[str, ...]:
        return (INTERCEPT, *self.slopes.names) if self.intercept else self.slopes.names


@dataclass(frozen=True)
class Grouping:
    """All the random-effect terms on one grouping factor, or on one combination of factors."""

    by: Term
    cells: tuple[tuple[int, ...], ...]  # for each factor, each level's position among its parts
    parts: tuple[Varying, ...]
    counts: tuple[float, ...] = ()  # the number of training rows at each level
    moments: tuple[tuple[float, ...], ...] = ()  # the mean products of the varying columns

    @classmethod
    def learn(
        cls,
        terms: Sequence[GroupTerm],
        frame: pd.DataFrame,
        counts: Array | None,
        filled: Callable[[Sequence[Term]], Sequence[Term]],
    ) -> tuple[Self, Array, Array]:
        """Return the grouping, each row's level and its varying columns.

        `filled` imputes slopes.
        """
        by = tuple(factor.as_levels(frame, counts) for factor in terms[0].by)
        level, cells = combinations_of([factor.numbers(frame)[:, 0] for factor in by])
        parts = []
        for term in terms:
            slopes = Encoding.learn(
                filled(term.slopes), frame, lambda count: _check(count - 1, by), counts
            )
            slopes = slopes.without_redundant(range(len(slopes.names)), term.intercept)
            parts.append(Varying(term.intercept, slopes, term.correlated))
        bare = cls(by, cells, tuple(parts))
        _check(len(bare.effects), by)
        if twice := {name for name in bare.effects if bare.effects.count(name) > 1}:
            raise InputError(
                f"Two random-effect terms let {listed(sorted(twice))} vary by {bare.name!r}. Each "
                f"term has an intercept, 1, unless it is written as (0 + x | {bare.name})."
            )
        varying, copies = bare.varying(frame), np.ones(len(frame)) if counts is None else counts
        moments = tuple(map(tuple, ((varying.T * copies) @ varying / copies.sum()).tolist()))
        sizes = tuple(np.bincount(level, copies).tolist())
        return cls(by, cells, bare.parts, sizes, moments), level, varying

    @property
    def name(self) -> str:
        return _name(self.by)

    @property
    def size(self) -> int:
        """The number of levels."""
        return len(self.cells[0])

    @cached_property
    def levels(self) -> tuple[str, ...]:
        return _labels(self.by, self.cells)

    @property
    def effects(self) -> tuple[str, ...]:
        return tuple(name for part in self.parts for name in part.names)

    @property
    def linked(self) -> tuple[tuple[int, ...], ...]:
        """The sets of effects that are correlated, by their positions."""
        positions = itertools.count()
        sets = [tuple(next(positions) for _ in part.names) for part in self.parts]
        return tuple(
            s for s, part in zip(sets, self.parts, strict=True) if part.correlated and s[1:]
        )

    @property
    def factors(self) -> tuple[Factor, ...]:
        return self.by + tuple(factor for part in self.parts for factor in part.slopes.factors)

    @property
    def inputs(self) -> tuple[str, ...]:
        return term_inputs([self.by]) + tuple(n for part in self.parts for n in part.slopes.inputs)

    def is_called(self, name: str) -> bool:
        """Test if this is its name in any order, since lme4 calls the inner level of a/b b:a."""
        return _key(name) == _key(self.name)

    def varying(self, frame: pd.DataFrame) -> Array:
        columns = []
        for part in self.parts:
            columns += [np.ones((len(frame), 1))] if part.intercept else []
            columns += [np.asarray(part.slopes.encode(frame))] if part.slopes.names else []
        return np.hstack(columns)

    def level(self, frame: pd.DataFrame) -> Array:
        """Return each row's position among the levels.

        Each new level gets its own negative code.
        """
        codes, cells, labels = self._read(frame)
        pairs = zip(zip(*cells, strict=True), labels, strict=True)
        positions = [self._positions.get(cell, _new_code(label)) for cell, label in pairs]
        return np.array(positions, dtype=np.int64)[codes]

    def labels_in(self, frame: pd.DataFrame) -> tuple[str, ...]:
        return self._read(frame)[2]

    def _read(
        self, frame: pd.DataFrame
    ) -> tuple[Array, tuple[tuple[int, ...], ...], tuple[str, ...]]:
        wider = tuple(factor.extended(frame) for factor in self.by)
        codes, cells = combinations_of([factor.numbers(frame)[:, 0] for factor in wider])
        return codes, cells, _labels(wider, cells)

    @cached_property
    def _positions(self) -> dict[tuple[int, ...], int]:
        return {cell: j for j, cell in enumerate(zip(*self.cells, strict=True))}


def by_factor(terms: Iterable[GroupTerm]) -> list[list[GroupTerm]]:
    grouped: dict[frozenset[str], list[GroupTerm]] = {}
    for term in terms:
        grouped.setdefault(frozenset(_name((factor,)) for factor in term.by), []).append(term)
    return list(grouped.values())


def spans(groupings: Iterable[Grouping]) -> list[slice]:
    """Return the slice of each grouping's columns among the varying columns of all."""
    ends = list(itertools.accumulate((len(g.effects) for g in groupings), initial=0))
    return list(itertools.starmap(slice, itertools.pairwise(ends)))


def combinations_of(codes: list[Array]) -> tuple[Array, tuple[tuple[int, ...], ...]]:
    """Return an index for each row's combination of codes, and those combinations in order."""
    combined = np.zeros(len(codes[0]), np.int64)
    for column in codes:
        _, first, combined = np.unique(combined * (column.max(initial=0) + 1) + column, True, True)
    return combined, tuple(tuple(column[first].tolist()) for column in codes)


def _labels(by: Term, cells: tuple[tuple[int, ...], ...]) -> tuple[str, ...]:
    parts = ([factor.parts[j] for j in column] for factor, column in zip(by, cells, strict=True))
    return tuple(map(":".join, zip(*parts, strict=True)))


def _new_code(label: str) -> int:
    text = label.encode(errors="replace")
    return -1 - (zlib.crc32(text) << 30 ^ zlib.crc32(text[::-1]))


def _name(by: Term) -> str:
    return ":".join((f.computed and declared_column(f.name)) or f.name for f in by)


def _key(name: str) -> list[str]:
    return sorted(part.strip().strip("`") for part in name.split(":"))


def _check(effects: int, by: Term) -> None:
    if effects > MOST_EFFECTS:
        raise InputError(
            f"Each level of {_name(by)!r} would have {effects:,} effects or more, and the limit is "
            f"{MOST_EFFECTS}. For a factor f left of the bar, write (1 | {_name(by)}:f) instead."
        )
