"""The folds of a cross-validation, which are dealt case by case.

A row with a count of k is k cases, so a fold may hold out some of its copies and train on the rest.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._util.errors import InputError
from .._util.streams import Stream
from .._util.types import Array
from .design import Design
from .timeline import TIME

FOLDS = 10
_MOST_SHUFFLED = 10**6  # More cases than this are dealt row by row.


class Subset(NamedTuple):
    """Some of a design's cases: the positions of rows, and how many copies of each are included."""

    positions: Array
    counts: Array | None = None  # None means all the copies of each row.

    def of(self, rows: Design) -> Design:
        taken = rows.take(self.positions)
        return taken if self.counts is None else replace(taken, counts=self.counts)

    def counts_in(self, rows: Design) -> Array:
        if self.counts is not None:
            return self.counts
        return rows.counts[self.positions]

    def padded(self, length: int) -> "Subset":
        """Return the same cases in `length` rows, by splitting the row with the largest count."""
        if self.counts is None:
            return self
        repeats = np.ones(len(self.counts), int)
        repeats[self.counts.argmax()] += length - len(repeats)
        return Subset(np.repeat(self.positions, repeats), np.repeat(self.counts / repeats, repeats))


class Fold(NamedTuple):
    train: Subset
    test: Subset


def case_count(rows: Design) -> int:
    """Return the number of cases. A count below 2 is one case, of that weight."""
    return int(rows.whole_counts.sum())


def holding_out(rows: Design, positions: Array, counts: Array | None = None) -> Fold:
    """Return the fold that tests on this many copies of these rows, or on all their copies."""
    if counts is None or not rows.has_counts:
        return Fold(Subset(np.delete(np.arange(len(rows.y)), positions)), Subset(positions))
    rest = rows.counts.copy()
    rest[positions] -= counts
    return Fold(Subset(np.flatnonzero(rest > 0), rest[rest > 0]), Subset(positions, counts))


def deal(
    rows: Design,
    folds: int,
    seed: int,
    groups: Array | None = None,
    in_blocks: bool = False,
    strata: Array | None = None,
) -> list[Fold]:
    """Deal random folds, which keep together the rows that have the same code in `groups`.

    Up to a million cases, they are the folds that the expanded rows would get from this seed.
    `in_blocks` cuts the shuffled cases into runs, and the default deals them in turn. Both are
    equally random, but the folds that a seed gives are part of each method's reproducible results.
    Without `groups`, each value of `strata` is spread evenly over the folds.
    """
    random, copies = Stream.NEW_ROWS.of(seed), rows.whole_counts
    available = int(copies.sum() if groups is None else groups.max() + 1)
    if folds > available:
        what = "groups" if groups is not None else "rows" if copies.max() == 1 else "cases"
        raise InputError(f"{available:,} {what} cannot fill {folds:,} folds. Ask for fewer folds.")
    if groups is not None:
        fold_of = _balanced(np.bincount(groups, rows.counts), folds, random)[groups]
    elif copies.max() == 1:
        fold_of = _shuffled(len(copies), folds, random, in_blocks, strata)
    else:
        dealt = _held_copies(copies, folds, random, in_blocks, strata)
        return [_holding_copies(rows, held, copies) for held in dealt if held.any()]
    return [holding_out(rows, np.flatnonzero(fold_of == k)) for k in range(folds)]


def forward_in_time(rows: Design, folds: int) -> list[Fold]:
    """Cut the later half of the times into blocks. Each is forecast from everything before it."""
    time = rows.columns[TIME]
    later = np.array_split(np.unique(time), 2)[1]
    blocks = np.array_split(later, min(folds, len(later)))
    return [
        Fold(Subset(np.flatnonzero(time < block[0])), Subset(np.flatnonzero(np.isin(time, block))))
        for block in blocks
    ]


def _holding_copies(rows: Design, held: Array, copies: Array) -> Fold:
    """Return the fold that holds out these copies, each with an equal share of its row's count."""
    counts = np.where(held == copies, rows.counts, held * (rows.counts / copies))
    return holding_out(rows, np.flatnonzero(held), counts[held > 0])


def _shuffled(
    cases: int, folds: int, random: np.random.Generator, in_blocks: bool, strata: Array | None
) -> Array:
    """Return the fold of each case."""
    order = random.permutation(cases)
    if strata is not None:
        order = np.argsort(np.lexsort([order, strata]))
    if not in_blocks:
        return order % folds
    fold_of = np.empty(cases, int)
    for k, block in enumerate(np.array_split(order, folds)):
        fold_of[block] = k
    return fold_of


def _held_copies(
    copies: Array, folds: int, random: np.random.Generator, in_blocks: bool, strata: Array | None
) -> Iterator[Array]:
    """Yield, for each fold, how many copies of each row it holds out.

    They must vary at random. With an equal share of every row, a fold would be a small replica of
    the rows that it trains on, and would reward overfitting.
    """
    left = copies.astype(np.int64)
    if copies.sum() <= _MOST_SHUFFLED:
        row_of = np.repeat(np.arange(len(left)), left)
        of_cases = None if strata is None else strata[row_of]
        fold_of = _shuffled(len(row_of), folds, random, in_blocks, of_cases)
        for k in range(folds):
            yield np.bincount(row_of[fold_of == k], minlength=len(left))
    else:
        for k in range(folds):
            yield (held := random.binomial(left, 1 / (folds - k)))
            left -= held


def _balanced(sizes: Array, folds: int, random: np.random.Generator) -> Array:
    """Return each group's fold. From the largest down, each group goes to the emptiest fold."""
    order = random.permutation(len(sizes))
    filled, fold_of = np.zeros(folds), np.empty(len(sizes), int)
    for group in order[np.argsort(-sizes[order], kind="stable")]:
        fold_of[group] = filled.argmin()
        filled[fold_of[group]] += sizes[group]
    return fold_of
