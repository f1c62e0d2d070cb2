"""Adjusted means the slow and obvious way, by a loop over `predict_draws`."""

import numpy as np
from numpy.testing import assert_allclose


def average(posterior, rows, weights=None, scale="fitted", **options):
    """The draws of the rows' average prediction."""
    scale = "original" if scale == "median" else scale
    draws = posterior.predict_draws(rows, scale=scale, **options)
    return np.average(draws, axis=2, weights=weights).ravel()


def by_hand(posterior, table, column, values, weights=None, **options):
    """The draws of each adjusted mean, by value."""
    tables = (table.assign(**{column: value}) for value in values)
    return np.array([average(posterior, rows, weights, **options) for rows in tables])


def assert_summarises(result, draws, rtol=1e-8, above=0):
    lower, upper = np.quantile(draws, [0.025, 0.975], axis=1)
    expected = [draws.mean(1), draws.std(1, ddof=1), lower, upper, np.mean(draws > above, 1)]
    assert list(result) == ["mean", "sd", "lower", "upper", "prob_positive"]
    assert_allclose(result, np.transpose(expected), rtol=rtol, atol=1e-9)
