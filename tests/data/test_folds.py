"""Dealing cases into folds."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from bayesreg._data.design import design
from bayesreg._data.folds import deal


def rows_with(counts, n=None):
    n = n or len(counts)
    return design(np.arange(1.0 * n), np.zeros(n), counts=counts)


def by_row(subset, rows):
    return np.bincount(subset.positions, subset.counts_in(rows), len(rows.y))


@pytest.mark.parametrize("counts", [None, np.linspace(0.1, 1.9, 23)])
def test_single_rows_keep_their_folds_for_a_seed(counts):
    rows, order = rows_with(counts, 23), np.random.default_rng(7).permutation(23)
    for k, fold in enumerate(deal(rows, 5, 7)):
        assert_array_equal(fold.test.positions, np.flatnonzero(order % 5 == k))
        assert_array_equal(fold.train.positions, np.flatnonzero(order % 5 != k))
    for fold, block in zip(deal(rows, 5, 7, in_blocks=True), np.array_split(order, 5), strict=True):
        assert_array_equal(fold.test.positions, np.sort(block))


@pytest.mark.parametrize(
    "counts", [[3, 1, 7, 2], [0.3, 2.5, 7.1, 1.9], [1e8, 1, 3e9, 0.5], [1e40, 1e8 + 0.1, 2, 1]]
)
def test_every_case_is_held_out_once_and_otherwise_trained_on(counts):
    rows = rows_with(np.array(counts, float))
    folds = deal(rows, 4, 0)
    assert_allclose(sum(by_row(fold.test, rows) for fold in folds), counts, rtol=1e-12)
    for train, test in folds:
        assert_allclose(by_row(train, rows) + by_row(test, rows), counts, rtol=1e-12)
        assert len(train.padded(6).positions) == 6
        assert_allclose(by_row(train.padded(6), rows), by_row(train, rows), rtol=1e-12)
        assert min(train.counts.min(), test.counts.min()) >= min(counts)


def test_huge_counts_vary_between_folds_as_repeated_rows_would():
    rows = rows_with(np.full(300, 1e8))
    for fold in deal(rows, 10, 0)[::9]:
        z = (fold.test.counts - 1e7) / np.sqrt(1e8 * 0.1 * 0.9)
        assert stats.kstest(z, "norm").pvalue > 1e-4
